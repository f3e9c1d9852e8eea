//! The two ways in which a module can take rows: one at a time as parameters, or many in its memory.

use wasmi::{Error, ExternType, Func, Memory, TypedFunc, Val, ValType};

use super::sandbox::{Program, Sandbox};
use super::values::Argument;
use crate::Type;
use crate::expr::TypeError;

const MEMORY: &str = "memory";
const BUFFER: &str = "buffer";
const CELL_BYTES: usize = 8;
/// No more is asked of `buffer`, except for one row that is larger.
const MAX_BUFFER_BYTES: usize = 65_536;

pub enum Convention {
    /// With the export's name and the types of its parameters.
    Plain(String, Vec<ValType>),
    Batch(String),
}

impl Convention {
    /// An error's message says what the module does wrong, without a subject.
    pub fn find(
        program: &Program,
        name: &str,
        parameters: &[Type],
        result: Type,
    ) -> Result<Convention, TypeError> {
        let function = |name: &str| program.module.get_export(name)?.func().cloned();
        let batch = format!("{name}_batch");
        if function(&batch).is_some() {
            use ValType::I32;
            let has = |name, parameters: &[ValType], results: &[ValType]| {
                function(name)
                    .is_some_and(|ty| (ty.params(), ty.results()) == (parameters, results))
            };
            let memory = program.module.get_export(MEMORY);
            let has_memory = matches!(memory, Some(ExternType::Memory(_)));
            if !(has_memory && has(BUFFER, &[I32], &[I32]) && has(&batch, &[I32; 3], &[])) {
                return Err(TypeError::new(format!(
                    "must export `{batch}(i32, i32, i32)`, `{BUFFER}(i32) -> i32` and `{MEMORY}`"
                )));
            }
            return Ok(Convention::Batch(batch));
        }
        let Some(own) = function(name) else {
            let message = format!("exports neither `{name}` nor `{batch}`");
            return Err(TypeError::new(message).help("the letter case must be the same"));
        };
        if parameters.contains(&Type::Text) || result == Type::Text {
            let message = format!("must export `{batch}` to take or return VARCHAR");
            return Err(TypeError::new(message));
        }
        let fits = |declared: &[Type], own: &[ValType]| {
            declared.len() == own.len()
                && (declared.iter().zip(own)).all(|(&ty, own)| carriers(ty).contains(own))
        };
        if !(fits(parameters, own.params()) && fits(&[result], own.results())) {
            let usual = Vec::from_iter(parameters.iter().map(|&ty| carriers(ty)[0]));
            return Err(TypeError::new(format!(
                "has `{name}{}`, but the declaration needs `{name}{}`",
                signature(own.params(), own.results()),
                signature(&usual, &carriers(result)[..1])
            )));
        }
        Ok(Convention::Plain(name.to_owned(), own.params().to_vec()))
    }

    /// How many of `rows` one call can take. It is at least one.
    pub fn capacity(&self, args: &[Argument], rows: &[usize]) -> usize {
        let mut bytes = 0;
        let fits = |&&row: &&usize| {
            bytes += row_bytes(args, row);
            bytes <= MAX_BUFFER_BYTES
        };
        match self {
            Convention::Plain(..) => 1,
            Convention::Batch(_) => rows.iter().take_while(fits).count().max(1),
        }
    }

    pub fn entry(&self, sandbox: &Sandbox) -> Result<Entry, Error> {
        let (store, instance) = (&sandbox.store, sandbox.instance);
        let missing = || Error::new("an export is missing");
        Ok(match self {
            Convention::Plain(name, parameters) => Entry::Plain {
                function: instance.get_func(store, name).ok_or_else(missing)?,
                values: Vec::from_iter(parameters.iter().map(|&ty| Val::default_for_ty(ty))),
            },
            Convention::Batch(name) => Entry::Batch {
                function: instance.get_typed_func(store, name)?,
                buffer: instance.get_typed_func(store, BUFFER)?,
                memory: instance.get_memory(store, MEMORY).ok_or_else(missing)?,
            },
        })
    }
}

/// The types of parameter that can stand for `ty`, the usual one first.
fn carriers(ty: Type) -> &'static [ValType] {
    match ty {
        Type::Double => &[ValType::F64, ValType::F32],
        Type::Boolean | Type::Integer { bits: ..=32 } => &[ValType::I32, ValType::I64],
        _ => &[ValType::I64],
    }
}

