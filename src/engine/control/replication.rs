//! Commands about primaries, replicas and clusters.

use std::time::Duration;

use super::Handler;
use crate::clock::Now;
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult, Keyword};
use crate::config::{Endpoint, parse_host};
use crate::engine::{ClientId, Engine};
use crate::number::parse_integer;
use crate::rdb;
use crate::replication::{FailoverError, FailoverRequest, Goal, Position};
use crate::resp::Reply;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Makes the server a replica of another, or a primary.
    "replicaof" "host port | NO ONE", Exactly(3), ADMIN | NOSCRIPT, [] => replicaof;
    /// The old name of REPLICAOF.
    "slaveof" "host port | NO ONE", Exactly(3), ADMIN | NOSCRIPT, [] => replicaof;
    /// Sends a snapshot, and then every write.
    "sync" "", Exactly(1), ADMIN | NOSCRIPT | NO_MULTI, [] => |engine, id, _| sync(engine, id, false, None);
    /// Sends every write from an offset on, after a snapshot if the backlog does not reach.
    "psync" "replicationid offset [FAILOVER]", AtLeast(3), ADMIN | NOSCRIPT | NO_MULTI, [] => psync;
    /// Describes a replica to its primary.
    "replconf" "[option value ...]", AtLeast(1), ADMIN | NOSCRIPT | LOADING | FOR_LINK, [] => replconf;
    /// Says whether the server is a primary or a replica, and how far replication is.
    "role" "", Exactly(1), NOSCRIPT | LOADING | FAST, [] @ADMIN @DANGEROUS => role;
    /// Waits until replicas have this client's writes, and counts those that do.
    "wait" "numreplicas timeout", Exactly(3), BLOCKING, [] @CONNECTION => wait;
    /// Waits until this client's writes are synced to the AOF here and on replicas, and counts both.
    "waitaof" "numlocal numreplicas timeout", Exactly(4), BLOCKING, [] @CONNECTION => waitaof;
    /// Pauses writes until a replica has them all, and swaps roles with it.
    "failover" "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]", AtLeast(1), ADMIN | NOSCRIPT, [] => failover;
    /// Is refused: there is no cluster mode.
    "readonly" "", Exactly(1), LOADING | FAST, [] @CONNECTION => |_, _, _| Err(CommandError::ClusterDisabled);
    /// Is refused: there is no cluster mode.
    "readwrite" "", Exactly(1), LOADING | FAST, [] @CONNECTION => |_, _, _| Err(CommandError::ClusterDisabled);
    /// Is refused: there is no cluster mode.
    "cluster" "subcommand [arg ...]", AtLeast(2), NOSCRIPT, [] => |_, _, _| Err(CommandError::ClusterDisabled);
};

fn replicaof(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    if engine.replication.is_failing_over() {
        return Err(FailoverError::ChangesRole.into());
    }
    let primary = Endpoint::parse(args.bytes()?, args.bytes()?);
    let primary = primary.map_err(CommandError::InvalidEndpoint)?;
    let is_same = primary.is_some() && primary == engine.config.replicaof;
    if is_same && !engine.replication.restart_stopped_link() {
        engine.clients[id].reply.status("OK Already connected to specified master");
        return Ok(());
    }
    engine.config.replicaof = primary;
    // EXEC does it for a transaction, which must not be split between two histories.
    if engine.effects.may_block {
        engine.take_configured_role();
    }
    engine.clients[id].reply.ok();
    Ok(())
}

fn psync(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let history = args.bytes()?;
    let wanted = args.integer()?;
    let takes_over = args.take("failover");
    args.finish()?;
    if takes_over {
        engine.replication.check_taking_over(history)?;
        tracing::info!("Taking over from the primary, which has asked for that.");
        engine.config.replicaof = None;
        engine.take_configured_role();
    }
    let position = (wanted > 0 && history != b"?").then(|| Position {
        id: CommandError::quote(history).into(),
        offset: wanted.cast_unsigned() - 1,
    });
    sync(engine, id, true, position)
}

