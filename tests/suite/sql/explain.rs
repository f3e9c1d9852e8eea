//! `fogline explain`.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};

use super::plans::{TABLE, TIPS, ZONES};

fn explain(sql: &str, format: &str) -> Output {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("job.sql"), sql).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_fogline"));
    command
        .current_dir(&dir)
        .args(["explain", "job.sql", "--format", format])
        .output()
        .unwrap()
}

fn stdout(sql: &str, format: &str) -> String {
    let output = explain(sql, format);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_text_is_the_explanation_that_the_manual_describes() {
    let sql = [TABLE, TIPS].concat();
    let explanation = fogline_plan::graph::Explanation::of(&super::compile(&sql));
    assert_eq!(stdout(&sql, "text"), explanation.to_string());
}

#[test]
fn json_lists_every_cut() {
    let json: Value =
        serde_json::from_str(&stdout(&[TABLE, TIPS, ZONES].concat(), "json")).unwrap();
    assert_eq!(json["version"], 1);
    assert_eq!(json["grep"], json!([0, 1, 2, 3, 4]));
    assert_eq!(json["cuts"].as_array().unwrap().len(), 6);
    assert_eq!(json["cuts"][3], json!({"fog": [1, 2, 3], "uplink": [2, 3]}));
}

#[test]
fn too_many_cuts_are_not_listed() {
    let queries =
        (0..40).map(|n| format!("INSERT INTO q{n} SELECT * FROM trips WHERE zone = {n};"));
    assert!(
        stdout(&(TABLE.to_owned() + &queries.collect::<String>()), "text")
            .contains("too many to list")
    );
}

#[test]
fn dot_escapes_its_labels() {
    let dot = stdout(
        r#"CREATE TABLE t (s VARCHAR); INSERT INTO q SELECT s FROM t WHERE s = '"\'"#,
        "dot",
    );
    assert!(
        dot.contains(r#"1 [label="1: filter s = '\"\\'"];"#),
        "{dot}"
    );
    assert!(
        dot.contains(r#"1 -> 2 [label="lane", style=bold];"#),
        "{dot}"
    );
}

#[test]
fn a_wrong_job_exits_2_and_points_at_the_mistake() {
    let output = explain(
        "CREATE TABLE t (fare DOUBLE);\nINSERT INTO q SELECT fair FROM t",
        "text",
    );
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        stderr.starts_with("error: table `t` has no column `fair`\n --> job.sql:2:22"),
        "{stderr}"
    );
}
