//! Subscribing and publishing.

use super::{Handler, help};
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::engine::client::Modes;
use crate::engine::{ClientId, Engine};
use crate::pubsub::Topic::{self, Channel, Pattern, Shard};
use crate::{command_table, glob};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Listens to channels.
    "subscribe" "channel [channel ...]", AtLeast(2), PUBSUB | NOSCRIPT | LOADING, [] => |engine, id, args| subscribe(engine, id, args, Channel);
    /// Listens to every channel that matches a pattern.
    "psubscribe" "pattern [pattern ...]", AtLeast(2), PUBSUB | NOSCRIPT | LOADING, [] => |engine, id, args| subscribe(engine, id, args, Pattern);
    /// Listens to shard channels.
    "ssubscribe" "shardchannel [shardchannel ...]", AtLeast(2), PUBSUB | NOSCRIPT | LOADING, [] => |engine, id, args| subscribe(engine, id, args, Shard);
    /// Stops listening to some channels, or to all.
    "unsubscribe" "[channel ...]", AtLeast(1), PUBSUB | NOSCRIPT | LOADING, [] => |engine, id, args| unsubscribe(engine, id, args, Channel);
    /// Stops listening to some patterns, or to all.
    "punsubscribe" "[pattern ...]", AtLeast(1), PUBSUB | NOSCRIPT | LOADING, [] => |engine, id, args| unsubscribe(engine, id, args, Pattern);
    /// Stops listening to some shard channels, or to all.
    "sunsubscribe" "[shardchannel ...]", AtLeast(1), PUBSUB | NOSCRIPT | LOADING, [] => |engine, id, args| unsubscribe(engine, id, args, Shard);
    /// Sends a message to a channel's listeners, and counts them.
    "publish" "channel message", Exactly(3), PUBSUB | LOADING | FAST, [] => |engine, id, args| publish(engine, id, args, Channel);
    /// Sends a message to a shard channel's listeners, and counts them.
    "spublish" "shardchannel message", Exactly(3), PUBSUB | LOADING | FAST, [] => |engine, id, args| publish(engine, id, args, Shard);
    /// Lists the channels that have subscribers.
    "pubsub|channels" "[pattern]", AtLeast(2), PUBSUB | LOADING, [] => |engine, id, args| channels(engine, id, args, Channel);
    /// Lists the shard channels that have subscribers.
    "pubsub|shardchannels" "[pattern]", AtLeast(2), PUBSUB | LOADING, [] => |engine, id, args| channels(engine, id, args, Shard);
    /// Counts the subscribers of each channel.
    "pubsub|numsub" "[channel ...]", AtLeast(2), PUBSUB | LOADING, [] => |engine, id, args| numsub(engine, id, args, Channel);
    /// Counts the subscribers of each shard channel.
    "pubsub|shardnumsub" "[shardchannel ...]", AtLeast(2), PUBSUB | LOADING, [] => |engine, id, args| numsub(engine, id, args, Shard);
    /// Counts the patterns that have subscribers.
    "pubsub|numpat" "", Exactly(2), PUBSUB | LOADING, [] => numpat;
    /// Lists the subcommands.
    "pubsub|help" "", Exactly(2), LOADING, [] => help;
};

fn subscribe(
    engine: &mut Engine,
    id: ClientId,
    args: &mut Args<'_>,
    topic: Topic,
) -> CommandResult {
    if topic == Shard && !engine.effects.may_block {
        return Err(CommandError::ShardSubscribeInTransaction);
    }
    for name in args.rest() {
        engine.pubsub.subscribe(id, topic, name);
        confirm(engine, id, args.command_name(), topic, Some(name));
    }
    Ok(())
}

fn unsubscribe(
    engine: &mut Engine,
    id: ClientId,
    args: &mut Args<'_>,
    topic: Topic,
) -> CommandResult {
    let names: Vec<Box<[u8]>> = match args.remaining() {
        0 => engine.pubsub.subscriptions(id, topic).map(Box::from).collect(),
        _ => args.rest().map(Box::from).collect(),
    };
    for name in &names {
        engine.pubsub.unsubscribe(id, topic, name);
        confirm(engine, id, args.command_name(), topic, Some(name));
    }
    if names.is_empty() {
        confirm(engine, id, args.command_name(), topic, None);
    }
    Ok(())
}

/// Follows each change to a client's subscriptions.
fn confirm(engine: &mut Engine, id: ClientId, command: &str, topic: Topic, name: Option<&[u8]>) {
    engine.update_observation();
    let (client, count) =
        (&mut engine.clients[id], |topic| engine.pubsub.subscription_count(id, topic));
    client.modes.set(Modes::SUBSCRIBER, engine.pubsub.is_subscriber(id));
    client.reply.push(3);
    client.reply.bulk(command);
    client.reply.bulk_or_null(name);
    client.reply.count(if topic == Shard { count(Shard) } else { count(Channel) + count(Pattern) });
}

fn publish(engine: &mut Engine, id: ClientId, args: &mut Args<'_>, topic: Topic) -> CommandResult {
    let mut receivers = 0;
    let (channel, text) = (args.bytes()?, args.bytes()?);
    engine.tell_replicas(&[args.command_name().as_bytes(), channel, text]);
    engine.pubsub.publish(topic, channel, text, |receiver, message| {
        engine.clients.push(receiver, &engine.config, engine.now, |out| message.write(out));
        receivers += 1;
    });
    engine.clients[id].reply.count(receivers);
    Ok(())
}

fn channels(engine: &mut Engine, id: ClientId, args: &mut Args<'_>, topic: Topic) -> CommandResult {
    let pattern = args.optional();
    args.finish().map_err(|_| CommandError::subcommand_syntax(args.command_name()))?;
    let names = engine.pubsub.roster(topic).iter().map(|(name, _)| name);
    let names: Vec<_> =
        names.filter(|name| pattern.is_none_or(|pattern| glob::matches(pattern, name))).collect();
    engine.clients[id].reply.bulks(names.iter());
    Ok(())
}

fn numsub(engine: &mut Engine, id: ClientId, args: &mut Args<'_>, topic: Topic) -> CommandResult {
    let reply = &mut engine.clients[id].reply;
    reply.array(args.remaining() * 2);
    for name in args.rest() {
        reply.bulk(name);
        reply.count(engine.pubsub.roster(topic).members(name).map_or(0, |members| members.len()));
    }
    Ok(())
}

fn numpat(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    engine.clients[id].reply.count(engine.pubsub.roster(Pattern).iter().len());
    Ok(())
}
