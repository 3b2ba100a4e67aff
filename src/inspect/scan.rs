//! Finds the records in a file with no bitmap to go by, and tells damage from leftovers.
//!
//! Freed pages are not wiped, so a dead record stays in the file until newer ones overwrite it. Its
//! checksum then fails, just as a damaged record's does. The difference is that one of the dead
//! record's pages starts with the newer record's header or link, or has become a hole.

use std::collections::HashSet;
use std::ops::Range;

use super::error::Result;
use super::fault::Fault;
use super::image::{Image, Reader};
use super::output::progress;
use crate::swapfile::{BLOCK_BYTES, Geometry, Header, Label, Link, ReadError, Record, Run, Runs};

/// An overwritten record can still pass its checksum if only this many of its last bytes were hit,
/// since the new bytes may equal the old ones by chance.
const CHANCE_BYTES: usize = 8;
const PROGRESS_STEP_BYTES: u64 = 8 << 20;

pub enum Finding<'a> {
    Sound(&'a Record<'a>),
    /// A record that fails its checks. It has no label if the file ends within its header or key.
    Faulty(Option<Label<'a>>, Fault),
    /// A dead record whose later pages have been reused.
    Overwritten,
    /// A written page that belongs to no record that can be found.
    Headerless,
}

/// Visits all that is in the file, from its start to its end.
pub fn scan(image: &Image, visit: &mut dyn FnMut(Finding<'_>, &Runs)) -> Result<()> {
    let (geometry, written) = (image.geometry, image.written_ranges()?);
    let bar = progress("Reading", written.iter().map(|range| range.end - range.start).sum());
    let mut scanner = Scanner {
        reader: image.reader(),
        geometry,
        end: image.end(),
        written: &written,
        explained_until: 0,
        followed: HashSet::new(),
        visit,
    };
    let mut page = image.header_pages();
    for range in &written {
        for start in range.clone().step_by(PROGRESS_STEP_BYTES as usize) {
            let end = range.end.min(start + PROGRESS_STEP_BYTES);
            page = page.max(start.div_ceil(geometry.page_size));
            while page * geometry.page_size < end {
                page += scanner.examine(page)?;
            }
            bar.inc(end - start);
        }
    }
    Ok(())
}

/// What a page starts with, and the bit that had to be flipped back to see that.
enum Start {
    Header(Header, Option<usize>),
    Link(Link, Option<usize>),
}

impl Start {
    fn of(bytes: &[u8]) -> Option<Self> {
        let recognise = |bytes: &[u8], bit| {
            let header = Header::recognise(bytes).map(|header| Self::Header(header, bit));
            header.or_else(|| Link::recognise(bytes).map(|link| Self::Link(link, bit)))
        };
        if !Header::may_start(bytes) && !Link::may_start(bytes) {
            return None;
        }
        recognise(bytes, None).or_else(|| {
            let mut mended = bytes.to_vec();
            (0..bytes.len() * 8).find_map(|bit| {
                flip(&mut mended, bit);
                let start = recognise(&mended, Some(bit));
                flip(&mut mended, bit);
                start
            })
        })
    }
}

fn flip(bytes: &mut [u8], bit: usize) {
    bytes[bit / 8] ^= 1 << (bit % 8);
}

/// A copy of the record that `bytes` start with, if flipping one bit back makes it sound.
pub fn mend(bytes: &[u8]) -> Option<(Vec<u8>, usize)> {
    let Start::Header(header, bit) = Start::of(&bytes[..bytes.len().min(Header::MOST_BYTES)])?
    else {
        return None;
    };
    let record = bytes.get(..header.record_bytes())?;
    let bit = bit.or_else(|| Header::flipped_bit(record)).filter(|bit| bit / 8 < record.len())?;
    let mut mended = record.to_vec();
    flip(&mut mended, bit);
    Record::parse(&mended).is_ok().then_some((mended, bit))
}

struct Scanner<'a> {
    reader: Reader<'a>,
    geometry: Geometry,
    end: u64,
    written: &'a [Range<u64>],
    /// Pages below this belong to records already found. A newer record may still start among them.
    explained_until: u64,
    /// The runs that links have led to. None is followed twice, so no chain goes on for ever.
    followed: HashSet<u64>,
    visit: &'a mut dyn FnMut(Finding<'_>, &Runs),
}

