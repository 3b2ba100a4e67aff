//! Where a command comes from. It is all that varies along the one path in `dispatch`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// A connection's next request.
    Client,
    /// The same while another client's script has run past `busy-reply-threshold`.
    ClientDuringScript,
    /// A blocking command, run again because one of its keys has changed.
    Unblocked,
    /// A command that MULTI queued, run by EXEC.
    Exec,
    /// `redis.call` or `redis.pcall`.
    Script,
    /// The replication stream.
    Primary,
    /// The AOF, while it is being loaded.
    Aof,
}

impl Origin {
    /// Whether the command may be set aside, to be run from the start when its client is woken.
    /// The others are part of a step that must be atomic, so they read what they lack on the spot.
    #[inline]
    pub fn may_park(self) -> bool {
        matches!(self, Self::Client | Self::Primary | Self::Aof)
    }

    /// Whether BLPOP and the like may wait. If not, they answer as if they had timed out.
    #[inline]
    pub fn may_block(self) -> bool {
        matches!(self, Self::Client | Self::Unblocked)
    }

    /// Whether a long reply may be written later, as the client's socket drains.
    #[inline]
    pub fn may_defer(self) -> bool {
        matches!(self, Self::Client | Self::Exec)
    }

    /// Whether it was accepted once already, by the server that wrote it down.
    #[inline]
    pub fn is_replay(self) -> bool {
        matches!(self, Self::Primary | Self::Aof)
    }

    /// Whether it counts in INFO, SLOWLOG and LATENCY.
    #[inline]
    pub fn is_counted(self) -> bool {
        self != Self::Aof
    }

    /// Whether MONITOR shows it. A blocking command was shown when it first ran.
    #[inline]
    pub fn is_monitored(self) -> bool {
        !matches!(self, Self::Unblocked | Self::Aof)
    }
}
