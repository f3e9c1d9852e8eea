//! Topics, through real processes and real clients.

mod formats;
mod live;
mod planning;
mod site;
