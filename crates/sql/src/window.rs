//! `TUMBLE`, `HOP` and `SESSION` in `FROM`.

use fogline_operators::expr::{Expr, WindowBound};
use fogline_operators::{DAY, Type, Window, Zone};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Ident, TableFunctionArgs};
use sqlparser::tokenizer::Location;

use super::bind::plain_arguments;
use super::error::{At, refuse};
use super::names::{same, start};
use super::parse::WINDOW_SPELLING;
use super::planner::Planner;
use super::relation::{Field, Relation};
use super::{Result, SqlError, interval, limits};

/// Each function, what it takes after the table and the time, and how to write it.
const FUNCTIONS: [(&str, &str, &str); 3] = [
    ("TUMBLE", "a size", WINDOW_SPELLING),
    (
        "HOP",
        "a slide and a size",
        "write `HOP(table, time_column, INTERVAL '1' MINUTE, INTERVAL '30' MINUTE)`",
    ),
    (
        "SESSION",
        "a gap",
        "write `SESSION(table, time_column, INTERVAL '30' MINUTE)`",
    ),
];

impl Planner {
    pub(super) fn window(
        &mut self,
        function: &Ident,
        TableFunctionArgs { args, settings }: &TableFunctionArgs,
    ) -> Result<Relation> {
        let at = function.span.start;
        let Some(&(name, takes, spelling)) = FUNCTIONS
            .iter()
            .find(|(name, ..)| same(name, &function.value))
        else {
            return Err(SqlError::unsupported(
                format!("the table function `{}`", function.value),
                at,
            )
            .help(WINDOW_SPELLING));
        };
        refuse(&[(settings.is_some(), "`SETTINGS`")], at)?;
        let misspelt = || {
            SqlError::new(
                format!("`{name}` takes a table, its time column and {takes}"),
                at,
            )
            .help(spelling)
        };
        let (args, fill) = match &args[..] {
            [
                args @ ..,
                FunctionArg::Named {
                    name,
                    arg: FunctionArgExpr::Expr(fill),
                    ..
                },
            ] if same(&name.value, "fill") => (args, Some(fill)),
            args => (args, None),
        };
        let args = plain_arguments(args, at)?;
        let [source, time, lengths @ ..] = &args[..] else {
            return Err(misspelt());
        };
        let (mut rows, table) = match source {
            ast::Expr::Identifier(table) => (self.named(table)?, &*table.value),
            ast::Expr::Subquery(query) => (self.view(query, at)?, ""),
            _ => return Err(misspelt()),
        };
        self.refuse_lookup(&rows, at)?;
        let (qualifier, time) = match time {
            ast::Expr::Identifier(time) => (None, time),
            ast::Expr::CompoundIdentifier(parts) if parts.len() == 2 => {
                (Some(&parts[0]), &parts[1])
            }
            _ => return Err(misspelt()),
        };
        let field = (rows.find(qualifier, time)?).ok_or_else(|| rows.no_column(time))?;
        let time = match field.expr.ty() {
            // Each row tells its own window, and the end of input closes them all.
            Type::Timestamp | Type::Date
                if self.is_finite && name == "TUMBLE" && fill.is_none() =>
            {
                (field.expr.clone().cast(Type::Timestamp)).at(time.span.start)?
            }
            ty if self.is_finite && ty != Type::Timestamp => {
                let mistake = format!(
                    "`{}` is {ty}, and this window needs a TIMESTAMP",
                    time.value
                );
                return Err(SqlError::new(mistake, time.span.start)
                    .help("declare its table, with that type for it"));
            }
            _ => event_time(&rows, table, field, time)?,
        };
        let window = match (name, lengths) {
            ("TUMBLE", [size]) => {
                months(size, Zone::default()).map_or_else(|| fixed(size, size), Ok)?
            }
            ("TUMBLE", [size, zone]) => self.in_zone(&rows, size, zone)?,
            ("HOP", [slide, size]) => fixed(slide, size)?,
            ("SESSION", [gap]) => Window::Session { gap: length(gap)? },
            _ => return Err(misspelt()),
        };
        rows.fill = fill.map(|fill| filled_for(fill, window)).transpose()?;
        for bound in WindowBound::BOTH {
            // The new bounds hide those of the windows that they are made of.
            rows.fields.retain(|field| !same(&field.name, bound.name()));
            let expr = Expr::window_bound(bound, window, time.clone());
            limits::check(expr.depth(), limits::MAX_DEPTH, "windows on windows", at)?;
            rows.fields.push(Field::new(table, bound.name(), expr));
        }
        Ok(rows)
    }

