//! The Redis protocol: requests in, replies out.

mod inbox;
mod reply;
mod request;

pub use inbox::{Inbox, ProtocolError, RequestLimits};
pub use reply::{Mark, Protocol, Reply};
pub use request::{OwnedRequest, Request};
