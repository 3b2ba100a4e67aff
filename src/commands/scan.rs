//! The cursor and options that SCAN, HSCAN, SSCAN and ZSCAN share.

use super::long_elements;
use super::{Args, CommandError, CommandResult, Context};
use crate::glob;
use crate::resp::{Mark, Reply};
use crate::store::Collection;
use crate::values::{Kind, Named};

pub(super) struct ScanOptions<'a> {
    pattern: Option<&'a [u8]>,
    pub count: usize,
    pub type_name: Option<&'a [u8]>,
    /// Whether fields come without their values, or members without their scores.
    pub names_only: bool,
}

pub(super) fn parse_cursor(args: &mut Args<'_>) -> Result<u64, CommandError> {
    let text = str::from_utf8(args.bytes()?).map_err(|_| CommandError::InvalidCursor)?;
    // Redis reads an empty cursor as 0.
    let text = if text.is_empty() { "0" } else { text };
    text.parse().or(text.parse().map(i64::cast_unsigned)).map_err(|_| CommandError::InvalidCursor)
}

impl<'a> ScanOptions<'a> {
    /// `scanned` is the type of the collection, or `None` for the keys of a database.
    pub fn parse(args: &mut Args<'a>, scanned: Option<Kind>) -> Result<Self, CommandError> {
        let mut options = Self { pattern: None, count: 10, type_name: None, names_only: false };
        while let Some(option) = args.keyword() {
            match option.as_bytes() {
                b"match" => options.pattern = Some(args.bytes()?).filter(|pattern| pattern != b"*"),
                b"count" => {
                    let count = usize::try_from(args.integer()?).ok().filter(|&count| count > 0);
                    options.count = count.ok_or(CommandError::Syntax)?;
                }
                b"type" if scanned.is_none() => options.type_name = Some(args.bytes()?),
                b"novalues" if scanned == Some(Kind::Hash) => options.names_only = true,
                b"novalues" => return Err(CommandError::NoValuesOutsideHscan),
                b"noscores" if scanned == Some(Kind::SortedSet) => options.names_only = true,
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob::matches(pattern, name))
    }
}

/// Makes a page of a scan from the `items` that have been written since `start`.
pub(super) fn end_page(reply: &mut Reply, start: Mark, items: usize, cursor: u64) {
    reply.insert_at(start, |reply| {
        reply.array(2);
        reply.bulk_integer(cursor);
        reply.array(items);
    });
}

/// The handler of HSCAN, SSCAN and ZSCAN. `write` writes an element that matches, and returns as how
/// many items.
pub(super) fn scan_collection<T: Collection + Named>(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    write: impl Fn(&mut Reply, &ScanOptions<'_>, T::Item<'_>) -> usize,
) -> CommandResult {
    let (key, cursor) = (args.bytes()?, parse_cursor(args)?);
    let (start, mut items, mut next) = (cx.reply.mark(), 0, 0);
    if let Some((all, mut parts)) = cx.db.read::<T>(key)? {
        let options = ScanOptions::parse(args, Some(T::KIND))?;
        next = all.scan(&mut parts, cursor, options.count, |parts, item| {
            let matches = |pattern| long_elements::matches(pattern, T::name_of(&item), parts);
            if options.pattern.map_or(Ok(true), matches)? {
                items += write(cx.reply, &options, item);
            }
            Ok(())
        })?;
    }
    end_page(cx.reply, start, items, next);
    Ok(())
}
