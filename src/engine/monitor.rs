//! Shows commands to MONITOR clients, and hides the passwords in any command that is shown.

use std::fmt::Write;

use super::table::Row;
use super::{ClientId, Engine};
use crate::commands::{Family, Flags, Keyword};
use crate::resp::Request;
use crate::words::Quoted;

/// A request's words, without its credentials.
pub(super) fn redacted(row: Row, request: Request<'_>) -> impl Iterator<Item = &[u8]> {
    let follows = move |index: usize, distance: usize| {
        Keyword::new(index.checked_sub(distance).and_then(|at| request.get(at)).unwrap_or_default())
    };
    request.iter().enumerate().map(move |(index, word)| {
        let is_secret = match row.spec.name {
            "auth" => index > 0,
            "hello" => {
                [1, 2].iter().any(|&distance| follows(index, distance).as_bytes() == b"auth")
            }
            "migrate" => {
                [(1, "auth"), (1, "auth2"), (2, "auth2")].iter().any(|&(distance, option)| {
                    follows(index, distance).as_bytes() == option.as_bytes()
                })
            }
            "config|set" => matches!(
                follows(index, 1).as_bytes(),
                b"requirepass"
                    | b"masterauth"
                    | b"masteruser"
                    | b"tls-key-file-pass"
                    | b"tls-client-key-file-pass"
            ),
            _ => false,
        };
        if is_secret { b"(redacted)" } else { word }
    })
}

impl Engine {
    /// A script is shown before the commands that it calls.
    #[cold]
    pub(super) fn invoke_monitored(&mut self, id: ClientId, row: Row, request: Request<'_>) {
        if row.family == Family::Scripting {
            self.show_monitors(id, row, request);
            self.invoke(id, row, request);
        } else {
            self.invoke(id, row, request);
            self.show_monitors(id, row, request);
        }
    }

    fn show_monitors(&mut self, id: ClientId, row: Row, request: Request<'_>) {
        if row.spec.flags.contains(Flags::ADMIN) {
            return;
        }
        let (client, micros) = (&self.clients[id], self.now.unix_micros());
        let origin = match client.peer.address.strip_suffix(":0").filter(|_| client.peer.is_unix) {
            Some(path) => &format!("unix:{path}"),
            None => &client.peer.address,
        };
        let mut line = format!(
            "{}.{:06} [{} {origin}]",
            micros / 1_000_000,
            micros % 1_000_000,
            client.database
        );
        // Writing to a `String` cannot fail.
        redacted(row, request).for_each(|word| _ = write!(line, " {}", Quoted(word)));
        for &monitor in &self.monitors {
            self.clients.push(monitor, &self.config, self.now, |out| out.status(&line));
        }
    }
}
