//! What befalls a real fleet. Each test runs with default flags, and ends with DuckDB's answer over all rows.

mod clocks;
mod outages;
mod real_time;
mod replays;
mod trials;
