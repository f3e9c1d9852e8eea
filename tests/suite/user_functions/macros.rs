//! What `tests/sql/macros.case` cannot show: the plans of macros, and their limits.

const TABLE: &str = "CREATE TABLE t (ts TIMESTAMP, k INT, x DOUBLE) WITH (event_time = 'ts');";

#[test]
fn a_job_is_the_same_as_with_its_macros_written_out() {
    let job = |macros: &str, [size, key, value, test]: [&str; 4]| {
        let sql = format!(
            "{TABLE} {macros} INSERT INTO q SELECT {key} AS k, {value} AS v
             FROM TUMBLE(t, ts, {size}) WHERE {test} GROUP BY window_start, {key}"
        );
        let job = fogline_sql::compile(&sql).unwrap();
        (job.state_ids(0), job.fingerprint())
    };
    let macros = "CREATE MACRO size() AS INTERVAL 1 HOUR; CREATE MACRO tens(n) AS n // 10;
        CREATE MACRO span(v, by := -1) AS (max(v) - min(v)) * by;
        CREATE MACRO within(v, low, high) AS v >= low AND v < high;";
    assert_eq!(
        job(
            macros,
            [
                "size()",
                "tens(k + 1)",
                "span(x)",
                "k > 0 AND within(x, 1, 2.5)"
            ]
        ),
        job(
            "",
            [
                "INTERVAL 1 HOUR",
                "(k + 1) // 10",
                "(max(x) - min(x)) * -1",
                "k > 0 AND x >= 1 AND x < 2.5"
            ]
        )
    );
}

#[test]
fn macros_that_grow_without_bound_are_refused() {
    let chain = |first: &str, next: &str, length: usize| {
        let later = (1..=length).map(|n| {
            let body = next.replace('$', &format!("m{}", n - 1));
            format!("CREATE MACRO m{n}(a) AS {body};")
        });
        let later: String = later.collect();
        format!(
            "{TABLE} CREATE MACRO m0(a) AS {first}; {later} INSERT INTO q SELECT m{length}(x) FROM t"
        )
    };
    let long = format!("'{}'", "x".repeat(100_000));
    let deep = format!("a{}", " + 1".repeat(190));
    for (sql, reason) in [
        (chain("a", "$(a) + $(a)", 40), "terms"),
        (chain("a + a", "$($(a))", 40), "terms"),
        (chain(&long, "$(a) || $(a)", 40), "terms"),
        (chain("a", "$(a)", 1000), "levels"),
        (chain(&deep, "$($(a))", 3), "levels"),
        (chain(&deep.replacen('a', "m0(a)", 1), "", 0), "levels"),
    ] {
        let error = fogline_sql::compile(&sql).unwrap_err();
        assert!(error.message.contains(reason), "{error}");
    }
}
