//! Decides each fog's cut from measured rates and costs.

mod sample;

pub use sample::{Capacity, FogSample, HalfSample, OpSample, UplinkSample};
