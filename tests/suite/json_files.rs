//! Files of JSON that are not one good object to a line.

use crate::support::workspace::Workspace;

const JOB: &str = "CREATE TABLE t (id INT); INSERT INTO q SELECT * FROM t;";

/// The ids that were read, and the lines that were rejected.
fn read(text: &str) -> (Vec<usize>, Vec<usize>) {
    let workspace = Workspace::new(JOB);
    workspace.write("t.json", text);
    workspace.printed("t=t.json", &["--out", "out"]);
    let numbers = |file, column: usize| {
        let rows = workspace.rows(file).into_iter();
        rows.map(|row| row[column].parse().unwrap()).collect()
    };
    (numbers("out/q.csv", 0), numbers("out/_rejected.csv", 1))
}

/// Ten lines, with inner objects that must never be taken for rows.
fn pretty(id: usize) -> String {
    format!(
        r#"{{
  "id": {id},
  "x": NaN,
  "probes": [
    {{
      "id": -1
    }},
    {{"id": -2}}
  ]
}}
"#
    )
}

#[test]
fn a_first_line_that_is_no_object_is_rejected_alone() {
    let comment = include_str!("../inputs/comment.jsonl");
    assert_eq!(read(comment), (vec![1], vec![1]));
    for first in [
        "d\": 0}",
        "\"id\": 0}",
        "\0\0\0{\"id\": 0}",
        "# id, x",
        "{\"id\":",
    ] {
        for rest in ["{\"id\": 1}\n{\"id\": 2}".into(), pretty(1) + &pretty(2)] {
            let text = format!("{first}\n{rest}");
            assert_eq!(read(&text), (vec![1, 2], vec![1]), "{text}");
        }
    }
}

#[test]
fn csv_may_have_a_line_of_json_and_an_array_is_taken_apart() {
    assert_eq!(read("Export\n{\"id\": 9}\nid,x\n1,2\n"), (vec![1], vec![]));
    let array = format!("[\n{}, 7,{}]\n", pretty(1), pretty(2));
    assert_eq!(read(&array), (vec![1, 2], vec![2]));
    assert_eq!(read("// Export\n[\n  {\"id\": 1}\n]\n"), (vec![1], vec![1]));
    let workspace = Workspace::new(JOB);
    workspace.write("t.json", "[{\"id\": 1}, {\"id\": 2}");
    let output = workspace.run("t=t.json", &[]);
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("array is not closed"));
}

#[test]
fn objects_may_span_lines() {
    let two = pretty(1) + &pretty(2);
    for text in [
        include_str!("../inputs/pretty_objects.json"),
        &two,
        &two.replace("}\n{", "}{"),
        &two.replace("}\n{", "}\n\n{"),
        &two.replace("  ", ""),
        &two.replace('\n', "\r\n"),
        &two.replace('\n', "\r"),
        "{\"a\": {}\n, \"id\": 1}\n{\"id\": 2}",
    ] {
        assert_eq!(read(text), (vec![1, 2], vec![]), "{text}");
    }
}

#[test]
fn a_broken_object_costs_only_itself() {
    let good = pretty(2);
    let cut_short = (1..10).map(|lines| good.split_inclusive('\n').take(lines).collect());
    let damaged = [
        good.replace("2,", "2"),
        good.replace("2,", "\"two,"),
        good.replace("2,", "\"two\","),
        good.replace("2,", "2,\nstray"),
        good.replace("},", "}"),
        good.replace("    {\n", ""),
        good.replace("2,", "2").replace("  ", ""),
        good.replace("2,", "2").replace("\n}\n", "\n}"),
        good[2..].into(),
    ];
    for broken in cut_short.chain(damaged) {
        let text = format!("{}{broken}{}oops\n{}", pretty(1), pretty(3), pretty(4));
        let oops = 21 + broken.matches('\n').count();
        assert_eq!(read(&text), (vec![1, 3, 4], vec![11, oops]), "{broken}");
    }
    let indented = "  {\"id\": 1}\n  \"id\": 2}\n  {\"id\": 3}\n";
    assert_eq!(read(indented), (vec![1, 3], vec![2]));
    assert_eq!(read(&(pretty(1) + &good[..30])), (vec![1], vec![11]));
}

#[test]
fn blocks_may_end_anywhere_in_an_object() {
    let is_broken = |id: &usize| id % 3 == 1;
    let object = |id| match is_broken(&id) {
        true => pretty(id).replace("NaN", "?"),
        false => pretty(id),
    };
    let (broken, good): (Vec<_>, Vec<_>) = (0..20_000).partition(is_broken);
    let lines = broken.iter().map(|id| id * 10 + 1).collect();
    assert_eq!(
        read(&String::from_iter((0..20_000).map(object))),
        (good, lines)
    );
}

