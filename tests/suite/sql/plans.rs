//! The shape of compiled jobs, and what must stay the same when a job is edited.

use fogline_plan::graph::{Job, lane_layout};

use super::compile;

pub const TABLE: &str =
    "CREATE TABLE trips (ts TIMESTAMP, zone INT, fare DOUBLE, tip DOUBLE, note VARCHAR)
    WITH (event_time = 'ts');
    CREATE VIEW paid AS SELECT * FROM trips WHERE fare > 0;";
pub const TIPS: &str = "INSERT INTO tips SELECT window_start, avg(tip) AS mean
    FROM TUMBLE(paid, ts, INTERVAL '1' HOUR) GROUP BY window_start;";
pub const ZONES: &str = "INSERT INTO zones SELECT zone FROM paid;";

fn columns(job: &Job, op: usize) -> Vec<&str> {
    job.schema(op)
        .columns
        .iter()
        .map(|column| &*column.name)
        .collect()
}

#[test]
fn an_empty_job_is_valid() {
    let job = compile("-- nothing yet\n;");
    assert!(job.nodes().len() == 0 && job.lanes().is_empty());
}

#[test]
fn queries_share_their_prefix_and_unread_columns_go_early() {
    let job = compile(&[TABLE, TIPS, ZONES].concat());
    let kinds: Vec<_> = job.nodes().map(|node| node.step.kind()).collect();
    assert_eq!(
        kinds,
        [
            "source", "project", "filter", "partial", "project", "merge", "project", "sink", "sink"
        ]
    );
    assert_eq!(job.replicable().ops().len(), 5);
    assert_eq!(columns(&job, 1), ["ts", "zone", "fare", "tip"]);
    assert_eq!(columns(&job, 2), ["ts", "zone", "tip"]);
    let lanes: Vec<_> = job
        .lanes()
        .iter()
        .map(|lane| (lane.from, lane.to, lane.pane, &lane.queries[..]))
        .collect();
    assert_eq!(
        lanes,
        [(3, 5, Some(3_600_000_000), &[0][..]), (4, 8, None, &[1])]
    );
}

#[test]
fn a_table_that_no_query_reads_has_no_source() {
    let job = compile(TABLE);
    assert_eq!(job.source(job.tables()[0].key), None);
}

#[test]
fn other_queries_change_no_lane_and_no_state() {
    let both = compile(&[TABLE, ZONES, TIPS].concat());
    for (query, sql) in [ZONES, TIPS].into_iter().enumerate() {
        let alone = compile(&[TABLE, sql].concat());
        let (before, after) = (&alone.lanes()[0], &both.lanes()[query]);
        assert_eq!(before.id, after.id);
        assert_eq!(alone.schema(before.from), both.schema(after.from));
        assert_eq!(alone.state_ids(0), both.state_ids(query));
        assert_ne!(alone.fingerprint(), both.fingerprint());
    }
}

#[test]
fn state_is_kept_only_while_it_means_the_same() {
    let sql = [TABLE, TIPS].concat();
    let ids = |from, to| compile(&sql.replace(from, to)).state_ids(0);
    let original = compile(&sql).state_ids(0);
    assert_eq!(ids("AS mean", "* 100 AS cents"), original);
    assert_eq!(ids("'1' HOUR", "'60 minutes'"), original);
    assert_ne!(ids("fare > 0", "fare > 1"), original);
    assert_ne!(ids("'1' HOUR", "'2' HOUR"), original);
    assert_ne!(ids("avg(tip)", "avg(fare)"), original);
    assert_eq!(
        compile(&sql.replace(' ', " /* */ ")).fingerprint(),
        compile(&sql).fingerprint()
    );
}

/// Spools and checkpoints hold these, so a change here strands what is stored.
#[test]
fn stored_identifiers_are_pinned() {
    let job = compile(&[TABLE, TIPS].concat());
    let state = job.state_ids(0).pop_first().unwrap();
    assert_eq!(
        format!(
            "{:x} {:x} {state:x}",
            job.tables()[0].key,
            job.lanes()[0].id
        ),
        "e8a6fb2 4f19fef298393044 f9d259ef2dd97bc1"
    );
    assert_eq!(lane_layout::name(&job, &job.lanes()[0]), "tips_a2e9ed30");
    assert_eq!(
        columns(&job, job.lanes()[0].from),
        [
            "pane",
            "count(*)",
            "sum(tip)",
            "sum(tip).error",
            "count(tip)"
        ]
    );
}

/// The filters in the replicable part, each with the kind of operator that it reads.
fn filters(query: &str) -> Vec<String> {
    let job = compile(&format!(
        "{TABLE} CREATE TABLE zones (id INT, name VARCHAR) WITH (kind = 'lookup'); INSERT INTO q {query}"
    ));
    let filters =
        (0..job.replicable().ops().len()).filter(|&op| job.node(op).step.kind() == "filter");
    filters
        .map(|op| {
            format!(
                "{} after {}",
                job.describe(op),
                job.node(job.node(op).inputs[0]).step.kind()
            )
        })
        .collect()
}

#[test]
fn filters_move_below_joins_unions_and_aggregates() {
    assert_eq!(
        filters(
            "SELECT tip FROM trips LEFT JOIN zones ON zone = id WHERE tip > 1 AND name IS NULL"
        ),
        [
            "filter tip > 1.0 after project",
            "filter name IS NULL after lookup"
        ]
    );
    assert_eq!(
        filters(
            "SELECT * FROM (SELECT tip AS x FROM trips UNION ALL SELECT fare FROM trips) WHERE x > 1"
        ),
        ["filter x > 1.0 after project"; 2]
    );
    assert_eq!(
        filters(
            "SELECT count(*) FROM TUMBLE(trips, ts, INTERVAL 1 DAY) GROUP BY window_end, zone HAVING zone = 7 AND count(*) > 1"
        ),
        ["filter zone = 7 after project"]
    );
}

/// A copy of a document for each of its items would take quadratic time.
#[test]
fn a_document_is_read_ahead_of_unnest() {
    for rows in [
        "t, unnest(l) u(x)",
        "t JOIN unnest(l) u(x) ON x > list_avg(l)",
        "(SELECT j, x FROM t, unnest(l) u(x) WHERE x > 0)",
        "(SELECT 2 * x AS x, j FROM t, unnest(l) u(x) WHERE x > len(l)) WHERE x < 9",
    ] {
        let job = compile(&format!(
            "CREATE TABLE t (j JSON, l INT[]); INSERT INTO q SELECT j->>'id' AS id, x FROM {rows};"
        ));
        let unnest = job.nodes().find(|node| node.step.kind() == "unnest");
        let types = unnest.unwrap().schema.types();
        assert!(!types.iter().any(|ty| ty.holds_json()), "{rows}");
    }
}
