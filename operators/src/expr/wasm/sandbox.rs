//! Compiles and starts modules, within limits that are the same on every node.

use wasmi::errors::{LimiterError, MemoryError, TableError};
use wasmi::{
    CompilationMode, Config, CustomFuelCosts, Engine, Error, Instance, Module, ResourceLimiter,
    Store, StoreLimits, StoreLimitsBuilder, TrapCode,
};

use crate::expr::TypeError;

/// For one call. A unit is about one instruction.
pub const CALL_FUEL: u64 = 1_000_000;
const START_FUEL: u64 = 10_000_000;
const MAX_MEMORY_BYTES: usize = 32 << 20;
const MAX_TABLE_ELEMENTS: usize = 100_000;
const MAX_CALL_DEPTH: usize = 1000;
/// Fresh memory is slow to fill, because each page faults.
const BYTES_FOR_FUEL: u32 = 16;

/// Toolchains put a library's constructors here, and not in the start function.
const INITIALIZER: &str = "_initialize";

pub struct Program {
    pub module: Module,
    bytes: usize,
}

impl Program {
    /// An error's message says what the module does wrong, without a subject.
    pub fn new(bytes: &[u8]) -> Result<Program, TypeError> {
        let mut config = Config::default();
        config
            .consume_fuel(true)
            .fuel_cost(CustomFuelCosts {
                bytes_copied_per_fuel: BYTES_FOR_FUEL,
                fuel_per_bytes_translated: 0,
                fuel_per_bytes_validated: 0,
            })
            // Or a row could be the first to meet invalid code.
            .compilation_mode(CompilationMode::Eager)
            .set_max_recursion_depth(MAX_CALL_DEPTH)
            .ignore_custom_sections(true);
        let module = Module::new(&Engine::new(&config), bytes)
            .map_err(|error| TypeError::new(format!("is not valid: {}", one_line(&error))))?;
        if let Some(import) = module.imports().next() {
            let name = format!("{}.{}", import.module(), import.name());
            let message = format!("imports `{}`", name.escape_debug());
            return Err(TypeError::new(message)
                .help("a module can import nothing; build it for wasm32 without WASI"));
        }
        Ok(Program {
            module,
            bytes: bytes.len(),
        })
    }

    pub fn check_start(&self) -> Result<(), TypeError> {
        self.start().map(drop).map_err(|error| {
            let cause = match error.as_trap_code() {
                Some(TrapCode::OutOfFuel) => "it runs out of fuel".to_owned(),
                _ => one_line(&error),
            };
            TypeError::new(format!("cannot start: {cause}")).help(&format!(
                "it may have one memory of {} MiB, one table of {MAX_TABLE_ELEMENTS} elements, \
                 and {START_FUEL} units of fuel to start",
                MAX_MEMORY_BYTES >> 20
            ))
        })
    }

    pub fn start(&self) -> Result<Sandbox, Error> {
        let limits = StoreLimitsBuilder::new()
            .memories(1)
            .memory_size(MAX_MEMORY_BYTES)
            .tables(1)
            .table_elements(MAX_TABLE_ELEMENTS)
            // A module that went on without the memory would answer by what earlier rows had taken.
            .trap_on_grow_failure(true);
        let meter = Meter {
            limits: limits.build(),
            bytes: self.bytes,
        };
        let mut store = Store::new(self.module.engine(), meter);
        store.limiter(|meter| meter);
        store.set_fuel(START_FUEL)?;
        let instance = Instance::new(&mut store, &self.module, &[])?;
        if let Ok(initializer) = instance.get_typed_func::<(), ()>(&store, INITIALIZER) {
            initializer.call(&mut store, ())?;
        }
        let filling = store.data().bytes as u64 / u64::from(BYTES_FOR_FUEL);
        Ok(Sandbox {
            start_fuel: START_FUEL - store.get_fuel()? + filling,
            store,
            instance,
        })
    }
}

/// A started module.
pub struct Sandbox {
    pub store: Store<Meter>,
    pub instance: Instance,
    /// What it took to start, with the filling of its memory counted as fuel.
    pub start_fuel: u64,
}

impl Sandbox {
    /// Gives `work` the fuel of one call, and tells how much it used.
    pub fn metered(
        &mut self,
        work: impl FnOnce(&mut Sandbox) -> Result<(), Error>,
    ) -> (Result<(), Error>, u64) {
        let outcome = self.store.set_fuel(CALL_FUEL).and_then(|()| work(self));
        let left = match &outcome {
            Err(error) if error.as_trap_code() == Some(TrapCode::OutOfFuel) => 0,
            _ => self.store.get_fuel().unwrap_or(0),
        };
        (outcome, CALL_FUEL - left)
    }
}

/// Enforces the limits, and adds up what is allocated: a module need not export its memory.
pub struct Meter {
    limits: StoreLimits,
    bytes: usize,
}

impl ResourceLimiter for Meter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool, LimiterError> {
        let is_allowed = self.limits.memory_growing(current, desired, maximum)?;
        self.bytes = self.bytes.saturating_add(desired - current);
        Ok(is_allowed)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool, LimiterError> {
        self.limits.table_growing(current, desired, maximum)
    }

    fn memory_grow_failed(&mut self, error: &MemoryError) -> Result<(), LimiterError> {
        self.limits.memory_grow_failed(error)
    }

    fn table_grow_failed(&mut self, error: &TableError) -> Result<(), LimiterError> {
        self.limits.table_grow_failed(error)
    }

    fn instances(&self) -> usize {
        self.limits.instances()
    }

    fn tables(&self) -> usize {
        self.limits.tables()
    }

    fn memories(&self) -> usize {
        self.limits.memories()
    }
}

fn one_line(error: &Error) -> String {
    let text = error.to_string();
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
}
