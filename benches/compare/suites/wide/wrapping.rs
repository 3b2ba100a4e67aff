//! Sends each of a workload's commands from a script or in a transaction.

use anyhow::{Context, Result, ensure};

use crate::load::Workload;
use crate::server::Server;
use crate::wire::{self, Reply};

/// Its key is that of the command, and its arguments are the command's name and other words.
const SCRIPT: &str = "return(redis.call(ARGV[1],KEYS[1],unpack(ARGV,2)))";

pub struct InScript<W> {
    work: W,
    sha: String,
    command: Vec<u8>,
}

impl<W> InScript<W> {
    pub fn new(server: &Server, work: W) -> Result<Self> {
        let sha = server.client()?.run(&format!("SCRIPT LOAD {SCRIPT}"))?;
        Ok(Self { work, sha, command: Vec::new() })
    }
}

impl<W: Workload> Workload for InScript<W> {
    type Ticket = W::Ticket;

    fn request(&mut self, out: &mut Vec<u8>) -> Option<W::Ticket> {
        self.command.clear();
        let ticket = self.work.request(&mut self.command)?;
        let words = Reply::Array(&self.command).leaves().filter_map(Reply::text);
        let (name, key) = (words.clone().next()?, words.clone().nth(1)?);
        wire::put_word_count(out, 3 + words.clone().count());
        let call = [b"EVALSHA", self.sha.as_bytes(), b"1", key, name];
        call.into_iter().chain(words.skip(2)).for_each(|word| wire::put_word(out, word, b""));
        Some(ticket)
    }

    fn check(&mut self, ticket: W::Ticket, reply: Reply<'_>) -> Result<bool> {
        self.work.check(ticket, reply)
    }
}

pub struct InTransaction<W: Workload> {
    work: W,
    next: Step<W::Ticket>,
}

pub enum Step<Ticket> {
    Multi,
    Command,
    Exec(Ticket),
}

impl<W: Workload> InTransaction<W> {
    /// A batch must hold whole transactions, so its depth is a multiple of this.
    pub const REQUESTS: usize = 3;

    pub fn new(work: W) -> Self {
        Self { work, next: Step::Multi }
    }
}

impl<W: Workload> Workload for InTransaction<W> {
    type Ticket = Step<W::Ticket>;

    fn request(&mut self, out: &mut Vec<u8>) -> Option<Self::Ticket> {
        let next = match self.next {
            Step::Multi => {
                wire::put_command(out, "MULTI");
                Step::Command
            }
            Step::Command => Step::Exec(self.work.request(out)?),
            Step::Exec(_) => {
                wire::put_command(out, "EXEC");
                Step::Multi
            }
        };
        Some(std::mem::replace(&mut self.next, next))
    }

    /// Only EXEC counts as served.
    fn check(&mut self, step: Self::Ticket, reply: Reply<'_>) -> Result<bool> {
        let expected: &[u8] = match step {
            Step::Multi => b"OK",
            Step::Command => b"QUEUED",
            Step::Exec(ticket) => {
                return self
                    .work
                    .check(ticket, reply.leaves().next().context("EXEC gave nothing")?);
            }
        };
        ensure!(reply.text() == Some(expected), "a wrong reply before EXEC");
        Ok(false)
    }
}
