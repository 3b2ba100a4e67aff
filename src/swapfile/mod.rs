//! The swap file: pages, who may use them, and the records written to them.
//!
//! It knows bytes, not data types. It is scratch space, unless checkpoints refer to it.

mod allocator;
mod bitmap;
mod codec;
mod device;
mod durable;
mod extent;
mod file;
mod geometry;
mod record;
mod ring;
mod transfer;
mod warmth;
mod write_back;

pub use allocator::{AdoptError, Allocator, GrowError, Placement};
pub use bitmap::PageSet;
pub use codec::Codec;
pub use device::{Device, DurableDevice, Span};
pub use durable::{DurableHeader, Generations};
pub use extent::{Extent, ExtentId, Location, Run, Runs};
pub use file::{OpenError, SwapFile, begin_afresh, lengthen, make_scratch};
pub use geometry::{BLOCK_BYTES, Geometry, HeaderError};
pub use record::{Header, Label, ReadError, Record};
pub use transfer::{Link, PageWriter, Wait, announce_partial_blocks, read_record, read_records};
