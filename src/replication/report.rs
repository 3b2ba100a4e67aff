//! ROLE, and INFO's replication section, which Sentinel reads.

use std::sync::atomic::Ordering::Relaxed;

use super::primary::lag_seconds;
use super::replica::{Link, LinkState};
use super::{Replication, View};
use crate::clients::ClientId;
use crate::config::Endpoint;
use crate::metrics::Fields;
use crate::resp::Reply;

impl Replication {
    pub fn report(&self, view: View<'_>, out: &mut Fields) {
        let history = &self.history;
        out.add("role", if self.link.is_some() { "slave" } else { "master" });
        if let Some(link) = &self.link {
            self.report_link(view, link, out);
        }
        out.add("connected_slaves", self.replicas(view.clients).count());
        if view.config.min_replicas_to_write > 0 && view.config.min_replicas_max_lag > 0 {
            out.add("min_slaves_good_slaves", self.good_replicas(view));
        }
        for (index, (id, replica)) in self.replicas(view.clients).enumerate() {
            let Endpoint { host, port } = replica.endpoint(&view.clients[id]);
            let state = replica.state_name();
            let lag = lag_seconds(replica, view.now);
            let offset = replica.acknowledged.unwrap_or(0);
            out.add(
                format_args!("slave{index}"),
                format_args!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
            );
        }
        out.add("master_failover_state", self.failover_state());
        out.add("master_replid", &history.now().id);
        out.add(
            "master_replid2",
            format_args!("{:0<40}", history.origin().map_or("", |it| &it.id)),
        );
        out.add("master_repl_offset", self.offset(view.stream));
        out.add("second_repl_offset", history.origin().map_or(-1, |it| it.offset as i64 + 1));
        out.add("repl_backlog_active", u8::from(history.is_recording()));
        out.add("repl_backlog_size", view.config.repl_backlog_size);
        out.add("repl_backlog_disk_bytes", history.disk_bytes());
        out.add("repl_backlog_first_byte_offset", history.held().map_or(0, |it| it.start + 1));
        out.add(
            "repl_backlog_histlen",
            history.held().map_or(0, |it| self.offset(view.stream) - it.start),
        );
    }

    pub fn write_role(&self, view: View<'_>, out: &mut Reply) {
        if let Some(link) = &self.link {
            out.array(5);
            out.bulk("slave");
            out.bulk(&link.primary.host);
            out.integer(link.primary.port.into());
            out.bulk(match link.state {
                LinkState::Up(_) if self.is_in_step(view.store) => "connected",
                LinkState::Connecting(_) if link.transfer().is_none() => "connecting",
                LinkState::Up(_) | LinkState::Connecting(_) => "sync",
                LinkState::Down { .. } => "connect",
                LinkState::Stopped => "none",
            });
            return out.integer(if self.is_in_step(view.store) {
                self.offset(view.stream) as i64
            } else {
                -1
            });
        }
        let online = || self.replicas(view.clients).filter(|(_, replica)| replica.is_streaming());
        out.array(3);
        out.bulk("master");
        out.integer(self.offset(view.stream) as i64);
        out.array(online().count());
        for (id, replica) in online() {
            out.array(3);
            out.bulk(replica.endpoint(&view.clients[id]).host);
            out.bulk_integer(replica.introduction.port);
            out.bulk_integer(replica.acknowledged.unwrap_or(0));
        }
    }

    fn report_link(&self, view: View<'_>, link: &Link<ClientId>, out: &mut Fields) {
        let seconds_since = |ms: u64| ((view.now.steady_ms() - ms) / 1000) as i64;
        let client = link.client().map(|id| &view.clients[id]);
        out.add("master_host", &link.primary.host);
        out.add("master_port", link.primary.port);
        out.add("master_link_status", if self.is_in_step(view.store) { "up" } else { "down" });
        if let Some(error) = &link.error {
            out.add("master_link_error", error);
        }
        let silence = client.map_or(-1, |client| seconds_since(client.last_heard_ms));
        out.add("master_last_io_seconds_ago", silence);
        let is_syncing = link.transfer().is_some() || client.is_some() && view.store.is_loading();
        out.add("master_sync_in_progress", u8::from(is_syncing));
        out.add("slave_repl_offset", self.offset(view.stream));
        if let Some(transfer) = link.transfer() {
            out.add("master_sync_total_bytes", transfer.total_bytes.load(Relaxed));
            out.add("master_sync_read_bytes", transfer.received_bytes.load(Relaxed));
        }
        if !self.is_in_step(view.store) {
            out.add("master_link_down_since_seconds", link.down_since_ms.map_or(-1, seconds_since));
        }
        // Sentinel never promotes a replica of priority 0.
        let is_stopped = matches!(link.state, LinkState::Stopped);
        out.add("slave_priority", if is_stopped { 0 } else { view.config.replica_priority });
        out.add("slave_read_only", u8::from(view.config.replica_read_only));
        out.add("replica_announced", u8::from(view.config.replica_announced));
    }
}
