//! An engine with its swap file and its jobs, which run only when the simulation says.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use pagedis::clock::Clock;
use pagedis::config::Config;
use pagedis::engine::{ClientId, Engine, Peer};
use pagedis::filesystem::Files;
use pagedis::keyspace::{Backing, Entry, Group};
use pagedis::store::Store;
use pagedis::swapfile::{Geometry, Run};
use pagedis::values::parts::PartId;
use pagedis::values::{End, Resident};
use pagedis::vm::{Done, Job, Vm};

use crate::disk::MemoryDisk;
use crate::reply::Reply;

/// It only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub struct ManualClock(Rc<Cell<u64>>);

impl ManualClock {
    pub fn millis(&self) -> u64 {
        self.0.get()
    }

    pub fn advance(&self, millis: u64) {
        self.0.set(self.0.get() + millis);
    }
}

impl Clock for ManualClock {
    fn steady(&self) -> Duration {
        Duration::from_millis(self.0.get())
    }

    fn wall(&self) -> Duration {
        self.steady()
    }
}

/// One store's data, as the allocator would count it in a process of its own.
fn meter(store: &Store) -> usize {
    let tables = store.keyspace().tables_and_parts().map(|(_, table)| {
        table.key_bytes() + table.members(Group::Swappable).map(Entry::value_bytes).sum::<usize>()
    });
    tables.sum::<usize>()
        + store.vm().map_or(0, |vm| vm.in_flight_bytes() + vm.space().pages().heap_bytes())
}

/// Empty unless the key's value is in parts.
fn parts_of(entry: &Entry) -> Vec<PartId> {
    let value = entry.value().and_then(Resident::as_collection).filter(|_| entry.is_in_parts());
    let layouts = value.map_or(Vec::new(), |value| value.layouts());
    let shares = layouts.iter().flat_map(|it| it.shares(0..it.element_count(), End::Front));
    shares.map(|share| share.part.id().unwrap()).collect()
}

pub struct Node {
    pub engine: Engine,
    pub disk: Arc<MemoryDisk>,
    queued: Vec<Job>,
    /// Jobs that have run, with the pages that they own until the engine hears of it.
    finished: Vec<(Done, Vec<Run>)>,
}

impl Node {
    pub fn new(directives: &str, clock: &ManualClock, seed: u64) -> Self {
        // A backlog on disk is read by a real thread, whose timing no seed decides.
        let line = format!(
            "--databases 2 --repl-backlog-size 16kb --repl-backlog-disk-size 0 {directives}"
        );
        let words: Vec<OsString> = line.split_whitespace().map(Into::into).collect();
        let config = Config { save: Vec::new(), ..Config::load(None, &words).unwrap() };
        let geometry = Geometry { page_size: config.vm_page_size as u64, pages: config.vm_pages };
        let length = if config.vm_enabled { geometry.file_bytes() } else { 0 };
        let disk = Arc::new(MemoryDisk::new(length as usize));
        let vm = (config.vm_enabled)
            .then(|| Vm::new(disk.clone(), geometry, config.vm_max_threads).unwrap());
        let mut engine = Engine::new(config, vm, Box::new(clock.clone()), seed).unwrap();
        let has_vm = engine.store().vm().is_some();
        engine.store_mut().set_meter(if has_vm { meter } else { |_| 0 });
        Self { engine, disk, queued: Vec::new(), finished: Vec::new() }
    }

    /// Loads what is in the node's folder, and opens its AOF if it has one.
    pub fn start_persistence(&mut self) {
        self.engine.start_persistence(Files::default(), Waker::noop().clone()).unwrap();
        self.work_until(|node| !node.engine.is_loading() && !node.engine.store().is_snapshotting());
    }

    pub fn vm(&self) -> &Vm {
        self.engine.store().vm().unwrap()
    }

    pub fn connect(&mut self, address: &str) -> ClientId {
        let peer = Peer { is_local: true, address: address.into(), ..Peer::default() };
        self.engine.connect(peer).unwrap()
    }

    pub fn wants_input(&mut self, id: ClientId) -> bool {
        self.engine.client_mut(id).unwrap().wants_input()
    }

    pub fn receive(&mut self, id: ClientId, bytes: &[u8]) {
        self.engine.client_mut(id).unwrap().inbox.room().extend_from_slice(bytes);
        self.engine.note_received(id, bytes.len());
        self.engine.run_together(&[id]);
    }

    /// Up to `most` bytes of what the engine has for a client.
    pub fn send(&mut self, id: ClientId, most: usize) -> Vec<u8> {
        self.engine.commit_writes(&mut Vec::new());
        let (reply, mut bytes) = (&self.engine.client_mut(id).unwrap().reply, Vec::new());
        reply.visit(0..most.min(reply.len()), |piece| bytes.extend_from_slice(piece)).unwrap();
        self.engine.note_sent(id, bytes.len());
        bytes
    }

    /// The replies that are complete. `partial` keeps the start of the next.
    pub fn replies(&mut self, id: ClientId, partial: &mut Vec<u8>) -> Vec<Reply> {
        partial.extend(self.send(id, usize::MAX));
        let mut replies = Vec::new();
        let mut rest = &partial[..];
        let mut left = rest.len();
        while let Ok(reply) = Reply::read(&mut rest) {
            replies.push(reply);
            left = rest.len();
        }
        partial.drain(..partial.len() - left);
        replies
    }