fn signature(parameters: &[ValType], results: &[ValType]) -> String {
    let list = |types: &[ValType]| {
        Vec::from_iter(types.iter().map(|ty| format!("{ty:?}").to_lowercase())).join(", ")
    };
    match results {
        [] => format!("({})", list(parameters)),
        _ => format!("({}) -> {}", list(parameters), list(results)),
    }
}

/// With the cell of its result.
fn row_bytes(args: &[Argument], row: usize) -> usize {
    let sizes = args.iter().map(|arg| CELL_BYTES + arg.text(row).len());
    CELL_BYTES + sizes.sum::<usize>()
}

/// A convention's exports in one sandbox.
pub enum Entry {
    Plain {
        function: Func,
        /// Kept to spare each row an allocation.
        values: Vec<Val>,
    },
    Batch {
        function: TypedFunc<(u32, u32, u32), ()>,
        buffer: TypedFunc<u32, u32>,
        memory: Memory,
    },
}

impl Entry {
    /// Adds a cell to `results` for each of `rows`, which must be within the convention's capacity.
    pub fn call(
        &mut self,
        Sandbox { store, .. }: &mut Sandbox,
        args: &[Argument],
        rows: &[usize],
        results: &mut Vec<u64>,
    ) -> Result<(), Error> {
        match self {
            Entry::Plain { function, values } => {
                for (value, arg) in values.iter_mut().zip(args) {
                    *value = from_cell(arg.cell(rows[0], 0), value.ty());
                }
                let mut result = [Val::I64(0)];
                function.call(store, values, &mut result)?;
                results.push(to_cell(&result[0]));
            }
            Entry::Batch {
                function,
                buffer,
                memory,
            } => {
                let no_room = || Error::new("the buffer has no room");
                let size: usize = rows.iter().map(|&row| row_bytes(args, row)).sum();
                let asked = size.try_into().map_err(|_| no_room())?;
                let start = buffer.call(&mut *store, asked)? as usize;
                let bytes = memory.data_mut(&mut *store);
                if start == 0 || bytes.len().saturating_sub(start) < size {
                    return Err(no_room());
                }
                let first_result = start + rows.len() * args.len() * CELL_BYTES;
                let own = first_result..first_result + rows.len() * CELL_BYTES;
                bytes[own.clone()].fill(0);
                write_arguments(bytes, start, own.end, args, rows);
                let parameters = (rows.len() as u32, start as u32, own.start as u32);
                function.call(&mut *store, parameters)?;
                let (cells, _) = memory.data(&*store)[own].as_chunks();
                results.extend(cells.iter().copied().map(u64::from_le_bytes));
            }
        }
        Ok(())
    }

    /// What the cells of text results point into.
    pub fn memory<'a>(&self, sandbox: &'a Sandbox) -> &'a [u8] {
        match self {
            Entry::Plain { .. } => &[],
            Entry::Batch { memory, .. } => memory.data(&sandbox.store),
        }
    }
}

fn write_arguments(
    memory: &mut [u8],
    mut cell_at: usize,
    mut text_at: usize,
    args: &[Argument],
    rows: &[usize],
) {
    for &row in rows {
        for arg in args {
            let (cell, text) = (arg.cell(row, text_at), arg.text(row));
            memory[cell_at..][..CELL_BYTES].copy_from_slice(&cell.to_le_bytes());
            memory[text_at..][..text.len()].copy_from_slice(text);
            cell_at += CELL_BYTES;
            text_at += text.len();
        }
    }
}

fn from_cell(cell: u64, ty: ValType) -> Val {
    match ty {
        ValType::I32 => (cell as i32).into(),
        ValType::F32 => (f64::from_bits(cell) as f32).into(),
        ValType::F64 => f64::from_bits(cell).into(),
        _ => cell.cast_signed().into(),
    }
}

fn to_cell(value: &Val) -> u64 {
    match *value {
        Val::I32(value) => i64::from(value).cast_unsigned(),
        Val::I64(value) => value.cast_unsigned(),
        Val::F32(value) => f64::from(value.to_float()).to_bits(),
        Val::F64(value) => value.to_bits(),
        _ => unreachable!("the export's result has been checked to be a number"),
    }
}
