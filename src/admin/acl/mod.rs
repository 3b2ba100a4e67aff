//! ACL, and the commands by which a connection becomes a user.

mod denials;
mod login;

pub use denials::log_denial;
pub use login::COMMANDS as LOGIN_COMMANDS;

use std::rc::Rc;

use crate::acl::{Acl, DEFAULT_USER, Environment, Login, Reason, Selector, Setting, User, Users};
use crate::clients::{ClientId, Clients, Followers};
use crate::clock::Now;
use crate::command_table;
use crate::commands::{Args, Categories, Command, CommandError, CommandResult};
use crate::pubsub::Topic;
use crate::resp::Reply;

const DEFAULT_LOG_COUNT: i64 = 10;
const DEFAULT_PASSWORD_BITS: i64 = 256;
const MOST_PASSWORD_BITS: i64 = 4096;

pub struct Context<'a> {
    pub id: ClientId,
    pub acl: &'a mut Acl,
    pub clients: &'a mut Clients,
    pub followers: &'a Followers,
    pub environment: Environment<'a>,
    pub now: Now,
    pub is_replica: bool,
    /// Where the running command is.
    pub setting: Setting,
}

pub type Handler = fn(&mut Context<'_>, &mut Args<'_>) -> CommandResult;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Applies rules to a user, which is made if need be.
    "acl|setuser" "username [rule ...]", AtLeast(3), ADMIN | NOSCRIPT | LOADING, [], secrets(|_, index| index > 1) => setuser;
    /// Describes a user.
    "acl|getuser" "username", Exactly(3), ADMIN | NOSCRIPT | LOADING, [], secrets(|_, index| index > 1) => getuser;
    /// Removes users, and closes their connections.
    "acl|deluser" "username [username ...]", AtLeast(3), ADMIN | NOSCRIPT | LOADING, [], secrets(|_, index| index > 1) => deluser;
    /// Returns every user's rules.
    "acl|list" "", Exactly(2), ADMIN | NOSCRIPT | LOADING, [] => list;
    /// Returns the names of the users.
    "acl|users" "", Exactly(2), ADMIN | NOSCRIPT | LOADING, [] => users;
    /// Returns the name of the connection's user.
    "acl|whoami" "", Exactly(2), NOSCRIPT | LOADING, [] => whoami;
    /// Lists the categories, or the commands in one.
    "acl|cat" "[category]", AtLeast(2), NOSCRIPT | LOADING, [] => cat;
    /// Says whether a user may run a command, without running it.
    "acl|dryrun" "username command [arg ...]", AtLeast(4), ADMIN | NOSCRIPT | LOADING, [], secrets(|_, index| index > 3) => dryrun;
    /// Returns a random password of 256 bits, or of as many as asked for.
    "acl|genpass" "[bits]", AtLeast(2), NOSCRIPT | LOADING, [] => genpass;
    /// Returns the latest refusals, or forgets them all.
    "acl|log" "[count | RESET]", AtLeast(2), ADMIN | NOSCRIPT | LOADING, [] => log;
    /// Replaces all users with those in aclfile, unless it has a mistake.
    "acl|load" "", Exactly(2), ADMIN | NOSCRIPT | LOADING, [] => load;
    /// Writes all users to aclfile.
    "acl|save" "", Exactly(2), ADMIN | NOSCRIPT | LOADING, [] => save;
};

impl Context<'_> {
    fn reply(&mut self) -> &mut Reply {
        &mut self.clients[self.id].reply
    }
}

/// Call when users have changed. A connection is closed if its user is gone, or if it listens to a
/// channel that its user has lost.
pub fn renew_logins(cx: &mut Context<'_>) {
    let logins = cx.clients.iter().filter_map(|(id, client)| Some((id, client.login.user()?)));
    let is_outdated =
        |old: &Rc<User>| !cx.acl.users.get(old.name()).is_some_and(|new| Rc::ptr_eq(old, new));
    let outdated: Vec<_> =
        logins.filter(|(_, old)| is_outdated(old)).map(|(id, old)| (id, Rc::clone(old))).collect();
    for (id, old) in outdated {
        let keeps_subscriptions = |user: &&Rc<User>| {
            Topic::ALL.into_iter().all(|topic| {
                let mut names = cx.followers.pubsub.subscriptions(id, topic);
                names.all(|name| user.may_listen_to(name, topic == Topic::Pattern))
            })
        };
        match cx.acl.users.get(old.name()).filter(keeps_subscriptions) {
            Some(user) => cx.clients[id].login = cx.clients[id].login.renewed(user),
            None => {
                // The rest of its transaction, if it is running one, must be refused.
                let nobody = Rc::new(User::new(old.name(), cx.environment));
                cx.clients[id].login = Login::by_default(&nobody);
                cx.clients.close_on_behalf_of(cx.id, id);
            }
        }
    }
}

fn setuser(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    args.check_few()?;
    let name = args.bytes()?;
    cx.acl.users.set(name, &args.rest().collect::<Vec<_>>(), cx.environment)?;
    renew_logins(cx);
    cx.reply().ok();
    Ok(())
}

fn getuser(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let reply = &mut cx.clients[cx.id].reply;
    let Some(user) = cx.acl.users.get(args.bytes()?) else {
        reply.null();
        return Ok(());
    };
    reply.map(3 + permissions(user.root()).len());
    reply.bulk("flags");
    reply.set(user.flags().len());
    user.flags().iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("passwords");
    reply.bulks(user.password_hashes().collect::<Vec<_>>().into_iter());
    write_permissions(reply, user.root());
    reply.bulk("selectors");
    reply.array(user.selectors().len());
    for selector in user.selectors() {
        reply.map(permissions(selector).len());
        write_permissions(reply, selector);
    }
    Ok(())
}