    fn in_zone(&self, rows: &Relation, size: &ast::Expr, zone: &ast::Expr) -> Result<Window> {
        let at = start(zone);
        let name = interval::constant_text(zone).ok_or_else(|| {
            SqlError::new(
                "the fourth argument of `TUMBLE` is a time zone, such as 'America/New_York'",
                at,
            )
        })?;
        let zone = Zone::named(name).ok_or_else(|| {
            SqlError::new(format!("there is no time zone `{name}`"), at).suggest(
                name,
                "zones",
                Zone::names(),
            )
        })?;
        let window = match months(size, zone) {
            Some(months) => months,
            None if length(size)? == DAY => Window::Days(zone),
            None => {
                return Err(SqlError::new(
                    "a window in a time zone must be one day or whole months long",
                    start(size),
                ));
            }
        };
        match self
            .tables
            .iter()
            .find(|table| table.timezone != Zone::default() && self.plan.reads(rows.op, table.key))
        {
            None => Ok(window),
            Some(table) => Err(SqlError::new(
                format!(
                    "windows in a time zone need times in UTC, but those of `{}` are in {}",
                    table.name, table.timezone
                ),
                at,
            )
            .help("remove the zone here, or the table's `timezone` option")),
        }
    }
}

fn length(written: &ast::Expr) -> Result<i64> {
    Some(interval::microseconds(written)?)
        .filter(|&length| length > 0)
        .ok_or_else(|| SqlError::new("a window must be longer than zero", start(written)))
}

fn months(size: &ast::Expr, zone: Zone) -> Option<Window> {
    let count = interval::months(size).ok()??.try_into().ok()?;
    Some(Window::Months { count, zone })
}

fn filled_for(written: &ast::Expr, window: Window) -> Result<i64> {
    let at = start(written);
    let slide = match window {
        Window::Session { .. } => return Err(SqlError::new("a session has no gaps to fill", at)),
        Window::Fixed { slide, .. } => slide,
        _ => DAY,
    };
    let fill = interval::microseconds(written).map_err(|error| {
        error.help(
            "say for how long a key is filled after its last row, as in `fill => INTERVAL '1' DAY`",
        )
    })?;
    let count = usize::try_from(fill / slide).unwrap_or(usize::MAX);
    limits::check(
        count,
        limits::MAX_OVERLAP,
        "filled windows after each row",
        at,
    )?;
    Ok(fill)
}

fn fixed(slide: &ast::Expr, size: &ast::Expr) -> Result<Window> {
    let at = start(slide);
    let (slide, size) = (length(slide)?, length(size)?);
    if slide > size {
        return Err(SqlError::new("the slide is longer than the window", at)
            .help("the slide comes first, then the size"));
    }
    let overlap = usize::try_from(size / slide).unwrap_or(usize::MAX);
    limits::check(overlap, limits::MAX_OVERLAP, "windows for each row", at)?;
    Ok(Window::Fixed { slide, size })
}

/// The column `time`, if the watermark speaks of it.
fn event_time(rows: &Relation, table: &str, named: &Field, time: &Ident) -> Result<Expr> {
    let tells_time = |field: &Field| rows.clock_of(&field.expr).is_some();
    if tells_time(named) {
        return Ok(named.expr.clone());
    }
    let owner = match table {
        "" => "the subquery".to_owned(),
        name => format!("`{name}`"),
    };
    let error = SqlError::new(
        format!("`{}` is not the event time of {owner}", time.value),
        time.span.start,
    );
    Err(match rows.fields.iter().find(|field| tells_time(field)) {
        Some(field) => error.help(format!("use `{}`, or change the table's `event_time` option", field.name)),
        None => error.help("a window needs the column that a table names in `WITH (event_time = 'column')`, or another window's bound, unchanged"),
    })
}

/// Adds to `keys` the other bound of each window that no watermark closes, so that both can be selected.
pub(super) fn group_by_both_bounds(keys: &mut Vec<Expr>, rows: &Relation) {
    for key in keys.clone() {
        if let Some((_, window, time)) = key.as_window_bound()
            && rows.clock_of(time).is_none()
        {
            let bounds = WindowBound::BOTH.map(|own| Expr::window_bound(own, window, time.clone()));
            keys.extend(bounds.into_iter().filter(|bound| *bound != key));
        }
    }
}

/// Whether `expr` reads a bound of `HOP` or `SESSION`, which a row's time alone does not give.
fn reads_overlapping_bound(expr: &Expr) -> bool {
    let mut found = false;
    expr.rewrite(&mut |part| {
        found |= part
            .as_window_bound()
            .is_some_and(|(_, window, _)| !window.is_tumbling());
        None
    });
    found
}

/// For an expression in `place`, which is evaluated row by row.
pub(super) fn refuse_overlapping_bounds(expr: &Expr, place: &str, at: Location) -> Result<()> {
    if reads_overlapping_bound(expr) {
        return Err(SqlError::new(
            format!("{place} cannot read the bounds of `HOP` or `SESSION`"),
            at,
        )
        .help("they are known only after grouping: use them in `SELECT` or `HAVING`"));
    }
    Ok(())
}

/// For rows that are about to be used without a `GROUP BY`.
pub(super) fn refuse_ungrouped(rows: &Relation, at: Location) -> Result<()> {
    if rows
        .fields
        .iter()
        .any(|field| reads_overlapping_bound(&field.expr))
    {
        return Err(SqlError::unsupported(
            "`HOP` or `SESSION` without a window bound in `GROUP BY`",
            at,
        )
        .help("group by `window_start` or `window_end` in the same `SELECT`"));
    }
    Ok(())
}
