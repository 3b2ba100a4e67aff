//! CLIENT INFO, LIST and KILL: describing connections, and picking them out.

use std::mem::discriminant;

use ahash::HashSet;

use super::Context;
use super::tracking::redirection;
use crate::clients::{Client, ClientId, Clients, Followers, Interest, Modes, State, Transaction};
use crate::clock::Now;
use crate::commands::{Args, CommandError, CommandResult, Keyword};
use crate::number::parse_integer;
use crate::pubsub::Topic;

const TYPES: Modes = Modes::SUBSCRIBER.union(Modes::PRIMARY).union(Modes::REPLICA);

enum Filter<'a> {
    Serials(HashSet<i64>),
    /// The one that it has of [`TYPES`], or none.
    Type(Modes),
    Address(&'a [u8]),
    LocalAddress(&'a [u8]),
    User(&'a [u8]),
    /// In milliseconds on the steady clock.
    ConnectedBy(i64),
}

impl Filter<'_> {
    fn of_type(name: &[u8]) -> Result<Self, CommandError> {
        match Keyword::new(name).as_bytes() {
            b"normal" => Ok(Self::Type(Modes::empty())),
            b"pubsub" => Ok(Self::Type(Modes::SUBSCRIBER)),
            b"master" => Ok(Self::Type(Modes::PRIMARY)),
            b"replica" | b"slave" => Ok(Self::Type(Modes::REPLICA)),
            _ => Err(CommandError::UnknownClientType(CommandError::quote(name))),
        }
    }

    fn passes(&self, id: ClientId, client: &Client) -> bool {
        match self {
            Self::Serials(serials) => serials.contains(&(id.serial() as i64)),
            Self::Type(wanted) => client.modes & TYPES == *wanted,
            Self::Address(address) => client.peer.address.as_bytes() == *address,
            Self::LocalAddress(address) => client.peer.local_address.as_bytes() == *address,
            Self::User(name) => client.login.user().is_some_and(|user| user.name() == *name),
            Self::ConnectedBy(latest) => client.connected_ms as i64 <= *latest,
        }
    }
}

/// Oldest first, without those that are as good as gone.
fn select(cx: &Context<'_>, filters: &[Filter<'_>]) -> Vec<ClientId> {
    let passes = |&(id, client): &(ClientId, &Client)| {
        !client.is_finished() && filters.iter().all(|filter| filter.passes(id, client))
    };
    let mut ids: Vec<_> = cx.clients.iter().filter(passes).map(|(id, _)| id).collect();
    ids.sort_unstable();
    ids
}

pub(super) fn info(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let line = describe(cx.clients, cx.followers, cx.id, cx.now);
    cx.clients[cx.id].reply.verbatim(&line);
    Ok(())
}

pub(super) fn list(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    args.check_few()?;
    let filter = match (args.keyword().as_ref().map(Keyword::as_bytes), args.remaining()) {
        (None, _) => None,
        (Some(b"type"), 1) => Some(Filter::of_type(args.bytes()?)?),
        (Some(b"id"), 1..) => {
            let serials: Option<_> = args.rest().map(parse_integer).collect();
            Some(Filter::Serials(serials.ok_or(CommandError::InvalidClientId)?))
        }
        _ => return Err(CommandError::Syntax),
    };
    let mut lines = cx.clients[cx.id].reply.sibling();
    for id in select(cx, filter.as_slice()) {
        lines.long_raw(describe(cx.clients, cx.followers, id, cx.now).as_bytes());
    }
    cx.clients[cx.id].reply.verbatim_from(&mut lines);
    Ok(())
}

pub(super) fn kill(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    args.check_few()?;
    let is_old_form = args.remaining() == 1;
    let (filters, spares_caller) = if is_old_form {
        (vec![Filter::Address(args.bytes()?)], false)
    } else {
        kill_filters(cx, args)?
    };
    let mut victims = select(cx, &filters);
    victims.retain(|&victim| victim != cx.id || !spares_caller);
    for &victim in &victims {
        cx.clients.close_on_behalf_of(cx.id, victim);
    }
    match (is_old_form, victims.len()) {
        (true, 0) => return Err(CommandError::NoSuchClient),
        (true, _) => cx.clients[cx.id].reply.ok(),
        (false, count) => cx.clients[cx.id].reply.count(count),
    }
    Ok(())
}

