//! CONFIG and INFO, which concern every part.

use super::Handler;
use crate::acl::{Environment, Setting};
use crate::admin::{acl, info};
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::engine::{ClientId, Engine};
use crate::metrics::Stats;
use crate::resp::Request;
use crate::tls::Tls;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns the directives that match any pattern, with their values.
    "config|get" "pattern [pattern ...]", AtLeast(3), ADMIN | NOSCRIPT | LOADING, [] => get;
    /// Changes directives: all of them, or none.
    "config|set" "directive value [directive value ...]", AtLeast(4), ADMIN | NOSCRIPT | LOADING, [], secrets(is_secret) => set;
    /// Brings the configuration file up to date.
    "config|rewrite" "", Exactly(2), ADMIN | NOSCRIPT | LOADING, [] => rewrite;
    /// Resets the counters that INFO reports.
    "config|resetstat" "", Exactly(2), ADMIN | NOSCRIPT | LOADING, [] => resetstat;
    /// Returns facts and counters about the server.
    "info" "[section ...]", AtLeast(1), LOADING, [] @DANGEROUS => info;
};

fn is_secret(request: Request<'_>, index: usize) -> bool {
    const DIRECTIVES: [&str; 7] = [
        "requirepass",
        "masterauth",
        "masteruser",
        "primaryauth",
        "primaryuser",
        "tls-key-file-pass",
        "tls-client-key-file-pass",
    ];
    DIRECTIVES.iter().any(|directive| request.is_value_of(directive, 1, index))
}

fn get(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    args.check_few()?;
    let found = engine.config.get(&args.rest().collect::<Vec<_>>());
    let reply = &mut engine.clients[id].reply;
    reply.map(found.len());
    for (name, value) in found {
        reply.bulk(name);
        reply.bulk(value);
    }
    Ok(())
}

fn set(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    args.check_few()?;
    let pairs: Vec<_> = args.pairs().map_err(|_| CommandError::Syntax)?.collect();
    let may_set_protected =
        engine.config.enable_protected_configs.allows(engine.clients[id].peer.is_local);
    let changed = engine.config.with_changes(&pairs, may_set_protected);
    let changed = changed.map_err(|error| CommandError::ConfigSet(error.into()))?;
    let reloads_tls = pairs.iter().any(|(name, _)| Tls::is_reloaded_by(name));
    let tls = reloads_tls.then(|| Tls::load(&changed)).transpose();
    let tls =
        tls.map_err(|error| CommandError::ConfigNotApplied("tls-*", error.to_string().into()))?;
    engine.with_persistence(|it, cx| it.prepare_for(cx, &changed))?;
    if changed.vm_pages != engine.config.vm_pages {
        (engine.store.grow_swap_file(changed.vm_pages)).map_err(|error| {
            CommandError::ConfigNotApplied("vm-pages", error.to_string().into())
        })?;
        // The file cannot shrink again, so this stands even if the next step fails.
        engine.config.vm_pages = changed.vm_pages;
    }
    if changed.dir != engine.config.dir {
        std::env::set_current_dir(&changed.dir)
            .map_err(|error| CommandError::ConfigNotApplied("dir", error.to_string().into()))?;
    }
    if let Some(tls) = tls {
        engine.surroundings.tls = tls;
    }
    let was_appending = engine.config.appendonly && !engine.persistence.is_turning_on();
    engine.store.configure(&changed);
    engine.clients.configure(&changed);
    if changed.requirepass != engine.config.requirepass {
        engine.acl.users.set_default_password(changed.requirepass.as_deref());
        acl::renew_logins(&mut engine.acl_context(id, Setting::TopLevel));
    }
    engine.config = changed;
    engine.is_reconfigured = true;
    engine.update_quota();
    engine.metrics.timings.configure(&engine.config);
    engine.update_observation();
    let sets_appendonly = pairs.iter().any(|(name, _)| name.eq_ignore_ascii_case(b"appendonly"));
    if was_appending || !sets_appendonly || !engine.wait_for_aof(id) {
        engine.clients[id].reply.ok();
    }
    Ok(())
}

fn rewrite(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    let environment = Environment { commands: &engine.commands, config: &engine.config };
    engine.config.users = engine.acl.users.directives(environment);
    engine.config.rewrite().map_err(|error| CommandError::ConfigRewrite(error.into()))?;
    engine.clients[id].reply.ok();
    Ok(())
}

fn resetstat(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    engine.metrics.stats = Stats::new(engine.commands.rows().len(), engine.now);
    engine.clients.overflows = 0;
    engine.clients.evictions = 0;
    engine.scripts.cache.evictions = 0;
    engine.acl.log.reset_counts();
    engine.store.reset_stats();
    engine.clients[id].reply.ok();
    Ok(())
}

fn info(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let fields = info::report(&engine.overview(), args);
    engine.clients[id].reply.verbatim(fields.text());
    Ok(())
}
