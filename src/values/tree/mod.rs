//! A counted B+ tree of packed rows, ordered by sort key and then by each row's first item.
//!
//! Keyed by score it is a sorted set's order; keyed by hash it is the table of a large hash or set.
//! Branches store no members: a tie between keys is settled by looking at a child's first row.

mod node;

use std::cmp::Ordering;
use std::ops::Range;

use super::item::Item;
use super::packed::Packed;
use super::rows::{Row, RowWriter, Rows, SortKey};
use node::{FULL, Node, leaf_weight};

/// Branches have at least 16 children, so no tree that fits in memory is deeper.
const MAX_DEPTH: usize = 16;

#[derive(Clone)]
pub struct Tree<K, const W: usize> {
    root: Node<K, W>,
    len: usize,
    row_bytes: usize,
}

/// A row, or the gap before it. Good until the tree next changes.
#[derive(Clone, Copy, Default)]
pub struct Position {
    path: [u8; MAX_DEPTH],
    row: usize,
}

impl<K: SortKey, const W: usize> Default for Tree<K, W> {
    fn default() -> Self {
        Self { root: Node::default(), len: 0, row_bytes: 0 }
    }
}

impl<K: SortKey, const W: usize> Tree<K, W> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Size classes and branches add about an eighth, and two bytes a row.
    pub fn heap_bytes(&self) -> usize {
        self.row_bytes + self.row_bytes / 8 + self.len * 2
    }

    /// Finds the row that has `key` and whose first item `compare` calls equal, or else the gap
    /// where it would go. Without a key, `compare` alone decides.
    #[inline]
    pub fn seek(
        &self,
        key: Option<K>,
        compare: impl Fn(Item<'_>) -> Ordering,
    ) -> (Position, Option<[Item<'_>; W]>) {
        let mut found = None;
        let (mut position, leaf) = self.descend(|branch| {
            let ties = ties(branch.first_keys.iter().copied(), branch.children.len(), key);
            let starts_in_time = |child: &Node<K, W>| {
                (child.first_row()).is_some_and(|(_, items)| compare(items[0]).is_le())
            };
            (ties.start + branch.children[ties].partition_point(starts_in_time)).saturating_sub(1)
        });
        leaf.warm();
        let rows = leaf.rows();
        let mut ties = ties(rows.sort_keys(), rows.len(), key);
        while !ties.is_empty() {
            let middle = ties.start.midpoint(ties.end);
            let Some((_, items)) = rows.get(middle) else { break };
            match compare(items[0]) {
                Ordering::Less => ties.start = middle + 1,
                Ordering::Greater => ties.end = middle,
                Ordering::Equal => (ties, found) = (middle..middle, Some(items)),
            }
        }
        position.row = ties.start;
        (position, found)
    }

    /// The position of `rank`, and all the rows of its leaf.
    pub fn locate(&self, mut rank: usize) -> (Position, Rows<'_, K, W>) {
        let (mut position, leaf) = self.descend(|branch| {
            let mut index = 0;
            while index + 1 < branch.counts.len() && rank >= branch.counts[index] {
                rank -= branch.counts[index];
                index += 1;
            }
            index
        });
        leaf.warm();
        let rows = leaf.rows();
        position.row = rank.min(rows.len());
        (position, rows)
    }

    pub fn rank(&self, position: Position) -> usize {
        let (mut rank, mut path) = (position.row, position.path.into_iter());
        self.descend(|branch| {
            let index = path.next().map_or(0, usize::from);
            rank += branch.counts[..index].iter().sum::<usize>();
            index
        });
        rank
    }

    pub fn get(&self, rank: usize) -> Option<Row<'_, K, W>> {
        let (position, rows) = self.locate(rank);
        rows.get(position.row)
    }

    pub fn last(&self) -> Option<Row<'_, K, W>> {
        self.last_leaf().1.rows().next_back()
    }

    /// Those of the rows in `ranks` that exist.
    pub fn range(&self, ranks: Range<usize>) -> Iter<'_, K, W> {
        let unread = ranks.start..ranks.end.min(self.len);
        Iter { tree: self, front: Rows::default(), back: Rows::default(), unread }
    }

    /// Replaces `count` rows of one leaf, from `position` on, with `row` or with nothing.
    pub fn splice(&mut self, position: Position, count: usize, row: Option<Row<'_, K, W>>) {
        self.edit(position, |leaf| leaf.splice(position.row..position.row + count, row));
    }

    /// Removes those of the rows in `ranks` that exist, showing each leaf's share to `leaving`.
    pub fn remove_range(&mut self, ranks: Range<usize>, mut leaving: impl FnMut(Rows<'_, K, W>)) {
        let mut left = ranks.end.min(self.len).saturating_sub(ranks.start);
        while left > 0 {
            let (position, rows) = self.locate(ranks.start);
            let rows = rows.slice(position.row..position.row + left);
            let count = rows.len();
            leaving(rows);
            self.splice(position, count, None);
            left -= count;
        }
    }

    /// Adds a row that sorts after all others by way of `pending`, which enters the tree most of a leaf
    /// at a time. [`Self::flush`] must follow before the tree is used for anything else.
    #[inline]
    pub fn append(&mut self, pending: &mut RowWriter<K, W>, row: Row<'_, K, W>) {
        pending.push(row);
        if leaf_weight(pending.rows()) >= FULL * 3 / 4 {
            self.flush(pending);
        }
    }

    pub fn flush(&mut self, pending: &mut RowWriter<K, W>) {
        if pending.rows().len() > 0 {
            let (end, _) = self.last_leaf();
            self.edit(end, |leaf| *leaf = Packed::concat(&[leaf.rows(), pending.rows()]));
            pending.clear();
        }
    }

    fn last_leaf(&self) -> (Position, &Packed<K, W>) {
        self.descend(|branch| branch.children.len() - 1)
    }

    #[inline]
    fn descend(
        &self,
        mut choose: impl FnMut(&node::Branch<K, W>) -> usize,
    ) -> (Position, &Packed<K, W>) {
        let (mut node, mut position, mut depth) = (&self.root, Position::default(), 0);
        loop {
            match node {
                Node::Leaf(leaf) => return (position, leaf),
                Node::Branch(branch) => {
                    let index = choose(branch);
                    position.path[depth] = index as u8;
                    (node, depth) = (&branch.children[index], depth + 1);
                }
            }
        }
    }

    fn edit(&mut self, position: Position, change: impl FnOnce(&mut Packed<K, W>)) {
        let added = self.root.edit(&position.path, |leaf| {
            let (old_len, old_bytes) = (leaf.len(), leaf.rows().byte_len());
            change(leaf);
            self.row_bytes = self.row_bytes + leaf.rows().byte_len() - old_bytes;
            leaf.len().wrapping_sub(old_len).cast_signed()
        });
        self.len = self.len.wrapping_add_signed(added);
        self.root.rebalance_root();
    }
}

