//! Keys with an expiry, which are the only ones that the server may evict.

use std::collections::BTreeMap;
use std::time::SystemTime;

use fastrand::Rng;

use crate::exchange::{Bytes, Exchange, converse, status};
use crate::support::{Client, Reply, encode, noise};

const EXPIRING_KEYS: u32 = 500;
const FLOOD_VALUE_BYTES: usize = 8 << 10;
const FLOOD_KEYS_PER_STEP: u64 = 64;

fn unix_ms() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis()
}

pub struct Volatile {
    pub client: Client,
    random: Rng,
    /// Each key's value and deadline.
    expiring: BTreeMap<u32, (Bytes, u128)>,
    flood_keys: u64,
}

impl Volatile {
    pub fn new(client: Client, random: Rng) -> Self {
        Self { client, random, expiring: BTreeMap::new(), flood_keys: 0 }
    }

    /// Sets a key that expires soon, and checks another.
    pub fn step(&mut self) {
        let number = self.random.u32(..EXPIRING_KEYS);
        let value = noise(self.random.u64(..), self.random.usize(1..2000));
        let deadline = unix_ms() + self.random.u128(1..3000);
        let set = Exchange::new(&format!("SET expiring:{number}"), status("OK"));
        let set = set.with([value.clone(), "PXAT".into(), deadline.to_string().into()]);
        converse(&mut self.client, [set]);
        self.expiring.insert(number, (value, deadline));

        let (number, (value, deadline)) = self.random.choice(&self.expiring).unwrap();
        let asked = unix_ms();
        // The server's millisecond may have begun just before this one.
        let is_right = match self.client.run(&format!("GET expiring:{number}")) {
            Reply::Bulk(held) => held == *value && asked <= deadline + 1,
            Reply::Null => unix_ms() >= *deadline || self.flood_keys > 0,
            _ => false,
        };
        assert!(is_right, "expiring:{number}, which was due at {deadline}, is wrong at {asked}");
    }

    /// Adds values that do not compress. In time they fill the swap file, and keys are evicted.
    pub fn flood(&mut self) {
        let keys = self.flood_keys..self.flood_keys + FLOOD_KEYS_PER_STEP;
        self.flood_keys = keys.end;
        let set = |key| {
            let set = Exchange::new(&format!("SETEX flood:{key} 3600"), status("OK"));
            set.with([noise(key, FLOOD_VALUE_BYTES)])
        };
        converse(&mut self.client, keys.map(set));
        let key = self.random.u64(..self.flood_keys);
        let held = self.client.run(&format!("GET flood:{key}"));
        let is_right = held == Reply::Null || held == Reply::Bulk(noise(key, FLOOD_VALUE_BYTES));
        assert!(is_right, "flood:{key} is {:.99}", held.to_string());
    }

    /// Has all these keys expire at once, for the server to find by itself.
    pub fn expire_all(&mut self) {
        let expiring = std::mem::take(&mut self.expiring).into_keys();
        let names: Vec<_> = (0..std::mem::take(&mut self.flood_keys))
            .map(|key| format!("flood:{key}"))
            .chain(expiring.map(|key| format!("expiring:{key}")))
            .collect();
        let expire = |index| encode(&["PEXPIRE", &names[index as usize], "1"]);
        self.client.pipeline(0..names.len() as u64, expire, |_, reply| {
            assert!(matches!(reply, Reply::Integer(0 | 1)), "{reply}");
        });
    }
}
