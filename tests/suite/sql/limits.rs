//! Jobs that are too large get an error, and those just within the limits run.

use super::{compile, rows};

fn select(expr: &str) -> String {
    format!("CREATE TABLE t (a INT); INSERT INTO q SELECT {expr} FROM t")
}

/// Views that each add one to the view before.
fn view_chain(length: usize) -> String {
    let views =
        (0..length).map(|n| format!("CREATE VIEW v{} AS SELECT a + 1 AS a FROM v{n};", n + 1));
    format!(
        "CREATE TABLE v0 (a INT); {} INSERT INTO q SELECT a FROM v{length}",
        views.collect::<String>()
    )
}

/// Each query reads another column, and so needs its own copy of a long chain of views.
fn many_readers_of_one_over() -> String {
    let each = |count, part: fn(usize) -> String| (0..count).map(part).collect::<String>();
    format!(
        "CREATE TABLE t (ts TIMESTAMP {}) WITH (event_time = 'ts');
         CREATE VIEW v0 AS SELECT *, row_number() OVER (ORDER BY ts) AS n FROM t; {} {}",
        each(60, |n| format!(", c{n} INT")),
        each(200, |n| format!(
            "CREATE VIEW v{} AS FROM v{n} SELECT * WHERE n > {n};",
            n + 1
        )),
        each(60, |n| format!("INSERT INTO q{n} SELECT c{n} FROM v200;")),
    )
}

#[test]
fn oversized_jobs_are_refused() {
    let nest = |open: &str, close: &str, depth| {
        select(&format!("{}a{}", open.repeat(depth), close.repeat(depth)))
    };
    let doubling: String = (0..60)
        .map(|n| format!(", a{n} + a{n} AS a{}", n + 1))
        .collect();
    let deepening: String = (0..300).map(|n| format!(", -a{n} AS a{}", n + 1)).collect();
    let jobs = [
        (" ".repeat(300_000), "bytes in one job"),
        (nest("", "+a", 100_000), "keywords and signs"),
        (nest("", "+a", 3900), "levels in one expression"),
        (nest("", "::INT", 1900), "levels in one expression"),
        (nest("", " LIKE a", 3900), "levels in one expression"),
        (
            nest("", " AT TIME ZONE a", 1300),
            "levels in one expression",
        ),
        (
            select(&format!("[a{}]", "+a".repeat(3900))),
            "levels in one expression",
        ),
        (
            select(&format!("a::INT{}", "[]".repeat(1900))),
            "levels of lists and structs",
        ),
        (
            format!("CREATE TABLE t (a INT) PARTITION BY a{}", "+a".repeat(3900)),
            "PARTITION",
        ),
        (
            select(&format!(
                "a FROM t{} UNION SELECT a",
                " UNION SELECT a FROM t".repeat(1300)
            )),
            "uses of streams",
        ),
        (nest("(", ")", 50_000), "levels of parentheses"),
        (nest("- ", "", 3000), "levels of nesting"),
        (nest("nullif(", ", 1)", 40), "terms"),
        (select(&format!("a AS a0{doubling}")), "terms"),
        (
            select(&format!("a AS a0{deepening}")),
            "levels in one expression",
        ),
        (select(&format!("{}a", "a, ".repeat(2000))), "columns"),
        (select(&format!("'{}'", "x".repeat(5000))), "text constant"),
        (view_chain(3000), "operators"),
        (many_readers_of_one_over(), "a copy of each join"),
    ];
    for (sql, reason) in jobs {
        let error = fogline_sql::compile(&sql).expect_err(reason);
        assert!(error.message.contains(reason), "{reason}: {error}");
        assert!(error.render("job.sql", &sql).len() < 1000, "{reason}");
    }
}

#[test]
fn long_jobs_within_the_limits_run() {
    let alternatives: Vec<_> = (0..1500).map(|n| format!("a = {n}")).collect();
    let list: Vec<_> = (0..10_000).map(|n| n.to_string()).collect();
    let jobs = [
        (select(&format!("a{}", "+a".repeat(199))), "200"),
        (select(&alternatives.join(" OR ")), "true"),
        (select(&format!("a IN ({})", list.join(","))), "true"),
        (view_chain(400), "401"),
    ];
    for (sql, expected) in jobs {
        let job = compile(&sql);
        let input = rows::read(&job.tables()[0].schema, &["1"]);
        assert_eq!(rows::run(&job, &[input]).0, [[expected]]);
    }
}
