//! An AOF as start-up finds it on the disk, whether or not `appendonly` is on.

use std::path::PathBuf;

use super::folder::{AofFolderError, Listing};
use crate::config::Config;
use crate::filesystem::{Access, Files};
use crate::persistence::checkpoint::read_header;
use crate::persistence::lineage::{AofEnd, Lineage, Mark, Order};
use crate::persistence::snapshot::DumpHeader;

pub struct FoundAof {
    /// `appendfilename` in `appenddirname`: how the paths of the files in the folder begin.
    pub stem: PathBuf,
    /// The file of Redis 6 and earlier, if it is there.
    pub single_file: Option<PathBuf>,
    /// There is no manifest, so that file is the AOF.
    pub is_single_file: bool,
    /// Absent if another program wrote the manifest.
    pub lineage: Option<Lineage>,
    pub is_empty: bool,
    /// The base, if it is a checkpoint's index.
    pub index: Option<PathBuf>,
    /// It has a `.order` or `.superseded` file, which says that a server has gone on without it.
    pub has_notes: bool,
    end: AofEnd,
}

impl FoundAof {
    pub fn find(files: &Files, config: &Config) -> Result<Option<Self>, AofFolderError> {
        let listing = Listing::read(files, config)?;
        let single_file = Some(single_file_path(config)).filter(|path| files.exists(path));
        let paths = listing.paths();
        let is_single_file = paths.is_empty();
        let stem = config.dir.join(&config.appenddirname).join(&config.appendfilename);
        let (paths, noted) = match &single_file {
            _ if !is_single_file => (paths, &stem),
            Some(path) => (vec![path.clone()], path),
            None => return Ok(None),
        };
        let notes = [
            noted.with_added_extension(&config.dbfilename).with_added_extension("order"),
            noted.with_added_extension("superseded"),
        ];
        let index = listing.index_path();
        let is_empty = |path: &PathBuf| match files.length(path) {
            _ if Some(path) == index.as_ref() => {
                read_header(files, path).is_ok_and(|it| it.keys == 0 && it.libraries == 0)
            }
            Ok(0) => true,
            _ => DumpHeader::read(files, path).is_ok_and(|header| header.is_empty),
        };
        Ok(Some(Self {
            is_empty: paths.iter().all(is_empty),
            has_notes: notes.iter().any(|path| files.exists(path)),
            lineage: listing.lineage().cloned(),
            end: listing.end(),
            index,
            stem,
            single_file,
            is_single_file,
        }))
    }

    /// Whether a running server holds the folder that `config` names.
    pub fn is_in_use(files: &Files, config: &Config) -> bool {
        let folder = files.open(&config.dir.join(&config.appenddirname), Access::Read);
        matches!(folder.and_then(|folder| folder.try_lock()), Ok(false))
    }

    pub fn order(&self, dump: &DumpHeader) -> Order {
        let order = |lineage: &Lineage| lineage.order(self.end, &dump.fingerprint, dump.mark);
        self.lineage.as_ref().map_or(Order::Unknown, order)
    }

    pub fn warn_before_loading(&self) {
        if self.lineage.as_ref().is_some_and(|lineage| lineage.is_abandoned) {
            tracing::warn!(
                "The AOF is out of date: a server went on without it, and saved no dump after \
                 that. It is loaded as the latest data on the disk, but any later writes are lost."
            );
        }
        if let Some(path) = self.single_file.as_ref().filter(|_| !self.is_single_file) {
            tracing::warn!("{path:?} is not loaded, since appenddirname holds an AOF.");
        }
    }

    /// For the dumps of a server that goes on without it.
    pub fn mark_past_end(&self) -> Option<Mark> {
        Some(Mark { is_past_end: true, ..self.lineage.as_ref()?.mark(self.end) })
    }
}

pub fn single_file_path(config: &Config) -> PathBuf {
    config.dir.join(&config.appendfilename)
}

/// The index that the AOF has for its base, if it has one. Any fault is left for start-up to report.
pub fn find_index(files: &Files, config: &Config) -> Option<PathBuf> {
    Listing::read(files, config).ok()?.index_path()
}
