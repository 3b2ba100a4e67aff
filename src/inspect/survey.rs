//! What a file holds: the records that a server or a checkpoint calls live, or else each key's newest.

use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;

use super::checkpoint::{Checkpoint, Unswapped};
use super::error::Result;
use super::fault::Fault;
use super::image::{Image, Reader};
use super::output::{Key, counted, progress, size};
use super::remote::{Live, Remote};
use super::scan::{Finding, mend, scan};
use crate::keyspace::PARTS_DATABASE;
use crate::swapfile::{Geometry, Label, Location, ReadError, Record, Run, Runs};
use crate::values::Kind;
use crate::values::parts::PartId;
use crate::vm::payload;

/// Who knows which records are live.
pub enum Witness {
    Server(Remote),
    Checkpoint(Box<Checkpoint>),
}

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

/// A key's record, or that of one of its parts.
pub struct Item {
    /// [`PARTS_DATABASE`] for a part whose key is not known.
    pub database: usize,
    pub key: Key,
    pub kind: Kind,
    pub part: Option<PartId>,
    pub runs: Runs,
    /// Whether the value is in RAM too. Only a server knows.
    pub is_clean: Option<bool>,
    pub contents: std::result::Result<Sizes, Fault>,
}

impl Item {
    fn of(live: Live, contents: Contents<Sizes>) -> Self {
        let Live { database, key, kind, part, is_swapped, location } = live;
        let is_clean = is_swapped.map(|is_swapped| !is_swapped);
        Self { database, key, kind, part, runs: location.runs, is_clean, contents }
    }

    fn without_record(Unswapped { database, key, kind, part, bytes }: Unswapped) -> Self {
        let contents = Ok(Sizes { value: bytes, ..Sizes::default() });
        Self { database, key, kind, part, runs: Runs::Several([].into()), is_clean: None, contents }
    }

    /// All zero for a damaged record.
    pub fn sizes(&self) -> Sizes {
        self.contents.as_ref().copied().unwrap_or_default()
    }
}

pub struct Survey {
    pub geometry: Geometry,
    pub header_pages: u64,
    pub disk_bytes: u64,
    /// One for each record, in the file's order.
    pub items: Vec<Item>,
    /// What takes no pages of its own: parts that an item of another key has too, and values that
    /// a checkpoint's index holds itself.
    pub others: Vec<Item>,
    /// Whether a server or a checkpoint said which records are live.
    pub is_exact: bool,
    /// What a reader should know before trusting the rest.
    pub caveats: Vec<String>,
}

impl Survey {
    /// Looks only at `key`, if one is given.
    pub fn take(image: &Image, witness: Option<&mut Witness>, key: Option<&Key>) -> Result<Self> {
        let mut survey = Self {
            geometry: image.geometry,
            header_pages: image.header_pages(),
            disk_bytes: image.metadata.blocks() * 512,
            items: Vec::new(),
            others: Vec::new(),
            is_exact: witness.is_some(),
            caveats: Vec::new(),
        };
        match witness {
            Some(Witness::Server(remote)) => {
                survey.read_all(image, remote.extents(image, key)?, Some(remote))?;
            }
            Some(Witness::Checkpoint(checkpoint)) => {
                let (records, unswapped) = checkpoint.contents();
                survey.others.extend(unswapped.into_iter().map(Item::without_record));
                survey.read_all(image, records, None)?;
                survey.caveats.push(as_of(checkpoint));
                // A server reuses the pages once its next checkpoint has replaced this one.
                if survey.items.iter().any(|item| item.contents.is_err()) {
                    image.ensure_unchanged()?;
                }
            }
            None => {
                survey.items = newest_items(image, key)?;
                survey.caveats.push(staleness(image).to_owned());
                survey.caveats.extend(nameless_parts(&survey.items));
            }
        }
        if !image.is_in_use() {
            image.ensure_unchanged()?;
        }
        survey.caveats.extend(cut_short(image));
        Ok(survey)
    }

