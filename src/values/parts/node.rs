//! The nodes of a directory.
//!
//! Invariants: all leaves are at one depth; no node and no part is empty; a branch knows each
//! child's exact count, first fence and earliest deadline. A node that two directories share is
//! never changed.

use std::sync::Arc;

use super::owners::Claims;
use super::{Changed, Owners, PartId, Parts, stubs_in};

/// A node splits when it has more children than this.
pub const FANOUT: usize = 64;
/// A column grows by this many rows at a time, since directories are what a cold value costs.
const GROWTH: usize = 4;

/// Where a part's bytes are.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Inline(&'a [u8]),
    Stored(PartId),
}

impl Part<'_> {
    pub fn id(self) -> Option<PartId> {
        match self {
            Self::Inline(_) => None,
            Self::Stored(id) => Some(id),
        }
    }
}

/// Parallel columns, so that a search by fence or by rank reads only the one that it needs.
pub struct Node<F> {
    pub fences: Vec<F>,
    pub counts: Vec<usize>,
    pub children: Children<F>,
    /// `None` unless some child has a deadline.
    deadlines: Option<Box<Deadlines>>,
}

// With the counts of its `Arc`, a node exactly fills one of the allocator's sizes.
const _: () = assert!(size_of::<Node<u32>>() + 16 == 128);

/// When the first element below each child expires, or [`NEVER`].
#[derive(Clone)]
struct Deadlines(Vec<i64>);

const NEVER: i64 = i64::MAX;

pub enum Children<F> {
    Nodes(Vec<Arc<Node<F>>>),
    Inline(Vec<Vec<u8>>),
    /// With each part's size, so that it is known while the part is swapped.
    Stored(Claims, Vec<u32>),
}

impl<F> Children<F> {
    /// Room for this many parts, which are to be in the store if that has `owners`.
    pub fn for_parts(count: usize, owners: Option<&Owners>) -> Self {
        match owners {
            Some(owners) => {
                Self::Stored(owners.claims(Vec::with_capacity(count)), Vec::with_capacity(count))
            }
            None => Self::Inline(Vec::with_capacity(count)),
        }
    }
}

impl<F: Clone> Node<F> {
    pub fn leaf(is_stored: bool, parts: &mut Parts<'_>) -> Self {
        let owners = if is_stored { Some(&*parts.store().owners()) } else { None };
        Self::new(Vec::new(), Vec::new(), Children::for_parts(0, owners))
    }

    /// Its children have no deadlines yet.
    pub fn new(fences: Vec<F>, counts: Vec<usize>, children: Children<F>) -> Self {
        Self { fences, counts, children, deadlines: None }
    }

    pub fn above(children: Vec<Arc<Self>>) -> Self {
        let fences = children.iter().map(|child| child.fences[0].clone()).collect();
        let counts = children.iter().map(|child| child.count()).collect();
        let deadlines = children.iter().map(|child| child.earliest_deadline().unwrap_or(NEVER));
        let deadlines = Some(Deadlines(deadlines.collect()).into());
        let mut node = Self { fences, counts, children: Children::Nodes(children), deadlines };
        node.drop_unused_deadlines();
        node
    }

    /// The node to change in place of `this`: a copy, if another directory shares it.
    #[inline]
    pub fn own<'n>(this: &'n mut Arc<Self>, parts: &mut Parts<'_>) -> &'n mut Self {
        if Arc::strong_count(this) > 1 {
            *this = Arc::new(this.copy(parts));
        }
        Arc::get_mut(this).expect("only this directory has the node")
    }

    pub fn count(&self) -> usize {
        self.counts.iter().sum()
    }

    #[inline]
    pub fn has_deadlines(&self) -> bool {
        self.deadlines.is_some()
    }

    #[inline]
    pub fn deadline(&self, index: usize) -> Option<i64> {
        Some(self.deadlines.as_ref()?.0[index]).filter(|&deadline| deadline != NEVER)
    }

