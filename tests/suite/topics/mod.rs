//! Topics, through real processes and real clients.

mod live;
mod planning;
