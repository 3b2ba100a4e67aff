//! MONITOR, SLOWLOG and LATENCY.

use std::fmt::Write;

use hdrhistogram::Histogram;

use super::{Handler, help};
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::engine::client::Modes;
use crate::engine::timings::Spikes;
use crate::engine::{ClientId, Engine};
use crate::resp::Reply;

const DEFAULT_SLOWLOG_COUNT: i64 = 10;
const FIRST_BUCKET_NANOS: u64 = 1024;
const GRAPH_ROWS: u64 = 4;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Streams every command that the server runs.
    "monitor" "", Exactly(1), ADMIN | NOSCRIPT | LOADING, [] => monitor;
    /// Returns the newest slow commands: 10, or a count, or all for -1.
    "slowlog|get" "[count]", AtLeast(2), ADMIN | LOADING, [] => slowlog_get;
    /// Counts the slow commands.
    "slowlog|len" "", Exactly(2), ADMIN | LOADING, [] => slowlog_len;
    /// Forgets the slow commands.
    "slowlog|reset" "", Exactly(2), ADMIN | LOADING, [] => slowlog_reset;
    /// Lists the subcommands.
    "slowlog|help" "", Exactly(2), LOADING, [] => help;
    /// Returns the last and the worst spike of each event.
    "latency|latest" "", Exactly(2), ADMIN | NOSCRIPT | LOADING, [] => latest;
    /// Returns the recent spikes of an event.
    "latency|history" "event", Exactly(3), ADMIN | NOSCRIPT | LOADING, [] => history;
    /// Draws the recent spikes of an event.
    "latency|graph" "event", Exactly(3), ADMIN | NOSCRIPT | LOADING, [] => graph;
    /// Sums up the spikes, and says where to look for their cause.
    "latency|doctor" "", Exactly(2), ADMIN | NOSCRIPT | LOADING, [] => doctor;
    /// Forgets the spikes of some events, or of all.
    "latency|reset" "[event ...]", AtLeast(2), ADMIN | NOSCRIPT | LOADING, [] => reset;
    /// Returns how long calls have taken, for some commands or for all.
    "latency|histogram" "[command ...]", AtLeast(2), ADMIN | NOSCRIPT | LOADING, [] => histogram;
    /// Lists the subcommands.
    "latency|help" "", Exactly(2), LOADING, [] => help;
};

fn monitor(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    if !engine.effects.may_block {
        return Err(CommandError::MonitorInTransaction);
    }
    if engine.monitors.insert(id) {
        engine.clients[id].modes.insert(Modes::MONITOR);
        engine.clients[id].reply.ok();
    }
    Ok(())
}

fn slowlog_get(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let count = match args.remaining() {
        0 => DEFAULT_SLOWLOG_COUNT,
        1 => args.integer().ok().filter(|&count| count >= -1).ok_or(CommandError::SlowlogCount)?,
        _ => return Err(CommandError::subcommand_syntax(args.command_name())),
    };
    let commands = engine.timings.slow_commands.iter().take(count.try_into().unwrap_or(usize::MAX));
    let reply = &mut engine.clients[id].reply;
    reply.array(commands.len());
    for command in commands {
        reply.array(6);
        reply.integer(command.serial);
        reply.integer(command.unix_seconds);
        reply.integer(command.micros as i64);
        reply.bulks(command.words.borrow().iter());
        reply.bulk(&command.address);
        reply.bulk(&command.client_name);
    }
    Ok(())
}

fn slowlog_len(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    engine.clients[id].reply.count(engine.timings.slow_commands.len());
    Ok(())
}

fn slowlog_reset(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    engine.timings.slow_commands.clear();
    engine.clients[id].reply.ok();
    Ok(())
}

fn latest(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    let reply = &mut engine.clients[id].reply;
    reply.array(engine.timings.spikes.len());
    for (event, spikes) in &engine.timings.spikes {
        let last = spikes.recent.back().copied().unwrap_or_default();
        reply.array(4);
        reply.bulk(event);
        reply.integer(last.unix_seconds);
        reply.integer(last.millis as i64);
        reply.integer(spikes.worst_millis as i64);
    }
    Ok(())
}

