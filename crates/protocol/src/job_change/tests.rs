use super::*;

const JOB: &str = "
    CREATE TABLE t (ts TIMESTAMP, k INT, x DOUBLE, unread INT) WITH (event_time = 'ts', max_delay = '1 second');
    INSERT INTO sums SELECT sum(x) AS total FROM TUMBLE(t, ts, INTERVAL 1 HOUR) GROUP BY window_end;
    INSERT INTO keys SELECT k FROM t;
    INSERT INTO steps SELECT lag(x) OVER (ORDER BY ts) AS before FROM t;";

/// The fresh and the renamed queries once `from` has become `to`, or the refusal.
fn submitted(from: &str, to: &str, resets: &[&str]) -> Result<[Vec<String>; 2], String> {
    assert!(JOB.contains(from));
    let running = LoadedJob {
        job: Arc::new(sql::compile(JOB).unwrap()),
        lookups: Lookups::new(),
    };
    let change = JobChange::Submit(Submission {
        sql: JOB.replace(from, to),
        resets: resets.iter().map(|name| name.to_string()).collect(),
        ..Submission::default()
    });
    let revision = change.revise(&running, &[]);
    let revision = revision.map_err(|refusal| refusal.to_string())?;
    Ok([revision.fresh, revision.renamed])
}

#[test]
fn a_table_may_change_in_all_that_is_not_read() {
    for (from, to) in [
        ("(ts TIMESTAMP", "(new DATE, ts TIMESTAMP"),
        (", unread INT", ""),
        ("unread INT", "unread VARCHAR"),
        ("'1 second'", "'1 hour', idle_timeout = '1 minute'"),
    ] {
        assert_eq!(submitted(from, to, &[]), Ok([vec![], vec![]]), "{to}");
    }
}

#[test]
fn another_alias_starts_only_the_file_afresh() {
    let [fresh, renamed] = submitted("AS total", "AS amount", &[]).unwrap();
    assert_eq!((fresh, renamed), (vec!["sums".into()], vec!["sums".into()]));
    assert!(submitted("sum(x) AS total", "sum(x) + 1 AS amount", &[]).is_err());
}

#[test]
fn a_refusal_names_every_reset_at_once() {
    let retype = |resets| submitted("x DOUBLE", "x BIGINT", resets);
    for (given, ending) in [
        (&[][..], "add --reset sums --reset steps"),
        (&["sums"], "add --reset sums --reset steps"),
        (&["sums", "stepz"], "--reset steps (not `stepz`)"),
    ] {
        let refusal = retype(given).unwrap_err();
        assert!(refusal.contains("queries `sums`, `steps`"), "{refusal}");
        assert!(refusal.ends_with(ending), "{refusal}");
    }
    let [fresh, renamed] = retype(&["STEPS", "sums"]).unwrap();
    assert_eq!(
        (fresh, renamed),
        (vec!["sums".into(), "steps".into()], vec![])
    );
}

#[test]
fn so_does_another_kind_of_corrections() {
    let target = "CREATE TABLE sums (total DOUBLE) WITH (corrections = 'append'); INSERT INTO sums";
    let [fresh, renamed] = submitted("INSERT INTO sums", target, &[]).unwrap();
    assert_eq!((fresh, renamed), (vec!["sums".into()], vec!["sums".into()]));
}

#[test]
fn another_refresh_changes_nothing_else() {
    let target = "CREATE TABLE sums (total DOUBLE) WITH (refresh = '1 minute'); INSERT INTO sums";
    let changed = submitted("INSERT INTO sums", target, &[]).unwrap();
    assert!(changed.concat().is_empty(), "{changed:?}");
}
