//! Reads a command's arguments from left to right, with Redis's errors.

use std::time::Duration;

use super::{CommandError, CommandResult};
use crate::number::{parse_float, parse_integer};
use crate::resp::Request;

/// For the commands that keep something for each argument, and take no data.
pub const MOST_OPTIONS: usize = 64 << 10;
/// The arguments of such a command together. It may copy them a few times, within the slack.
pub const OPTIONS_BYTES: usize = 4 << 20;

/// An option in lower case, to `match` on. One too long to be any option is empty.
pub struct Keyword {
    bytes: [u8; 24],
    length: usize,
}

impl Keyword {
    #[inline]
    pub fn new(word: &[u8]) -> Self {
        let mut keyword = Self { bytes: [0; 24], length: 0 };
        if let Some(room) = keyword.bytes.get_mut(..word.len()) {
            room.copy_from_slice(word);
            room.make_ascii_lowercase();
            keyword.length = word.len();
        }
        keyword
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

#[derive(Clone)]
pub struct Args<'a> {
    /// The name in the command's row, whatever the client called it.
    name: &'static str,
    left: Request<'a>,
    /// How many arguments followed the last one that was read as an option.
    left_after_option: Option<usize>,
}

impl<'a> Args<'a> {
    /// `arguments` starts after the command's name and subcommand.
    #[inline]
    pub fn new(name: &'static str, arguments: Request<'a>) -> Self {
        Self { name, left: arguments, left_after_option: None }
    }

    pub fn command_name(&self) -> &'static str {
        self.name
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.left.len()
    }

    /// All that is left, without taking it.
    #[inline]
    pub fn unread(&self) -> Request<'a> {
        self.left
    }

    #[inline]
    pub fn peek(&self) -> Option<&'a [u8]> {
        self.left.get(0)
    }

    #[inline]
    pub fn optional(&mut self) -> Option<&'a [u8]> {
        self.peek().inspect(|_| self.left = self.left.skip(1))
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], CommandError> {
        // `ok_or` would make and drop an error for every argument that is there.
        let Some(word) = self.optional() else { return Err(CommandError::Syntax) };
        Ok(word)
    }

    #[inline]
    pub fn integer(&mut self) -> Result<i64, CommandError> {
        parse_integer(self.bytes()?).ok_or(CommandError::NotInteger)
    }

    #[inline]
    pub fn float(&mut self) -> Result<f64, CommandError> {
        parse_float(self.bytes()?).ok_or(CommandError::NotFloat)
    }

    /// An integer whose sign gives a direction or a mode, so that its opposite must exist.
    pub fn negatable(&mut self) -> Result<i64, CommandError> {
        Some(self.integer()?).filter(|&number| number != i64::MIN).ok_or(CommandError::NotNegatable)
    }

    /// A count. Anything else, a word that is no integer included, gives `error`.
    #[inline]
    pub fn at_least(&mut self, least: usize, error: CommandError) -> Result<usize, CommandError> {
        let count = parse_integer(self.bytes()?).and_then(|count| usize::try_from(count).ok());
        count.filter(|&count| count >= least).ok_or(error)
    }

    /// The value of `option`: the most there may be of something, where 0 means no limit.
    pub fn limit(&mut self, option: &'static str) -> Result<usize, CommandError> {
        let limit = self.at_least(0, CommandError::LimitNegative(option))?;
        Ok(if limit == 0 { usize::MAX } else { limit })
    }

    pub fn timeout_in_millis(&mut self) -> Result<Duration, CommandError> {
        let millis = parse_integer(self.bytes()?)
            .ok_or(CommandError::InvalidMillis("not an integer or out of range"))?;
        let millis = millis.try_into().map_err(|_| CommandError::InvalidMillis("negative"))?;
        Ok(Duration::from_millis(millis))
    }

    /// Takes the next `count` arguments, if there are that many.
    pub fn several(&mut self, count: usize) -> Option<Request<'a>> {
        self.left.first(count).inspect(|_| self.left = self.left.skip(count))
    }

    /// A database's number, which may be out of range.
    pub fn database(&mut self) -> Result<usize, CommandError> {
        let number = i32::try_from(self.integer()?).map_err(|_| CommandError::NotInt32)?;
        Ok(usize::try_from(number).unwrap_or(usize::MAX))
    }

    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword> {
        let word = self.optional()?;
        self.left_after_option = Some(self.remaining());
        Some(Keyword::new(word))
    }

    /// Adds to a syntax error the option that `request` was being read at. It is for a command from
    /// a primary or the AOF, which the operator cannot look at.
    #[cold]
    pub fn name_unknown_option(&self, request: Request<'_>, error: CommandError) -> CommandError {
        let was_read = self.left_after_option == Some(self.remaining());
        let word = request.get(request.len() - self.remaining() - usize::from(was_read));
        match (&error, word) {
            (CommandError::Syntax, Some(word)) => {
                CommandError::UnknownReplayedOption(CommandError::quote(word))
            }
            _ => error,
        }
    }

    /// Takes the next argument if it is this word, in any case.
    #[inline]
    pub fn take(&mut self, word: &str) -> bool {
        self.peek().is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()))
            && self.optional().is_some()
    }

    /// Takes all that is left.
    #[inline]
    pub fn rest(
        &mut self,
    ) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone + use<'a> {
        let rest = self.left;
        self.left = rest.skip(rest.len());
        rest.iter()
    }

    /// Takes all that is left, two at a time.
    #[inline]
    pub fn pairs(
        &mut self,
    ) -> Result<impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone + use<'a>, CommandError>
    {
        if !self.remaining().is_multiple_of(2) {
            return Err(self.wrong_arity());
        }
        let rest = self.rest();
        Ok(rest.clone().step_by(2).zip(rest.skip(1).step_by(2)))
    }

    /// Fails if any argument is left.
    #[inline]
    pub fn finish(&self) -> CommandResult {
        if self.left.is_empty() { Ok(()) } else { Err(CommandError::Syntax) }
    }

    /// Fails if more than [`MOST_OPTIONS`] arguments are left.
    pub fn check_count(&self) -> CommandResult {
        if self.remaining() <= MOST_OPTIONS { Ok(()) } else { Err(CommandError::TooManyOptions) }
    }

    /// The same, or if they have more than [`OPTIONS_BYTES`].
    pub fn check_few(&self) -> CommandResult {
        self.check_count()?;
        let bytes: usize = self.left.iter().map(<[u8]>::len).sum();
        if bytes <= OPTIONS_BYTES { Ok(()) } else { Err(CommandError::OptionsTooLong) }
    }

    pub fn wrong_arity(&self) -> CommandError {
        CommandError::WrongArity(self.name)
    }
}
