//! Reads all of an intake's inputs side by side: the files on one thread, and each live input on
//! its own, so that a silent one holds up no other.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use fogline_base::lock::lock;
use fogline_plan::graph::options::InputFormat;

use super::admission::LiveId;
use super::{Accepted, Intake, Next, files_need_clock};
use crate::live::{Gatherer, Task, side_by_side};
use crate::{InputError, LiveInput};

/// How long a live input may take, at a stop, to hand over what it has received.
const DRAIN_TIME: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    /// Every input was a file, and has been read.
    Finished,
    Stopped,
}

impl Intake {
    /// Gives each batch to `deliver`, one at a time, until that returns false or `is_stopped`.
    pub fn read_all(
        self,
        live: &mut [LiveInput],
        is_stopped: impl Fn() -> bool + Sync,
        deliver: impl FnMut(Accepted) -> Result<bool, InputError> + Send,
    ) -> Result<End, InputError> {
        let Intake {
            mut timeline,
            tracks,
            layouts,
            pace,
            wall,
            mut admission,
            ..
        } = self;
        (admission.positions).retain(|key, _| live.iter().any(|input| input.key == *key));
        let mut places = Vec::new();
        for input in &*live {
            let mut feeds = admission.feeds.iter();
            let feed = feeds.position(|feed| feed.table().name.eq_ignore_ascii_case(&input.table));
            let lookup = || {
                InputError::Usage(format!(
                    "the lookup table `{}` takes only files",
                    input.table
                ))
            };
            let feed = feed.ok_or_else(lookup)?;
            let format = match layouts[feed].format {
                Some(InputFormat::Csv) => "CSV",
                Some(InputFormat::Influx) => "line protocol",
                Some(InputFormat::Json) | None => "JSON",
            };
            tracing::info!("table `{}` takes {format} at {}", input.table, input.name());
            let own = &mut admission.feeds[feed];
            places.push((feed, own.add_source(input.name()), own.cadence.may_batch));
        }
        let (mut end, has_live) = (End::Stopped, !live.is_empty());
        // A batch is delivered under the lock, so that positions reach the spool in order.
        let shared = Mutex::new((admission, deliver));
        let lock = || lock(&shared);

        let needs_clock = files_need_clock(&tracks, &layouts);
        if needs_clock && wall.for_rows().is_none() {
            tracing::warn!("files are held back until the clock is set, for their DEFAULT now()");
        }
        let read_files: Task = Box::new(|has_failed| {
            while !is_stopped() && !has_failed() {
                let event = timeline.step_if(!needs_clock || wall.for_rows().is_some())?;
                let (admission, deliver) = &mut *lock();
                let goes_on = match admission.take_event(event, &tracks)? {
                    Next::Rows(accepted) => deliver(accepted)?,
                    Next::Idle => true,
                    Next::Done => {
                        end = End::Finished;
                        false
                    }
                };
                if !goes_on {
                    break;
                }
            }
            Ok(())
        });
        let mut tasks = vec![read_files];
        for (index, (input, (feed, rank, may_batch))) in live.iter_mut().zip(places).enumerate() {
            let key = input.key.clone();
            let mut gatherer = Gatherer::new(input, rank, &layouts[feed], &pace, &wall);
            gatherer.may_batch = may_batch;
            let (is_stopped, lock) = (&is_stopped, &lock);
            tasks.push(Box::new(move |has_failed| {
                let (id, mut stopped) = (
                    LiveId {
                        index,
                        key: &key,
                        feed,
                    },
                    None,
                );
                loop {
                    if is_stopped() || has_failed() {
                        stopped.get_or_insert_with(Instant::now);
                    }
                    let gathered = gatherer.read(stopped.is_some())?;
                    let is_drained = gathered.chunk.is_empty();
                    let (admission, deliver) = &mut *lock();
                    let goes_on = admission
                        .take_live(&id, gathered)?
                        .map_or(Ok(true), &mut *deliver)?;
                    if !goes_on {
                        return Ok(());
                    }
                    if stopped.is_some_and(|at| is_drained || at.elapsed() > DRAIN_TIME) {
                        admission.take_last(feed).map(deliver).transpose()?;
                        return Ok(());
                    }
                }
            }));
        }
        side_by_side(tasks)?;
        Ok(if has_live { End::Stopped } else { end })
    }
}
