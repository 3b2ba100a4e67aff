//! The swap file: pages, who may use them, and the records written to them.
//!
//! It knows bytes, not data types. It is scratch space: nothing in it outlives the server.

mod allocator;
mod bitmap;
mod codec;
mod device;
mod extent;
mod file;
mod geometry;
mod record;
mod ring;
mod transfer;
mod warmth;
mod write_back;

pub use allocator::{Allocator, Placement};
pub use codec::Codec;
pub use device::{Device, Span};
pub use extent::{Extent, ExtentId, Location, Run, Runs};
pub use file::{OpenError, SwapFile};
pub use geometry::{BLOCK_BYTES, Geometry, HeaderError};
pub use record::{Header, Label, ReadError, Record};
pub use transfer::{Link, PageWriter, Wait, announce_partial_blocks, read_record, read_records};
