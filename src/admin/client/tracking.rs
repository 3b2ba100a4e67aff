//! The subcommands of CLIENT that set up client-side caching.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

use super::Context;
use crate::clients::{Interest, Modes, Tracker};
use crate::commands::{Args, CommandError, CommandResult, Keyword, TrackingError};
use crate::quota::bytes_for_name;

type Prefixes = BTreeSet<Box<[u8]>>;

pub(super) fn tracking(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    args.check_few()?;
    let switch = Keyword::new(args.bytes()?);
    let mut tracker = Tracker::default();
    let mut interests = Vec::new();
    let mut prefixes = Vec::new();
    while let Some(option) = args.keyword() {
        match option.as_bytes() {
            b"bcast" => interests.push(Interest::Broadcast),
            b"optin" => interests.push(Interest::OptIn),
            b"optout" => interests.push(Interest::OptOut),
            b"noloop" => tracker.has_no_loop = true,
            b"prefix" => prefixes.push(args.bytes()?),
            b"redirect" if tracker.redirect.is_some() => {
                return Err(TrackingError::TwoRedirects.into());
            }
            b"redirect" => {
                let target = cx.clients.with_serial(args.integer()?);
                tracker.redirect = Some(target.ok_or(TrackingError::NoSuchTarget)?);
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    match switch.as_bytes() {
        b"on" => {
            let old = cx.followers.tracking.tracker(cx.id);
            tracker.interest = choose_interest(&interests, !prefixes.is_empty(), old)?;
            cx.clients.quota().check(prefixes.iter().map(|it| bytes_for_name(it)).sum())?;
            tracker.prefixes = check_prefixes(&prefixes, old)?;
            if tracker.interest == Interest::Broadcast && prefixes.is_empty() {
                tracker.prefixes.insert(Box::default());
            }
            for id in [cx.id].into_iter().chain(tracker.redirect) {
                cx.clients[id].modes.insert(Modes::GETS_INVALIDATIONS);
            }
            cx.followers.tracking.start(cx.id, tracker);
        }
        b"off" => cx.followers.tracking.stop(cx.id),
        _ => return Err(CommandError::Syntax),
    }
    cx.clients[cx.id].reply.ok();
    Ok(())
}

fn choose_interest(
    asked: &[Interest],
    has_prefixes: bool,
    old: Option<&Tracker>,
) -> Result<Interest, TrackingError> {
    let interest = asked.first().copied().unwrap_or_default();
    let is_broadcast = asked.contains(&Interest::Broadcast);
    let is_mixed = asked.iter().any(|&other| other != interest);
    match (old.map(|old| old.interest), interest) {
        _ if has_prefixes && !is_broadcast => Err(TrackingError::PrefixWithoutBroadcast),
        (Some(old), _) if (old == Interest::Broadcast) != is_broadcast => {
            Err(TrackingError::Switch("BCAST mode on/off"))
        }
        _ if is_mixed && is_broadcast => Err(TrackingError::OptionsWithBroadcast),
        _ if is_mixed => Err(TrackingError::OptInWithOptOut),
        (Some(Interest::OptIn), Interest::OptOut) | (Some(Interest::OptOut), Interest::OptIn) => {
            Err(TrackingError::Switch("OPTIN/OPTOUT mode"))
        }
        _ => Ok(interest),
    }
}

fn check_prefixes(asked: &[&[u8]], old: Option<&Tracker>) -> Result<Prefixes, TrackingError> {
    let quote = CommandError::quote;
    let mut prefixes = Prefixes::new();
    for &prefix in asked {
        if let Some(other) = old.and_then(|old| find_overlap(&old.prefixes, prefix)) {
            return Err(TrackingError::Overlap(quote(prefix), "an existing", quote(other)));
        }
        if let Some(other) = find_overlap(&prefixes, prefix) {
            return Err(TrackingError::Overlap(quote(other), "another provided", quote(prefix)));
        }
        prefixes.insert(prefix.into());
    }
    Ok(prefixes)
}

/// Among prefixes that do not overlap each other, only a neighbour of `new` can overlap it.
fn find_overlap<'a>(prefixes: &'a Prefixes, new: &[u8]) -> Option<&'a [u8]> {
    let before = prefixes.range::<[u8], _>((Unbounded, Included(new))).next_back();
    let after = prefixes.range::<[u8], _>((Included(new), Unbounded)).next();
    let mut neighbours = before.into_iter().chain(after).map(|prefix| &**prefix);
    neighbours.find(|other| other.starts_with(new) || new.starts_with(other))
}

pub(super) fn caching(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let tracker = cx.followers.tracking.tracker(cx.id).ok_or(TrackingError::NotTracking)?;
    match (Keyword::new(args.bytes()?).as_bytes(), tracker.interest) {
        (b"yes", Interest::OptIn) | (b"no", Interest::OptOut) => {}
        (b"yes", _) => return Err(TrackingError::Caching("YES", "OPTIN").into()),
        (b"no", _) => return Err(TrackingError::Caching("NO", "OPTOUT").into()),
        _ => return Err(CommandError::Syntax),
    }
    cx.followers.tracking.set_caching(cx.id, true);
    cx.clients[cx.id].reply.ok();
    Ok(())
}

/// The number of the client that gets its invalidations: 0 for itself, and -1 without tracking.
pub(super) fn redirection(tracker: Option<&Tracker>) -> i64 {
    tracker.map_or(-1, |tracker| tracker.redirect.map_or(0, |target| target.serial() as i64))
}

pub(super) fn getredir(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.clients[cx.id].reply.integer(redirection(cx.followers.tracking.tracker(cx.id)));
    Ok(())
}

pub(super) fn trackinginfo(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    let tracker = cx.followers.tracking.tracker(cx.id);
    let flags = tracker.map_or(vec!["off"], flags_of);
    let reply = &mut cx.clients[cx.id].reply;
    reply.map(3);
    reply.bulk("flags");
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("redirect");
    reply.integer(redirection(tracker));
    reply.bulk("prefixes");
    reply.bulks(tracker.map(|tracker| tracker.prefixes.iter()).unwrap_or_default());
    Ok(())
}

fn flags_of(tracker: &Tracker) -> Vec<&'static str> {
    let is = |interest| tracker.interest == interest;
    let flags = [
        ("on", true),
        ("bcast", is(Interest::Broadcast)),
        ("optin", is(Interest::OptIn)),
        ("caching-yes", is(Interest::OptIn) && tracker.has_caching),
        ("optout", is(Interest::OptOut)),
        ("caching-no", is(Interest::OptOut) && tracker.has_caching),
        ("noloop", tracker.has_no_loop),
        ("broken_redirect", tracker.is_redirect_broken),
    ];
    flags.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name).collect()
}
