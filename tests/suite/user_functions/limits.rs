//! Modules that loop, recurse or want too much memory.

use std::sync::Arc;

use fogline_plan::engine::{Lookups, Replica};

use super::{
    COUNT_DOWN, SPIN, UNARY, both_conventions, compile, module, numbers, run, select, unary,
};
use crate::support::workspace::Workspace;

const GIGABYTE_OF_PAGES: u32 = 16_384;

#[test]
fn a_row_that_passes_a_limit_is_a_counted_null() {
    for excess in [
        SPIN.to_owned(),
        "(drop (call $f (local.get $n)))".into(),
        "(return_call $f (local.get $n))".into(),
        format!("(drop (memory.grow (i32.const {GIGABYTE_OF_PAGES})))"),
        "(loop $more (drop (memory.grow (i32.const 1))) (br $more))".into(),
        "(drop (table.grow (ref.null func) (i32.const 250000000)))".into(),
    ] {
        let body =
            format!("(if (i64.eq (local.get $n) (i64.const 1)) (then {excess})) (local.get $n)");
        for fields in both_conventions("(table 1 funcref)", &body) {
            let outcome = select(UNARY, &fields, "f(n)", 4);
            assert_eq!(outcome.rows, ["0", "NULL", "2", "3"], "{excess}");
            assert_eq!(outcome.failures, 1);
        }
    }
}

#[test]
fn a_module_that_cannot_start_within_the_limits_is_refused() {
    let starting = |body: &str| format!("(memory 1) (func $start {body}) (start $start)");
    for fields in [
        format!("(memory {GIGABYTE_OF_PAGES})"),
        "(memory 400) (memory 400)".into(),
        "(table 250000000 funcref)".into(),
        starting(SPIN),
        starting("(call $start)"),
        starting(&format!(
            "(drop (memory.grow (i32.const {GIGABYTE_OF_PAGES})))"
        )),
        format!(r#"(func (export "_initialize") {SPIN})"#),
    ] {
        let fields = format!("{fields} {}", unary("(local.get $n)"));
        let error = compile(UNARY, &fields, "").unwrap_err();
        assert!(error.message.contains("cannot start"), "{fields}: {error}");
    }
}

#[test]
fn a_row_neither_gains_fuel_from_the_others_nor_loses_any_to_them() {
    for fields in both_conventions("", COUNT_DOWN) {
        let rounds = "CASE n WHEN 9 THEN 400000 WHEN 0 THEN 1 ELSE 40000 END";
        let outcome = select(UNARY, &fields, &format!("f({rounds})"), 12);
        assert_eq!(outcome.rows.concat(), "000000000NULL00");
    }
}

#[test]
fn no_row_fails_for_memory_that_earlier_ones_have_leaked() {
    for fields in both_conventions("", "(drop (memory.grow (i32.const 100))) (i64.const 0)") {
        assert_eq!(select(UNARY, &fields, "f(n)", 12).rows, ["0"; 12]);
    }
}

#[test]
fn rare_loops_and_constant_traps_stop_no_query() {
    let rare = format!(
        "(if (i64.eqz (i64.rem_u (local.get $n) (i64.const 150))) (then {SPIN})) (local.get $n)"
    );
    for (body, rows, failures) in [(&*rare, 18_000, 120), ("unreachable", 500, 500)] {
        let job = compile(UNARY, &unary(body), "INSERT INTO q SELECT f(n) FROM t");
        let outcome = run(job.unwrap(), rows, 1000);
        assert_eq!(
            (outcome.rows.len() as i64, outcome.failures),
            (rows, failures)
        );
    }
}

/// A node sees to its links only between turns.
#[test]
fn a_dear_function_takes_a_batch_in_several_turns() {
    let job = compile(
        UNARY,
        &unary(COUNT_DOWN),
        "INSERT INTO q SELECT f(n + 100000) FROM t",
    );
    let mut replica = Replica::new(Arc::new(job.unwrap()), &Lookups::new()).unwrap();
    replica.start(0, &numbers(0..200)).unwrap();
    let mut turns = Vec::new();
    while let Some(turn) = replica.next_turn(|_| true) {
        assert!(turn.product.is_ok() && turn.failures == 0);
        turns.push(turn.rows_in);
    }
    assert_eq!(turns.iter().sum::<usize>(), 200);
    assert!(turns.iter().all(|&rows| rows <= 50), "{turns:?}");
}

#[test]
fn run_stops_the_query_whose_every_row_loops_and_finishes_the_others() {
    let workspace = Workspace::new(&format!(
        "{} CREATE FUNCTION {UNARY} LANGUAGE wasm AS 'f.wasm';
         INSERT INTO stuck SELECT n FROM t WHERE f(n) > 0;
         INSERT INTO copy SELECT n FROM t;",
        super::TABLE
    ));
    workspace.write("f.wasm", module(&unary(&format!("{SPIN} unreachable"))));
    workspace.write("t.csv", format!("n\n{}", "1\n".repeat(100_000)));
    let output = workspace.run("t=t.csv", &["--out", "out"]);
    let log = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{log}");
    assert!(log.contains("query stuck is stopped"), "{log}");
    assert!(log.contains("`f` keeps running out of fuel"), "{log}");
    assert_eq!(workspace.rows("out/copy.csv").len(), 100_000);
}

#[test]
fn modules_have_a_limit_of_their_own() {
    let padded = |bytes| {
        format!(
            r#"{} (@custom "pad" "{}")"#,
            unary("(local.get $n)"),
            "x".repeat(bytes)
        )
    };
    assert!(compile(UNARY, &padded(fogline_sql::MAX_JOB_BYTES), "").is_ok());
    let error = compile(UNARY, &padded(fogline_sql::MAX_MODULE_BYTES), "").unwrap_err();
    assert!(error.message.contains("bytes of modules"), "{error}");
}
