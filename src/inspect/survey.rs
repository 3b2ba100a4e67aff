//! What a file holds: the records that a server calls live, or else each key's newest.

use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;

use super::error::Result;
use super::fault::Fault;
use super::image::{Image, Reader};
use super::output::{Key, progress, size};
use super::remote::{Live, Remote};
use super::scan::{Finding, mend, scan};
use crate::swapfile::{Geometry, Label, Location, ReadError, Record, Run, Runs};
use crate::values::Kind;
use crate::vm::payload;

#[derive(Clone, Copy, Default)]
pub struct Sizes {
    /// Before compression, and after.
    pub value: u64,
    pub stored: u64,
    /// With its header and key.
    pub record: u64,
}

impl From<&Record<'_>> for Sizes {
    fn from(record: &Record<'_>) -> Self {
        let [value, stored, record] =
            [record.payload_length, record.stored.len(), record.length].map(|bytes| bytes as u64);
        Self { value, stored, record }
    }
}

/// One key's record.
pub struct Item {
    pub database: usize,
    pub key: Key,
    pub kind: Kind,
    pub runs: Runs,
    /// Whether the value is in RAM too. Only a server knows.
    pub is_clean: Option<bool>,
    pub contents: std::result::Result<Sizes, Fault>,
}

impl Item {
    /// All zero for a damaged record.
    pub fn sizes(&self) -> Sizes {
        self.contents.as_ref().copied().unwrap_or_default()
    }
}

pub struct Survey {
    pub geometry: Geometry,
    pub disk_bytes: u64,
    /// In the file's order.
    pub items: Vec<Item>,
    /// Whether a server said which records are live.
    pub is_exact: bool,
    /// What a reader should know before trusting the rest.
    pub caveats: Vec<String>,
}

impl Survey {
    /// Looks only at `key`, if one is given.
    pub fn take(image: &Image, remote: Option<&mut Remote>, key: Option<&Key>) -> Result<Self> {
        let (is_exact, mut caveats) = (remote.is_some(), Vec::new());
        let items = match remote {
            Some(remote) => live_items(image, remote, key)?,
            None => {
                caveats.push(staleness(image).to_owned());
                newest_items(image, key)?
            }
        };
        if !image.is_in_use() {
            image.ensure_unchanged()?;
        }
        caveats.extend(cut_short(image));
        let disk_bytes = image.metadata.blocks() * 512;
        Ok(Self { geometry: image.geometry, disk_bytes, items, is_exact, caveats })
    }

    pub fn runs(&self) -> impl Iterator<Item = (Run, &Item)> {
        self.items.iter().flat_map(|item| item.runs.as_slice().iter().map(move |&run| (run, item)))
    }

    pub fn used_pages(&self) -> u64 {
        self.runs().map(|(run, _)| run.count).sum()
    }

    /// No page from here on is used.
    pub fn frontier(&self) -> u64 {
        self.runs().map(|(run, _)| run.end()).max().unwrap_or(self.geometry.header_pages())
    }
}

fn staleness(image: &Image) -> &'static str {
    if image.is_in_use() {
        "May be stale: a server is changing this file. Add --server HOST:PORT to be exact."
    } else {
        "May be stale: a file alone shows each key's newest record, even if the key was later \
         changed, renamed or deleted."
    }
}

pub fn cut_short(image: &Image) -> Option<String> {
    (image.missing_bytes() > 0).then(|| {
        let (end, whole) = (image.end(), image.geometry.file_bytes());
        let page = end / image.geometry.page_size;
        format!(
            "The file is cut short: it ends in page {page}, at {} of {}.",
            size(end),
            size(whole)
        )
    })
}

