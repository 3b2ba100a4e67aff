//! SORT and SORT_RO. Text is compared byte by byte, whatever the locale.
//!
//! The keys that BY and GET name depend on the data, so they cannot be loaded beforehand.

use std::cmp::Ordering;
use std::ops::Range;

use either::Either;
use memchr::{memchr, memmem};

use super::Needs::{Key, Read};
use super::collections::count_elements;
use super::{Args, Command, CommandError, CommandResult, Context, Handler, Keyword};
use crate::command_table;
use crate::number::parse_float;
use crate::resp::{OwnedRequest, Request};
use crate::store::{Db, Event, StoreError};
use crate::values::{Element, Hash, Kind, List, Resident, Value};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Sorts a list, set or sorted set, and returns or stores the result.
    "sort" "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC | DESC] [ALPHA] [STORE destination]", AtLeast(2), WRITE | DENYOOM, [Read.at(1).reads(), Key.found_by(find_destination).overwrites()] @LIST @SET @SORTEDSET @DANGEROUS, key_pattern(find_lookup) => |cx, args| sort(cx, args, true);
    /// Sorts a list, set or sorted set, and returns the result.
    "sort_ro" "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC | DESC] [ALPHA]", AtLeast(2), READONLY, [Read.at(1)] @LIST @SET @SORTEDSET @DANGEROUS, key_pattern(find_lookup) => |cx, args| sort(cx, args, false);
};

/// Copies of many byte strings, in one buffer.
type Texts = OwnedRequest;

/// Each option that has one argument, with the index of that argument.
fn options_with_argument(request: Request<'_>) -> impl Iterator<Item = (Keyword, usize)> {
    let mut index = 2;
    std::iter::from_fn(move || {
        while index + 1 < request.len() {
            let option = Keyword::new(request.get(index)?);
            index += 1;
            match option.as_bytes() {
                b"limit" => index += 2,
                b"by" | b"get" | b"store" => {
                    index += 1;
                    return Some((option, index - 1));
                }
                _ => {}
            }
        }
        None
    })
}

fn find_destination(request: Request<'_>) -> Range<usize> {
    let stores = options_with_argument(request).filter(|(option, _)| option.as_bytes() == b"store");
    stores.last().map_or(0..0, |(_, index)| index..index + 1)
}

/// The index of the first BY or GET pattern that leads to other keys.
fn find_lookup(request: Request<'_>) -> Option<usize> {
    let patterns = options_with_argument(request).filter(|(it, _)| it.as_bytes() != b"store");
    let is_lookup = |word| matches!(Pattern::parse(word), Pattern::Lookup { .. });
    patterns.map(|(_, index)| index).find(|&index| request.get(index).is_some_and(is_lookup))
}

/// How BY or GET leads from an element to a value.
enum Pattern<'a> {
    /// `#`
    Itself,
    /// `prefix*suffix` names a string, and `prefix*suffix->field` a field of a hash.
    Lookup { prefix: &'a [u8], suffix: &'a [u8], field: Option<&'a [u8]> },
    /// Anything else.
    Nothing,
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a [u8]) -> Self {
        let Some(star) = memchr(b'*', text) else {
            return if text == b"#" { Self::Itself } else { Self::Nothing };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        match memmem::find(rest, b"->").filter(|arrow| arrow + 2 < rest.len()) {
            Some(at) => Self::Lookup { prefix, suffix: &rest[..at], field: rest.get(at + 2..) },
            None => Self::Lookup { prefix, suffix: rest, field: None },
        }
    }

    /// `key` is scratch space. A key of the wrong type counts as missing.
    fn follow<'v>(
        &self,
        db: &'v mut Db<'_>,
        element: &'v [u8],
        key: &mut Vec<u8>,
    ) -> Result<Option<Element<'v>>, StoreError> {
        let &Self::Lookup { prefix, suffix, field } = self else {
            return Ok(matches!(self, Self::Itself).then(|| element.into()));
        };
        key.clear();
        [prefix, element, suffix].iter().for_each(|part| key.extend_from_slice(part));
        let found = match field {
            Some(field) => db.read::<Hash>(key).map(|hash| hash?.get(field)),
            None => db.string(key).map(|text| text.map(Element::from)),
        };
        if matches!(found, Err(StoreError::WrongType)) { Ok(None) } else { found }
    }
}

