//! Users' functions in WebAssembly. `docs/user-functions.md` has their interface and limits.

mod abi;
mod runner;
mod sandbox;
mod values;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use sha2::{Digest, Sha256};

use self::abi::Convention;
pub(super) use self::runner::Effort;
use self::runner::Runner;
use self::sandbox::Program;
use super::evaluate::Evaluated;
use super::{Expr, Kind, TypeError, common_type};
use crate::Type;
use crate::arrays::valid;

pub struct WasmFunction {
    name: String,
    /// Covers the module's bytes, so state does not outlive a change of them.
    id: String,
    parameters: Vec<Type>,
    result: Type,
    program: Program,
    convention: Convention,
    /// There are as many as threads have called it at once.
    idle: Mutex<Vec<Runner>>,
}

impl WasmFunction {
    /// The function `name` of `module`. It is started once, within the limits, to see that it can be.
    pub fn new(
        name: &str,
        parameters: Vec<Type>,
        result: Type,
        module: &[u8],
    ) -> Result<WasmFunction, TypeError> {
        (parameters.iter().chain([&result])).try_for_each(|&ty| values::check_type(ty))?;
        let refusal = |error: TypeError| TypeError {
            message: format!("the module of `{name}` {}", error.message),
            ..error
        };
        let program = Program::new(module).map_err(refusal)?;
        let convention = Convention::find(&program, name, &parameters, result).map_err(refusal)?;
        program.check_start().map_err(refusal)?;
        let digest = Sha256::digest(module).into_iter();
        let digest: String = digest.map(|byte| format!("{byte:02x}")).collect();
        Ok(WasmFunction {
            name: name.to_owned(),
            id: format!("wasm {digest} {name}"),
            parameters,
            result,
            program,
            convention,
            idle: Mutex::default(),
        })
    }

    pub fn arity(&self) -> usize {
        self.parameters.len()
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    /// A call with [`arity`](Self::arity) arguments. It is never folded, even if they are constants.
    pub fn call(self: &Arc<Self>, args: Vec<Expr>) -> Result<Expr, TypeError> {
        assert_eq!(args.len(), self.arity());
        let convert = |(arg, &ty): (Expr, &Type)| {
            if common_type([&Expr::column(0, ty), &arg]) != Ok(ty) {
                let message = format!("`{}` needs {ty}, but this is {}", self.name, arg.ty);
                return Err(TypeError::new(message).help("convert it with `CAST`"));
            }
            arg.coerce(ty)
        };
        let args = args.into_iter().zip(&self.parameters).map(convert);
        Ok(self.applied_to(args.collect::<Result<_, _>>()?))
    }

    pub(super) fn applied_to(self: &Arc<Self>, args: Vec<Expr>) -> Expr {
        Expr::branch(args, self.result, |args| Kind::Wasm(self.clone(), args))
    }

    /// NULL outside `wanted`, and where an argument is NULL or the module fails.
    pub(super) fn evaluate(
        &self,
        args: &[ArrayRef],
        wanted: &BooleanBuffer,
        effort: &mut Effort,
    ) -> Evaluated {
        let rows = (args.iter()).fold(wanted.clone(), |rows, arg| &rows & &valid(arg));
        let mut runner = self.idle().pop().unwrap_or_default();
        let result = runner.run(self, args, &rows, effort);
        self.idle().push(runner);
        result
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Runner>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PartialEq for WasmFunction {
    fn eq(&self, other: &WasmFunction) -> bool {
        self.id == other.id
    }
}

impl fmt::Debug for WasmFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)
    }
}
