//! String keys on one server, with a ledger of their versions against which every read is checked.
//!
//! Writes on different connections may be applied in any order, so those that overlap in time
//! carry the same version. A read must then give a version no older than the one acknowledged
//! before it was sent, and no newer than the last one sent.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;

use crate::load::{Load, Outcome, Workload};
use crate::popularity::{Popularity, Zipf};
use crate::server::Server;
use crate::values::{Values, key_name};
use crate::wire::{self, Protocol, Reply};

pub const MGET_KEYS: usize = 16;

pub struct Dataset<'a> {
    /// Whether writes give their key an expiry, too far off to be reached.
    pub expires: bool,
    keys: Range<u32>,
    values: &'a Values,
    protocol: Protocol,
    ledger: Vec<Versions>,
    /// Goes on from row to row, so that no row replays the keys that another left in a cache.
    rng: Rng,
}

#[derive(Clone, Copy, Default)]
struct Versions {
    sent: u16,
    acknowledged: u16,
    writes_in_flight: u16,
}

#[derive(Clone, Copy)]
pub enum Access {
    Read(u32),
    Write(u32),
}

/// The accesses of an iterator, made and checked.
pub struct Traffic<'d, 'a, I> {
    dataset: &'d mut Dataset<'a>,
    accesses: I,
}

impl<'a> Dataset<'a> {
    pub fn new(server: &Server, keys: Range<u32>, values: &'a Values) -> Self {
        let ledger = vec![Versions::default(); keys.len()];
        let protocol = server.contender.protocol();
        Self { expires: false, keys, values, protocol, ledger, rng: Rng::with_seed(2) }
    }

    /// Writes every key once.
    pub fn fill(&mut self, server: &Server) -> Result<Outcome> {
        let load = match self.protocol {
            Protocol::Resp => Load::pipelined(16),
            // Extstore drops data unless it is held to about 30,000 writes a second.
            Protocol::Memcached => Load { pause: Duration::from_millis(2), ..Load::ordered(64) },
        };
        load.run(server, &mut self.traffic(self.keys.clone().map(Access::Write)))
    }

    /// Reads back a few thousand keys from all over the range.
    pub fn verify_sample(&mut self, server: &Server) -> Result<()> {
        let sample = self.keys.clone().step_by(self.keys.len().div_ceil(5000));
        Load::pipelined(16).run(server, &mut self.traffic(sample.map(Access::Read))).map(drop)
    }

    /// Endless random reads and writes.
    pub fn mix(&mut self, popularity: Popularity, write_percent: u32) -> impl Workload + Send {
        let (first, count, mut rng) = (self.keys.start, self.keys.len() as u32, self.rng.fork());
        let zipf = matches!(popularity, Popularity::Zipf).then(|| Zipf::new(count));
        self.traffic(std::iter::repeat_with(move || {
            let offset = match &zipf {
                Some(zipf) => zipf.pick(&mut rng),
                None => rng.u32(..count),
            };
            let access = if rng.u32(..100) < write_percent { Access::Write } else { Access::Read };
            access(first + offset)
        }))
    }

    /// Endless MGETs of random keys.
    pub fn mgets(&mut self) -> impl Workload {
        Mgets(self)
    }

    pub fn traffic<I: Iterator<Item = Access>>(&mut self, accesses: I) -> Traffic<'_, 'a, I> {
        Traffic { dataset: self, accesses }
    }

    /// Judges a reply as [`Workload::check`] does.
    fn check(&mut self, access: Access, oldest: u16, reply: Reply<'_>) -> Result<bool> {
        match (access, reply) {
            // From a script, Kvrocks gives a status as a string.
            (Access::Write(key), Reply::Line(b"OK") | Reply::Bulk(b"OK")) => {
                let versions = self.versions(key);
                versions.acknowledged = versions.sent;
                versions.writes_in_flight -= 1;
            }
            (Access::Read(key), Reply::Bulk(value)) => {
                let Some(version) = self.values.version_of(key, value) else {
                    bail!("key {key:#x} has wrong bytes");
                };
                let newest = self.versions(key).sent;
                let is_current = version.wrapping_sub(oldest) <= newest.wrapping_sub(oldest);
                ensure!(is_current, "key {key:#x} has version {version}, not {oldest} to {newest}");
            }
            (Access::Read(_), Reply::Nil) if self.protocol == Protocol::Memcached => {
                return Ok(false);
            }
            (Access::Read(key), Reply::Nil) => bail!("key {key:#x} is missing"),
            (Access::Read(key) | Access::Write(key), _) => bail!("wrong reply for key {key:#x}"),
        }
        Ok(true)
    }

    fn versions(&mut self, key: u32) -> &mut Versions {
        &mut self.ledger[(key - self.keys.start) as usize]
    }
}

impl<I: Iterator<Item = Access>> Workload for Traffic<'_, '_, I> {
    /// The access, and the version that had been acknowledged when it was sent.
    type Ticket = (Access, u16);

    fn request(&mut self, out: &mut Vec<u8>) -> Option<Self::Ticket> {
        let access @ (Access::Read(key) | Access::Write(key)) = self.accesses.next()?;
        let Dataset { expires, protocol, values, .. } = *self.dataset;
        let versions = self.dataset.versions(key);
        if let Access::Write(_) = access {
            versions.sent = versions.sent.wrapping_add(u16::from(versions.writes_in_flight == 0));
            versions.writes_in_flight += 1;
            let (stamp, body) = values.get(key, versions.sent);
            if expires {
                wire::put_setex(out, &key_name(key), &stamp, body);
            } else {
                protocol.put_set(out, &key_name(key), &stamp, body);
            }
        } else {
            protocol.put_get(out, &key_name(key));
        }
        Some((access, versions.acknowledged))
    }

    fn check(&mut self, (access, oldest): Self::Ticket, reply: Reply<'_>) -> Result<bool> {
        self.dataset.check(access, oldest, reply)
    }
}

struct Mgets<'d, 'a>(&'d mut Dataset<'a>);

impl Workload for Mgets<'_, '_> {
    /// Each key, and the version that had been acknowledged when it was sent.
    type Ticket = [(u32, u16); MGET_KEYS];

    fn request(&mut self, out: &mut Vec<u8>) -> Option<Self::Ticket> {
        wire::put_word_count(out, 1 + MGET_KEYS);
        wire::put_word(out, b"MGET", b"");
        Some(std::array::from_fn(|_| {
            let key = self.0.rng.u32(self.0.keys.clone());
            wire::put_word(out, &key_name(key), b"");
            (key, self.0.versions(key).acknowledged)
        }))
    }

    fn check(&mut self, keys: Self::Ticket, reply: Reply<'_>) -> Result<bool> {
        let mut values = reply.leaves();
        for (key, oldest) in keys {
            self.0.check(Access::Read(key), oldest, values.next().unwrap_or(Reply::Nil))?;
        }
        ensure!(values.next().is_none(), "MGET gave too many values");
        Ok(true)
    }
}
