//! Loads the index of a checkpoint: first its references, and then the values that it holds itself.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use super::loader::{LoadFault, READ_BYTES, Record};
use crate::filesystem::{Access, Cursor, Files, Handle};
use crate::index::{self, Frame, FrameKind, Head, Header, IndexError, Reader};
use crate::keyspace::PARTS_DATABASE;
use crate::persistence::checkpoint::DurableFile;
use crate::store::{Recovery, Store};

/// A longer frame of values is read this much at a time.
const WINDOW_BYTES: u64 = 2 << 20;

pub enum IndexStep {
    Frame(Frame),
    /// A part that is longer than the window, as in version 1, and where the file has its payload.
    LongPart {
        key: Vec<u8>,
        file: Handle,
        payload: Range<u64>,
    },
    /// The whole file has been checked, and all its references have come.
    EndOfReferences,
    End,
}

/// Shows `emit` each record, with its offset and size. Returns the file's length.
pub(super) fn read_index(
    files: &Files,
    path: &std::path::Path,
    mut emit: impl FnMut(u64, Record, usize) -> io::Result<()>,
) -> Result<u64, IndexError> {
    let file = files.open(path, Access::Read)?;
    let length = file.length()?;
    let mut reader = Reader::new(BufReader::new(Cursor::new(&file, 0)), length)?;
    let mut frames_of_values = Vec::new();
    while let Some(head) = reader.next_head()? {
        if head.kind == FrameKind::Values {
            reader.skip(head)?;
            frames_of_values.push(head);
            continue;
        }
        let frame = reader.read(head)?;
        let bytes = frame.contents.len();
        match frame.kind {
            FrameKind::Library => emit(head.offset, Record::Library(frame.contents), bytes)?,
            _ => emit(head.offset, Record::Index(IndexStep::Frame(frame)), bytes)?,
        }
    }
    emit(length, Record::Index(IndexStep::EndOfReferences), 0)?;
    for head in frames_of_values {
        read_values(&file, head, |step, bytes| emit(length, Record::Index(step), bytes))?;
    }
    emit(length, Record::Index(IndexStep::End), 0)?;
    file.drop_cached(0..length);
    Ok(length)
}

/// Reads a frame that has been checked already. Shows `emit` each step, with its size.
fn read_values(
    file: &Handle,
    head: Head,
    mut emit: impl FnMut(IndexStep, usize) -> io::Result<()>,
) -> Result<(), IndexError> {
    let (Range { mut start, end }, mut window) = (head.contents(), WINDOW_BYTES);
    if end - start <= window {
        let frame = head.read_frame(Cursor::new(file, start))?;
        return Ok(emit(IndexStep::Frame(frame), (end - start) as usize)?);
    }
    while start < end {
        let mut contents = vec![0; window.min(end - start) as usize];
        Cursor::new(file, start).read_exact(&mut contents)?;
        let (mut rest, mut whole) = (&contents[..], 0);
        while index::Record::take(&mut rest).is_some() {
            whole = contents.len() - rest.len();
        }
        let mut rest = &contents[..];
        if whole > 0 {
            contents.truncate(whole);
            emit(
                IndexStep::Frame(Frame { kind: head.kind, offset: head.offset, contents }),
                whole,
            )?;
            (start, window) = (start + whole as u64, WINDOW_BYTES);
        } else if let Some((record, length)) = index::Record::take_head(&mut rest)
            && record.database == PARTS_DATABASE
            && let payload_start = start + (contents.len() - rest.len()) as u64
            && length as u64 <= end - payload_start
        {
            start = payload_start + length as u64;
            let (key, file, payload) =
                (record.key.to_vec(), Arc::clone(file), payload_start..start);
            emit(IndexStep::LongPart { key, file, payload }, READ_BYTES)?;
        } else if window < end - start {
            window *= 2;
        } else {
            return Err(head.damage("a record is malformed"));
        }
    }
    Ok(())
}

/// The main thread's part.
pub struct IndexLoad {
    header: Header,
    swap_file: DurableFile,
    recovery: Recovery,
}

impl IndexLoad {
    pub fn begin(store: &mut Store, header: Header, swap_file: DurableFile) -> Self {
        Self { recovery: store.begin_recovery(header.clone()), header, swap_file }
    }

    pub(super) fn keys(&self) -> u64 {
        self.recovery.keys
    }

    pub(super) fn apply(&mut self, store: &mut Store, step: IndexStep) -> Result<(), LoadFault> {
        match step {
            IndexStep::Frame(frame) => store.recover_frame(&mut self.recovery, &frame)?,
            IndexStep::LongPart { key, file, payload } => {
                let length = payload.end - payload.start;
                store.recover_long_part(&key, length as usize, || {
                    BufReader::with_capacity(READ_BYTES, Cursor::new(&file, payload.start))
                        .take(length)
                })?;
            }
            IndexStep::EndOfReferences => {
                self.swap_file.resume(&self.header).map_err(LoadFault::SwapFile)?;
                store.finish_references();
            }
            IndexStep::End => store.finish_recovery(&mut self.recovery)?,
        }
        Ok(())
    }
}
