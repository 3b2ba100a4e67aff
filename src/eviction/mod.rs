//! Which key `maxmemory` gives up next, and the access data that it goes by.

mod pool;
mod usage;

pub use pool::{Among, Evictor};
pub use usage::Usage;
