//! What a column's name says of its values.

const TIME_WORDS: [&str; 7] = ["ts", "time", "timestamp", "datetime", "date", "epoch", "t"];
/// As in `created_at`, `last_seen` and SenML's `bt`.
const LAST_TIME_WORDS: [&str; 5] = ["at", "seen", "created", "updated", "bt"];
const LAST_COUNT_WORDS: [&str; 6] = ["id", "seq", "sequence", "count", "counter", "index"];

/// In lower case, split at signs and where camel case starts a word.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut was_lower) = (String::new(), false);
    for c in name.chars() {
        spaced.extend((was_lower && c.is_uppercase()).then_some(' '));
        spaced.extend(c.to_lowercase());
        was_lower = c.is_lowercase();
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric());
    (words.filter(|word| !word.is_empty()).map(String::from)).collect()
}

fn ends_with(name: &str, endings: &[&str]) -> bool {
    (words(name).last()).is_some_and(|word| endings.contains(&&**word))
}

pub fn suggests_time(name: &str) -> bool {
    words(name).iter().any(|word| TIME_WORDS.contains(&&**word))
        || ends_with(name, &LAST_TIME_WORDS)
}

/// Whether it names the row's own time, unlike `boot_time` or `due_date`.
pub fn is_plain_time(name: &str) -> bool {
    let words = words(name);
    !words.is_empty() && words.iter().all(|word| TIME_WORDS.contains(&&**word))
}

/// Whether its numbers will stay whole.
pub fn suggests_count(name: &str) -> bool {
    ends_with(name, &LAST_COUNT_WORDS)
}

/// Whether a table can declare it, and a terminal show that.
pub fn is_declarable(name: &str) -> bool {
    let is_hidden = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    !name.is_empty() && !name.contains("[*]") && !name.contains(is_hidden)
}

/// Whether it can be one step of a path.
pub fn is_step(name: &str) -> bool {
    is_declarable(name) && !name.contains(['.', '['])
}
