//! What a checkpoint's index says of a swap file: exactly which records were live, and whose.

use std::io::BufReader;
use std::path::{Path, PathBuf};

use ahash::HashMap;

use super::error::{Error, InputError, Result};
use super::fault::Fault;
use super::image::{Image, open_regular};
use super::output::{Key, progress};
use super::remote::Live;
use super::survey::read_live;
use crate::config::Config;
use crate::engine::find_index;
use crate::filesystem::{Files, folder_of};
use crate::index::{Contents, FrameKind, Header, IndexError, Reader, Record};
use crate::keyspace::PARTS_DATABASE;
use crate::rdb::{self, Stretch, ValueRef};
use crate::swapfile::{Location, ReadError};
use crate::values::long::{FrozenTexts, LongTexts};
use crate::values::parts::{Owners, PartId, apply_patch};
use crate::values::{End, Kind, Parts, Ranked, SavedForm, Value, adopt_hash_key};
use crate::vm::payload;

/// Where the bytes of a value or of a part are.
#[derive(Clone)]
enum Stored {
    InFile(Location),
    /// With the payload's kind.
    InIndex(u8, Vec<u8>),
}

enum Held {
    Whole(Stored),
    InParts(Value),
}

struct IndexedKey {
    database: usize,
    key: Key,
    kind: Kind,
    held: Held,
}

/// A value or a part that the index holds itself.
pub struct Unswapped {
    pub database: usize,
    pub key: Key,
    pub kind: Kind,
    pub part: Option<PartId>,
    pub bytes: u64,
}

pub struct Checkpoint {
    pub header: Header,
    keys: Vec<IndexedKey>,
    parts: HashMap<PartId, Stored>,
    patches: HashMap<PartId, Vec<u8>>,
    long_texts: LongTexts,
}

/// The index of an AOF that lies beside the swap file under the default names.
pub fn index_beside(swap_file: &Path) -> Option<PathBuf> {
    let dir = folder_of(&std::path::absolute(swap_file).ok()?).into();
    find_index(&Files::default(), &Config { dir, ..Config::default() })
}

impl Checkpoint {
    /// Keeps only the keys that have this name, if one is given.
    pub fn read(path: &Path, image: &Image, only: Option<&Key>) -> Result<Self> {
        Self::try_read(path, image, only).map_err(|cause| Error::Input { path: path.into(), cause })
    }

    fn try_read(
        path: &Path,
        image: &Image,
        only: Option<&Key>,
    ) -> std::result::Result<Self, InputError> {
        let (file, metadata) = open_regular(path)?;
        let bar = progress("Reading the index", metadata.len());
        let mut reader = Reader::new(BufReader::new(bar.wrap_read(file)), metadata.len())?;
        let header = reader.header.clone();
        let is_of_image = image.durable.is_some_and(|durable| {
            let generations = durable.generations.oldest..=durable.generations.newest;
            durable.id == header.swap_file && generations.contains(&header.generation)
        });
        if !is_of_image {
            return Err(InputError::OtherIndex);
        }
        // The file may have grown while the checkpoint was being made.
        let pages = header.pages.max(image.geometry.pages);
        // Stubs are recognized by the key.
        adopt_hash_key(header.hash_key);
        let mut owners = Owners::default();
        owners.begin_adopting(header.part_ids);
        let mut checkpoint = Self {
            header,
            keys: Vec::new(),
            parts: HashMap::default(),
            patches: HashMap::default(),
            long_texts: LongTexts::default(),
        };
        let mut texts = None;
        while let Some(frame) = reader.next_frame()? {
            if frame.kind == FrameKind::LongTexts {
                let restored = FrozenTexts::restore(&frame.contents, &mut owners);
                texts = Some(restored.ok_or_else(|| frame.damage("a long element is malformed"))?);
                continue;
            }
            for record in frame.records().take_while(|_| frame.kind != FrameKind::Library) {
                let record = record?;
                if record.database == PARTS_DATABASE || only.is_none_or(|it| *it.0 == *record.key) {
                    let added = checkpoint.add(record, pages, &mut owners);
                    added.ok_or_else(|| frame.damage("a value is malformed"))?;
                }
            }
        }
        let mut ids = (0..owners.id_limit()).map(PartId);
        if ids.any(|id| owners.count(id) > 0 && !checkpoint.parts.contains_key(&id)) {
            return Err(IndexError::Damaged { offset: 0, cause: "parts are missing" }.into());
        }
        if let Some(texts) = texts {
            texts.install(&mut owners);
            checkpoint.long_texts = owners.long_texts;
        }
        Ok(checkpoint)
    }

