//! Reads a message in any format, one record at a time.

use bytes::Bytes;
use fogline_plan::graph::options::InputFormat;
use serde::{Deserialize, Serialize};

use super::csv::CsvMessage;
use super::influx;
use super::json::{self, Objects};
use super::layout::Layout;
use super::rows::Origin;
use super::values::RowsBuilder;

/// What a transport knows of how a payload is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hints {
    /// As the sender has labelled it. It overrides the table's.
    pub format: Option<InputFormat>,
    /// The nanoseconds in a unit of line protocol's timestamps.
    pub precision: Option<i64>,
    /// Whether text ahead of a JSON object is a topic.
    pub may_start_with_topic: bool,
}

/// It remembers what it has learnt of one input's keys from message to message.
#[derive(Default)]
pub struct MessageDecoder {
    json: json::Decoder,
    influx: influx::Decoder,
    rest: Records,
}

#[derive(Default)]
enum Records {
    #[default]
    Finished,
    Json(Objects),
    Influx(Bytes, influx::Framer),
    Csv(Box<CsvMessage>),
    /// With the reason.
    Unreadable(Bytes, String),
}

impl MessageDecoder {
    pub fn begin(&mut self, payload: &Bytes, hints: Hints, layout: &Layout) {
        let text = without_padding(payload);
        self.influx.precision = hints.precision;
        let text = payload.slice_ref(text);
        self.rest = match hints.format.or(layout.format).unwrap_or(InputFormat::Json) {
            InputFormat::Json if hints.may_start_with_topic && layout.leading.is_none() => {
                Records::Json(objects(without_topic(text), layout))
            }
            InputFormat::Json => Records::Json(objects(text, layout)),
            InputFormat::Influx => Records::Influx(text, influx::Framer::default()),
            InputFormat::Csv => match CsvMessage::open(&text, layout) {
                Ok(Some(message)) => Records::Csv(Box::new(message)),
                Ok(None) => Records::Finished,
                Err(error) => Records::Unreadable(text, error.to_string().replace('\n', "; ")),
            },
        };
    }

    pub fn is_finished(&self) -> bool {
        match &self.rest {
            Records::Finished => true,
            Records::Json(objects) => objects.is_finished(),
            Records::Influx(text, _) => text.is_empty(),
            Records::Csv(message) => message.is_finished(),
            Records::Unreadable(..) => false,
        }
    }

    /// Moves past the next record, and adds it to any rows, or rejects it. Gives its size.
    pub fn read(&mut self, into: Option<(Origin, &mut RowsBuilder)>) -> usize {
        match &mut self.rest {
            Records::Finished => 0,
            Records::Json(objects) => {
                let object = objects.next().unwrap_or_default();
                if let Some((origin, rows)) = into {
                    self.json.push_text(&object, origin, rows);
                }
                object.len()
            }
            Records::Influx(text, framer) => {
                let point = text.split_to(framer.measure(text, false).unwrap_or(text.len()));
                if let Some((origin, rows)) = into {
                    self.influx.push_text(&point, origin, rows);
                }
                point.len()
            }
            Records::Csv(message) => message.read(into),
            Records::Unreadable(text, reason) => {
                if let Some((origin, rows)) = into {
                    rows.reject(origin, std::mem::take(reason), text);
                }
                let bytes = text.len();
                self.rest = Records::Finished;
                bytes
            }
        }
    }
}

/// With `_payload` a message is one row, unless it is a list of objects whose keys the table reads.
fn objects(text: Bytes, layout: &Layout) -> Objects {
    if layout.payload.is_none() {
        return Objects::of(text);
    }
    let items = text.trim_ascii_start();
    let items = items.strip_prefix(b"[").unwrap_or(items).trim_ascii_start();
    let has_keys = matches!(items, [b'{' | b']', ..]) && layout.fields().next().is_some();
    let list = has_keys
        .then(|| Objects::of(text.clone()))
        .filter(Objects::is_list);
    list.unwrap_or_else(|| Objects::whole(text))
}

/// Without a byte-order mark, a last line end, or the NUL of a C string whose `sizeof` was sent.
pub(crate) fn without_padding(payload: &[u8]) -> &[u8] {
    let mut text = payload
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(payload);
    while let [rest @ .., 0 | b'\n' | b'\r'] = text {
        text = rest;
    }
    text
}

fn without_topic(frame: Bytes) -> Bytes {
    let object = memchr::memchr(b'{', &frame).unwrap_or(0);
    let topic = frame[..object].trim_ascii_end();
    frame.slice(topic.strip_suffix(b"[").map_or(object, <[u8]>::len)..)
}
