//! Subscribing and publishing.

use crate::clients::{ClientId, Clients, Modes};
use crate::clock::Now;
use crate::commands::{Args, Channels, Command, CommandError, CommandResult};
use crate::config::Config;
use crate::propagation::Propagation;
use crate::pubsub::PubSub;
use crate::pubsub::Topic::{self, Channel, Pattern, Shard};
use crate::replication::Replication;
use crate::{command_table, glob};

pub struct Context<'a> {
    pub id: ClientId,
    pub clients: &'a mut Clients,
    pub pubsub: &'a mut PubSub<ClientId>,
    pub replication: &'a mut Replication,
    pub stream: &'a mut Propagation,
    pub config: &'a Config,
    pub now: Now,
    pub may_block: bool,
}

pub type Handler = fn(&mut Context<'_>, &mut Args<'_>) -> CommandResult;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Listens to channels.
    "subscribe" "channel [channel ...]", AtLeast(2), PUBSUB | NOSCRIPT | LOADING | ALLOW_SUBSCRIBED | PUSHES, [], channels(Channels::All) => |cx, args| subscribe(cx, args, Channel);
    /// Listens to every channel that matches a pattern.
    "psubscribe" "pattern [pattern ...]", AtLeast(2), PUBSUB | NOSCRIPT | LOADING | ALLOW_SUBSCRIBED | PUSHES, [], channels(Channels::Patterns) => |cx, args| subscribe(cx, args, Pattern);
    /// Listens to shard channels.
    "ssubscribe" "shardchannel [shardchannel ...]", AtLeast(2), PUBSUB | NOSCRIPT | LOADING | ALLOW_SUBSCRIBED | PUSHES, [], channels(Channels::All) => |cx, args| subscribe(cx, args, Shard);
    /// Stops listening to some channels, or to all.
    "unsubscribe" "[channel ...]", AtLeast(1), PUBSUB | NOSCRIPT | LOADING | ALLOW_SUBSCRIBED | PUSHES, [] => |cx, args| unsubscribe(cx, args, Channel);
    /// Stops listening to some patterns, or to all.
    "punsubscribe" "[pattern ...]", AtLeast(1), PUBSUB | NOSCRIPT | LOADING | ALLOW_SUBSCRIBED | PUSHES, [] => |cx, args| unsubscribe(cx, args, Pattern);
    /// Stops listening to some shard channels, or to all.
    "sunsubscribe" "[shardchannel ...]", AtLeast(1), PUBSUB | NOSCRIPT | LOADING | ALLOW_SUBSCRIBED | PUSHES, [] => |cx, args| unsubscribe(cx, args, Shard);
    /// Sends a message to a channel's listeners, and counts them.
    "publish" "channel message", Exactly(3), PUBSUB | LOADING | FAST | MAY_REPLICATE | REPLAYABLE, [], channels(Channels::First) => |cx, args| publish(cx, args, Channel);
    /// Sends a message to a shard channel's listeners, and counts them.
    "spublish" "shardchannel message", Exactly(3), PUBSUB | LOADING | FAST | MAY_REPLICATE | REPLAYABLE, [], channels(Channels::First) => |cx, args| publish(cx, args, Shard);
    /// Lists the channels that have subscribers.
    "pubsub|channels" "[pattern]", AtLeast(2), PUBSUB | LOADING, [] => |cx, args| channels(cx, args, Channel);
    /// Lists the shard channels that have subscribers.
    "pubsub|shardchannels" "[pattern]", AtLeast(2), PUBSUB | LOADING, [] => |cx, args| channels(cx, args, Shard);
    /// Counts the subscribers of each channel.
    "pubsub|numsub" "[channel ...]", AtLeast(2), PUBSUB | LOADING, [] => |cx, args| numsub(cx, args, Channel);
    /// Counts the subscribers of each shard channel.
    "pubsub|shardnumsub" "[shardchannel ...]", AtLeast(2), PUBSUB | LOADING, [] => |cx, args| numsub(cx, args, Shard);
    /// Counts the patterns that have subscribers.
    "pubsub|numpat" "", Exactly(2), PUBSUB | LOADING, [] => numpat;
};

fn subscribe(cx: &mut Context<'_>, args: &mut Args<'_>, topic: Topic) -> CommandResult {
    if topic == Shard && !cx.may_block {
        return Err(CommandError::ShardSubscribeInTransaction);
    }
    let names = args.rest();
    cx.pubsub.check_room(cx.id, topic, names.clone())?;
    for name in names {
        cx.pubsub.subscribe(cx.id, topic, name);
        confirm(cx, args.command_name(), topic, Some(name));
    }
    Ok(())
}

fn unsubscribe(cx: &mut Context<'_>, args: &mut Args<'_>, topic: Topic) -> CommandResult {
    let named = args.rest();
    let all: Vec<Box<[u8]>> = match named.len() {
        0 => cx.pubsub.subscriptions(cx.id, topic).map(Box::from).collect(),
        _ => Vec::new(),
    };
    if named.len() + all.len() == 0 {
        confirm(cx, args.command_name(), topic, None);
    }
    for name in named.map(|name| name as &[u8]).chain(all.iter().map(|name| &**name)) {
        cx.pubsub.unsubscribe(cx.id, topic, name);
        confirm(cx, args.command_name(), topic, Some(name));
    }
    Ok(())
}

/// Follows each change to a client's subscriptions.
fn confirm(cx: &mut Context<'_>, command: &str, topic: Topic, name: Option<&[u8]>) {
    let client = &mut cx.clients[cx.id];
    let count = |topic| cx.pubsub.subscription_count(cx.id, topic);
    client.modes.set(Modes::SUBSCRIBER, cx.pubsub.is_subscriber(cx.id));
    client.reply.push(3);
    client.reply.bulk(command);
    client.reply.bulk_or_null(name);
    client.reply.count(if topic == Shard { count(Shard) } else { count(Channel) + count(Pattern) });
}

fn publish(cx: &mut Context<'_>, args: &mut Args<'_>, topic: Topic) -> CommandResult {
    let mut receivers = 0;
    let channel = args.bytes()?;
    let text = args.bytes()?;
    cx.replication.tell_replicas(cx.stream, &[args.command_name().as_bytes(), channel, text]);
    cx.clients[cx.id].written_offset = cx.replication.offset(cx.stream);
    cx.pubsub.publish(topic, channel, text, |message| {
        cx.clients.broadcast(message, cx.config, cx.now);
        receivers += message.receivers.len();
    });
    cx.clients[cx.id].reply.count(receivers);
    Ok(())
}

fn channels(cx: &mut Context<'_>, args: &mut Args<'_>, topic: Topic) -> CommandResult {
    let pattern = args.optional();
    args.finish().map_err(|_| CommandError::subcommand_syntax(args.command_name()))?;
    let names = cx.pubsub.roster(topic).iter().map(|(name, _)| name);
    let names: Vec<_> =
        names.filter(|name| pattern.is_none_or(|pattern| glob::matches(pattern, name))).collect();
    cx.clients[cx.id].reply.bulks(names.iter());
    Ok(())
}

fn numsub(cx: &mut Context<'_>, args: &mut Args<'_>, topic: Topic) -> CommandResult {
    let reply = &mut cx.clients[cx.id].reply;
    reply.array(args.remaining() * 2);
    for name in args.rest() {
        reply.bulk(name);
        reply.count(cx.pubsub.roster(topic).members(name).map_or(0, |members| members.len()));
    }
    Ok(())
}

fn numpat(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.clients[cx.id].reply.count(cx.pubsub.roster(Pattern).iter().len());
    Ok(())
}
