//! Tests of the product from outside, in one binary because linking is slow.

mod batch_size;
mod cases;
mod formats;
mod budget;
mod cases;
mod crashes;
mod inputs;
mod sql;
mod layering;
mod support;
mod tiers;
