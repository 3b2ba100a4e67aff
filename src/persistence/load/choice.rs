//! Chooses between the dump and the AOF at start-up.
//!
//! The one that is known to be the later is loaded. Where that is unknown, or would mean loading
//! the AOF though `appendonly` is off, start-up stops and prints the commands for each choice.

use std::fmt;
use std::path::Path;

use super::Source;
use crate::config::Config;
use crate::filesystem::Files;
use crate::persistence::aof::FoundAof;
use crate::persistence::dump_path;
use crate::persistence::lineage::Order;
use crate::persistence::snapshot::DumpHeader;

/// Why the operator must choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("the AOF may have writes that no dump has, but appendonly is off")]
    AofIsOff,
    #[error(
        "the dump is not the one that was last saved with this AOF, so each may hold what the other lacks"
    )]
    Unrelated,
}

/// What to load, if anything.
pub fn choose(
    appendonly: bool,
    aof: &FoundAof,
    dump: Option<&DumpHeader>,
) -> Result<Option<Source>, Doubt> {
    let the_aof = if aof.is_single_file { Source::SingleFileAof } else { Source::Aof };
    let Some(dump) = dump else {
        return match (appendonly, aof.is_empty) {
            (true, _) => Ok(Some(the_aof)),
            (false, true) => Ok(None),
            (false, false) => Err(Doubt::AofIsOff),
        };
    };
    // Redis keeps no lineage. Under `appendonly yes` it trusts the AOF, and so does pagedis, unless
    // that would start it empty beside a dump with data.
    let is_trusted = aof.lineage.is_none() && !aof.has_notes && (dump.is_empty || !aof.is_empty);
    let source = match (aof.order(dump), appendonly) {
        (Order::DumpIsLater, _) | (Order::Same, false) => Source::Dump,
        (Order::AofIsLater | Order::Same, true) => the_aof,
        (Order::AofIsLater, false) => return Err(Doubt::AofIsOff),
        (Order::Unknown, true) if is_trusted => the_aof,
        // The dump has been put there since, and the AOF has nothing to lose.
        (Order::Unknown, _) if aof.is_empty && (aof.lineage.is_some() || !appendonly) => {
            Source::Dump
        }
        (Order::Unknown, false) if aof.lineage.is_none() => return Err(Doubt::AofIsOff),
        (Order::Unknown, _) => return Err(Doubt::Unrelated),
    };
    Ok(Some(source))
}

/// A [`Doubt`], with the shell commands that settle it either way. None of them deletes anything.
#[derive(Debug, thiserror::Error)]
pub struct Undecided {
    doubt: Doubt,
    /// Absent if there is no dump.
    set_dump_aside: Option<String>,
    set_aof_aside: String,
}

impl Undecided {
    pub fn new(doubt: Doubt, files: &Files, aof: &FoundAof, config: &Config) -> Self {
        let dump = &dump_path(config);
        let rename = |path: &Path| {
            format!("mv {} {}", quote(path), quote(&files.unused_beside(path, "unused")))
        };
        let mut steps = Vec::new();
        if !aof.is_single_file {
            // The folder stays where it is, since it may be a mount point or a link to another disk.
            let aside = quote(&files.unused_beside(&aof.stem.with_file_name("aof"), "unused"));
            steps.push(format!("mkdir {aside} && mv {}.* {aside}", quote(&aof.stem)));
        }
        steps.extend(aof.single_file.as_deref().map(rename));
        let swap_file = config.dir.join(&config.vm_swap_file);
        steps.extend((aof.index.is_some() && files.exists(&swap_file)).then(|| rename(&swap_file)));
        let set_dump_aside = files.exists(dump).then(|| rename(dump));
        Self { doubt, set_dump_aside, set_aof_aside: steps.join(" && ") }
    }
}

impl fmt::Display for Undecided {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { doubt, set_aof_aside, .. } = self;
        writeln!(out, "{doubt}. Nothing has been changed.")?;
        if let Some(set_dump_aside) = &self.set_dump_aside {
            writeln!(out, "To load the AOF, run this and start with `appendonly yes`:")?;
            writeln!(out, "    {set_dump_aside}")?;
            writeln!(out, "To load the dump, run this and start again:")?;
        } else {
            writeln!(out, "To load the AOF, start with `appendonly yes`.")?;
            writeln!(out, "To start empty, run this and start again:")?;
        }
        writeln!(out, "    {set_aof_aside}")?;
        write!(out, "If the AOF is another server's, set another `dir` or `appenddirname` instead.")
    }
}

fn quote(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).expect("a path that exists has no NUL").into_owned()
}
