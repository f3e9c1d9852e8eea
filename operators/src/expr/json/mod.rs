//! JSON, which is also the form in which lists and structs are held.
//!
//! A value of the type `JSON` is any valid text. A list or a struct has only one spelling, so that
//! equal values have equal text: it has no spaces, its scalars are as [`write_exact`] and its like
//! spell them, and a struct's fields are in their declared order, without those that are NULL.
//!
//! Nothing here builds a tree, or recurses on a document. Text from a peer may be anything, and
//! then gives NULLs or nonsense, but no panic.

pub(super) mod build;
mod conform;
mod cursor;
pub(super) mod extract;
mod length;
mod path;
pub(super) mod rows;
mod scan;
pub(super) mod values;
mod write;

pub use conform::conform;
pub(crate) use cursor::{Cursor, Piece};
pub use length::value_length;
pub(super) use scan::member;
pub use scan::{items, members, parse, string};
pub use values::{write_exact, write_text};
pub use write::{fits, write_double, write_field, write_list, write_member, write_string};
pub(super) use write::{quote_from, write_item};