    fn read_all(
        &mut self,
        image: &Image,
        mut extents: Vec<Live>,
        mut remote: Option<&mut Remote>,
    ) -> Result<()> {
        let identity = |live: &Live| (live.location.runs.first_page(), live.location.stamp);
        extents.sort_unstable_by(|one, other| {
            let [one, other] = [one, other].map(|it| (identity(it), it.database, &it.key));
            one.cmp(&other)
        });
        // A scan may meet a key twice, and under two names if it was renamed meanwhile.
        extents.dedup_by(|one, other| {
            let is_of_copy =
                one.part.is_some() && (one.database, &one.key) != (other.database, &other.key);
            identity(one) == identity(other) && !is_of_copy
        });
        let bytes = |live: &Live| live.location.runs.page_count() * image.geometry.page_size;
        let bar = progress("Reading", extents.iter().map(bytes).sum());
        let (mut reader, mut previous) = (image.reader(), None);
        let sizes = |record: &Record<'_>| Ok(record.into());
        for live in extents {
            bar.inc(bytes(&live));
            let is_shared = previous.replace(identity(&live)) == Some(identity(&live));
            let read = match (read_live(&mut reader, image, &live.location, sizes)?, &mut remote) {
                (Err(_), Some(remote)) => read_current(image, remote, &live, sizes)?,
                (contents, _) => Some((live, contents)),
            };
            let list = if is_shared { &mut self.others } else { &mut self.items };
            list.extend(read.map(|(live, contents)| Item::of(live, contents)));
        }
        self.items.sort_by_key(|item| item.runs.first_page());
        Ok(())
    }

    pub fn runs(&self) -> impl Iterator<Item = (Run, &Item)> {
        self.items.iter().flat_map(|item| item.runs.as_slice().iter().map(move |&run| (run, item)))
    }

    pub fn used_pages(&self) -> u64 {
        self.runs().map(|(run, _)| run.count).sum()
    }

    /// No page from here on is used.
    pub fn frontier(&self) -> u64 {
        self.runs().map(|(run, _)| run.end()).max().unwrap_or(self.header_pages)
    }
}

pub fn as_of(checkpoint: &Checkpoint) -> String {
    let time = jiff::Timestamp::from_second(checkpoint.header.unix_ms / 1000).unwrap_or_default();
    format!("As of the checkpoint of {time}. Later writes are only in the AOF's incremental files.")
}

fn nameless_parts(items: &[Item]) -> Option<String> {
    let count = items.iter().filter(|item| item.database == PARTS_DATABASE).count() as u64;
    (count > 0).then(|| {
        let parts = counted(count, "part");
        format!(
            "Only a server or a checkpoint can tell the keys and types of {parts} of big values."
        )
    })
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
        let is_wanted =
            key.is_none_or(|key| *key.0 == *label.key && label.database != PARTS_DATABASE);
        if let Some(kind) = payload::type_of(label.kind).filter(|_| is_wanted) {
            let (database, key, runs) = (label.database, Key(label.key.into()), runs.clone());
            found.push((
                label.order,
                Item { database, key, kind, part: None, runs, is_clean: None, contents },
            ));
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

type Contents<T> = std::result::Result<T, Fault>;

/// Reads the latest record of a key or a part from a file in use. `None` if it has none any more.
///
/// The server may reuse pages at any moment, so a bad read counts only if the key had those pages
/// both before and after it.
pub fn read_current<T>(
    image: &Image,
    remote: &mut Remote,
    earlier: &Live,
    take: impl Fn(&Record<'_>) -> Contents<T>,
) -> Result<Option<(Live, Contents<T>)>> {
    let mut failed: Option<(Location, Fault)> = None;
    while let Some(live) = remote.current(earlier, image.geometry)? {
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

pub fn read_live<T>(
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
