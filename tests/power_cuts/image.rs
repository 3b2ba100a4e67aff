//! The contents of a disk, as running programs see them and as a power cut would leave them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagedis::swapfile::DurableHeader;

/// A cut keeps or loses each sector by itself. It is small so that a few commands span several.
const SECTOR_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Node {
    Folder,
    File(usize),
}

#[derive(Clone, Default)]
pub struct File {
    pub live: Arc<Vec<u8>>,
    pub durable: Arc<Vec<u8>>,
}

/// The entries that one operation has set or removed. They reach the disk together or not at all.
pub type NameChange = Vec<(PathBuf, Option<Node>)>;

/// What a cut does to the bytes that were not synced.
#[derive(Clone, Copy, Debug)]
pub enum DataLoss {
    None,
    All,
    /// Each file ends anywhere in them, and any of their sectors may be missing.
    Random(u64),
}

/// One of the ways in which a power cut can turn out.
#[derive(Clone, Debug)]
pub struct Cut {
    /// For each change of names that was not synced, whether it survives.
    pub keeps_names: Vec<bool>,
    pub data_loss: DataLoss,
}

#[derive(Clone, Default)]
pub struct Image {
    pub files: Vec<File>,
    pub live_names: BTreeMap<PathBuf, Node>,
    durable_names: BTreeMap<PathBuf, Node>,
    unsynced_names: Vec<NameChange>,
    pub swap_file: File,
}

impl Image {
    pub fn change_names(&mut self, change: NameChange) {
        apply(&mut self.live_names, &change);
        self.unsynced_names.push(change);
    }

    pub fn sync_folder(&mut self, folder: &Path) {
        let is_in_folder = |change: &mut NameChange| change[0].0.parent() == Some(folder);
        for change in self.unsynced_names.extract_if(.., is_in_folder) {
            apply(&mut self.durable_names, &change);
        }
    }

    /// Each file that has a name, with its contents.
    pub fn named_files(&self) -> impl Iterator<Item = (&Path, &Arc<Vec<u8>>)> {
        self.live_names.iter().filter_map(|(path, node)| match node {
            Node::File(index) => Some((path.as_path(), &self.files[*index].live)),
            Node::Folder => None,
        })
    }

    /// The swap file's contents, unless it is scratch space.
    pub fn durable_swap_file(&self) -> Option<&Arc<Vec<u8>>> {
        Some(&self.swap_file.live).filter(|contents| DurableHeader::starts(contents))
    }

    /// The extremes, the loss of each change of names alone, and some random mixtures.
    pub fn possible_cuts(&self, random: &mut fastrand::Rng) -> Vec<Cut> {
        let count = self.unsynced_names.len();
        let cut = |keeps_names, data_loss| Cut { keeps_names, data_loss };
        let mut cuts = vec![
            cut(vec![false; count], DataLoss::All),
            cut(vec![true; count], DataLoss::All),
            cut(vec![true; count], DataLoss::None),
        ];
        for lost in 0..count {
            cuts.push(cut((0..count).map(|index| index != lost).collect(), DataLoss::None));
        }
        for _ in 0..2 {
            let keeps_names = (0..count).map(|_| random.bool()).collect();
            cuts.push(cut(keeps_names, DataLoss::Random(random.u64(..))));
        }
        cuts
    }

    pub fn after(&self, cut: &Cut) -> Self {
        let mut names = self.durable_names.clone();
        for (change, _) in self.unsynced_names.iter().zip(&cut.keeps_names).filter(|it| *it.1) {
            apply(&mut names, change);
        }
        // What was in a folder is lost with the folder's own name.
        let known = names.clone();
        let is_there = |folder: &Path| folder.parent().is_none() || known.contains_key(folder);
        names.retain(|path, _| path.ancestors().all(is_there));
        Self {
            files: self.files.iter().map(|file| file.after(cut.data_loss)).collect(),
            live_names: names.clone(),
            durable_names: names,
            unsynced_names: Vec::new(),
            swap_file: self.swap_file.after(cut.data_loss),
        }
    }
}

impl File {
    pub fn sync(&mut self) {
        self.durable = Arc::clone(&self.live);
    }

    fn after(&self, loss: DataLoss) -> Self {
        let bytes = match loss {
            DataLoss::Random(seed) if self.live != self.durable => Arc::new(self.torn(seed)),
            DataLoss::None => Arc::clone(&self.live),
            DataLoss::All | DataLoss::Random(_) => Arc::clone(&self.durable),
        };
        Self { live: Arc::clone(&bytes), durable: bytes }
    }

    fn torn(&self, seed: u64) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(seed);
        let (live, durable) = (self.live.len(), self.durable.len());
        let mut bytes = self.durable.to_vec();
        bytes.resize(random.usize(live.min(durable)..=live.max(durable)), 0);
        for (sector, written) in bytes.chunks_mut(SECTOR_BYTES).zip(self.live.chunks(SECTOR_BYTES))
        {
            let length = sector.len().min(written.len());
            if random.u8(..4) > 0 {
                sector[..length].copy_from_slice(&written[..length]);
            }
        }
        bytes
    }
}

fn apply(names: &mut BTreeMap<PathBuf, Node>, change: &NameChange) {
    for (path, node) in change {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}
