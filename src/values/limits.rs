//! How large each type of collection may grow before it leaves its packed form.

use super::long::is_ordinary;

const USUAL_PART_SIZE: usize = 8 << 10;
/// A value of up to this many parts swaps whole. Past it, its directory is under 1% of its size.
const MOST_PARTS_WHOLE: usize = 8;
/// A packed collection swaps whole, so it is never bigger than this, whatever the settings say.
/// Redis's defaults allow about half as much.
pub const LARGEST_PACKED: usize = 128 << 10;

/// The `*-max-listpack-*`, `set-max-intset-entries` and `stream-node-*` settings. Lengths are in
/// bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub hash_max_entries: usize,
    pub hash_max_value: usize,
    pub set_max_intset_entries: usize,
    pub set_max_entries: usize,
    pub set_max_value: usize,
    pub sorted_set_max_entries: usize,
    pub sorted_set_max_value: usize,
    /// A number of elements, or -1 to -5 for 4 to 64 kB.
    pub list_max_size: i64,
    /// For each chunk of a stream. Zero means no limit.
    pub stream_max_entries: usize,
    pub stream_max_bytes: usize,
    /// `vm-part-size`
    pub part_size: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            hash_max_entries: 512,
            hash_max_value: 64,
            set_max_intset_entries: 512,
            set_max_entries: 128,
            set_max_value: 64,
            sorted_set_max_entries: 128,
            sorted_set_max_value: 64,
            list_max_size: -2,
            stream_max_entries: 100,
            stream_max_bytes: 4096,
            part_size: USUAL_PART_SIZE,
        }
    }
}

impl Limits {
    /// Lets whatever was packed under any settings be packed again when it is rebuilt.
    pub const NONE: Self = Self {
        hash_max_entries: usize::MAX,
        hash_max_value: usize::MAX,
        set_max_intset_entries: usize::MAX,
        set_max_entries: usize::MAX,
        set_max_value: usize::MAX,
        sorted_set_max_entries: usize::MAX,
        sorted_set_max_value: usize::MAX,
        list_max_size: i64::MIN,
        stream_max_entries: 0,
        stream_max_bytes: 0,
        part_size: USUAL_PART_SIZE,
    };

    /// The size in bytes above which a value swaps in parts. The budgets for values on their way in
    /// and out count on many fitting, so a bigger `vm-part-size` does not multiply it.
    #[inline]
    pub fn largest_whole(&self) -> usize {
        self.part_size.min(USUAL_PART_SIZE) * MOST_PARTS_WHOLE
    }

    pub(super) fn packs_hash(&self, len: usize, [field, value]: [&[u8]; 2]) -> bool {
        let fits = |text: &[u8]| text.len() <= self.hash_max_value && is_ordinary(text);
        len <= self.hash_max_entries && fits(field) && fits(value)
    }

    pub(super) fn packs_set(&self, len: usize, member: &[u8]) -> bool {
        len <= self.set_max_entries && member.len() <= self.set_max_value && is_ordinary(member)
    }

    pub(super) fn packs_sorted_set(&self, len: usize, member: &[u8]) -> bool {
        len <= self.sorted_set_max_entries
            && member.len() <= self.sorted_set_max_value
            && is_ordinary(member)
    }

    /// The most entries and the most bytes in a chunk of a stream.
    pub(super) fn stream_chunk(&self) -> (usize, usize) {
        let or_any = |limit| if limit == 0 { usize::MAX } else { limit };
        (or_any(self.stream_max_entries), or_any(self.stream_max_bytes))
    }

    /// The most elements and the most bytes in a packed list.
    pub(super) fn packed_list(&self) -> (usize, usize) {
        match self.list_max_size {
            i64::MIN => (usize::MAX, usize::MAX),
            class @ ..0 => (usize::MAX, 2048 << class.unsigned_abs().min(5)),
            count => (count.max(1) as usize, 8192),
        }
    }
}
