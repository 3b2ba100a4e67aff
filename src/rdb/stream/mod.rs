//! Streams, in each layout that Redis has had and in the one that older swap files have.
//!
//! ```text
//! stream    nodes | length | last ID | first ID, highest deleted ID, entries added (7.0)
//!           | groups | idempotent producers (8.6)
//! group     name | last ID | entries read (7.0) | pending entries | consumers | released IDs (8.8)
//! consumer  name | seen time | active time (7.2) | its pending IDs
//! ```

mod activity;
mod assembly;
mod long_entries;
mod node;
mod read;
mod write;

pub use activity::{ACTIVE_TIMES, put_active_times, restore_active_times};
pub use assembly::{HOLDER_OF_RELEASED, StreamAssembly, StreamPiece};
pub use long_entries::{append_entry, append_entry_from, load_long_node, put_long_node};
pub use read::read_stream;
pub use write::{put_node, put_pending_entries, put_pending_ids, put_stream};

/// In the order in which they came, each with all that those before it have.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layout {
    Redis5,
    /// The newest that the version we write allows.
    Redis70,
    Redis72,
    /// Like 7.2's, but with our chunks as they are in place of listpacks. Only records under an index of
    /// version 1 or 2 have it, and it is never accepted from outside.
    Swap,
    Redis86,
    Redis88,
}

impl Layout {
    pub fn of_type(value_type: u8) -> Option<Self> {
        Some(match value_type {
            15 => Self::Redis5,
            super::format::value_type::STREAM => Self::Redis70,
            21 => Self::Redis72,
            26 => Self::Redis86,
            27 => Self::Redis88,
            _ => return None,
        })
    }
}

/// Stands for a time or a count that is not known.
const UNKNOWN: i64 = -1;
