//! The nodes of a counted tree, and how they stay balanced.
//!
//! Invariants: all leaves are at one depth; only the root may be empty; a branch knows each child's
//! exact row count and first sort key.

use std::mem;

use crate::values::packed::Packed;
use crate::values::rows::{Row, Rows, SortKey};

/// A node splits at this weight, and joins a neighbour below a quarter of it. A leaf weighs its
/// bytes, so the most that an edit moves is about this many.
pub const FULL: usize = 1536;
const ROW_WEIGHT: usize = FULL / 32;
const CHILD_WEIGHT: usize = FULL / 64;

#[derive(Clone)]
pub enum Node<K, const W: usize> {
    Leaf(Packed<K, W>),
    Branch(Box<Branch<K, W>>),
}

/// Parallel columns, so that a search by key or by rank reads only the one it needs.
#[derive(Clone, Default)]
pub struct Branch<K, const W: usize> {
    pub first_keys: Vec<K>,
    pub counts: Vec<usize>,
    pub children: Vec<Node<K, W>>,
}

impl<K: SortKey, const W: usize> Default for Node<K, W> {
    fn default() -> Self {
        Self::Leaf(Packed::default())
    }
}

pub fn leaf_weight<K: SortKey, const W: usize>(rows: Rows<'_, K, W>) -> usize {
    rows.byte_len().max(rows.len() * ROW_WEIGHT)
}

impl<K: SortKey, const W: usize> Node<K, W> {
    pub fn first_row(&self) -> Option<Row<'_, K, W>> {
        match self {
            Self::Leaf(leaf) => leaf.rows().next(),
            Self::Branch(branch) => branch.children.first()?.first_row(),
        }
    }

    /// Runs `change` on the leaf that `path` leads to, then repairs the nodes below this one.
    /// `change` returns the number of rows it added, negative if it took some away.
    pub fn edit(&mut self, path: &[u8], change: impl FnOnce(&mut Packed<K, W>) -> isize) -> isize {
        let branch = match self {
            Self::Leaf(leaf) => return change(leaf),
            Self::Branch(branch) => branch,
        };
        let index = usize::from(path[0]);
        let added = branch.children[index].edit(&path[1..], change);
        branch.counts[index] = branch.counts[index].wrapping_add_signed(added);
        branch.rebalance(index);
        added
    }

    /// Adds or drops a level if this node, the root, needs it.
    pub fn rebalance_root(&mut self) {
        if self.weight() >= FULL {
            let mut root = Branch::default();
            root.insert(0, mem::take(self));
            root.split_child(0);
            *self = Self::Branch(Box::new(root));
        } else if let Self::Branch(branch) = self
            && let [only] = &mut branch.children[..]
        {
            *self = mem::take(only);
        }
    }

    fn first_key(&self) -> K {
        match self {
            Self::Leaf(leaf) => leaf.rows().sort_keys().next(),
            Self::Branch(branch) => branch.first_keys.first().copied(),
        }
        .unwrap_or_default()
    }

    fn count(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.len(),
            Self::Branch(branch) => branch.counts.iter().sum(),
        }
    }

    fn weight(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf_weight(leaf.rows()),
            Self::Branch(branch) => branch.children.len() * CHILD_WEIGHT,
        }
    }

    fn split_off_half(&mut self) -> Self {
        match self {
            Self::Leaf(leaf) => {
                let (front, back) = leaf.rows().split_at(leaf.len() / 2);
                let back = Packed::concat(&[back]);
                *leaf = Packed::concat(&[front]);
                Self::Leaf(back)
            }
            Self::Branch(branch) => Self::Branch(Box::new(Branch {
                first_keys: split_off_half(&mut branch.first_keys),
                counts: split_off_half(&mut branch.counts),
                children: split_off_half(&mut branch.children),
            })),
        }
    }

    fn absorb(&mut self, next: Self) {
        match (self, next) {
            (Self::Leaf(leaf), Self::Leaf(next)) => {
                *leaf = Packed::concat(&[leaf.rows(), next.rows()]);
            }
            (Self::Branch(branch), Self::Branch(next)) => {
                branch.first_keys.extend(next.first_keys);
                branch.counts.extend(next.counts);
                branch.children.extend(next.children);
            }
            _ => unreachable!("siblings are at one depth"),
        }
    }
}

fn split_off_half<T>(column: &mut Vec<T>) -> Vec<T> {
    let back = column.split_off(column.len() / 2);
    column.shrink_to_fit();
    back
}

impl<K: SortKey, const W: usize> Branch<K, W> {
    fn rebalance(&mut self, mut index: usize) {
        let mut weight = self.children[index].weight();
        if weight < FULL / 4 && self.children.len() > 1 {
            index = index.saturating_sub(1);
            self.first_keys.remove(index + 1);
            self.counts[index] += self.counts.remove(index + 1);
            let next = self.children.remove(index + 1);
            self.children[index].absorb(next);
            weight = self.children[index].weight();
        }
        self.first_keys[index] = self.children[index].first_key();
        if weight >= FULL {
            self.split_child(index);
        }
    }

    fn split_child(&mut self, index: usize) {
        let back = self.children[index].split_off_half();
        self.insert(index + 1, back);
        self.counts[index] -= self.counts[index + 1];
    }

    fn insert(&mut self, index: usize, child: Node<K, W>) {
        self.first_keys.insert(index, child.first_key());
        self.counts.insert(index, child.count());
        self.children.insert(index, child);
    }
}
