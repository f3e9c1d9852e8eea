//! Cuts text into records: objects of one line or several, and whatever lies between them.
//!
//! A valid object ends where the parser says. A broken one is followed by its indentation instead,
//! so that it costs only itself, and the objects nested in it are not taken for rows.

use serde::de::IgnoredAny;

pub struct Framer {
    line_end: u8,
    /// How much of the text ahead the parser has been through in vain. Parsing it again from each
    /// of its lines would take quadratic time.
    parsed_in_vain: usize,
    /// The indentation of the last object that had to be looked at.
    margin: usize,
    /// The last record, if it was broken and went on to the end of its text.
    cut_off: Option<Outline>,
}

/// The size of a record, with its last line end.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub bytes: usize,
    pub lines: u64,
}

/// The records of a text that has no more to come.
pub fn records(mut text: &[u8], line_end: u8) -> impl Iterator<Item = &[u8]> {
    let mut framer = Framer::new(line_end);
    std::iter::from_fn(move || {
        let bytes = (!text.is_empty()).then(|| framer.measure(text).bytes)?;
        text.split_off(..bytes)
    })
}

/// Whether each line of `text` ends an object and the next starts one, and none has a NUL. Any repair can
/// then be left to the decoder, which costs valid text nothing, whereas an object of several lines must be
/// valid for its end to be found. `starts_at` is told the place after each line end, as far as that holds.
pub fn has_plain_lines(text: &[u8], line_end: u8, mut starts_at: impl FnMut(usize)) -> bool {
    memchr::memchr2_iter(line_end, 0, text).all(|at| {
        let is_plain = text[at] == line_end
            && matches!(text[..at], [.., b'}'] | [.., b'}', b'\r'])
            && text.get(at + 1).is_none_or(|&next| next == b'{');
        is_plain.then(|| starts_at(at + 1)).is_some()
    })
}

impl Framer {
    pub fn new(line_end: u8) -> Self {
        Framer {
            line_end,
            parsed_in_vain: 0,
            margin: 0,
            cut_off: None,
        }
    }

    /// The first record of `text`, which starts where the last record ended.
    pub fn measure(&mut self, text: &[u8]) -> Extent {
        self.advance(text, false).unwrap_or_default()
    }

    /// As [`Framer::measure`], but `None` if more text could change the answer.
    pub(crate) fn measure_if_whole(&mut self, text: &[u8]) -> Option<Extent> {
        self.advance(text, true)
    }

    /// The start of a further `text` that belongs to a broken record which has been measured.
    pub(crate) fn skip_rest(&mut self, text: &[u8]) -> Extent {
        let Some(outline) = &mut self.cut_off else {
            return Extent::default();
        };
        let end = outline.end(text, self.line_end);
        if end.is_some() {
            self.cut_off = None;
        }
        self.extent(&text[..end.unwrap_or(text.len())])
    }

    /// Moves past a `line` that is a record by itself, as in JSON Lines, and tells whether it is one.
    /// No object has such a line and the start of the text `after` it, which spares a second parse.
    #[inline]
    pub(crate) fn skip_line(&mut self, line: &[u8], after: &[u8]) -> bool {
        let is_record = line.trim_ascii_end().ends_with(b"}")
            && after.starts_with(b"{")
            && line.starts_with(b"{");
        if is_record {
            self.parsed_in_vain = self.parsed_in_vain.saturating_sub(line.len());
        }
        is_record
    }

    fn advance(&mut self, text: &[u8], may_wait: bool) -> Option<Extent> {
        let (line, after) = split_line(text, self.line_end);
        if self.skip_line(line, after) {
            return Some(Extent {
                bytes: line.len(),
                lines: 1,
            });
        }
        let bytes = self.find_end(text, may_wait)?;
        let extent = self.extent(&text[..bytes]);
        self.parsed_in_vain = self.parsed_in_vain.saturating_sub(extent.bytes);
        Some(extent)
    }

