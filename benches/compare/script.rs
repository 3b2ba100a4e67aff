//! A workload of any commands, encoded beforehand and played in a loop.
//!
//! An error or a nil reply fails it, so a row cannot pass by working on keys that are not there.

use anyhow::{Result, ensure};

use crate::load::Workload;
use crate::wire::{self, Reply};

#[derive(Clone)]
pub struct Script {
    requests: Vec<u8>,
    /// Where each request starts, and where the last one ends.
    bounds: Vec<usize>,
    next: usize,
    remaining: usize,
}

impl Script {
    /// Each line holds commands separated by `; `, their words separated by spaces.
    pub fn once(lines: impl IntoIterator<Item = String>) -> Self {
        let (mut requests, mut bounds) = (Vec::new(), vec![0]);
        for line in lines {
            for command in line.split("; ") {
                wire::put_command(&mut requests, command);
                bounds.push(requests.len());
            }
        }
        Self { requests, remaining: bounds.len() - 1, bounds, next: 0 }
    }

    pub fn endless(self) -> Self {
        Self { remaining: usize::MAX, ..self }
    }
}

impl Workload for Script {
    type Ticket = ();

    fn request(&mut self, out: &mut Vec<u8>) -> Option<()> {
        self.remaining = self.remaining.checked_sub(1)?;
        out.extend_from_slice(&self.requests[self.bounds[self.next]..self.bounds[self.next + 1]]);
        self.next = if self.next + 2 == self.bounds.len() { 0 } else { self.next + 1 };
        Some(())
    }

    fn check(&mut self, (): (), reply: Reply<'_>) -> Result<bool> {
        ensure!(!matches!(reply, Reply::Nil), "the server replied nil");
        Ok(true)
    }
}
