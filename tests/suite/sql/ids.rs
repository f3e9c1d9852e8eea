//! Which edits of a job keep the ids under which state and lanes are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogline_operators::Type;
use fogline_plan::engine::{Global, Local};
use fogline_plan::graph::{Job, Step, lane_layout};

use super::{compile, rows};

const COLUMNS: &str = "ts TIMESTAMP, other TIMESTAMP, k INT, x DOUBLE, y DOUBLE, note VARCHAR";
const NAMES: &str = "id INT, name VARCHAR";

/// Each reads `ts`, `k` and `x` of the view, and `note` of nothing.
const QUERIES: [(&str, &str); 12] = [
    ("sink", "SELECT ts, k, x FROM v"),
    (
        "merge",
        "SELECT k, sum(x) FROM TUMBLE(v, ts, INTERVAL 1 HOUR) GROUP BY window_end, k",
    ),
    (
        "aggregate",
        "SELECT k, sum(x) FROM SESSION(v, ts, INTERVAL 9 MINUTE) GROUP BY window_end, k",
    ),
    (
        "aggregate",
        "SELECT max(s) FROM (SELECT window_end, sum(x) AS s FROM HOP(v, ts, INTERVAL 1 HOUR, INTERVAL 2 HOUR)
         GROUP BY window_end, k) GROUP BY window_end",
    ),
    (
        "lookup",
        "SELECT name, sum(x) FROM TUMBLE(v, ts, INTERVAL 1 HOUR) JOIN (SELECT * FROM names WHERE id > 0) ON k = id
         GROUP BY window_end, name",
    ),
    (
        "union",
        "WITH u AS (SELECT * FROM v UNION ALL SELECT * FROM v WHERE k > 1)
         SELECT sum(x) FROM TUMBLE(u, ts, INTERVAL 1 HOUR) GROUP BY window_end",
    ),
    (
        "union",
        "SELECT k, x FROM (SELECT * FROM v UNION ALL
         SELECT * FROM v QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) = 1)",
    ),
    (
        "join",
        "SELECT a.x, b.k FROM TUMBLE(v, ts, INTERVAL 1 HOUR) a LEFT JOIN TUMBLE(v, ts, INTERVAL 1 HOUR) b
         ON a.window_end = b.window_end AND a.k = b.k AND a.x < b.x WHERE a.k > 0",
    ),
    (
        "join",
        "WITH j AS (SELECT a.*, b.x AS partner FROM TUMBLE(v, ts, INTERVAL 1 HOUR) a
         JOIN TUMBLE(v, ts, INTERVAL 1 HOUR) b USING (window_end, k))
         SELECT sum(partner) FROM j GROUP BY window_end",
    ),
    (
        "over",
        "SELECT lag(x) OVER (PARTITION BY k ORDER BY ts) FROM v",
    ),
    (
        "over",
        "SELECT k FROM (SELECT *, row_number() OVER (PARTITION BY window_end ORDER BY x) AS n
         FROM TUMBLE(v, ts, INTERVAL 1 HOUR) QUALIFY n <= 2)",
    ),
    (
        "over",
        "SELECT b FROM (SELECT *, lag(x) OVER (PARTITION BY k ORDER BY ts) AS a,
         row_number() OVER (ORDER BY ts) AS b FROM v)",
    ),
];

fn job(columns: &str, names: &str, view: &str, queries: &str) -> Arc<Job> {
    compile(&format!(
        "CREATE TABLE t ({columns}) WITH (event_time = 'ts');
         CREATE TABLE names ({names}) WITH (kind = 'lookup');
         CREATE VIEW v AS SELECT {view} FROM t WHERE x > 0;
         {queries}"
    ))
}

/// The ids of the last query's state, and of its lanes with the types that they always carry.
fn stored(job: &Job) -> (BTreeSet<u64>, BTreeMap<u64, Vec<Type>>) {
    let query = job.queries().len() - 1;
    let lanes = (job.lanes().iter()).filter(|lane| lane.queries.contains(&query));
    let lanes = lanes.map(|lane| match job.node(lane.to).step {
        Step::Aggregate(_) | Step::Union(_) => (lane.id, Vec::new()),
        _ => (lane.id, job.schema(lane.from).types()),
    });
    (job.state_ids(query), lanes.collect())
}