fn history(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let (none, reply) = (Spikes::default(), &mut engine.clients[id].reply);
    let spikes = engine.timings.spikes.get(&*CommandError::quote(args.bytes()?)).unwrap_or(&none);
    reply.array(spikes.recent.len());
    for spike in &spikes.recent {
        reply.array(2);
        reply.integer(spike.unix_seconds);
        reply.integer(spike.millis as i64);
    }
    Ok(())
}

/// A column for each spike, oldest on the left.
fn graph(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let event = CommandError::quote(args.bytes()?);
    let Some(spikes) = engine.timings.spikes.get(&*event) else {
        return Err(CommandError::NoLatencySamples(event));
    };
    let millis = spikes.recent.iter().map(|spike| spike.millis);
    let (low, high) = (millis.clone().min().unwrap_or(0), millis.clone().max().unwrap_or(0));
    let mut text = format!(
        "{event} - high {high} ms, low {low} ms (all time high {} ms)\n",
        spikes.worst_millis
    );
    for row in (0..GRAPH_ROWS).rev() {
        text.extend(
            millis.clone().map(|millis| if millis * GRAPH_ROWS > high * row { '#' } else { ' ' }),
        );
        text.push('\n');
    }
    engine.clients[id].reply.verbatim(&text);
    Ok(())
}

fn doctor(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    let mut text = String::new();
    for (event, spikes) in &engine.timings.spikes {
        let (count, worst) = (spikes.recent.len() as u64, spikes.worst_millis);
        let mean = spikes.recent.iter().map(|spike| spike.millis).sum::<u64>() / count.max(1);
        // Writing to a `String` cannot fail.
        let _ = writeln!(
            text,
            "{event}: {count} recent spikes, {mean} ms on average. The worst took {worst} ms."
        );
    }
    text += match (text.is_empty(), engine.config.latency_monitor_threshold) {
        (true, 0) => "Latency monitoring is off. Set latency-monitor-threshold to turn it on.\n",
        (true, _) => "Nothing has reached latency-monitor-threshold.\n",
        (false, _) => {
            "SLOWLOG GET names slow commands. If vm_stats_blocking_swapins in INFO is rising, they \
             wait for the disk: check that vm-max-threads is above 0.\n"
        }
    };
    engine.clients[id].reply.verbatim(&text);
    Ok(())
}

fn reset(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let (named, spikes) = (args.rest(), &mut engine.timings.spikes);
    let before = spikes.len();
    spikes.retain(|event, _| {
        named.len() > 0 && !named.clone().any(|name| name.eq_ignore_ascii_case(event.as_bytes()))
    });
    engine.clients[id].reply.count(before - spikes.len());
    Ok(())
}

fn histogram(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let named = args.rest();
    let is_named =
        |name: &str| named.clone().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let all = engine.commands.rows().iter().zip(&engine.stats.by_command);
    let wanted: Vec<_> = all
        .filter_map(|(row, stats)| Some((row.spec.name, stats.histogram.as_deref()?)))
        .filter(|(name, _)| {
            named.len() == 0 || is_named(name) || name.split('|').next().is_some_and(is_named)
        })
        .collect();
    let reply = &mut engine.clients[id].reply;
    reply.map(wanted.len());
    for (name, histogram) in wanted {
        reply.bulk(name);
        write_histogram(reply, histogram);
    }
    Ok(())
}

/// Cumulative counts, in buckets that double.
fn write_histogram(reply: &mut Reply, histogram: &Histogram<u64>) {
    let buckets: Vec<_> = histogram
        .iter_log(FIRST_BUCKET_NANOS, 2.0)
        .filter(|bucket| bucket.count_since_last_iteration() > 0)
        .collect();
    reply.map(2);
    reply.bulk("calls");
    reply.integer(histogram.len() as i64);
    reply.bulk("histogram_usec");
    reply.map(buckets.len());
    let mut calls = 0;
    for bucket in buckets {
        calls += bucket.count_since_last_iteration();
        reply.integer((bucket.value_iterated_to() / 1000) as i64);
        reply.integer(calls as i64);
    }
}
