//! CLIENT: a connection's own settings, and control over the others.

mod list;
mod tracking;

pub(super) use list::describe;
use list::{info, kill, list};

use crate::acl::Users;
use crate::clients::{ClientId, Clients, Followers, Label, Modes, Scope};
use crate::clock::Now;
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult, Keyword};

pub struct Context<'a> {
    pub id: ClientId,
    pub clients: &'a mut Clients,
    pub followers: &'a mut Followers,
    pub users: &'a Users,
    pub now: Now,
}

pub type Handler = fn(&mut Context<'_>, &mut Args<'_>) -> CommandResult;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns the connection's number.
    "client|id" "", Exactly(2), NOSCRIPT | LOADING, [] => client_id;
    /// Describes the connection.
    "client|info" "", Exactly(2), NOSCRIPT | LOADING, [] => info;
    /// Describes connections. Those parked on swap have the flag i.
    "client|list" "[TYPE NORMAL | MASTER | REPLICA | PUBSUB] [ID id [id ...]]", AtLeast(2), ADMIN | NOSCRIPT | LOADING | SCRIPT_TESTING, [] => list;
    /// Closes the connections that pass every filter.
    "client|kill" "ip:port | [ID id] [TYPE type] [USER name] [ADDR ip:port] [LADDR ip:port] [SKIPME YES | NO] [MAXAGE seconds]", AtLeast(3), ADMIN | NOSCRIPT | LOADING, [] => kill;
    /// Names the connection.
    "client|setname" "name", Exactly(3), NOSCRIPT | LOADING, [] => setname;
    /// Returns the connection's name.
    "client|getname" "", Exactly(2), NOSCRIPT | LOADING, [] => getname;
    /// Records which library the connection uses.
    "client|setinfo" "LIB-NAME name | LIB-VER version", Exactly(4), NOSCRIPT | LOADING, [] => setinfo;
    /// Turns replies on or off, or skips the next.
    "client|reply" "ON | OFF | SKIP", Exactly(3), NOSCRIPT | LOADING, [] => reply;
    /// Holds back all commands, or writes, for some milliseconds.
    "client|pause" "timeout [WRITE | ALL]", AtLeast(3), ADMIN | NOSCRIPT | LOADING, [] => pause;
    /// Ends a pause early.
    "client|unpause" "", Exactly(2), ADMIN | NOSCRIPT | LOADING, [] => unpause;
    /// Exempts this connection from `maxmemory-clients`.
    "client|no-evict" "ON | OFF", Exactly(3), ADMIN | NOSCRIPT | LOADING, [] => |cx, args| switch(cx, args, Modes::NO_EVICT);
    /// Keeps the connection's commands from counting as uses of keys.
    "client|no-touch" "ON | OFF", Exactly(3), NOSCRIPT | LOADING, [] => |cx, args| switch(cx, args, Modes::NO_TOUCH);
    /// Has the server say when keys that the connection may have cached change.
    "client|tracking" "<ON | OFF> [REDIRECT id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]", AtLeast(3), NOSCRIPT | LOADING, [] => tracking::tracking;
    /// With OPTIN or OPTOUT, says whether to track the keys of the next command.
    "client|caching" "YES | NO", Exactly(3), NOSCRIPT | LOADING | SETS_CACHING, [] => tracking::caching;
    /// Returns the number of the connection that gets this one's invalidations.
    "client|getredir" "", Exactly(2), NOSCRIPT | LOADING, [] => tracking::getredir;
    /// Describes the connection's tracking.
    "client|trackinginfo" "", Exactly(2), NOSCRIPT | LOADING, [] => tracking::trackinginfo;
};

fn client_id(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.clients[cx.id].reply.integer(cx.id.serial() as i64);
    Ok(())
}

fn setname(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let name = Label::new(args.bytes()?, cx.clients.quota())?;
    let client = &mut cx.clients[cx.id];
    client.labels.name = name;
    client.reply.ok();
    Ok(())
}

fn getname(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let client = &mut cx.clients[cx.id];
    client.reply.bulk_or_null(Some(client.labels.name.text()).filter(|name| !name.is_empty()));
    Ok(())
}

fn setinfo(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let attribute = args.bytes()?;
    let text = Label::new(args.bytes()?, cx.clients.quota());
    let client = &mut cx.clients[cx.id];
    let label = match Keyword::new(attribute).as_bytes() {
        b"lib-name" => &mut client.labels.library,
        b"lib-ver" => &mut client.labels.library_version,
        _ => return Err(CommandError::UnknownClientAttribute(CommandError::quote(attribute))),
    };
    *label = text.map_err(|error| match error {
        CommandError::InvalidClientName => {
            CommandError::InvalidClientAttribute(CommandError::quote(attribute))
        }
        other => other,
    })?;
    client.reply.ok();
    Ok(())
}

fn reply(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let client = &mut cx.clients[cx.id];
    match Keyword::new(args.bytes()?).as_bytes() {
        b"on" => {
            client.modes.remove(Modes::REPLY_OFF | Modes::SKIP_REPLY);
            client.reply.ok();
        }
        b"off" => client.modes.insert(Modes::REPLY_OFF),
        b"skip" => client.skip_next_reply(),
        _ => return Err(CommandError::Syntax),
    }
    Ok(())
}

fn pause(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    if args.remaining() > 2 {
        return Err(CommandError::subcommand_syntax(args.command_name()));
    }
    let timeout = args.timeout_in_millis();
    let scope = match args.keyword().as_ref().map(Keyword::as_bytes) {
        None | Some(b"all") => Scope::All,
        Some(b"write") => Scope::Writes,
        Some(_) => return Err(CommandError::PauseMode),
    };
    cx.clients.pause.extend(scope, cx.now.after(timeout?));
    cx.clients[cx.id].reply.ok();
    Ok(())
}

fn unpause(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.clients.unpause();
    cx.clients[cx.id].reply.ok();
    Ok(())
}

fn is_on(args: &mut Args<'_>) -> Result<bool, CommandError> {
    match Keyword::new(args.bytes()?).as_bytes() {
        b"on" => Ok(true),
        b"off" => Ok(false),
        _ => Err(CommandError::Syntax),
    }
}

fn switch(cx: &mut Context<'_>, args: &mut Args<'_>, mode: Modes) -> CommandResult {
    let client = &mut cx.clients[cx.id];
    client.modes.set(mode, is_on(args)?);
    client.reply.ok();
    Ok(())
}
