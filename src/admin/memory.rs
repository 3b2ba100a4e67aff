//! MEMORY, which loads no value.

use crate::alloc::{self, AllocatorStats};
use crate::clients::{ClientId, Clients};
use crate::command_table;
use crate::commands::Needs::Key;
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::metrics::{Stats, Surroundings};
use crate::store::Store;

pub struct Context<'a> {
    pub id: ClientId,
    pub clients: &'a mut Clients,
    pub store: &'a mut Store,
    pub stats: &'a Stats,
    pub surroundings: &'a Surroundings,
}

pub type Handler = fn(&mut Context<'_>, &mut Args<'_>) -> CommandResult;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns about the RAM that a key takes with all of its value swapped in.
    "memory|usage" "key [SAMPLES count]", AtLeast(3), READONLY, [Key.at(2).inspects()] => usage;
    /// Says what the server's RAM is used for.
    "memory|stats" "", Exactly(2), LOADING, [] => stats;
    /// Gives free memory back to the system.
    "memory|purge" "", Exactly(2), LOADING, [] => purge;
    /// Points out anything unusual in the use of RAM.
    "memory|doctor" "", Exactly(2), LOADING, [] => doctor;
};

/// The doctor does not remark on less than this.
const NOTABLE_BYTES: usize = 32 << 20;

/// What the allocated bytes are used for.
pub(super) struct Breakdown {
    pub used: usize,
    pub peak: usize,
    pub resident: usize,
    pub clients: usize,
    pub tables: usize,
    /// All but keys and values.
    pub overhead: usize,
}

impl Breakdown {
    pub fn of(
        store: &Store,
        clients: &Clients,
        stats: &Stats,
        surroundings: &Surroundings,
    ) -> Self {
        let used = alloc::used_bytes();
        let clients = clients.iter().map(|(_, client)| client.buffer_bytes()).sum();
        let tables = store.keyspace().tables().map(|(_, table)| table.overhead_bytes()).sum();
        Self {
            used,
            peak: stats.peak_bytes.max(used),
            resident: alloc::resident_bytes().unwrap_or(0),
            clients,
            tables,
            overhead: surroundings.startup_bytes + clients + tables + store.uncounted_bytes(),
        }
    }

    pub fn dataset(&self) -> usize {
        self.used.saturating_sub(self.overhead)
    }
}

fn usage(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    // Every value knows its size, so there is nothing to sample.
    while args.take("samples") {
        if args.integer()? < 0 {
            return Err(CommandError::Syntax);
        }
    }
    args.finish()?;
    let client = &mut cx.clients[cx.id];
    let exists = cx.store.db(client.database).peek(key).is_some();
    match cx.store.size_of_key(client.database, key).filter(|_| exists) {
        Some(bytes) => client.reply.count(bytes),
        None => client.reply.null(),
    }
    Ok(())
}

fn stats(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let (bytes, startup) = (
        Breakdown::of(cx.store, cx.clients, cx.stats, cx.surroundings),
        cx.surroundings.startup_bytes,
    );
    let keys: usize = cx.store.keyspace().tables().map(|(_, table)| table.len()).sum();
    let since_startup = bytes.used.saturating_sub(startup);
    let mut counts = vec![
        ("peak.allocated", bytes.peak),
        ("total.allocated", bytes.used),
        ("startup.allocated", startup),
        ("clients.normal", bytes.clients),
        ("overhead.hashtable.main", bytes.tables),
        ("overhead.total", bytes.overhead),
        ("keys.count", keys),
        ("keys.bytes-per-key", since_startup.checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", bytes.dataset()),
        ("fragmentation.bytes", bytes.resident.saturating_sub(bytes.used)),
    ];
    if let Some(allocator) = AllocatorStats::gather() {
        counts.extend([
            ("allocator.allocated", allocator.allocated),
            ("allocator.active", allocator.active),
            ("allocator.resident", allocator.resident),
        ]);
    }
    let ratio = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
    let ratios = [
        ("dataset.percentage", 100.0 * ratio(bytes.dataset(), since_startup)),
        ("peak.percentage", 100.0 * ratio(bytes.used, bytes.peak)),
        ("fragmentation", ratio(bytes.resident, bytes.used)),
    ];
    let reply = &mut cx.clients[cx.id].reply;
    reply.map(counts.len() + ratios.len());
    for (name, count) in counts {
        reply.bulk(name);
        reply.count(count);
    }
    for (name, ratio) in ratios {
        reply.bulk(name);
        reply.double(ratio);
    }
    Ok(())
}

fn purge(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    alloc::return_free_memory();
    cx.clients[cx.id].reply.ok();
    Ok(())
}

fn doctor(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let bytes = Breakdown::of(cx.store, cx.clients, cx.stats, cx.surroundings);
    let above_threshold =
        cx.store.vm().map_or(0, |_| bytes.used.saturating_sub(cx.store.swap_threshold()));
    let findings = [
        (above_threshold, 0, "are in use above the swap threshold. See INFO vm and INFO clients."),
        (
            bytes.resident.saturating_sub(bytes.used),
            bytes.used / 2,
            "are held from the system but not in use. MEMORY PURGE may give some back.",
        ),
        (bytes.clients, bytes.used / 4, "are in clients' buffers. CLIENT LIST says whose."),
    ];
    let mut report = String::new();
    for (amount, usual, finding) in findings {
        if amount > usual.max(NOTABLE_BYTES) {
            report += &format!("{} MB {finding}\n", amount >> 20);
        }
    }
    let report = if report.is_empty() { "The use of RAM looks healthy.\n" } else { &report };
    cx.clients[cx.id].reply.verbatim(report);
    Ok(())
}
