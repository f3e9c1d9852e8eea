//! What goes into a module and what comes out, and which modules are refused.

use super::{UNARY, batched, both_conventions, compile, run, select, unary};

#[test]
fn every_type_of_number_passes_through_a_plain_export() {
    let identity = |ty| format!(r#"(func (export "f") (param {ty}) (result {ty}) (local.get 0))"#);
    for (declared, own, argument, expected) in [
        ("DOUBLE", "f64", "n - 0.1", "-0.1 0.9"),
        ("DOUBLE", "f32", "n / 4", "0.0 0.25"),
        ("DOUBLE", "f64", "nullif(n, 0)", "NULL 1.0"),
        ("INT", "i32", "(n - 1)::INT", "-1 0"),
        ("SMALLINT", "i64", "-7", "-7 -7"),
        ("BIGINT", "i64", "-9000000000 * n", "0 -9000000000"),
        ("BOOLEAN", "i32", "n > 0", "false true"),
        (
            "TIMESTAMP",
            "i64",
            "'1969-12-31'",
            "1969-12-31 00:00:00 1969-12-31 00:00:00",
        ),
    ] {
        let declaration = format!("f(x {declared}) RETURNS {declared}");
        let outcome = select(&declaration, &identity(own), &format!("F({argument})"), 2);
        assert_eq!((&*outcome.rows.join(" "), outcome.failures), (expected, 0));
    }
}

#[test]
fn a_result_outside_its_type_is_a_counted_null() {
    for ty in ["TINYINT", "TIMESTAMP"] {
        let declaration = format!("f(BIGINT) RETURNS {ty}");
        let outcome = select(
            &declaration,
            &unary("(local.get $n)"),
            "f(n * 9223372036854775807)",
            2,
        );
        assert_eq!((&*outcome.rows[1], outcome.failures), ("NULL", 1), "{ty}");
    }
}

#[test]
fn text_goes_in_and_out_and_a_result_that_is_no_text_is_a_counted_null() {
    let prefix = batched(
        2,
        "(i32.store (local.get $out) (i32.load (local.get $in)))
         (i32.store offset=4 (local.get $out) (i32.load offset=8 (local.get $in)))",
    );
    let declaration = "f(VARCHAR, BIGINT) RETURNS VARCHAR";
    let call = "f(n::VARCHAR || 'é!', CASE WHEN n < 5 THEN n ELSE -1 END)";
    let outcome = select(declaration, &prefix, call, 6);
    assert_eq!(outcome.rows, ["", "1", "NULL", "3é", "4é!", "NULL"]);
    assert_eq!(outcome.failures, 2);

    // All of these together are far more than the module's memory.
    let long = select(
        declaration,
        &prefix,
        "f(lpad(n::VARCHAR, 4000, '0'), 4000)::INT - n",
        300,
    );
    assert_eq!(long.rows, ["0"; 300]);
}

#[test]
fn a_trap_costs_its_own_row_and_leaves_nothing_behind() {
    // As compiled code does with its stack pointer, it restores `$depth` only when it returns.
    let body = "(global.set $depth (i64.add (global.get $depth) (i64.const 100)))
        (if (i64.eqz (i64.rem_u (local.get $n) (i64.const 3))) (then unreachable))
        (global.set $depth (i64.sub (global.get $depth) (i64.const 100)))
        (i64.add (local.get $n) (global.get $depth))";
    for fields in both_conventions("(global $depth (mut i64) (i64.const 0))", body) {
        let outcome = select(UNARY, &fields, "f(n)", 6);
        assert_eq!(outcome.rows, ["NULL", "1", "2", "NULL", "4", "5"]);
        assert_eq!(outcome.failures, 2);
        let guarded = select(
            UNARY,
            &fields,
            "CASE WHEN n % 3 > 0 THEN f(n) ELSE 0 END",
            4,
        );
        assert_eq!((&*guarded.rows.concat(), guarded.failures), ("0120", 0));
    }
}

#[test]
fn a_call_is_made_once_for_a_row_however_often_it_is_written_out_and_never_while_planning() {
    let counter = unary(
        "(global.set $calls (i64.add (global.get $calls) (i64.const 1))) (global.get $calls)",
    );
    let counter = format!("{counter} (global $calls (mut i64) (i64.const 0))");
    for statements in [
        "INSERT INTO q SELECT f(n) AS a, a + 0 AS b FROM t",
        "INSERT INTO q SELECT f(7) AS a, nullif(a, 0) AS b FROM t",
        "CREATE MACRO same(x) AS x + x - x; INSERT INTO q SELECT same(f(n)) AS a, n + 1 AS b FROM t",
        "INSERT INTO q SELECT a, a AS b FROM (SELECT f(n) AS a FROM t) WHERE a > 0",
    ] {
        let outcome = run(compile(UNARY, &counter, statements).unwrap(), 3, 2);
        assert_eq!(outcome.rows, ["1|1", "2|2", "3|3"], "{statements}");
    }
}

#[test]
fn a_library_is_initialized_before_its_first_row() {
    let fields = r#"(global $base (mut i64) (i64.const 0))
        (func (export "_initialize") (global.set $base (i64.const 7)))"#;
    let fields = format!("{fields} {}", unary("(global.get $base)"));
    assert_eq!(select(UNARY, &fields, "f(n)", 1).rows, ["7"]);
}

#[test]
fn a_module_that_does_not_fit_its_declaration_is_refused() {
    let plain = unary("(local.get $n)");
    let importing = format!(r#"(import "env" "sin" (func)) {plain}"#);
    let bufferless = batched(1, "").replace("buffer", "other");
    for (declaration, fields, reason) in [
        (UNARY, &importing, "imports `env.sin`"),
        (UNARY, &unary("(f64.const 0)"), "is not valid"),
        (UNARY, &bufferless, "`buffer(i32) -> i32`"),
        ("g() RETURNS INT", &plain, "neither `g` nor `g_batch`"),
        ("f(VARCHAR) RETURNS BIGINT", &plain, "must export `f_batch`"),
        (
            "f(DATE) RETURNS BIGINT",
            &plain,
            "cannot take or return DATE",
        ),
        (
            "f(INT) RETURNS BIGINT",
            &plain,
            "`f` needs INT, but this is BIGINT",
        ),
        (
            "f(DOUBLE, INT) RETURNS BIGINT",
            &plain,
            "has `f(i64) -> i64`, but the declaration needs `f(f64, i32) -> i64`",
        ),
    ] {
        let error = compile(declaration, fields, "INSERT INTO q SELECT f(n) FROM t").unwrap_err();
        assert!(error.message.contains(reason), "{error}");
    }
}

#[test]
fn flink_is_not_handed_a_call() {
    let job = compile(
        UNARY,
        &unary("(local.get $n)"),
        "CREATE TABLE u (ts TIMESTAMP) WITH (event_time = 'ts');
         INSERT INTO q SELECT f(count(*)) AS c FROM TUMBLE(u, ts, INTERVAL 1 HOUR) GROUP BY window_start",
    );
    let refusal = fogline_plan::graph::flink::check(&job.unwrap()).unwrap_err();
    assert!(refusal.to_string().contains("`f("), "{refusal}");
}
