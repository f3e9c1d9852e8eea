//! Compiles a pattern as DuckDB reads it: `\d`, `\s`, `\w` and `\b` are of ASCII.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use regex_automata::meta::Regex;
use regex_syntax::ast::{self, Ast, ClassSet, ClassSetItem};
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{Hir, HirKind};

/// Of characters and classes, with repetitions written out. That bounds the work for each character.
const MAX_POSITIONS: usize = 2048;
const MAX_NESTING: u32 = 200;
/// For each search direction of a pattern, the most that its automaton keeps of what it has learnt.
const CACHE_BYTES: usize = 256 << 10;
const MAX_REMEMBERED: usize = 256;

/// A live input may bring one row to a batch, and compiling costs as much as a thousand searches.
static REMEMBERED: Mutex<BTreeMap<(String, String), Arc<Regex>>> = Mutex::new(BTreeMap::new());

/// The error says what is wrong with the pattern.
pub(super) fn compile(pattern: &str, options: &str) -> Result<Arc<Regex>, String> {
    let remembered = || REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (pattern.to_owned(), options.to_owned());
    if let Some(regex) = remembered().get(&key) {
        return Ok(regex.clone());
    }
    let config = Regex::config().hybrid_cache_capacity(CACHE_BYTES);
    let regex = (Regex::builder().configure(config)).build_from_hir(&parse(pattern, options)?);
    let regex = Arc::new(regex.map_err(|error| error.to_string())?);
    let mut remembered = remembered();
    if remembered.len() == MAX_REMEMBERED {
        remembered.clear();
    }
    remembered.insert(key, regex.clone());
    Ok(regex)
}

fn parse(pattern: &str, options: &str) -> Result<Hir, String> {
    let mut parser = ast::parse::ParserBuilder::new()
        .nest_limit(MAX_NESTING)
        .build();
    let mut tree = (parser.parse(pattern)).map_err(|error| error.kind().to_string())?;
    restrict_to_ascii(&mut tree)?;
    let case = options.chars().rfind(|option| "ci".contains(*option));
    let mut translator = TranslatorBuilder::new()
        .case_insensitive(case == Some('i'))
        .dot_matches_new_line(options.contains('s'))
        .build();
    let hir = (translator.translate(pattern, &tree)).map_err(|error| error.kind().to_string())?;
    if positions(&hir) > MAX_POSITIONS {
        return Err(format!(
            "with its repetitions written out it has more than {MAX_POSITIONS} characters"
        ));
    }
    Ok(hir)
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

const NO_UNICODE_CLASSES: &str = "Unicode classes are not supported";

fn restrict_to_ascii(tree: &mut Ast) -> Result<(), &'static str> {
    use ast::AssertionKind::{EndLine, EndText, StartLine, StartText};
    match tree {
        Ast::ClassPerl(class) => {
            *tree = Ast::class_bracketed(ast::ClassBracketed {
                span: class.span,
                negated: false,
                kind: ClassSet::Item(ascii_class(class)),
            })
        }
        Ast::Assertion(own) if !matches!(own.kind, StartLine | EndLine | StartText | EndText) => {
            let (span, unicode) = (own.span, ast::FlagsItemKind::Flag(ast::Flag::Unicode));
            let items =
                [ast::FlagsItemKind::Negation, unicode].map(|kind| ast::FlagsItem { span, kind });
            let items = items.into();
            *tree = Ast::group(ast::Group {
                span,
                kind: ast::GroupKind::NonCapturing(ast::Flags { span, items }),
                ast: Box::new(Ast::Assertion(own.clone())),
            })
        }
        Ast::ClassUnicode(_) => return Err(NO_UNICODE_CLASSES),
        Ast::ClassBracketed(class) => restrict_set(&mut class.kind)?,
        Ast::Repetition(own) => restrict_to_ascii(&mut own.ast)?,
        Ast::Group(own) => restrict_to_ascii(&mut own.ast)?,
        Ast::Alternation(own) => own.asts.iter_mut().try_for_each(restrict_to_ascii)?,
        Ast::Concat(own) => own.asts.iter_mut().try_for_each(restrict_to_ascii)?,
        _ => {}
    }
    Ok(())
}

/// DuckDB takes the signs of nested classes and of their operations for plain characters, so a
/// pattern that has them would mean something else there.
fn restrict_set(set: &mut ClassSet) -> Result<(), &'static str> {
    let items = match set {
        ClassSet::Item(ClassSetItem::Union(union)) => &mut union.items[..],
        ClassSet::Item(item) => std::slice::from_mut(item),
        ClassSet::BinaryOp(_) => return Err("in a class, escape `&&`, `--` and `~~`"),
    };
    for item in items {
        match item {
            ClassSetItem::Perl(class) => *item = ascii_class(class),
            ClassSetItem::Unicode(_) => return Err(NO_UNICODE_CLASSES),
            ClassSetItem::Bracketed(_) => return Err("in a class, escape `[`"),
            _ => {}
        }
    }
    Ok(())
}

fn ascii_class(class: &ast::ClassPerl) -> ClassSetItem {
    ClassSetItem::Ascii(ast::ClassAscii {
        span: class.span,
        kind: match class.kind {
            ast::ClassPerlKind::Digit => ast::ClassAsciiKind::Digit,
            ast::ClassPerlKind::Space => ast::ClassAsciiKind::Space,
            ast::ClassPerlKind::Word => ast::ClassAsciiKind::Word,
        },
        negated: class.negated,
    })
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
            (r"É\d", "i", "é1", Some("é1")),
            (r"a.b", "is", "A\nB", Some("A\nB")),
            (r"a.b", "", "a\nb", None),
        ];
        for (pattern, options, text, wanted) in cases {
            let found = compile(pattern, options).unwrap().find(text);
            assert_eq!(found.map(|found| &text[found.range()]), wanted, "{pattern}");
        }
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
