//! The policies on exact figures, and the whole scheduler in a closed loop.

mod closed_loop;
mod dear_operators;
mod policies;
mod real_speed;
pub(super) mod rig;
mod slow_links;
