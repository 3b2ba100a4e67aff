//! Commands on positions, which are kept as the scores of a sorted set.

mod cover;
mod grid;
mod members;
mod query;
mod results;
mod search;
mod sphere;
mod text;

use super::Needs::{Key, Read, Write};
use super::Reach;
use super::{Args, Command, CommandResult, Context, Handler};
use crate::command_table;
use query::{Syntax, find_destination};
use search::search;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Adds members at positions, or moves them there.
    "geoadd" "key [NX | XX] [CH] longitude latitude member [longitude latitude member ...]", AtLeast(5), WRITE | DENYOOM, [Write.at(1).updates()] => members::geoadd;
    /// Returns the positions of members.
    "geopos" "key [member [member ...]]", AtLeast(2), READONLY, [Read.at(1)], reach(Reach::Name(2)) => members::geopos;
    /// Returns the positions of members as standard geohashes.
    "geohash" "key [member [member ...]]", AtLeast(2), READONLY, [Read.at(1)], reach(Reach::Name(2)) => members::geohash;
    /// Returns how far apart two members are.
    "geodist" "key member1 member2 [M | KM | FT | MI]", AtLeast(4), READONLY, [Read.at(1)], reach(Reach::Name(2)) => members::geodist;
    /// Returns the members in a circle, box or polygon.
    "geosearch" "key <<FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> | BYPOLYGON num-vertices longitude1 latitude1 longitude2 latitude2 longitude latitude [longitude latitude ...]> [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]", AtLeast(7), READONLY, [Read.at(1)] => |cx, args| search(cx, args, Syntax::Search { destination: None });
    /// Stores the members in a circle, box or polygon.
    "geosearchstore" "destination source <<FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> | BYPOLYGON num-vertices longitude1 latitude1 longitude2 latitude2 longitude latitude [longitude latitude ...]> [ASC | DESC] [COUNT count [ANY]] [STOREDIST]", AtLeast(8), WRITE | DENYOOM, [Key.at(1).overwrites(), Read.at(2).reads()] => geosearchstore;
    /// Returns or stores the members near a position.
    "georadius" "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]", AtLeast(6), WRITE | DENYOOM, [Read.at(1).reads(), Key.found_by(find_destination).overwrites()] => |cx, args| search(cx, args, Syntax::Radius { by_member: false, may_store: true });
    /// Returns the members near a position.
    "georadius_ro" "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]", AtLeast(6), READONLY, [Read.at(1)] => |cx, args| search(cx, args, Syntax::Radius { by_member: false, may_store: false });
    /// Returns or stores the members near another.
    "georadiusbymember" "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]", AtLeast(5), WRITE | DENYOOM, [Read.at(1).reads(), Key.found_by(find_destination).overwrites()] => |cx, args| search(cx, args, Syntax::Radius { by_member: true, may_store: true });
    /// Returns the members near another.
    "georadiusbymember_ro" "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]", AtLeast(5), READONLY, [Read.at(1)] => |cx, args| search(cx, args, Syntax::Radius { by_member: true, may_store: false });
};

fn geosearchstore(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let destination = Some(args.bytes()?);
    search(cx, args, Syntax::Search { destination })
}
