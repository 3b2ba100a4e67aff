//! The real file: taken only if it is ours to take, locked while in use, and removed at the end
//! unless checkpoints refer to it.

use std::fs::{self, File, TryLockError};
use std::io::{self, IoSliceMut};
use std::num::NonZeroU64;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use bytesize::ByteSize;
use rustix::fs::{Advice, AtFlags, FallocateFlags, FlockOperation, Mode, OFlags, StatxFlags};
use rustix::io::{Errno, ReadWriteFlags};

use super::device::read_cached_ones;
use super::ring::{self, Direct};
use super::warmth::Warmth;
use super::write_back::WriteBack;
use super::{Device, DurableDevice, DurableHeader, Geometry, Span};
use crate::filesystem::{Files, folder_of};

const OWNER_ONLY: u32 = 0o600;
/// Fewer reads than this are made one by one, and always through the page cache.
const SMALLEST_BATCH: usize = 3;
const TMPFS_MAGIC: u32 = 0x0102_1994;
const RAMFS_MAGIC: u32 = 0x8584_58f6;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it is a symbolic link; name the file itself")]
    Symlink,
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it belongs to another user")]
    OtherOwner,
    #[error("it is locked by another server; give each server its own vm-swap-file")]
    Locked,
    #[error("pagedis-swap is reading it; try again when that has finished, or move the file away")]
    BeingInspected,
    #[error("it holds something other than pagedis swap data; remove it or name another file")]
    Foreign,
    #[error("vm-page-size x vm-pages leaves no page after the header")]
    TooSmall,
    #[error("it cannot be made {bytes} bytes long (vm-page-size x vm-pages): {cause}")]
    Resize { bytes: u64, cause: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug)]
pub struct SwapFile {
    file: File,
    direct: Option<Direct>,
    /// Whether the file system takes reads that must not wait. overlayfs does not.
    can_probe_cache: bool,
    write_back: WriteBack,
    warmth: Warmth,
    path: PathBuf,
    is_formatted: bool,
    /// It was empty when it was opened, or its header has been written since.
    is_own: AtomicBool,
}

impl SwapFile {
    /// Creates the file, or takes over an empty one or a leftover of ours.
    /// Any other file is left exactly as it was.
    ///
    /// If it is `wanted_as_it_is`, or has outlived a server on purpose, it is only locked. The
    /// caller must then look at its header, and keep it or [`begin_afresh`].
    pub fn open(path: &Path, geometry: Geometry, wanted_as_it_is: bool) -> Result<Self, OpenError> {
        let header_bytes =
            if wanted_as_it_is { DurableHeader::BYTES } else { Geometry::HEADER_BYTES };
        if geometry.pages <= geometry.pages_for(header_bytes) {
            return Err(OpenError::TooSmall);
        }
        let file = open_unfollowed(path)?;
        let mut swap = Self {
            write_back: WriteBack::for_file(&file),
            file,
            direct: None,
            can_probe_cache: false,
            warmth: Warmth::default(),
            path: std::path::absolute(path)?,
            is_formatted: false,
            is_own: AtomicBool::new(false),
        };
        swap.claim()?;
        swap.is_formatted = !wanted_as_it_is && !swap.is_durable()?;
        swap.is_own = (swap.is_formatted || swap.length()? == 0).into();
        swap.set_up(geometry).inspect_err(|_| swap.remove_if_scratch())?;
        swap.direct = swap.reopen_direct();
        swap.can_probe_cache =
            matches!(swap.read_without_waiting(&mut [0], 0), Ok(_) | Err(Errno::AGAIN));
        tracing::info!("The swap file is read {}.", swap.describe_reads());
        Ok(swap)
    }

    /// Whether the file lives in RAM itself, so that swapping to it saves none.
    pub fn is_in_memory(&self) -> bool {
        rustix::fs::fstatfs(&self.file)
            .is_ok_and(|system| matches!(system.f_type as u32, TMPFS_MAGIC | RAMFS_MAGIC))
    }

    pub fn remove_if_scratch(&self) {
        if self.is_own.load(Ordering::Relaxed)
            && self.is_durable().is_ok_and(|is_durable| !is_durable)
            && self.is_at_path()
            && let Err(error) = fs::remove_file(&self.path)
        {
            tracing::warn!("Could not remove the swap file {}: {error}", self.path.display());
        }
    }

    /// The file is sparse, so its length reserves nothing.
    fn warn_if_short_of_room(&self) {
        let Ok((metadata, system)) = self
            .file
            .metadata()
            .and_then(|metadata| Ok((metadata, rustix::fs::fstatvfs(&self.file)?)))
        else {
            return;
        };
        let still_to_take = metadata.len().saturating_sub(metadata.blocks() * 512);
        let room = system.f_bavail.saturating_mul(system.f_frsize);
        if room < still_to_take {
            tracing::warn!(
                "The swap file may take another {}, but its file system has only {} free. If that \
                 fills up, values stay in RAM. Lower vm-pages, or give the file a bigger disk.",
                ByteSize(still_to_take),
                ByteSize(room),
            );
        }
    }

