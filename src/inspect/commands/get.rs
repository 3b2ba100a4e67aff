//! `get`: one key's value.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};

use serde::Serialize;

use crate::inspect::cli::Source;
use crate::inspect::error::{Error, Result};
use crate::inspect::fault::Fault;
use crate::inspect::image::Image;
use crate::inspect::output::{self, Key, caveats};
use crate::inspect::survey::{Survey, Witness, as_of, cut_short, read_current};
use crate::number::FloatText;
use crate::swapfile::Record;
use crate::values::parts::whole;
use crate::values::{End, Parts, Ranked, Text, Value};
use crate::vm::payload;
use crate::{rdb, words};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    source: Source,
    /// The key's bytes, or the key in double quotes as `list` shows it
    key: OsString,
    /// The database, if the key is in several
    #[arg(short = 'n', long)]
    db: Option<usize>,
    /// Print a payload for RESTORE, as DUMP would
    #[arg(long, conflicts_with = "json")]
    dump: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Shown {
    Text(Key),
    Elements(Vec<Key>),
    Pairs(Vec<[Key; 2]>),
    /// For each of a stream's entries, its ID and then names and values in turn.
    Entries(Vec<Vec<Key>>),
}

impl From<&Value> for Shown {
    fn from(value: &Value) -> Self {
        let text = |bytes: &[u8]| Key(bytes.into());
        match value {
            Value::List(list) => Self::Elements(shown(list, |element| text(&element))),
            Value::Set(set) => Self::Elements(shown(set, |member| text(&member))),
            Value::Hash(hash) => {
                Self::Pairs(shown(hash, |field| [text(&field.name), text(&field.value)]))
            }
            Value::SortedSet(set) => Self::Pairs(shown(set, |(member, score)| {
                [text(&member), text(FloatText::new(score).as_bytes())]
            })),
            Value::Stream(stream) => Self::Entries(shown(&**stream, |entry| {
                let fields = entry.fields().flat_map(|(name, value)| [text(&name), text(&value)]);
                [text(entry.id.text().as_ref())].into_iter().chain(fields).collect()
            })),
            Value::String(bytes) => Self::Text(text(bytes)),
            Value::LongString(string) => Self::Text(text(&whole(
                Text::Long(string).gather(&mut Parts::none(), 0..string.len()),
            ))),
        }
    }
}

fn shown<V: Ranked, T>(value: &V, show: impl Fn(V::Item<'_>) -> T) -> Vec<T> {
    let mut all = Vec::with_capacity(value.size());
    whole(
        value.visit(&mut Parts::none(), 0..value.size(), End::Front, |item| all.push(show(item))),
    );
    all
}

impl Shown {
    fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Text(text) => out.write_all(&text.0),
            Self::Elements(all) => all.iter().try_for_each(|element| writeln!(out, "{element}")),
            Self::Pairs(all) => all.iter().try_for_each(|[a, b]| writeln!(out, "{a} {b}")),
            Self::Entries(all) => all.iter().try_for_each(|words| {
                writeln!(out, "{}", words.iter().map(Key::to_string).collect::<Vec<_>>().join(" "))
            }),
        }
    }
}

pub fn run(options: &Options, json: bool, out: &mut dyn Write) -> Result<()> {
    let key = unquote(options.key.as_encoded_bytes());
    let (db, value, notes) = fetch(options, &key)?;
    // These come first, since a string need not end its line.
    caveats(out, &notes)?;
    if options.dump {
        out.write_all(&rdb::dump_whole(&value))?;
    } else if json {
        let (kind, shown) = (value.kind().name(), Shown::from(&value));
        output::json(
            out,
            &serde_json::json!({ "db": db, "key": key, "type": kind, "value": shown }),
        )?;
    } else {
        Shown::from(&value).print(out)?;
    }
    Ok(())
}

fn unquote(argument: &[u8]) -> Key {
    match words::split(argument).as_deref() {
        Ok([key]) if argument.starts_with(b"\"") => Key(key[..].into()),
        _ => Key(argument.into()),
    }
}

/// The key's database and value, and the caveats.
fn fetch(options: &Options, key: &Key) -> Result<(usize, Value, Vec<String>)> {
    let (image, witness) = options.source.open(Some(key))?;
    let mut remote = match witness {
        Some(Witness::Checkpoint(checkpoint)) => {
            let database = only_database(options, key, checkpoint.databases())?;
            let database = database.ok_or_else(|| Error::NotInCheckpoint(key.clone()))?;
            return Ok((database, checkpoint.value(database, &image)?, vec![as_of(&checkpoint)]));
        }
        Some(Witness::Server(remote)) => remote,
        None => return fetch_newest(options, key, &image),
    };
    let extents = remote.extents(&image, Some(key))?;
    let database = only_database(options, key, extents.iter().map(|live| live.database))?;
    let Some(live) = extents.iter().find(|live| Some(live.database) == database) else {
        let exists = remote.databases(&image).ok().and_then(|mut databases| {
            databases.retain(|&database| options.db.is_none_or(|db| db == database));
            remote.has_key(&databases, key)
        });
        return Err(Error::NoRecord { key: key.clone(), exists });
    };
    let value = match live.part {
        Some(_) => remote.value(live.database, key)?.map(Ok),
        None => read_current(&image, &mut remote, live, decode)?.map(|(_, value)| value),
    };
    let value = value.ok_or_else(|| Error::NoRecord { key: key.clone(), exists: None })?;
    let value = value.map_err(|fault| Error::Damaged { key: key.clone(), fault })?;
    Ok((live.database, value, Vec::from_iter(cut_short(&image))))
}

fn fetch_newest(
    options: &Options,
    key: &Key,
    image: &Image,
) -> Result<(usize, Value, Vec<String>)> {
    let survey = Survey::take(image, None, Some(key))?;
    let database = only_database(options, key, survey.items.iter().map(|item| item.database))?;
    let item = survey.items.iter().find(|item| Some(item.database) == database);
    let item = item.ok_or_else(|| Error::NoRecord { key: key.clone(), exists: None })?;
    let mut reader = image.reader();
    let record = Record::parse(reader.contents(&item.runs)?).map_err(Fault::from);
    if !record.as_ref().is_ok_and(|record| *record.label.key == *key.0) {
        image.ensure_unchanged()?;
    }
    let record = record.map_err(|fault| item.contents.clone().err().unwrap_or(fault));
    let value = record.and_then(|record| decode(&record));
    let value = value.map_err(|fault| Error::Damaged { key: key.clone(), fault })?;
    Ok((item.database, value, survey.caveats))
}

fn decode(record: &Record<'_>) -> std::result::Result<Value, Fault> {
    Ok(payload::decode(record)?)
}

/// The one database that is wanted, among those that have the key.
fn only_database(
    options: &Options,
    key: &Key,
    databases: impl Iterator<Item = usize>,
) -> Result<Option<usize>> {
    let wanted = databases.filter(|&database| options.db.is_none_or(|db| db == database));
    let databases = Vec::from_iter(BTreeSet::from_iter(wanted));
    if databases.len() > 1 {
        return Err(Error::Ambiguous { key: key.clone(), databases });
    }
    Ok(databases.first().copied())
}
