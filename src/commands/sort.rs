//! SORT and SORT_RO. Text is compared byte by byte, whatever the locale.
//!
//! The keys that BY and GET name depend on the data. They are read a batch at a time while the
//! command runs, and can leave RAM again once it has used them.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::{memchr, memmem};

use super::Needs::{Key, Read};
use super::collections::count_elements;
use super::listing::send_result;
use super::sort_order::{LongTexts, SortOrder};
use super::{
    Args, Command, CommandError, CommandResult, Context, Handler, Keyword, LONGEST_NAME_WITH_VM,
};
use crate::command_table;
use crate::number::parse_float;
use crate::resp::{OwnedRequest, Reply, Request};
use crate::store::{Db, Event, StoreError, TextView, Use};
use crate::values::long::{Contents, ElementWriter, Stub};
use crate::values::{
    End, Hash, Kind, List, ListBuilder, PartResult, Ranked, Text, Value, sort_key,
};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Sorts a list, set or sorted set, and returns or stores the result.
    "sort" "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC | DESC] [ALPHA] [STORE destination]", AtLeast(2), WRITE | DENYOOM, [Read.at(1).reads(), Key.found_by(find_destination).overwrites()] @LIST @SET @SORTEDSET @DANGEROUS, key_pattern(find_lookup) => |cx, args| sort(cx, args, true);
    /// Sorts a list, set or sorted set, and returns the result.
    "sort_ro" "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC | DESC] [ALPHA]", AtLeast(2), READONLY, [Read.at(1)] @LIST @SET @SORTEDSET @DANGEROUS, key_pattern(find_lookup) => |cx, args| sort(cx, args, false);
};

/// Copies of many byte strings, in one buffer.
type Texts = OwnedRequest;

/// Elements are taken this many at a time, and the keys that they lead to are read together.
const BATCH: usize = 64;

/// Stands for a null among the elements of a reply. It is random, so that no element equals it.
static NULL: LazyLock<[u8; 16]> = LazyLock::new(|| {
    let mut bytes = [0; _];
    getrandom::fill(&mut bytes).expect("the system has random numbers");
    bytes
});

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

    /// The key that an element leads to. `None` if there can be no such key.
    fn key_for(&self, db: &mut Db<'_>, element: &[u8]) -> PartResult<Option<Vec<u8>>> {
        let &Self::Lookup { prefix, suffix, .. } = self else { return Ok(None) };
        Ok(match Stub::of(element) {
            None => Some([prefix, element, suffix].concat()),
            Some(stub) if stub.len > db.key_bytes() => None,
            Some(stub) => {
                let (parts, mut key) = (&mut db.parts(), prefix.to_vec());
                let text = parts.text_of(stub)?;
                Text::Long(&text).for_each_block(parts, 0..stub.len, |_, it| key.extend(it))?;
                key.extend(suffix);
                Some(key)
            }
        })
    }

    /// Swaps in the values that these elements lead to, in one batch of reads. A long pattern gets
    /// a smaller batch, since each key holds a copy of it.
    fn swap_in(&self, db: &mut Db<'_>, elements: Request<'_>) {
        let &Self::Lookup { prefix, suffix, .. } = self else { return };
        let most_keys = LONGEST_NAME_WITH_VM / (prefix.len() + suffix.len() + 1);
        let keys = elements.iter().take(most_keys).map(|it| [prefix, it, suffix].concat());
        let keys = Vec::from_iter(keys);
        db.swap_in_together(keys.iter().map(Vec::as_slice));
    }

    /// Appends what an element leads to, or its stub, and returns whether that exists. A key of the
    /// wrong type counts as missing.
    fn follow(
        &self,
        db: &mut Db<'_>,
        element: &[u8],
        found: &mut Vec<u8>,
    ) -> Result<bool, StoreError> {
        if let Self::Itself = self {
            found.extend_from_slice(element);
            return Ok(true);
        }
        let (Self::Lookup { field, .. }, Some(key)) = (self, self.key_for(db, element)?) else {
            return Ok(false);
        };
        let mut look_up = || -> Result<_, StoreError> {
            if let Some(field) = field {
                db.expire_fields(&key, [*field].into_iter(), Use::Read)?;
                let now = db.field_time();
                let Some((hash, mut parts)) = db.read::<Hash>(&key)? else { return Ok(None) };
                let field = hash.get(&mut parts, field)?.filter(|it| !it.is_expired(now));
                return Ok(field.map(|it| found.extend_from_slice(&it.value)));
            }
            let Some(TextView { text, mut parts, .. }) = db.text(&key)? else { return Ok(None) };
            if let Text::Short(bytes) = text {
                found.extend_from_slice(bytes);
                return Ok(Some(()));
            }
            let mut copy = ElementWriter::default();
            text.for_each_block(&mut parts, 0..text.len(), |parts, block| copy.push(parts, block))?;
            found.extend(copy.finish(&mut parts, Contents::Element));
            Ok(Some(()))
        };
        match look_up() {
            Err(StoreError::WrongType) => Ok(false),
            outcome => Ok(outcome?.is_some()),
        }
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

    fn has_text_weights(&self) -> bool {
        self.is_alpha && !matches!(self.by, Pattern::Itself)
    }
}

