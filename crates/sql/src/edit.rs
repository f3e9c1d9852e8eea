//! Changes a running job by editing its text, so that text stays all that nodes store and exchange.

use sqlparser::ast::Statement;
use sqlparser::dialect::DuckDbDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use super::names::{same, simple};
use super::planner::{insert_target, refuse_statement};
use super::{
    Result, SqlError, compile, compile_checked, compile_whole, functions, limits, parse,
    without_bom,
};
use fogline_plan::graph::{Job, TargetRules};

/// In the order in which they can depend on each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Function,
    Table,
    View,
    Query,
}

/// One statement, as it was written.
struct Piece<'a> {
    kind: Kind,
    name: String,
    text: &'a str,
    syntax: Statement,
    /// Where it starts in the submitted text. `None` if it is the running job's.
    submitted_at: Option<Location>,
}

impl Piece<'_> {
    /// A query shares its name with its declared target, so those two never replace each other.
    /// Functions have names of their own too.
    fn is_namesake(&self, other: &Piece) -> bool {
        let namespace = |piece: &Piece| match piece.kind {
            Kind::View => Kind::Table,
            kind => kind,
        };
        same(&self.name, &other.name) && namespace(self) == namespace(other)
    }
}

/// Whether `text` holds nothing but comments, spaces and semicolons.
pub fn is_blank(text: &str) -> bool {
    limits::with_stack(&[text], || {
        split(text, true).is_ok_and(|pieces| pieces.is_empty())
    })
}

/// `running`, with each statement of `submitted` added or put in place of its namesake. An error's
/// place is in `submitted`.
pub fn merge(running: &Job, submitted: &str, connectors: &[TargetRules]) -> Result<Job> {
    limits::with_stack(&[running.sql(), submitted], || {
        let mut pieces = split(running.sql(), false)?;
        if pieces.is_empty() {
            return compile_checked(submitted, connectors);
        }
        let mut first_change = None;
        // Going backwards lets a new view land ahead of a replaced one that reads it.
        let mut next = pieces.len();
        let mut new_functions = Vec::new();
        for piece in split(submitted, true)?.into_iter().rev() {
            let old = pieces
                .iter()
                .position(|old| old.submitted_at.is_none() && old.is_namesake(&piece));
            if old.is_none_or(|old| pieces[old].syntax != piece.syntax) {
                first_change = piece.submitted_at;
            }
            if old.is_none() && piece.kind == Kind::Function {
                new_functions.extend(piece.submitted_at.map(|at| (piece.name.clone(), at)));
            }
            let place = match old {
                Some(old) => {
                    pieces.remove(old);
                    old.min(next)
                }
                None => next,
            };
            pieces.insert(place, piece);
            next = place;
        }
        let Some(first_change) = first_change else {
            return compile(running.sql());
        };
        refuse_hiding(&mut pieces, &new_functions)?;
        pieces.sort_by_key(|piece| piece.kind);
        compile_checked(&join(&pieces), connectors)
            .map_err(|error| trace(error, &pieces, first_change))
    })
}

/// A running statement that calls a new function by name means the built-in one.
fn refuse_hiding(pieces: &mut [Piece], new_functions: &[(String, Location)]) -> Result<()> {
    for piece in pieces.iter_mut().filter(|own| own.submitted_at.is_none()) {
        let called = functions::called(&mut piece.syntax)?;
        let is_called = |(name, _): &&(String, _)| called.contains(&name.to_ascii_lowercase());
        if let Some((name, at)) = new_functions.iter().find(is_called) {
            let user = &piece.name;
            let message =
                format!("`{name}` would hide the function that the running `{user}` calls");
            return Err(SqlError::new(message, *at)
                .help(format!("choose another name, or submit `{user}` with it")));
        }
    }
    Ok(())
}

/// `running` without the query `name` and its declared target. Inputs, views and functions stay.
pub fn remove_query(running: &Job, name: &str) -> Result<Job> {
    limits::with_stack(&[running.sql()], || {
        let mut pieces = split(running.sql(), false)?;
        pieces.retain(|piece| piece.kind == Kind::Function || !same(&piece.name, name));
        compile(&join(&pieces))
    })
}

/// The names of the queries that `text` has.
pub fn query_names(text: &str) -> Result<Vec<String>> {
    limits::with_stack(&[text], || {
        let pieces = split(text, true)?.into_iter();
        let queries = pieces.filter(|piece| piece.kind == Kind::Query);
        Ok(queries.map(|piece| piece.name).collect())
    })
}

