//! Result files keep each row once, whatever users do with them or with their queries.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::numbers::Numbers;
use crate::support::workspace::Workspace;

const PARTS: &str =
    "CREATE TABLE parts (n INT) WITH (format = 'parquet'); INSERT INTO parts SELECT n FROM t;";

fn files(fleet: &Numbers) -> Vec<String> {
    let entries = fs::read_dir(fleet.path("out")).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn send_and_settle(fleet: &Numbers, first_in_file: u32, n: u32) {
    fleet.send(n..n + 1);
    fleet.wait_for_numbers("copy.csv", first_in_file..n + 1);
    fleet.wait_for_checkpoint();
}

#[test]
fn files_that_are_moved_away_before_a_restart_get_no_row_or_number_again() {
    let mut fleet = Numbers::start(PARTS, "");
    send_and_settle(&fleet, 0, 0);
    send_and_settle(&fleet, 0, 1);
    fleet.kill("cloud");
    fs::rename(fleet.path("out"), fleet.path("archive")).unwrap();
    fleet.restart("cloud");
    send_and_settle(&fleet, 2, 2);
    assert_eq!(files(&fleet), ["copy.csv", "parts.00000003.parquet"]);
}

#[test]
fn the_folder_of_results_may_be_removed_under_a_running_cloud() {
    let fleet = Numbers::start(PARTS, "");
    send_and_settle(&fleet, 0, 0);
    fs::remove_dir_all(fleet.path("out")).unwrap();
    send_and_settle(&fleet, 1, 1);
    assert_eq!(files(&fleet), ["copy.csv", "parts.00000002.parquet"]);
}

#[test]
fn a_query_that_is_reset_or_submitted_again_moves_its_results_aside() {
    let fleet = Numbers::start(PARTS, "");
    send_and_settle(&fleet, 0, 0);
    fleet.write(
        "again.sql",
        &format!("INSERT INTO copy SELECT n FROM t; {PARTS}"),
    );
    for command in ["cancel copy", "cancel parts", "submit again.sql"] {
        fleet.command(command);
    }
    send_and_settle(&fleet, 1, 1);
    fleet.write("wider.sql", "INSERT INTO copy SELECT n, n AS m FROM t;");
    fleet.command("submit wider.sql --reset copy");

    let texts =
        ["copy.csv.1", "copy.csv.2", "copy.csv"].map(|name| fleet.read(&format!("out/{name}")));
    assert_eq!(texts, ["n\n0\n", "n\n1\n", "n,m\n"]);
    let reader = Workspace::new("CREATE TABLE t (n INT); INSERT INTO q SELECT n FROM t;");
    let read = |pattern| reader.printed(&format!("t={}", fleet.path(pattern).display()), &[]);
    assert_eq!(
        [read("out/parts.*.parquet.1"), read("out/parts.*.parquet")],
        ["n\n0\n", "n\n1\n"]
    );
}

#[test]
fn a_submit_on_a_full_disk_cuts_no_link_and_takes_effect_when_there_is_room() {
    let fleet = Numbers::start("", "");
    send_and_settle(&fleet, 0, 0);
    fs::remove_file(fleet.path("out/copy.csv")).unwrap();
    let record = fleet.path("cloud/committed");
    fs::remove_file(&record)
        .and(symlink("/dev/full", &record))
        .unwrap();
    fleet.send(1..2);
    fleet.wait_for_log("cloud", "waiting for room", 1);

    fleet.write("more.sql", "INSERT INTO more SELECT n FROM t;");
    let output = fleet.try_command("submit more.sql");
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("not saved yet")
    );
    let status = fleet.wait_for_status("the cloud answers", |_| true);
    assert_eq!(
        (status.counters.link_resets, status.fogs[0].connected),
        (0, true)
    );

    fs::remove_file(record).unwrap();
    fleet.wait_for_status("the change has taken effect", |status| {
        status.queries.len() == 2
    });
    send_and_settle(&fleet, 1, 2);
    fleet.wait_for_numbers("more.csv", 2..3);
}

#[test]
fn text_that_a_spreadsheet_would_evaluate_is_neutralised_unless_the_target_says_not_to() {
    let workspace = Workspace::new(
        "CREATE TABLE t (note VARCHAR, n INT);
         CREATE TABLE exact (note VARCHAR, n INT) WITH (spreadsheet_safe = 'false');
         INSERT INTO exact SELECT * FROM t; INSERT INTO plain SELECT note AS \"=note\", n FROM t;",
    );
    workspace.write("t.csv", "note,n\n=1+1,-1\n@SUM(A1),2\n+44 20,3\n=A1,oops\n");
    workspace.printed("t=t.csv", &["--out", "."]);
    let read = |name| fs::read_to_string(workspace.0.path().join(name)).unwrap();
    assert_eq!(
        read("plain.csv"),
        "'=note,n\n'=1+1,-1\n'@SUM(A1),2\n+44 20,3\n"
    );
    assert_eq!(read("exact.csv"), "note,n\n=1+1,-1\n@SUM(A1),2\n+44 20,3\n");
    assert_eq!(workspace.rows("_rejected.csv")[0][4], "'=A1,oops");
}

#[test]
fn run_fails_when_every_row_of_a_table_is_rejected() {
    let workspace = Workspace::new("CREATE TABLE t (n INT); INSERT INTO q SELECT n FROM t;");
    for (rows, status) in [("n\nx\ny\n", 1), ("n\nx\n1\n", 0), ("n\n", 0)] {
        workspace.write("t.csv", rows);
        let output = workspace.run("t=t.csv", &[]);
        let log = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{log}");
        assert_eq!(
            log.contains("every row of table `t` was rejected"),
            status == 1
        );
    }
}
