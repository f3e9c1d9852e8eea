//! The functions that take `OVER`.

pub(super) mod pick;
mod step;

use pick::{Pick, nulls_suffix};

use super::{Frame, FrameBound, Framed};
use crate::Type;
use crate::expr::{Expr, TypeError};

/// How many rows back `lag` or a frame may reach. A partition holds that many values.
pub const MAX_OFFSET: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OverFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile(usize),
    /// Of a value and a default, as is the next.
    Lag {
        offset: usize,
        ignore_nulls: bool,
    },
    Lead {
        offset: usize,
        ignore_nulls: bool,
    },
    FirstValue,
    /// From the partition's first row, which is 1, to the current one or its `peers`.
    NthValue {
        nth: usize,
        ignore_nulls: bool,
        peers: bool,
    },
    /// The last value that is not NULL. With `peers`, rows that tie with the current one count.
    LastValue {
        peers: bool,
    },
    /// Of a measurement, the process noise and the measurement noise.
    Kalman,
    /// Also a value that is picked from a frame which the others do not cover.
    Aggregate(Framed),
}

impl OverFunction {
    /// Each function's name, with its least and most arguments. Aggregates have their own list.
    pub const NAMES: [(&str, usize, usize); 12] = [
        ("row_number", 0, 0),
        ("rank", 0, 0),
        ("dense_rank", 0, 0),
        ("percent_rank", 0, 0),
        ("cume_dist", 0, 0),
        ("ntile", 1, 1),
        ("lag", 1, 3),
        ("lead", 1, 3),
        ("first_value", 1, 1),
        ("last_value", 1, 1),
        ("nth_value", 2, 2),
        ("kalman", 3, 3),
    ];

    /// One of [`NAMES`](Self::NAMES), and the arguments that it evaluates for each row.
    pub fn named(
        name: &str,
        args: Vec<Expr>,
        frame: Frame,
        ignore_nulls: bool,
    ) -> Result<(Self, Vec<Expr>), TypeError> {
        let count = |arg: &Expr| {
            let count = arg.as_integer().filter(|&count| count > 0);
            let count = count.map(|count| usize::try_from(count).unwrap_or(usize::MAX));
            count.ok_or_else(|| {
                TypeError::new(format!(
                    "`{name}` needs a constant whole number of 1 or more"
                ))
            })
        };
        let picked = |pick| {
            (
                OverFunction::picking(pick, ignore_nulls, frame),
                vec![args[0].clone()],
            )
        };
        Ok(match name {
            "first_value" => picked(Pick::Nth(1)),
            "nth_value" => picked(Pick::Nth(count(&args[1])?)),
            "last_value" => picked(Pick::Last),
            // SQL gives these no use for a frame.
            "lag" | "lead" => {
                let Some(offset @ 0..=MAX_OFFSET) = args.get(1).map_or(Some(1), Expr::as_integer)
                else {
                    return Err(TypeError::new(format!(
                        "`{name}` needs a constant offset from 0 to {MAX_OFFSET}"
                    )));
                };
                let default = args
                    .get(2)
                    .cloned()
                    .unwrap_or_else(Expr::null)
                    .coerce(args[0].ty())?;
                // The row itself is never skipped.
                let (offset, ignore_nulls) = (offset as usize, ignore_nulls && offset > 0);
                let function = match name {
                    "lag" => OverFunction::Lag {
                        offset,
                        ignore_nulls,
                    },
                    _ => OverFunction::Lead {
                        offset,
                        ignore_nulls,
                    },
                };
                (function, vec![args[0].clone(), default])
            }
            _ if ignore_nulls => {
                return Err(TypeError::new(format!(
                    "`IGNORE NULLS` in `{name}` is not supported"
                )));
            }
            "row_number" => (OverFunction::RowNumber, args),
            "rank" => (OverFunction::Rank, args),
            "dense_rank" => (OverFunction::DenseRank, args),
            "percent_rank" => (OverFunction::PercentRank, args),
            "cume_dist" => (OverFunction::CumeDist, args),
            "ntile" => (OverFunction::Ntile(count(&args[0])?), Vec::new()),
            _ if !frame.is_running() => {
                return Err(TypeError::new(format!(
                    "`{name}` takes no frame but `UNBOUNDED PRECEDING` to `CURRENT ROW`"
                )));
            }
            _ => {
                let args: Vec<_> = args
                    .iter()
                    .map(|arg| arg.double(name))
                    .collect::<Result<_, _>>()?;
                let noise = |arg: &Expr| arg.as_double().filter(|noise| noise.is_finite());
                match (noise(&args[1]), noise(&args[2])) {
                    (Some(process), Some(sensor)) if process >= 0.0 && sensor > 0.0 => (OverFunction::Kalman, args),
                    _ => return Err(TypeError::new("`kalman` needs a constant process noise of 0 or more, and a constant measurement noise above 0".into())),
                }
            }
        })
    }

