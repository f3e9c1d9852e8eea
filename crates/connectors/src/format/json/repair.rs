//! What JSON forbids and senders write all the same: `NaN` from Python, `nan` and `-inf` from C's
//! `printf`, and the NUL that ends a C string.

/// `text` with those words in quotes and without those NULs, or `None` if it has none.
pub fn repaired(text: &[u8]) -> Option<Vec<u8>> {
    let (mut repaired, mut copied, mut at) = (Vec::new(), 0, 0);
    while let Some(&byte) = text.get(at) {
        let rest = &text[at..];
        let run = |belongs: fn(&u8) -> bool| rest.iter().take_while(|byte| belongs(byte)).count();
        let (length, replacement) = match byte {
            b'"' => (string_length(rest), None),
            0 => {
                let length = run(|&byte| byte == 0);
                // Any others may be a hole that a power cut has left, which must be reported.
                let ends_string = matches!(
                    (&text[..at], length),
                    ([.., b'}' | b']'], _) | ([.., b'}' | b']', b'\n'], 1)
                );
                let parts_objects = text[..at].ends_with(b"}") && rest.get(length) == Some(&b'{');
                (
                    length,
                    ends_string.then_some(if parts_objects { "\n" } else { "" }),
                )
            }
            _ if is_of_word(&byte) => {
                let length = run(is_of_word);
                (length, non_finite(&rest[..length]))
            }
            _ => (1, None),
        };
        if let Some(replacement) = replacement {
            repaired.extend(&text[copied..at]);
            repaired.extend(replacement.as_bytes());
            copied = at + length;
        }
        at += length;
    }
    (copied > 0).then(|| {
        repaired.extend(&text[copied..]);
        repaired
    })
}

fn is_of_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.' | b'_' | b'(' | b')')
}

/// No string spans lines, so a broken line does not spoil the next.
fn string_length(text: &[u8]) -> usize {
    let mut is_escaped = false;
    let is_end = |&byte: &u8| {
        let ends = matches!(byte, b'\n' | b'\r') || (byte == b'"' && !is_escaped);
        is_escaped = byte == b'\\' && !is_escaped;
        ends
    };
    text[1..]
        .iter()
        .position(is_end)
        .map_or(text.len(), |at| at + 2)
}

fn non_finite(word: &[u8]) -> Option<&'static str> {
    let (infinity, name) = match word {
        [b'-', name @ ..] => ("\"-Infinity\"", name),
        [b'+', name @ ..] | name => ("\"Infinity\"", name),
    };
    let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
    if is("nan") || is("nan(ind)") {
        return Some("\"NaN\"");
    }
    (is("inf") || is("infinity")).then_some(infinity)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_and_the_nul_after_an_object_change() {
        let cases = [
            ("[nan,-nan(ind), NAN]", Some(r#"["NaN","NaN", "NaN"]"#)),
            (
                "[+Inf,-inf,Infinity]",
                Some(r#"["Infinity","-Infinity","Infinity"]"#),
            ),
            ("{}\0\0{}\n\0{}\0", Some("{}\n{}\n{}")),
            ("{}\n\0\0{\"a\": 1\x002}", None),
            ("\"cut\n[nan]", Some("\"cut\n[\"NaN\"]")),
            ("[info, banana, 1nan, \"\\\" nan \0\"]", None),
        ];
        for (text, expected) in cases {
            assert_eq!(repaired(text.as_bytes()), expected.map(Vec::from), "{text}");
        }
    }
}