struct Options<'a> {
    /// `Pattern::Nothing` leaves the elements in the order they have.
    by: Pattern<'a>,
    gets: Vec<Pattern<'a>>,
    offset: usize,
    count: usize,
    is_descending: bool,
    is_alpha: bool,
    destination: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    fn parse(args: &mut Args<'a>, may_store: bool) -> Result<Self, CommandError> {
        let mut options = Self {
            by: Pattern::Itself,
            gets: Vec::new(),
            offset: 0,
            count: usize::MAX,
            is_descending: false,
            is_alpha: false,
            destination: None,
        };
        while let Some(option) = args.keyword() {
            match option.as_bytes() {
                b"asc" => options.is_descending = false,
                b"desc" => options.is_descending = true,
                b"alpha" => options.is_alpha = true,
                b"limit" if args.remaining() >= 2 => {
                    options.offset = usize::try_from(args.integer()?).unwrap_or(0);
                    options.count = usize::try_from(args.integer()?).unwrap_or(usize::MAX);
                }
                b"by" => {
                    options.by = match (options.by, Pattern::parse(args.bytes()?)) {
                        (Pattern::Nothing, _) | (_, Pattern::Itself) => Pattern::Nothing,
                        (_, pattern) => pattern,
                    };
                }
                b"get" => options.gets.push(Pattern::parse(args.bytes()?)),
                b"store" if may_store => options.destination = Some(args.bytes()?),
                _ => return Err(CommandError::Syntax),
            }
        }
        if options.gets.is_empty() {
            options.gets.push(Pattern::Itself);
        }
        Ok(options)
    }

    /// The places that LIMIT keeps among `len`.
    fn window(&self, len: usize) -> Range<usize> {
        self.offset.min(len)..self.offset.saturating_add(self.count).min(len)
    }

    /// The elements of a list or sorted set that matter: only LIMIT's, if there is no sorting.
    fn copy_ordered<'e, Elements: DoubleEndedIterator<Item = Element<'e>>>(
        &self,
        len: usize,
        range: impl FnOnce(Range<usize>) -> Elements,
    ) -> Texts {
        let window = self.window(len);
        match self.by {
            Pattern::Nothing if self.is_descending => {
                range(len - window.end..len - window.start).rev().collect()
            }
            Pattern::Nothing => range(window).collect(),
            _ => range(0..len).collect(),
        }
    }
}

fn sort(cx: &mut Context<'_>, args: &mut Args<'_>, may_store: bool) -> CommandResult {
    let (key, mut options) = (args.bytes()?, Options::parse(args, may_store)?);
    cx.db.counts_hits = true;
    let kinds = [Kind::List, Kind::Set, Kind::SortedSet];
    let source = cx.db.read_many([key].into_iter(), &kinds)?.pop().flatten();
    let is_set = matches!(source, Some(Resident::Collection(Value::Set(_))));
    // A set's own order differs from one server to the next, and a stored or scripted result must not.
    let must_repeat = options.destination.is_some() || cx.effects.is_in_script;
    if is_set && must_repeat && matches!(options.by, Pattern::Nothing) {
        (options.by, options.is_alpha) = (Pattern::Itself, true);
    }
    let elements = copy_elements(source, &options);
    let elements = elements.borrow();
    let order = if matches!(options.by, Pattern::Nothing) {
        Either::Left(0..elements.len())
    } else {
        Either::Right(sorted_indexes(&mut cx.db, elements, &options, is_set)?)
    };

    let (length, limits) = (order.len() * options.gets.len(), cx.db.limits());
    let (mut stored, mut scratch) = (List::default(), Vec::new());
    match options.destination {
        Some(_) => cx.reply.count(length),
        None => cx.reply.array(length),
    }
    for element in order.filter_map(|index| elements.get(index)) {
        for pattern in &options.gets {
            let value = pattern.follow(&mut cx.db, element, &mut scratch)?;
            match options.destination {
                Some(_) => stored.push_back(value.as_deref().unwrap_or_default(), &limits),
                None => cx.reply.bulk_or_null(value),
            }
        }
    }
    if let Some(destination) = options.destination {
        let length = stored.len();
        cx.db.store_result(destination, Value::List(stored), Event::list("sortstore"));
        count_elements(cx, length);
    }
    Ok(())
}