fn insert(query: &str) -> String {
    format!("INSERT INTO q {query};")
}

fn count(job: &Job, kind: &str) -> usize {
    job.nodes().filter(|node| node.step.kind() == kind).count()
}

#[test]
fn unread_columns_and_aliases_change_no_id() {
    let edits = [
        (&*format!("new INT, {COLUMNS}"), NAMES, "*"),
        (&format!("{COLUMNS}, new INT"), NAMES, "*"),
        (&COLUMNS.replace("x ", "new DATE, x "), NAMES, "*"),
        ("ts TIMESTAMP, k INT, x DOUBLE", NAMES, "*"),
        (
            "note INT, TS TIMESTAMP, y DOUBLE, K INT, x DOUBLE",
            NAMES,
            "*",
        ),
        (COLUMNS, "new INT, name VARCHAR, id INT", "*"),
        (COLUMNS, NAMES, "y * 2 AS twice, *"),
        (COLUMNS, NAMES, "*, x AS again"),
        (COLUMNS, NAMES, "ts, note AS remark, k, x"),
    ];
    for (kind, query) in QUERIES {
        let before = job(COLUMNS, NAMES, "*", &insert(query));
        assert!(count(&before, kind) > 0, "{query}");
        for (columns, names, view) in edits {
            let after = job(columns, names, view, &insert(query));
            assert_eq!(
                stored(&after),
                stored(&before),
                "{columns}; {view}; {query}"
            );
        }
        let renamed = query.replace("(x)", "(z)").replace(".x", ".z");
        let renamed = renamed.replace(", x ", ", z ").replace("BY x", "BY z");
        let after = job(COLUMNS, NAMES, "ts, k, x AS z", &insert(&renamed));
        assert_eq!(stored(&after), stored(&before), "{renamed}");
    }
}

/// `OVER` breaks ties by the order in which its columns are selected.
#[test]
fn the_order_of_columns_that_are_read_counts_only_for_over() {
    for (_, query) in QUERIES.iter().filter(|(_, sql)| !sql.contains("OVER")) {
        let [before, after] = [COLUMNS, "x DOUBLE, k INT, ts TIMESTAMP"]
            .map(|columns| job(columns, NAMES, "*", &insert(query)));
        assert_eq!(stored(&after), stored(&before), "{query}");
    }
}

#[test]
fn a_change_to_what_is_read_changes_every_id() {
    for (_, query) in QUERIES {
        let (states, lanes) = stored(&job(COLUMNS, NAMES, "*", &insert(query)));
        let retimed = job(COLUMNS, NAMES, "other AS ts, k, x", "");
        let retimed = retimed.sql().replace("'ts'", "'other'") + &insert(query);
        let retyped = COLUMNS.replace("x DOUBLE", "x BIGINT");
        for after in [
            compile(&retimed),
            job(&retyped, NAMES, "*", &insert(query)),
            job(COLUMNS, NAMES, "ts, k, y AS x", &insert(query)),
        ] {
            let (new_states, new_lanes) = stored(&after);
            assert!(states.is_disjoint(&new_states), "{}", after.sql());
            assert!(new_lanes.keys().all(|id| !lanes.contains_key(id)));
        }
    }
}

