//! The file that a snapshot is written to: its header, and what becomes of it once it is complete.

use std::io::{self, Write};
use std::path::PathBuf;

use super::DumpFile;
use crate::filesystem::{CacheWindow, FileError, Files, Handle, Temporary, folder_of};
use crate::persistence::SavedPosition;
use crate::persistence::lineage::Mark;
use crate::rdb::{Writer, WriterOptions};

/// The field of a dump that says which database the stream after it has selected.
pub const STREAM_DATABASE: &str = "repl-stream-db";

#[derive(Clone)]
pub enum Purpose {
    /// It replaces the dump.
    Dump {
        file: DumpFile,
        mark: Option<Mark>,
        position: Option<SavedPosition>,
    },
    AofBase,
    /// It replaces no file, is not synced, and has no name once it is complete.
    FullSync {
        stream_database: usize,
        is_for_valkey: bool,
    },
}

/// All that makes up a snapshot's file, besides its keys.
pub struct Destination<'a> {
    pub files: Files,
    /// For a full sync, only its folder matters.
    pub path: PathBuf,
    pub purpose: Purpose,
    pub options: WriterOptions,
    pub libraries: Vec<&'a [u8]>,
    pub unix_ms: i64,
}

impl Destination<'_> {
    /// Writes a file with no keys. That takes no snapshot, so another may be under way.
    pub fn save_without_keys(&self) -> Result<(), FileError> {
        Output::complete(self.begin()?)
    }

    /// Writes all that comes before the keys.
    pub(super) fn begin(&self) -> Result<Writer<Output>, FileError> {
        self.write_header().map_err(FileError::of("write", &self.path))
    }

    /// An empty file.
    pub fn create(&self) -> io::Result<Output> {
        Ok(Output {
            temporary: Temporary::create_in(&self.files, folder_of(&self.path))?,
            path: self.path.clone(),
            purpose: self.purpose.clone(),
            cached: CacheWindow::default(),
        })
    }

    fn write_header(&self) -> io::Result<Writer<Output>> {
        let mut writer = Writer::new(self.create()?, self.options)?;
        match &self.purpose {
            Purpose::Dump { file, mark, position } => {
                file.write_header(&mut writer, *mark, *position)?
            }
            Purpose::AofBase => {}
            Purpose::FullSync { stream_database, .. } => {
                writer.aux(STREAM_DATABASE, stream_database.to_string().as_bytes())?;
            }
        }
        writer.aux("pagedis-ver", env!("CARGO_PKG_VERSION").as_bytes())?;
        writer.aux("ctime", (self.unix_ms / 1000).to_string().as_bytes())?;
        self.libraries.iter().try_for_each(|source| writer.function_library(source))?;
        Ok(writer)
    }
}

/// If it is dropped before [`Self::install`], the file is removed and nothing is replaced.
pub struct Output {
    temporary: Temporary,
    path: PathBuf,
    purpose: Purpose,
    cached: CacheWindow,
}

impl Output {
    pub fn file(&self) -> &Handle {
        self.temporary.file()
    }

    /// Ends the file, and puts it in its place.
    pub fn complete(mut writer: Writer<Self>) -> Result<(), FileError> {
        let path = writer.get_mut().path.clone();
        writer.finish().map_err(FileError::of("write", &path))?.install()
    }

    pub fn install(self) -> Result<(), FileError> {
        let Self { temporary, purpose, path, .. } = self;
        let failed = || FileError::of("write", &path);
        match purpose {
            Purpose::Dump { file, .. } => {
                temporary.file().sync().map_err(failed())?;
                file.install(temporary, &path)
            }
            Purpose::AofBase => temporary.install(&path).map_err(failed()),
            Purpose::FullSync { .. } => Ok(()),
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file().append(bytes)?;
        // This starts the disk on what has been written, so the final sync has little left to do.
        if let Some(written) = self.cached.advance(count)
            && !matches!(self.purpose, Purpose::FullSync { .. })
        {
            self.file().drop_cached(written);
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
