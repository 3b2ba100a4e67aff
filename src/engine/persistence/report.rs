//! INFO's persistence section.

use super::saving::History;
use crate::engine::Engine;
use crate::engine::admin::Fields;
use crate::persistence::Log;

fn status(has_failed: bool) -> &'static str {
    if has_failed { "err" } else { "ok" }
}

impl Engine {
    pub(in crate::engine) fn report_persistence(&self, out: &mut Fields) {
        let (persistence, job) = (&self.persistence, self.persistence.job.as_ref());
        let (dumps, rewrites, log) =
            (&persistence.dumps, &persistence.rewrites, &persistence.append_only);
        let last_seconds = |history: &History| history.last_seconds.map_or(-1, u64::cast_signed);
        let current_seconds = |is_running| {
            job.filter(|_| is_running).map_or(-1, |job| self.seconds_since(job.started) as i64)
        };
        out.add("loading", u8::from(self.is_loading()));
        if let Some(loading) = &persistence.loading {
            let left = (100.0 - loading.percent()) / loading.percent().max(0.01);
            out.add("loading_start_time", loading.started.unix_ms() / 1000);
            out.add("loading_total_bytes", loading.loader.total_bytes);
            out.add("loading_loaded_bytes", loading.loaded_bytes);
            out.add("loading_loaded_perc", format_args!("{:.2}", loading.percent()));
            out.add("loading_eta_seconds", (self.seconds_since(loading.started) * left).ceil());
        }
        let processed = job.map_or(0, |job| job.keys - self.store.pending_keys());
        out.add("current_save_keys_processed", processed);
        out.add("current_save_keys_total", job.map_or(0, |job| job.keys));
        out.add("rdb_changes_since_last_save", self.unsaved_changes());
        out.add("rdb_bgsave_in_progress", u8::from(self.is_saving()));
        out.add("rdb_last_save_time", self.last_save_unix_seconds());
        out.add("rdb_last_bgsave_status", status(dumps.has_failed));
        out.add("rdb_last_bgsave_time_sec", last_seconds(dumps));
        out.add("rdb_current_bgsave_time_sec", current_seconds(self.is_saving()));
        out.add("rdb_saves", dumps.completed);
        out.add("rdb_last_save_damaged_keys", persistence.damage.len());
        out.add("rdb_last_load_keys_expired", persistence.last_load.expired_keys);
        out.add("rdb_last_load_keys_loaded", persistence.last_load.keys);
        out.add("aof_enabled", u8::from(self.config.appendonly));
        out.add("aof_rewrite_in_progress", u8::from(self.is_rewriting()));
        out.add("aof_rewrite_scheduled", u8::from(rewrites.is_scheduled || self.is_log_wanted()));
        out.add("aof_last_rewrite_time_sec", last_seconds(rewrites));
        out.add("aof_current_rewrite_time_sec", current_seconds(self.is_rewriting()));
        out.add("aof_last_bgrewrite_status", status(rewrites.has_failed));
        out.add("aof_rewrites", rewrites.completed);
        out.add("aof_rewrites_consecutive_failures", rewrites.failures_in_a_row);
        out.add("aof_last_write_status", status(log.failure.is_some()));
        if self.config.appendonly {
            let backlog = log.log.as_ref().map_or(0, Log::backlog_bytes);
            out.add("aof_current_size", log.current_bytes());
            out.add("aof_base_size", log.base_bytes);
            out.add("aof_buffer_length", self.propagation.pending().len() + backlog);
            out.add("aof_pending_bio_fsync", log.log.as_ref().map_or(0, Log::syncs_in_flight));
        }
    }
}
