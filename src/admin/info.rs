//! INFO.

use std::path::Path;

use super::REDIS_VERSION;
use super::memory::Breakdown;
use crate::acl::Acl;
use crate::alloc::{self, AllocatorStats};
use crate::clients::{Client, Clients, Followers, Modes, State};
use crate::clock::Now;
use crate::commands::{Args, CommandTable};
use crate::config::Config;
use crate::keyspace::Group;
use crate::metrics::{Fields, Stats, Surroundings};
use crate::persistence::Persistence;
use crate::process::{cpu_seconds, machine_memory_bytes, supervisor_socket};
use crate::propagation::{Propagation, Reader};
use crate::pubsub::Topic;
use crate::replication::{Replication, View};
use crate::scripting::{Libraries, ScriptCache};
use crate::store::Store;

/// All that INFO reports on.
pub struct Overview<'a> {
    pub config: &'a Config,
    pub now: Now,
    pub surroundings: &'a Surroundings,
    pub commands: &'a CommandTable,
    pub acl: &'a Acl,
    pub stats: &'a Stats,
    pub store: &'a Store,
    pub clients: &'a Clients,
    /// How many of them wait for memory.
    pub throttled: usize,
    pub followers: &'a Followers,
    pub stream: &'a Propagation,
    pub persistence: &'a Persistence,
    pub replication: &'a Replication,
    pub cache: &'a ScriptCache,
    pub libraries: &'a Libraries,
}

