//! Configuration: redis.conf, the command line, and CONFIG GET, SET and REWRITE.
//!
//! Each directive is one row, in `settings` if it steers something and in `compatibility` if it is
//! only recognised. [`Config`] itself, parsing, the CONFIG subcommands and the reference in
//! `docs/configuration.md` all derive from those rows.

mod compatibility;
mod directive;
mod error;
mod line;
mod load;
mod manual;
mod rewrite;
mod runtime;
mod settings;
mod stand_ins;
mod syntax;
#[cfg(test)]
mod tests;
mod types;

pub use compatibility::is_other_servers_command;
pub use error::{LoadError, RewriteError, SetError};
pub use line::split_lines;
pub use load::read_file;
pub use manual::reference;
pub use rewrite::replace_file;
pub use settings::{Config, RESIDENT_SLACK_BYTES};
pub use syntax::{Endpoint, parse_host};
pub use types::{
    AppendFsync, BufferLimit, CertificateField, ChannelDefault, ClientCertificates, Compression,
    EvictionPolicy, KeyspaceEvents, LogFormat, LogLevel, OomAdjustment, OutputBufferLimits,
    Permission, SavePoint, ShutdownOption, Supervisor, SyslogFacility, TimestampFormat, TlsVersion,
};

type Directive = directive::Directive<Config>;

/// One argument of a directive, with its quoting undone.
type Word = Vec<u8>;

fn directives() -> impl Iterator<Item = &'static Directive> {
    use compatibility::{REFUSED, WITH_WARNING, WITHOUT_EFFECT};
    [settings::SETTINGS, WITHOUT_EFFECT, WITH_WARNING, REFUSED].into_iter().flatten()
}

fn find_directive(name: &[u8]) -> Option<&'static Directive> {
    directives().find(|directive| directive.is_named(name))
}