/// Which of a node's `len` sorted `keys` equal `key`. Counting them all vectorizes and fetches the
/// cache lines together, which beats a binary search at this size.
#[inline]
fn ties<K: SortKey>(keys: impl Iterator<Item = K>, len: usize, key: Option<K>) -> Range<usize> {
    let Some(key) = key else { return 0..len };
    let (below, up_to) = keys.fold((0, 0), |(below, up_to), other| {
        (below + u32::from(other < key), up_to + u32::from(other <= key))
    });
    below as usize..up_to as usize
}

/// Reads a range from either end, descending once for each leaf.
#[derive(Clone)]
pub struct Iter<'a, K, const W: usize> {
    tree: &'a Tree<K, W>,
    front: Rows<'a, K, W>,
    unread: Range<usize>,
    back: Rows<'a, K, W>,
}

impl<'a, K: SortKey, const W: usize> Iterator for Iter<'a, K, W> {
    type Item = Row<'a, K, W>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.front.len() == 0 {
            if self.unread.is_empty() {
                return self.back.next();
            }
            let (Position { row, .. }, rows) = self.tree.locate(self.unread.start);
            self.front = rows.slice(row..row + self.unread.len());
            self.unread.start += self.front.len();
        }
        self.front.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.front.len() + self.unread.len() + self.back.len();
        (len, Some(len))
    }
}

impl<K: SortKey, const W: usize> DoubleEndedIterator for Iter<'_, K, W> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.back.len() == 0 {
            if self.unread.is_empty() {
                return self.front.next_back();
            }
            let (Position { row, .. }, rows) = self.tree.locate(self.unread.end - 1);
            self.back = rows.slice((row + 1).saturating_sub(self.unread.len())..row + 1);
            self.unread.end -= self.back.len();
        }
        self.back.next_back()
    }
}

impl<K: SortKey, const W: usize> ExactSizeIterator for Iter<'_, K, W> {}
