//! Commands about the client's own connection.

use crate::clients::{Client, State};
use crate::clock::Now;
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::config::Config;

pub struct Context<'a> {
    pub client: &'a mut Client,
    pub config: &'a Config,
    pub now: Now,
}

pub type Handler = fn(&mut Context<'_>, &mut Args<'_>) -> CommandResult;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns PONG, or the message.
    "ping" "[message]", AtLeast(1), FAST | REPLAYABLE | ALLOW_SUBSCRIBED | HEALTH_CHECK, [] => ping;
    /// Returns the message.
    "echo" "message", Exactly(2), LOADING | FAST, [] => echo;
    /// Chooses the database for later commands.
    "select" "index", Exactly(2), LOADING | FAST | REPLAYABLE | SELECTS, [], databases(|_| vec![1]) => select;
    /// Closes the connection.
    "quit" "", AtLeast(1), NOSCRIPT | LOADING | FAST | NO_AUTH | ALLOW_BUSY | NOT_QUEUED | ALLOW_SUBSCRIBED, [] => quit;
};

pub const ABOUT_SERVER: &[Command<Handler>] = command_table! {
    /// Lists the loaded modules, of which there are never any.
    "module|list" "", Exactly(2), ADMIN | NOSCRIPT | LOADING, [] => |cx, _| { cx.client.reply.array(0); Ok(()) };
    /// Is refused: there are no modules.
    "module|load" "path [arg ...]", AtLeast(3), ADMIN | NOSCRIPT, [] => |_, _| Err(CommandError::NoModules);
    /// Is refused: there are no modules.
    "module|loadex" "path [arg ...]", AtLeast(3), ADMIN | NOSCRIPT, [] => |_, _| Err(CommandError::NoModules);
    /// Is refused: there are no modules.
    "module|unload" "name", Exactly(3), ADMIN | NOSCRIPT, [] => |_, _| Err(CommandError::NoModules);
    /// Returns the Unix time, in seconds and microseconds.
    "time" "", Exactly(1), LOADING | FAST, [] => time;
};

fn time(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let micros = cx.now.unix_micros();
    let reply = &mut cx.client.reply;
    reply.array(2);
    reply.bulk_integer(micros / 1_000_000);
    reply.bulk_integer(micros % 1_000_000);
    Ok(())
}

fn ping(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let client = &mut *cx.client;
    let is_subscriber = client.is_resp2_subscriber();
    let reply = &mut client.reply;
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

fn quit(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let client = &mut *cx.client;
    client.reply.ok();
    client.state = State::Closing;
    Ok(())
}
