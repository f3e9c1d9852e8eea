//! Topics, through real processes and real clients.

mod day;
mod formats;
mod keys;
mod late;
mod live;
mod overload;
mod planning;
mod site;