#[test]
fn other_queries_change_no_id_and_none_comes_twice() {
    let wider = |query: &str| query.replacen("SELECT", "SELECT note AS also,", 1);
    let others = QUERIES.iter().flat_map(|(_, query)| {
        let is_grouped = query.contains("GROUP BY") || query.contains("a.x");
        [query.to_string(), query.replace("(v,", "(w,")]
            .into_iter()
            .chain((!is_grouped).then(|| wider(query)))
    });
    let others = (others.enumerate()).map(|(n, query)| format!("INSERT INTO q{n} {query};"));
    let others =
        "CREATE VIEW w AS SELECT y + 1 AS more, * FROM v;".to_owned() + &others.collect::<String>();
    for (_, query) in QUERIES {
        let alone = job(COLUMNS, NAMES, "*", &insert(query));
        let all = job(COLUMNS, NAMES, "*", &(others.clone() + &insert(query)));
        assert_eq!(stored(&all), stored(&alone), "{query}");

        let states = all.nodes().filter(|node| node.step.is_checkpointed());
        let ids = states.map(|node| node.id);
        let ids = ids.chain(all.lanes().iter().map(|lane| lane.id));
        let names = all.lanes().iter().map(|lane| lane_layout::name(&all, lane));
        let all: Vec<_> = ids.map(|id| id.to_string()).chain(names).collect();
        assert_eq!(all.iter().collect::<BTreeSet<_>>().len(), all.len());
    }
}

#[test]
fn a_join_holds_what_is_read_and_is_shared_by_those_who_read_the_same() {
    let job = job(
        COLUMNS,
        NAMES,
        "*",
        "CREATE VIEW j AS SELECT a.*, b.y AS partner FROM TUMBLE(v, ts, INTERVAL 1 HOUR) a
         JOIN TUMBLE(v, ts, INTERVAL 1 HOUR) b USING (window_end, k);
         INSERT INTO plain SELECT partner FROM j;
         INSERT INTO keyed SELECT k, partner + 1 FROM j;
         INSERT INTO noted SELECT note FROM j;",
    );
    let held = job.lanes().iter().map(|lane| {
        let columns = job.schema(lane.from).columns.iter();
        let names: BTreeSet<_> = columns.map(|column| &*column.name).collect();
        (Vec::from_iter(names).join(" "), lane.queries.clone())
    });
    let expected = [
        ("k window_end", vec![0, 1]),
        ("k window_end y", vec![0, 1]),
        ("k note window_end", vec![2]),
        ("k window_end", vec![2]),
    ];
    let expected = expected.map(|(names, queries)| (names.to_owned(), queries));
    assert_eq!(held.collect::<BTreeSet<_>>(), expected.into());
    assert_eq!((count(&job, "join"), count(&job, "filter")), (2, 1));
}

#[test]
fn state_carries_on_under_a_table_with_other_columns() {
    let feed = |local: &mut Local, job: &Job, minutes: std::ops::Range<i64>| {
        let table = &job.tables()[0];
        let watermark = (minutes.end - 9) * 60_000_000;
        let lines = minutes.map(|minute| {
            let cells = (table.schema.columns.iter()).map(|column| match &*column.name {
                "ts" => format!("1970-01-01 {:02}:{:02}:00", minute / 60, minute % 60),
                "k" => (minute % 3).to_string(),
                "x" => (minute * 7 % 31).to_string(),
                _ => "NULL".to_owned(),
            });
            cells.collect::<Vec<_>>().join("|")
        });
        let batch = rows::read(&table.schema, &lines.collect::<Vec<_>>());
        local.push(table.key, &batch, watermark).unwrap();
    };
    for (_, query) in QUERIES {
        let [old, new] = [COLUMNS, "new DATE, ts TIMESTAMP, note INT, k INT, x DOUBLE"]
            .map(|columns| job(columns, NAMES, "*", &insert(query)));
        let names = rows::read(&old.tables()[1].schema, &["1|one", "2|two"]);
        let lookups = [("names".to_owned(), names)].into();
        let [changed, unchanged] = [&new, &old].map(|next| {
            let mut local = Local::new(old.clone(), &lookups).unwrap();
            feed(&mut local, &old, 0..90);
            local.take_results();
            local.flush().unwrap();
            let state = local.global().snapshot();
            let global = Global::inherit(next.clone(), &lookups, state, i64::MIN).unwrap();
            let mut local = Local::around(global, &lookups).unwrap();
            feed(&mut local, next, 90..150);
            local.finish().unwrap();
            rows::sorted(rows::by_query(next, &local.take_results()))
        });
        assert!(!changed[0].is_empty(), "{query}");
        assert_eq!(changed, unchanged, "{query}");
    }
}