fn sync(
    engine: &mut Engine,
    id: ClientId,
    knows_offsets: bool,
    position: Option<Position>,
) -> CommandResult {
    if engine.replication.is_failing_over() {
        return Err(FailoverError::Syncs.into());
    }
    if engine.store.is_replica() && !engine.replication.is_in_step(&engine.store) {
        return Err(CommandError::NoPrimaryLink);
    }
    engine.leave_modes(id);
    if !knows_offsets && engine.replication.introduction(id).wants_only_functions {
        let dump = rdb::file_of_libraries(&engine.scripts.libraries.sources());
        engine.clients[id].reply.raw(&[format!("${}\r\n", dump.len()).as_bytes(), &dump].concat());
        engine.clients.close_on_behalf_of(id, id);
        return Ok(());
    }
    let continues =
        engine.with_replication(|it, cx| it.add_replica(cx, id, knows_offsets, position.as_ref()));
    let stats = &mut engine.metrics.stats;
    if continues {
        stats.partial_syncs += 1;
    } else {
        stats.full_syncs += 1;
        stats.refused_partial_syncs += u64::from(position.is_some());
    }
    Ok(())
}

fn replconf(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    for (option, value) in args.pairs().map_err(|_| CommandError::Syntax)? {
        let introduction = engine.replication.introduction(id);
        match Keyword::new(option).as_bytes() {
            b"listening-port" => {
                let port = parse_integer(value).and_then(|port| port.try_into().ok());
                introduction.port = port.ok_or(CommandError::NotInteger)?;
            }
            b"ip-address" => {
                introduction.host = Some(parse_host(value).map_err(CommandError::InvalidEndpoint)?);
            }
            b"capa" if value == b"pagedis" => introduction.is_valkey = false,
            b"capa" => introduction.knows_psync2 |= value.eq_ignore_ascii_case(b"psync2"),
            b"rdb-only" => introduction.wants_only_dump = value == b"1",
            b"rdb-filter-only" if value.eq_ignore_ascii_case(b"functions") => {
                introduction.wants_only_functions = true;
            }
            b"version" => introduction.is_valkey = true,
            // These mean something only on a link, and are never answered.
            b"ack" | b"getack" => return Ok(()),
            _ => return Err(CommandError::UnknownReplconf(CommandError::quote(option))),
        }
    }
    engine.clients[id].reply.ok();
    Ok(())
}

fn role(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    let mut role = Reply::default();
    engine.replication.write_role(engine.replication_view(), &mut role);
    engine.clients[id].reply.raw(role.unsent());
    Ok(())
}

fn wait(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    if engine.store.is_replica() {
        return Err(CommandError::WaitOnReplica);
    }
    let replicas = args.integer()?.try_into().unwrap_or(0);
    engine.wait_for(id, Goal::Applied { replicas }, args.timeout_in_millis()?)
}

fn waitaof(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let locally = match args.integer()? {
        0 => false,
        1 => true,
        _ => return Err(CommandError::NotZeroOrOne),
    };
    let replicas = args.integer()?.try_into().map_err(|_| CommandError::Negative)?;
    let timeout = args.timeout_in_millis()?;
    if engine.store.is_replica() {
        return Err(CommandError::WaitAofOnReplica);
    }
    if locally && !engine.config.appendonly {
        return Err(CommandError::WaitAofWithoutAof);
    }
    engine.wait_for(id, Goal::Synced { replicas, locally }, timeout)
}

fn failover(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    if args.remaining() == 1 && args.take("abort") {
        if !engine.replication.is_failing_over() {
            return Err(FailoverError::NotInProgress.into());
        }
        engine.abort_failover("a client asked for that");
    } else {
        let request = parse_failover(args, engine.now)?;
        engine.replication.check_failover(engine.replication_view(), &request)?;
        tracing::info!("Writes are paused for a FAILOVER.");
        engine.replication.begin_failover(request);
        engine.clients.pause.set_for_failover(true);
    }
    engine.clients[id].reply.ok();
    Ok(())
}

fn parse_failover(args: &mut Args<'_>, now: Now) -> Result<FailoverRequest, CommandError> {
    let mut request = FailoverRequest::default();
    while let Some(option) = args.keyword() {
        match option.as_bytes() {
            b"to" if request.target.is_none() => {
                let target = Endpoint::parse(args.bytes()?, args.bytes()?);
                let target = target.map_err(CommandError::InvalidEndpoint)?;
                request.target = Some(target.ok_or(FailoverError::UnknownTarget)?);
            }
            b"timeout" if request.deadline_nanos.is_none() => {
                let millis = u64::try_from(args.integer()?).ok().filter(|&millis| millis > 0);
                let timeout = Duration::from_millis(millis.ok_or(FailoverError::Timeout)?);
                request.deadline_nanos = Some(now.after(timeout));
            }
            b"force" if !request.is_forced => request.is_forced = true,
            _ => return Err(CommandError::Syntax),
        }
    }
    Ok(request)
}
