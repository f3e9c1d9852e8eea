//! The table that fits some messages of a live input.

use std::time::{SystemTime, UNIX_EPOCH};

use fogline_operators::expr::json;
use fogline_operators::{Column, Type};
use fogline_plan::graph::options::{HEADER, INFLUX_TIME, INPUT_FORMAT, InputFormat};
use fogline_plan::graph::{ColumnDefault, Table};

use super::survey::Survey;
use super::{Sample, names};
use crate::format::chunk::Chunk;
use crate::format::layout::{EDGE_COLUMN, Layout, TOPIC_COLUMN};
use crate::format::message::{MessageDecoder, without_padding};
use crate::format::rows::Origin;
use crate::format::text_blocks::{BLOCK_BYTES, line_end_of};
use crate::format::values::RowsBuilder;
use crate::format::{csv, influx};
use crate::options::LivePlace;
use crate::{Access, InputError, Message, Source, registry};

/// Of one message, which may hold millions.
const MAX_RECORDS: usize = 10_000;

/// A source that has no session, and takes nothing that its sender could keep for another reader.
pub fn open_to_peek(place: &LivePlace, access: &Access) -> Result<Box<dyn Source>, InputError> {
    let kind = registry::source(place.scheme()).expect("it has been parsed");
    let access = Access {
        is_peeking: true,
        ..access.clone()
    };
    (kind.open)(&[place.url()], &access, None)
}

/// The table has an event time, and with `has_topics` a column for the topic.
pub fn sample_messages(
    name: &str,
    place: &str,
    messages: &[Message],
    has_topics: bool,
) -> Result<Sample, InputError> {
    let mut inferred = survey(messages, place).finish(name, place, true)?;
    let table = &mut inferred.table;
    let is_topic = |column: &Column| column.name.eq_ignore_ascii_case(TOPIC_COLUMN);
    if has_topics && !table.schema.columns.iter().any(is_topic) {
        add_column(table, Column::new(TOPIC_COLUMN, Type::Text));
    }
    for column in &mut table.schema.columns {
        if column.name.eq_ignore_ascii_case(EDGE_COLUMN) {
            column.ty = Type::Text;
        }
    }
    let columns = &table.schema.columns;
    let own_time = (columns.iter())
        .position(|column| column.ty == Type::Timestamp && names::is_plain_time(&column.name));
    let time = own_time
        .unwrap_or_else(|| add_column(table, Column::new(free_name(table), Type::Timestamp)));
    let is_point_time = INPUT_FORMAT.read(&table.options) == Some(InputFormat::Influx)
        && table.schema.columns[time].name == INFLUX_TIME;
    let layout = Layout::on_edge(table, "local")?.for_messages();
    let lacks_time = |message| {
        let rows = decode(message, 0, &layout).rows;
        !rows.is_empty() && rows.column(time).null_count() > 0
    };
    if own_time.is_none() || is_point_time || messages.iter().any(lacks_time) {
        table.defaults.insert(time, ColumnDefault::Now);
    }
    table.set_event_time(Some(time));

    let layout = Layout::on_edge(table, "local")?.for_messages();
    let mut sample = Sample::new(inferred);
    for (index, message) in messages.iter().enumerate() {
        sample.add(decode(message, index, &layout), place);
    }
    Ok(sample)
}

fn survey(messages: &[Message], place: &str) -> Survey {
    fn text(message: &Message) -> &[u8] {
        without_padding(message.payload.as_deref().unwrap_or_default())
    }
    // A table has one format for the messages that do not name theirs.
    let unlabelled = messages.iter().filter(|own| own.hints.format.is_none());
    let mut formats = (unlabelled.map(text).filter(|text| !text.is_empty())).map(format_of);
    let common = (formats.next()).filter(|&first| formats.all(|other| other == first));
    let mut survey = Survey::default();
    if common == Some(InputFormat::Csv) {
        survey.set(INPUT_FORMAT.key, "csv");
    }
    for (index, message) in messages.iter().enumerate() {
        let records = match message.hints.format.or(common) {
            Some(InputFormat::Csv) => match guess_csv(text(message)) {
                Some(guess) => survey.begin_csv(guess),
                None => continue,
            },
            Some(InputFormat::Influx) => survey.begin_records(InputFormat::Influx, false),
            Some(InputFormat::Json) | None => survey.begin_records(InputFormat::Json, false),
        };
        let layout = records.layout.for_messages();
        survey.add(&records, &decode(message, index, &layout), place);
    }
    if common == Some(InputFormat::Json) {
        survey.options.remove(INPUT_FORMAT.key);
    }
    survey
}

fn format_of(text: &[u8]) -> InputFormat {
    // `21,5` and `Hello, world` are bare values.
    let is_table = |guess: csv::Guess| match guess.has_header {
        true => guess.names.len() > 1 && text.contains(&b'\n'),
        false => guess.names.len() > 2 || guess.names.len() > 1 && guess.delimiter != b',',
    };
    if influx::starts_with_point(text) {
        InputFormat::Influx
    } else if text.contains(&b'{') || str::from_utf8(text).ok().and_then(json::parse).is_some() {
        InputFormat::Json
    } else if guess_csv(text).is_some_and(is_table) {
        InputFormat::Csv
    } else {
        InputFormat::Json
    }
}

fn guess_csv(text: &[u8]) -> Option<csv::Guess> {
    let (line_end, start) = (line_end_of(text), &text[..text.len().min(BLOCK_BYTES)]);
    csv::guess(&[start, &[line_end]].concat(), line_end)
}

fn decode(message: &Message, index: usize, layout: &Layout) -> Chunk {
    let (mut rows, mut decoder) = (RowsBuilder::new(layout, 0), MessageDecoder::default());
    let origin = Origin::new(0, index as u64 + 1);
    let Some(payload) = &message.payload else {
        rows.reject(origin, "the message is too large".into(), &[]);
        return rows.finish();
    };
    let arrival = SystemTime::now() - message.arrival.age();
    let since_1970 = arrival.duration_since(UNIX_EPOCH).unwrap_or_default();
    rows.set_arrival(since_1970.as_micros() as i64);
    rows.set_topic(&message.topic);
    decoder.begin(payload, message.hints, layout);
    while !decoder.is_finished() && rows.seen() < MAX_RECORDS {
        decoder.read(Some((origin, &mut rows)));
    }
    rows.finish()
}

/// Gives its index. It goes first, unless the sender's fields go by their places.
fn add_column(table: &mut Table, column: Column) -> usize {
    if HEADER.read(&table.options) == Some(false) {
        table.schema.columns.push(column);
        return table.schema.columns.len() - 1;
    }
    table.schema.columns.insert(0, column);
    let defaults = std::mem::take(&mut table.defaults).into_iter();
    table.defaults = defaults.map(|(index, own)| (index + 1, own)).collect();
    0
}

/// For the time of arrival. A key of its name would take its place.
fn free_name(table: &Table) -> String {
    let is_taken = |name: &str| {
        let mut keys = (table.schema.columns.iter()).flat_map(|own| own.name.split('.').next());
        keys.any(|key| key.eq_ignore_ascii_case(name))
    };
    let mut name = String::from(if is_taken("ts") { "arrived_at" } else { "ts" });
    while is_taken(&name) {
        name.push('_');
    }
    name
}
