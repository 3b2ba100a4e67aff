//! Commands about the client's own connection.

use subtle::ConstantTimeEq;

use super::Handler;
use super::info::REDIS_VERSION;
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult, Keyword};
use crate::engine::client::State;
use crate::engine::{ClientId, Engine};
use crate::resp::Protocol;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns PONG, or the message.
    "ping" "[message]", AtLeast(1), FAST, [] => ping;
    /// Returns the message.
    "echo" "message", Exactly(2), LOADING | FAST, [] => echo;
    /// Chooses the database for later commands.
    "select" "index", Exactly(2), LOADING | FAST, [] => select;
    /// Authenticates the connection.
    "auth" "[username] password", AtLeast(2), NOSCRIPT | LOADING | FAST | NO_AUTH, [] => auth;
    /// Chooses the protocol, and describes the server.
    "hello" "[protover [AUTH username password] [SETNAME clientname]]", AtLeast(1), NOSCRIPT | LOADING | FAST | NO_AUTH, [] => hello;
    /// Puts the connection back as it was when it was made.
    "reset" "", Exactly(1), NOSCRIPT | LOADING | FAST | NO_AUTH, [] => reset;
    /// Closes the connection.
    "quit" "", AtLeast(1), NOSCRIPT | LOADING | FAST | NO_AUTH, [] => quit;
};

fn ping(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let client = &mut engine.clients[id];
    let (is_subscriber, reply) = (client.is_resp2_subscriber(), &mut client.reply);
    match (args.optional(), args.remaining()) {
        (message, 0) if is_subscriber => reply.bulks([b"pong", message.unwrap_or_default()].iter()),
        (None, _) => reply.raw(b"+PONG\r\n"),
        (Some(message), 0) => reply.bulk(message),
        (Some(_), _) => return Err(args.wrong_arity()),
    }
    Ok(())
}

fn echo(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    engine.clients[id].reply.bulk(args.bytes()?);
    Ok(())
}

fn select(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let database = Some(args.database()?).filter(|&database| database < engine.config.databases);
    let client = &mut engine.clients[id];
    client.database = database.ok_or(CommandError::NoSuchDatabase)?;
    client.reply.ok();
    Ok(())
}

fn auth(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let (first, second) = (args.bytes()?, args.optional());
    args.finish()?;
    match second {
        None if engine.config.requirepass.is_none() => return Err(CommandError::NoPasswordSet),
        None => authenticate(engine, id, b"default", first)?,
        Some(password) => authenticate(engine, id, first, password)?,
    }
    engine.clients[id].reply.ok();
    Ok(())
}

fn authenticate(engine: &mut Engine, id: ClientId, user: &[u8], password: &[u8]) -> CommandResult {
    let is_right =
        engine.config.requirepass.as_ref().is_none_or(|required| required.ct_eq(password).into());
    if user != b"default" || !is_right {
        return Err(CommandError::WrongPassword);
    }
    engine.clients[id].is_authenticated = true;
    Ok(())
}

/// A name must fit in one field of CLIENT LIST.
pub(super) fn checked_name(name: &[u8]) -> Result<String, CommandError> {
    Some(name)
        .filter(|name| name.iter().all(u8::is_ascii_graphic))
        .map(|name| String::from_utf8_lossy(name).into_owned())
        .ok_or(CommandError::InvalidClientName)
}

fn hello(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let protocol = match args.peek().map(|_| args.integer()) {
        None => engine.clients[id].reply.protocol,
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
        authenticate(engine, id, user, password)?;
    }
    if !engine.is_authenticated(id) {
        return Err(CommandError::HelloBeforeAuth);
    }
    let role = if engine.is_replica() { "replica" } else { "master" };
    let client = &mut engine.clients[id];
    if let Some(name) = name {
        client.labels.name = name;
    }
    let reply = &mut client.reply;
    reply.protocol = protocol;
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|word| reply.bulk(word));
    reply.integer(protocol as i64);
    reply.bulk("id");
    reply.integer(id.serial() as i64);
    ["mode", "standalone", "role", role, "modules"].iter().for_each(|word| reply.bulk(word));
    reply.array(0);
    Ok(())
}

fn reset(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    engine.leave_modes(id);
    let client = &mut engine.clients[id];
    (client.database, client.reply.protocol) = (0, Protocol::Resp2);
    client.is_authenticated = engine.config.requirepass.is_none();
    client.labels.name.clear();
    client.reply.status("RESET");
    Ok(())
}

fn quit(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    let client = &mut engine.clients[id];
    client.reply.ok();
    client.state = State::Closing;
    Ok(())
}
