//! `NaN` and `Infinity` without quotes, which JSON forbids and Python writes.

use memchr::memmem;

const WORDS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];

/// `text` with those words in quotes, or `None` if it has none.
pub fn quoted(text: &[u8]) -> Option<Vec<u8>> {
    WORDS[..2]
        .iter()
        .find_map(|word| memmem::find(text, word))?;
    let (mut repaired, mut rest) = (Vec::with_capacity(text.len()), text);
    let (mut in_string, mut escaped) = (false, false);
    while let [byte, after @ ..] = rest {
        let word = WORDS
            .iter()
            .find(|word| !in_string && rest.starts_with(word));
        if let Some(word) = word {
            repaired.extend([b"\"", *word, b"\""].concat());
            rest = &rest[word.len()..];
            continue;
        }
        in_string = match byte {
            b'"' if !escaped => !in_string,
            // No string spans lines, so a broken line does not spoil the next.
            b'\n' | b'\r' => false,
            _ => in_string,
        };
        escaped = in_string && *byte == b'\\' && !escaped;
        repaired.push(*byte);
        rest = after;
    }
    (repaired.len() > text.len()).then_some(repaired)
}
