//! Geo commands, with every value swapped before each. The figures are Redis's.

use crate::support::{Mode, Reply, Server, encode, in_both_modes};

fn in_sicily(script: &str) {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.expect("GEOADD k 13.361389 38.115556 Palermo 15.087269 37.502669 Catania", ":2");
        client.script(script);
    });
}

#[test]
fn a_search_may_find_more_than_ram_holds() {
    const LIMIT: usize = 2 << 20;
    const COUNT: u64 = 12_000;
    let server =
        Server::start(Mode::Threaded, &format!("--vm-max-memory {LIMIT} --vm-pages 4000000"));
    let mut client = server.client();
    let member = |number: u64| format!("{number:05}{:3500}", "");
    let add = |it| encode(&["GEOADD", "key", &format!("0.{it:05}"), "0", &member(it)]);
    client.pipeline(0..COUNT, add, |_, reply| assert_eq!(reply.integer(), 1));
    let search = "GEOSEARCH key FROMLONLAT 0 0 BYRADIUS 99 km";
    let farthest = client.run(&format!("{search} DESC COUNT 11000"));
    assert!(farthest.items().iter().map(Reply::text).eq((1000..COUNT).rev().map(member)));
    assert_eq!(client.run(search).items().len() as u64, COUNT);
    server.assert_kept_within(LIMIT);
}

#[test]
fn positions_are_stored_as_redis_stores_them() {
    in_sicily(
        "ZSCORE k Palermo => 3479099956230698
         GEOPOS k Palermo Rome => [[13.36138933897018433 38.11555639549629859] nil[]]
         GEOHASH k Catania Rome => [sqdtr74hyu0 nil]
         GEODIST k Palermo Catania => 166274.1516
         GEODIST k Palermo Catania MI => 103.3182
         GEODIST k Palermo Palermo => 0.0000
         GEODIST k Palermo Rome => nil
         GEOADD k 12 41 Rome 0 86 Pole => -ERR invalid longitude,latitude pair 0.000000,86.000000
         GEOADD k NX XX 12 41 Rome => -ERR syntax error
         GEOADD k XX CH 12 41 Rome 13 38 Palermo => :1
         ZCARD k => :2",
    );
}

#[test]
fn circles_and_boxes_are_searched() {
    in_sicily(
        "GEORADIUS k 15 37 200 km WITHDIST ASC => [[Catania 56.4413] [Palermo 190.4424]]
         GEORADIUS_RO k 15 37 200 km COUNT 1 DESC WITHHASH => [[Palermo :3479099956230698]]
         GEORADIUSBYMEMBER k Palermo 0 m => [Palermo]
         GEORADIUSBYMEMBER k Rome 1 m => -ERR could not decode requested zset member
         GEOSEARCH k FROMLONLAT 15 37 BYBOX 300 260 km ASC => [Catania Palermo]
         GEOSEARCH k FROMLONLAT 15 37 BYBOX 260 300 km => [Catania]
         GEOSEARCH k FROMMEMBER Palermo BYRADIUS inf m DESC => [Catania Palermo]
         GEOSEARCH k FROMMEMBER Palermo BYRADIUS 1 m ANY => -ERR the ANY argument requires COUNT argument
         GEOSEARCH k FROMMEMBER Palermo BYRADIUS 1 m BYBOX 1 1 m => -ERR syntax error
         GEOSEARCH missing FROMMEMBER Palermo BYRADIUS 1 m => []",
    );
}

#[test]
fn searches_cross_the_date_line() {
    in_sicily(
        "GEOADD k 179.99 0 west 180 0 on -179.98 0 east => :3
         GEOSEARCH k FROMLONLAT -179.999 0 BYRADIUS 5 km ASC => [on west east]",
    );
}

#[test]
fn results_are_stored() {
    in_sicily(
        "GEORADIUS k 15 37 100 km STORE near => :1
         GEOHASH near Catania => [sqdtr74hyu0]
         GEOSEARCHSTORE near k FROMLONLAT 15 37 BYRADIUS 200 km STOREDIST => :2
         ZRANGEBYSCORE near 56 57 => [Catania]
         GEORADIUS_RO k 15 37 100 km STORE near => -ERR syntax error
         GEORADIUS k 15 37 1 km STORE near WITHDIST => -ERR STORE option in GEORADIUS is not compatible with WITHDIST, WITHHASH and WITHCOORD options
         GEORADIUS k 15 37 1 km STORE near => :0
         EXISTS near => :0",
    );
}
