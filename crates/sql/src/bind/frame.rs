//! `ROWS` and `RANGE` inside `OVER`.

use fogline_operators::over::{Frame, FrameBound, MAX_OFFSET};
use sqlparser::ast::{self, WindowFrame, WindowFrameBound, WindowFrameUnits};
use sqlparser::tokenizer::Location;

use crate::error::refuse;
use crate::names::start;
use crate::{Result, SqlError, interval};

pub(super) fn frame(written: Option<&WindowFrame>, at: Location) -> Result<Frame> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    let Some(WindowFrame {
        units,
        start_bound,
        end_bound,
    }) = written
    else {
        return Ok(Frame::DEFAULT);
    };
    let end_bound = end_bound.as_ref().unwrap_or(&CurrentRow);
    refuse(&[(*units == WindowFrameUnits::Groups, "`GROUPS`")], at)?;
    if matches!(
        (start_bound, end_bound),
        (Following(None), _)
            | (_, Preceding(None))
            | (CurrentRow, Preceding(_))
            | (Following(_), CurrentRow | Preceding(_))
    ) {
        return Err(SqlError::new("this frame ends before it starts", at));
    }
    let by_rows = *units == WindowFrameUnits::Rows;
    let offset = |length: &ast::Expr, sign: i64| match by_rows {
        true => Ok(FrameBound::Rows(sign * rows(length)?)),
        false => Ok(FrameBound::Microseconds(
            sign * interval::microseconds(length)?,
        )),
    };
    let bound = |written: &WindowFrameBound| match written {
        Preceding(None) | Following(None) => Ok(FrameBound::Unbounded),
        CurrentRow if by_rows => Ok(FrameBound::Rows(0)),
        CurrentRow => Ok(FrameBound::Peers),
        Preceding(Some(length)) => offset(length, -1),
        Following(Some(length)) => offset(length, 1),
    };
    Ok(Frame {
        start: bound(start_bound)?,
        end: bound(end_bound)?,
    })
}

fn rows(count: &ast::Expr) -> Result<i64> {
    let number = interval::constant_text(count).and_then(|digits| digits.parse().ok());
    number
        .filter(|rows| (0..=MAX_OFFSET).contains(rows))
        .ok_or_else(|| {
            SqlError::new(
                format!("`ROWS` needs a constant from 0 to {MAX_OFFSET}"),
                start(count),
            )
            .help("for longer frames, use `RANGE` with an INTERVAL, or `HOP`")
        })
}
