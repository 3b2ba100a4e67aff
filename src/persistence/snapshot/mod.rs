//! Writes snapshots of the store as RDB files: the dump, the base of the AOF, or a full sync.

mod attempts;
mod authorship;
mod saver;

pub use attempts::{Attempts, seconds_since};
pub use authorship::Author;
pub use saver::{Damage, Heading, STREAM_DATABASE, SaveError, Saver};
