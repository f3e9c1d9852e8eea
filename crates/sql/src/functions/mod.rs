//! The functions that a job declares. Each holds for the whole job, wherever its statement stands.

mod macros;
mod modules;
mod syntax;
mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;

use fogline_operators::expr::WasmFunction;
use sqlparser::ast::{CreateFunction, FunctionReturnType, ObjectName, Statement};
use sqlparser::tokenizer::Location;

pub(super) use macros::Macros;
pub(super) use modules::module_spans;
pub use modules::{attach_modules, join_modules, split_modules};
pub(super) use syntax::parse_statement;
pub(super) use walk::called;

use self::syntax::Source;
use super::error::{At, quoted};
use super::names::{same, simple};
use super::types::column_type;
use super::{Result, SqlError, limits};

/// By name in lower case.
pub(super) type WasmFunctions = BTreeMap<String, Arc<WasmFunction>>;

/// The name of the function that `statement` declares, and whether it says `OR REPLACE`.
pub(super) fn declared_name(statement: &Statement) -> Option<(&ObjectName, bool)> {
    match statement {
        Statement::CreateMacro {
            name, or_replace, ..
        } => Some((name, *or_replace)),
        Statement::CreateFunction(create) => Some((&create.name, create.or_replace)),
        _ => None,
    }
}

/// For each statement, whether it declares a function that a later one replaces.
pub(super) fn replaced(statements: &[(Location, Statement)]) -> Result<Vec<bool>> {
    let mut replaced = vec![false; statements.len()];
    let (mut declared, mut last_query) = (BTreeMap::new(), None);
    for (index, (_, statement)) in statements.iter().enumerate() {
        if let Statement::Insert(_) = statement {
            last_query = Some(index);
        }
        let Some((name, or_replace)) = declared_name(statement) else {
            continue;
        };
        let name = simple(name)?;
        let Some(earlier) = declared.insert(name.value.to_ascii_lowercase(), index) else {
            continue;
        };
        if !or_replace || last_query > Some(earlier) {
            let message = format!("the function `{}` is already declared", name.value);
            return Err(SqlError::new(message, name.span.start).help(
                "a job has one function of each name; `OR REPLACE` must come before any `INSERT` that follows the first",
            ));
        }
        replaced[earlier] = true;
    }
    Ok(replaced)
}

pub(super) fn declare(statements: &[(Location, Statement)]) -> Result<(Macros<'_>, WasmFunctions)> {
    let (mut macros, mut functions) = (Macros::default(), WasmFunctions::new());
    for ((at, statement), is_replaced) in statements.iter().zip(replaced(statements)?) {
        match statement {
            _ if is_replaced => {}
            Statement::CreateMacro {
                or_replace: _,
                // Every function ends with its job.
                temporary: _,
                name,
                args,
                definition,
            } => macros.declare(simple(name)?, args.as_deref().unwrap_or(&[]), definition)?,
            Statement::CreateFunction(create) => {
                let what = "functions in WebAssembly in one job";
                limits::check(functions.len() + 1, limits::MAX_WASM_FUNCTIONS, what, *at)?;
                let name = simple(&create.name)?.value.to_ascii_lowercase();
                functions.insert(name, Arc::new(wasm_function(create, *at)?));
            }
            _ => {}
        }
    }
    Ok((macros, functions))
}

fn wasm_function(create: &CreateFunction, at: Location) -> Result<WasmFunction> {
    let (Some(FunctionReturnType::DataType(result)), Some(language), Some((source, span))) =
        (&create.return_type, &create.language, Source::of(create))
    else {
        return Err(SqlError::unsupported("this form of `CREATE FUNCTION`", at));
    };
    if !same(&language.value, "wasm") {
        let written = format!("the language {}", quoted(language));
        return Err(SqlError::unsupported(written, language.span.start)
            .help("write `LANGUAGE wasm`, or `CREATE MACRO name(x) AS expression`"));
    }
    let name = simple(&create.name)?;
    let at = name.span.start;
    let parameters = create.args.iter().flatten();
    let parameters = parameters.map(|parameter| column_type(&parameter.data_type, at));
    let (parameters, result) = (parameters.collect::<Result<_>>()?, column_type(result, at)?);
    let module = match source {
        Source::File(file) => {
            let message = format!("the module {} has not come with the job", quoted(file));
            return Err(SqlError::new(message, span.start).help(
                "a module is read only from beside a job's file; elsewhere write its bytes, as `X'0061736d...'`",
            ));
        }
        Source::Digits(digits) => modules::from_hex(digits)
            .ok_or_else(|| SqlError::new("a byte is two hexadecimal digits", span.start))?,
    };
    WasmFunction::new(&name.value, parameters, result, &module).at(at)
}