/// `job` with only the queries of these names, all in one graph.
pub fn keep_queries(job: &Job, names: &[String]) -> Result<Job> {
    let is_dropped = |name: &str| {
        job.all_queries().any(|query| same(&query.name, name))
            && !names.iter().any(|kept| same(kept, name))
    };
    limits::with_stack(&[job.sql()], || {
        let mut pieces = split(job.sql(), false)?;
        pieces.retain(|piece| piece.kind == Kind::Function || !is_dropped(&piece.name));
        compile_whole(&join(&pieces))
    })
}

/// A table, view or query of a job.
pub struct Definition {
    pub name: String,
    /// `table`, `view` or `query`.
    pub kind: &'static str,
    /// As it was written. A query's begins with its declared target.
    pub sql: String,
}

pub fn definitions(job: &Job) -> Result<Vec<Definition>> {
    limits::with_stack(&[job.sql()], || {
        let mut all = Vec::<Definition>::new();
        for piece in split(job.sql(), false)? {
            let kind = match piece.kind {
                Kind::Function => continue,
                Kind::Table => "table",
                Kind::View => "view",
                Kind::Query => "query",
            };
            let target = all
                .extract_if(.., |own| same(&own.name, &piece.name))
                .next();
            let before = target.map(|target| target.sql + "\n").unwrap_or_default();
            let (sql, name) = (format!("{before}{};\n", piece.text), piece.name);
            all.push(Definition { name, kind, sql });
        }
        Ok(all)
    })
}

fn split(text: &str, is_submitted: bool) -> Result<Vec<Piece<'_>>> {
    let mut statements = parse::statements(text)?;
    let mut replaced = functions::replaced(&statements)?.into_iter();
    statements.retain(|_| replaced.next() == Some(false));
    let text = without_bom(text);
    let tokens = Tokenizer::new(&DuckDbDialect {}, text)
        .tokenize_with_location()
        .map_err(|error| SqlError::new(error.message, error.location))?;
    let mut offsets = Offsets::new(text);
    let piece = |(at, syntax): (Location, Statement)| {
        let (kind, name) = match (&syntax, insert_target(&syntax)) {
            (Statement::CreateTable(create), _) => (Kind::Table, simple(&create.name)?),
            (Statement::CreateView(create), _) => (Kind::View, simple(&create.name)?),
            (_, Some(target)) => (Kind::Query, target),
            (other, None) => match functions::declared_name(other) {
                Some((name, _)) => (Kind::Function, simple(name)?),
                None => return Err(refuse_statement(other, at)),
            },
        };
        let end = tokens[tokens.partition_point(|token| token.span.start < at)..]
            .iter()
            .take_while(|token| token.token != Token::SemiColon)
            .filter(|token| !matches!(token.token, Token::Whitespace(_)))
            .last()
            .map_or(at, |token| token.span.end);
        Ok(Piece {
            kind,
            name: name.value.clone(),
            text: &text[offsets.advance_to(at)..offsets.advance_to(end)],
            submitted_at: is_submitted.then_some(at),
            syntax,
        })
    };
    statements.into_iter().map(piece).collect()
}

fn join(pieces: &[Piece]) -> String {
    pieces
        .iter()
        .flat_map(|piece| [piece.text, ";\n"])
        .collect()
}

/// Moves an error in the joined `pieces` to its cause in the submitted text.
fn trace(error: SqlError, pieces: &[Piece], first_change: Location) -> SqlError {
    let mut first_line = 1;
    for piece in pieces {
        let lines = piece.text.split('\n').count() as u64;
        if error.line >= first_line + lines {
            first_line += lines;
            continue;
        }
        let Some(at) = piece.submitted_at else {
            let (name, message) = (&piece.name, error.message);
            let broken = format!("this job would break the running `{name}`: {message}");
            return SqlError::new(broken, first_change)
                .help(format!("submit a new `{name}` with it"));
        };
        let indent = if error.line == first_line {
            at.column - 1
        } else {
            0
        };
        return SqlError {
            line: error.line - first_line + at.line,
            column: error.column + indent,
            ..error
        };
    }
    SqlError::new(error.message, first_change)
}