impl Scanner<'_> {
    /// Returns how many pages further on the next record may start.
    fn examine(&mut self, page: u64) -> Result<u64> {
        match self.start_at(page)? {
            Some(Start::Header(header, flipped)) => {
                let run =
                    Run { first: page, count: self.geometry.pages_for(header.record_bytes()) };
                if self.examine_record(&Runs::One(run), header, flipped.is_some(), None)? {
                    return Ok(self.geometry.pages_for(header.record_bytes() - CHANCE_BYTES));
                }
            }
            Some(Start::Link(link, _)) => {
                self.explained_until = self.explained_until.max(page + u64::from(link.pages));
                if link.is_first {
                    self.examine_chain(page)?;
                }
            }
            None => {}
        }
        if page >= self.explained_until && !self.is_blank(page, 1)? {
            (self.visit)(Finding::Headerless, &Runs::One(Run { first: page, count: 1 }));
        }
        Ok(1)
    }

    /// Leaves out whatever would reach past the last page, which no server wrote.
    fn start_at(&mut self, page: u64) -> Result<Option<Start>> {
        let Geometry { page_size, pages } = self.geometry;
        let start =
            Start::of(self.reader.bytes(page.saturating_mul(page_size), Header::MOST_BYTES)?);
        Ok(start.filter(|start| {
            let count = match start {
                Start::Header(header, _) => self.geometry.pages_for(header.record_bytes()),
                Start::Link(link, _) => link.pages.into(),
            };
            (1..=pages.saturating_sub(page)).contains(&count)
        }))
    }

    fn examine_chain(&mut self, first: u64) -> Result<()> {
        let (mut runs, mut page, mut tag, mut fault) = (Vec::new(), first, None, None);
        let mut pages_left = self.geometry.pages_for(self.end as usize);
        while page != 0 {
            match self.start_at(page)? {
                Some(Start::Link(link, flipped))
                    if link.is_first == runs.is_empty()
                        && *tag.get_or_insert(link.tag) == link.tag
                        && u64::from(link.pages) <= pages_left
                        && self.followed.insert(page) =>
                {
                    runs.push(Run { first: page, count: link.pages.into() });
                    fault = fault.or(flipped.map(|_| Fault::FlippedLink));
                    (page, pages_left) = (link.next_page, pages_left - u64::from(link.pages));
                }
                _ => {
                    (self.visit)(Finding::Overwritten, &Runs::Several(runs.into()));
                    return Ok(());
                }
            }
        }
        let runs = Runs::Several(runs.into());
        let bytes = self.reader.contents(&runs)?;
        match Start::of(&bytes[..bytes.len().min(Header::MOST_BYTES)]) {
            Some(Start::Header(header, flipped)) => {
                self.examine_record(&runs, header, flipped.is_some(), fault)?;
            }
            _ if self.is_overwritten(&runs)? => (self.visit)(Finding::Overwritten, &runs),
            _ => (self.visit)(Finding::Faulty(None, Fault::MaybeOverwritten), &runs),
        }
        Ok(())
    }

    /// Returns whether the record is whole, so that no other can start within it.
    fn examine_record(
        &mut self,
        runs: &Runs,
        header: Header,
        is_header_mended: bool,
        link_fault: Option<Fault>,
    ) -> Result<bool> {
        let first_run_end = runs.as_slice().first().map_or(0, |run| run.end());
        let explained_until = self.explained_until.max(first_run_end);
        let error = match Record::parse(self.reader.contents(runs)?) {
            Ok(record) => {
                let faulty = link_fault.map(|fault| Finding::Faulty(Some(record.label), fault));
                (self.visit)(faulty.unwrap_or(Finding::Sound(&record)), runs);
                self.explained_until = explained_until;
                return Ok(true);
            }
            Err(error) => error,
        };
        if self.is_overwritten(runs)? {
            // A header that needed mending may be no header at all, unless the checksum agrees.
            if !is_header_mended {
                (self.visit)(Finding::Overwritten, runs);
                self.explained_until = explained_until;
            }
            return Ok(false);
        }
        if let Some((mended, bit)) = mend(self.reader.contents(runs)?) {
            let label = Record::parse(&mended).ok().map(|record| record.label);
            (self.visit)(Finding::Faulty(label, Fault::FlippedBit(bit)), runs);
            self.explained_until = explained_until;
        } else if !is_header_mended {
            let fault = self.diagnose(runs, error)?;
            (self.visit)(Finding::Faulty(header.label(self.reader.contents(runs)?), fault), runs);
            self.explained_until = explained_until;
        }
        Ok(false)
    }

    fn is_overwritten(&mut self, runs: &Runs) -> Result<bool> {
        let page_size = self.geometry.page_size;
        for run in runs.as_slice() {
            let start = run.first * page_size;
            let index = self.written.partition_point(|range| range.end <= start);
            let hole = self.written.get(index).map_or(start, |range| range.end);
            // The unused end of a record's last page may never have been written, and so be a hole.
            if hole < self.end && hole <= (run.end() - 1) * page_size {
                return Ok(true);
            }
            for page in run.first + 1..run.end().min(self.end.div_ceil(page_size)) {
                if self.start_at(page)?.is_some() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// What is wrong with a record that shows no sure sign of having been overwritten.
    fn diagnose(&mut self, runs: &Runs, error: ReadError) -> Result<Fault> {
        let block = self.geometry.block_pages();
        for run in runs.as_slice() {
            if run.end() * self.geometry.page_size > self.end {
                return Ok(ReadError::Truncated.into());
            }
            // Zeros may mean a dead record whose block was made a hole and then partly reused.
            for page in ((run.first + 1).next_multiple_of(block)..run.end()).step_by(block as usize)
            {
                if self.is_blank(page, block.min(run.end() - page))? {
                    return Ok(Fault::Zeroed);
                }
            }
        }
        // With tiny pages a header spans several, so the newer record's may be partly gone too.
        let has_tiny_pages = self.geometry.page_size < Link::BYTES as u64 * 2;
        Ok(if has_tiny_pages { Fault::MaybeOverwritten } else { error.into() })
    }

    fn is_blank(&mut self, first: u64, pages: u64) -> Result<bool> {
        let length = (pages * self.geometry.page_size).min(BLOCK_BYTES) as usize;
        let bytes = self.reader.bytes(first * self.geometry.page_size, length)?;
        Ok(bytes == &[0; BLOCK_BYTES as usize][..bytes.len()])
    }
}