fn permissions(selector: &Selector) -> Vec<(&'static str, Vec<u8>)> {
    let mut fields = vec![
        ("commands", selector.command_rules().join(&b' ')),
        ("keys", selector.key_rules().join(&b' ')),
        ("channels", selector.channel_rules().join(&b' ')),
    ];
    fields.extend(selector.database_rule().map(|rule| ("databases", rule)));
    fields
}

fn write_permissions(reply: &mut Reply, selector: &Selector) {
    for (field, rules) in permissions(selector) {
        reply.bulk(field);
        reply.bulk(rules);
    }
}

fn deluser(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let names = args.rest();
    if names.clone().any(|name| name == DEFAULT_USER) {
        return Err(CommandError::DefaultUserStays);
    }
    let removed = names.filter(|name| cx.acl.users.remove(name)).count();
    renew_logins(cx);
    cx.reply().count(removed);
    Ok(())
}

fn list(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.clients[cx.id].reply.bulks(cx.acl.users.iter().map(|user| user.line()));
    Ok(())
}

fn users(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.clients[cx.id].reply.bulks(cx.acl.users.iter().map(|user| user.name()));
    Ok(())
}

fn whoami(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let client = &mut cx.clients[cx.id];
    client.reply.bulk_or_null(client.login.user().map(|user| user.name()));
    Ok(())
}

/// For the subcommands whose one argument may be left out.
fn check_at_most_one(args: &Args<'_>) -> CommandResult {
    match args.remaining() {
        0 | 1 => Ok(()),
        _ => Err(CommandError::subcommand_syntax(args.command_name())),
    }
}

fn cat(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    check_at_most_one(args)?;
    let names: Vec<String> = match args.optional() {
        None => Categories::all().names().collect(),
        Some(name) => {
            let unknown = || CommandError::UnknownCategory(CommandError::quote(name));
            let category = Categories::named(name).ok_or_else(unknown)?;
            let rows = cx.environment.commands.rows().iter();
            rows.filter(|row| row.categories().contains(category))
                .map(|row| row.spec.name.into())
                .collect()
        }
    };
    cx.reply().bulks(names.iter());
    Ok(())
}

fn dryrun(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let not_found = |kind, name| CommandError::NotFound(kind, CommandError::quote(name));
    let name = args.bytes()?;
    let user = cx.acl.users.get(name).ok_or_else(|| not_found("User", name))?;
    let request = args.several(args.remaining()).ok_or(CommandError::Syntax)?;
    let row =
        cx.environment.commands.find(request).map_err(|_| not_found("Command", request.name()))?;
    row.check_arity(request)?;
    let reply = &mut cx.clients[cx.id].reply;
    match user.check(None, row, request) {
        Ok(()) => reply.ok(),
        Err(denial) => reply.bulk(denials::explain(denial, name, row, request)),
    }
    Ok(())
}

fn genpass(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    check_at_most_one(args)?;
    let bits = if args.remaining() == 0 { DEFAULT_PASSWORD_BITS } else { args.integer()? };
    if !(1..=MOST_PASSWORD_BITS).contains(&bits) {
        return Err(CommandError::PasswordBits(MOST_PASSWORD_BITS));
    }
    let mut random = vec![0; (bits as usize).div_ceil(8)];
    getrandom::fill(&mut random).map_err(|error| CommandError::Acl(error.to_string().into()))?;
    cx.reply().bulk(&hex::encode(random)[..(bits as usize).div_ceil(4)]);
    Ok(())
}

fn log(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    check_at_most_one(args)?;
    if args.take("reset") {
        cx.acl.log.clear();
        cx.reply().ok();
        return Ok(());
    }
    let count = if args.remaining() == 0 { DEFAULT_LOG_COUNT } else { args.integer()? };
    let entries = cx.acl.log.entries().take(count.try_into().unwrap_or(0));
    let reply = &mut cx.clients[cx.id].reply;
    reply.array(entries.len());
    for entry in entries {
        let attempt = &entry.attempt;
        reply.map(10);
        reply.bulk("count");
        reply.count(entry.count);
        reply.bulk("reason");
        reply.bulk(match attempt.reason {
            Reason::Command => "command",
            Reason::Key | Reason::KeyPattern => "key",
            Reason::Channel => "channel",
            Reason::Password => "auth",
        });
        reply.bulk("context");
        reply.bulk(match attempt.setting {
            Setting::TopLevel => "toplevel",
            Setting::Multi => "multi",
            Setting::Script => "lua",
        });
        reply.bulk("object");
        reply.bulk(&attempt.object);
        reply.bulk("username");
        reply.bulk(&attempt.username);
        reply.bulk("age-seconds");
        reply.double((cx.now.unix_ms() - entry.last_unix_ms) as f64 / 1000.0);
        reply.bulk("client-info");
        reply.bulk(&entry.client);
        reply.bulk("entry-id");
        reply.integer(entry.id);
        reply.bulk("timestamp-created");
        reply.integer(entry.first_unix_ms);
        reply.bulk("timestamp-last-updated");
        reply.integer(entry.last_unix_ms);
    }
    Ok(())
}

fn load(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.acl.users = Users::load(cx.environment)?;
    renew_logins(cx);
    cx.reply().ok();
    Ok(())
}

fn save(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.acl.users.save(cx.environment.config)?;
    cx.reply().ok();
    Ok(())
}
