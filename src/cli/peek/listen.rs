//! Waits for a few messages of a live input.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::bail;
use fogline_connectors::{
    InputSpec, Location, Message, Sample, Source, open_to_peek, sample_messages,
};

use super::{Args, advice, parse, topics};
use crate::cli::grid::tell;
use crate::cli::role::read_token;
use crate::cli::stop::Stop;

/// Messages are looked at this often, so a burst, such as a broker's retained ones, is seen whole.
const TICK: Duration = Duration::from_millis(250);
/// How long a broker's topics are collected, from its first message.
const SURVEY_TIME: Duration = Duration::from_secs(5);
const MAX_MESSAGES: usize = 10_000;
const MAX_BYTES: usize = 32_000_000;

pub fn say_waiting(place: &impl std::fmt::Display, wait: Duration) {
    tell(&format!(
        "waiting up to {wait:?} for rows from {place}; Ctrl-C shows what has come"
    ));
}

/// Also gives the place that the sample is of, which for a whole broker is a part of it.
pub fn sample(
    args: &Args,
    input: InputSpec,
    is_whole_broker: bool,
    stop: &Stop,
) -> anyhow::Result<(Location, Sample)> {
    let Location::Live(live) = &input.location else {
        unreachable!("the caller has checked");
    };
    let inputs = std::slice::from_ref(&input);
    let mut access = args.secrets.access(args.client.security()?, inputs, None)?;
    access.token = args.token_file.as_deref().map(read_token).transpose()?;
    let mut source = open_to_peek(live, &access)?;
    say_waiting(&source.name(), args.wait);
    advice::for_senders(live).into_iter().for_each(tell);

    let (mut first, mut counted) = (None, 0);
    let mut messages = collect(&mut *source, args.wait, stop, &mut |messages| {
        if is_whole_broker {
            return first.get_or_insert_with(Instant::now).elapsed() >= SURVEY_TIME;
        }
        std::mem::replace(&mut counted, messages.len()) < messages.len()
            && infer(args, &input.location, messages)
                .is_ok_and(|sample| sample.rows() >= args.rows.into())
    })?;
    drop(source);

    let mut place = input.location.clone();
    if is_whole_broker {
        topics::list(&messages).iter().for_each(|line| tell(line));
        if let Some(filter) = topics::keep_likeliest(&mut messages) {
            place = parse(&format!("{}/{filter}", args.place.trim_end_matches('/')))?.location;
        }
        tell("");
        tell(&format!(
            "The table below is for {place}. For other topics, peek at their filter."
        ));
        tell("");
    }
    let mut sample = infer(args, &place, &messages)?;
    let notes = advice::for_live_table(&sample.inferred.table);
    sample.inferred.notes.extend(notes);
    Ok((place, sample))
}

/// At least one message.
fn collect(
    source: &mut dyn Source,
    wait: Duration,
    stop: &Stop,
    is_enough: &mut dyn FnMut(&[Message]) -> bool,
) -> anyhow::Result<Vec<Message>> {
    let (start, mut messages, mut bytes) = (Instant::now(), Vec::new(), 0);
    let mut next_look = TICK;
    while start.elapsed() < wait && !stop.is_requested() {
        if let Some(message) = source.receive(TICK)? {
            bytes += message.bytes();
            messages.push(message);
            // A broker sends only so many ahead of their acknowledgements.
            if let Some(receipt) = source.receipt(messages.len() as u64) {
                receipt.confirm();
            }
        }
        if messages.is_empty() {
            next_look = start.elapsed() + TICK;
        } else if messages.len() >= MAX_MESSAGES || bytes >= MAX_BYTES {
            break;
        } else if start.elapsed() >= next_look {
            if is_enough(&messages) {
                break;
            }
            next_look = start.elapsed() + TICK;
        }
    }
    match (messages.is_empty(), source.is_connected()) {
        (false, _) => Ok(messages),
        (true, false) => bail!("cannot reach {}; check its host and port", source.name()),
        (true, true) => bail!(
            "no message has come from {}; check the address and the sender, or give a longer --wait",
            source.name()
        ),
    }
}

fn infer(args: &Args, place: &Location, messages: &[Message]) -> anyhow::Result<Sample> {
    let topics = BTreeSet::from_iter(messages.iter().flat_map(|message| &message.topic));
    let shown = place.to_string();
    let has_topics = topics.len() > 1 || !topics.is_empty() && shown.contains(['+', '#']);
    Ok(sample_messages(
        &args.table_name(place),
        &shown,
        messages,
        has_topics,
    )?)
}
