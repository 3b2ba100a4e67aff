//! Loads the index of a checkpoint: first its references, and then the values that it holds itself.

use std::io::BufReader;

use super::loader::{LoadFault, Record};
use crate::filesystem::{Access, Cursor, Files};
use crate::index::{Frame, FrameKind, Header, IndexError, Reader};
use crate::persistence::checkpoint::DurableFile;
use crate::store::{Recovery, Store};

pub enum IndexStep {
    Frame(Frame),
    /// The whole file has been checked, and all its references have come.
    EndOfReferences,
    End,
}

/// Shows `emit` each record, with its offset and size. Returns the file's length.
pub(super) fn read_index(
    files: &Files,
    path: &std::path::Path,
    mut emit: impl FnMut(u64, Record, usize) -> std::io::Result<()>,
) -> Result<u64, IndexError> {
    let file = files.open(path, Access::Read)?;
    let length = file.length()?;
    let mut reader = Reader::new(BufReader::new(Cursor::new(&file, 0)), length)?;
    let mut frames_of_values = Vec::new();
    while let Some(frame) = reader.next_frame()? {
        let (offset, bytes) = (frame.offset, frame.contents.len());
        match frame.kind {
            FrameKind::Values => frames_of_values.push(offset),
            FrameKind::Library => emit(offset, Record::Library(frame.contents), bytes)?,
            _ => emit(offset, Record::Index(IndexStep::Frame(frame)), bytes)?,
        }
    }
    emit(length, Record::Index(IndexStep::EndOfReferences), 0)?;
    for offset in frames_of_values {
        let frame = Frame::read(Cursor::new(&file, offset), offset, length)?;
        let bytes = frame.contents.len();
        emit(length, Record::Index(IndexStep::Frame(frame)), bytes)?;
    }
    emit(length, Record::Index(IndexStep::End), 0)?;
    file.drop_cached(0..length);
    Ok(length)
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
            IndexStep::EndOfReferences => {
                self.swap_file.resume(&self.header).map_err(LoadFault::SwapFile)?;
                store.finish_references();
            }
            IndexStep::End => store.finish_recovery(&mut self.recovery)?,
        }
        Ok(())
    }
}
