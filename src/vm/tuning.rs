//! Every constant that decides what swaps, when, and how much at a time, with its reason.
//!
//! RSS is promised to stay within the limit and 48 MB. That slack is spent so:
//!
//! | For | MB |
//! |---|--:|
//! | Code, stacks and the allocator's waste: [`ALLOWED_WASTE_BYTES`] | 20 |
//! | Values on their way out, and their records: [`IN_FLIGHT_BYTES`] | 8 |
//! | Values read for waiting clients: [`HELD_BYTES`] | 8 |
//! | Growth of the waste while the heap is being compacted: [`COMPACTION_SLACK_BYTES`] | 8 |
//! | A snapshot's queue | 4 |
//!
//! Clients' buffers and the replication backlog count in `used_memory`, so values make way for them.
//! Where none can, buffers share the 16 MB of the values on their way: see [`OVERDRAFT_BYTES`].

/// An idle server has about half of this resident.
pub const ALLOWED_WASTE_BYTES: usize = 20 << 20;
/// Free pages are kept for reuse until RSS is this far above the limit. The rest of the slack is for
/// what can be allocated in the millisecond before that is seen.
pub const TRIMMED_ABOVE_BYTES: usize = 28 << 20;
/// Enough to keep a disk that writes 1 GB a second busy for 8 ms.
pub const IN_FLIGHT_BYTES: usize = 8 << 20;
/// Thousands of typical values, which is a deeper queue than any disk needs.
pub const HELD_BYTES: usize = 8 << 20;
/// What one command may hold of that. It reads the rest as it goes, and lets them leave again.
pub const HELD_PER_COMMAND_BYTES: usize = HELD_BYTES / 2;
/// The budget for clients' buffers when RAM is full. Half of it holds a request of 5 MB.
pub const BUFFER_BYTES: usize = 12 << 20;
/// No turn is this big when RAM is full, so values and other buffers make way for a bigger request.
pub const BIG_REQUEST_BYTES: usize = BUFFER_BYTES / 2;
/// Clients' [quota](crate::quota) when keys leave next to no RAM. It holds 10,000 connections and as many
/// subscriptions, and comes out of [`OVERDRAFT_BYTES`].
pub const LEAST_QUOTA_BYTES: usize = OVERDRAFT_BYTES;
/// Values on their way in or out share this much above the limit with whatever buffers the values
/// cannot make way for. Past it, memory is overdrawn, and each of those gets a part of its budget.
pub const OVERDRAFT_BYTES: usize = IN_FLIGHT_BYTES + HELD_BYTES;
/// A quarter still keeps the disk and the sockets busy with values of the usual sizes.
pub const OVERDRAWN_SHARE: usize = 4;
pub const COMPACTION_SLACK_BYTES: usize = 8 << 20;

const _: () = assert!(
    ALLOWED_WASTE_BYTES + IN_FLIGHT_BYTES + HELD_BYTES + COMPACTION_SLACK_BYTES
        < crate::config::RESIDENT_SLACK_BYTES
);

/// The unit of swapping out: big enough for one write to be efficient, and small enough to be
/// encoded in under a millisecond. Memory is checked each time that it has grown by this much.
pub const BATCH_BYTES: usize = IN_FLIGHT_BYTES / 32;
/// Write-back is confirmed once this much awaits it, so that the next writes overlap with it.
pub const WRITE_BACK_BYTES: usize = IN_FLIGHT_BYTES / 4;
/// What one waiting client may have read ahead, and one job may read. So eight clients are served
/// at once whatever their values' sizes.
pub const LOOK_AHEAD_BYTES: usize = HELD_BYTES / 8;
/// As many as one io_uring batch takes. A job's clients wake only when all of it is done.
pub const READS_PER_JOB: usize = 128;
/// The main thread reads a cached value of up to this size itself. Decoding that takes about as
/// long as a hand-over to a worker and back.
pub const QUICK_READ_BYTES: usize = 64 << 10;
/// It reads this many for one command, which is no more than a command may hold.
pub const QUICK_READS_PER_COMMAND: usize = HELD_PER_COMMAND_BYTES / (2 * QUICK_READ_BYTES);

/// As in Redis 2.4.
pub const SAMPLES_PER_VICTIM: usize = 5;
/// Entries that the main thread looks at before it lets clients run: about a millisecond's worth.
pub const ENTRIES_PER_SLICE: usize = 8 << 10;

/// A thirty-second of the limit is left for holes in the heap. A compaction copies all that is in
/// use, so this also bounds its cost: 32 bytes copied for each one freed.
pub const HOLES_SHARE: usize = 32;
/// A compaction under load leaves the holes that were made behind it. If they are many, another is
/// tried this much later, and then at doubling intervals. A gigabyte's takes about a second.
pub const RECOMPACT_MILLIS: u64 = 10_000;
/// RAM counts as full within a sixteenth of the threshold, which is room for buffers that come and
/// go. With the share for holes, that leaves 90% of the limit in use.
pub const SPARE_SHARE: usize = 16;
/// A swapped value earns a place in RAM if it had been idle for this many times less than the
/// latest victim. Under uniform reads of ten times the RAM that admits one read in eight, and a
/// new working set as big as RAM is in after this many passes over it.
pub const PROBATION_FACTOR: u64 = 4;

/// Patches may take half of the RAM that keys leave. The other half keeps the hot values.
pub const PATCHES_SHARE: usize = 2;
/// A patch of a quarter of its part has spared most of the writes that it can, and applying it costs
/// less than reading the part.
pub const PATCH_SHARE_OF_PART: usize = 4;
/// Each tick merges one patch in this many, so at the default `hz` a patch lasts about a minute.
/// RAM then comes back when writes stop, for a few percent more writing while they go on.
pub const PATCH_LIFE_TICKS: usize = 600;

/// After a failed write, the next is tried this much later: once a tick at the default `hz`.
pub const RETRY_MILLIS: u64 = 100;
/// Writers wait through five retries, which is well within any client's timeout. Only then does
/// a failing disk cost keys.
pub const PATIENCE_MILLIS: u64 = 5 * RETRY_MILLIS;