    /// Where the frame runs from the first row, one value is all that there is to remember.
    fn picking(pick: Pick, ignore_nulls: bool, frame: Frame) -> Self {
        let peers = frame.end == FrameBound::Peers;
        let framed = |frame| OverFunction::Aggregate(Framed::picking(pick, ignore_nulls, frame));
        match (pick, ignore_nulls) {
            _ if !frame.is_running() => framed(frame),
            (Pick::Nth(1), false) => OverFunction::FirstValue,
            (Pick::Nth(nth), _) => OverFunction::NthValue {
                nth,
                ignore_nulls,
                peers,
            },
            (Pick::Last, true) => OverFunction::LastValue { peers },
            (Pick::Last, false) => framed(Frame {
                start: frame.end,
                ..frame
            }),
        }
    }

    /// Stored state is found again by its hash, so it must not change.
    pub fn name(self) -> String {
        match self {
            OverFunction::RowNumber => "row_number".into(),
            OverFunction::Rank => "rank".into(),
            OverFunction::DenseRank => "dense_rank".into(),
            OverFunction::PercentRank => "percent_rank".into(),
            OverFunction::CumeDist => "cume_dist".into(),
            OverFunction::Ntile(buckets) => format!("ntile_{buckets}"),
            OverFunction::Lag {
                offset,
                ignore_nulls,
            } => format!("lag_{offset}{}", nulls_suffix(ignore_nulls)),
            OverFunction::Lead {
                offset,
                ignore_nulls,
            } => format!("lead_{offset}{}", nulls_suffix(ignore_nulls)),
            OverFunction::NthValue {
                nth,
                ignore_nulls,
                peers,
            } => {
                let frame = if peers { "" } else { "_by_rows" };
                format!("nth_value_{nth}{}{frame}", nulls_suffix(ignore_nulls))
            }
            OverFunction::FirstValue => "first_value".into(),
            OverFunction::LastValue { peers: true } => "last_value".into(),
            OverFunction::LastValue { peers: false } => "last_value_by_rows".into(),
            OverFunction::Kalman => "kalman".into(),
            OverFunction::Aggregate(framed) => {
                let Frame { start, end } = framed.frame;
                format!("{}[{start} to {end}]", framed.name())
            }
        }
    }

    /// Whether it needs a partition that ends, and so cannot go along event time.
    pub fn needs_window(self) -> bool {
        match self {
            OverFunction::Lead { .. }
            | OverFunction::PercentRank
            | OverFunction::CumeDist
            | OverFunction::Ntile(_) => true,
            OverFunction::Aggregate(Framed { frame, .. }) => {
                !frame.is_running() && !frame.is_trailing()
            }
            _ => false,
        }
    }

    /// Whether its frame is a length of time.
    pub fn goes_by_time(self) -> bool {
        matches!(self, OverFunction::Aggregate(framed) if framed.frame.goes_by_time())
    }

    /// The type of its result.
    pub(super) fn ty(self, args: &[Expr]) -> Type {
        match self {
            OverFunction::Aggregate(framed) => framed.ty(args),
            OverFunction::PercentRank | OverFunction::CumeDist => Type::Double,
            _ => args.first().map_or(Type::BIGINT, Expr::ty),
        }
    }

    /// Of one entry in a partition's memory.
    pub(super) fn memory_types(self, args: &[Expr]) -> Vec<Type> {
        match self {
            OverFunction::Aggregate(framed) => framed.memory_types(args),
            OverFunction::NthValue { .. } => vec![self.ty(args), Type::BIGINT],
            _ => vec![self.ty(args)],
        }
    }
}
