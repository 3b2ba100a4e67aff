//! COMMAND: the command table, as clients read it.

mod docs;
mod help;
mod info;
mod keys;

pub use help::HELP;

use crate::commands::{
    Args, Categories, Command, CommandError, CommandResult, CommandTable, Family, Keyword, Row,
    Spec,
};
use crate::resp::Reply;
use crate::{command_table, glob};

pub struct Context<'a> {
    pub commands: &'a CommandTable,
    pub reply: &'a mut Reply,
}

pub type Handler = fn(&mut Context<'_>, &mut Args<'_>) -> CommandResult;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Describes every command.
    "command" "", AtLeast(1), LOADING, [] @CONNECTION => info;
    /// Counts the commands.
    "command|count" "", Exactly(2), LOADING, [] @CONNECTION => count;
    /// Returns the arity, flags and key positions of some commands, or of all.
    "command|info" "[command-name ...]", AtLeast(2), LOADING, [] @CONNECTION => info;
    /// Returns the summary and arguments of some commands, or of all.
    "command|docs" "[command-name ...]", AtLeast(2), LOADING, [] @CONNECTION => docs;
    /// Returns the names of commands and subcommands.
    "command|list" "[FILTERBY <MODULE name | ACLCAT category | PATTERN pattern>]", AtLeast(2), LOADING, [] @CONNECTION => list;
    /// Picks out the keys in a command.
    "command|getkeys" "command [arg ...]", AtLeast(3), LOADING, [] @CONNECTION => |cx, args| keys::getkeys(cx, args, false);
    /// Picks out the keys in a command, and says how each is used.
    "command|getkeysandflags" "command [arg ...]", AtLeast(3), LOADING, [] @CONNECTION => |cx, args| keys::getkeys(cx, args, true);
};

/// A command or a subcommand.
struct Listed {
    name: &'static str,
    family: Family,
    /// Absent for a command that needs a subcommand.
    spec: Option<&'static Spec>,
    subcommands: Vec<Listed>,
}

impl Listed {
    fn of_row(row: Row) -> Self {
        Self { name: row.spec.name, family: row.family, spec: Some(row.spec), subcommands: vec![] }
    }

    fn categories(&self) -> Categories {
        self.spec.map_or(Categories::SLOW, |spec| Categories::of(self.family, spec))
    }

    /// The commands that have not been removed, by name.
    fn all(table: &CommandTable) -> Vec<Self> {
        let mut commands = Vec::new();
        for (name, row, subcommands) in table.commands() {
            let subcommands: Vec<_> = subcommands.map(Self::of_row).collect();
            let family = row.map(|row| row.family).or(subcommands.first().map(|sub| sub.family));
            let spec = row.map(|row| row.spec);
            commands.extend(family.map(|family| Self { name, family, spec, subcommands }));
        }
        commands.sort_by_key(|command| command.name);
        commands
    }

    fn with_subcommands(commands: &[Self]) -> impl Iterator<Item = &Self> + Clone {
        commands.iter().flat_map(|command| std::iter::once(command).chain(&command.subcommands))
    }

    /// The commands that `args` name, or all if they name none.
    fn asked<'a>(commands: &'a [Self], args: &mut Args<'_>) -> Vec<Option<&'a Self>> {
        if args.remaining() == 0 {
            return commands.iter().map(Some).collect();
        }
        let find = |name: &[u8]| {
            Self::with_subcommands(commands)
                .find(|command| name.eq_ignore_ascii_case(command.name.as_bytes()))
        };
        args.rest().map(find).collect()
    }
}

fn write_set(reply: &mut Reply, words: &[impl std::fmt::Display]) {
    reply.set(words.len());
    words.iter().for_each(|word| reply.status(word));
}

fn count(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.reply.count(cx.commands.commands().count());
    Ok(())
}

fn info(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    args.check_few()?;
    let commands = Listed::all(cx.commands);
    let reply = &mut *cx.reply;
    let asked = Listed::asked(&commands, args);
    reply.array(asked.len());
    for command in asked {
        match command {
            Some(command) => info::write(reply, command),
            None => reply.null(),
        }
    }
    Ok(())
}

fn docs(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    args.check_few()?;
    let commands = Listed::all(cx.commands);
    let asked = Listed::asked(&commands, args);
    docs::write_all(&mut *cx.reply, asked.into_iter().flatten().collect());
    Ok(())
}

fn list(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (filter, word) = if args.take("filterby") {
        (args.bytes()?, args.bytes()?)
    } else {
        (&b"pattern"[..], &b"*"[..])
    };
    args.finish()?;
    let passes: fn(&Listed, &[u8]) -> bool = match Keyword::new(filter).as_bytes() {
        b"module" => |_, _| false,
        b"aclcat" => |command, word| {
            Categories::named(word).is_some_and(|it| command.categories().contains(it))
        },
        b"pattern" => |command, word| glob::matches_ignoring_case(word, command.name.as_bytes()),
        _ => return Err(CommandError::Syntax),
    };
    let commands = Listed::all(cx.commands);
    let listed = Listed::with_subcommands(&commands).filter(|command| passes(command, word));
    let names: Vec<_> = listed.map(|command| command.name).collect();
    cx.reply.bulks(names.into_iter());
    Ok(())
}
