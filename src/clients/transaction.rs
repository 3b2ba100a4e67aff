//! The commands that a client has queued since MULTI.
//!
//! Those of a big transaction wait on disk, as requests, and EXEC parses them again.

use crate::commands::{Args, Flags, Row};
use crate::resp::{OwnedRequest, Reply, Request, Spilled};
use crate::spool::Spool;

/// A transaction grows past this only into spare RAM.
const LONG_BYTES: usize = 1 << 20;

pub(crate) struct Transaction {
    /// The commands that come before those in RAM, and how many they are.
    spilled: Reply,
    spilled_count: usize,
    /// Each row that any of those has.
    spilled_rows: Vec<Row>,
    /// The words of all the commands, end to end.
    words: OwnedRequest,
    /// Each command, and how many words it has.
    commands: Vec<(Row, usize)>,
    is_doomed: bool,
}

impl Transaction {
    pub fn new(spool: &Spool) -> Self {
        Self {
            spilled: Reply::new(Some(spool)),
            spilled_count: 0,
            spilled_rows: Vec::new(),
            words: OwnedRequest::default(),
            commands: Vec::new(),
            is_doomed: false,
        }
    }

    /// For when a command could not be queued, so that none may run.
    pub fn doom(&mut self) {
        self.is_doomed = true;
    }

    pub fn is_doomed(&self) -> bool {
        self.is_doomed
    }

    pub fn push(&mut self, row: Row, request: Request<'_>) {
        if self.is_doomed {
            return;
        }
        let added = OwnedRequest::bytes_for(request.len(), request.iter().map(<[u8]>::len).sum());
        let bytes = self.words.used_bytes() + added;
        if bytes > LONG_BYTES
            && self.spilled.spool().is_some_and(|it| !it.prefers_ram_for(2 * bytes))
        {
            self.spill();
            self.add_spilled(row, request);
        } else {
            request.iter().for_each(|word| self.words.push(word));
            self.commands.push((row, request.len()));
        }
    }

    pub fn spill(&mut self) {
        let words = std::mem::take(&mut self.words);
        for (row, request) in split(&words, &std::mem::take(&mut self.commands)) {
            self.add_spilled(row, request);
        }
        self.spilled.spill();
    }

    /// Takes the commands that come before [`Self::commands`], if there are any.
    pub fn take_spilled(&mut self) -> Option<Spilled> {
        (self.spilled_count > 0).then(|| Spilled::new(self.spilled.take_shared()))
    }

    pub fn spilled_rows(&self) -> &[Row] {
        &self.spilled_rows
    }

    pub fn len(&self) -> usize {
        self.spilled_count + self.commands.len()
    }

    pub fn bytes(&self) -> usize {
        self.spilled.len() + self.words.used_bytes() + size_of_val(&self.commands[..])
    }

    pub fn spilled_bytes(&self) -> usize {
        self.spilled.queued_len()
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.spilled.heap_bytes()
            + self.words.heap_bytes()
            + self.commands.capacity() * size_of::<(Row, usize)>()
    }

    fn add_spilled(&mut self, row: Row, request: Request<'_>) {
        self.spilled.bulks(request.iter());
        self.spilled_count += 1;
        if self.spilled_rows.iter().all(|known| known.index != row.index) {
            self.spilled_rows.push(row);
        }
    }

    /// Those in RAM.
    pub fn commands(&self) -> impl Iterator<Item = (Row, Request<'_>)> {
        split(&self.words, &self.commands)
    }

    /// Those that any of its commands has.
    pub fn flags(&self) -> Flags {
        let rows = self.commands.iter().map(|(row, _)| row).chain(&self.spilled_rows);
        rows.map(|row| row.spec.flags).collect()
    }

    /// Each command in RAM with the database that it will run in, of `count`, starting from
    /// `selected`. That is only a guess if a SELECT has been spilled.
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

fn split<'a>(
    words: &'a OwnedRequest,
    commands: &'a [(Row, usize)],
) -> impl Iterator<Item = (Row, Request<'a>)> {
    let requests = words.borrow().split(commands.iter().map(|&(_, length)| length));
    commands.iter().map(|&(row, _)| row).zip(requests)
}
