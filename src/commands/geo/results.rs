//! What a search has found, which may be more than RAM holds.

use smallvec::SmallVec;

use super::query::{Options, Order};
use crate::values::parts::Sorter;
use crate::values::{PartResult, Parts, sort_key};

/// Results beyond this much go to a sorter.
const IN_RAM_BYTES: usize = 2 << 20;

pub struct Found {
    pub member: SmallVec<[u8; 24]>,
    pub score: f64,
    pub meters: f64,
}

pub struct Results {
    /// With none, they stay in the order in which they were found.
    order: Option<Order>,
    most: usize,
    latest: Vec<Found>,
    latest_bytes: usize,
    earlier: Sorter,
}

impl Results {
    pub fn new(options: &Options<'_>) -> Self {
        Self {
            order: options.order,
            most: options.order.and(options.count).unwrap_or(usize::MAX),
            latest: Vec::new(),
            latest_bytes: 0,
            earlier: Sorter::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.most.min(self.latest.len() + self.earlier.len())
    }

    #[inline]
    pub fn push(&mut self, parts: &mut Parts<'_>, found: Found) {
        self.latest_bytes += bytes_of(&found);
        self.latest.push(found);
        // With COUNT, only the best so far need be kept.
        if self.latest.len() / 4 > self.most.max(1024) {
            self.keep_best_in_order();
            self.latest_bytes = self.latest.iter().map(bytes_of).sum();
        }
        if self.latest_bytes > IN_RAM_BYTES {
            self.move_to_sorter(parts);
        }
    }

    pub fn drain(
        mut self,
        parts: &mut Parts<'_>,
        mut visit: impl FnMut(&mut Parts<'_>, Found),
    ) -> PartResult<()> {
        if self.earlier.is_empty() {
            self.keep_best_in_order();
            self.latest.into_iter().for_each(|found| visit(parts, found));
            return Ok(());
        }
        self.move_to_sorter(parts);
        let mut ranks = 0..self.most;
        self.earlier.drain(parts, |parts, record| {
            let (numbers, _) = record.value.as_chunks();
            let [score, meters] = [numbers[0], numbers[1]].map(f64::from_ne_bytes);
            if ranks.next().is_some() {
                visit(
                    parts,
                    Found { member: record.name[size_of::<u64>()..].into(), score, meters },
                );
            }
            Ok(())
        })
    }

    /// Members in the same place stay in the set's order.
    fn keep_best_in_order(&mut self) {
        let Some(order) = self.order else { return };
        let compare = |a: &Found, b: &Found| {
            let by_distance = rank(order, a).cmp(&rank(order, b));
            by_distance.then_with(|| a.score.total_cmp(&b.score).then(a.member.cmp(&b.member)))
        };
        if self.most < self.latest.len() {
            self.latest.select_nth_unstable_by(self.most, compare);
            self.latest.truncate(self.most);
        }
        self.latest.sort_unstable_by(compare);
    }

    #[cold]
    fn move_to_sorter(&mut self, parts: &mut Parts<'_>) {
        self.latest_bytes = 0;
        for found in self.latest.drain(..) {
            let key = self.order.map_or(self.earlier.len() as u64, |order| rank(order, &found));
            let name = [&sort_key(found.score).to_be_bytes(), &found.member[..]].concat();
            let numbers = [found.score, found.meters].map(f64::to_ne_bytes);
            self.earlier.push(parts, key, &name, numbers.as_flattened());
        }
    }
}

#[inline]
fn rank(order: Order, found: &Found) -> u64 {
    match order {
        Order::NearestFirst => sort_key(found.meters),
        Order::FarthestFirst => !sort_key(found.meters),
    }
}

#[inline]
fn bytes_of(found: &Found) -> usize {
    size_of::<Found>() + found.member.len()
}
