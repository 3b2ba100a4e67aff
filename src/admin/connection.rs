//! Commands about the client's own connection.

use subtle::ConstantTimeEq;

use super::REDIS_VERSION;
use crate::clients::{Client, ClientId, State};
use crate::clock::Now;
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult, Keyword};
use crate::config::Config;
use crate::resp::Protocol;

pub struct Context<'a> {
    pub id: ClientId,
    pub client: &'a mut Client,
    pub config: &'a Config,
    pub now: Now,
    pub is_replica: bool,
}

pub type Handler = fn(&mut Context<'_>, &mut Args<'_>) -> CommandResult;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns PONG, or the message.
    "ping" "[message]", AtLeast(1), FAST | REPLAYABLE | ALLOW_SUBSCRIBED | HEALTH_CHECK, [] => ping;
    /// Returns the message.
    "echo" "message", Exactly(2), LOADING | FAST, [] => echo;
    /// Chooses the database for later commands.
    "select" "index", Exactly(2), LOADING | FAST | REPLAYABLE | SELECTS, [] => select;
    /// Authenticates the connection.
    "auth" "[username] password", AtLeast(2), NOSCRIPT | LOADING | FAST | NO_AUTH | ALLOW_BUSY, [], secrets(|_, index| index > 0) => auth;
    /// Chooses the protocol, and describes the server.
    "hello" "[protover [AUTH username password] [SETNAME clientname]]", AtLeast(1), NOSCRIPT | LOADING | FAST | NO_AUTH | ALLOW_BUSY, [], secrets(|request, index| request.is_value_of("auth", 2, index)) => hello;
    /// Closes the connection.
    "quit" "", AtLeast(1), NOSCRIPT | LOADING | FAST | NO_AUTH | ALLOW_BUSY | NOT_QUEUED | ALLOW_SUBSCRIBED, [] => quit;
};

pub const TIME: &[Command<Handler>] = command_table! {
    /// Returns the Unix time, in seconds and microseconds.
    "time" "", Exactly(1), LOADING | FAST, [] => time;
};

fn time(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let (micros, reply) = (cx.now.unix_micros(), &mut cx.client.reply);
    reply.array(2);
    reply.bulk_integer(micros / 1_000_000);
    reply.bulk_integer(micros % 1_000_000);
    Ok(())
}

fn ping(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let client = &mut *cx.client;
    let (is_subscriber, reply) = (client.is_resp2_subscriber(), &mut client.reply);
    match (args.optional(), args.remaining()) {
        (message, 0) if is_subscriber => reply.bulks([b"pong", message.unwrap_or_default()].iter()),
        (None, _) => reply.raw(b"+PONG\r\n"),
        (Some(message), 0) => reply.bulk(message),
        (Some(_), _) => return Err(args.wrong_arity()),
    }
    Ok(())
}

fn echo(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.client.reply.bulk(args.bytes()?);
    Ok(())
}

fn select(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let database = Some(args.database()?).filter(|&database| database < cx.config.databases);
    let client = &mut *cx.client;
    client.database = database.ok_or(CommandError::NoSuchDatabase)?;
    client.reply.ok();
    Ok(())
}

fn auth(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (first, second) = (args.bytes()?, args.optional());
    args.finish()?;
    match second {
        None if cx.config.requirepass.is_none() => return Err(CommandError::NoPasswordSet),
        None => authenticate(cx, b"default", first)?,
        Some(password) => authenticate(cx, first, password)?,
    }
    cx.client.reply.ok();
    Ok(())
}

fn authenticate(cx: &mut Context<'_>, user: &[u8], password: &[u8]) -> CommandResult {
    let is_right =
        cx.config.requirepass.as_ref().is_none_or(|required| required.ct_eq(password).into());
    if user != b"default" || !is_right {
        return Err(CommandError::WrongPassword);
    }
    cx.client.is_authenticated = true;
    Ok(())
}

/// A name must fit in one field of CLIENT LIST.
pub(super) fn checked_name(name: &[u8]) -> Result<String, CommandError> {
    Some(name)
        .filter(|name| name.iter().all(u8::is_ascii_graphic))
        .map(|name| String::from_utf8_lossy(name).into_owned())
        .ok_or(CommandError::InvalidClientName)
}

fn hello(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let protocol = match args.peek().map(|_| args.integer()) {
        None => cx.client.reply.protocol,
        Some(Ok(2)) => Protocol::Resp2,
        Some(Ok(3)) => Protocol::Resp3,
        Some(Ok(_)) => return Err(CommandError::UnsupportedProtocol),
        Some(Err(_)) => return Err(CommandError::ProtocolNotInteger),
    };
    let (mut credentials, mut name) = (None, None);
    while let Some(option) = args.optional() {
        match (Keyword::new(option).as_bytes(), args.remaining()) {
            (b"auth", 2..) => credentials = Some((args.bytes()?, args.bytes()?)),
            (b"setname", 1..) => name = Some(checked_name(args.bytes()?)?),
            _ => return Err(CommandError::HelloOption(CommandError::quote(option))),
        }
    }
    if let Some((user, password)) = credentials {
        authenticate(cx, user, password)?;
    }
    if !cx.client.is_authorized(cx.config) {
        return Err(CommandError::HelloBeforeAuth);
    }
    let role = if cx.is_replica { "replica" } else { "master" };
    let client = &mut *cx.client;
    if let Some(name) = name {
        client.labels.name = name;
    }
    let reply = &mut client.reply;
    reply.protocol = protocol;
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|word| reply.bulk(word));
    reply.integer(protocol as i64);
    reply.bulk("id");
    reply.integer(cx.id.serial() as i64);
    ["mode", "standalone", "role", role, "modules"].iter().for_each(|word| reply.bulk(word));
    reply.array(0);
    Ok(())
}

fn quit(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let client = &mut *cx.client;
    client.reply.ok();
    client.state = State::Closing;
    Ok(())
}
