//! The demo's live view: redrawn in place on a terminal, and plain lines anywhere else.

use std::io::Write;
use std::time::{Duration, Instant};

use console::{Term, style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::status::{cut, decision, event_time, latest_decisions};
use crate::cli::table::Table;
use fogline_base::units::ByteRate;
use fogline_protocol::status::CloudStatus;

const DECISIONS_SHOWN: usize = 4;
const LINE_INTERVAL: Duration = Duration::from_secs(2);
const GAUGE_WIDTH: usize = 48;

pub struct View {
    output: Output,
    /// The furthest watermark seen: those behind a partial move only when it flushes, and there
    /// are none once the input has ended.
    clock: Option<i64>,
}

enum Output {
    Screen {
        label: String,
        bar: ProgressBar,
    },
    Lines {
        next_line: Instant,
        decisions_seen: u64,
    },
}

/// Progress is not worth failing for, so a closed stderr is ignored.
pub fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

impl View {
    pub fn new(label: String, rows: u64) -> Self {
        Self {
            output: Output::new(label, rows),
            clock: None,
        }
    }

    pub fn show(&mut self, status: &CloudStatus) {
        let watermarks = status.queries.iter().map(|query| query.watermark);
        self.clock = watermarks.fold(self.clock, Option::max);
        self.output.show(&event_time(self.clock), status);
    }
}

impl Output {
    fn new(label: String, rows: u64) -> Self {
        let bar = ProgressBar::new(rows).with_finish(ProgressFinish::Abandon);
        if bar.is_hidden() {
            return Self::Lines {
                next_line: Instant::now(),
                decisions_seen: 0,
            };
        }
        let template =
            ProgressStyle::with_template("{msg}\n{wide_bar} {human_pos} of {human_len} rows");
        let bar = bar.with_style(template.expect("a valid template"));
        Self::Screen { label, bar }
    }

    fn show(&mut self, clock: &str, status: &CloudStatus) {
        let rows = status.fogs.iter().map(|fog| fog.input_rows).sum();
        match self {
            Self::Screen { label, bar } => {
                bar.set_position(rows);
                bar.set_message(screen(clock, label, status));
            }
            Self::Lines {
                next_line,
                decisions_seen,
            } => {
                for made in &status.decisions {
                    if made.number > *decisions_seen {
                        say(&format!("{clock}  {}", decision(made).trim_start()));
                        *decisions_seen = made.number;
                    }
                }
                if Instant::now() >= *next_line && rows > 0 {
                    *next_line = Instant::now() + LINE_INTERVAL;
                    say(&line(clock, status));
                }
            }
        }
    }
}

fn bounds(status: &CloudStatus) -> String {
    let (min, max) = (ByteRate(status.uplink_min), ByteRate(status.uplink_max));
    format!("{:>8} (min {min}, max {max})", status.outlook.measured)
}

fn line(clock: &str, status: &CloudStatus) -> String {
    let fogs = status.fogs.iter().map(|fog| {
        let input = status.outlook.fog(&fog.name).map(|fog| fog.input);
        let (running, all) = (fog.cut.len(), status.operators.len());
        format!(
            "{} {} cut {running}/{all}",
            fog.name,
            input.unwrap_or_default()
        )
    });
    let fogs = fogs.collect::<Vec<_>>().join(", ");
    format!("{clock}  B {}  {fogs}", bounds(status))
}

fn screen(clock: &str, label: &str, status: &CloudStatus) -> String {
    let mut fogs = Table::new(["FOG", "FROM EDGE", "TO CLOUD", "RUNS ON THE FOG"]);
    for fog in &status.fogs {
        let outlook = status.outlook.fog(&fog.name).cloned().unwrap_or_default();
        let cut = style(cut(status, &fog.cut)).for_stderr();
        fogs.push([
            fog.name.clone(),
            outlook.input.to_string(),
            outlook.measured.to_string(),
            if fog.cut.is_empty() {
                cut.dim()
            } else {
                cut.cyan()
            }
            .to_string(),
        ]);
    }
    let heading = format!("{}  {label}", style(clock).for_stderr().bold());
    let uplink = format!("B {} {}", gauge(status), bounds(status));
    let sections = [
        vec![heading],
        vec![uplink],
        fogs.lines(),
        latest_decisions(status, DECISIONS_SHOWN),
    ];
    let paragraphs = sections.map(|lines| lines.join("\n"));
    format!("\n{}\n", paragraphs.join("\n\n").trim_end())
}

/// B as a bar that ends at one and a half times the budget, with a mark at each bound.
fn gauge(status: &CloudStatus) -> String {
    let room = usize::from(Term::stderr().size().1).saturating_sub(44);
    let width = room.min(GAUGE_WIDTH);
    let cell = |rate: f64| (rate / (status.uplink_max * 1.5) * width as f64) as usize;
    let measured = status.outlook.measured.0;
    let marks = [cell(status.uplink_min), cell(status.uplink_max)];
    let cells = (0..width).map(|index| match index {
        _ if marks.contains(&index) => '|',
        _ if index < cell(measured) => '#',
        _ => '.',
    });
    let bar = style(cells.collect::<String>()).for_stderr();
    if measured > status.uplink_max {
        bar.red()
    } else {
        bar.green()
    }
    .to_string()
}
