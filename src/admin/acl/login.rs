//! AUTH and HELLO.

use super::denials::log_attempt;
use super::{Context, Handler};
use crate::acl::{DEFAULT_USER, Login, Reason};
use crate::admin::REDIS_VERSION;
use crate::clients::Label;
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult, Keyword};
use crate::resp::Protocol;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Authenticates the connection.
    "auth" "[username] password", AtLeast(2), NOSCRIPT | LOADING | FAST | NO_AUTH | ALLOW_BUSY, [], secrets(|_, index| index > 0) => auth;
    /// Chooses the protocol, and describes the server.
    "hello" "[protover [AUTH username password] [SETNAME clientname]]", AtLeast(1), NOSCRIPT | LOADING | FAST | NO_AUTH | ALLOW_BUSY, [], secrets(|request, index| request.is_value_of("auth", 2, index)) => hello;
};

fn auth(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let first = args.bytes()?;
    let second = args.optional();
    args.finish()?;
    match second {
        None if !cx.acl.users.default_user().needs_password() => {
            return Err(CommandError::NoPasswordSet);
        }
        None => authenticate(cx, DEFAULT_USER, first)?,
        Some(password) => authenticate(cx, first, password)?,
    }
    cx.reply().ok();
    Ok(())
}

/// After a failure, the connection stays the user that it was.
fn authenticate(cx: &mut Context<'_>, username: &[u8], password: &[u8]) -> CommandResult {
    let Some(user) = cx.acl.users.get(username).filter(|user| user.accepts(password)) else {
        log_attempt(cx, Reason::Password, b"AUTH", username);
        return Err(CommandError::WrongPassword);
    };
    cx.clients[cx.id].login = Login::authenticated(user);
    Ok(())
}

fn hello(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let protocol = match args.peek().map(|_| args.integer()) {
        None => cx.reply().protocol,
        Some(Ok(2)) => Protocol::Resp2,
        Some(Ok(3)) => Protocol::Resp3,
        Some(Ok(_)) => return Err(CommandError::UnsupportedProtocol),
        Some(Err(_)) => return Err(CommandError::ProtocolNotInteger),
    };
    let mut credentials = None;
    let mut name = None;
    while let Some(option) = args.optional() {
        match (Keyword::new(option).as_bytes(), args.remaining()) {
            (b"auth", 2..) => credentials = Some((args.bytes()?, args.bytes()?)),
            (b"setname", 1..) => name = Some(Label::new(args.bytes()?, cx.clients.quota())?),
            _ => return Err(CommandError::HelloOption(CommandError::quote(option))),
        }
    }
    if let Some((user, password)) = credentials {
        authenticate(cx, user, password)?;
    }
    if cx.clients[cx.id].login.needs_password() {
        return Err(CommandError::HelloBeforeAuth);
    }
    let role = if cx.is_replica { "replica" } else { "master" };
    let client = &mut cx.clients[cx.id];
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
