//! A queue of clients in which those that ask for little need not wait behind those that ask for much.

use std::collections::VecDeque;

use super::id::ClientId;

/// A heavy client's turn can be this many times the work of a light one's, so the two lanes get
/// about equal shares when both are full.
const LIGHT_TURNS_PER_HEAVY: usize = 16;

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
