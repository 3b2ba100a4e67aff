//! Redis 8.10's hashes that share their field names, which are read as ordinary hashes.
//!
//! A file defines each template once, and its hashes refer to that by number. A DUMP payload has
//! the names in front of the values. Either way the names must be kept until their values come, and
//! may be more than RAM holds, so they wait in a spool.

use std::collections::HashMap;
use std::ops::Range;

use super::assembly::{PIECE_BYTES, PieceSink};
use super::build::Builder;
use super::compact::Container;
use super::error::RdbError;
use super::format::{template_names, value_type};
use super::long_strings::read_in_pieces;
use super::sink::Sink;
use super::source::{Source, StringHead};
use super::window::Window;
use crate::spool::{ByteQueue, Spool};
use crate::values::{Hash, Limits, Value};

const MALFORMED: RdbError = RdbError::Malformed("hash template");
/// Room for thousands of templates of the usual size. Later names go to disk.
const NAMES_IN_RAM_BYTES: usize = 1 << 20;

pub struct Templates {
    /// The field names of all templates, as plain strings.
    names: ByteQueue,
    /// Names that have yet to join those.
    unspooled: Vec<u8>,
    by_id: HashMap<u64, Range<usize>>,
}

impl Templates {
    /// Without a spool, all names stay in RAM.
    pub fn new(spool: Option<&Spool>) -> Self {
        let spool = spool.cloned().unwrap_or_else(|| Spool::new("Hash templates"));
        Self { names: ByteQueue::new(Some(&spool)), unspooled: Vec::new(), by_id: HashMap::new() }
    }

    /// `id, count, name…`
    pub fn define(&mut self, source: &mut impl Source) -> Result<(), RdbError> {
        let id = source.number()?;
        let names = self.keep_names(template_names::STRINGS, source)?;
        match self.by_id.insert(id, names) {
            Some(_earlier) => Err(MALFORMED),
            None => Ok(()),
        }
    }

    /// Reads the body of any of [`value_type::TEMPLATED_HASHES`].
    pub fn read_hash<'a>(
        &mut self,
        kind: u8,
        source: &mut impl Source,
        limits: &'a Limits,
        pieces: PieceSink<'a>,
    ) -> Result<Option<Value>, RdbError> {
        let mut hash = Builder::new(Value::Hash(Hash::default()), limits, pieces);
        let defined_bytes = self.names.len();
        let own_names = match kind {
            value_type::HASH_NAMES_AND_LISTPACK | value_type::HASH_NAMES_AND_VALUES => {
                Some(self.keep_names(source.number()?, source)?)
            }
            _ => None,
        };
        match kind {
            value_type::HASH_NAMES_AND_LISTPACK | value_type::HASH_TEMPLATE_LISTPACK => {
                self.join_with_listpack(own_names, source, &mut hash)?;
            }
            _ => {
                let names = own_names.map_or_else(|| self.defined(source.number()?), Ok)?;
                let mut names = self.window(names);
                while names.remaining() > 0 {
                    hash.take_next(&mut names)?;
                    hash.take_next(source)?;
                }
            }
        }
        self.names.split_off(defined_bytes);
        hash.finish()
    }

    /// The listpack has the template's number, and then the values.
    fn join_with_listpack(
        &self,
        own_names: Option<Range<usize>>,
        source: &mut impl Source,
        hash: &mut Builder<'_>,
    ) -> Result<(), RdbError> {
        let mut names: Option<Window<'_>> = None;
        Container::Listpack.read(source, &mut Vec::new(), |head, values| {
            match (&mut names, head) {
                (None, StringHead::Integer(id)) => {
                    let range =
                        own_names.clone().map_or_else(|| self.defined(id.cast_unsigned()), Ok);
                    names = Some(self.window(range?));
                    Ok(())
                }
                (Some(names), _) if names.remaining() > 0 => {
                    hash.take_next(names)?;
                    hash.take(head, values)
                }
                _ => Err(MALFORMED),
            }
        })?;
        if names.is_some_and(|names| names.remaining() == 0) { Ok(()) } else { Err(MALFORMED) }
    }

    fn defined(&self, id: u64) -> Result<Range<usize>, RdbError> {
        self.by_id.get(&id).cloned().ok_or(MALFORMED)
    }

    fn window(&self, names: Range<usize>) -> Window<'_> {
        let (length, end) = (names.len(), names.end);
        let pieces = names.step_by(PIECE_BYTES).map(move |start| {
            let mut piece = Vec::new();
            self.names.read(start..end.min(start + PIECE_BYTES), &mut piece)?;
            Ok(piece)
        });
        Window::over_pieces(length, pieces)
    }

    /// Reads names in one of the layouts of [`template_names`], and returns where they are kept.
    fn keep_names(
        &mut self,
        layout: u64,
        source: &mut impl Source,
    ) -> Result<Range<usize>, RdbError> {
        let start = self.names.len();
        match layout {
            template_names::LISTPACK => {
                let keep = |head, names: &mut Window<'_>| self.keep_name(head, names);
                Container::Listpack.read(source, &mut Vec::new(), keep)?;
            }
            template_names::STRINGS => {
                for _ in 0..source.count()? {
                    self.keep_name(source.string_head()?, source)?;
                }
            }
            _ => return Err(MALFORMED),
        }
        self.spool_above(0);
        Ok(start..self.names.len())
    }

    fn keep_name(&mut self, head: StringHead, source: &mut impl Source) -> Result<(), RdbError> {
        if let StringHead::Integer(_) = head {
            let Ok(()) = self.unspooled.put_plain_string(&source.owned_string_from(head)?);
        } else {
            let Ok(()) = self.unspooled.put_number(head.length() as u64);
        }
        self.spool_above(PIECE_BYTES);
        read_in_pieces(head, source, |piece| {
            self.unspooled.extend(piece);
            self.spool_above(PIECE_BYTES);
            Ok(())
        })
    }

    fn spool_above(&mut self, bytes: usize) {
        if self.unspooled.len() <= bytes {
            return;
        }
        if self.names.len() < NAMES_IN_RAM_BYTES {
            self.names.push_in_ram(&self.unspooled);
        } else {
            self.names.push_on_disk(&self.unspooled);
        }
        self.unspooled.clear();
    }
}
