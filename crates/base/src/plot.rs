//! Line plots, as SVG.

use std::fmt;

const WIDTH: f64 = 640.0;
const HEIGHT: f64 = 380.0;
/// The edges of the plotting area.
const LEFT: f64 = 60.0;
const RIGHT: f64 = 520.0;
const TOP: f64 = 40.0;
const BOTTOM: f64 = 325.0;

/// Displays as an SVG document.
pub struct Plot {
    title: String,
    x_label: &'static str,
    x_tick: fn(f64) -> String,
    lines: Vec<Line>,
    x: Axis,
    y: Axis,
}

pub struct Line {
    pub name: String,
    pub style: Style,
    pub points: Vec<(f64, f64)>,
}

/// A colour and a dash pattern.
pub type Style = (&'static str, &'static str);

/// Runs from zero to a round number.
struct Axis {
    step: f64,
    steps: u32,
    from: f64,
    to: f64,
}

impl Axis {
    fn new(values: impl Iterator<Item = f64>, from: f64, to: f64) -> Self {
        let most = values.fold(1e-6, f64::max);
        let power = 10f64.powf((most / 6.0).log10().floor());
        let mut round = [1.0, 2.0, 5.0].into_iter().map(|multiple| multiple * power);
        let step = round
            .find(|step| most / step <= 6.0)
            .unwrap_or(10.0 * power);
        let steps = (most / step).ceil() as u32;
        Axis {
            step,
            steps,
            from,
            to,
        }
    }

    fn place(&self, value: f64) -> f64 {
        self.from + (self.to - self.from) * value / (self.step * f64::from(self.steps))
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, f64)> {
        let values = (0..=self.steps).map(|tick| f64::from(tick) * self.step);
        values.map(|value| (value, self.place(value)))
    }
}

impl Plot {
    pub fn new(
        title: &str,
        x_label: &'static str,
        x_tick: fn(f64) -> String,
        lines: Vec<Line>,
    ) -> Self {
        let points = || lines.iter().flat_map(|line| &line.points);
        Plot {
            title: title.replace('&', "&amp;").replace('<', "&lt;"),
            x_label,
            x_tick,
            x: Axis::new(points().map(|point| point.0), LEFT, RIGHT),
            y: Axis::new(points().map(|point| point.1), BOTTOM, TOP),
            lines,
        }
    }

    fn write_axes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = (-self.y.step.log10().floor()).max(0.0) as usize;
        for (value, y) in self.y.ticks() {
            writeln!(f, r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#ddd"/>"##)?;
            write_text(
                f,
                (LEFT - 8.0, y + 4.0),
                "end",
                format_args!("{value:.decimals$}"),
            )?;
        }
        for (value, x) in self.x.ticks() {
            writeln!(f, r##"<path d="M{x:.1} {BOTTOM}v5" stroke="#888"/>"##)?;
            write_text(f, (x, BOTTOM + 20.0), "middle", (self.x_tick)(value))?;
        }
        write_text(
            f,
            ((LEFT + RIGHT) / 2.0, HEIGHT - 12.0),
            "middle",
            self.x_label,
        )
    }

    fn write_lines(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (
            Line {
                name,
                style,
                points,
            },
            row,
        ) in self.lines.iter().zip(0..)
        {
            let (colour, dashes) = style;
            let stroke = format!(
                r#"fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}""#
            );
            let mut path = String::new();
            for &(x, y) in points {
                let (x, y) = (self.x.place(x), self.y.place(y));
                writeln!(
                    f,
                    r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{colour}"/>"#
                )?;
                path += &format!("{x:.1},{y:.1} ");
            }
            writeln!(f, r#"<polyline points="{}" {stroke}/>"#, path.trim_end())?;
            let y = TOP + 10.0 + 20.0 * f64::from(row);
            writeln!(f, r#"<path d="M{} {y}h24" {stroke}/>"#, RIGHT + 16.0)?;
            write_text(f, (RIGHT + 46.0, y + 4.0), "start", name)?;
        }
        Ok(())
    }
}

fn write_text(
    f: &mut fmt::Formatter<'_>,
    (x, y): (f64, f64),
    anchor: &str,
    text: impl fmt::Display,
) -> fmt::Result {
    writeln!(
        f,
        r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{text}</text>"#
    )
}

impl fmt::Display for Plot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" "#
        )?;
        writeln!(f, r#"font-family="sans-serif" font-size="13">"#)?;
        writeln!(
            f,
            r#"<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>"#
        )?;
        write_text(f, (LEFT, TOP - 16.0), "start", &self.title)?;
        self.write_axes(f)?;
        self.write_lines(f)?;
        writeln!(f, "</svg>")
    }
}