struct Section {
    title: &'static str,
    is_default: bool,
    write: fn(&Overview<'_>, &mut Fields),
}

const SECTIONS: &[Section] = &[
    Section { title: "Server", is_default: true, write: process },
    Section { title: "Clients", is_default: true, write: clients },
    Section { title: "Memory", is_default: true, write: memory },
    Section { title: "Persistence", is_default: true, write: persistence },
    Section { title: "Stats", is_default: true, write: stats },
    Section { title: "Replication", is_default: true, write: replication },
    Section { title: "CPU", is_default: true, write: cpu },
    Section { title: "Modules", is_default: true, write: |_, _| {} },
    Section { title: "VM", is_default: true, write: vm },
    Section { title: "Commandstats", is_default: false, write: commandstats },
    Section { title: "Errorstats", is_default: true, write: errorstats },
    Section { title: "Latencystats", is_default: false, write: latencystats },
    Section { title: "Cluster", is_default: true, write: |_, out| out.add("cluster_enabled", 0) },
    Section { title: "Keyspace", is_default: true, write: keyspace },
];

/// The sections that `args` ask for.
pub fn report(server: &Overview<'_>, args: &mut Args<'_>) -> Fields {
    let asked = args.rest();
    let is_asked =
        |name: &str| asked.clone().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let (all, defaults) =
        (is_asked("all") || is_asked("everything"), asked.len() == 0 || is_asked("default"));
    let mut out = Fields::default();
    for section in SECTIONS
        .iter()
        .filter(|section| all || defaults && section.is_default || is_asked(section.title))
    {
        out.begin_section(section.title);
        (section.write)(server, &mut out);
    }
    out
}

fn process(server: &Overview<'_>, out: &mut Fields) {
    let system = rustix::system::uname();
    let [name, release, machine] =
        [system.sysname(), system.release(), system.machine()].map(|part| part.to_string_lossy());
    let uptime = (server.now.steady_ms() - server.surroundings.started.steady_ms()) / 1000;
    out.add("redis_version", REDIS_VERSION);
    out.add("pagedis_version", env!("CARGO_PKG_VERSION"));
    out.add("redis_git_sha1", "00000000");
    out.add("redis_git_dirty", 0);
    out.add("redis_mode", "standalone");
    out.add("os", format_args!("{name} {release} {machine}"));
    out.add("arch_bits", usize::BITS);
    out.add("multiplexing_api", "epoll");
    out.add("process_id", std::process::id());
    out.add("process_supervised", supervisor_socket(server.config).map_or("no", |_| "systemd"));
    out.add("run_id", &server.surroundings.run_id);
    out.add("tcp_port", server.surroundings.port);
    out.add("server_time_usec", server.now.unix_micros());
    out.add("uptime_in_seconds", uptime);
    out.add("uptime_in_days", uptime / 86_400);
    out.add("hz", server.config.hz);
    out.add("configured_hz", server.config.hz);
    out.add("executable", one_line(std::env::current_exe().ok().as_deref()));
    out.add("config_file", one_line(server.config.file.as_deref()));
    out.add("io_threads_active", u8::from(server.config.io_threads > 1));
    out.add("availability_zone", &server.config.availability_zone);
    if let Some(acceptor) = &server.surroundings.tls.acceptor {
        let seconds = acceptor.expires_at.saturating_sub(server.now.unix_ms() as u64 / 1000);
        out.add("tls_server_cert_expires_in_seconds", seconds);
    }
}

/// For Redis's counts of things that never happen here. Monitoring code reads them unguarded.
fn add_zeros(out: &mut Fields, names: &str) {
    for name in names.split_whitespace() {
        out.add(name, 0);
    }
}

/// A ratio, and the difference in bytes, as Redis reports each kind of overhead.
fn add_overhead(out: &mut Fields, name: &str, whole: usize, useful: usize) {
    let ratio = whole as f64 / useful.max(1) as f64;
    out.add(format_args!("{name}_ratio"), format_args!("{ratio:.2}"));
    out.add(format_args!("{name}_bytes"), whole as i128 - useful as i128);
}

fn percentage(part: usize, whole: usize) -> String {
    format!("{:.2}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn one_line(path: Option<&Path>) -> String {
    path.map(|path| path.to_string_lossy().replace(['\r', '\n'], " ")).unwrap_or_default()
}

fn count_clients(server: &Overview<'_>, counts: impl Fn(&Client) -> bool) -> usize {
    server.clients.iter().filter(|(_, client)| counts(client)).count()
}

fn clients(server: &Overview<'_>, out: &mut Fields) {
    out.add("connected_clients", server.clients.len());
    add_zeros(out, "cluster_connections");
    out.add("maxclients", server.surroundings.most_clients);
    let most = |size: fn(&Client) -> usize| {
        server.clients.iter().map(|(_, client)| size(client)).max().unwrap_or(0)
    };
    out.add("client_recent_max_input_buffer", most(|client| client.input_size().allocated));
    out.add("client_recent_max_output_buffer", most(|client| client.reply.heap_bytes()));
    out.add("client_buffers_disk_bytes", server.clients.spool().disk_bytes());
    out.add("client_quota_used_bytes", server.clients.quota().used_bytes());
    out.add("client_quota_bytes", server.clients.quota().limit().unwrap_or(0));
    out.add("blocked_clients", count_clients(server, Client::is_blocked));
    out.add("pubsub_clients", server.followers.pubsub.subscriber_count());
    out.add("tracking_clients", server.followers.tracking.client_count());
    out.add("watching_clients", server.followers.watches.client_count());
    out.add("total_watched_keys", server.followers.watches.key_count());
    out.add("clients_in_timeout_table", server.followers.blocked.timed_count());
    out.add("total_blocking_keys", server.followers.blocked.key_count());
    out.add("total_blocking_keys_on_nokey", server.followers.blocked.needed_key_count());
}

fn memory(server: &Overview<'_>, out: &mut Fields) {
    let bytes @ Breakdown { used, peak, resident, overhead, .. } =
        Breakdown::of(server.store, server.clients, server.stats, server.surroundings);
    out.add_size("used_memory", used);
    out.add_size("used_memory_rss", resident);
    out.add_size("used_memory_peak", peak);
    out.add("used_memory_peak_perc", percentage(used, peak));
    out.add("used_memory_overhead", overhead);
    out.add("used_memory_startup", server.surroundings.startup_bytes);
    out.add("used_memory_dataset", bytes.dataset());
    let since_startup = used.saturating_sub(server.surroundings.startup_bytes);
    out.add("used_memory_dataset_perc", percentage(bytes.dataset(), since_startup));
    out.add_size("total_system_memory", machine_memory_bytes() as usize);
    if let Some(allocator) = AllocatorStats::gather() {
        out.add("allocator_allocated", allocator.allocated);
        out.add("allocator_active", allocator.active);
        out.add("allocator_resident", allocator.resident);
        add_overhead(out, "allocator_frag", allocator.active, allocator.allocated);
        add_overhead(out, "allocator_rss", allocator.resident, allocator.active);
        add_overhead(out, "rss_overhead", resident, allocator.resident);
    }
    let (cache, libraries) = (server.cache, server.libraries);
    out.add_size("used_memory_lua", cache.lua_bytes());
    out.add("used_memory_vm_eval", cache.lua_bytes());
    out.add("used_memory_vm_functions", libraries.lua_bytes());
    out.add_size("used_memory_vm_total", cache.lua_bytes() + libraries.lua_bytes());
    out.add("number_of_cached_scripts", cache.count());
    out.add("number_of_functions", libraries.function_count());
    out.add("number_of_libraries", libraries.iter().len());
    out.add_size("maxmemory", server.config.maxmemory);
    out.add("maxmemory_policy", server.config.maxmemory_policy.name());
    add_overhead(out, "mem_fragmentation", resident, used);
    out.add("mem_not_counted_for_evict", server.store.uncounted_bytes());
    out.add("mem_total_replication_buffers", server.replication.backlog_bytes());
    out.add("mem_replication_backlog", server.replication.backlog_bytes());
    let replicas =
        server.clients.iter().filter(|(_, client)| client.modes.contains(Modes::REPLICA));
    let replica_bytes: usize = replicas.map(|(_, client)| client.buffer_bytes()).sum();
    out.add("mem_clients_slaves", replica_bytes);
    out.add("mem_clients_normal", bytes.clients - replica_bytes);
    out.add("mem_aof_buffer", server.stream.unread_bytes(Reader::Aof));
    add_zeros(out, "mem_cluster_links active_defrag_running");
    out.add("mem_allocator", "jemalloc");
    out.add("lazyfree_pending_objects", alloc::pending_frees() + server.store.flushed_keys());
}

fn stats(server: &Overview<'_>, out: &mut Fields) {
    let (stats, store, recent) = (server.stats, server.store, server.stats.recent_per_second());
    out.add("total_connections_received", stats.connections);
    out.add("total_commands_processed", stats.commands);
    out.add("instantaneous_ops_per_sec", recent.commands.round());
    out.add("total_net_input_bytes", stats.input_bytes);
    out.add("total_net_output_bytes", stats.output_bytes);
    out.add("instantaneous_input_kbps", format_args!("{:.2}", recent.input_bytes / 1024.0));
    out.add("instantaneous_output_kbps", format_args!("{:.2}", recent.output_bytes / 1024.0));
    out.add("rejected_connections", stats.rejected_connections);
    out.add("sync_full", stats.full_syncs);
    out.add("sync_partial_ok", stats.partial_syncs);
    out.add("sync_partial_err", stats.refused_partial_syncs);
    out.add("expired_subkeys", store.stats.expired_fields);
    out.add("expired_keys", store.stats.expired_keys);
    out.add("evicted_keys", store.stats.evicted_keys);
    out.add("evicted_scripts", server.cache.evictions);
    out.add("evicted_clients", server.clients.evictions);
    out.add("total_eviction_exceeded_time", store.total_excess_ms());
    out.add("current_eviction_exceeded_time", store.current_excess_ms());
    out.add("keyspace_hits", store.stats.hits);
    out.add("keyspace_misses", store.stats.misses);
    out.add("pubsub_channels", server.followers.pubsub.roster(Topic::Channel).iter().len());
    out.add("pubsub_patterns", server.followers.pubsub.roster(Topic::Pattern).iter().len());
    out.add("pubsubshard_channels", server.followers.pubsub.roster(Topic::Shard).iter().len());
    let tracking = &server.followers.tracking;
    out.add("tracking_total_keys", tracking.readers().key_count());
    out.add("tracking_total_items", tracking.readers().pair_count());
    out.add("tracking_total_prefixes", tracking.prefix_count());
    let denied = server.acl.log.counts();
    out.add("acl_access_denied_auth", denied.passwords);
    out.add("acl_access_denied_cmd", denied.commands);
    out.add("acl_access_denied_key", denied.keys);
    out.add("acl_access_denied_channel", denied.channels);
    out.add("total_error_replies", stats.errors.values().sum::<u64>());
    out.add("total_reads_processed", stats.reads);
    out.add("total_writes_processed", stats.writes);
    out.add("io_threaded_reads_processed", stats.threaded_reads);
    out.add("io_threaded_writes_processed", stats.threaded_writes);
    add_zeros(
        out,
        "latest_fork_usec total_forks migrate_cached_sockets \
         active_defrag_hits active_defrag_misses active_defrag_key_hits active_defrag_key_misses \
         total_active_defrag_time current_active_defrag_time",
    );
    out.add("client_query_buffer_limit_disconnections", stats.query_buffer_disconnections);
    out.add("client_output_buffer_limit_disconnections", server.clients.overflows);
}

fn persistence(server: &Overview<'_>, out: &mut Fields) {
    server.persistence.report(server.config, server.now, server.store, server.stream, out);
    add_zeros(
        out,
        "async_loading current_cow_peak current_cow_size current_cow_size_age current_fork_perc \
         rdb_last_cow_size aof_last_cow_size module_fork_in_progress module_fork_last_cow_size",
    );
}

fn replication(server: &Overview<'_>, out: &mut Fields) {
    let &Overview { config, now, clients, store, stream, .. } = server;
    server.replication.report(View { config, now, clients, store, stream }, out);
}

fn cpu(_: &Overview<'_>, out: &mut Fields) {
    let with_no_children = Some((0.0, 0.0));
    for (suffix, seconds) in [
        ("", cpu_seconds("self")),
        ("_children", with_no_children),
        ("_main_thread", cpu_seconds("thread-self")),
    ] {
        if let Some((user, system)) = seconds {
            out.add(format_args!("used_cpu_sys{suffix}"), format_args!("{system:.6}"));
            out.add(format_args!("used_cpu_user{suffix}"), format_args!("{user:.6}"));
        }
    }
}

/// Redis 2.4's fields come first, in its order and with its spelling.
fn vm(server: &Overview<'_>, out: &mut Fields) {
    out.add("vm_enabled", u8::from(server.store.vm().is_some()));
    let Some(vm) = server.store.vm() else { return };
    let (geometry, queues) = (vm.disk().geometry, server.surroundings.queues);
    out.add("vm_conf_max_memory", server.config.vm_max_memory);
    out.add("vm_conf_page_size", geometry.page_size);
    out.add("vm_conf_pages", geometry.pages);
    out.add("vm_stats_used_pages", vm.space().used_pages());
    out.add("vm_stats_swapped_objects", vm.space().swapped_values());
    out.add("vm_stats_swappin_count", vm.stats.swap_ins);
    out.add("vm_stats_swappout_count", vm.stats.swap_outs);
    out.add("vm_stats_io_newjobs_len", queues.waiting);
    out.add("vm_stats_io_processing_len", queues.running);
    out.add("vm_stats_io_processed_len", queues.finished);
    out.add("vm_stats_io_active_threads", queues.threads);
    out.add(
        "vm_stats_blocked_clients",
        count_clients(server, |client| client.state == State::SwappingIn),
    );
    let is_spool_failing = server.clients.spool().is_failing();
    out.add("vm_state", server.store.vm_state(is_spool_failing));
    out.add("vm_swap_threshold", server.store.swap_threshold());
    if server.config.vm_checkpoints {
        out.add("vm_stats_held_pages", vm.space().held_pages());
        out.add("vm_warming", u8::from(server.store.is_warming()));
        out.add("vm_stats_scrubbed_records", vm.stats.scrubbed_records);
        out.add("vm_stats_scrub_errors", vm.stats.scrub_errors);
        out.add("vm_stats_scrub_passes", vm.stats.scrub_passes);
    }
    out.add("vm_stats_throttled_clients", server.throttled);
    out.add("vm_stats_clean_objects", server.store.keyspace().count(Group::Clean));
    out.add("vm_stats_objects_in_parts", server.store.keyspace().count(Group::InParts));
    out.add("vm_stats_parts", server.store.part_count());
    out.add("vm_stats_directory_bytes", server.store.directory_bytes());
    out.add("vm_stats_patched_parts", vm.patches().count());
    out.add("vm_stats_patch_bytes", vm.patches().heap_bytes());
    out.add("vm_stats_cached_swapins", vm.stats.cached_swap_ins);
    out.add("vm_stats_blocking_swapins", vm.stats.blocking_swap_ins);
    out.add("vm_stats_waited_loads", vm.stats.waited_loads);
    out.add("vm_stats_load_wait_usec", vm.stats.load_wait.as_micros());
    out.add("vm_stats_clean_swapouts", vm.stats.clean_swap_outs);
    out.add("vm_stats_passed_through", vm.stats.passed_through);
    out.add("vm_stats_parks", server.stats.parks);
    out.add("vm_stats_throttles", server.stats.throttles);
    out.add("vm_stats_written_bytes", vm.stats.written_bytes);
    out.add("vm_stats_read_errors", vm.stats.read_errors);
    out.add("vm_stats_write_errors", vm.stats.write_errors);
    if let Some(inode) = vm.disk().device.inode() {
        out.add("vm_swap_file_inode", inode);
    }
    out.add("vm_swap_file", one_line(server.surroundings.swap_file.as_deref()));
}

fn commandstats(server: &Overview<'_>, out: &mut Fields) {
    let rows = server.commands.rows().iter().zip(&server.stats.by_command);
    for (row, stats) in rows.filter(|(_, stats)| stats.calls + stats.rejected > 0) {
        let per_call = stats.nanos as f64 / 1000.0 / stats.calls.max(1) as f64;
        out.add(
            format_args!("cmdstat_{}", row.spec.name),
            format_args!(
                "calls={},usec={},usec_per_call={per_call:.2},rejected_calls={},failed_calls={}",
                stats.calls,
                stats.nanos / 1000,
                stats.rejected,
                stats.failed
            ),
        );
    }
}

fn latencystats(server: &Overview<'_>, out: &mut Fields) {
    if !server.config.latency_tracking {
        return;
    }
    let calls = server.commands.rows().iter().zip(&server.stats.by_command);
    let calls = calls.filter_map(|(row, stats)| Some((row.spec.name, stats.histogram.as_deref()?)));
    for (name, histogram) in calls.chain(server.stats.delays()) {
        let percentiles =
            server.config.latency_tracking_info_percentiles.iter().map(|&percentile| {
                format!(
                    "p{percentile}={:.3}",
                    histogram.value_at_percentile(percentile) as f64 / 1000.0
                )
            });
        out.add(
            format_args!("latency_percentiles_usec_{name}"),
            percentiles.collect::<Vec<_>>().join(","),
        );
    }
}

fn errorstats(server: &Overview<'_>, out: &mut Fields) {
    for (code, count) in &server.stats.errors {
        out.add(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn keyspace(server: &Overview<'_>, out: &mut Fields) {
    let keyspace = server.store.keyspace();
    let tables = (0..keyspace.databases())
        .map(|database| (database, &keyspace[keyspace.table_of(database)]));
    for (database, table) in tables.filter(|(_, table)| !table.is_empty()) {
        let average_ttl = table
            .average_expiry()
            .map_or(0, |deadline| deadline.saturating_sub(server.now.unix_ms()).max(0));
        let (keys, expires) = (table.len(), table.count(Group::Volatile));
        let hashes = table.count(Group::VolatileFields);
        out.add(
            format_args!("db{database}"),
            format_args!("keys={keys},expires={expires},avg_ttl={average_ttl},subexpiry={hashes}"),
        );
    }
}
