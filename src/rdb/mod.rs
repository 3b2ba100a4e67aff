//! Redis's RDB format: the one value codec of the swap file, snapshots, DUMP and replication.
//!
//! We write the oldest [`Version`] that holds the data, and read 1 to 15 and Valkey's 80.
//! Input from outside is checked in full, and
//! no declared length sizes an allocation until the bytes behind it are known to exist.

mod assembly;
mod build;
mod compact;
mod decode;
mod encode;
mod error;
mod expiring_hashes;
mod file_source;
mod format;
mod listpack;
mod long_nodes;
mod long_strings;
mod lzf_strings;
mod outline;
mod payload;
mod reader;
mod sink;
mod skipping;
mod source;
mod stream;
mod templates;
mod window;
mod writer;

pub use assembly::{Assembly, Piece};
pub use decode::{decode_value, decode_value_as};
pub use encode::ValueRef;
pub use error::{LoadError, RdbError, RestoreError, Unsupported};
pub use format::Version;
pub use long_nodes::{NodeItem, visit_strings};
pub use lzf_strings::{LzfString, LzfStrings};
pub use outline::{Outline, PartFormat, Stretch};
pub use payload::{
    dump_libraries, dump_payload, dump_whole, file_of_libraries, restore_libraries, restore_payload,
};
pub use reader::{Item, KeyMetadata, Reader, has_magic};
pub use skipping::Omissions;
pub use stream::{HOLDER_OF_RELEASED, append_entry, append_entry_from};
pub use writer::{Writer, WriterOptions, outline_key};

#[cfg(test)]
mod tests;
