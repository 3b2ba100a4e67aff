//! Builds the contexts through which the parts reach the rest of the server.

use super::Engine;
use crate::acl::{Environment, Setting};
use crate::admin::acl;
use crate::admin::info::Overview;
use crate::clients::{ClientId, Outlet, Tracking};
use crate::persistence::{self, Persistence};
use crate::replication::{self, Replication};

impl Engine {
    #[inline]
    pub(super) fn with_persistence<T>(
        &mut self,
        act: impl FnOnce(&mut Persistence, &mut persistence::Context<'_>) -> T,
    ) -> T {
        let cx = &mut persistence::Context {
            config: &self.config,
            clock: &*self.clock,
            now: &mut self.now,
            store: &mut self.store,
            stream: &mut self.propagation,
            libraries: &self.scripts.libraries,
        };
        act(&mut self.persistence, cx)
    }

    #[inline]
    pub(super) fn with_replication<T>(
        &mut self,
        act: impl FnOnce(&mut Replication, &mut replication::Context<'_>) -> T,
    ) -> T {
        let Self { config, now, clients, store, propagation: stream, .. } = self;
        act(
            &mut self.replication,
            &mut replication::Context { config, now: *now, clients, store, stream },
        )
    }

    pub(super) fn replication_view(&self) -> replication::View<'_> {
        let Self { config, now, clients, store, propagation: stream, .. } = self;
        replication::View { config, now: *now, clients, store, stream }
    }

    pub(super) fn with_tracking(&mut self, act: impl FnOnce(&mut Tracking, &mut Outlet<'_>)) {
        let outlet =
            &mut Outlet { clients: &mut self.clients, config: &self.config, now: self.now };
        act(&mut self.followers.tracking, outlet);
    }

    pub(super) fn acl_context(&mut self, id: ClientId, setting: Setting) -> acl::Context<'_> {
        acl::Context {
            id,
            acl: &mut self.acl,
            clients: &mut self.clients,
            followers: &self.followers,
            environment: Environment { commands: &self.commands, config: &self.config },
            now: self.now,
            is_replica: self.store.is_replica(),
            setting,
        }
    }

    pub(super) fn overview(&self) -> Overview<'_> {
        Overview {
            config: &self.config,
            now: self.now,
            surroundings: &self.surroundings,
            commands: &self.commands,
            acl: &self.acl,
            stats: &self.metrics.stats,
            store: &self.store,
            clients: &self.clients,
            throttled: self.throttled.len(),
            followers: &self.followers,
            stream: &self.propagation,
            persistence: &self.persistence,
            replication: &self.replication,
            cache: &self.scripts.cache,
            libraries: &self.scripts.libraries,
        }
    }
}
