//! The stream commands.

mod add;
mod claim;
mod delete;
mod groups;
mod ids;
mod info;
mod output;
mod pending;
mod range;
mod read;
mod turn;

use super::Needs::{Read, Write};
use super::Reach;
use super::{Command, Handler, collections};
use crate::command_table;
use crate::values::stream::Stream;

/// A deletion keeps the chunks of this many IDs in RAM together, each of up to 64 kB. With more
/// IDs, it lets chunks go as it works, and is rolled back if it meets a damaged one.
const MOST_PREPARED_IDS: usize = 64;

pub(super) use ids::exact as exact_id;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Appends an entry, and may trim the oldest.
    "xadd" "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> field value [field value ...]",
        AtLeast(5), WRITE | DENYOOM | FAST, [Write.at(1).updates()] => add::xadd;
    /// Removes the oldest entries.
    "xtrim" "key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]",
        AtLeast(4), WRITE, [Write.at(1).deletes()] => add::xtrim;
    /// Removes entries by their IDs.
    "xdel" "key id [id ...]", AtLeast(3), WRITE | FAST, [Write.at(1).deletes()], reach(Reach::Id(2)) => add::xdel;
    /// Removes entries by their IDs, with regard to consumer groups.
    "xdelex" "key [KEEPREF | DELREF | ACKED] IDS numids id [id ...]",
        AtLeast(5), WRITE | FAST, [Write.at(1).deletes()] => delete::xdelex;
    /// Acknowledges pending entries, and removes them.
    "xackdel" "key group [KEEPREF | DELREF | ACKED] IDS numids id [id ...]",
        AtLeast(6), WRITE | FAST, [Write.at(1).deletes()] => delete::xackdel;
    /// Sets the ID that new entries must be above, and the stream's counters.
    "xsetid" "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]",
        AtLeast(3), WRITE | DENYOOM | FAST, [Write.at(1).updates()] => add::xsetid;
    /// Counts a stream's entries.
    "xlen" "key", Exactly(2), READONLY | FAST, [Read.at(1).inspects()] => collections::length::<Stream>;
    /// Gets the entries between two IDs, oldest first.
    "xrange" "key start end [COUNT count]", AtLeast(4), READONLY, [Read.at(1)], reach(Reach::Id(2)) => range::xrange;
    /// Gets the entries between two IDs, newest first.
    "xrevrange" "key end start [COUNT count]",
        AtLeast(4), READONLY, [Read.at(1)], reach(Reach::Id(2)) => range::xrevrange;
    /// Gets the entries after an ID from each stream, and may wait for some.
    "xread" "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]",
        AtLeast(4), READONLY | BLOCKING, [Read.after_streams(1)] => read::xread;
    /// Delivers new entries to a group's consumer, or its pending ones again. May wait.
    "xreadgroup" "GROUP group consumer [COUNT count] [BLOCK milliseconds] [NOACK] STREAMS key [key ...] id [id ...]",
        AtLeast(7), WRITE | BLOCKING, [Write.after_streams(4).reads()] => read::xreadgroup;
    /// Marks pending entries as dealt with.
    "xack" "key group id [id ...]", AtLeast(4), WRITE | FAST, [Write.at(1).updates()] => pending::xack;
    /// Sums up or lists the entries that a group has yet to acknowledge.
    "xpending" "key group [[IDLE min-idle-time] start end count [consumer]]",
        AtLeast(3), READONLY, [Read.at(1)] => pending::xpending;
    /// Hands pending entries to another consumer.
    "xclaim" "key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-time-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]",
        AtLeast(6), WRITE | FAST, [Write.at(1).updates()] => claim::xclaim;
    /// Looks for idle pending entries, and hands them to a consumer.
    "xautoclaim" "key group consumer min-idle-time start [COUNT count] [JUSTID]",
        AtLeast(6), WRITE | FAST, [Write.at(1).deletes()] => claim::xautoclaim;
    /// Adds a consumer group that reads on from an ID.
    "xgroup|create" "key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]",
        AtLeast(5), WRITE | DENYOOM, [Write.at(2).inserts()] => groups::create;
    /// Moves a group to another ID.
    "xgroup|setid" "key group <id | $> [ENTRIESREAD entries-read]",
        AtLeast(5), WRITE, [Write.at(2).updates()] => groups::setid;
    /// Removes a group, with its consumers and pending entries.
    "xgroup|destroy" "key group", Exactly(4), WRITE, [Write.at(2).deletes()] => groups::destroy;
    /// Adds a consumer to a group.
    "xgroup|createconsumer" "key group consumer",
        Exactly(5), WRITE | DENYOOM, [Write.at(2).inserts()] => groups::createconsumer;
    /// Removes a consumer, with its pending entries.
    "xgroup|delconsumer" "key group consumer",
        Exactly(5), WRITE, [Write.at(2).deletes()] => groups::delconsumer;
    /// Describes a stream.
    "xinfo|stream" "key [FULL [COUNT count]]", AtLeast(3), READONLY, [Read.at(2)] => info::stream;
    /// Describes a stream's groups.
    "xinfo|groups" "key", Exactly(3), READONLY, [Read.at(2)] => info::groups;
    /// Describes a group's consumers.
    "xinfo|consumers" "key group", Exactly(4), READONLY, [Read.at(2)] => info::consumers;
};
