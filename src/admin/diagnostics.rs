//! MONITOR, SLOWLOG and LATENCY.

use std::fmt::Write;

use hdrhistogram::Histogram;

use crate::clients::{Client, ClientId, Modes};
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult, CommandTable};
use crate::config::Config;
use crate::metrics::{Metrics, Spikes};
use crate::resp::Reply;

const DEFAULT_SLOWLOG_COUNT: i64 = 10;
const FIRST_BUCKET_NANOS: u64 = 1024;
const GRAPH_ROWS: u64 = 4;

pub struct Context<'a> {
    pub id: ClientId,
    pub client: &'a mut Client,
    pub metrics: &'a mut Metrics,
    pub commands: &'a CommandTable,
    pub config: &'a Config,
    pub may_block: bool,
}

pub type Handler = fn(&mut Context<'_>, &mut Args<'_>) -> CommandResult;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Streams every command that the server runs.
    "monitor" "", Exactly(1), ADMIN | NOSCRIPT | LOADING, [] => monitor;
    /// Returns the newest slow commands: 10, or a count, or all for -1.
    "slowlog|get" "[count]", AtLeast(2), ADMIN | LOADING, [] => slowlog_get;
    /// Counts the slow commands.
    "slowlog|len" "", Exactly(2), ADMIN | LOADING, [] => slowlog_len;
    /// Forgets the slow commands.
    "slowlog|reset" "", Exactly(2), ADMIN | LOADING, [] => slowlog_reset;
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
};

fn monitor(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    if !cx.may_block {
        return Err(CommandError::MonitorInTransaction);
    }
    if cx.metrics.monitors.add(cx.id) {
        cx.client.modes.insert(Modes::MONITOR);
        cx.client.reply.ok();
    }
    Ok(())
}

fn slowlog_get(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let count = match args.remaining() {
        0 => DEFAULT_SLOWLOG_COUNT,
        1 => args.integer().ok().filter(|&count| count >= -1).ok_or(CommandError::SlowlogCount)?,
        _ => return Err(CommandError::subcommand_syntax(args.command_name())),
    };
    let commands =
        cx.metrics.timings.slow_commands.iter().take(count.try_into().unwrap_or(usize::MAX));
    let reply = &mut cx.client.reply;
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

fn slowlog_len(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.client.reply.count(cx.metrics.timings.slow_commands.len());
    Ok(())
}

fn slowlog_reset(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.metrics.timings.slow_commands.clear();
    cx.client.reply.ok();
    Ok(())
}

fn latest(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let reply = &mut cx.client.reply;
    reply.array(cx.metrics.timings.spikes.len());
    for (event, spikes) in &cx.metrics.timings.spikes {
        let last = spikes.recent.back().copied().unwrap_or_default();
        reply.array(4);
        reply.bulk(event);
        reply.integer(last.unix_seconds);
        reply.integer(last.millis as i64);
        reply.integer(spikes.worst_millis as i64);
    }
    Ok(())
}

fn history(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let none = Spikes::default();
    let reply = &mut cx.client.reply;
    let spikes =
        cx.metrics.timings.spikes.get(&*CommandError::quote(args.bytes()?)).unwrap_or(&none);
    reply.array(spikes.recent.len());
    for spike in &spikes.recent {
        reply.array(2);
        reply.integer(spike.unix_seconds);
        reply.integer(spike.millis as i64);
    }
    Ok(())
}

/// A column for each spike, oldest on the left.
fn graph(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let event = CommandError::quote(args.bytes()?);
    let Some(spikes) = cx.metrics.timings.spikes.get(&*event) else {
        return Err(CommandError::NoLatencySamples(event));
    };
    let millis = spikes.recent.iter().map(|spike| spike.millis);
    let low = millis.clone().min().unwrap_or(0);
    let high = millis.clone().max().unwrap_or(0);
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
    cx.client.reply.verbatim(&text);
    Ok(())
}

fn doctor(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let mut text = String::new();
    for (event, spikes) in &cx.metrics.timings.spikes {
        let count = spikes.recent.len() as u64;
        let worst = spikes.worst_millis;
        let mean = spikes.recent.iter().map(|spike| spike.millis).sum::<u64>() / count.max(1);
        // Writing to a `String` cannot fail.
        let _ = writeln!(
            text,
            "{event}: {count} recent spikes, {mean} ms on average. The worst took {worst} ms."
        );
    }
    text += match (text.is_empty(), cx.config.latency_monitor_threshold) {
        (true, 0) => "Latency monitoring is off. Set latency-monitor-threshold to turn it on.\n",
        (true, _) => "Nothing has reached latency-monitor-threshold.\n",
        (false, _) => {
            "SLOWLOG GET names the slow commands, and says what each waited for.\n\
             swap-in: a client waited for the disk. A higher vm-max-memory keeps more values in RAM.\n\
             swap-in-blocking: all clients waited for the disk. Check that vm-max-threads is above \
             0, and that scripts declare their keys.\n\
             swap-throttle: writes came faster than values could be swapped out or saved.\n"
        }
    };
    cx.client.reply.verbatim(&text);
    Ok(())
}

fn reset(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let named = args.rest();
    let spikes = &mut cx.metrics.timings.spikes;
    let before = spikes.len();
    spikes.retain(|event, _| {
        named.len() > 0 && !named.clone().any(|name| name.eq_ignore_ascii_case(event.as_bytes()))
    });
    cx.client.reply.count(before - spikes.len());
    Ok(())
}

fn histogram(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let named = args.rest();
    let is_named =
        |name: &str| named.clone().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let all = cx.commands.rows().iter().zip(&cx.metrics.stats.by_command);
    let wanted: Vec<_> = all
        .filter_map(|(row, stats)| Some((row.spec.name, stats.histogram.as_deref()?)))
        .filter(|(name, _)| {
            named.len() == 0 || is_named(name) || name.split('|').next().is_some_and(is_named)
        })
        .collect();
    let reply = &mut cx.client.reply;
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
