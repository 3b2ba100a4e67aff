//! The memory of one Lua state. It comes from Rust's allocator, so `used_memory` includes it.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::null_mut;

/// Lua's objects hold nothing wider than a pointer or a double.
pub(super) const ALIGNMENT: usize = 8;

#[derive(Clone, Copy)]
struct Limit {
    /// How much the heap may grow under this limit.
    allowance: usize,
    /// The size that it may reach.
    ceiling: usize,
}

#[derive(Default)]
pub struct Heap {
    used_bytes: Cell<usize>,
    allocated_bytes: Cell<usize>,
    limit: Cell<Option<Limit>>,
}

impl Heap {
    /// Includes garbage that has not been collected yet.
    pub fn used_bytes(&self) -> usize {
        self.used_bytes.get()
    }

    /// All that was ever allocated, whether or not it has been freed. It wraps.
    pub fn allocated_bytes(&self) -> usize {
        self.allocated_bytes.get()
    }

    /// Runs `work`, during which an allocation fails if the heap would have grown by more than
    /// `allowance`.
    pub fn limited<T>(&self, allowance: usize, work: impl FnOnce() -> T) -> T {
        struct Lift<'a>(&'a Heap);
        impl Drop for Lift<'_> {
            fn drop(&mut self) {
                self.0.limit.set(None);
            }
        }

        let ceiling = self.used_bytes().saturating_add(allowance);
        self.limit.set(Some(Limit { allowance, ceiling }));
        let _lift = Lift(self);
        work()
    }

    pub(super) fn allowance(&self) -> usize {
        self.limit.get().map_or(usize::MAX, |limit| limit.allowance)
    }

    /// Allocates, resizes or frees a block. Lua relies on shrinking not being refused.
    ///
    /// # Safety
    /// `block` must be null with an `old_size` of 0, or a live block of that size from this heap.
    #[inline]
    pub(super) unsafe fn resize(
        &self,
        block: *mut u8,
        old_size: usize,
        new_size: usize,
    ) -> *mut u8 {
        let growth = new_size.saturating_sub(old_size);
        let used_after = (self.used_bytes() - old_size).saturating_add(new_size);
        let is_refused = self.limit.get().is_some_and(|limit| used_after > limit.ceiling);
        let Ok(layout) = Layout::from_size_align(new_size, ALIGNMENT) else { return null_mut() };
        if growth > 0 && is_refused {
            return null_mut();
        }
        // SAFETY: a block of `old_size` was allocated with this layout, which was checked then.
        // Nothing of size 0 is allocated or freed.
        let resized = unsafe {
            let old_layout = Layout::from_size_align_unchecked(old_size, ALIGNMENT);
            match (old_size, new_size) {
                (0, 0) => null_mut(),
                (0, _) => alloc::alloc(layout),
                (_, 0) => {
                    alloc::dealloc(block, old_layout);
                    null_mut()
                }
                _ => alloc::realloc(block, old_layout, new_size),
            }
        };
        if new_size == 0 || !resized.is_null() {
            self.used_bytes.set(used_after);
            self.allocated_bytes.set(self.allocated_bytes().wrapping_add(growth));
        }
        resized
    }
}