    #[inline]
    pub fn earliest_deadline(&self) -> Option<i64> {
        self.deadlines.as_ref()?.0.iter().copied().min()
    }

    pub fn set_deadline(&mut self, index: usize, deadline: Option<i64>) {
        if deadline != self.deadline(index) {
            let none = || Deadlines(vec![NEVER; self.counts.len()]).into();
            self.deadlines.get_or_insert_with(none).0[index] = deadline.unwrap_or(NEVER);
            self.drop_unused_deadlines();
        }
    }

    /// A leaf's part, and its size.
    #[inline]
    pub fn part(&self, index: usize) -> (Part<'_>, usize) {
        match &self.children {
            Children::Inline(parts) => (Part::Inline(&parts[index]), parts[index].len()),
            Children::Stored(claims, sizes) => {
                (Part::Stored(claims.ids[index]), sizes[index] as usize)
            }
            Children::Nodes(_) => unreachable!("only a leaf has parts"),
        }
    }

    pub fn insert_part(&mut self, index: usize, new: (F, usize, Vec<u8>), parts: &mut Parts<'_>) {
        let (fence, count, bytes) = new;
        insert(&mut self.fences, index, fence);
        insert(&mut self.counts, index, count);
        if let Some(deadlines) = &mut self.deadlines {
            insert(&mut deadlines.0, index, NEVER);
        }
        match &mut self.children {
            Children::Inline(inline) => insert(inline, index, bytes),
            Children::Stored(claims, sizes) => {
                insert(sizes, index, size_of_part(&bytes));
                insert(&mut claims.ids, index, parts.create(bytes));
            }
            Children::Nodes(_) => unreachable!("only a leaf has parts"),
        }
    }

    /// Changes a part that has been read. One that has other owners is copied first.
    #[inline]
    pub fn change_part(
        &mut self,
        index: usize,
        parts: &mut Parts<'_>,
        mut change: impl FnMut(&mut F, &mut Vec<u8>) -> Changed,
    ) {
        let fence = &mut self.fences[index];
        match &mut self.children {
            Children::Inline(inline) => _ = change(fence, &mut inline[index]),
            Children::Stored(claims, sizes) => {
                let (id, store) = (&mut claims.ids[index], parts.store());
                if store.owners().count(*id) > 1 {
                    let copy = store.read(*id).expect("a part is read before it is changed");
                    let copy = copy.to_vec();
                    store.owners().release(*id);
                    *id = parts.create(copy);
                }
                let store = parts.store();
                // Only a command that has met a stub can add or remove one.
                let mut stubs = store.long_texts().has_any_in_use().then(Vec::new);
                store.change(*id, &mut |bytes| {
                    let changed = change(fence, bytes);
                    sizes[index] = size_of_part(bytes);
                    if let Some(stubs) = &mut stubs {
                        *stubs = stubs_in(bytes);
                    }
                    changed
                });
                if let Some(stubs) = stubs {
                    store.owners().long_texts.assign(*id, &stubs);
                }
            }
            Children::Nodes(_) => unreachable!("only a leaf has parts"),
        }
    }

    pub fn remove(&mut self, index: usize, parts: &mut Parts<'_>) {
        remove(&mut self.fences, index);
        remove(&mut self.counts, index);
        if let Some(deadlines) = &mut self.deadlines {
            remove(&mut deadlines.0, index);
            self.drop_unused_deadlines();
        }
        match &mut self.children {
            Children::Nodes(nodes) => drop(remove(nodes, index)),
            Children::Inline(inline) => drop(remove(inline, index)),
            Children::Stored(claims, sizes) => {
                remove(sizes, index);
                parts.release(remove(&mut claims.ids, index));
            }
        }
    }