#[test]
fn an_object_of_over_a_mebibyte_is_one_rejected_row() {
    let with_items = |id, items: &str| pretty(id).replace("[\n", &format!("[\n{items}"));
    let item = "    {\"id\": -3},\n";
    let text = [
        with_items(1, &item.repeat(50_000)),
        with_items(2, &item.repeat(200_000)),
        with_items(3, &format!("    \"{}\",\n", "x".repeat(2 << 20))),
        pretty(4),
        "oops".into(),
    ];
    assert_eq!(
        read(&text.concat()),
        (vec![1, 4], vec![50_011, 250_021, 250_042])
    );
}

/// Each of these lines could continue the one above. Parsing on from every one would take hours.
#[test]
fn objects_that_never_close_take_linear_time() {
    let (ids, rejected) = read(&("{\"a\":\n".repeat(200_000) + "{\"id\": 1}\n"));
    assert_eq!((ids, rejected.len()), (vec![1], 200_000));
}

#[test]
fn separators_apply_to_strings_and_not_to_numbers() {
    let workspace = Workspace::new(
        "CREATE TABLE t (x DOUBLE) WITH (thousands_separator = '.'); INSERT INTO q SELECT * FROM t;",
    );
    workspace.write("t.json", "{\"x\": 1.234}\n{\"x\": \"1.234\"}\n");
    assert_eq!(workspace.printed("t=t.json", &[]), "x\n1.234\n1234.0\n");
}

#[test]
fn lists_and_structs_are_read_by_the_rules_of_columns() {
    let workspace = Workspace::new(
        "CREATE TABLE t (j JSON, e STRUCT(n VARCHAR, v DOUBLE)[]);
         CREATE TABLE q (j JSON, e STRUCT(n VARCHAR, v DOUBLE)[]) WITH (format = 'json');
         INSERT INTO q SELECT * FROM t;",
    );
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let lines = [
        r#"{"j": "on", "e": [{"V": "29.00", "u": 1, "n": "a"}, {"v": "unavailable"}]}"#.into(),
        r#"{"e": [{"v": "warm"}]}"#.into(),
        format!(r#"{{"j": {deep}, "e": null}}"#),
    ];
    workspace.write("t.json", lines.join("\n"));
    workspace.printed("t=t.json", &["--out", "out"]);
    let first = r#"{"j":"on","e":[{"n":"a","v":29.0},{"n":null,"v":null}]}"#;
    assert_eq!(
        std::fs::read_to_string(workspace.0.path().join("out/q.jsonl")).unwrap(),
        format!("{first}\n{{\"j\":{deep},\"e\":null}}\n")
    );
    assert!(workspace.rows("out/_rejected.csv")[0][2].ends_with("cannot be read as DOUBLE"));
}

#[test]
fn a_whole_parquet_list_is_read() {
    let workspace = Workspace::new(
        "CREATE TABLE t (probes STRUCT(c INT)[]);
         INSERT INTO q SELECT probes[2].c AS c FROM t WHERE c > 0;",
    );
    workspace.write("t.parquet", include_bytes!("../inputs/nested.parquet"));
    assert_eq!(workspace.printed("t=t.parquet", &[]), "c\n21\n");
}

#[test]
fn the_riot_jobs_read_a_time_and_senml_on_each_line() {
    let line = |minute: i64, fare| {
        let time = 1_358_101_800_000 + minute * 60_000;
        format!(
            r#"{time},{{"e":[{{"u":"string","n":"taxi_identifier","sv":"T{minute}"}},{{"v":"600","n":"trip_time_in_secs"}},{{"v":"2.50","n":"trip_distance"}},{{"n":"payment_type","sv":"CSH"}},{{"v":"{fare}","u":"dollar","n":"fare_amount"}}],"bt":{time}}}"#
        ) + "\n"
    };
    let jobs = [
        (
            include_str!("../../configs/jobs/riot_etl.sql"),
            "2013-01-13 18:31:00,600.0,2.5,12.0,cash",
        ),
        (
            include_str!("../../configs/jobs/riot_stats.sql"),
            "2013-01-13 18:30:00,7.5,2.5,2",
        ),
        (
            include_str!("../../configs/jobs/riot_pred.sql"),
            "2013-01-13 18:30:00,medium,10.5,12.0",
        ),
    ];
    for (job, row) in jobs {
        let workspace = Workspace::new(job);
        workspace.write("taxi.csv", line(0, "12.00") + &line(1, "3.00"));
        let printed = workspace.printed("trips=taxi.csv", &[]);
        assert!(printed.lines().any(|own| own == row), "{printed}");
    }
}
