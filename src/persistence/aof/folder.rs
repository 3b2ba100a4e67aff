//! The folder of the append-only file, which one server has at a time.
//!
//! Invariant: at every moment, the manifest lists files that hold all that has been logged. A file
//! is listed before it is written to, or else it is listed only with the base that it follows.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::manifest::{Listed, Manifest, ManifestError};
use crate::config::Config;
use crate::persistence::files::{self, FileError};
use crate::persistence::load::{Part, Role};

const BASE: &str = "base.rdb";
const INCREMENT: &str = "incr.aof";
const MANIFEST: &str = "manifest";
/// An empty file that is there until the first manifest is, so that a lost manifest is noticed.
const UNFINISHED: &str = "unfinished";

#[derive(Debug, thiserror::Error)]
pub enum AofFolderError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("another server is using {0:?}; give each its own dir or appenddirname")]
    InUse(PathBuf),
    #[error("cannot use the manifest {0:?}: {1}")]
    Manifest(PathBuf, ManifestError),
    #[error("{0:?} holds append-only files but no manifest; restore it, or move them away")]
    NoManifest(PathBuf),
}

/// The files that a rewrite in progress will list when its base is complete.
pub struct Rewrite(Manifest);

pub struct AofFolder {
    path: PathBuf,
    /// `appendfilename`.
    stem: OsString,
    /// Empty until the first rewrite is complete.
    manifest: Manifest,
    _locked: File,
}

