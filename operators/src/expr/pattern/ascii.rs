//! Spells out `\d`, `\s`, `\w`, `\b` and the option `i` for ASCII, so that no table of Unicode is needed.

use regex_syntax::ast::{
    AssertionKind, Ast, ClassAscii, ClassAsciiKind, ClassBracketed, ClassPerl, ClassPerlKind,
    ClassSet, ClassSetItem, ClassSetRange, ClassSetUnion, Flag, Flags, FlagsItem, FlagsItemKind,
    Group, GroupKind, Literal, LiteralKind, Span,
};

const NO_UNICODE_CLASSES: &str = "Unicode classes are not supported";

pub(super) struct Rewriter {
    pub ignores_case: bool,
    /// Those under `{0}` count too, though no search can reach them.
    pub groups: usize,
}

impl Rewriter {
    pub(super) fn rewrite(&mut self, tree: &mut Ast) -> Result<(), &'static str> {
        use AssertionKind::*;
        match tree {
            Ast::Literal(own) if self.ignores_case && own.c.is_ascii_alphabetic() => {
                *tree = bracketed(ClassSetItem::Literal((**own).clone()));
                self.rewrite(tree)?;
            }
            Ast::ClassPerl(class) => *tree = bracketed(ascii_class(class)),
            Ast::ClassUnicode(_) => return Err(NO_UNICODE_CLASSES),
            Ast::ClassBracketed(class) => self.rewrite_set(&mut class.kind)?,
            Ast::Assertion(own) => match own.kind {
                StartLine | EndLine | StartText | EndText => {}
                // To DuckDB, `\<` and `\>` are plain characters.
                WordBoundaryStartAngle => *tree = Ast::literal(literal('<', own.span)),
                WordBoundaryEndAngle => *tree = Ast::literal(literal('>', own.span)),
                _ => *tree = without_unicode(tree.clone()),
            },
            Ast::Flags(own) => self.take_flags(&mut own.flags),
            Ast::Group(own) => {
                let outside = self.ignores_case;
                match &mut own.kind {
                    GroupKind::NonCapturing(flags) => self.take_flags(flags),
                    _ => self.groups += 1,
                }
                self.rewrite(&mut own.ast)?;
                self.ignores_case = outside;
            }
            Ast::Repetition(own) => self.rewrite(&mut own.ast)?,
            Ast::Alternation(own) => own.asts.iter_mut().try_for_each(|own| self.rewrite(own))?,
            Ast::Concat(own) => own.asts.iter_mut().try_for_each(|own| self.rewrite(own))?,
            _ => {}
        }
        Ok(())
    }

    fn take_flags(&mut self, flags: &mut Flags) {
        self.ignores_case = (flags.flag_state(Flag::CaseInsensitive)).unwrap_or(self.ignores_case);
        (flags.items).retain(|own| {
            !matches!(
                own.kind,
                FlagsItemKind::Flag(Flag::CaseInsensitive | Flag::Unicode)
            )
        });
    }

    /// DuckDB takes the signs of nested classes and of their operations for plain characters, so a
    /// pattern that has them would mean something else there.
    fn rewrite_set(&self, set: &mut ClassSet) -> Result<(), &'static str> {
        let (span, mut items) = (*set.span(), Vec::new());
        let written = match &*set {
            ClassSet::Item(ClassSetItem::Union(union)) => &union.items[..],
            ClassSet::Item(item) => std::slice::from_ref(item),
            ClassSet::BinaryOp(_) => return Err("in a class, escape `&&`, `--` and `~~`"),
        };
        for item in written {
            let (first, last) = match item {
                ClassSetItem::Unicode(_) => return Err(NO_UNICODE_CLASSES),
                ClassSetItem::Bracketed(_) => return Err("in a class, escape `[`"),
                ClassSetItem::Perl(class) => {
                    items.push(ascii_class(class));
                    continue;
                }
                ClassSetItem::Literal(own) => (own.c, own.c),
                ClassSetItem::Range(own) => (own.start.c, own.end.c),
                ClassSetItem::Ascii(own)
                    if self.ignores_case
                        && matches!(own.kind, ClassAsciiKind::Lower | ClassAsciiKind::Upper) =>
                {
                    let kind = ClassAsciiKind::Alpha;
                    items.push(ClassSetItem::Ascii(ClassAscii { kind, ..*own }));
                    continue;
                }
                _ => ('0', '0'),
            };
            items.push(item.clone());
            items.extend(other_case(first, last, span).filter(|_| self.ignores_case));
        }
        *set = ClassSet::union(ClassSetUnion { span, items });
        Ok(())
    }
}

/// The letters from `first` to `last`, each in its other case.
fn other_case(first: char, last: char, span: Span) -> impl Iterator<Item = ClassSetItem> {
    let flipped = move |letter: char| literal(char::from(letter as u8 ^ 0x20), span);
    let letters = [('A', 'Z'), ('a', 'z')].map(|(a, z)| (first.max(a), last.min(z)));
    let present = letters.into_iter().filter(|(first, last)| first <= last);
    present.map(move |(first, last)| {
        ClassSetItem::Range(ClassSetRange {
            span,
            start: flipped(first),
            end: flipped(last),
        })
    })
}

fn literal(c: char, span: Span) -> Literal {
    let kind = LiteralKind::Verbatim;
    Literal { span, kind, c }
}

fn without_unicode(tree: Ast) -> Ast {
    let span = *tree.span();
    let kinds = [FlagsItemKind::Negation, FlagsItemKind::Flag(Flag::Unicode)];
    let items = kinds.map(|kind| FlagsItem { span, kind }).into();
    Ast::group(Group {
        span,
        kind: GroupKind::NonCapturing(Flags { span, items }),
        ast: Box::new(tree),
    })
}

fn bracketed(item: ClassSetItem) -> Ast {
    Ast::class_bracketed(ClassBracketed {
        span: *item.span(),
        negated: false,
        kind: ClassSet::Item(item),
    })
}

fn ascii_class(class: &ClassPerl) -> ClassSetItem {
    let (span, negated) = (class.span, class.negated);
    let kind = match class.kind {
        ClassPerlKind::Digit => ClassAsciiKind::Digit,
        ClassPerlKind::Word => ClassAsciiKind::Word,
        // Unlike `[[:space:]]`, it has no vertical tab.
        ClassPerlKind::Space => {
            let spaces = " \t\n\x0c\r".chars();
            let items = Vec::from_iter(spaces.map(|c| ClassSetItem::Literal(literal(c, span))));
            let kind = ClassSet::union(ClassSetUnion { span, items });
            return ClassSetItem::Bracketed(Box::new(ClassBracketed {
                span,
                negated,
                kind,
            }));
        }
    };
    ClassSetItem::Ascii(ClassAscii {
        span,
        kind,
        negated,
    })
}