/// A copy, because looking other keys up can move the source.
fn copy_elements(source: Option<Resident<'_>>, options: &Options<'_>) -> Texts {
    let Some(Resident::Collection(source)) = source else { return Texts::default() };
    match source {
        Value::List(list) => options.copy_ordered(list.len(), |indexes| list.range(indexes)),
        Value::SortedSet(set) => {
            options.copy_ordered(set.len(), |ranks| set.range(ranks).map(|(member, _)| member))
        }
        Value::Set(set) if matches!(options.by, Pattern::Nothing) => {
            set.iter().skip(options.offset).take(options.count).collect()
        }
        Value::Set(set) => set.iter().collect(),
        Value::String(_) | Value::Hash(_) | Value::Stream(_) => Texts::default(),
    }
}

/// An element's index, and a number that settles most comparisons without looking at any text.
#[derive(Clone, Copy)]
struct Ranked {
    rank: u64,
    index: usize,
}

/// The indexes of the elements within LIMIT, in order.
fn sorted_indexes(
    db: &mut Db<'_>,
    elements: Request<'_>,
    options: &Options<'_>,
    is_set: bool,
) -> Result<impl ExactSizeIterator<Item = usize> + use<>, CommandError> {
    let has_text_weights = options.is_alpha && !matches!(options.by, Pattern::Itself);
    let (mut weights, mut scratch) = (Texts::default(), Vec::new());
    let mut rows = Vec::with_capacity(elements.len());
    for (index, element) in elements.iter().enumerate() {
        let weight = options.by.follow(db, element, &mut scratch)?;
        let text = weight.as_deref().unwrap_or_default();
        let rank = if options.is_alpha { text_rank(weight.as_deref()) } else { number_rank(text)? };
        if has_text_weights {
            weights.push(text);
        }
        rows.push(Ranked { rank, index });
    }

    let weights = weights.borrow();
    let compare = |one: &Ranked, other: &Ranked| {
        let by = |texts: Request<'_>| texts.get(one.index).cmp(&texts.get(other.index));
        let order = one.rank.cmp(&other.rank).then_with(|| match (has_text_weights, is_set) {
            (false, _) => by(elements),
            (true, true) => by(weights).then_with(|| by(elements)),
            (true, false) => by(weights),
        });
        let order = if options.is_descending { order.reverse() } else { order };
        // Equal elements are interchangeable, and sort faster for being left equal.
        if has_text_weights { order.then(one.index.cmp(&other.index)) } else { order }
    };
    let window = options.window(rows.len());
    sort_window(&mut rows, window.clone(), compare);
    Ok(window.map(move |place| rows[place].index))
}

/// Puts into `window` what a full sort would put there.
fn sort_window<T>(rows: &mut [T], window: Range<usize>, compare: impl Fn(&T, &T) -> Ordering) {
    if window.is_empty() {
        return;
    }
    if window.end < rows.len() {
        rows.select_nth_unstable_by(window.end, &compare);
    }
    if window.start > 0 {
        rows[..window.end].select_nth_unstable_by(window.start, &compare);
    }
    rows[window].sort_unstable_by(compare);
}

/// The first seven bytes. A missing weight comes before an empty one.
fn text_rank(text: Option<&[u8]>) -> u64 {
    let mut bytes = [0, 0, 0, 0, 0, 0, 0, u8::from(text.is_some())];
    bytes[..7].iter_mut().zip(text.unwrap_or_default()).for_each(|(slot, &byte)| *slot = byte);
    u64::from_be_bytes(bytes)
}

/// A number's bits, arranged to compare as the number does. No text at all counts as zero.
fn number_rank(text: &[u8]) -> Result<u64, CommandError> {
    let number = if text.is_empty() { Some(0.0) } else { parse_float(text.trim_ascii_start()) };
    let number = number.ok_or(CommandError::SortWeightNotFloat)?;
    Ok(if number < 0.0 { !number.to_bits() } else { number.to_bits() | 1 << 63 })
}
