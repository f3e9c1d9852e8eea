//! What a broker carries: its topics, and those among them that would make one table.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fogline_connectors::Message;
use fogline_operators::expr::json;

use crate::cli::grid::excerpt;
use crate::cli::table::Table;

const MAX_LISTED: usize = 40;
const MAX_TOPIC_WIDTH: usize = 200;
const MAX_PAYLOAD_WIDTH: usize = 60;

/// How many messages each topic has had, and its latest.
fn by_topic(messages: &[Message]) -> BTreeMap<&str, (usize, &[u8])> {
    let mut topics = BTreeMap::<_, (usize, _)>::new();
    for message in messages {
        let own = topics.entry(topic(message)).or_default();
        *own = (own.0 + 1, message.payload.as_deref().unwrap_or_default());
    }
    topics
}

fn topic(message: &Message) -> &str {
    message.topic.as_deref().unwrap_or_default()
}

/// The busiest, by name.
pub fn list(messages: &[Message]) -> Vec<String> {
    let mut topics = Vec::from_iter(by_topic(messages));
    let unlisted = topics.len().saturating_sub(MAX_LISTED);
    topics.sort_by_key(|&(_, (count, _))| Reverse(count));
    topics.truncate(MAX_LISTED);
    topics.sort();
    let mut table = Table::new(["TOPIC", "MESSAGES", "LATEST"]);
    for (topic, (count, latest)) in topics {
        table.push([
            excerpt(topic.as_bytes(), MAX_TOPIC_WIDTH),
            count.to_string(),
            excerpt(latest, MAX_PAYLOAD_WIDTH),
        ]);
    }
    let more = (unlisted > 0).then(|| format!("and {unlisted} more"));
    table.lines().into_iter().chain(more).collect()
}

/// Finds the busiest family of topics with numbers, keeps the messages that its filter matches,
/// and gives the filter. Topics are of one family if their root, their depth and their keys are the same.
pub fn keep_likeliest(messages: &mut Vec<Message>) -> Option<String> {
    let mut families = BTreeMap::<_, (usize, Vec<&str>)>::new();
    let topics = by_topic(messages).into_iter();
    for (topic, (count, latest)) in topics.filter(|(topic, _)| !topic.contains(char::is_control)) {
        let (levels, text) = (Vec::from_iter(topic.split('/')), str::from_utf8(latest));
        let text = text.unwrap_or_default().trim();
        let members = Vec::from_iter(json::members(text));
        let is_number = |value: &str| value.parse::<f64>().is_ok();
        let has_numbers = is_number(text)
            || (members.iter()).any(|(_, value)| is_number(value) || value.starts_with('{'));
        let keys = BTreeSet::from_iter(members.into_iter().map(|(key, _)| key));
        // A bare value is named by its topic's last level.
        let name = levels.last().copied().filter(|_| keys.is_empty());
        let family = (has_numbers, levels[0], levels.len(), keys, name);
        let (total, filter) = families.entry(family).or_insert((0, levels.clone()));
        *total += count;
        for (common, level) in filter.iter_mut().zip(levels) {
            *common = if *common == level { level } else { "+" };
        }
    }
    let best = (families.into_iter()).max_by_key(|(family, (total, _))| (family.0, *total));
    let (_, (_, levels)) = best?;
    let filter = Some(levels.join("/")).filter(|filter| !filter.is_empty())?;
    messages.retain(|message| {
        let (own, wanted) = (topic(message).split('/'), filter.split('/'));
        own.clone().count() == wanted.clone().count()
            && own
                .zip(wanted)
                .all(|(own, wanted)| wanted == "+" || wanted == own)
    });
    Some(filter)
}
