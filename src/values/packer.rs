//! Fills an empty small collection in one pass, as when it is loaded.
//!
//! Inserting row by row would search all earlier rows for each one.

use std::iter::Peekable;

use std::sync::LazyLock;

use super::item::Item;
use super::limits::LARGEST_PACKED;
use super::packed::Packed;
use super::rows::{RowWriter, Rows};

static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

const FILTER_WORDS: usize = 128;

pub struct Packer<const W: usize> {
    writer: RowWriter<(), W>,
    /// Four bits of one word for each name so far. A clear bit proves a name new without a search.
    filter: [u64; FILTER_WORDS],
}

impl<const W: usize> Packer<W> {
    /// Packs from `source` until `push` declines one, which stays there.
    pub fn pack_while<T>(
        source: &mut Peekable<impl Iterator<Item = T>>,
        mut push: impl FnMut(&mut Self, &T) -> bool,
    ) -> Packed<(), W> {
        let mut packer = Self { writer: RowWriter::roomy(), filter: [0; FILTER_WORDS] };
        while source.next_if(|next| push(&mut packer, next)).is_some() {}
        Packed::concat(&[packer.rows()])
    }

    pub fn rows(&self) -> Rows<'_, (), W> {
        self.writer.rows()
    }

    /// Adds `row`, whose first item is `name`, unless a row has that name already or it does not fit.
    pub fn push_distinct(&mut self, name: &[u8], row: [Item<'_>; W]) -> bool {
        let hash = HASHER.hash_one(name) as usize;
        let word = &mut self.filter[(hash >> 24) % FILTER_WORDS];
        let bits = (0..4).fold(0, |bits, index| bits | 1 << ((hash >> (6 * index)) % 64));
        let is_unseen = *word & bits != bits;
        *word |= bits;
        let is_new = is_unseen || self.rows().search(row[0]).is_none();
        let size: usize = row.iter().map(|item| item.layout().1).sum();
        (is_new && self.rows().byte_len() + size <= LARGEST_PACKED)
            .then(|| self.push(row))
            .is_some()
    }

    pub fn push(&mut self, row: [Item<'_>; W]) {
        self.writer.push(((), row));
    }
}