    fn find_end(&mut self, text: &[u8], may_wait: bool) -> Option<usize> {
        let (line, after) = split_line(text, self.line_end);
        let mut parsed_in_vain = self.parsed_in_vain;
        let opens_object = line.trim_ascii_start().starts_with(b"{");
        if opens_object {
            self.margin = indentation(line);
        }
        if opens_object && parsed_in_vain == 0 {
            let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
            let stop = match values.next() {
                Some(Err(error)) if error.is_eof() && may_wait => return None,
                Some(Err(error)) => offset_of(&error, text),
                _ => {
                    let end = values.byte_offset();
                    let (trailer, _) = split_line(&text[end..], self.line_end);
                    match trailer.trim_ascii_start() {
                        [] => return Some(end + trailer.len()),
                        // Pretty objects that were written with nothing between them.
                        [b'{', ..] if end > line.len() => return Some(end),
                        _ => end,
                    }
                }
            };
            // The line at fault may well start a good object.
            parsed_in_vain = memchr::memrchr(self.line_end, &text[..stop]).unwrap_or(0);
        }
        let mut outline = Outline::starting_with(line, self.margin);
        let end = match &mut outline {
            Some(outline) => outline.end(after, self.line_end),
            None => Some(0),
        };
        if end.is_none() && may_wait {
            return None;
        }
        self.parsed_in_vain = parsed_in_vain;
        self.cut_off = outline.filter(|_| end.is_none());
        Some(line.len() + end.unwrap_or(after.len()))
    }

    fn extent(&self, record: &[u8]) -> Extent {
        Extent {
            bytes: record.len(),
            lines: memchr::memchr_iter(self.line_end, record).count() as u64,
        }
    }
}

/// What the lines of a broken record have shown of its layout.
struct Outline {
    /// The indentation of its outer braces.
    margin: usize,
    /// Whether it is known to span lines, and is no line of JSON Lines that was cut short.
    is_pretty: bool,
    /// Whether its second line is at the margin, in which case a brace there may be an inner one.
    is_flat: Option<bool>,
    /// Whether the last line ended ahead of an item of an array.
    expects_item: bool,
}

impl Outline {
    /// `None` for a line that is no part of an object, such as a comment.
    fn starting_with(line: &[u8], usual_margin: usize) -> Option<Outline> {
        let content = line.trim_ascii();
        let is_inner = indentation(line) > usual_margin;
        let is_member = || memchr::memmem::find(content, b"\":").is_some();
        let (margin, is_pretty) = match content {
            b"{" | b"[" => (indentation(line), true),
            [b'{', ..] => (indentation(line), content.ends_with(b"[")),
            // The middle of an object whose start is lost.
            [b'"', ..] if is_member() => (usual_margin, is_inner),
            [b'"' | b'}' | b']', ..] if is_inner => (usual_margin, true),
            _ => return None,
        };
        Some(Outline {
            margin,
            is_pretty,
            is_flat: None,
            expects_item: content.ends_with(b"["),
        })
    }

    /// Where the record ends among these further lines. `None` if it has all of them.
    fn end(&mut self, text: &[u8], line_end: u8) -> Option<usize> {
        let mut rest = text;
        while !rest.is_empty() {
            let (start, line) = (text.len() - rest.len(), split_line(rest, line_end).0);
            rest = &rest[line.len()..];
            let (content, is_inner) = (line.trim_ascii(), indentation(line) > self.margin);
            let Some(&first) = content.first() else {
                continue;
            };
            let is_flat = *self.is_flat.get_or_insert(!is_inner && first == b'"');
            match content {
                [b'{', ..] if is_inner && self.is_pretty => {}
                [b'{', ..] if is_flat && self.expects_item => {}
                [b'{', ..] => return Some(start),
                _ if is_inner => {}
                [b'}', trailer @ ..] if trailer.trim_ascii_start().starts_with(b"{") => {
                    return Some(start + indentation(line) + 1);
                }
                [b'}' | b']', ..] if !is_flat => return Some(start + line.len()),
                _ if self.is_pretty || is_flat => {}
                _ => return Some(start),
            }
            self.is_pretty = true;
            self.expects_item = content.ends_with(b"[") || content.ends_with(b"},");
        }
        None
    }
}

/// The first line, with its line end, and the rest.
fn split_line(text: &[u8], line_end: u8) -> (&[u8], &[u8]) {
    text.split_at(memchr::memchr(line_end, text).map_or(text.len(), |at| at + 1))
}

fn indentation(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

fn offset_of(error: &serde_json::Error, text: &[u8]) -> usize {
    let line_ends = memchr::memchr_iter(b'\n', text).take(error.line().saturating_sub(1));
    let line_start = line_ends.last().map_or(0, |at| at + 1);
    (line_start + error.column()).min(text.len())
}
