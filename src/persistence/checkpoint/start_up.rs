//! Matches the swap file with the AOF at start-up. If they do not belong together, nothing changes.

use std::io;
use std::path::{Path, PathBuf};

use super::DurableFile;
use crate::config::Config;
use crate::filesystem::{Access, Cursor, Files};
use crate::index::{Header, IndexError, Reader};
use crate::persistence::{Context, Persistence, PersistenceError};
use crate::swapfile::{self, DurableDevice, DurableHeader, HeaderError};
use crate::values;
use crate::vm::Disk;

const RESTORE_OR_GIVE_UP: &str = "Point vm-swap-file at the file that was written with this AOF. \
    If that is lost, move the AOF's files and any swap file away, and start from a dump or from a primary";

#[derive(Debug, thiserror::Error)]
pub enum CheckpointError {
    #[error("vm-checkpoints needs `{0} yes`")]
    Needs(&'static str),
    #[error(
        "the AOF's base is a checkpoint, whose values are in the swap file. Start with `vm-enabled \
         yes`. With `vm-checkpoints no`, that rewrites the AOF so that it needs no swap file"
    )]
    VmIsOff,
    #[error("cannot use the swap file {0:?}: {1}")]
    SwapFile(PathBuf, Mismatch),
    #[error("this process already orders hashes and sets by another key than the checkpoint's")]
    HashKey,
}

