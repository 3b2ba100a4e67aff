//! The commands that a client has queued since MULTI.

use crate::commands::{Args, Flags, Row};
use crate::resp::{OwnedRequest, Request};

#[derive(Default)]
pub(crate) struct Transaction {
    /// The words of all the commands, end to end.
    words: OwnedRequest,
    /// Each command, and how many words it has.
    commands: Vec<(Row, usize)>,
    is_doomed: bool,
}

impl Transaction {
    /// For when a command could not be queued, so that none may run.
    pub fn doom(&mut self) {
        self.is_doomed = true;
    }

    pub fn is_doomed(&self) -> bool {
        self.is_doomed
    }

    pub fn push(&mut self, row: Row, request: Request<'_>) {
        if !self.is_doomed {
            request.iter().for_each(|word| self.words.push(word));
            self.commands.push((row, request.len()));
        }
    }

    pub fn len(&self) -> usize {
        self.commands.len()
    }

    pub fn bytes(&self) -> usize {
        self.words.used_bytes() + size_of_val(&self.commands[..])
    }

    pub fn heap_bytes(&self) -> usize {
        self.words.heap_bytes() + self.commands.capacity() * size_of::<(Row, usize)>()
    }

    pub fn commands(&self) -> impl Iterator<Item = (Row, Request<'_>)> {
        self.commands.iter().scan(self.words.borrow(), |rest, &(row, length)| {
            Some((row, std::mem::replace(rest, rest.skip(length)).take(length)))
        })
    }

    /// Those that any of its commands has.
    pub fn flags(&self) -> Flags {
        self.commands.iter().map(|(row, _)| row.spec.flags).collect()
    }

    /// Each command with the database that it will run in, of `count`, starting from `selected`.
    pub fn by_database(
        &self,
        selected: usize,
        count: usize,
    ) -> impl Iterator<Item = (usize, Row, Request<'_>)> {
        self.commands().scan(selected, move |selected, (row, request)| {
            if row.has(Flags::SELECTS) {
                let wanted = Args::new(row.spec.name, request.skip(1)).database().ok();
                *selected = wanted.filter(|&wanted| wanted < count).unwrap_or(*selected);
            }
            Some((*selected, row, request))
        })
    }
}
