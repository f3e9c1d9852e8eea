//! Chooses a job, a speed and a budget that suit the data.

use std::path::Path;
use std::sync::Arc;

use super::Args;
use super::cluster::FOGS;
use super::survey::Survey;
use crate::cli::stop::Stop;
use crate::cli::{Usage, load_job};
use fogline_base::units::ByteRate;
use fogline_connectors::{InputError, InputSpec, Location, Speed};
use fogline_plan::graph::{Job, TableKind};
use fogline_protocol::columns;
use fogline_scheduler::{Policy, Settings};
use fogline_sql as sql;

/// The first whose columns the data has is used.
const JOBS: [&str; 3] = [
    include_str!("../../../configs/jobs/cells.sql"),
    include_str!("../../../configs/jobs/zones.sql"),
    include_str!("../../../configs/jobs/pickups.sql"),
];
/// With their seconds. The first is the one that the jobs are written with.
const WINDOWS: [(&str, f64); 4] = [
    ("'15' MINUTE", 900.0),
    ("'1' HOUR", 3_600.0),
    ("'6' HOUR", 21_600.0),
    ("'1' DAY", 86_400.0),
];
/// A partial saves bytes only if a window has many more rows than groups.
const ROWS_IN_A_WINDOW: f64 = 2_000.0;
const REPLAY_SECONDS: f64 = 55.0;
/// How often a paced edge sends a batch, and roughly what the protocol and TCP/IP put around one.
const BATCHES_PER_SECOND: f64 = 40.0;
const BYTES_AROUND_A_BATCH: f64 = 100.0;
/// Data that spans more than this has too many rush hours to follow one by one.
const TWO_DAYS: f64 = 2.0 * 86_400.0;

pub struct Plan {
    pub job: Arc<Job>,
    pub streams: Vec<InputSpec>,
    pub lookups: Vec<InputSpec>,
    pub policy: Policy,
    pub speed: Speed,
    pub uplink_max: ByteRate,
    pub survey: Survey,
}

impl Plan {
    pub fn make(args: &Args, data: &Path, stop: &Stop) -> anyhow::Result<Self> {
        let survey = |job: Job| {
            let inputs = [streams(&job, data), args.input.clone()].concat();
            let job = Arc::new(job);
            Survey::take(&job, &inputs, stop).map(|survey| (job, survey))
        };
        let (job, survey) = match &args.job {
            Some(path) => survey(load_job(path)?)?,
            None => pick_job(|text| survey(sql::compile(text)?))?,
        };
        if survey.rows == 0 {
            let (data, unusable) = (data.display(), survey.rejected);
            return Err(Usage(format!("{data} has no usable rows ({unusable} set aside)")).into());
        }
        let speed = args
            .speed
            .unwrap_or_else(|| Speed::Times((survey.span() / REPLAY_SECONDS).ceil().max(1.0)));
        let half_peak = all_cloud_peak(&survey, speed).map(|peak| ByteRate((peak / 2.0).round()));
        let uplink_max = args.uplink_max.or(half_peak);
        Ok(Self {
            streams: streams(&job, data),
            lookups: args.input.clone(),
            job,
            policy: (args.policy).unwrap_or_else(|| pick_policy(&survey, speed)),
            speed,
            uplink_max: uplink_max.unwrap_or(Settings::default().uplink_max),
            survey,
        })
    }
}

fn streams(job: &Job, data: &Path) -> Vec<InputSpec> {
    let tables = job.tables().iter();
    let streams = tables.filter(|table| table.kind == TableKind::Stream);
    let inputs = streams.map(|table| InputSpec {
        table: table.name.clone(),
        location: Location::Path(data.to_owned()),
    });
    inputs.collect()
}

type Surveyed = anyhow::Result<(Arc<Job>, Survey)>;

fn pick_job(survey: impl Fn(&str) -> Surveyed) -> Surveyed {
    let does_not_fit =
        |error: &anyhow::Error| error.downcast_ref().is_some_and(InputError::is_usage);
    let mut outcome = survey(JOBS[0]);
    for text in &JOBS[1..] {
        if outcome.as_ref().is_err_and(does_not_fit) {
            outcome = survey(text);
        }
    }
    let (job, found) = outcome?;
    let rows_per_second = found.rows as f64 / found.span().max(1.0);
    let [(written, _), .., (longest, _)] = WINDOWS;
    let mut windows = WINDOWS.into_iter();
    let full_enough = windows.find(|(_, seconds)| rows_per_second * seconds >= ROWS_IN_A_WINDOW);
    match full_enough.map_or(longest, |(window, _)| window) {
        window if window == written => Ok((job, found)),
        window => survey(&job.sql().replace(written, window)),
    }
}

fn pick_policy(survey: &Survey, speed: Speed) -> Policy {
    match speed {
        // It moves operators out for a rush hour and back for the night.
        Speed::Times(_) if survey.span() <= TWO_DAYS => Policy::Rcs,
        Speed::Times(_) => Policy::Adaptive,
        // The rows are gone before anything has been measured.
        Speed::Max => Policy::Fog,
    }
}

/// B in the busiest second if the fogs ran nothing. Unknown for rows that are not paced.
fn all_cloud_peak(survey: &Survey, speed: Speed) -> Option<f64> {
    let (Speed::Times(speed), Some(sample)) = (speed, &survey.sample) else {
        return None;
    };
    let rows = Some(survey.peak_rows(speed) as f64).filter(|rows| *rows > 0.0)?;
    let batches = rows.min(FOGS as f64 * BATCHES_PER_SECOND);
    // Small batches compress less, so weigh one of the size that will be sent.
    let weighed = ((rows / batches) as usize).clamp(1, sample.rows());
    let bytes = columns::encode(&sample.slice(0, weighed)).len();
    Some(rows * bytes as f64 / weighed as f64 + batches * BYTES_AROUND_A_BATCH)
}
