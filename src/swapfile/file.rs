//! The real file: taken only if it is ours to take, locked while in use, removed at the end.

use std::fs::{self, File, TryLockError};
use std::io::{self, IoSliceMut};
use std::num::NonZeroU64;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, FallocateFlags, Mode, OFlags};
use rustix::io::{Errno, ReadWriteFlags};

use super::{Device, Geometry};

const OWNER_ONLY: u32 = 0o600;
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
    path: PathBuf,
}

impl SwapFile {
    /// Creates the file, or takes over an empty one or a leftover of ours.
    /// Any other file is left exactly as it was.
    pub fn open(path: &Path, geometry: Geometry) -> Result<Self, OpenError> {
        if geometry.pages <= geometry.header_pages() {
            return Err(OpenError::TooSmall);
        }
        let swap = Self { file: open_unfollowed(path)?, path: std::path::absolute(path)? };
        swap.claim()?;
        swap.format(geometry).inspect_err(|_| swap.remove())?;
        Ok(swap)
    }

    /// Whether the file lives in RAM itself, so that swapping to it saves none.
    pub fn is_in_memory(&self) -> bool {
        rustix::fs::fstatfs(&self.file)
            .is_ok_and(|system| matches!(system.f_type as u32, TMPFS_MAGIC | RAMFS_MAGIC))
    }

    pub fn remove(&self) {
        if self.is_at_path()
            && let Err(error) = fs::remove_file(&self.path)
        {
            tracing::warn!("Could not remove the swap file {}: {error}", self.path.display());
        }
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
        if metadata.uid() != rustix::process::geteuid().as_raw() {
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
        let mut header = [0; Geometry::HEADER_BYTES];
        let length = self.file.read_at(&mut header, 0)?;
        if length > 0 && !Geometry::is_header(&header) {
            return Err(OpenError::Foreign);
        }
        Ok(())
    }

    fn format(&self, geometry: Geometry) -> Result<(), OpenError> {
        self.file.set_permissions(fs::Permissions::from_mode(OWNER_ONLY))?;
        // Old records go, and the header is durable before the file grows: whatever a crash
        // leaves is empty or recognisably ours.
        self.file.set_len(0)?;
        self.file.write_all_at(&geometry.header(), 0)?;
        self.file.sync_data()?;
        let bytes = geometry.file_bytes();
        self.file.set_len(bytes).map_err(|cause| OpenError::Resize { bytes, cause })?;
        rustix::fs::fcntl_setfl(&self.file, OFlags::NOATIME).map_err(io::Error::from)?;
        // Neighbouring pages hold unrelated values, so reading ahead only wastes the disk's time.
        Ok(rustix::fs::fadvise(&self.file, 0, None, Advice::Random).map_err(io::Error::from)?)
    }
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

impl Device for SwapFile {
    fn inode(&self) -> Option<u64> {
        self.file.metadata().ok().map(|metadata| metadata.ino())
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }

    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let wanted = buffer.len();
        let buffers = &mut [IoSliceMut::new(buffer)];
        match rustix::io::preadv2(&self.file, buffers, offset, ReadWriteFlags::NOWAIT) {
            Ok(length) if length == wanted => Ok(()),
            // A real fault will show again in the read that waits.
            Ok(_) | Err(_) => Err(io::ErrorKind::WouldBlock.into()),
        }
    }

    fn announce(&self, offset: u64, length: u64) {
        // Only a hint: the read that follows reports any fault.
        let _ = rustix::fs::fadvise(&self.file, offset, NonZeroU64::new(length), Advice::WillNeed);
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn punch(&self, offset: u64, length: u64) -> io::Result<()> {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(rustix::fs::fallocate(&self.file, flags, offset, length)?)
    }
}
