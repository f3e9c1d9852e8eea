use std::io::Cursor;

use fogline_operators::{Column, Schema, Type};

use crate::InputError;
use crate::format::chunk::ChunkReader;
use crate::format::layout::Layout;
use crate::format::text_blocks::{MAX_ROW_BYTES, TextBlocks};

use super::*;

/// The good rows as we would write them, and the line and reason of each bad one.
fn read(text: impl Into<Vec<u8>>) -> Result<(String, Vec<(u64, String)>), InputError> {
    let columns = [
        ("time", Type::Timestamp),
        ("value", Type::Double),
        ("note", Type::Text),
    ];
    let schema = Schema::new(columns.map(|(name, ty)| Column::new(name, ty)).into());
    let layout = Layout {
        schema,
        event_time: Some(0),
        ..Layout::default()
    };
    let blocks = TextBlocks::open(Box::new(Cursor::new(text.into())))
        .map_err(|error| InputError::reading("test", error))?;
    let mut reader = CsvReader::open(blocks, "test", 0, &layout)?;
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    while let Some(chunk) = reader.read()? {
        write_rows(&layout.schema, &chunk.rows.batch(3), &mut good);
        bad.extend(
            chunk
                .rejected
                .into_iter()
                .map(|row| (row.origin.line(), row.reason)),
        );
    }
    Ok((String::from_utf8(good).unwrap(), bad))
}

#[test]
fn a_quoted_field_needs_no_space_for_the_others_to_lose_theirs() {
    let text = "time, value, note\n2020-01-31, 1.5, a\n2020-01-31, 2.5,\"b, c\"\n";
    let rows = "2020-01-31 00:00:00,1.5,a\n2020-01-31 00:00:00,2.5,\"b, c\"\n";
    assert_eq!(read(text).unwrap(), (rows.into(), Vec::new()));
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    for text in [
        "time,value,note\n2020-01-31,1.5,a",
        "\u{feff}time,value,note\r\n\r\n2020-01-31,1.5,a\r\n,,\r\n  \r\n",
        "time,value,note\r2020-01-31,1.5,a\r",
        " NOTE , Time,other,Value \na, 2020-01-31 ,, 1.5,,\n",
        "Readings, as exported, by us, today\n\ntime;value;note\n31.01.2020;1,5;a\n",
        "time\tvalue\tnote\n01/31/2020\t1.5\t\"a\"\n",
        "\"time\",\"value\",\"note\"\n\"1\",\"2020-01-31\",1.5,\"a\"\n",
    ] {
        assert_eq!(
            read(text).unwrap(),
            ("2020-01-31 00:00:00,1.5,a\n".into(), vec![]),
            "{text:?}"
        );
    }
}

#[test]
fn bad_rows_are_rejected_with_their_lines_and_spare_the_rest() {
    let long = "x".repeat(2 * MAX_ROW_BYTES);
    let text = format!(
        "time,value,note\n2020-01-31,1,\"two\nlines\"\n2020-01-31,abc,b\n,2,c\n2020-01-31,3\n\
         2020-01-31,4,d,e\n2020-01-31,5,\"open\n2020-01-31,6,\"f\"\n{long}\n2020-01-31,7,g\n2020-01-31,8,\"cut"
    );
    let (good, bad) = read(text).unwrap();
    assert_eq!(
        good.replace("2020-01-31 00:00:00,", ""),
        "1.0,\"two\nlines\"\n6.0,f\n7.0,g\n"
    );
    let expected = [
        (4, "value (DOUBLE): `abc` is not a number"),
        (5, "time: the event time is missing"),
        (6, "expected 3 fields, found 2"),
        (7, "expected 3 fields, found 4"),
        (8, "a quoted field is not closed properly"),
        (10, "the line is longer than 1048576 bytes"),
        (12, "a quoted field is not closed properly"),
    ];
    assert_eq!(
        bad,
        expected.map(|(line, reason)| (line, reason.to_owned()))
    );
}

#[test]
fn a_file_that_does_not_fit_is_an_error_that_says_why() {
    for (text, expected) in [
        ("", "test is empty"),
        (
            "time,valeu,note\n",
            "no column `value`; its columns are time, valeu, note",
        ),
        ("time,value,note\n03/04/2020,1,a\n", "set date_order"),
        ("PK\u{3}\u{4}\0\0", "is not CSV"),
    ] {
        let error = read(text).unwrap_err();
        assert!(
            error.is_usage() && error.to_string().contains(expected),
            "{error}"
        );
    }
}

#[test]
fn what_we_write_reads_back_across_block_boundaries() {
    for (seed, alphabet) in [(1, "ab é"), (2, "ab é,;\"\r\n")] {
        let mut rng = fastrand::Rng::with_seed(seed);
        let letters: Vec<_> = alphabet.chars().collect();
        let mut rows = Vec::new();
        for _ in 0..10_000 {
            rows.extend(format!("2020-01-31 00:00:00,{}.25,", rng.u32(..)).bytes());
            let note: String = (0..rng.usize(..30))
                .map(|_| letters[rng.usize(..letters.len())])
                .collect();
            let note = (!note.is_empty() || seed == 2).then_some(note.as_bytes());
            write_line([note], &mut rows);
        }
        let (good, bad) = read([b"time,value,note\n", &rows[..]].concat()).unwrap();
        assert!(good.as_bytes() == rows && bad.is_empty(), "seed {seed}");
    }
}

#[test]
fn every_line_of_noise_is_blank_accepted_or_rejected() {
    let pieces: [&[u8]; 9] = [
        b",",
        b",",
        b"\n",
        b"\r",
        b" ",
        b"1.",
        b"\xff",
        b"2020-01-31",
        b"\"",
    ];
    for seed in 0..1000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let quotes = rng.bool();
        let mut noise = || pieces[rng.usize(..8 + usize::from(quotes))];
        let body: Vec<u8> = (0..100).flat_map(|_| noise()).copied().collect();
        let (good, bad) = read([b"time,value,note\n", &body[..]].concat()).unwrap();
        let has_content = |line: &&[u8]| line.iter().any(|byte| !b", \r".contains(byte));
        let lines = body
            .split(|&byte| byte == b'\n')
            .filter(has_content)
            .count();
        let rows = good.lines().count() + bad.len();
        assert!(
            if quotes {
                bad.len() <= lines
            } else {
                rows == lines
            },
            "seed {seed}"
        );
    }
}
