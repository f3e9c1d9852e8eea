//! Topics, through real processes and real clients.

mod formats;
mod late;
mod live;
mod planning;
mod site;
