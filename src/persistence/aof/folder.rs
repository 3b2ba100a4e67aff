//! The folder of the AOF, which one server has at a time.
//!
//! Invariant: at every moment, the manifest lists files that hold all that has been appended. A file
//! is listed before it is written to, or else it is listed only with the base that it follows.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::manifest::{Listed, Manifest, ManifestError};
use crate::config::Config;
use crate::filesystem::{Access, FileError, Files, Handle, Temporary, folder_of};
use crate::persistence::lineage::{AofEnd, Lineage};

const BASE: &str = "base.rdb";
const INDEX: &str = "base.idx";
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
    #[error("{0:?} holds AOFs but no manifest; restore it, or move them away")]
    NoManifest(PathBuf),
}

/// The files that a rewrite in progress will list when its base is complete.
pub struct Rewrite(Manifest);

/// The files that a folder's manifest lists. Reading them takes no lock, and changes nothing.
pub struct Listing {
    files: Files,
    folder: PathBuf,
    /// `appendfilename`.
    stem: OsString,
    /// Empty until the first rewrite is complete.
    manifest: Manifest,
}

impl Listing {
    pub fn read(files: &Files, config: &Config) -> Result<Self, AofFolderError> {
        let mut listing = Self {
            files: files.clone(),
            folder: config.dir.join(&config.appenddirname),
            stem: config.appendfilename.clone().into(),
            manifest: Manifest::default(),
        };
        listing.manifest = listing.read_manifest()?;
        Ok(listing)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// In the order in which they are loaded.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.manifest.files().map(|file| self.folder.join(&file.name)).collect()
    }

    /// The base, if it is a checkpoint's index.
    pub fn index_path(&self) -> Option<PathBuf> {
        self.has_index().then(|| self.paths().remove(0))
    }

    pub fn has_index(&self) -> bool {
        let base = self.manifest.base.as_ref();
        base.is_some_and(|base| base.name.as_encoded_bytes().ends_with(INDEX.as_bytes()))
    }

    pub fn lineage(&self) -> Option<&Lineage> {
        self.manifest.lineage.as_ref()
    }

    pub fn total_bytes(&self) -> u64 {
        self.manifest.files().map(|file| self.length_of(file)).sum()
    }

    pub fn index_bytes(&self) -> Option<u64> {
        self.manifest.base.as_ref().filter(|_| self.has_index()).map(|base| self.length_of(base))
    }

    pub fn end(&self) -> AofEnd {
        let last = self.manifest.increments.last();
        AofEnd {
            base: self.manifest.base.as_ref().map_or(0, |file| file.sequence),
            increment: last.map_or(0, |file| file.sequence),
            bytes: last.map_or(0, |file| self.length_of(file)),
        }
    }

    fn read_manifest(&self) -> Result<Manifest, AofFolderError> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let path = self.path_of(MANIFEST);
        match self.files.read(&path) {
            Ok(text) => Manifest::parse(&text).map_err(|it| AofFolderError::Manifest(path, it)),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {
                Ok(Manifest::default())
            }
            Err(error) => Err(FileError::of("read", &path)(error).into()),
        }
    }

    /// A file that is missing is reported when it is loaded.
    fn length_of(&self, file: &Listed) -> u64 {
        self.files.length(&self.folder.join(&file.name)).unwrap_or(0)
    }

    /// Those named like a base or an incremental file of this AOF, listed or not.
    fn numbered_files(&self) -> Vec<OsString> {
        let prefix = self.name_of("");
        let is_numbered = |name: &OsString| {
            let rest = name.as_encoded_bytes().strip_prefix(prefix.as_encoded_bytes());
            let parts = rest.and_then(|rest| str::from_utf8(rest).ok()?.split_once('.'));
            parts.is_some_and(|(number, ending)| {
                number.parse::<u64>().is_ok()
                    && [BASE, INDEX, "base.aof", INCREMENT].contains(&ending)
            })
        };
        let mut names = self.files.list(&self.folder).unwrap_or_default();
        names.retain(is_numbered);
        names
    }

    fn unused_name(&self, ending: &str, after: Option<&Listed>) -> Listed {
        let mut sequence = after.map_or(0, |file| file.sequence);
        loop {
            sequence += 1;
            let name = self.name_of(&format!("{sequence}.{ending}"));
            if !self.files.exists(&self.folder.join(&name)) {
                return Listed { name, sequence };
            }
        }
    }

    fn name_of(&self, ending: &str) -> OsString {
        [&*self.stem, ".".as_ref(), ending.as_ref()].into_iter().collect()
    }

    fn path_of(&self, ending: &str) -> PathBuf {
        self.folder.join(self.name_of(ending))
    }
}

pub struct AofFolder {
    files: Files,
    listing: Listing,
    _lock: Handle,
}

impl AofFolder {
    /// Creates it if need be.
    pub fn open(files: &Files, config: &Config) -> Result<Self, AofFolderError> {
        let path = config.dir.join(&config.appenddirname);
        create_folder(files, &path)?;
        let lock = files.open(&path, Access::Read).map_err(FileError::of("open", &path))?;
        if !lock.try_lock().map_err(FileError::of("lock", &path))? {
            return Err(AofFolderError::InUse(path));
        }
        // A server that was killed may have left a manifest that a power cut could still undo.
        files.sync_folder(&path).map_err(FileError::of("sync", &path))?;
        Temporary::remove_stale(files, &path);
        let listing = Listing::read(files, config)?;
        let folder = Self { files: files.clone(), listing, _lock: lock };
        if folder.listing.manifest.is_empty() {
            folder.mark_unfinished()?;
        }
        Ok(folder)
    }

