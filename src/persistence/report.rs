//! INFO's persistence section.

use super::Persistence;
use super::snapshot::{Attempts, seconds_since};
use crate::clock::Now;
use crate::config::Config;
use crate::metrics::Fields;
use crate::propagation::Propagation;
use crate::store::Store;

fn status(has_failed: bool) -> &'static str {
    if has_failed { "err" } else { "ok" }
}

impl Persistence {
    pub fn report(
        &self,
        config: &Config,
        now: Now,
        store: &Store,
        stream: &Propagation,
        out: &mut Fields,
    ) {
        let Self { dumps, rewrites, .. } = self;
        let job = self.job.as_ref();
        let last_seconds =
            |attempts: &Attempts| attempts.last_seconds().map_or(-1, u64::cast_signed);
        let current_seconds = |is_running| {
            job.filter(|_| is_running).map_or(-1, |job| seconds_since(job.started, now) as i64)
        };
        out.add("loading", u8::from(store.is_loading()));
        if let Some(loading) = &self.loading {
            loading.report(now, out);
        }
        let processed = job.map_or(0, |job| job.keys - store.pending_keys());
        out.add("current_save_keys_processed", processed);
        out.add("current_save_keys_total", job.map_or(0, |job| job.keys));
        out.add("rdb_changes_since_last_save", self.unsaved_changes(store));
        out.add("rdb_bgsave_in_progress", u8::from(self.is_saving()));
        out.add("rdb_last_save_time", self.last_save_unix_seconds());
        out.add("rdb_last_bgsave_status", status(dumps.has_failed()));
        out.add("rdb_last_bgsave_time_sec", last_seconds(dumps));
        out.add("rdb_current_bgsave_time_sec", current_seconds(self.is_saving()));
        out.add("rdb_saves", dumps.completed());
        out.add("rdb_last_save_damaged_keys", self.damage.len());
        out.add("rdb_last_load_keys_expired", self.last_load.expired_keys);
        out.add("rdb_last_load_keys_loaded", self.last_load.keys);
        out.add("aof_enabled", u8::from(config.appendonly));
        out.add("aof_rewrite_in_progress", u8::from(self.is_rewriting()));
        out.add(
            "aof_rewrite_scheduled",
            u8::from(
                rewrites.is_scheduled()
                    || self.aof.is_wanted(config)
                    || !self.is_rewriting() && self.needs_other_base(config, store),
            ),
        );
        out.add("aof_last_rewrite_time_sec", last_seconds(rewrites));
        out.add("aof_current_rewrite_time_sec", current_seconds(self.is_rewriting()));
        out.add("aof_last_bgrewrite_status", status(rewrites.has_failed()));
        out.add("aof_rewrites", rewrites.completed());
        out.add("aof_rewrites_consecutive_failures", rewrites.failures_in_a_row());
        out.add("aof_last_write_status", status(self.aof.failure().is_some()));
        if config.appendonly {
            self.aof.report(stream, out);
            out.add("aof_base_is_checkpoint", u8::from(self.aof.has_index()));
        }
    }
}
