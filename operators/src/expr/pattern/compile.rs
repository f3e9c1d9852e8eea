//! Compiles a pattern, within a limit on its size.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use regex_automata::meta::Regex;
use regex_syntax::ast;
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{Hir, HirKind};

use super::ascii::Rewriter;

/// Of characters and classes, with repetitions written out. That bounds the work for each character.
const MAX_POSITIONS: usize = 2048;
const MAX_NESTING: u32 = 200;
/// For each search direction of a pattern, the most that its automaton keeps of what it has learnt.
const CACHE_BYTES: usize = 256 << 10;
const MAX_REMEMBERED: usize = 256;

/// A live input may bring one row to a batch, and compiling costs as much as a thousand searches.
static REMEMBERED: Mutex<BTreeMap<(String, String), Arc<Pattern>>> = Mutex::new(BTreeMap::new());

#[derive(Debug)]
pub(super) struct Pattern {
    pub regex: Regex,
    pub groups: usize,
}

impl Pattern {
    /// The library's own stops at the first match, and loses others if that is a `\B` inside a code point.
    pub(super) fn is_match(&self, text: &str) -> bool {
        self.regex.search_half(&text.into()).is_some()
    }
}

/// The error says what is wrong with the pattern.
pub(super) fn compile(pattern: &str, options: &str) -> Result<Arc<Pattern>, String> {
    let remembered = || REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (pattern.to_owned(), options.to_owned());
    if let Some(compiled) = remembered().get(&key) {
        return Ok(compiled.clone());
    }
    let compiled = Arc::new(build(pattern, options)?);
    let mut remembered = remembered();
    if remembered.len() == MAX_REMEMBERED {
        remembered.pop_first();
    }
    remembered.insert(key, compiled.clone());
    Ok(compiled)
}

fn build(pattern: &str, options: &str) -> Result<Pattern, String> {
    let mut parser = ast::parse::ParserBuilder::new()
        .nest_limit(MAX_NESTING)
        .build();
    let mut tree = (parser.parse(pattern)).map_err(|error| error.kind().to_string())?;
    let mut rewriter = Rewriter {
        ignores_case: options.chars().rfind(|option| "ci".contains(*option)) == Some('i'),
        groups: 0,
    };
    rewriter.rewrite(&mut tree)?;
    let mut translator = TranslatorBuilder::new()
        .dot_matches_new_line(options.contains('s'))
        .build();
    let hir = (translator.translate(pattern, &tree)).map_err(|error| error.kind().to_string())?;
    if positions(&hir) > MAX_POSITIONS {
        return Err(format!(
            "with its repetitions written out it has more than {MAX_POSITIONS} characters"
        ));
    }
    let config = Regex::config().hybrid_cache_capacity(CACHE_BYTES);
    let regex = Regex::builder().configure(config).build_from_hir(&hir);
    Ok(Pattern {
        regex: regex.map_err(|error| error.to_string())?,
        groups: rewriter.groups,
    })
}

fn positions(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).chars().count(),
        HirKind::Repetition(own) => {
            positions(&own.sub).saturating_mul(own.max.unwrap_or(own.min).max(1) as usize)
        }
        kind => (kind
            .subs()
            .iter()
            .map(positions)
            .fold(0, usize::saturating_add))
        .max(1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_classes_are_of_ascii_and_all_else_is_of_code_points() {
        let cases = [
            (r"\d+", "", "x٣45", Some("45")),
            (r"[\w-]+", "", "é_a-1é", Some("_a-1")),
            (r"[^\S\n]\W", "", "a\u{a0}! é", Some(" é")),
            (r"\bend\b", "", "éendé", Some("end")),
            (r"\B.", "", "aé", None),
            (r"^.$", "", "é", Some("é")),
            (r"Éa[^b]", "i", "éacÉABÉAc", Some("ÉAc")),
            (
                r"(?i:a)a(?i)[X-b]+(?-i)c",
                "",
                "AAxcAaxBCAaAzc",
                Some("AaAzc"),
            ),
            (r"(?-u)[^a]", "", "aé", Some("é")),
            (r"a.b", "is", "A\nB", Some("A\nB")),
            (r"a.b", "", "a\nb", None),
            (r"\<[^>]*\>", "", "a <b> c", Some("<b>")),
            (r"[[:^lower:]]+", "i", "aB1-c", Some("1-")),
            (r"[[:upper:]]+", "i", "1aB_", Some("aB")),
            (r"[[:^upper:]]+", "", "Ab1C", Some("b1")),
            (r"\s+", "", "\x0b\x0c\t\r\n ", Some("\x0c\t\r\n ")),
            (r"[\S]\S", "", " \x0bé", Some("\x0bé")),
        ];
        for (pattern, options, text, wanted) in cases {
            let found = compile(pattern, options).unwrap().regex.find(text);
            assert_eq!(found.map(|found| &text[found.range()]), wanted, "{pattern}");
        }
    }

    #[test]
    fn a_match_is_not_lost_to_an_empty_one_inside_a_code_point() {
        assert!(compile(r".\w|\B", "").unwrap().is_match("1É1Éa"));
    }

    #[test]
    fn a_group_that_is_never_matched_still_has_its_number() {
        assert_eq!(compile("(a){0}(?:b)(?<c>c)(d){0}", "").unwrap().groups, 3);
    }

    #[test]
    fn a_pattern_is_refused_for_its_size_and_not_for_that_of_its_classes() {
        assert!(compile(r"^.{1000}[^,]{1000}$", "i").is_ok());
        for pattern in [
            r"(a{1000}){1000}",
            r"((a{4000000000}){4000000000}){4000000000}",
        ] {
            assert!(compile(pattern, "").unwrap_err().contains("2048"));
        }
    }
}