/// Turns rising lines and columns into byte offsets.
pub(super) struct Offsets<'a> {
    text: &'a str,
    offset: usize,
    at: Location,
}

impl<'a> Offsets<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Offsets {
            text,
            offset: 0,
            at: Location::new(1, 1),
        }
    }

    pub(super) fn advance_to(&mut self, place: Location) -> usize {
        while self.at < place
            && let Some(next) = self.text[self.offset..].chars().next()
        {
            self.offset += next.len_utf8();
            self.at = match next {
                '\n' => Location::new(self.at.line + 1, 1),
                _ => Location::new(self.at.line, self.at.column + 1),
            };
        }
        self.offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUNNING: &str = "\u{feff}-- Größe; a comment
        CREATE TABLE t (a INT, note VARCHAR);
        CREATE VIEW v AS SELECT a FROM t WHERE note <> 'é;';
        CREATE TABLE q (a BIGINT) WITH (format = 'json');
        INSERT INTO q SELECT a FROM v -- no semicolon";

    fn merged(submitted: &str) -> Result<Job> {
        merge(&compile(RUNNING).unwrap(), submitted, &[])
    }

    fn names(job: &Job) -> Vec<&str> {
        job.queries().iter().map(|query| &*query.name).collect()
    }

    #[test]
    fn the_same_statements_in_another_layout_change_nothing() {
        for submitted in ["", RUNNING, "insert into q\n  select a from v;"] {
            assert_eq!(merged(submitted).unwrap().sql(), RUNNING);
        }
    }

    #[test]
    fn a_new_query_reads_what_is_running() {
        let job = merged("INSERT INTO r SELECT a + 1 AS b FROM v").unwrap();
        assert_eq!(names(&job), ["q", "r"]);
    }

    #[test]
    fn a_replaced_view_may_read_a_new_one() {
        let job = merged("CREATE VIEW w AS SELECT a FROM t; CREATE VIEW V AS SELECT a FROM w");
        assert!(!job.unwrap().sql().contains('é'));
    }

    #[test]
    fn errors_point_into_the_submitted_text() {
        for (submitted, place, message) in [
            ("\n\n  INSERT INTO r SELECT b FROM v", (3, 24), "`b`"),
            ("  INSERT INTO r\nSELECT b FROM v", (2, 8), "`b`"),
            (
                "\nCREATE VIEW v AS SELECT note FROM t",
                (2, 1),
                "running `q`",
            ),
            (
                "CREATE TABLE u (a INT);\nCREATE TABLE u (b INT)",
                (2, 14),
                "in use",
            ),
            ("SELECT 1", (1, 1), "nowhere to go"),
        ] {
            let error = merged(submitted).unwrap_err();
            assert_eq!((error.line, error.column), place, "{error}");
            assert!(error.message.contains(message), "{error}");
        }
    }

    #[test]
    fn a_macro_is_merged_by_its_name_and_outlives_a_query_of_that_name() {
        let job = merged(
            "CREATE MACRO q(x) AS x + 1; CREATE OR REPLACE MACRO q(x) AS x + 2;
             INSERT INTO r SELECT q(a) AS b FROM v",
        );
        let job = merge(&job.unwrap(), "CREATE MACRO Q(x) AS x + 3", &[]).unwrap();
        let job = remove_query(&job, "q").unwrap();
        assert_eq!(names(&job), ["r"]);
        assert_eq!(job.sql().matches("MACRO").count(), 1);
        assert!(job.sql().contains("x + 3"));
    }

    #[test]
    fn a_new_macro_changes_no_running_query_unasked() {
        let (query, hiding) = (
            "INSERT INTO r SELECT abs(a) AS b FROM v",
            "CREATE MACRO ABS(x) AS 0;",
        );
        let running = merged(query).unwrap();
        let error = merge(&running, hiding, &[]).unwrap_err();
        assert!(error.message.contains("running `r`"), "{error}");
        merge(&running, &format!("{hiding} {query}"), &[]).unwrap();
    }

    #[test]
    fn a_removed_query_takes_only_its_target_along() {
        let job = remove_query(&compile(RUNNING).unwrap(), "Q").unwrap();
        assert_eq!((job.queries().len(), job.tables().len()), (0, 1));
        let job = merge(&job, "INSERT INTO q SELECT a FROM v", &[]).unwrap();
        assert!(job.queries()[0].options.is_empty());
    }
}
