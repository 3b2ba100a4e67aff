//! Holds the resident set, and not just the bytes allocated, to the limit.
//!
//! Freed memory stays resident for a while, and partly used pages stay for good. The first is
//! given back early; for the second, as much more is swapped out.

use crate::alloc;
use crate::store::Store;

/// Above the swap threshold by this much, free memory is returned at once.
const RETURN_ABOVE_BYTES: usize = 16 << 20;
/// Code, stacks and allocator overhead up to this much need no swapping to make up for them.
const ALLOWED_WASTE_BYTES: usize = 24 << 20;

pub(super) fn keep_bounded(store: &mut Store) {
    let (Some(limit), Some(mut resident)) = (store.memory_limit(), alloc::resident_bytes()) else {
        return;
    };
    if resident > limit.max(alloc::used_bytes()).saturating_add(RETURN_ABOVE_BYTES) {
        alloc::return_free_memory();
        resident = alloc::resident_bytes().unwrap_or(resident);
    }
    let waste =
        if alloc::pending_frees() > 0 { 0 } else { resident.saturating_sub(alloc::used_bytes()) };
    store.set_wasted_bytes(waste.saturating_sub(ALLOWED_WASTE_BYTES));
}
