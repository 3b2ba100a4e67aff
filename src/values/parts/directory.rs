//! The list of a value's parts: a counted B+ tree that stays in RAM.
//!
//! Each part has a count of its elements and a *fence*, which says where in the value's order the
//! part begins. So a rank, a name or a score leads to one part, and no other is read. The first
//! part also takes whatever comes before its fence.
//!
//! A part may also have a *deadline*, when the first of its elements expires. So the parts with
//! expired elements are known without reading any.
//!
//! Cloning a directory takes constant time, and freezes the value: whichever side changes later
//! copies the nodes and the part that it touches.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::node::{Children, FANOUT, Node};
use super::{Changed, Owners, Part, PartId, Parts};
use crate::values::allocation_size;
use crate::values::field::Field;

/// A branch is made with at least half the fanout, so eight levels outgrow any RAM.
const MOST_LEVELS: usize = 8;

#[derive(Clone)]
pub struct Directory<F> {
    root: Option<Arc<Node<F>>>,
    len: usize,
    part_count: usize,
    part_bytes: usize,
    is_stored: bool,
}

/// The way from the root to a part. Good until a part is added or removed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Path([u8; MOST_LEVELS]);

/// What a directory knows of one part.
pub struct Slot<'a, F> {
    pub path: Path,
    pub fence: &'a F,
    pub count: usize,
    pub size: usize,
    pub deadline: Option<i64>,
    pub part: Part<'a>,
}

impl<F> Default for Directory<F> {
    fn default() -> Self {
        Self::new(false)
    }
}

impl<F> Directory<F> {
    /// With `is_stored`, even its first part will go to the store.
    pub fn new(is_stored: bool) -> Self {
        Self { root: None, len: 0, part_count: 0, part_bytes: 0, is_stored }
    }
}

impl<F: Clone> Directory<F> {
    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn part_count(&self) -> usize {
        self.part_count
    }

    /// The size of all the parts, wherever they are.
    pub fn part_bytes(&self) -> usize {
        self.part_bytes
    }

    /// Whether the parts are in the store.
    #[inline]
    pub fn is_stored(&self) -> bool {
        self.is_stored
    }

    /// About the RAM that it takes, which includes the parts until they are stored.
    pub fn heap_bytes(&self) -> usize {
        let has_deadlines = self.root.as_ref().is_some_and(|root| root.has_deadlines());
        let row =
            size_of::<F>() + size_of::<usize>() + usize::from(has_deadlines) * size_of::<i64>();
        let parts = match self.is_stored {
            true => self.part_count * (row + size_of::<(PartId, u32)>()),
            false => {
                let usual = allocation_size(self.part_bytes / self.part_count.max(1));
                self.part_count * (row + size_of::<Vec<u8>>() + usual)
            }
        };
        parts + self.part_count.div_ceil(FANOUT / 2) * allocation_size(size_of::<Node<F>>() + 16)
    }

