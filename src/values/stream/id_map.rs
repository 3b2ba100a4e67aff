//! A map sorted by entry ID, for pending entries.
//!
//! They mostly come in ascending order and leave oldest first. That fills these runs to the brim,
//! where it would leave every node of a `BTreeMap` half empty. Invariant: no run is empty.

use std::collections::VecDeque;

use super::Id;

const LONGEST_RUN: usize = 128;

#[derive(Clone)]
pub struct IdMap<V> {
    runs: VecDeque<Vec<(Id, V)>>,
    len: usize,
}

impl<V> Default for IdMap<V> {
    fn default() -> Self {
        Self { runs: VecDeque::new(), len: 0 }
    }
}

impl<V: Copy> IdMap<V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn last_id(&self) -> Option<Id> {
        self.runs.back()?.last().map(|&(id, _)| id)
    }

    pub fn get(&self, id: Id) -> Option<V> {
        let (run, place) = self.locate(id);
        place.ok().map(|index| self.runs[run][index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, V)> {
        self.starting_at(Id::ZERO)
    }

    pub fn starting_at(&self, id: Id) -> impl Iterator<Item = (Id, V)> {
        let (run, Ok(index) | Err(index)) = self.locate(id);
        self.runs.range(run..).flatten().skip(index).copied()
    }

    /// Returns the value that it replaces.
    pub fn insert(&mut self, id: Id, value: V) -> Option<V> {
        let (at, index) = match self.locate(id) {
            (run, Ok(index)) => {
                return Some(std::mem::replace(&mut self.runs[run][index].1, value));
            }
            (run, Err(index)) => (run, index),
        };
        self.len += 1;
        match self.runs.get_mut(at) {
            Some(run) if run.len() < LONGEST_RUN => run.insert(index, (id, value)),
            Some(run) if index < LONGEST_RUN => {
                const HALF: usize = LONGEST_RUN / 2;
                let upper = run.split_off(HALF);
                self.runs.insert(at + 1, upper);
                let (half, index) = (index / HALF, index % HALF);
                self.runs[at + half].insert(index, (id, value));
            }
            _ => self.runs.push_back(vec![(id, value)]),
        }
        None
    }

    pub fn remove(&mut self, id: Id) -> Option<V> {
        let (at, place) = self.locate(id);
        let (index, run) = (place.ok()?, &mut self.runs[at]);
        let (_, value) = run.remove(index);
        self.len -= 1;
        if run.is_empty() {
            self.runs.remove(at);
        } else if run.len() < run.capacity() / 4 {
            run.shrink_to(2 * run.len());
        }
        Some(value)
    }

    /// The run that `id` belongs in, and where in it it is or would go.
    fn locate(&self, id: Id) -> (usize, Result<usize, usize>) {
        if self.last_id() < Some(id) {
            return (self.runs.len().saturating_sub(1), Err(self.runs.back().map_or(0, Vec::len)));
        }
        let at = self.runs.partition_point(|run| run.last().is_some_and(|last| last.0 < id));
        (at, self.runs[at].binary_search_by_key(&id, |&(id, _)| id))
    }
}
