//! Strings: plain bytes while they swap whole, and then a range of bytes in each part.

use std::borrow::Cow;
use std::ops::Range;

use super::Value;
use super::field::Field;
use super::parts::{
    Changed, Directory, End, Layout, Owners, PartResult, Parts, Ranked, or_roll_back,
};

static ZEROS: [u8; 4096] = [0; _];

/// A write of up to this many parts of the usual size reads them beforehand. A longer one is rolled back if it fails.
const MOST_PREPARED_PARTS: usize = 64;

/// A string in parts. The directory counts bytes.
///
/// A part holds at most the first `part_size` bytes of its range, and the rest are zeros. So the
/// empty stretches of a bitmap take no room.
#[derive(Clone)]
pub struct LongString {
    directory: Directory<()>,
    /// It follows from `vm-part-size` when the string was made.
    part_size: usize,
}

impl LongString {
    pub fn new(parts: &Parts<'_>) -> Self {
        let is_stored = matches!(parts, Parts::Stored(_));
        Self { directory: Directory::new(is_stored), part_size: parts.limits().part_size }
    }

    pub fn from_bytes(parts: &mut Parts<'_>, bytes: &[u8]) -> Self {
        let mut string = Self::new(parts);
        string.append_parts(parts, bytes);
        string
    }

    /// For a string that comes whole, as from SET. It will probably be read whole too, which is
    /// quicker from longer parts. Reading one costs no more than reading a value that swaps whole.
    pub fn in_long_parts(parts: &mut Parts<'_>, bytes: &[u8]) -> Self {
        let mut string = Self { part_size: parts.limits().largest_whole(), ..Self::new(parts) };
        string.append_parts(parts, bytes);
        string
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.directory.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn directory(&self) -> &Directory<()> {
        &self.directory
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.directory.heap_bytes()
    }

    pub(super) fn store_parts(&mut self, parts: &mut Parts<'_>) {
        self.directory.store(parts);
    }

    pub(super) fn save(&self, out: &mut Vec<u8>) {
        self.part_size.put(out);
        self.directory.save(out);
    }

    pub(super) fn restore(input: &mut &[u8], owners: Option<&mut Owners>) -> Option<Self> {
        let part_size = usize::take(input).filter(|&size| size > 0)?;
        Some(Self { part_size, directory: Directory::restore(input, owners)? })
    }

    /// Adds `bytes` at the end in new parts, which reads nothing, and swaps them out as it goes.
    pub fn append_parts(&mut self, parts: &mut Parts<'_>, bytes: &[u8]) {
        for piece in bytes.chunks(self.part_size) {
            if is_zero(piece) {
                self.pad(parts, self.len() + piece.len());
            } else {
                self.directory.insert(parts, self.len(), ((), piece.len(), piece.to_vec()));
                parts.make_room();
            }
        }
    }

    /// Reads the parts that writing to `range` would change.
    fn check_write(&self, parts: &mut Parts<'_>, range: Range<usize>) -> PartResult<()> {
        let layout: &dyn Layout = &self.directory;
        let shares = layout.shares(range.clone(), End::Front);
        let changed = shares.filter(|share| share.offsets.start < self.part_size).map(|it| it.part);
        let past_end = range.start.checked_sub(self.len());
        let last = self
            .directory
            .last()
            .filter(|last| past_end.is_some_and(|gap| last.count + gap < self.part_size));
        parts.check(changed.chain(last.map(|last| last.part)))
    }

    fn write(&mut self, parts: &mut Parts<'_>, offset: usize, bytes: &[u8]) -> PartResult<()> {
        let is_prepared = bytes.len() <= MOST_PREPARED_PARTS * parts.limits().part_size;
        if is_prepared {
            self.check_write(parts, offset..offset + bytes.len())?;
        }
        or_roll_back(self, !is_prepared, |this| {
            this.pad(parts, offset + bytes.len());
            let mut written = 0;
            while written < bytes.len() {
                written += this.write_in_one_part(parts, offset + written, &bytes[written..])?;
                if !is_prepared {
                    parts.make_room();
                }
            }
            Ok(())
        })
    }

    /// Lengthens it with zeros to at least `len`.
    fn pad(&mut self, parts: &mut Parts<'_>, len: usize) {
        let missing = len.saturating_sub(self.len());
        match self.directory.last().map(|last| (last.path, last.count)) {
            _ if missing == 0 => {}
            Some((path, count)) => self.directory.set_count(parts, path, count + missing),
            None => self.directory.insert(parts, 0, ((), missing, Vec::new())),
        }
    }

    /// Writes as many of `bytes` as belong in the part that holds `offset`, and returns how many.
    fn write_in_one_part(
        &mut self,
        parts: &mut Parts<'_>,
        offset: usize,
        bytes: &[u8],
    ) -> PartResult<usize> {
        let (slot, within) = self.directory.at(offset).expect("the string has been padded");
        let (path, count, part_size) = (slot.path, slot.count, self.part_size);
        if within >= part_size {
            let kept = within - within % part_size;
            self.directory.set_count(parts, path, kept);
            self.directory.insert(parts, offset - within + kept, ((), count - kept, Vec::new()));
            return Ok(0);
        }
        let end = (within + bytes.len()).min(count).min(part_size);
        let bytes = &bytes[..end - within];
        if parts.read(slot.part)?.get(within..end) != Some(bytes) {
            self.directory.change(parts, path, count, |(), part| {
                if end > part.capacity() {
                    part.reserve_exact((2 * part.len()).clamp(end, part_size) - part.len());
                }
                let (start, removed_end) = (within.min(part.len()), end.min(part.len()));
                part.resize(part.len().max(end), 0);
                part[within..end].copy_from_slice(bytes);
                Changed::stretch(start..end, removed_end - start)
            });
        }
        Ok(bytes.len())
    }
}

/// Its items are pieces of the string, which always come from the front.
impl Ranked for LongString {
    type Item<'a> = &'a [u8];

