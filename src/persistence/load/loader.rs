//! Parses dumps and AOFs on a thread of its own, a bounded way ahead of the engine.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};

use crossbeam_channel::{Receiver, Sender, TryRecvError, unbounded};

use super::big_command::BigCommand;
use super::checkpoint::{IndexStep, read_index};
use super::input::{Input, InputFile, Role};
use crate::alloc;
use crate::filesystem::{Cursor, Files, Handle, folder_of};
use crate::index::IndexError;
use crate::logging::UserData;
use crate::persistence::SavedPosition;
use crate::persistence::aof::{CommandFault, CommandReader, ReadCommand};
use crate::rdb::{self, Item, KeyMetadata, LzfStrings, Omissions};
use crate::resp::OwnedRequest;
use crate::store::RecoveryFault;
use crate::values::{Limits, Value};

const CHUNK_BYTES: usize = 256 << 10;
/// The thread waits while this much is parsed and not yet loaded.
const AHEAD_BYTES: usize = 3 << 20;
pub(super) const READ_BYTES: usize = 128 << 10;

#[derive(Debug, thiserror::Error)]
#[error("cannot load {path:?}: {fault}")]
pub struct LoadFailure {
    pub path: Arc<Path>,
    pub fault: LoadFault,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadFault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Rdb(#[from] rdb::LoadError),
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error(transparent)]
    Recovery(#[from] RecoveryFault),
    #[error("the swap file cannot be synced, or made vm-page-size x vm-pages bytes long: {0}")]
    SwapFile(io::Error),
    #[error("at offset {offset}: {cause}")]
    Syntax { offset: u64, cause: CommandFault },
    #[error("at offset {offset}, in a function library: {cause}")]
    Library { offset: u64, cause: String },
    #[error("at offset {offset}, in key {}: {cause}", UserData(.key))]
    Key { offset: u64, key: Vec<u8>, cause: String },
    #[error("at offset {offset}, in command {command}: {cause}")]
    Command { offset: u64, command: String, cause: String },
}

impl LoadFault {
    /// The cause for [`Self::Key`], if there is no such database among `count`.
    pub fn check_database(database: u64, count: usize) -> Result<(), String> {
        if database < count as u64 {
            return Ok(());
        }
        Err(format!("it is in database {database}, but `databases` is {count}"))
    }
}

pub enum Record {
    Key {
        database: u64,
        key: Vec<u8>,
        /// `None` if the pieces just before make it up.
        value: Option<Value>,
        metadata: KeyMetadata,
    },
    /// Some of a big value.
    Piece(rdb::Piece),
    /// Only while [`Loader::keep_lzf`] asks for them.
    LzfStrings(LzfStrings),
    /// About this many more keys are to come.
    KeyCount(u64),
    /// The source of a function library.
    Library(Vec<u8>),
    /// Never MULTI or EXEC: a transaction's commands come only if it is whole.
    Command(OwnedRequest),
    BigCommand(Box<BigCommand>),
    Index(IndexStep),
    /// Where the commands so far have brought the data.
    Position(SavedPosition),
}

/// Consecutive records of one file, each with its offset.
pub struct Chunk {
    pub path: Arc<Path>,
    pub records: Vec<(u64, Record)>,
    /// The bytes of all files, up to its end.
    pub progress: u64,
    bytes: usize,
}

pub struct Loader {
    chunks: Receiver<Result<Option<Chunk>, LoadFailure>>,
    /// The sizes of chunks that have been loaded.
    loaded: Sender<usize>,
    /// That of the chunk which is being loaded.
    taken_bytes: Option<usize>,
    keeps_lzf: Arc<AtomicBool>,
    pub total_bytes: u64,
}

impl Loader {
    /// The thread ends when this is dropped.
    pub fn start(
        files: &Files,
        parts: Vec<InputFile>,
        limits: Limits,
        skips_unsupported: bool,
        waker: &Waker,
    ) -> Result<Self, LoadFailure> {
        let failure =
            |path: &Path, error: io::Error| LoadFailure { path: path.into(), fault: error.into() };
        let length =
            |part: &InputFile| files.length(&part.path).map_err(|error| failure(&part.path, error));
        let total_bytes = parts.iter().map(length).sum::<Result<_, _>>()?;
        let first = parts.first().map(|part| part.path.clone()).unwrap_or_default();
        let ((output, chunks), (loaded, credits)) = (unbounded(), unbounded());
        let (waker, keeps_lzf) = (waker.clone(), Arc::default());
        let reader = Reader {
            files: files.clone(),
            output,
            credits,
            waker,
            keeps_lzf: Arc::clone(&keeps_lzf),
            limits,
            skips_unsupported,
            ahead: 0,
            earlier_bytes: 0,
        };
        let thread = alloc::spawn("load", || reader.run(parts));
        thread.map_err(|error| failure(&first, error))?;
        Ok(Self { chunks, loaded, taken_bytes: None, keeps_lzf, total_bytes })
    }