    pub fn listing(&self) -> &Listing {
        &self.listing
    }

    pub fn set_lineage(&mut self, lineage: Lineage) -> Result<(), FileError> {
        self.list(Manifest { lineage: Some(lineage), ..self.listing.manifest.clone() })
    }

    /// The file to append to after the listed ones have been loaded.
    pub fn last_increment(&mut self) -> Result<Handle, FileError> {
        let Some(last) = self.listing.manifest.increments.last() else {
            return self.add_increment(true).map(|(_, file)| file);
        };
        let path = self.listing.folder.join(&last.name);
        self.files.open(&path, Access::Append).map_err(FileError::of("open", &path))
    }

    /// Returns where the new base goes.
    pub fn begin_rewrite(&self, is_index: bool) -> (Rewrite, PathBuf) {
        let ending = if is_index { INDEX } else { BASE };
        let base = self.listing.unused_name(ending, self.listing.manifest.base.as_ref());
        let path = self.listing.folder.join(&base.name);
        (Rewrite(Manifest { base: Some(base), ..Manifest::default() }), path)
    }

    /// A file for the writes that follow the new base. If the listed files are `up_to_date`, it
    /// follows them too, so that nothing is lost should the rewrite never finish.
    pub fn continue_in_new_file(
        &mut self,
        rewrite: &mut Rewrite,
        up_to_date: bool,
    ) -> Result<Handle, FileError> {
        let (listed, file) = match &self.listing.manifest.increments[..] {
            // A rewrite that failed has left this one empty.
            [_, .., last] if up_to_date && self.listing.length_of(last) == 0 => {
                (last.clone(), self.last_increment()?)
            }
            _ => self.add_increment(up_to_date)?,
        };
        rewrite.0.increments.push(listed);
        Ok(file)
    }

    /// Lets the listed files, if any, outlive a rewrite in a subfolder, which it returns. This
    /// folder is not renamed instead, since it may be a mount point or a link to another disk.
    pub fn keep_listed(&self) -> Result<Option<PathBuf>, FileError> {
        let Listing { folder, stem, manifest, .. } = &self.listing;
        if manifest.is_empty() {
            return Ok(None);
        }
        let kept = self.files.unused_beside(&folder.join(stem), "replaced");
        create_folder(&self.files, &kept)?;
        let names = manifest.files().map(|file| file.name.clone());
        for name in names.chain([self.listing.name_of(MANIFEST)]) {
            let path = folder.join(&name);
            if self.files.exists(&path) {
                self.files.keep_as(&path, &kept.join(name))?;
            }
        }
        Ok(Some(kept))
    }

    /// Call when the base is in place. It replaces all older files.
    pub fn finish_rewrite(&mut self, rewrite: &Rewrite, lineage: Lineage) -> Result<(), FileError> {
        let old = self.listing.manifest.clone();
        self.list(Manifest { lineage: Some(lineage), ..rewrite.0.clone() })?;
        let mut names = self.listing.numbered_files();
        names.extend(old.files().map(|file| file.name.clone()));
        names.push(self.listing.name_of(UNFINISHED));
        self.remove_unlisted(names);
        Ok(())
    }

    pub fn abandon_rewrite(&self, rewrite: &Rewrite) {
        self.remove_unlisted(rewrite.0.files().map(|file| file.name.clone()).collect());
    }

    fn add_increment(&mut self, is_listed: bool) -> Result<(Listed, Handle), FileError> {
        let listed = self.listing.unused_name(INCREMENT, self.listing.manifest.increments.last());
        let file = self.create(&self.listing.folder.join(&listed.name))?;
        if is_listed {
            let mut manifest = self.listing.manifest.clone();
            manifest.increments.push(listed.clone());
            self.list(manifest).inspect_err(|_| self.remove_unlisted(vec![listed.name.clone()]))?;
        }
        Ok((listed, file))
    }

    fn list(&mut self, manifest: Manifest) -> Result<(), FileError> {
        self.files.replace(&self.listing.path_of(MANIFEST), manifest.to_text().as_bytes())?;
        self.listing.manifest = manifest;
        Ok(())
    }

    /// Goes by the manifest on disk, which a write that failed at its last step has still replaced.
    fn remove_unlisted(&self, mut names: Vec<OsString>) {
        let Ok(listed) = self.listing.read_manifest() else { return };
        names.retain(|name| listed.files().all(|file| file.name != *name));
        let paths = names.iter().map(|name| self.listing.folder.join(name));
        self.files.remove_all(paths.filter(|path| self.files.exists(path)));
    }

    fn mark_unfinished(&self) -> Result<(), AofFolderError> {
        let marker = self.listing.path_of(UNFINISHED);
        let numbered = self.listing.numbered_files();
        if self.files.exists(&marker) {
            self.remove_unlisted(numbered);
        } else if numbered.is_empty() {
            self.create(&marker)?;
        } else {
            return Err(AofFolderError::NoManifest(self.listing.folder.clone()));
        }
        Ok(())
    }

    /// The new name is synced, so that it reaches the disk before any that relies on it.
    fn create(&self, path: &Path) -> Result<Handle, FileError> {
        let file = self.files.open(path, Access::Create);
        let synced = file.and_then(|file| self.files.sync_folder(folder_of(path)).map(|()| file));
        synced.map_err(FileError::of("create", path))
    }
}

fn create_folder(files: &Files, path: &Path) -> Result<(), FileError> {
    let created = files.create_folder(path).and_then(|()| files.sync_folder(folder_of(path)));
    created.map_err(FileError::of("create", path))
}