    fn add(&mut self, record: Record<'_>, pages: u64, owners: &mut Owners) -> Option<()> {
        let Record { database, key, kind, .. } = record;

        let held = match record.contents {
            Contents::Swapped(it) if it.runs.as_slice().iter().any(|run| run.end() > pages) => {
                return None;
            }
            Contents::Swapped(location) => Held::Whole(Stored::InFile(location)),
            Contents::Payload(form, bytes) => Held::Whole(Stored::InIndex(form, bytes.into())),
            Contents::Patch(patch) => {
                self.patches.insert(PartId::from_key(key)?, patch.into());
                return Some(());
            }
            Contents::Directories(it) => {
                Held::InParts(Value::restore(kind, SavedForm::InParts(owners), it)?)
            }
        };
        match held {
            Held::Whole(part) if database == PARTS_DATABASE => {
                self.parts.insert(PartId::from_key(key)?, part);
            }
            held => self.keys.push(IndexedKey { database, key: Key(key.into()), kind, held }),
        }
        Some(())
    }

    /// The records that it names, and what it holds itself. A shared part comes once for each key.
    pub fn contents(&self) -> (Vec<Live>, Vec<Unswapped>) {
        let (mut records, mut unswapped) = (Vec::new(), Vec::new());
        for &IndexedKey { database, ref key, kind, ref held } in &self.keys {
            let mut add = |stored: &Stored, part| match stored {
                Stored::InFile(location) => {
                    let (key, location) = (key.clone(), location.clone());
                    records.push(Live { database, key, kind, part, is_swapped: None, location });
                }
                Stored::InIndex(_, payload) => {
                    let bytes = payload.len() as u64;
                    unswapped.push(Unswapped { database, key: key.clone(), kind, part, bytes });
                }
            };
            match held {
                Held::Whole(stored) => add(stored, None),
                Held::InParts(value) => {
                    let texts = self.long_texts.of_value(value);
                    for layout in
                        value.layouts().into_iter().chain(texts.iter().filter_map(Ranked::layout))
                    {
                        let shares = layout.shares(0..layout.element_count(), End::Front);
                        for id in shares.filter_map(|share| share.part.id()) {
                            add(&self.parts[&id], Some(id));
                        }
                    }
                }
            }
        }
        (records, unswapped)
    }

    /// The databases of its keys.
    pub fn databases(&self) -> impl Iterator<Item = usize> {
        self.keys.iter().map(|key| key.database)
    }

    /// The value of its first key in `database`, which must have one.
    pub fn value(&self, database: usize, image: &Image) -> Result<Value> {
        let found = self.keys.iter().find(|key| key.database == database);
        let IndexedKey { key, held, .. } = found.expect("the database has the key");
        let damaged = |fault| Error::Damaged { key: key.clone(), fault };
        let undecodable = || damaged(ReadError::Undecodable.into());
        let mut reader = image.reader();
        let mut read = |stored: &Stored| match stored {
            Stored::InIndex(form, payload) => Ok((*form, payload.clone())),
            Stored::InFile(location) => {
                read_live(&mut reader, image, location, |it| Ok((it.label.kind, it.payload()?)))?
                    .map_err(damaged)
            }
        };
        let value = match held {
            Held::Whole(stored) => {
                let (form, bytes) = read(stored)?;
                return payload::decode_owned(form, bytes).map_err(Fault::from).map_err(damaged);
            }
            Held::InParts(value) => value,
        };
        let mut read_part = |id| -> Result<_> {
            let patch = self.patches.get(&id).map_or(&[][..], Vec::as_slice);
            let mut part = read(&self.parts[&id])?.1;
            apply_patch(patch, &mut part).ok_or_else(undecodable)?;
            Ok(part)
        };
        let (mut outline, mut encoded) = (ValueRef::Value(value).outline(), Vec::new());
        while let Some(stretch) = outline.take(&self.long_texts, usize::MAX) {
            match stretch {
                Stretch::Raw(bytes) => encoded.extend(bytes),
                Stretch::Parts(format, layout, ranks) => {
                    for share in layout.shares(ranks, End::Front) {
                        let id = share.part.id().expect("a restored directory has only ids");
                        let Ok(()) = format.put(&read_part(id)?, share.offsets, &mut encoded);
                    }
                }
                Stretch::Stubbed(part) => {
                    let expanded = outline.expand(&part, &read_part(part.id)?, &self.long_texts);
                    expanded.map_err(|_| undecodable())?;
                }
            }
        }
        rdb::decode_value(&encoded, &mut Parts::none()).map_err(|_| undecodable())
    }
}