    /// Whether strings that are compressed in the file should stay so from now on.
    pub fn keep_lzf(&self, is_wanted: bool) {
        self.keeps_lzf.store(is_wanted, Ordering::Relaxed);
    }

    /// Call when the last chunk has been loaded. `Ready(Ok(None))` once every file has been read to its end and found sound.
    pub fn poll(&mut self) -> Poll<Result<Option<Chunk>, LoadFailure>> {
        if let Some(bytes) = self.taken_bytes.take() {
            let _ = self.loaded.send(bytes);
        }
        match self.chunks.try_recv() {
            Ok(next) => {
                self.taken_bytes = next.iter().flatten().next().map(|chunk| chunk.bytes);
                next.into()
            }
            Err(TryRecvError::Empty) => Poll::Pending,
            Err(TryRecvError::Disconnected) => unreachable!("the thread reports how it ended"),
        }
    }
}

struct Reader {
    files: Files,
    output: Sender<Result<Option<Chunk>, LoadFailure>>,
    credits: Receiver<usize>,
    waker: Waker,
    keeps_lzf: Arc<AtomicBool>,
    limits: Limits,
    skips_unsupported: bool,
    ahead: usize,
    earlier_bytes: u64,
}

impl Reader {
    fn run(mut self, parts: Vec<InputFile>) {
        let outcome = parts.iter().try_for_each(|part| {
            self.read_file(part).map_err(|fault| LoadFailure { path: (*part.path).into(), fault })
        });
        self.send(outcome.map(|()| None));
    }

    fn read_file(&mut self, part: &InputFile) -> Result<(), LoadFault> {
        let path = (*part.path).into();
        let mut chunk = Chunk { path, records: Vec::new(), progress: 0, bytes: 0 };
        let length = if part.role == Role::Index {
            read_index(&self.files.clone(), &part.path, |offset, record, bytes| {
                self.add(&mut chunk, offset, record, bytes)
            })?
        } else {
            self.read_keys_and_commands(part, &mut chunk)?
        };
        self.hand_over(&mut chunk, length)?;
        self.earlier_bytes += length;
        Ok(())
    }

    /// Returns the file's length.
    fn read_keys_and_commands(
        &mut self,
        part: &InputFile,
        chunk: &mut Chunk,
    ) -> Result<u64, LoadFault> {
        let input = part.open(&self.files)?;
        let Input { length, commands_end, .. } = input;
        let file = Arc::clone(&input.file);
        let (offset, rest): (_, Box<dyn Read>) = if input.starts_with_rdb {
            let mut items = rdb::Reader::new(input, length, &self.limits)?
                .spilling_to(folder_of(&part.path))
                .omitting(self.skips_unsupported.then(Omissions::default));
            self.read_keys(&mut items, chunk)?;
            items.take_omissions().warn(&part.path);
            (items.offset(), Box::new(items.into_rest()))
        } else {
            (0, Box::new(input))
        };
        if part.role != Role::Dump {
            let end = commands_end.max(offset);
            let commands = BufReader::with_capacity(READ_BYTES, rest.take(end - offset));
            let mut outcome =
                self.read_commands(CommandReader::new(commands, offset, end), &file, chunk);
            if outcome.is_ok() && end < length {
                outcome = Err(LoadFault::Syntax { offset: end, cause: CommandFault::Torn });
            }
            match outcome {
                Err(LoadFault::Syntax { offset, cause: CommandFault::Torn })
                    if part.role == Role::RepairableAof =>
                {
                    part.cut_torn_tail(&self.files, offset)?;
                }
                outcome => outcome?,
            }
        } else if offset < length {
            tracing::warn!("{} bytes follow the end of {:?}.", length - offset, part.path);
        }
        Ok(length)
    }