    /// `None` unless the file system says how direct reads must be aligned.
    fn reopen_direct(&self) -> Option<Direct> {
        let facts =
            rustix::fs::statx(&self.file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN).ok()?;
        let alignment = facts.stx_dio_offset_align.max(facts.stx_dio_mem_align) as usize;
        if alignment == 0 {
            // Closing a second descriptor would give up the `fcntl` lock, so none is opened.
            return None;
        }
        let flags = OFlags::RDONLY | OFlags::DIRECT | OFlags::NOATIME | OFlags::CLOEXEC;
        let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let file = rustix::fs::open(path, flags, Mode::empty()).ok()?.into();
        Some(Direct { file, alignment })
    }

    fn describe_reads(&self) -> String {
        if !self.can_probe_cache {
            return "with read-ahead hints and plain reads, since its file system lacks RWF_NOWAIT. \
                    In a container, a volume is faster"
                .into();
        }
        match (ring::refusal(), &self.direct) {
            (Some(cause), _) => format!("with plain reads, since io_uring is refused: {cause}"),
            (None, Some(_)) => "in io_uring batches, past the page cache while that is cold".into(),
            (None, None) => "in io_uring batches, through the page cache".into(),
        }
    }

    fn read_without_waiting(&self, buffer: &mut [u8], offset: u64) -> Result<usize, Errno> {
        let buffers = &mut [IoSliceMut::new(buffer)];
        rustix::io::preadv2(&self.file, buffers, offset, ReadWriteFlags::NOWAIT)
    }

    /// Some mounts, such as SMB shares and a container's view of its host, give every file the
    /// same owner, whoever makes it.
    fn is_owner_of_our_files(&self, owner: u32) -> bool {
        let owner_of_new_file = || {
            let new_file = tempfile::tempfile_in(self.path.parent()?).ok()?;
            Some(new_file.metadata().ok()?.uid())
        };
        owner == rustix::process::geteuid().as_raw() || Some(owner) == owner_of_new_file()
    }

    fn start(&self) -> io::Result<Vec<u8>> {
        let mut start = vec![0; Geometry::HEADER_BYTES];
        let length = self.file.read_at(&mut start, 0)?;
        start.truncate(length);
        Ok(start)
    }

    fn is_durable(&self) -> io::Result<bool> {
        Ok(DurableHeader::starts(&self.start()?))
    }

    fn is_at_path(&self) -> bool {
        let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
        self.file.metadata().map(identity).ok()
            == fs::symlink_metadata(&self.path).map(identity).ok()
    }

    fn claim(&self) -> Result<(), OpenError> {
        let metadata = self.file.metadata()?;
        if !metadata.is_file() {
            return Err(OpenError::NotAFile);
        }
        if !self.is_owner_of_our_files(metadata.uid()) {
            return Err(OpenError::OtherOwner);
        }
        match self.file.try_lock() {
            // A server on its way out may have removed the file between our open and our lock.
            Ok(()) if self.is_at_path() => {}
            // Servers lock it exclusively, so a lock that can be shared is a reader's.
            Err(TryLockError::WouldBlock) if self.file.try_lock_shared().is_ok() => {
                return Err(OpenError::BeingInspected);
            }
            Ok(()) | Err(TryLockError::WouldBlock) => return Err(OpenError::Locked),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        let start = self.start()?;
        if !start.is_empty() && !Geometry::is_header(&start) && !DurableHeader::starts(&start) {
            return Err(OpenError::Foreign);
        }
        // Redis 2.4 looks only for this kind of lock before it overwrites a swap file. On NFS the
        // two kinds are one, so this fails and the lock above keeps Redis out.
        let _ = rustix::fs::fcntl_lock(&self.file, FlockOperation::NonBlockingLockExclusive);
        Ok(())
    }

    fn set_up(&self, geometry: Geometry) -> Result<(), OpenError> {
        // Only the owner may set these. On a mount with one owner, the mount's options decide.
        if self.file.metadata()?.uid() == rustix::process::geteuid().as_raw() {
            self.file.set_permissions(fs::Permissions::from_mode(OWNER_ONLY))?;
            rustix::fs::fcntl_setfl(&self.file, OFlags::NOATIME).map_err(io::Error::from)?;
        }
        if self.is_formatted {
            begin_afresh(self, geometry, None)?;
            let bytes = geometry.file_bytes();
            self.set_length(bytes).map_err(|cause| OpenError::Resize { bytes, cause })?;
        } else {
            // A checkpoint must not outlive the name of its file.
            Files::default().sync_folder(folder_of(&self.path))?;
        }
        // Neighbouring pages hold unrelated values, so reading ahead only wastes the disk's time.
        Ok(rustix::fs::fadvise(&self.file, 0, None, Advice::Random).map_err(io::Error::from)?)
    }
}

/// Leaves only a header: that of a scratch file, unless there is a `durable` one. It is synced before
/// the caller lengthens the file, so whatever a crash leaves is empty or recognisably ours.
pub fn begin_afresh(
    device: &dyn DurableDevice,
    geometry: Geometry,
    durable: Option<DurableHeader>,
) -> io::Result<()> {
    device.set_length(0)?;
    device.write(&durable.map_or_else(|| geometry.header(), |header| header.identity()), 0)?;
    device.sync()
}

/// Replaces a durable header with that of a scratch file, and leaves the records.
pub fn make_scratch(device: &dyn DurableDevice, page_size: u64) -> io::Result<()> {
    let mut header = Geometry { page_size, pages: device.length()? / page_size }.header();
    header.resize(DurableHeader::BYTES, 0);
    device.write(&header, 0)
}

/// Makes a file that is in use as long as `geometry` says. Only a scratch file's header states that.
pub fn lengthen(device: &dyn DurableDevice, geometry: Geometry) -> io::Result<()> {
    device.set_length(geometry.file_bytes().max(device.length()?))?;
    let mut start = [0; Geometry::HEADER_BYTES];
    device.read(&mut start, 0)?;
    if Geometry::is_header(&start) { device.write(&geometry.header(), 0) } else { Ok(()) }
}

fn open_unfollowed(path: &Path) -> Result<File, OpenError> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
    match rustix::fs::open(path, flags, Mode::from_raw_mode(OWNER_ONLY)) {
        Ok(descriptor) => Ok(descriptor.into()),
        Err(Errno::LOOP) => Err(OpenError::Symlink),
        Err(Errno::ISDIR) => Err(OpenError::NotAFile),
        Err(error) => Err(OpenError::Io(error.into())),
    }
}

