use fogline_operators::Type;

use super::*;

fn read_with(ty: Type, notation: Notation, text: &str) -> Result<String, Problem> {
    let mut column = ColumnBuilder::new(ty, notation, 1);
    column.push(text.as_bytes())?;
    let cells = Cells::untyped(&column.finish());
    Ok(String::from_utf8_lossy(cells.get(0).unwrap_or_default()).into())
}

fn check(ty: Type, cases: &[(&str, Result<&str, Problem>)]) {
    for (text, expected) in cases {
        assert_eq!(
            read_with(ty, Notation::default(), text),
            expected.map(String::from),
            "{text}"
        );
    }
}

#[test]
fn integers_are_exact_or_refused() {
    check(
        Type::INT,
        &[
            (" +7 ", Ok("7")),
            ("2.0", Ok("2")),
            ("-1e3", Ok("-1000")),
            ("NA", Ok("")),
            ("2.5", Err(Problem::NotWhole)),
            ("2147483648", Err(Problem::OutOfRange)),
            ("1e999", Err(Problem::OutOfRange)),
            ("1,5", Err(Problem::DecimalComma)),
        ],
    );
    check(
        Type::BIGINT,
        &[
            ("9007199254740993", Ok("9007199254740993")),
            ("-9223372036854775808", Ok("-9223372036854775808")),
        ],
    );
}

#[test]
fn thousands_and_other_minus_signs_are_read_where_they_leave_no_doubt() {
    check(
        Type::Double,
        &[
            ("1,234.5", Ok("1234.5")),
            ("-1,234,567", Ok("-1234567.0")),
            ("12\u{a0}000", Ok("12000.0")),
            ("1'234.5", Ok("1234.5")),
            ("1.234", Ok("1.234")),
            ("\u{2212}2.5", Ok("-2.5")),
            ("(1,234.50)", Ok("-1234.5")),
            ("2.5-", Ok("-2.5")),
            ("1,234", Err(Problem::ThousandsComma)),
            ("1.234,5", Err(Problem::DecimalComma)),
            ("1,23,456", Err(Problem::NotNumber)),
            ("12 34", Err(Problem::NotNumber)),
            ("10.1.1", Err(Problem::NotNumber)),
            ("(-2)", Err(Problem::NotNumber)),
        ],
    );
}

#[test]
fn a_spreadsheet_serial_needs_its_unit_and_keeps_its_time_of_day() {
    check(Type::Timestamp, &[("45376.5", Err(Problem::EpochUnit))]);
    let notation = Notation {
        epoch_unit: Some(EpochUnit::Spreadsheet),
        timezone: fogline_operators::Zone::named("America/New_York").unwrap(),
        decimal_comma: Some(true),
        ..Notation::default()
    };
    let read = |text| read_with(Type::Timestamp, notation, text);
    assert_eq!(read("45376,4166666667").unwrap(), "2024-03-25 10:00:00");
    assert_eq!(read("61").unwrap(), "1900-03-01 00:00:00");
    for text in ["0,5", "1700000000", "1e30"] {
        assert_eq!(read(text), Err(Problem::OutOfRange), "{text}");
    }
}

#[test]
fn decimals_round_half_away_from_zero() {
    check(
        Type::Decimal {
            precision: 4,
            scale: 2,
        },
        &[
            (".5", Ok("0.50")),
            ("-1.005", Ok("-1.01")),
            ("8.9000000000000004", Ok("8.90")),
            ("5e-3", Ok("0.01")),
            ("5e-4", Ok("0.00")),
            ("99.995", Err(Problem::OutOfRange)),
        ],
    );
}

#[test]
fn missing_value_markers_stay_in_text() {
    check(Type::Text, &[("NA", Ok("NA")), (" a ", Ok(" a "))]);
}

#[test]
fn timestamps_have_many_spellings() {
    let same = [
        "2017-03-25 20:05:00",
        "2017-03-25T20:05",
        "2017/3/25 20:05:00.000",
        "03/25/2017 8:05:00 PM",
        "25.03.2017 20:05",
        "25-Mar-2017 20:05",
        "March 25, 2017 8:05 pm",
        "2017-03-25T20:05:00Z",
        "2017-03-25 16:05:00-04",
        "2017-03-26T01:35:00+0530",
        "20170325T200500Z",
        "20170325T210500.0+0100",
        "3/25/17 20:05",
        "1490472300",
        "1490472300000",
        "1490472300000000000",
    ];
    check(
        Type::Timestamp,
        &same.map(|text| (text, Ok("2017-03-25 20:05:00"))),
    );
    check(
        Type::Timestamp,
        &[
            ("03/25/2017 12:00:01 AM", Ok("2017-03-25 00:00:01")),
            (
                "2017-03-25 01:02:03.123456789",
                Ok("2017-03-25 01:02:03.123456"),
            ),
            ("03/04/2017", Err(Problem::DayOrMonth)),
            ("20170325", Err(Problem::EpochUnit)),
            ("2017-02-30 00:00:00", Err(Problem::NotTime)),
            ("2017-03-25 24:00:00", Ok("2017-03-26 00:00:00")),
            ("2017-03-25 24:00:01", Err(Problem::NotTime)),
        ],
    );
}

#[test]
fn only_a_time_with_an_offset_moves_to_the_zone() {
    let notation = Notation {
        timezone: fogline_operators::Zone::named("America/New_York").unwrap(),
        ..Notation::default()
    };
    let read = |text| read_with(Type::Timestamp, notation, text).unwrap();
    assert_eq!(read("2025-03-09T07:30:00Z"), "2025-03-09 03:30:00");
    assert_eq!(read("2025-03-09 02:30:00"), "2025-03-09 02:30:00");
}

#[test]
fn word_at_a_time_numbers_agree_with_the_standard_library() {
    let mut rng = fastrand::Rng::with_seed(1);
    let letters: Vec<_> = "0123456789012345678901234567..-/:é".chars().collect();
    for _ in 0..50_000 {
        let text: String = (0..20)
            .map(|_| letters[rng.usize(..letters.len())])
            .collect();
        let Some(field) = text.get(..rng.usize(0..=8)) else {
            continue;
        };
        let unsigned = Some(field).filter(|field| !field.starts_with('-'));
        assert_eq!(
            number::short_double(text.as_bytes(), 0..field.len()),
            unsigned.and_then(|field| field.parse().ok()),
            "{field}"
        );
        assert_eq!(
            number::short_integer(text.as_bytes(), 0..field.len()),
            unsigned.and_then(|field| field.parse().ok()),
            "{field}"
        );
    }
}

#[test]
fn the_quick_timestamp_path_agrees_with_the_general_one_on_damaged_text() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut plain = timestamp::PlainTimestamps::default();
    let mut agreed = 0;
    for _ in 0..20_000 {
        let mut text = b"2015-12-01 08:15:00.1234567"[..rng.usize(19..=27)].to_vec();
        for _ in 0..2 {
            let place = rng.usize(..text.len());
            text[place] = if rng.bool() {
                rng.u8(b'0'..=b';')
            } else {
                rng.u8(..)
            };
        }
        let general = timestamp::timestamp(&text, &Notation::default());
        if let Some(time) = plain.read(&text) {
            assert_eq!(general, Ok(time), "{}", text.escape_ascii());
            agreed += 1;
        }
    }
    assert!(agreed > 500);
}