fn newest_items(image: &Image, key: Option<&Key>) -> Result<Vec<Item>> {
    let mut found = Vec::new();
    scan(image, &mut |finding, runs| {
        let (label, contents): (Label<'_>, _) = match finding {
            Finding::Sound(record) => (record.label, Ok(record.into())),
            Finding::Faulty(Some(label), fault) if fault.is_certain() => (label, Err(fault)),
            _ => return,
        };
        let is_wanted = key.is_none_or(|key| *key.0 == *label.key);
        if let Some(kind) = payload::type_of(label.kind).filter(|_| is_wanted) {
            let (database, key, runs) = (label.database, Key(label.key.into()), runs.clone());
            found.push((label.order, Item { database, key, kind, runs, is_clean: None, contents }));
        }
    })?;
    let mut newest_first: Vec<_> = (0..found.len()).collect();
    newest_first.sort_by_key(|&index| Reverse(found[index].0));
    let mut seen = ahash::HashSet::with_capacity_and_hasher(found.len(), Default::default());
    let mut is_newest = vec![false; found.len()];
    for index in newest_first {
        is_newest[index] = seen.insert((found[index].1.database, &found[index].1.key));
    }
    let mut is_newest = is_newest.into_iter();
    found.retain(|_| is_newest.next() == Some(true));
    Ok(found.into_iter().map(|(_, item)| item).collect())
}

fn live_items(image: &Image, remote: &mut Remote, key: Option<&Key>) -> Result<Vec<Item>> {
    let extents = match key {
        None => remote.extents(image)?,
        Some(key) => (remote.databases(image)?.into_iter())
            .filter_map(|database| remote.extent(database, key, image.geometry).transpose())
            .collect::<Result<_>>()?,
    };
    let bytes = |live: &Live| live.location.runs.page_count() * image.geometry.page_size;
    let bar = progress("Reading", extents.iter().map(bytes).sum());
    let (mut items, mut reader) = (Vec::with_capacity(extents.len()), image.reader());
    for live in extents {
        bar.inc(bytes(&live));
        let read = match read_live(&mut reader, image, &live.location, |record| Ok(record.into()))?
        {
            Ok(sizes) => Some((live, Ok(sizes))),
            Err(_) => {
                read_current(image, remote, live.database, &live.key, |record| Ok(record.into()))?
            }
        };
        items.extend(read.map(|(Live { database, key, kind, is_swapped, location }, contents)| {
            Item { database, key, kind, runs: location.runs, is_clean: Some(!is_swapped), contents }
        }));
    }
    items.sort_by_key(|item| item.runs.first_page());
    Ok(items)
}

type Contents<T> = std::result::Result<T, Fault>;

/// Reads a key's record from a file in use. `None` if the key has none any more.
///
/// The server may reuse pages at any moment, so a bad read counts only if the key had those pages
/// both before and after it.
pub fn read_current<T>(
    image: &Image,
    remote: &mut Remote,
    database: usize,
    key: &Key,
    take: impl Fn(&Record<'_>) -> Contents<T>,
) -> Result<Option<(Live, Contents<T>)>> {
    let mut failed: Option<(Location, Fault)> = None;
    while let Some(live) = remote.extent(database, key, image.geometry)? {
        let now = &live.location;
        if let Some((before, fault)) = failed
            && (before.runs.as_slice(), before.stamp) == (now.runs.as_slice(), now.stamp)
        {
            return Ok(Some((live, Err(fault))));
        }
        match read_live(&mut image.reader(), image, now, &take)? {
            Ok(contents) => return Ok(Some((live, Ok(contents)))),
            Err(fault) => failed = Some((live.location, fault)),
        }
    }
    Ok(None)
}

fn read_live<T>(
    reader: &mut Reader<'_>,
    image: &Image,
    location: &Location,
    take: impl Fn(&Record<'_>) -> Contents<T>,
) -> Result<Contents<T>> {
    let bytes = reader.contents(&location.runs)?;
    let is_cut = |run: &Run| run.end() * image.geometry.page_size > image.end();
    Ok(match location.check(bytes) {
        Ok(record) => take(&record),
        Err(_) if location.runs.as_slice().iter().any(is_cut) => Err(ReadError::Truncated.into()),
        Err(error) => Err(mend(bytes).map_or(error.into(), |(_, bit)| Fault::FlippedBit(bit))),
    })
}
