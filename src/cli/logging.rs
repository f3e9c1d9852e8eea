//! Logs go to stderr, at the level that `FOGLINE_LOG` names.

use std::fmt;

use serde::Serialize;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level};
use tracing_subscriber::Registry;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};

use super::Usage;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone)]
pub enum Style {
    Text,
    /// Text for systemd's journal, which has its own clock and reads a priority from each line.
    Journal,
    Json(Sender),
}

/// On every JSON line, so that a fleet's logs can be mixed.
#[derive(Clone, Serialize)]
pub struct Sender {
    role: &'static str,
    node: String,
}

impl Style {
    pub fn of_node(format: LogFormat, role: &'static str, node: &str) -> Self {
        let node = node.to_owned();
        match format {
            LogFormat::Json => Self::Json(Sender { role, node }),
            LogFormat::Text if is_journal() => Self::Journal,
            LogFormat::Text => Self::Text,
        }
    }

    /// The error that ends the process, which no level may hide.
    pub fn fatal_error(&self, message: &str) -> String {
        match self {
            Self::Text => format!("error: {message}"),
            Self::Journal => with_priority(Level::ERROR, &format!("error: {message}")),
            Self::Json(sender) => {
                let fields = Map::from_iter([("message".to_owned(), message.into())]);
                sender.line(Level::ERROR, fields)
            }
        }
    }
}

pub(super) fn start(style: &Style) -> anyhow::Result<()> {
    let level = match std::env::var("FOGLINE_LOG") {
        Ok(name) if !name.is_empty() => name.parse().map_err(|_| {
            Usage(format!(
                "FOGLINE_LOG is `{name}`; use off, error, warn, info, debug or trace"
            ))
        })?,
        _ => LevelFilter::INFO,
    };
    let log = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_ansi(console::colors_enabled_stderr())
        .with_max_level(level)
        .with_target(false)
        // Reporting a closed stderr on stderr would panic.
        .log_internal_errors(false);
    match style {
        Style::Text => log.init(),
        Style::Journal => log.event_format(Journal).init(),
        Style::Json(sender) => log.event_format(sender.clone()).init(),
    }
    Ok(())
}

type Context<'a> = FmtContext<'a, Registry, DefaultFields>;

/// systemd names its stream by device and inode, since children inherit the variable too.
fn is_journal() -> bool {
    let stream = std::env::var("JOURNAL_STREAM").unwrap_or_default();
    let stderr = rustix::fs::fstat(std::io::stderr());
    stderr.is_ok_and(|stderr| stream == format!("{}:{}", stderr.st_dev, stderr.st_ino))
}

fn with_priority(level: Level, text: &str) -> String {
    let priority = match level {
        Level::ERROR => 3,
        Level::WARN => 4,
        Level::INFO => 6,
        _ => 7,
    };
    let lines = text.lines().map(|line| format!("<{priority}>{line}"));
    lines.collect::<Vec<_>>().join("\n")
}

struct Journal;

impl FormatEvent<Registry, DefaultFields> for Journal {
    fn format_event(&self, context: &Context, mut out: Writer, event: &Event) -> fmt::Result {
        let mut text = String::new();
        context.format_fields(Writer::new(&mut text), event)?;
        writeln!(out, "{}", with_priority(*event.metadata().level(), &text))
    }
}

impl Sender {
    fn line(&self, level: Level, fields: Map<String, Value>) -> String {
        #[derive(Serialize)]
        struct Line<'a> {
            version: u8,
            time: String,
            level: String,
            #[serde(flatten)]
            sender: &'a Sender,
            #[serde(flatten)]
            fields: Map<String, Value>,
        }
        let mut time = String::new();
        SystemTime.format_time(&mut Writer::new(&mut time)).ok();
        let line = Line {
            version: 1,
            time,
            level: level.as_str().to_lowercase(),
            sender: self,
            fields,
        };
        serde_json::to_string(&line).expect("every key is a string")
    }
}

impl FormatEvent<Registry, DefaultFields> for Sender {
    fn format_event(&self, _: &Context, mut out: Writer, event: &Event) -> fmt::Result {
        let mut fields = Fields(Map::new());
        event.record(&mut fields);
        writeln!(out, "{}", self.line(*event.metadata().level(), fields.0))
    }
}

struct Fields(Map<String, Value>);

impl Fields {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field, format!("{value:?}"));
    }
}