    fn read_keys(
        &mut self,
        items: &mut rdb::Reader<Input>,
        chunk: &mut Chunk,
    ) -> Result<(), LoadFault> {
        let mut aside = LzfStrings::default();
        loop {
            let offset = items.offset();
            let keeps_lzf = self.keeps_lzf.load(Ordering::Relaxed);
            let item = items.next_or_set_aside(keeps_lzf.then_some(&mut aside), &mut |piece| {
                let bytes = piece.heap_bytes();
                Ok(self.add(chunk, offset, Record::Piece(piece), bytes)?)
            })?;
            let bytes = aside.heap_bytes();
            if bytes >= CHUNK_BYTES || bytes > 0 && item.is_none() {
                let strings = std::mem::replace(&mut aside, LzfStrings::with_capacity(CHUNK_BYTES));
                self.add(chunk, offset, Record::LzfStrings(strings), bytes)?;
            }
            match item {
                None => return Ok(()),
                Some(Item::Key { db, key, value, metadata }) => {
                    let bytes = key.len() + value.heap_bytes();
                    let record = Record::Key { database: db, key, value: Some(value), metadata };
                    self.add(chunk, offset, record, bytes)?;
                }
                Some(Item::KeyOfPieces { db, key, metadata }) => {
                    self.add(
                        chunk,
                        offset,
                        Record::Key { database: db, key, value: None, metadata },
                        0,
                    )?;
                }
                Some(Item::EmptyKey { db, key }) => {
                    tracing::warn!("Skipping {} in database {db}: it is empty.", UserData(&key));
                }
                Some(Item::FunctionLibrary(source)) => {
                    let bytes = source.len();
                    self.add(chunk, offset, Record::Library(source), bytes)?;
                }
                Some(Item::ResizeHint { keys }) => {
                    self.add(chunk, offset, Record::KeyCount(keys), 0)?
                }
                Some(Item::Aux { .. } | Item::SetAside) => {}
            }
        }
    }

    /// If the file is torn, the error's offset is the end of what is whole.
    fn read_commands(
        &mut self,
        mut commands: CommandReader<impl BufRead>,
        file: &Handle,
        chunk: &mut Chunk,
    ) -> Result<(), LoadFault> {
        let mut transaction_start = None;
        // A transaction's commands are held back while it may yet turn out to be torn.
        let (mut held, mut held_bytes, mut may_be_torn) = (Vec::new(), 0, false);
        loop {
            let fault_at = |offset, cause| match cause {
                // Cutting the file at this offset must leave no half of a transaction.
                CommandFault::Torn | CommandFault::Zeros => {
                    LoadFault::Syntax { offset: transaction_start.unwrap_or(offset), cause }
                }
                cause => LoadFault::Syntax { offset, cause },
            };
            if may_be_torn && held_bytes > AHEAD_BYTES {
                let input =
                    BufReader::with_capacity(READ_BYTES, Cursor::new(file, commands.offset()));
                let mut ahead = commands.fork(input);
                ahead.skip_to_exec().map_err(|cause| fault_at(ahead.start(), cause))?;
                may_be_torn = false;
            }
            if !may_be_torn {
                held_bytes = 0;
                for (offset, record, bytes) in held.drain(..) {
                    self.add(chunk, offset, record, bytes)?;
                }
            }
            let next = commands.next_command();
            let offset = commands.start();
            let Some(command) = next.map_err(|cause| fault_at(offset, cause))? else {
                if transaction_start.is_some() {
                    return Err(fault_at(offset, CommandFault::Torn));
                }
                let position = commands.position.map(Record::Position);
                return Ok(position.map_or(Ok(()), |it| self.add(chunk, offset, it, 0))?);
            };
            match transaction_start {
                None if command.is(b"multi") => {
                    (transaction_start, may_be_torn) = (Some(offset), true);
                }
                Some(_) if command.is(b"exec") => (transaction_start, may_be_torn) = (None, false),
                _ => {
                    let (bytes, record) = match command {
                        ReadCommand::Kept(request) => {
                            (request.heap_bytes(), Record::Command(request))
                        }
                        ReadCommand::Measured(size) => {
                            let command = BigCommand::new(file, offset..commands.offset(), size);
                            // It counts as a whole chunk, so that it is read while the page cache has it.
                            (CHUNK_BYTES, Record::BigCommand(command.into()))
                        }
                    };
                    held_bytes += bytes + size_of::<(u64, Record)>();
                    held.push((offset, record, bytes));
                }
            }
        }
    }

    fn add(
        &mut self,
        chunk: &mut Chunk,
        offset: u64,
        record: Record,
        bytes: usize,
    ) -> io::Result<()> {
        chunk.records.push((offset, record));
        chunk.bytes += bytes + size_of::<(u64, Record)>();
        if chunk.bytes < CHUNK_BYTES { Ok(()) } else { self.hand_over(chunk, offset) }
    }

    /// Fails if the loader has been dropped.
    fn hand_over(&mut self, chunk: &mut Chunk, offset: u64) -> io::Result<()> {
        let (path, records) = (Arc::clone(&chunk.path), std::mem::take(&mut chunk.records));
        let (progress, bytes) = (self.earlier_bytes + offset, std::mem::take(&mut chunk.bytes));
        self.send(Ok(Some(Chunk { path, records, progress, bytes })));
        self.ahead += bytes;
        while self.ahead >= AHEAD_BYTES {
            self.ahead -= self.credits.recv().map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn send(&self, message: Result<Option<Chunk>, LoadFailure>) {
        alloc::publish();
        let _ = self.output.send(message);
        self.waker.wake_by_ref();
    }
}