    /// Restores the invariants of a branch after one child has gained or lost a child of its own.
    pub fn repair(&mut self, index: usize, parts: &mut Parts<'_>) {
        let Children::Nodes(nodes) = &mut self.children else { return };
        let Some(first_fence) = nodes[index].fences.first() else {
            return self.remove(index, parts);
        };
        self.fences[index] = first_fence.clone();
        if nodes[index].counts.len() > FANOUT {
            let back = Self::own(&mut nodes[index], parts).split_off_half();
            self.counts[index] -= back.count();
            insert(&mut self.fences, index + 1, back.fences[0].clone());
            insert(&mut self.counts, index + 1, back.count());
            let halves = [nodes[index].earliest_deadline(), back.earliest_deadline()];
            insert(nodes, index + 1, Arc::new(back));
            if let Some(deadlines) = &mut self.deadlines {
                deadlines.0[index] = halves[0].unwrap_or(NEVER);
                insert(&mut deadlines.0, index + 1, halves[1].unwrap_or(NEVER));
            }
        }
    }

    /// Hands every part below this node over to the store.
    pub fn store_parts(&mut self, parts: &mut Parts<'_>) {
        match &mut self.children {
            Children::Nodes(nodes) => {
                nodes.iter_mut().for_each(|node| Self::own(node, parts).store_parts(parts));
            }
            Children::Inline(inline) => {
                let sizes = inline.iter().map(|bytes| size_of_part(bytes)).collect();
                let ids = inline.drain(..).map(|bytes| parts.create(bytes)).collect();
                self.children = Children::Stored(parts.store().owners().claims(ids), sizes);
            }
            Children::Stored(..) => {}
        }
    }

    #[cold]
    fn copy(&self, parts: &mut Parts<'_>) -> Self {
        let children = match &self.children {
            Children::Nodes(nodes) => Children::Nodes(nodes.clone()),
            Children::Inline(inline) => Children::Inline(inline.clone()),
            Children::Stored(claims, sizes) => {
                Children::Stored(parts.store().owners().share(claims), sizes.clone())
            }
        };
        let deadlines = self.deadlines.clone();
        Self { fences: self.fences.clone(), counts: self.counts.clone(), children, deadlines }
    }

    fn drop_unused_deadlines(&mut self) {
        self.deadlines.take_if(|deadlines| deadlines.0.iter().all(|&it| it == NEVER));
    }

    fn split_off_half(&mut self) -> Self {
        let children = match &mut self.children {
            Children::Nodes(nodes) => Children::Nodes(split_off_half(nodes)),
            Children::Inline(inline) => Children::Inline(split_off_half(inline)),
            Children::Stored(claims, sizes) => {
                let ids = split_off_half(&mut claims.ids);
                Children::Stored(claims.with_ids(ids), split_off_half(sizes))
            }
        };
        let mut back = Self {
            fences: split_off_half(&mut self.fences),
            counts: split_off_half(&mut self.counts),
            children,
            deadlines: self
                .deadlines
                .as_mut()
                .map(|it| Deadlines(split_off_half(&mut it.0)).into()),
        };
        self.drop_unused_deadlines();
        back.drop_unused_deadlines();
        back
    }
}

/// A size only steers splitting and accounting, so one past 4 GB may be cut short.
fn size_of_part(bytes: &[u8]) -> u32 {
    bytes.len().try_into().unwrap_or(u32::MAX)
}

fn insert<T>(column: &mut Vec<T>, index: usize, item: T) {
    if column.len() == column.capacity() {
        column.reserve_exact(column.len().clamp(1, GROWTH));
    }
    column.insert(index, item);
}

fn remove<T>(column: &mut Vec<T>, index: usize) -> T {
    let item = column.remove(index);
    if column.capacity() > 2 * column.len() + GROWTH {
        column.shrink_to_fit();
    }
    item
}

fn split_off_half<T>(column: &mut Vec<T>) -> Vec<T> {
    let back = column.split_off(column.len() / 2);
    column.shrink_to_fit();
    back
}