    /// The last part whose fence `is_reached`, or else the first part.
    #[inline]
    pub fn seek(&self, is_reached: impl Fn(&F) -> bool) -> Option<Slot<'_, F>> {
        self.descend(|node| node.fences[1..].partition_point(&is_reached))
    }

    /// The part that holds the element of this rank, and the element's place in it.
    #[inline]
    pub fn at(&self, rank: usize) -> Option<(Slot<'_, F>, usize)> {
        // Counting from the nearer end finds either end of a queue at once.
        let from_back = self.len.checked_sub(rank)?.checked_sub(1)?;
        let is_backward = from_back < rank;
        let mut left = rank.min(from_back);
        let slot = self.descend(|node| {
            let mut index = if is_backward { node.counts.len() - 1 } else { 0 };
            while left >= node.counts[index] {
                left -= node.counts[index];
                index = if is_backward { index - 1 } else { index + 1 };
            }
            index
        })?;
        let offset = if is_backward { slot.count - 1 - left } else { left };
        Some((slot, offset))
    }

    pub fn first(&self) -> Option<Slot<'_, F>> {
        self.descend(|_| 0)
    }

    pub fn last(&self) -> Option<Slot<'_, F>> {
        self.descend(|node| node.counts.len() - 1)
    }

    #[inline]
    pub fn slot(&self, path: Path) -> Option<Slot<'_, F>> {
        let mut steps = path.0.into_iter();
        self.descend(|_| steps.next().map_or(0, usize::from))
    }

    #[inline]
    pub fn earliest_deadline(&self) -> Option<i64> {
        self.root.as_ref()?.earliest_deadline()
    }

    /// The parts whose deadlines are before `time`, earliest first.
    pub fn due_before(&self, time: i64) -> impl Iterator<Item = Slot<'_, F>> {
        // Each is a deadline, and the first steps of a path.
        let root = self.earliest_deadline().filter(|&deadline| deadline < time);
        let mut due = BinaryHeap::from_iter(root.map(|it| (Reverse(it), [0; MOST_LEVELS], 0)));
        std::iter::from_fn(move || {
            loop {
                let (_, mut steps, depth) = due.pop()?;
                let mut node = self.root.as_deref()?;
                for &step in &steps[..depth] {
                    let Children::Nodes(nodes) = &node.children else {
                        return self.slot(Path(steps));
                    };
                    node = &nodes[usize::from(step)];
                }
                for index in 0..node.counts.len() {
                    if let Some(deadline) = node.deadline(index).filter(|&it| it < time) {
                        steps[depth] = index as u8;
                        due.push((Reverse(deadline), steps, depth + 1));
                    }
                }
            }
        })
    }

    /// The rank of a part's first element.
    pub fn rank(&self, path: Path) -> usize {
        let (mut rank, mut steps) = (0, path.0.into_iter());
        self.descend(|node| {
            let index = steps.next().map_or(0, usize::from);
            rank += node.counts[..index].iter().sum::<usize>();
            index
        });
        rank
    }

    /// Changes a part that has been read. It then has `count` elements, at least one. Its fence may
    /// change only so far that searches for its elements still reach the old one.
    #[inline]
    pub fn change(
        &mut self,
        parts: &mut Parts<'_>,
        path: Path,
        count: usize,
        change: impl FnMut(&mut F, &mut Vec<u8>) -> Changed,
    ) {
        self.edit(parts, path, false, |leaf, index, parts| {
            let before = (leaf.counts[index], leaf.part(index).1);
            leaf.change_part(index, parts, change);
            leaf.counts[index] = count;
            Growth::between(before, (count, leaf.part(index).1))
        });
    }

    /// The same, with new bytes for all of the part.
    pub fn replace(&mut self, parts: &mut Parts<'_>, path: Path, count: usize, mut bytes: Vec<u8>) {
        self.change(parts, path, count, |_, old| {
            *old = std::mem::take(&mut bytes);
            Changed::Everything
        });
    }

    /// Changes how many elements a part stands for, without reading it.
    pub fn set_count(&mut self, parts: &mut Parts<'_>, path: Path, count: usize) {
        self.edit(parts, path, false, |leaf, index, _| {
            let before = std::mem::replace(&mut leaf.counts[index], count);
            Growth::between((before, 0), (count, 0))
        });
    }

    /// A part has no deadline until it is given one. This reads nothing.
    pub fn set_deadline(&mut self, parts: &mut Parts<'_>, path: Path, deadline: Option<i64>) {
        self.edit(parts, path, false, |leaf, index, _| {
            leaf.set_deadline(index, deadline);
            Growth { count: 0, bytes: 0 }
        });
    }

    /// Adds a part whose first element gets `rank`, which must lie between two parts or at an end.
    pub fn insert(&mut self, parts: &mut Parts<'_>, rank: usize, new: (F, usize, Vec<u8>)) {
        let before = rank.checked_sub(1).and_then(|rank| self.at(rank));
        let path = before.map_or_else(Path::default, |(slot, _)| slot.path);
        if self.root.is_none() {
            self.root = Some(Arc::new(Node::leaf(self.is_stored, parts)));
        }
        self.part_count += 1;
        self.edit(parts, path, true, |leaf, index, parts| {
            let (index, count) = (index + usize::from(rank > 0), new.1);
            leaf.insert_part(index, new, parts);
            Growth::between((0, 0), (count, leaf.part(index).1))
        });
    }

    /// Removes a part, without reading it.
    pub fn remove(&mut self, parts: &mut Parts<'_>, path: Path) {
        self.part_count -= 1;
        self.edit(parts, path, true, |leaf, index, parts| {
            let before = (leaf.counts[index], leaf.part(index).1);
            leaf.remove(index, parts);
            Growth::between(before, (0, 0))
        });
    }

    /// Hands the parts over to the store, and all later ones too.
    pub fn store(&mut self, parts: &mut Parts<'_>) {
        if !std::mem::replace(&mut self.is_stored, true)
            && let Some(root) = &mut self.root
        {
            Node::own(root, parts).store_parts(parts);
        }
    }

    /// Does so once the value has outgrown swapping whole.
    #[inline]
    pub fn store_if_big(&mut self, parts: &mut Parts<'_>) {
        if !self.is_stored && parts.splits(self.part_bytes) {
            self.store(parts);
        }
    }

    #[inline]
    fn descend(&self, mut choose: impl FnMut(&Node<F>) -> usize) -> Option<Slot<'_, F>> {
        let (mut node, mut path) = (self.root.as_deref()?, Path::default());
        for level in 0..MOST_LEVELS {
            let index = choose(node);
            path.0[level] = index as u8;
            if let Children::Nodes(nodes) = &node.children {
                node = &nodes[index];
                continue;
            }
            let (fence, (part, size)) = (&node.fences[index], node.part(index));
            let (count, deadline) = (node.counts[index], node.deadline(index));
            return Some(Slot { path, fence, count, size, deadline, part });
        }
        unreachable!("no directory has more levels")
    }

    /// Runs `change` on a leaf. Only if it `reshapes` the leaf are the branches above repaired.
    #[inline]
    fn edit(
        &mut self,
        parts: &mut Parts<'_>,
        path: Path,
        reshapes: bool,
        change: impl FnOnce(&mut Node<F>, usize, &mut Parts<'_>) -> Growth,
    ) {
        let root = self.root.as_mut().expect("a path leads to a part");
        let growth = edit_below(root, parts, &path.0, reshapes, change);
        self.len = self.len.wrapping_add_signed(growth.count);
        self.part_bytes = self.part_bytes.wrapping_add_signed(growth.bytes);
        if reshapes {
            self.root = self.root.take().and_then(|root| with_right_height(root, parts));
        }
    }
}

