//! The signals that stop the server, and those that must not.

use std::io;
use std::task::{Context, Poll};

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::config::{Config, ShutdownOption};

pub(super) struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        // Once caught, these never end the process: a write past the size limit just fails.
        for ignored in [SignalKind::from_raw(libc::SIGXFSZ), SignalKind::hangup()] {
            drop(signal(ignored)?);
        }
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    /// If a signal has come, the options with which it asks for a shutdown.
    pub fn take(&mut self, cx: &mut Context<'_>, config: &Config) -> Option<Vec<ShutdownOption>> {
        for (signal, name, options) in [
            (&mut self.terminate, "SIGTERM", &config.shutdown_on_sigterm),
            (&mut self.interrupt, "SIGINT", &config.shutdown_on_sigint),
        ] {
            if let Poll::Ready(Some(())) = signal.poll_recv(cx) {
                tracing::info!("Received {name}.");
                return Some(options.clone());
            }
        }
        None
    }
}
