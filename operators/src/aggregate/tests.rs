//! What holds for every aggregate, and the corners in which DuckDB is no guide.

use std::sync::Arc;

use arrow_array::{BinaryArray, StringArray};

use super::*;
use crate::Batch;
use crate::arrays::{Native, collect};
use crate::expr::evaluate_all;
use crate::value::Value;

/// The accumulators of a function of the first column, which goes by the time in the second.
fn calls(name: &str, ty: Type, distinct: bool) -> Vec<AggregateCall> {
    let mut functions = AggregateFunction::all().iter();
    let function = functions.find(|known| known.names[0] == name).unwrap();
    let args = [Expr::column(0, ty), Expr::native(0.5, Type::Double)];
    let mut calls = Vec::new();
    let built = (function.build)(&mut Invocation {
        name,
        args: &args[..*function.arity.start()],
        distinct,
        order: &[],
        ties: &[(Expr::column(1, Type::Timestamp), Default::default())],
        filter: None,
        register: &mut |call| {
            calls.push(call.clone());
            Expr::column(0, call.ty())
        },
    });
    built.map(|_| calls).unwrap_or_default()
}

fn rows(values: ArrayRef, times: Vec<i64>) -> Batch {
    let rows = times.len();
    Batch::new(vec![values, i64::array(Type::Timestamp, times, None)], rows)
}

fn state_of(call: &AggregateCall, rows: &Batch) -> Vec<ArrayRef> {
    let mut accumulator = call.accumulator();
    accumulator.grow(1);
    let args = evaluate_all(&call.args, rows, &mut 0).unwrap();
    accumulator.update(&vec![0; rows.rows()], &args);
    accumulator.state()
}

/// The answer for one group, after checking that it is the same in other orders and splits.
fn answer(call: &AggregateCall, rows: &Batch) -> Option<Value> {
    let mut answers = (0..12).map(|seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut order: Vec<_> = (0..rows.rows()).collect();
        rng.shuffle(&mut order);
        let mut total = call.accumulator();
        total.grow(1);
        for part in order.chunks(1 << seed) {
            total.merge(&[0], &state_of(call, &rows.take(part).unwrap()));
            if rng.u8(..16) == 0 {
                total.finish(&mut 0);
            }
        }
        Value::at(&total.finish(&mut 0), 0)
    });
    let first = answers.next().unwrap();
    answers.for_each(|other| assert_eq!(other, first, "{}", call.name()));
    first
}

#[test]
fn rows_of_one_instant_go_by_value() {
    let texts = StringArray::from(vec![
        Some("b"),
        None,
        Some("a"),
        Some("c"),
        Some("a"),
        Some("c"),
    ]);
    let rows = rows(Arc::new(texts), vec![1, 1, 2, 1, 2, 2]);
    let expectations = [
        ("first", false, "b"),
        ("last", false, "c"),
        ("mode", false, "c"),
        ("mode", true, "b"),
        ("string_agg", false, "b,c,a,a,c"),
        ("string_agg", true, "b,c,a"),
    ];
    for (name, distinct, expected) in expectations {
        let actual = answer(&calls(name, Type::Text, distinct)[0], &rows);
        assert_eq!(actual, Some(Value::Text(expected.into())), "{name}");
    }
}

#[test]
fn a_product_overflows_only_in_the_end() {
    let (large, tiny) = (2f64.powi(1000), f64::from_bits(1));
    let expectations = [
        (vec![large, large, -3.0, 1.0 / large, 1.0 / large], -3.0),
        (vec![tiny, tiny, large, large], 2f64.powi(-148)),
        (vec![tiny, large, 3.0 / large], 3.0 * tiny),
        (vec![large, large, large, -1.0], f64::NEG_INFINITY),
        (vec![large, large, 0.0], 0.0),
        (vec![tiny, tiny, tiny], 0.0),
        (vec![tiny, tiny, f64::INFINITY], f64::INFINITY),
        (vec![0.0, f64::INFINITY], f64::NAN),
    ];
    let call = &calls("product", Type::Double, false)[0];
    for (factors, expected) in expectations {
        let times = vec![0; factors.len()];
        let rows = rows(f64::array(Type::Double, factors, None), times);
        assert_eq!(answer(call, &rows), Some(Value::double(expected)));
    }
}

#[test]
fn large_groups_keep_their_counts_and_places() {
    // The value n comes 2n + 1 times, the greatest first.
    let values = (0..1600).rev().map(|row: i64| row.isqrt()).collect();
    let rows = rows(i64::array(Type::BIGINT, values, None), (0..1600).collect());
    let falling: Vec<_> = (0..40).rev().map(|n| n.to_string()).collect();
    let expectations = [
        ("mode", false, Value::Exact(39)),
        ("median", false, Value::double(28.0)),
        ("count", true, Value::Exact(40)),
        ("sum", true, Value::Exact(780)),
        ("string_agg", true, Value::Text(falling.join(",").into())),
    ];
    for (name, distinct, expected) in expectations {
        let actual = answer(&calls(name, Type::BIGINT, distinct)[0], &rows);
        assert_eq!(actual, Some(expected), "{name}");
    }
}

/// Each accumulator that any function uses, on each kind of value.
fn every_call() -> impl Iterator<Item = AggregateCall> {
    let types = [
        Type::BIGINT,
        Type::Double,
        Type::widest_decimal(2),
        Type::Text,
    ];
    let uses = types.into_iter().flat_map(|ty| [(ty, false), (ty, true)]);
    uses.flat_map(|(ty, distinct)| {
        let functions = AggregateFunction::all().iter();
        functions.flat_map(move |function| calls(function.names[0], ty, distinct))
    })
}

#[test]
fn with_no_rows_counts_and_entropy_are_zero_and_the_rest_null() {
    for call in every_call() {
        let value = Value::at(
            &Groups::values_of_no_rows(std::slice::from_ref(&call))[0],
            0,
        );
        let expected = match call.name() {
            name if name.contains("count") => Some(Value::Exact(0)),
            name if name.contains("entropy") => Some(Value::double(0.0)),
            _ => None,
        };
        assert_eq!(value, expected, "{}", call.name());
    }
}

#[test]
fn forged_state_gives_a_value_of_the_right_type() {
    const ROWS: usize = 60;
    let mut rng = fastrand::Rng::with_seed(0);
    let mut forge = |ty| -> ArrayRef {
        let rows = 0..ROWS;
        let extremes = [i64::MIN, i64::MAX, -1, 0, 1];
        match ty {
            Type::Bytes => Arc::new(BinaryArray::from_iter_values(rows.map(|_| {
                let bytes = (0..rng.usize(..40)).map(|_| rng.choice([0, 1, 2, 0x7f, 0xff, 0xff]));
                bytes.flatten().collect::<Vec<u8>>()
            }))),
            Type::Double => collect(ty, rows.map(|_| Some(f64::from_bits(rng.u64(..)))), None),
            _ => {
                let values = rows.map(|_| Value::Exact(rng.choice(extremes).unwrap().into()));
                Value::array(ty, values.collect::<Vec<_>>().iter().map(Some))
            }
        }
    };
    let groups: Vec<_> = (0..ROWS).map(|row| row.isqrt()).collect();
    for call in every_call() {
        let state: Vec<_> = (call.state_columns().into_iter())
            .map(|(_, ty)| forge(ty))
            .collect();
        let mut accumulator = call.accumulator();
        accumulator.grow(ROWS);
        accumulator.merge(&groups, &state);
        assert_eq!(accumulator.state().len(), state.len());
        assert_eq!(*accumulator.finish(&mut 0).data_type(), call.ty().arrow());
    }
}