#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("it is missing or empty, and the AOF's checkpoint refers to it. {RESTORE_OR_GIVE_UP}")]
    Missing,
    #[error("it is not the one that the AOF's checkpoint refers to. {RESTORE_OR_GIVE_UP}")]
    Foreign,
    #[error("it has been cut to {0} bytes, so values may be missing. {RESTORE_OR_GIVE_UP}")]
    Truncated(u64),
    #[error(
        "it is newer than the AOF, whose values may have been overwritten. A copy of the AOF is no \
         backup. Put the latest AOF back, or move both away and start from a dump"
    )]
    Newer,
    #[error(
        "it is an older copy, which lacks values of the AOF's checkpoint. {RESTORE_OR_GIVE_UP}"
    )]
    Older,
    #[error("its header is damaged. {RESTORE_OR_GIVE_UP}")]
    Damaged,
    #[error("a later version of pagedis wrote it; run that version")]
    OtherVersion,
    #[error(
        "it has pages of {0} bytes. Set vm-page-size to that. To change it, first turn \
         vm-checkpoints off, and wait for the AOF to be rewritten"
    )]
    PageSize(u64),
    #[error(
        "it holds the values of a checkpoint, but no AOF in dir refers to it. Set dir and \
         appenddirname to where that AOF is. If its data is not wanted, remove the swap file"
    )]
    Unclaimed,
    #[error("it cannot be synced, so it cannot hold checkpoints")]
    NotDurable,
    #[error("it cannot be made {0} bytes long (vm-page-size x vm-pages): {1}")]
    Resize(u64, io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn read_header(files: &Files, path: &Path) -> Result<Header, IndexError> {
    let file = files.open(path, Access::Read)?;
    Ok(Reader::new(Cursor::new(&file, 0), file.length()?)?.header)
}

impl Persistence {
    pub(in crate::persistence) fn check_directives(config: &Config) -> Result<(), CheckpointError> {
        match config.vm_checkpoints {
            true if !config.vm_enabled => Err(CheckpointError::Needs("vm-enabled")),
            true if !config.appendonly => Err(CheckpointError::Needs("appendonly")),
            _ => Ok(()),
        }
    }

    /// Takes the swap file as it is, for the checkpoint that is about to be loaded.
    pub(in crate::persistence) fn reopen_swap_file(
        &mut self,
        cx: &mut Context<'_>,
        index: &Header,
    ) -> Result<DurableFile, PersistenceError> {
        let space = cx.store.space_mut().ok_or(CheckpointError::VmIsOff)?;
        let header = matching_header(space.disk(), index).map_err(|it| failure(cx.config, it))?;
        if !values::adopt_hash_key(index.hash_key) {
            return Err(CheckpointError::HashKey.into());
        }
        space.reserve_durable_header();
        Ok(self.swap_file.insert(DurableFile::new(space.disk().clone(), header)).clone())
    }

    /// Empties the swap file, unless that has been done. `passed_over` is the checkpoint of an AOF
    /// that has nothing which the dump lacks.
    pub(in crate::persistence) fn format_swap_file(
        &mut self,
        cx: &mut Context<'_>,
        passed_over: Option<&Header>,
    ) -> Result<(), PersistenceError> {
        let Some(space) = cx.store.space_mut() else { return Ok(()) };
        let disk = space.disk().clone();
        let wanted = DurableHeader::new(disk.geometry.page_size, fastrand::u64(..));
        let wanted = cx.config.vm_checkpoints.then_some(wanted);
        format(&disk, wanted, passed_over).map_err(|it| failure(cx.config, it))?;
        if let Some(header) = wanted {
            space.reserve_durable_header();
            self.swap_file = Some(DurableFile::new(disk, header));
        }
        Ok(())
    }
}

fn failure(config: &Config, mismatch: Mismatch) -> CheckpointError {
    CheckpointError::SwapFile(config.dir.join(&config.vm_swap_file), mismatch)
}

fn header_of(device: &dyn DurableDevice) -> io::Result<Result<DurableHeader, HeaderError>> {
    let mut bytes = vec![0; device.length()?.min(DurableHeader::BYTES as u64) as usize];
    device.read(&mut bytes, 0)?;
    Ok(DurableHeader::parse(&bytes))
}

fn matching_header(disk: &Disk, index: &Header) -> Result<DurableHeader, Mismatch> {
    let device = disk.device.as_durable().ok_or(Mismatch::NotDurable)?;
    let length = device.length()?;
    let header = header_of(device)?.map_err(|fault| match fault {
        HeaderError::Empty => Mismatch::Missing,
        HeaderError::Foreign => Mismatch::Foreign,
        HeaderError::Cut => Mismatch::Truncated(length),
        HeaderError::OtherVersion => Mismatch::OtherVersion,
        HeaderError::Damaged => Mismatch::Damaged,
    })?;
    Err(match index.generation {
        _ if header.id != index.swap_file => Mismatch::Foreign,
        _ if header.page_size != disk.geometry.page_size => Mismatch::PageSize(header.page_size),
        _ if length < index.pages.saturating_mul(index.page_size) => Mismatch::Truncated(length),
        generation if generation < header.generations.oldest => Mismatch::Newer,
        generation if generation > header.generations.newest => Mismatch::Older,
        _ => return Ok(header),
    })
}

fn format(
    disk: &Disk,
    wanted: Option<DurableHeader>,
    passed_over: Option<&Header>,
) -> Result<(), Mismatch> {
    let Some(device) = disk.device.as_durable() else {
        return wanted.map_or(Ok(()), |_| Err(Mismatch::NotDurable));
    };
    if wanted.is_none() && device.is_formatted() {
        return Ok(());
    }
    let is_passed_over = |id| passed_over.is_some_and(|index| index.swap_file == id);
    match header_of(device)? {
        Ok(old) if old.generations.is_needed && !is_passed_over(old.id) => {
            return Err(Mismatch::Unclaimed);
        }
        Err(HeaderError::OtherVersion) => return Err(Mismatch::OtherVersion),
        Err(HeaderError::Damaged) => return Err(Mismatch::Unclaimed),
        Ok(_) | Err(HeaderError::Empty | HeaderError::Foreign | HeaderError::Cut) => {}
    }
    swapfile::begin_afresh(device, disk.geometry, wanted)?;
    let bytes = disk.geometry.file_bytes();
    device.set_length(bytes).map_err(|cause| Mismatch::Resize(bytes, cause))
}
