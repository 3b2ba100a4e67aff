//! Commands on sorted sets.

mod add;
mod combine;
mod members;
mod output;
mod pop;
mod range;

use super::Needs::{Key, Read, Write};
use super::Reach;
use super::collections::{length, remove_named};
use super::{Command, Handler, random};
use crate::command_table;
use crate::store::Event;
use crate::values::{End, SortedSet};
use combine::Operation::{Difference, Intersection, Union};
use output::Direction::{Ascending, Descending};
use range::{By, zrange};

pub(super) use add::{AddOptions, Additions, add_members};
pub(super) use output::store;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Adds members, or sets their scores.
    "zadd" "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]", AtLeast(4), WRITE | DENYOOM | FAST, [Write.at(1).updates()], reach(Reach::ScoredMember(3)) => add::zadd;
    /// Adds to a member's score.
    "zincrby" "key increment member", Exactly(4), WRITE | DENYOOM | FAST, [Write.at(1)], reach(Reach::Member(3)) => add::zincrby;
    /// Removes members.
    "zrem" "key member [member ...]", AtLeast(3), WRITE | FAST, [Write.at(1).deletes()], reach(Reach::Member(2)) => |cx, args| remove_named::<SortedSet>(cx, args, Event::sorted_set("zrem"));
    /// Counts the members.
    "zcard" "key", Exactly(2), READONLY | FAST, [Read.at(1).inspects()] => length::<SortedSet>;
    /// Returns a member's score.
    "zscore" "key member", Exactly(3), READONLY | FAST, [Read.at(1)], reach(Reach::Name(2)) => members::zscore;
    /// Returns the scores of several members.
    "zmscore" "key member [member ...]", AtLeast(3), READONLY | FAST, [Read.at(1)], reach(Reach::Name(2)) => members::zmscore;
    /// Returns a member's place, counting from the lowest score.
    "zrank" "key member [WITHSCORE]", AtLeast(3), READONLY | FAST, [Read.at(1)], reach(Reach::Member(2)) => |cx, args| members::zrank(cx, args, Ascending);
    /// Returns a member's place, counting from the highest score.
    "zrevrank" "key member [WITHSCORE]", AtLeast(3), READONLY | FAST, [Read.at(1)], reach(Reach::Member(2)) => |cx, args| members::zrank(cx, args, Descending);
    /// Returns members picked at random.
    "zrandmember" "key [count [WITHSCORES]]", AtLeast(2), READONLY, [Read.at(1)] => random::pick::<SortedSet>;
    /// Walks the members and their scores, a few at a time.
    "zscan" "key cursor [MATCH pattern] [COUNT count] [NOSCORES]", AtLeast(3), READONLY, [Read.at(1)] => members::zscan;

    /// Returns the members in a range of ranks, scores or names.
    "zrange" "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]", AtLeast(4), READONLY, [Read.at(1)], reach(Reach::Rank(2)) => |cx, args| zrange(cx, args, None);
    /// Stores the members in a range of ranks, scores or names.
    "zrangestore" "destination source start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]", AtLeast(5), WRITE | DENYOOM, [Key.at(1).overwrites(), Read.at(2).reads()] => range::zrangestore;
    /// Returns the members in a range of ranks, counting from the highest score.
    "zrevrange" "key start stop [WITHSCORES]", AtLeast(4), READONLY, [Read.at(1)] => |cx, args| zrange(cx, args, Some((By::Rank, Descending)));
    /// Returns the members in a range of scores.
    "zrangebyscore" "key min max [WITHSCORES] [LIMIT offset count]", AtLeast(4), READONLY, [Read.at(1)], reach(Reach::Score(2)) => |cx, args| zrange(cx, args, Some((By::Score, Ascending)));
    /// Returns the members in a range of scores, highest first.
    "zrevrangebyscore" "key max min [WITHSCORES] [LIMIT offset count]", AtLeast(4), READONLY, [Read.at(1)] => |cx, args| zrange(cx, args, Some((By::Score, Descending)));
    /// Returns the members in a range of names.
    "zrangebylex" "key min max [LIMIT offset count]", AtLeast(4), READONLY, [Read.at(1)] => |cx, args| zrange(cx, args, Some((By::Lex, Ascending)));
    /// Returns the members in a range of names, last first.
    "zrevrangebylex" "key max min [LIMIT offset count]", AtLeast(4), READONLY, [Read.at(1)] => |cx, args| zrange(cx, args, Some((By::Lex, Descending)));
    /// Counts the members in a range of scores.
    "zcount" "key min max", Exactly(4), READONLY | FAST, [Read.at(1)], reach(Reach::Score(2)) => |cx, args| range::count(cx, args, By::Score);
    /// Counts the members in a range of names.
    "zlexcount" "key min max", Exactly(4), READONLY | FAST, [Read.at(1)] => |cx, args| range::count(cx, args, By::Lex);
    /// Removes the members in a range of ranks.
    "zremrangebyrank" "key start stop", Exactly(4), WRITE, [Write.at(1).deletes()] => |cx, args| range::remove(cx, args, By::Rank);
    /// Removes the members in a range of scores.
    "zremrangebyscore" "key min max", Exactly(4), WRITE, [Write.at(1).deletes()] => |cx, args| range::remove(cx, args, By::Score);
    /// Removes the members in a range of names.
    "zremrangebylex" "key min max", Exactly(4), WRITE, [Write.at(1).deletes()] => |cx, args| range::remove(cx, args, By::Lex);

    /// Takes the members with the lowest scores.
    "zpopmin" "key [count]", AtLeast(2), WRITE | FAST, [Write.at(1)], reach(Reach::End(End::Front)) => |cx, args| pop::zpop(cx, args, Ascending);
    /// Takes the members with the highest scores.
    "zpopmax" "key [count]", AtLeast(2), WRITE | FAST, [Write.at(1)], reach(Reach::End(End::Back)) => |cx, args| pop::zpop(cx, args, Descending);
    /// Takes members from one end of the first sorted set that exists.
    "zmpop" "numkeys key [key ...] <MIN | MAX> [COUNT count]", AtLeast(4), WRITE, [Write.counted_at(1)] => pop::zmpop;
    /// Takes the lowest member of the first sorted set that exists, or waits for one.
    "bzpopmin" "key [key ...] timeout", AtLeast(3), WRITE | BLOCKING | FAST, [Write.range(1, -2, 1)] => |cx, args| pop::bzpop(cx, args, Ascending);
    /// Takes the highest member of the first sorted set that exists, or waits for one.
    "bzpopmax" "key [key ...] timeout", AtLeast(3), WRITE | BLOCKING | FAST, [Write.range(1, -2, 1)] => |cx, args| pop::bzpop(cx, args, Descending);
    /// Takes members from one end of the first sorted set that exists, or waits for one.
    "bzmpop" "timeout numkeys key [key ...] <MIN | MAX> [COUNT count]", AtLeast(5), WRITE | BLOCKING, [Write.counted_at(2)] => pop::bzmpop;

    /// Returns the members that are in any of the sets.
    "zunion" "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]", AtLeast(3), READONLY, [Read.counted_at(1)] => |cx, args| combine::reply(cx, args, Union);
    /// Returns the members that are in all of the sets.
    "zinter" "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]", AtLeast(3), READONLY, [Read.counted_at(1)] => |cx, args| combine::reply(cx, args, Intersection);
    /// Returns the members that are in the first set only.
    "zdiff" "numkeys key [key ...] [WITHSCORES]", AtLeast(3), READONLY, [Read.counted_at(1)] => |cx, args| combine::reply(cx, args, Difference);
    /// Stores the members that are in any of the sets.
    "zunionstore" "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]", AtLeast(4), WRITE | DENYOOM, [Key.at(1).overwrites(), Read.counted_at(2).reads()] => |cx, args| combine::save(cx, args, Union);
    /// Stores the members that are in all of the sets.
    "zinterstore" "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]", AtLeast(4), WRITE | DENYOOM, [Key.at(1).overwrites(), Read.counted_at(2).reads()] => |cx, args| combine::save(cx, args, Intersection);
    /// Stores the members that are in the first set only.
    "zdiffstore" "destination numkeys key [key ...]", AtLeast(4), WRITE | DENYOOM, [Key.at(1).overwrites(), Read.counted_at(2).reads()] => |cx, args| combine::save(cx, args, Difference);
    /// Counts the members that are in all of the sets.
    "zintercard" "numkeys key [key ...] [LIMIT limit]", AtLeast(3), READONLY, [Read.counted_at(1)] => combine::zintercard;
};
