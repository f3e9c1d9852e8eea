use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, StringArray,
    TimestampMicrosecondArray,
};
use fastrand::Rng;
use fogline_operators::{Column, Type};

use super::*;

fn batch(columns: Vec<ArrayRef>) -> Batch {
    let rows = columns[0].len();
    Batch::new(columns, rows)
}

fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn doubles(values: impl IntoIterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

/// Integers of one of the shapes that the encoder looks for, some with outliers.
fn shaped(rng: &mut Rng, rows: usize, earlier: &[i64]) -> Vec<i64> {
    let wide = |rng: &mut Rng| rng.i64(..) >> rng.u32(..64);
    let (shape, outliers, shift) = (rng.u8(..7), rng.bool(), rng.u32(..64));
    let few: Vec<i64> = (0..rng.usize(1..6)).map(|_| wide(rng)).collect();
    let mut last = few[0];
    let next = |row: usize| {
        last = match shape {
            0 => rng.i64(..) >> shift,
            1 => few[rng.usize(..few.len())],
            2 => last.wrapping_add(rng.i64(0..9) * 1_000_000),
            3 if rng.u8(..20) > 0 => last,
            4 => earlier[row].wrapping_add(rng.i64(-3..4)),
            5 => last.wrapping_add(few[0]),
            _ => wide(rng),
        };
        match outliers && rng.u8(..30) == 0 {
            true => [i64::MIN, i64::MAX, 0, -1][rng.usize(..4)],
            false => last,
        }
    };
    (0..rows).map(next).collect()
}

fn double(style: u8, seed: i64) -> f64 {
    match (style, seed) {
        (_, i64::MIN) => -0.0,
        (_, i64::MAX) => f64::from_bits(0xfff0_0000_dead_beef),
        (_, -1) => f64::NEG_INFINITY,
        (0, _) => seed as f64 / 100.0,
        (1, _) => seed as f64 * 0.01 + 0.1,
        (2, _) => f32::from_bits(seed as u32).into(),
        _ => f64::from_bits(seed as u64),
    }
}

fn random_batch(rng: &mut Rng) -> Batch {
    let most = [3, 40, 400][rng.usize(..3)];
    let rows = rng.usize(..most);
    let mut seeds = vec![0; rows];
    let columns = (0..rng.usize(..12)).map(|_| -> ArrayRef {
        seeds = shaped(rng, rows, &seeds);
        let (kind, style, nulls) = (
            rng.u8(..7),
            rng.u8(..4),
            [0, 0, 0, 1, 10, 20][rng.usize(..6)],
        );
        let values = seeds
            .iter()
            .map(|&seed| (rng.u8(..20) >= nulls).then_some(seed));
        let text = |seed: i64| format!("é{seed}").repeat((seed & 3) as usize);
        match kind {
            0 => Arc::new(BooleanArray::from_iter(
                values.map(|v| v.map(|v| v & 1 == 1)),
            )),
            1 => Arc::new(Int64Array::from_iter(values)),
            2 => Arc::new(TimestampMicrosecondArray::from_iter(values)),
            3 => Arc::new(Float64Array::from_iter(
                values.map(|v| v.map(|v| double(style, v))),
            )),
            4 => Arc::new(StringArray::from_iter(values.map(|v| v.map(text)))),
            5 => Arc::new(BinaryArray::from_iter(
                values.map(|v| v.map(i64::to_le_bytes)),
            )),
            _ => {
                let wide =
                    values.map(|v| v.map(|v| i128::from(v).rotate_left(u32::from(style) * 32)));
                Arc::new(
                    Decimal128Array::from_iter(wide)
                        .with_precision_and_scale(38, 2)
                        .unwrap(),
                )
            }
        }
    });
    let whole = Batch::new(columns.collect(), rows);
    let skipped = rng.usize(..=rows / 4);
    whole.slice(skipped, rows - skipped - rng.usize(..=rows / 4))
}

/// Arrow compares doubles by their bits, so equality covers NaN payloads and negative zero.
#[test]
fn every_batch_survives_within_exactly_its_size() {
    for seed in 0..1500 {
        let batch = random_batch(&mut Rng::with_seed(seed));
        let (bytes, size) = (encode(&batch), decoded_size(&batch));
        assert_eq!(
            decode_within(&bytes, size).as_ref(),
            Ok(&batch),
            "seed {seed}"
        );
        assert_eq!(
            decode_any(&encode_quickly(&batch)).as_ref(),
            Ok(&batch),
            "seed {seed}"
        );
        assert_eq!(rows(&bytes), Ok(batch.rows() as u64), "seed {seed}");
        if size > 0 {
            let refused = decode_within(&bytes, size - 1);
            assert!(
                matches!(refused, Err(DecodeError::TooLarge { .. })),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn mutated_bytes_give_an_error_or_a_sound_batch() {
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let sound = encode(&random_batch(&mut rng));
        assert!(
            decode_any(&sound[..rng.usize(..sound.len())]).is_err(),
            "seed {seed}"
        );
        for _ in 0..10 {
            let mut bytes = sound.clone();
            let reach = rng.usize(1..=bytes.len());
            bytes[rng.usize(..reach)] ^= rng.u8(1..);
            match decode_within(&bytes, 1 << 18) {
                Ok(batch) => {
                    assert_eq!(decode_any(&encode(&batch)), Ok(batch), "seed {seed}");
                    accepted += 1;
                }
                Err(_) => refused += 1,
            }
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} and {refused}");
}

#[test]
fn a_few_bytes_cannot_claim_a_huge_batch() {
    let endless = encode(&Batch::new(Vec::new(), usize::MAX));
    assert!(matches!(
        decode_any(&endless),
        Err(DecodeError::TooLarge { .. })
    ));

    let page = "x".repeat(1 << 16);
    for values in [vec![&page[..]; 32], vec![&page.repeat(32)]] {
        let bytes = encode(&batch(vec![Arc::new(StringArray::from(values))]));
        assert!(bytes.len() < 200);
        let error = decode_within(&bytes, 1 << 20).unwrap_err().to_string();
        assert_eq!(
            error,
            "the data exceeds the limit of 1048576 bytes in a decoded batch"
        );
    }
}

#[test]
fn the_schema_must_match() {
    let bytes = encode(&batch(vec![integers([1, 2])]));
    let schema = |ty| Schema::new(vec![Column::new("a", ty)]);
    assert_eq!(decode(&bytes, &schema(Type::INT)).unwrap().rows(), 2);
    assert!(decode(&bytes, &schema(Type::Timestamp)).is_err());
    assert!(decode(&bytes, &Schema::default()).is_err());
}

#[test]
fn pieces_fit_the_limit_and_keep_the_order() {
    let whole = batch(vec![integers(0..1000)]);
    let mut start = 0;
    for piece in split(&whole, 10_000) {
        assert_eq!(
            decode_within(&encode(&piece), 10_000),
            Ok(whole.slice(start, piece.rows()))
        );
        start += piece.rows();
    }
    assert_eq!(start, 1000);
}

#[test]
fn small_batches_have_little_overhead() {
    assert_eq!(encode(&Batch::new(Vec::new(), 0)).len(), 1);
    let group = batch(vec![
        integers([161]),
        integers([12]),
        doubles([123.45000000000002]),
    ]);
    assert!(encode(&group).len() <= 13, "{}", encode(&group).len());
}

#[test]
fn common_shapes_cost_little_more_than_their_information() {
    let mut rng = Rng::with_seed(1);
    let mut draw = |below: i64| {
        (0..1000)
            .map(|_| rng.i64(..below).rem_euclid(below))
            .collect::<Vec<_>>()
    };
    let cents = draw(4096).into_iter().map(|cents| cents as f64 / 100.0);
    let sums = cents
        .clone()
        .map(|price| (0..8).fold(0.0, |sum, _| sum + price));
    let singles = draw(4096)
        .into_iter()
        .map(|n| f64::from(40.7 + n as f32 / 262_144.0));
    let ids = draw(4)
        .into_iter()
        .map(|n| [7, 1 << 60, -99_999_999, 12_345_678_901][n as usize]);
    let starts = draw(1 << 20);
    let ends = starts
        .iter()
        .zip(draw(16))
        .map(|(start, length)| start + length);
    let names = draw(4).into_iter().map(|n| format!("sensor-{n}"));

    let cases: [(&str, Vec<ArrayRef>, usize); 8] = [
        (
            "ticks",
            vec![integers((0..1000).map(|n| n * 60_000_000))],
            0,
        ),
        (
            "panes",
            vec![integers((0..1000).map(|n| n / 300 * 900_000_000))],
            0,
        ),
        ("prices", vec![doubles(cents)], 12),
        ("sums", vec![doubles(sums)], 14),
        ("singles", vec![doubles(singles)], 12),
        ("ids", vec![integers(ids)], 2),
        ("spans", vec![integers(starts.clone()), integers(ends)], 24),
        (
            "names",
            vec![Arc::new(StringArray::from_iter_values(names))],
            2,
        ),
    ];
    for (name, columns, bits) in cases {
        let size = encode(&batch(columns)).len();
        assert!(size <= bits * 125 + 64, "{name} take {size} bytes");
    }
}
