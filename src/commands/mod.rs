//! The commands that work on data, a file for each family.
//!
//! A command is one row of its family's table and one plain function. A handler knows nothing of
//! swapping or clients: dispatch has checked its arity and loaded the values that its row names.
//! It checks all its arguments and looks up all its keys before it changes anything. A part of a
//! big value that is not in RAM makes it fail like any other fault, and it is then run again.

mod access;
mod args;
mod bitfield;
mod bits;
mod blocking;
mod categories;
mod collections;
mod conditions;
mod context;
mod copies;
mod error;
mod expiry;
mod field_expiry;
mod geo;
mod hashes;
mod hyperloglog;
mod increx;
mod keys;
mod lcs;
mod lending;
mod list_pops;
mod listing;
mod lists;
pub mod long_elements;
mod migrate;
mod object;
mod operands;
mod quoting;
mod random;
mod ranges;
mod reach;
mod scan;
mod set_algebra;
mod sets;
mod sort;
mod sort_order;
mod sorted_sets;
mod spec;
mod streams;
mod strings;
mod table;
mod tracking_error;
pub mod usage;

pub use access::{Access, Channels};
pub use args::{Args, Keyword};
pub use categories::Categories;
pub use context::{Block, Context, Effects, LONGEST_NAME_WITH_VM};
pub use error::{CommandError, CommandResult};
pub use listing::DeferredReply;
pub use reach::Reach;
pub use spec::{Arity, Command, Family, Flags, KeySpec, Needs, Positions, Spec};
pub use table::{CommandTable, RenameError, Row};
pub use tracking_error::TrackingError;

pub type Handler = fn(&mut Context<'_>, &mut Args<'_>) -> CommandResult;

pub const FAMILIES: &[(Family, &[Command<Handler>])] = &[
    (Family::String, strings::COMMANDS),
    (Family::String, conditions::COMMANDS),
    (Family::String, increx::COMMANDS),
    (Family::String, lcs::COMMANDS),
    (Family::Bitmap, bits::COMMANDS),
    (Family::Bitmap, bitfield::COMMANDS),
    (Family::HyperLogLog, hyperloglog::COMMANDS),
    (Family::Generic, copies::COMMANDS),
    (Family::Generic, migrate::COMMANDS),
    (Family::Generic, keys::COMMANDS),
    (Family::Generic, object::COMMANDS),
    (Family::Generic, expiry::COMMANDS),
    (Family::Generic, sort::COMMANDS),
    (Family::List, lists::COMMANDS),
    (Family::List, list_pops::COMMANDS),
    (Family::Hash, hashes::COMMANDS),
    (Family::Hash, field_expiry::COMMANDS),
    (Family::Set, sets::COMMANDS),
    (Family::Set, set_algebra::COMMANDS),
    (Family::SortedSet, sorted_sets::COMMANDS),
    (Family::Geo, geo::COMMANDS),
    (Family::Stream, streams::COMMANDS),
];
