//! A queue of clients in which those that ask for little need not wait behind those that ask for much.

use std::collections::VecDeque;

use super::id::ClientId;

/// A heavy client's turn can be this many times the work of a light one's, so the two lanes get
/// about equal shares when both are full.
const LIGHT_TURNS_PER_HEAVY: usize = 16;

/// A turn of this size is light beside any other: a request or two on values of a few kB.
const LEAST_LIGHT_BYTES: usize = 8 << 10;
/// One of more than this is heavy beside any other.
pub(super) const MOST_LIGHT_BYTES: usize = 64 << 10;
/// A heavy turn is forgotten over about this many others.
const REMEMBERED_TURNS: usize = 1024;

/// Weighs turns against the heaviest of late, so that a single GET goes ahead of short pipelines,
/// and those go ahead of long ones.
#[derive(Default)]
pub(crate) struct Scale {
    heaviest_bytes: usize,
}

impl Scale {
    /// Returns the most that a light turn is for now.
    #[inline]
    pub fn note_turn(&mut self, bytes: usize) -> usize {
        let heaviest = self.heaviest_bytes - self.heaviest_bytes / REMEMBERED_TURNS;
        self.heaviest_bytes = heaviest.max(bytes).min(2 * MOST_LIGHT_BYTES);
        (self.heaviest_bytes / 2).max(LEAST_LIGHT_BYTES)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weight {
    Light,
    Heavy,
}

/// Each lane goes oldest first, and neither can starve the other.
#[derive(Default)]
pub(crate) struct Lanes {
    light: VecDeque<ClientId>,
    heavy: VecDeque<ClientId>,
    /// How many light clients have overtaken the first heavy one.
    overtaken: usize,
}

impl Lanes {
    #[inline]
    pub fn len(&self) -> usize {
        self.light.len() + self.heavy.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether a newcomer of this weight would have anyone to wait behind.
    pub fn has_any_ahead_of(&self, weight: Weight) -> bool {
        !self.light.is_empty() || weight == Weight::Heavy && !self.heavy.is_empty()
    }

    #[inline]
    pub fn push(&mut self, id: ClientId, weight: Weight) {
        match weight {
            Weight::Light => self.light.push_back(id),
            Weight::Heavy => self.heavy.push_back(id),
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(ClientId, Weight)> {
        if (self.light.is_empty() || self.overtaken >= LIGHT_TURNS_PER_HEAVY)
            && let Some(id) = self.heavy.pop_front()
        {
            self.overtaken = 0;
            return Some((id, Weight::Heavy));
        }
        self.overtaken += usize::from(!self.heavy.is_empty());
        Some((self.light.pop_front()?, Weight::Light))
    }

    pub fn remove(&mut self, id: ClientId) {
        self.light.retain(|&other| other != id);
        self.heavy.retain(|&other| other != id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_pipeline_is_light_only_while_longer_ones_are_about() {
        let (mut scale, pipeline) = (Scale::default(), 32 << 10);
        assert!((1 << 10..pipeline).contains(&scale.note_turn(pipeline)));
        assert_eq!(scale.note_turn(1 << 20), MOST_LIGHT_BYTES);
        assert!(scale.note_turn(pipeline) > pipeline);
        assert!((0..REMEMBERED_TURNS).any(|_| scale.note_turn(pipeline) < pipeline));
    }

    #[test]
    fn light_clients_overtake_heavy_ones_and_do_not_starve_them() {
        let mut lanes = Lanes::default();
        for serial in 0..22 {
            let weight = if serial < 2 { Weight::Heavy } else { Weight::Light };
            lanes.push(ClientId::new(serial, 0), weight);
        }
        let order: Vec<_> = std::iter::from_fn(|| Some(lanes.pop()?.0.serial())).collect();
        assert_eq!(order, Vec::from_iter((2..18).chain([0]).chain(18..22).chain([1])));
    }
}
