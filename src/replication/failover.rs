//! FAILOVER: a primary hands its role to a replica without losing a write.
//!
//! Writes are paused throughout. Once the replica has them all, the primary becomes its replica, and
//! only then tells it to take over, with `PSYNC ... FAILOVER`. So there are never two primaries.

use super::{Link, Replication, View};
use crate::commands::CommandError;
use crate::config::Endpoint;

#[derive(Debug, thiserror::Error)]
pub enum FailoverError {
    #[error("ERR No failover in progress.")]
    NotInProgress,
    #[error("ERR FAILOVER already in progress.")]
    InProgress,
    #[error("ERR FAILOVER timeout must be greater than 0")]
    Timeout,
    #[error("ERR FAILOVER is not valid when server is a replica.")]
    OnReplica,
    #[error("ERR FAILOVER requires connected replicas.")]
    NoReplicas,
    #[error("ERR FAILOVER with force option requires both a timeout and target HOST and IP.")]
    BareForce,
    #[error("ERR FAILOVER target HOST and PORT is not a replica.")]
    UnknownTarget,
    #[error("ERR FAILOVER target replica is not online.")]
    TargetOffline,
    #[error("ERR REPLICAOF not allowed while failing over.")]
    ChangesRole,
    #[error("NOMASTERLINK Can't SYNC while failing over")]
    Syncs,
    #[error("ERR PSYNC FAILOVER can't be sent to a master.")]
    AlreadyPrimary,
    #[error("ERR PSYNC FAILOVER replid must match my replid.")]
    OtherHistory,
}

impl From<FailoverError> for CommandError {
    fn from(error: FailoverError) -> Self {
        Self::Failover(error.to_string().into())
    }
}

#[derive(Default)]
pub struct FailoverRequest {
    /// Any replica will do if there is none.
    pub target: Option<Endpoint>,
    /// On the steady clock.
    pub deadline_nanos: Option<u64>,
    /// At the deadline, the target takes over even if it lacks writes.
    pub is_forced: bool,
}

pub(super) enum Failover {
    WaitingForSync(FailoverRequest),
    /// This server is a replica of the target, which has yet to say that it has taken over.
    HandingOver,
}

/// What the caller must do next about a failover.
pub enum FailoverStep {
    Wait,
    /// Become a replica of this server.
    Follow(Endpoint),
    TimeOut,
    /// The target has taken over.
    End,
}

impl Replication {
    #[inline]
    pub fn is_failing_over(&self) -> bool {
        self.failover.is_some()
    }

    pub fn check_failover(
        &self,
        view: View<'_>,
        request: &FailoverRequest,
    ) -> Result<(), FailoverError> {
        if self.is_failing_over() {
            return Err(FailoverError::InProgress);
        }
        if self.link.is_some() {
            return Err(FailoverError::OnReplica);
        }
        if self.replicas(view.clients).next().is_none() {
            return Err(FailoverError::NoReplicas);
        }
        if request.is_forced && (request.target.is_none() || request.deadline_nanos.is_none()) {
            return Err(FailoverError::BareForce);
        }
        let Some(target) = &request.target else { return Ok(()) };
        let mut replicas = self.replicas(view.clients);
        match replicas.find(|(id, replica)| replica.endpoint(&view.clients[*id]) == *target) {
            Some((_, replica)) if replica.is_streaming() => Ok(()),
            Some(_) => Err(FailoverError::TargetOffline),
            None => Err(FailoverError::UnknownTarget),
        }
    }

    /// The caller pauses writes until [`Self::end_failover`].
    pub fn begin_failover(&mut self, request: FailoverRequest) {
        self.failover = Some(Failover::WaitingForSync(request));
        self.ask_for_acknowledgements();
    }

    pub fn next_failover_step(&self, view: View<'_>) -> FailoverStep {
        let Some(Failover::WaitingForSync(request)) = &self.failover else {
            let is_answered = |link: &Link<_>| link.client().is_some() || link.transfer().is_some();
            let has_ended = self.link.as_ref().is_some_and(is_answered);
            return if has_ended { FailoverStep::End } else { FailoverStep::Wait };
        };
        let offset = self.offset(view.stream);
        let caught_up = self
            .replicas(view.clients)
            .filter(|(_, replica)| replica.acknowledged >= Some(offset))
            .map(|(id, replica)| replica.endpoint(&view.clients[id]))
            // A tool that only reads the stream names no port.
            .filter(|endpoint| endpoint.port != 0)
            .find(|endpoint| request.target.as_ref().is_none_or(|target| target == endpoint));
        let is_late = request.deadline_nanos.is_some_and(|it| it <= view.now.steady_nanos);
        let forced = request.target.clone().filter(|_| is_late && request.is_forced);
        match caught_up.or(forced) {
            Some(endpoint) => FailoverStep::Follow(endpoint),
            None if is_late => FailoverStep::TimeOut,
            None => FailoverStep::Wait,
        }
    }

    /// Call for [`FailoverStep::Follow`].
    pub fn begin_handing_over(&mut self) {
        self.failover = Some(Failover::HandingOver);
    }

    pub fn end_failover(&mut self) {
        self.failover = None;
    }

    /// Whether this replica may take over from a primary that is at the history `id`.
    pub fn check_taking_over(&self, id: &[u8]) -> Result<(), FailoverError> {
        match self.link {
            None => Err(FailoverError::AlreadyPrimary),
            Some(_) if id != self.history.now().id.as_bytes() => Err(FailoverError::OtherHistory),
            Some(_) => Ok(()),
        }
    }

    /// As INFO names it.
    pub(super) fn failover_state(&self) -> &'static str {
        match self.failover {
            None => "no-failover",
            Some(Failover::WaitingForSync(_)) => "waiting-for-sync",
            Some(Failover::HandingOver) => "failover-in-progress",
        }
    }
}
