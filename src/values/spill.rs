//! Long elements of a large collection, each in its own allocation.
//!
//! Leaves hold only an id for them. So a leaf is always cheap to move, whatever its elements, and a
//! sorted set's two trees share one copy of a long member.

use slab::Slab;

use super::Element;
use super::item::Item;
use super::packed::allocation_size;

#[derive(Clone, Default)]
pub struct Spill {
    elements: Slab<Box<[u8]>>,
    element_bytes: usize,
}

impl Spill {
    /// The item to pack for `bytes`. Its id, if it has one, must be released exactly once.
    #[inline]
    pub fn store<'a>(&mut self, bytes: &'a [u8], max_inline: usize) -> Item<'a> {
        if bytes.len() <= max_inline {
            return Item::new(bytes);
        }
        if self.elements.len() == self.elements.capacity() {
            self.elements.reserve_exact(self.elements.len() / 4 + 1);
        }
        self.element_bytes += allocation_size(bytes.len());
        Item::Spilled(self.elements.insert(bytes.into()))
    }

    pub fn release(&mut self, id: usize) {
        self.element_bytes -= allocation_size(self.elements.remove(id).len());
        if self.elements.is_empty() {
            self.elements = Slab::new();
        }
    }

    #[inline]
    pub fn element<'a>(&'a self, item: Item<'a>) -> Element<'a> {
        match item {
            Item::Spilled(id) => Element::from(&*self.elements[id]),
            inline => inline.element(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    pub fn heap_bytes(&self) -> usize {
        self.element_bytes + self.elements.capacity() * size_of::<Box<[u8]>>()
    }
}