/// In a record of the swap file, or in a checkpoint's index.
impl<F: Clone + Field> Directory<F> {
    /// A part that is in the store is saved as its id, and any other as its bytes.
    pub fn save(&self, out: &mut Vec<u8>) {
        self.part_count.put(out);
        let mut rank = 0;
        while let Some((slot, _)) = self.at(rank) {
            slot.fence.put(out);
            ((slot.count, slot.size), slot.deadline).put(out);
            match slot.part {
                Part::Stored(id) => id.0.put(out),
                Part::Inline(bytes) => out.extend_from_slice(bytes),
            }
            rank += slot.count;
        }
    }

    /// For one whose parts were in the store, give their `owners`, and it becomes an owner of each.
    /// `None` if `input` is malformed.
    pub fn restore(input: &mut &[u8], mut owners: Option<&mut Owners>) -> Option<Self> {
        let mut directory = Self { part_count: usize::take(input)?, ..Self::new(owners.is_some()) };
        let mut level = Vec::new();
        for first in (0..directory.part_count).step_by(FANOUT) {
            let rows = FANOUT.min(directory.part_count - first);
            let (mut fences, mut counts) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
            let mut deadlines = SmallVec::<[_; FANOUT]>::new();
            let mut children = Children::for_parts(rows, owners.as_deref());
            for _ in 0..rows {
                fences.push(F::take(input)?);
                let (count, size): (usize, u32) = Field::take(input)?;
                directory.len = directory.len.checked_add(count).filter(|_| count > 0)?;
                directory.part_bytes = directory.part_bytes.checked_add(size as usize)?;
                deadlines.push(Field::take(input)?);
                counts.push(count);
                match (&mut children, &mut owners) {
                    (Children::Stored(claims, sizes), Some(owners)) => {
                        claims.ids.push(owners.adopt(PartId(Field::take(input)?))?);
                        sizes.push(size);
                    }
                    (Children::Inline(parts), _) => {
                        parts.push(input.split_off(..size as usize)?.to_vec());
                    }
                    _ => unreachable!("a leaf's parts are stored if they have owners"),
                }
            }
            let mut leaf = Node::new(fences, counts, children);
            for (index, deadline) in deadlines.into_iter().enumerate() {
                leaf.set_deadline(index, deadline);
            }
            level.push(Arc::new(leaf));
        }
        while level.len() > 1 {
            level = level.chunks(FANOUT).map(|it| Arc::new(Node::above(it.to_vec()))).collect();
        }
        Some(Self { root: level.pop(), ..directory })
    }
}

#[derive(Clone, Copy)]
struct Growth {
    count: isize,
    bytes: isize,
}

impl Growth {
    /// Each is a count and a size.
    #[inline]
    fn between(before: (usize, usize), after: (usize, usize)) -> Self {
        let count = after.0.wrapping_sub(before.0).cast_signed();
        Self { count, bytes: after.1.wrapping_sub(before.1).cast_signed() }
    }
}

fn edit_below<F: Clone>(
    node: &mut Arc<Node<F>>,
    parts: &mut Parts<'_>,
    steps: &[u8],
    reshapes: bool,
    change: impl FnOnce(&mut Node<F>, usize, &mut Parts<'_>) -> Growth,
) -> Growth {
    let (node, index) = (Node::own(node, parts), usize::from(steps[0]));
    let Children::Nodes(nodes) = &mut node.children else { return change(node, index, parts) };
    let growth = edit_below(&mut nodes[index], parts, &steps[1..], reshapes, change);
    let deadline = nodes[index].earliest_deadline();
    node.counts[index] = node.counts[index].wrapping_add_signed(growth.count);
    if deadline.is_some() || node.has_deadlines() {
        node.set_deadline(index, deadline);
    }
    if reshapes {
        node.repair(index, parts);
    }
    growth
}

/// Adds a level above a root that is too wide, or drops those that have one child or none.
fn with_right_height<F: Clone>(root: Arc<Node<F>>, parts: &mut Parts<'_>) -> Option<Arc<Node<F>>> {
    match (&root.children, root.counts.len()) {
        (_, 0) => None,
        (Children::Nodes(nodes), 1) => with_right_height(Arc::clone(&nodes[0]), parts),
        (_, ..=FANOUT) => Some(root),
        _ => {
            let mut above = Node::above(vec![root]);
            above.repair(0, parts);
            Some(Arc::new(above))
        }
    }
}
