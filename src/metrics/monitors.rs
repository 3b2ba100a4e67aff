//! Shows commands to MONITOR clients.

use std::collections::BTreeSet;
use std::fmt;

use crate::clients::{ClientId, Clients};
use crate::clock::Now;
use crate::commands::{Flags, Row};
use crate::config::Config;
use crate::resp::Request;
use crate::words::Quoted;

#[derive(Default)]
pub struct Monitors(BTreeSet<ClientId>);

impl Monitors {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether it is new.
    pub fn add(&mut self, id: ClientId) -> bool {
        self.0.insert(id)
    }

    pub fn remove(&mut self, id: ClientId) {
        self.0.remove(&id);
    }

    pub fn show(
        &self,
        id: ClientId,
        row: Row,
        request: Request<'_>,
        clients: &mut Clients,
        config: &Config,
        now: Now,
    ) {
        if row.spec.flags.contains(Flags::ADMIN) {
            return;
        }
        let client = &clients[id];
        let micros = now.unix_micros();
        let origin = match client.peer.address.strip_suffix(":0").filter(|_| client.peer.is_unix) {
            Some(path) => &format!("unix:{path}"),
            None => &client.peer.address,
        };
        let (seconds, database) = (micros / 1_000_000, client.database);
        let heading = format!("{seconds}.{:06} [{database} {origin}]", micros % 1_000_000);
        // Quoting can make a request four times as long, so the line goes straight to the output.
        let line = fmt::from_fn(|out| {
            out.write_str(&heading)?;
            row.redacted(request).try_for_each(|word| write!(out, " {}", Quoted(word)))
        });
        let size = request.iter().map(<[u8]>::len).sum();
        clients.push_to_all(&self.0, size, config, now, |out| out.status(&line));
    }
}
