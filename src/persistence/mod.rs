//! What outlives the server: dumps and the append-only file, and the threads that write and read
//! them. When to do so is the engine's business.

mod commands;
mod files;
mod folder;
mod loader;
mod log;
mod manifest;
mod saver;

pub use files::{FileError, remove_stale_temporaries};
pub use folder::{Folder, FolderError, Rewrite};
pub use loader::{Chunk, LoadFailure, LoadFault, Loader, Part, Record, Role};
pub use log::{Log, LogError};
pub use saver::{Damage, SaveError, Saver};