impl DurableDevice for SwapFile {
    fn is_formatted(&self) -> bool {
        self.is_formatted
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.file.set_len(length)?;
        self.warn_if_short_of_room();
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.is_own.store(true, Ordering::Relaxed);
        self.file.sync_data()
    }
}

impl Device for SwapFile {
    fn as_durable(&self) -> Option<&dyn DurableDevice> {
        Some(self)
    }

    fn inode(&self) -> Option<u64> {
        self.file.metadata().ok().map(|metadata| metadata.ino())
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }

    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if !self.can_probe_cache {
            self.announce(offset, buffer.len() as u64);
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let is_cached = self.read_without_waiting(buffer, offset) == Ok(buffer.len());
        self.warmth.note(is_cached.into(), (!is_cached).into());
        // A real fault will show again in the read that waits.
        if is_cached { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) }
    }

    fn is_warm(&self) -> bool {
        self.can_probe_cache && self.warmth.is_warm()
    }

    fn read_many(&self, spans: &[Span], visit: &mut dyn FnMut(usize, &[u8])) {
        for (number, spans) in spans.chunks(ring::MOST_AT_ONCE).enumerate() {
            let mut visit = |index, bytes: &[u8]| visit(number * ring::MOST_AT_ONCE + index, bytes);
            let direct = self.direct.as_ref().filter(|_| self.warmth.is_cold());
            // Without RWF_NOWAIT, io_uring hands each read to a kernel thread, which is slower.
            let uses_ring = self.can_probe_cache && spans.len() >= SMALLEST_BATCH;
            let read_at_once = || ring::read(&self.file, direct, spans, &self.warmth);
            let Some(batch) = uses_ring.then(read_at_once).flatten() else {
                read_cached_ones(self, spans, &mut visit);
                continue;
            };
            for (index, bytes) in batch.spans().enumerate() {
                if let Some(bytes) = bytes {
                    visit(index, bytes);
                }
            }
        }
    }

    fn announce(&self, offset: u64, length: u64) {
        // Only a hint: the read that follows reports any fault.
        let _ = rustix::fs::fadvise(&self.file, offset, NonZeroU64::new(length), Advice::WillNeed);
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn write_back(&self) -> io::Result<()> {
        self.write_back.run(&self.file)
    }

    fn punch(&self, offset: u64, length: u64) -> io::Result<()> {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(rustix::fs::fallocate(&self.file, flags, offset, length)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_that_cannot_be_probed_is_not_taken_for_a_cold_cache() {
        let folder = tempfile::tempdir().unwrap();
        let geometry = Geometry { page_size: 64, pages: 100 };
        let opened = SwapFile::open(&folder.path().join("swap"), geometry, false).unwrap();
        let file = SwapFile { can_probe_cache: false, ..opened };
        let spans = [Span { offset: 64, length: 64 }; 100];
        file.read_many(&spans, &mut |_, _| panic!("each is left to a plain read"));
        assert!(!file.is_warm() && !file.warmth.is_cold());
        assert!(file.describe_reads().contains("RWF_NOWAIT"));
    }
}