    fn size(&self) -> usize {
        self.len()
    }

    fn layout(&self) -> Option<&dyn Layout> {
        Some(&self.directory)
    }

    fn visit_while(
        &self,
        parts: &mut Parts<'_>,
        range: Range<usize>,
        _: End,
        mut visit: impl FnMut(&mut Parts<'_>, &[u8]) -> PartResult<bool>,
    ) -> PartResult<()> {
        let (layout, mut copy): (&dyn Layout, _) = (&self.directory, Vec::new());
        layout.walk(parts, range, End::Front, |parts, share| {
            let part = if share.offsets.start < share.size { parts.read(share.part)? } else { &[] };
            part.clone_into(&mut copy);
            for piece in pieces(&copy, share.offsets) {
                if !visit(parts, piece)? {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }

    fn visit(
        &self,
        parts: &mut Parts<'_>,
        range: Range<usize>,
        _: End,
        mut visit: impl FnMut(&[u8]),
    ) -> PartResult<()> {
        Text::Long(self).visit_while(parts, range, |piece| {
            visit(piece);
            true
        })
    }
}

/// The bytes at `offsets` of the range that `part` begins, zeros included.
pub fn pieces(part: &[u8], offsets: Range<usize>) -> impl Iterator<Item = &[u8]> {
    let stored = &part[offsets.start.min(part.len())..offsets.end.min(part.len())];
    let zeros = offsets.len() - stored.len();
    let zeros =
        (0..zeros).step_by(ZEROS.len()).map(move |done| &ZEROS[..ZEROS.len().min(zeros - done)]);
    Some(stored).filter(|stored| !stored.is_empty()).into_iter().chain(zeros)
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(ZEROS.len()).all(|chunk| *chunk == ZEROS[..chunk.len()])
}

/// A string in either form.
#[derive(Clone, Copy)]
pub enum Text<'a> {
    Short(&'a [u8]),
    Long(&'a LongString),
}

impl Default for Text<'_> {
    fn default() -> Self {
        Self::Short(&[])
    }
}

impl<'a> Text<'a> {
    #[inline]
    pub fn of(value: &'a Value) -> Option<Self> {
        match value {
            Value::String(bytes) => Some(Self::Short(bytes)),
            Value::LongString(string) => Some(Self::Long(string)),
            _ => None,
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Short(bytes) => bytes.len(),
            Self::Long(string) => string.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Shows `visit` what there is of `range`, a piece at a time, until it returns false.
    #[inline]
    pub fn visit_while(
        self,
        parts: &mut Parts<'_>,
        range: Range<usize>,
        mut visit: impl FnMut(&[u8]) -> bool,
    ) -> PartResult<()> {
        let layout: &dyn Layout = match self {
            Self::Short(bytes) => {
                bytes.get(range.start..range.end.min(bytes.len())).map(visit);
                return Ok(());
            }
            Self::Long(string) => &string.directory,
        };
        layout.walk(parts, range, End::Front, |parts, share| {
            let part = if share.offsets.start < share.size { parts.read(share.part)? } else { &[] };
            Ok(pieces(part, share.offsets).all(&mut visit))
        })
    }

    /// Fills `buffer` with the bytes from `offset` on, and with zeros past the end.
    #[inline]
    pub fn read(
        self,
        parts: &mut Parts<'_>,
        offset: usize,
        mut buffer: &mut [u8],
    ) -> PartResult<()> {
        self.visit_while(parts, offset..offset + buffer.len(), |piece| {
            buffer.split_off_mut(..piece.len()).map(|room| room.copy_from_slice(piece)).is_some()
        })?;
        buffer.fill(0);
        Ok(())
    }

    /// Shows `visit` copies of `range` in blocks, and swaps out what it has passed.
    pub fn for_each_block(
        self,
        parts: &mut Parts<'_>,
        range: Range<usize>,
        mut visit: impl FnMut(&mut Parts<'_>, &[u8]),
    ) -> PartResult<()> {
        const BLOCK_BYTES: usize = 256 << 10;
        for start in range.clone().step_by(BLOCK_BYTES) {
            let block = self.gather(parts, start..range.end.min(start + BLOCK_BYTES))?;
            visit(parts, &block);
            parts.make_room();
        }
        Ok(())
    }

    /// What there is of `range` in one piece, which for a long string is a copy.
    pub fn gather(self, parts: &mut Parts<'_>, range: Range<usize>) -> PartResult<Cow<'a, [u8]>> {
        let range = range.start.min(self.len())..range.end.min(self.len());
        if let Self::Short(bytes) = self {
            return Ok(bytes[range].into());
        }
        let mut bytes = Vec::with_capacity(range.len());
        self.visit_while(parts, range, |piece| {
            bytes.extend_from_slice(piece);
            true
        })?;
        Ok(bytes.into())
    }
}

/// Writes `bytes` at `offset` of a string, which is lengthened with zeros if need be.
pub fn write(
    string: &mut Value,
    parts: &mut Parts<'_>,
    offset: usize,
    bytes: &[u8],
) -> PartResult<()> {
    let end = offset + bytes.len();
    match string {
        Value::String(short) if parts.splits(end) => {
            let mut long = LongString::from_bytes(parts, short);
            long.write(parts, offset, bytes)?;
            *string = Value::LongString(Box::new(long));
        }
        Value::String(short) => {
            if end > short.capacity() {
                short.reserve_exact(
                    end.max(2 * short.len()).min(parts.limits().largest_whole()).max(end)
                        - short.len(),
                );
            }
            short.resize(short.len().max(end), 0);
            short[offset..end].copy_from_slice(bytes);
        }
        Value::LongString(long) => long.write(parts, offset, bytes)?,
        _ => unreachable!("only a string is written to"),
    }
    Ok(())
}
