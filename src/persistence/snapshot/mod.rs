//! Writes snapshots of the store as RDB files: the dump, the base of the AOF, or a full sync.

mod attempts;
mod dump_file;
mod output;
mod saver;

pub use attempts::{Attempts, TimeSaving, seconds_since};
pub use dump_file::{DumpFile, DumpHeader};
pub use output::{Destination, Output, Purpose, STREAM_DATABASE};
pub use saver::{Batches, Damage, SaveError, Saver};
