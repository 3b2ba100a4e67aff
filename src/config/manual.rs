//! The reference in `docs/configuration.md`, generated from the table of directives.

use super::Config;
use super::Directive;
use super::compatibility::{REFUSED, WITH_WARNING, WITHOUT_EFFECT};
use super::directive::Access;
use super::line::spell_arguments;
use super::settings::SETTINGS;

/// Every directive, as Markdown sections.
pub fn reference() -> String {
    let settings = settings_table();
    let without_effect = grouped_table(WITHOUT_EFFECT, names);
    let with_off = |it: &Directive| format!("{} ({})", names(it), it.slot.manual().0);
    let with_warning = grouped_table(WITH_WARNING, with_off);
    let refused = grouped_table(REFUSED, with_off);
    format!(
        "## Directives\n\n\
         | Directive | Value | Default | CONFIG SET | Meaning |\n|---|---|---|---|---|\n{settings}\n\
         ## Accepted with no effect\n\n\
         These are checked, and CONFIG GET, SET and REWRITE handle them, but they change nothing.\n\n\
         | Why | Directives |\n|---|---|\n{without_effect}\n\
         ## Accepted with a warning\n\n\
         These ask for something that pagedis lacks. With any value but those in brackets, a file \
         loads\nand the log warns, while CONFIG SET fails.\n\n\
         | What happens instead | Directives |\n|---|---|\n{with_warning}\n\
         ## Refused\n\n\
         Ignoring these would serve other data, so any value but those in brackets is an error.\n\n\
         | Asks for | Directives |\n|---|---|\n{refused}"
    )
}

fn names(directive: &Directive) -> String {
    directive.names().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ")
}

fn settings_table() -> String {
    let defaults = Config::default();
    let row = |directive: &Directive| {
        let (value, meaning) = directive.slot.manual();
        let lines = directive.slot.lines(&defaults);
        let default: Vec<_> = lines.iter().map(|it| format!("`{}`", spell_arguments(it))).collect();
        let settable = match directive.access {
            Access::StartUp => "no",
            Access::Mutable => "yes",
            Access::Protected => "protected",
        };
        let (names, default) = (names(directive), default.join(", "));
        format!("| {names} | {value} | {default} | {settable} | {meaning} |\n")
    };
    SETTINGS.iter().map(row).collect()
}

/// One row for each run of directives that have the same explanation.
fn grouped_table(directives: &[Directive], entry: impl Fn(&Directive) -> String) -> String {
    let explanation = |directive: &Directive| directive.slot.manual().1;
    let row = |group: &[Directive]| {
        let entries: Vec<_> = group.iter().map(&entry).collect();
        format!("| {} | {} |\n", explanation(&group[0]), entries.join(", "))
    };
    directives.chunk_by(|a, b| explanation(a) == explanation(b)).map(row).collect()
}