    pub fn run_job(&mut self, random: &mut fastrand::Rng) {
        self.queued.extend(self.engine.take_jobs());
        if !self.queued.is_empty() {
            let job = self.queued.swap_remove(random.usize(..self.queued.len()));
            let owned = job.owned_runs();
            self.finished.push((job.run(self.vm().disk()), owned));
        }
    }

    pub fn deliver_result(&mut self, random: &mut fastrand::Rng) {
        if !self.finished.is_empty() {
            let (done, _) = self.finished.swap_remove(random.usize(..self.finished.len()));
            self.engine.complete(done);
        }
    }

    /// Call after the clock has moved.
    pub fn tick(&mut self) {
        self.engine.read_clock();
        self.engine.tick();
        self.engine.work();
    }

    /// Takes each kind of step once. Returns whether there may be more to do.
    pub fn work(&mut self, random: &mut fastrand::Rng) -> bool {
        self.run_job(random);
        self.deliver_result(random);
        self.engine.resume();
        self.engine.work()
            || self.engine.has_runnable()
            || self.queued.len() + self.finished.len() > 0
    }

    /// For what other threads have a part in. The clock stands still.
    pub fn work_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !is_done(self) {
            assert!(!self.engine.is_stopped(), "{:?}", self.engine.take_fatal_error());
            assert!(Instant::now() < deadline, "the engine hangs");
            if !self.work(&mut fastrand::Rng::with_seed(0)) {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }

    /// The keys whose only copy the disk has damaged.
    pub fn damaged_keys(&self) -> BTreeSet<Vec<u8>> {
        let platter = self.disk.platter();
        let page_size = self.vm().disk().geometry.page_size;
        let is_damaged = |run: &Run| {
            platter.is_damaged((run.first * page_size) as usize..(run.end() * page_size) as usize)
        };
        let is_hit = |entry: &Entry| self.runs_of(entry).iter().any(is_damaged);
        let store = self.engine.store();
        let damaged = self.keys().filter(|entry| {
            is_hit(entry) || parts_of(entry).into_iter().any(|id| is_hit(store.part(id)))
        });
        damaged.map(|entry| entry.key().to_vec()).collect()
    }

    /// The types of the values that have a part in the swap file.
    pub fn kinds_with_swapped_parts(&self) -> impl Iterator<Item = &'static str> {
        let is_swapped = |id| self.engine.store().part(id).is_swapped();
        let keys = self.keys().filter(move |entry| parts_of(entry).into_iter().any(is_swapped));
        keys.map(|entry| entry.kind().name())
    }

    /// Checks that each part that a key names exists, and returns how many keys name each.
    pub fn audit_parts(&self) -> BTreeMap<PartId, u32> {
        let (store, mut named) = (self.engine.store(), BTreeMap::new());
        for entry in self.keys() {
            let parts = parts_of(entry);
            assert_eq!(BTreeSet::from_iter(&parts).len(), parts.len(), "a value repeats a part");
            for id in parts {
                assert!(store.owners_of(id) > 0, "a part was freed while a key named it");
                assert_eq!(store.part(id).key(), id.key());
                *named.entry(id).or_default() += 1;
            }
        }
        named
    }

    /// Call when all is quiet, so that no reply or snapshot holds a part. Copies that share a node
    /// of their directories hold one claim between them.
    pub fn audit_owners(&self) {
        let (store, named) = (self.engine.store(), self.audit_parts());
        assert_eq!(store.part_count(), named.len(), "a part belongs to no key");
        for (id, keys) in named {
            assert!(store.owners_of(id) <= keys, "a part has an owner that is no key");
        }
    }

    pub fn audit_pages(&self) {
        if self.engine.store().flushed_keys() > 0 {
            return;
        }
        let space = self.vm().space();
        let mut runs = self.vm().queued_runs();
        runs.extend(self.queued.iter().flat_map(Job::owned_runs));
        runs.extend(self.finished.iter().flat_map(|(_, owned)| owned));
        for extent in space.orphaned_extents() {
            runs.extend(space.locate(extent).runs.as_slice());
        }
        runs.extend(self.entries().flat_map(|entry| self.runs_of(entry)));
        runs.sort_by_key(|run| run.first);
        let owned = runs.iter().flat_map(|run| run.first..run.end());
        assert!(owned.eq(space.pages().marked_pages()), "a used page has no owner, or two");
        assert_eq!(self.entries().filter(|it| it.is_swapped()).count(), space.swapped_values());
    }

    pub fn used_bytes(&self) -> usize {
        meter(self.engine.store())
    }

    /// Call when all is quiet.
    pub fn audit_memory(&self) {
        let store = self.engine.store();
        let is_within_limit = self.used_bytes() <= store.swap_threshold();
        let is_all_out = store.keyspace().count(Group::Swappable) == 0;
        assert!(is_within_limit || is_all_out || store.vm_state(false) == "full");
    }

    fn keys(&self) -> impl Iterator<Item = &Entry> {
        self.engine.store().keyspace().tables().flat_map(|(_, table)| table.iter())
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.engine.store().keyspace().tables_and_parts().flat_map(|(_, table)| table.iter())
    }

    fn runs_of(&self, entry: &Entry) -> Vec<Run> {
        match entry.backing() {
            Backing::Clean(id) | Backing::Swapped(id) => {
                self.vm().locate(id).runs.as_slice().into()
            }
            Backing::None | Backing::Storing(_) => Vec::new(),
        }
    }
}