impl AofFolder {
    /// Creates it if need be.
    pub fn open(config: &Config) -> Result<Self, AofFolderError> {
        let path = config.dir.join(&config.appenddirname);
        let locked = create_folder(&path).and_then(|()| File::open(&path));
        let locked = locked.map_err(FileError::of("open", &path))?;
        match locked.try_lock() {
            Ok(()) => files::remove_stale_temporaries(&path),
            Err(TryLockError::WouldBlock) => return Err(AofFolderError::InUse(path)),
            Err(TryLockError::Error(cause)) => {
                return Err(FileError::of("lock", &path)(cause).into());
            }
        }
        let (stem, manifest) = (config.appendfilename.clone().into(), Manifest::default());
        let mut folder = Self { path, stem, manifest, _locked: locked };
        let path = folder.path_of(MANIFEST);
        match fs::read(&path) {
            Ok(text) => {
                folder.manifest = Manifest::parse(&text)
                    .map_err(|fault| AofFolderError::Manifest(path, fault))?;
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => folder.mark_unfinished()?,
            Err(error) => return Err(FileError::of("read", &path)(error).into()),
        }
        Ok(folder)
    }

    /// The files to load, in order. There are none before the first rewrite.
    pub fn parts(&self) -> Vec<Part> {
        let part = |file: &Listed| Part { path: self.path.join(&file.name), role: Role::Aof };
        self.manifest.files().map(part).collect()
    }

    /// When the manifest was last written.
    pub fn modified(&self) -> Option<SystemTime> {
        self.path_of(MANIFEST).metadata().and_then(|file| file.modified()).ok()
    }

    pub fn listed_bytes(&self) -> u64 {
        let size = |file: &Listed| self.path.join(&file.name).metadata().map_or(0, |it| it.len());
        self.manifest.files().map(size).sum()
    }

    /// The file to append to after the listed ones have been loaded.
    pub fn last_increment(&mut self) -> Result<File, FileError> {
        let Some(last) = self.manifest.increments.last() else {
            return self.add_increment(true).map(|(_, file)| file);
        };
        let path = self.path.join(&last.name);
        File::options().append(true).open(&path).map_err(FileError::of("open", &path))
    }

    /// Returns where the new base goes.
    pub fn begin_rewrite(&self) -> (Rewrite, PathBuf) {
        let base = self.unused_name(BASE, self.manifest.base.as_ref());
        let path = self.path.join(&base.name);
        (Rewrite(Manifest { base: Some(base), increments: Vec::new() }), path)
    }

    /// A file for the writes that follow the new base. If the listed files are `up_to_date`, it
    /// follows them too, so that nothing is lost should the rewrite never finish.
    pub fn continue_in_new_file(
        &mut self,
        rewrite: &mut Rewrite,
        up_to_date: bool,
    ) -> Result<File, FileError> {
        let is_empty =
            |file: &Listed| self.path.join(&file.name).metadata().is_ok_and(|it| it.len() == 0);
        let (listed, file) = match &self.manifest.increments[..] {
            // A rewrite that failed has left it.
            [_, .., last] if up_to_date && is_empty(last) => (last.clone(), self.last_increment()?),
            _ => self.add_increment(up_to_date)?,
        };
        rewrite.0.increments.push(listed);
        Ok(file)
    }

    /// Lets the listed files, if any, outlive a rewrite in a subfolder, which it returns. This
    /// folder is not renamed instead, since it may be a mount point or a link to another disk.
    pub fn keep_listed(&self) -> Result<Option<PathBuf>, FileError> {
        if self.manifest == Manifest::default() {
            return Ok(None);
        }
        let kept = files::unused_beside(&self.path.join(&self.stem), "replaced");
        create_folder(&kept).map_err(FileError::of("create", &kept))?;
        let names = self.manifest.files().map(|file| file.name.clone());
        for name in names.chain([self.name_of(MANIFEST)]) {
            let path = self.path.join(&name);
            if path.exists() {
                files::keep_as(&path, &kept.join(name))?;
            }
        }
        Ok(Some(kept))
    }

    /// Call when the base is in place. It replaces all older files.
    pub fn finish_rewrite(&mut self, rewrite: &Rewrite) -> Result<(), FileError> {
        let old = self.manifest.clone();
        self.list(rewrite.0.clone())?;
        let mut names = self.numbered_files();
        names.extend(old.files().map(|file| file.name.clone()));
        names.push(self.name_of(UNFINISHED));
        self.remove_unlisted(names);
        Ok(())
    }

    pub fn abandon_rewrite(&self, rewrite: &Rewrite) {
        self.remove_unlisted(rewrite.0.files().map(|file| file.name.clone()).collect());
    }

    fn add_increment(&mut self, is_listed: bool) -> Result<(Listed, File), FileError> {
        let listed = self.unused_name(INCREMENT, self.manifest.increments.last());
        let file = create(&self.path.join(&listed.name))?;
        if is_listed {
            let mut manifest = self.manifest.clone();
            manifest.increments.push(listed.clone());
            self.list(manifest).inspect_err(|_| self.remove_unlisted(vec![listed.name.clone()]))?;
        }
        Ok((listed, file))
    }

    fn list(&mut self, manifest: Manifest) -> Result<(), FileError> {
        files::replace(&self.path_of(MANIFEST), manifest.to_text().as_bytes())?;
        self.manifest = manifest;
        Ok(())
    }

    /// Goes by the manifest on disk, which a write that failed at its last step has still replaced.
    fn remove_unlisted(&self, mut names: Vec<OsString>) {
        let listed = match fs::read(self.path_of(MANIFEST)).map(|text| Manifest::parse(&text)) {
            Ok(Ok(manifest)) => manifest,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Manifest::default(),
            Ok(Err(_)) | Err(_) => return,
        };
        names.retain(|name| listed.files().all(|file| file.name != *name));
        files::remove(names.iter().map(|name| self.path.join(name)).filter(|path| path.exists()));
    }

    fn mark_unfinished(&self) -> Result<(), AofFolderError> {
        let marker = self.path_of(UNFINISHED);
        if marker.exists() {
            self.remove_unlisted(self.numbered_files());
        } else if self.numbered_files().is_empty() {
            create(&marker)?;
        } else {
            return Err(AofFolderError::NoManifest(self.path.clone()));
        }
        Ok(())
    }

    /// Those named like a base or incremental file of ours, listed or not.
    fn numbered_files(&self) -> Vec<OsString> {
        let prefix = self.name_of("");
        let is_numbered = |name: &OsString| {
            let rest = name.as_encoded_bytes().strip_prefix(prefix.as_encoded_bytes());
            let parts = rest.and_then(|rest| str::from_utf8(rest).ok()?.split_once('.'));
            parts.is_some_and(|(number, ending)| {
                number.parse::<u64>().is_ok() && [BASE, "base.aof", INCREMENT].contains(&ending)
            })
        };
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name()).filter(is_numbered).collect()
    }

    fn unused_name(&self, ending: &str, after: Option<&Listed>) -> Listed {
        let mut sequence = after.map_or(0, |file| file.sequence);
        loop {
            sequence += 1;
            let name = self.name_of(&format!("{sequence}.{ending}"));
            if !self.path.join(&name).exists() {
                return Listed { name, sequence };
            }
        }
    }

    fn name_of(&self, ending: &str) -> OsString {
        [&*self.stem, ".".as_ref(), ending.as_ref()].into_iter().collect()
    }

    fn path_of(&self, ending: &str) -> PathBuf {
        self.path.join(self.name_of(ending))
    }
}

fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    files::sync_folder_of(path)
}

fn create(path: &Path) -> Result<File, FileError> {
    let file = File::options().append(true).create_new(true).mode(0o600).open(path);
    file.map_err(FileError::of("create", path))
}
