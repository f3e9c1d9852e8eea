//! Moving a timestamp, and the bounds of the window that holds it.

use arrow_array::ArrayRef;

use super::calendar::add_months;
use super::display::Notation;
use super::evaluate::{Body, Call, Kernel};
use super::{Expr, Kind, TypeError};
use crate::arrays::{map, map_pairs};
use crate::{Type, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowBound {
    Start,
    End,
}

impl WindowBound {
    pub const BOTH: [WindowBound; 2] = [WindowBound::Start, WindowBound::End];

    /// The name of the column that holds it.
    pub fn name(self) -> &'static str {
        self.kernel().name
    }

    fn kernel(self) -> &'static Kernel {
        match self {
            WindowBound::Start => &WINDOW_START,
            WindowBound::End => &WINDOW_END,
        }
    }
}

static WINDOW_START: Kernel = Kernel {
    name: "window_start",
    notation: Notation::Function,
    body: Body::Strict(|call, arrays| bound(call, arrays, Window::last_start)),
};

static WINDOW_END: Kernel = Kernel {
    name: "window_end",
    notation: Notation::Function,
    body: Body::Strict(|call, arrays| {
        bound(call, arrays, |window, time| {
            window.end(window.last_start(time))
        })
    }),
};

static SHIFT: Kernel = Kernel {
    name: "add_microseconds",
    notation: Notation::Function,
    body: Body::Strict(|call, arrays| map_pairs(arrays, call.ty, i64::checked_add)),
};

static ADD_MONTHS: Kernel = Kernel::strict("add_months", |call, arrays| {
    map_pairs(arrays, call.ty, add_months)
});

fn window_in(args: &[Expr]) -> Option<Window> {
    Some(match &args[1..] {
        [size] if size.ty == Type::BIGINT => Window::Fixed {
            slide: size.as_integer()?,
            size: size.as_integer()?,
        },
        [zone] => Window::Days(zone.as_zone()?),
        [word, gap] if word.ty == Type::Text => Window::Session {
            gap: gap.as_integer()?,
        },
        [_, count, zone] if zone.ty == Type::Text => Window::Months {
            count: count.as_integer()?.try_into().ok()?,
            zone: zone.as_zone()?,
        },
        [_, size, offset] => Window::tumbling(size.as_integer()?, offset.as_integer()?),
        lengths => Window::Fixed {
            slide: lengths[0].as_integer()?,
            size: lengths[1].as_integer()?,
        },
    })
}

fn bound(call: &Call, arrays: &[ArrayRef], of: impl Fn(Window, i64) -> i64) -> ArrayRef {
    let window = window_in(call.args);
    map(&arrays[0], call.ty, |time| Some(of(window?, time)))
}

impl Expr {
    /// A bound of the window that holds `time`, which must be a timestamp.
    ///
    /// Unless the window is tumbling it only stands for the bound, and must not be evaluated.
    pub fn window_bound(bound: WindowBound, window: Window, time: Expr) -> Expr {
        let length = |microseconds: i64| Expr::native(microseconds, Type::BIGINT);
        let args = match window {
            Window::Fixed { slide, size } if slide == size => vec![time, length(size)],
            Window::Fixed { slide, size } => vec![time, length(slide), length(size)],
            Window::Shifted { size, offset } => {
                vec![time, Expr::text("shifted"), length(size), length(offset)]
            }
            Window::Months { count, zone } => {
                vec![
                    time,
                    Expr::text("months"),
                    length(count.into()),
                    Expr::text(zone.name()),
                ]
            }
            Window::Days(zone) => vec![time, Expr::text(zone.name())],
            Window::Session { gap } => vec![time, Expr::text("gap"), length(gap)],
        };
        Expr::call(bound.kernel(), args, Type::Timestamp)
    }

    /// The inverse of [`window_bound`](Self::window_bound).
    pub fn as_window_bound(&self) -> Option<(WindowBound, Window, &Expr)> {
        let Kind::Call(kernel, args) = &self.kind else {
            return None;
        };
        let bound = WindowBound::BOTH
            .into_iter()
            .find(|bound| bound.kernel() == *kernel)?;
        Some((bound, window_in(args)?, &args[0]))
    }

    /// This time, `microseconds` later, which must be a `BIGINT`.
    pub fn shift(self, microseconds: Expr) -> Result<Expr, TypeError> {
        self.moved(&SHIFT, microseconds)
    }

    /// This time, `count` times so many `months` later.
    pub fn add_months(self, count: Expr, months: i64) -> Result<Expr, TypeError> {
        if !matches!(count.ty, Type::Integer { .. }) {
            let message = format!(
                "a number of months must be an integer, but this is {}",
                count.ty
            );
            return Err(TypeError::new(message).help("convert it with `CAST(... AS BIGINT)`"));
        }
        self.moved(&ADD_MONTHS, Expr::multiple(count, months)?)
    }

    fn moved(self, kernel: &'static Kernel, by: Expr) -> Result<Expr, TypeError> {
        if !matches!(self.ty, Type::Timestamp | Type::Date) && !self.is_untyped_null() {
            return Err(TypeError::new(format!(
                "an INTERVAL can move a TIMESTAMP or a DATE, but this is {}",
                self.ty
            )));
        }
        let args = vec![self.cast(Type::Timestamp)?, by];
        Ok(Expr::call(kernel, args, Type::Timestamp))
    }
}
