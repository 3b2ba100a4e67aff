//! A server that is started as `pagedis-swap advise` says takes what it said.

use serde_json::Value as Json;

use crate::parts;
use crate::support::{Client, Mode, Server, eventually};
use crate::swap_tool::report;

const RAM_MB: u64 = 56;

/// Returns the advice for the data that `fill` makes.
fn assert_advice_holds(fill: impl FnOnce(&mut Client)) -> Json {
    let mut server = Server::start(Mode::NoVm, "--rdbcompression no");
    let at_start = server.peak_resident_bytes();
    let mut client = server.client();
    fill(&mut client);
    client.expect("SAVE", "+OK");
    let advice = report(&server, &format!("advise dump.rdb --ram {RAM_MB}MiB"), 0);
    let number = |field: &str| advice[field].as_u64().unwrap();
    let is_near = |one: u64, other: u64, percent| one.abs_diff(other) <= other * percent / 100;
    assert_eq!(number("keys"), client.run("DBSIZE").integer() as u64);

    let directives = ["vm_max_memory", "vm_page_size", "vm_pages"]
        .map(|field| format!("--{} {}", field.replace('_', "-"), number(field)));
    let mut client = server.restart(Mode::Threaded, &directives.join(" ")).unwrap();
    // A debug build has 20 MB more code than the slack allows for.
    assert!(server.peak_resident_bytes() < at_start + ((RAM_MB - 10) << 20));
    assert_eq!(client.info("vm_state"), "ok");

    client.expect("CONFIG SET vm-max-memory 0", "+OK");
    let swappable = number("keys") - number("values_in_parts") + client.stat("vm_stats_parts");
    client.await_info("vm_stats_swapped_objects", swappable);
    let mut pagings = advice["page_sizes"].as_array().unwrap().iter();
    let paging = pagings.find(|paging| paging["page_size"] == advice["vm_page_size"]).unwrap();
    assert!(is_near(paging["pages"].as_u64().unwrap(), client.stat("vm_stats_used_pages"), 1));
    let full = client.stat("used_memory");
    client.expect("FLUSHALL SYNC", "+OK");
    eventually("the keys' RAM to be freed", || {
        is_near(full.saturating_sub(client.stat("used_memory")), number("ram_for_keys_bytes"), 20)
    });
    advice
}

#[test]
fn for_values_as_small_as_their_keys() {
    let advice = assert_advice_holds(|client| client.fill(0..20_000, 8, 1));
    assert_eq!(advice["verdict"], "values_too_small");
}

#[test]
fn for_many_strings() {
    let advice = assert_advice_holds(|client| client.fill(0..20_000, 1500, 1));
    assert_eq!(
        (&advice["verdict"], &advice["vm_checkpoints"]),
        (&"vm_helps".into(), &false.into())
    );
}

#[test]
fn for_a_big_value_of_each_type() {
    let advice = assert_advice_holds(|client| {
        for key in parts::KEYS {
            parts::fill(client, key, if key == "hash" { 20_000 } else { 4000 }, 1000);
        }
    });
    assert_eq!((&advice["verdict"], &advice["values_in_parts"]), (&"vm_helps".into(), &6.into()));
    let biggest = |rank: usize| &advice["biggest_values"][rank]["key"];
    assert_eq!([biggest(0), biggest(1)], ["hash", "zset"]);
}

#[test]
fn checkpoints_are_advised_for_data_many_times_the_ram() {
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    client.fill(0..3000, 1000, 1);
    client.expect("SAVE", "+OK");
    let advice = report(&server, "advise dump.rdb --ram 1MiB", 0);
    assert_eq!(advice["vm_checkpoints"], true);
    assert!(advice["index_bytes"].as_u64() < advice["dump_bytes"].as_u64().map(|it| it / 20));
}
