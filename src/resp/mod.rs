//! The Redis protocol: requests in, replies out.

mod batch;
mod framing;
mod inbox;
mod replacements;
mod reply;
mod request;
mod spilled;

pub use batch::{Batch, BatchSize, BatchWriter};
pub use framing::{ProtocolError, RequestLimits};
pub use inbox::Inbox;
pub use replacements::Replacements;
pub use reply::{Mark, Protocol, Reply};
pub use request::{OwnedRequest, Request};
pub use spilled::{InputError, Spilled};
