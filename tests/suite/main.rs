//! Tests of the product from outside, in one binary because linking is slow.

mod cases;
mod inputs;
mod sql;
mod support;