/// Also says whether the caller is spared.
fn kill_filters<'a>(
    cx: &Context<'_>,
    args: &mut Args<'a>,
) -> Result<(Vec<Filter<'a>>, bool), CommandError> {
    let mut filters = Vec::new();
    let mut spares_caller = true;
    while let Some(option) = args.keyword() {
        let value = args.bytes()?;
        let positive = parse_integer(value).filter(|&number| number > 0);
        let filter = match (option.as_bytes(), Keyword::new(value).as_bytes()) {
            (b"id", _) => Filter::Serials(HashSet::from_iter([
                positive.ok_or(CommandError::ClientIdNotPositive)?
            ])),
            (b"type", _) => Filter::of_type(value)?,
            (b"addr", _) => Filter::Address(value),
            (b"laddr", _) => Filter::LocalAddress(value),
            (b"user", _) if cx.users.get(value).is_some() => Filter::User(value),
            (b"user", _) => return Err(CommandError::NoSuchUser(CommandError::quote(value))),
            (b"maxage", _) => {
                let seconds = positive.ok_or(CommandError::MaxAgeNotPositive)?;
                Filter::ConnectedBy(cx.now.steady_ms() as i64 - seconds.saturating_mul(1000))
            }
            (b"skipme", answer @ (b"yes" | b"no")) => {
                spares_caller = answer == b"yes";
                continue;
            }
            _ => return Err(CommandError::Syntax),
        };
        // As in Redis, an option that is repeated counts as last given.
        filters.retain(|other| discriminant(other) != discriminant(&filter));
        filters.push(filter);
    }
    Ok((filters, spares_caller))
}

/// Redis 7.2's letters, and the `i` that Redis 2.4 gave a client waiting on swap.
fn flags(client: &Client, followers: &Followers, id: ClientId) -> String {
    let tracker = followers.tracking.tracker(id);
    let letters = [
        ('O', client.modes.contains(Modes::MONITOR)),
        ('S', client.modes.contains(Modes::REPLICA)),
        ('M', client.is_primary()),
        ('P', client.modes.contains(Modes::SUBSCRIBER)),
        ('x', client.transaction.is_some()),
        ('b', client.is_blocked()),
        ('i', client.is_parked()),
        ('t', tracker.is_some()),
        ('R', tracker.is_some_and(|it| it.is_redirect_broken)),
        ('B', tracker.is_some_and(|it| it.interest == Interest::Broadcast)),
        ('d', followers.watches.is_tripped(id)),
        ('c', client.state == State::Closing),
        ('U', client.peer.is_unix),
        ('e', client.modes.contains(Modes::NO_EVICT)),
        ('T', client.modes.contains(Modes::NO_TOUCH)),
    ];
    let flags: String =
        letters.iter().filter(|(_, is_set)| *is_set).map(|(letter, _)| letter).collect();
    if flags.is_empty() { "N".into() } else { flags }
}

/// Redis's fields and no others, since some libraries refuse one that they do not know. Arguments
/// are parsed in place and replies are one buffer, so `argv-mem` and `oll` are 0.
pub fn describe(clients: &Clients, followers: &Followers, id: ClientId, now: Now) -> String {
    let client = &clients[id];
    let peer = &client.peer;
    let labels = &client.labels;
    let input = client.input_size();
    let [sub, psub, ssub] = Topic::ALL.map(|topic| followers.pubsub.subscription_count(id, topic));
    let unsent = client.reply.len();
    let reply_room = client.reply.heap_bytes();
    format!(
        "id={serial} addr={} laddr={} fd={} name={} age={age} idle={idle} flags={flags} db={database} \
         sub={sub} psub={psub} ssub={ssub} multi={queued} qbuf={} qbuf-free={input_room} argv-mem=0 \
         multi-mem={queued_bytes} rbs={reply_room} rbp={reply_room} obl={unsent} oll=0 omem={unsent} \
         tot-mem={total} events={reads}{writes} cmd={command} user={user} redir={redirect} resp={protocol} \
         lib-name={} lib-ver={}\n",
        peer.address,
        peer.local_address,
        peer.descriptor,
        labels.name.text(),
        input.pending,
        labels.library.text(),
        labels.library_version.text(),
        serial = id.serial(),
        age = now.steady_ms().saturating_sub(client.connected_ms) / 1000,
        idle = client.idle_ms(now) / 1000,
        flags = flags(client, followers, id),
        database = client.database,
        queued = client.transaction.as_ref().map_or(-1, |queue| queue.len() as i64),
        input_room = input.allocated.saturating_sub(input.pending),
        queued_bytes = client.transaction.as_deref().map_or(0, Transaction::bytes),
        total = client.total_bytes(),
        reads = if client.wants_input() { "r" } else { "" },
        writes = if unsent > 0 { "w" } else { "" },
        command = client.last_command.map_or("NULL", |spec| spec.name),
        user = client
            .login
            .user()
            .map_or("(superuser)".into(), |user| user.name().escape_ascii().to_string()),
        redirect = redirection(followers.tracking.tracker(id)),
        protocol = client.reply.protocol as u8,
    )
}