fn sort(cx: &mut Context<'_>, args: &mut Args<'_>, may_store: bool) -> CommandResult {
    // What a primary or the AOF has run must run here too.
    if !cx.db.is_replaying() {
        args.check_few()?;
    }
    let (key, mut options) = (args.bytes()?, Options::parse(args, may_store)?);
    cx.db.counts_hits = true;
    let kinds = [Kind::List, Kind::Set, Kind::SortedSet];
    let source = cx.db.freeze(key, &kinds)?.unwrap_or_else(|| Value::List(List::default()).into());
    let is_set = matches!(*source, Value::Set(_));
    // A set's own order differs from one server to the next, and a stored or scripted result must not.
    let must_repeat = options.destination.is_some() || cx.effects.is_in_script;
    if is_set && must_repeat && matches!(options.by, Pattern::Nothing) {
        (options.by, options.is_alpha) = (Pattern::Itself, true);
    }
    let from = if options.is_descending { End::Back } else { End::Front };
    let result = if matches!(options.by, Pattern::Nothing) {
        let (len, from) = (size_of_source(&source), if is_set { End::Front } else { from });
        fetch(&mut cx.db, &source, ranks_of(options.window(len), len, from), from, &options)?
    } else {
        let window = sorted_window(&mut cx.db, &source, from, &options)?;
        if matches!((from, &options.gets[..]), (End::Front, [Pattern::Itself])) {
            window
        } else {
            let ranks = 0..window.len();
            fetch(&mut cx.db, &Value::List(window), ranks, from, &options)?
        }
    };
    let Some(destination) = options.destination else {
        return send_result(cx, result, Reply::array, |reply, element| {
            reply.bulk_or_null(Some(element).filter(|it| **it != *NULL))
        });
    };
    let length = result.len();
    cx.reply.count(length);
    cx.db.store_result(destination, Value::List(result), Event::list("sortstore"));
    count_elements(&mut cx.db, length);
    Ok(())
}

fn size_of_source(source: &Value) -> usize {
    match source {
        Value::List(list) => list.len(),
        Value::Set(set) => set.len(),
        Value::SortedSet(set) => set.len(),
        _ => unreachable!("nothing else is sorted"),
    }
}

/// The ranks of the places in `window`, which count from one end of `len` elements.
fn ranks_of(window: Range<usize>, len: usize, from: End) -> Range<usize> {
    if from == End::Front { window } else { len - window.end..len - window.start }
}

/// Shows `visit` copies of the elements at `ranks`, a batch at a time, with the database to use.
fn for_each_batch(
    db: &mut Db<'_>,
    source: &Value,
    (mut ranks, from): (Range<usize>, End),
    mut visit: impl FnMut(&mut Db<'_>, Request<'_>) -> CommandResult,
) -> CommandResult {
    let mut batch = Texts::default();
    while !ranks.is_empty() {
        let (parts, next) = (&mut db.parts(), from.take(&mut ranks, BATCH));
        parts.make_room();
        batch.clear(usize::MAX);
        match source {
            Value::List(list) => list.visit(parts, next, from, |element| batch.push(&element)),
            Value::Set(set) => set.visit(parts, next, from, |member| batch.push(&member)),
            Value::SortedSet(set) => {
                set.visit(parts, next, from, |(member, _)| batch.push(&member))
            }
            _ => unreachable!("nothing else is sorted"),
        }?;
        visit(db, batch.borrow())?;
    }
    Ok(())
}

/// What GET makes of each element. What does not exist is [`NULL`] in a reply, and stored as empty.
fn fetch(
    db: &mut Db<'_>,
    source: &Value,
    ranks: Range<usize>,
    from: End,
    options: &Options<'_>,
) -> Result<List, CommandError> {
    let (mut result, mut found) = (ListBuilder::default(), Vec::new());
    for_each_batch(db, source, (ranks, from), |db, elements| {
        options.gets.iter().for_each(|pattern| pattern.swap_in(db, elements));
        for element in elements.iter() {
            for pattern in &options.gets {
                found.clear();
                if !pattern.follow(db, element, &mut found)? && options.destination.is_none() {
                    found.extend(*NULL);
                }
                result.push(&mut db.parts(), &found);
            }
        }
        Ok(())
    })?;
    Ok(result.finish(&mut db.parts()))
}

/// The elements within LIMIT, ascending. Read `from` that end, equal ones keep the source's order.
fn sorted_window(
    db: &mut Db<'_>,
    source: &Value,
    from: End,
    options: &Options<'_>,
) -> Result<List, CommandError> {
    let order = match gather(db, source, from, options, LongTexts::Directly)? {
        Some(order) => order,
        None => gather(db, source, from, options, LongTexts::ByPlace)?.expect("it takes any text"),
    };
    let len = size_of_source(source);
    let (kept, mut ranks) = (ranks_of(options.window(len), len, from), 0..);
    let (mut window, parts) = (ListBuilder::default(), &mut db.parts());
    order.drain(parts, |parts, element| {
        if ranks.next().is_some_and(|rank| kept.contains(&rank)) {
            window.push(parts, element);
        }
    })?;
    Ok(window.finish(parts))
}

/// Every element with its weight. `None` if there is a text that cannot be compared in this way.
fn gather(
    db: &mut Db<'_>,
    source: &Value,
    from: End,
    options: &Options<'_>,
    compares: LongTexts,
) -> Result<Option<SortOrder>, CommandError> {
    let is_set = matches!(source, Value::Set(_));
    let mut order = Some(SortOrder::new(options.has_text_weights(), is_set, compares));
    let mut weight = Vec::new();
    for_each_batch(db, source, (0..size_of_source(source), from), |db, elements| {
        let Some(so_far) = &mut order else { return Ok(()) };
        options.by.swap_in(db, elements);
        for element in elements.iter() {
            weight.clear();
            let exists = options.by.follow(db, element, &mut weight)?;
            let rank = if options.is_alpha {
                text_rank(exists.then_some(&weight))
            } else {
                number_rank(&weight)?
            };
            if !so_far.push(&mut db.parts(), rank, &weight, element)? {
                order = None;
                break;
            }
        }
        Ok(())
    })?;
    Ok(order)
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
    Ok(sort_key(number))
}
