//! Reads the commands of an AOF.
//!
//! It is stricter than the parser for clients: anything but arrays of bulk strings and `#`
//! annotations is damage, and must not pass for a file that merely ends too soon.

use std::io::{self, BufRead, Read};

use crate::number::parse_integer;
use crate::persistence::SavedPosition;
use crate::resp::OwnedRequest;

/// Of an annotation, or a line that declares a length.
const LONGEST_LINE: u64 = 1024;
/// The rest of a bigger command is measured before it is read. A buffer that grew as it went would
/// be in RAM twice while it moved.
const UNMEASURED_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum CommandFault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file ends in the middle of a command or transaction")]
    Torn,
    #[error(
        "zeros have taken the place of a command. If the power was cut, what follows had not been \
         synced: copy the file, and cut it to this offset with `truncate --size OFFSET FILE`"
    )]
    Zeros,
    #[error("this is not a command: {0}")]
    Malformed(&'static str),
}

pub struct CommandReader<R> {
    input: R,
    offset: u64,
    start: u64,
    length: u64,
    scratch: Vec<u8>,
    /// What an annotation has said since the last command.
    pub position: Option<SavedPosition>,
}

impl<R: BufRead> CommandReader<R> {
    /// `input` starts at `offset` in a file of this `length`.
    pub fn new(input: R, offset: u64, length: u64) -> Self {
        Self { input, offset, start: offset, length, scratch: Vec::new(), position: None }
    }

    /// Where the last command or fault began. Whole annotations lie before it, since a dump's mark
    /// may count them, and a file that was cut short of that would seem to be another AOF.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// `None` at the end of the file. `before_word` is told the RAM that the command has been given
    /// so far. `open_at` gives another reader of the same file, from an offset on.
    pub fn next_command<Ahead: BufRead>(
        &mut self,
        open_at: impl Fn(u64) -> Ahead,
        mut before_word: impl FnMut(usize) -> io::Result<()>,
    ) -> Result<Option<OwnedRequest>, CommandFault> {
        loop {
            self.start = self.offset;
            match self.input.fill_buf()?.first() {
                None => return Ok(None),
                Some(b'#') => self.read_annotation()?,
                Some(_) => break,
            }
        }
        let (mut request, mut is_measured) = (OwnedRequest::default(), false);
        let count = self.read_number(b'*', 1, "expected '*' and a number of arguments")?;
        for later in (0..count).rev() {
            let length = self.read_length()?;
            if !is_measured && request.used_bytes() + length > UNMEASURED_BYTES {
                let next = self.offset + length as u64 + 2;
                let (words, bytes) =
                    CommandReader::new(open_at(next), next, self.length).measure(later);
                request.reserve(words + 1, bytes + length);
                is_measured = true;
            }
            before_word(request.heap_bytes().max(request.used_bytes() + length))?;
            request.push_from(&mut self.input, length)?;
            self.end_word(length)?;
        }
        self.position = None;
        Ok(Some(request))
    }

    /// The number and size of the next `count` words, or of those before a fault. The fault is left
    /// for the read that follows to report.
    fn measure(mut self, count: u64) -> (usize, usize) {
        let skip_word = |_| {
            let length = self.read_length().ok()?;
            io::copy(&mut (&mut self.input).take(length as u64), &mut io::sink()).ok()?;
            self.end_word(length).ok().map(|()| length)
        };
        (0..count).map_while(skip_word).fold((0, 0), |(words, bytes), it| (words + 1, bytes + it))
    }

    fn read_length(&mut self) -> Result<usize, CommandFault> {
        let length = self.read_number(b'$', 0, "expected '$' and a length")?;
        if length + 2 > self.length.saturating_sub(self.offset) {
            return Err(CommandFault::Torn);
        }
        Ok(length as usize)
    }

    /// Call once a word of this `length` has been taken from the input.
    fn end_word(&mut self, length: usize) -> Result<(), CommandFault> {
        let mut ending = [0; 2];
        self.input.read_exact(&mut ending)?;
        self.offset += length as u64 + 2;
        if ending != *b"\r\n" {
            return Err(fault_in(&ending, "an argument overruns its length"));
        }
        Ok(())
    }

    fn read_annotation(&mut self) -> Result<(), CommandFault> {
        self.read_line()?;
        // Otherwise a hole that began in it could swallow whole commands.
        if self.scratch.contains(&0) {
            return Err(CommandFault::Zeros);
        }
        self.position = SavedPosition::from_annotation(&self.scratch).or(self.position);
        Ok(())
    }

    fn read_number(&mut self, tag: u8, least: i64, why: &'static str) -> Result<u64, CommandFault> {
        if let Some(&first) = self.input.fill_buf()?.first().filter(|&&first| first != tag) {
            return Err(fault_in(&[first], why));
        }
        self.read_line()?;
        let number = self.scratch[1..].strip_suffix(b"\r\n").and_then(parse_integer);
        let number = number.filter(|&number| number >= least);
        number.map(i64::cast_unsigned).ok_or_else(|| fault_in(&self.scratch, why))
    }

    fn read_line(&mut self) -> Result<(), CommandFault> {
        self.scratch.clear();
        let count = (&mut self.input).take(LONGEST_LINE).read_until(b'\n', &mut self.scratch)?;
        self.offset += count as u64;
        match self.scratch.last() {
            Some(b'\n') => Ok(()),
            _ if count as u64 == LONGEST_LINE => Err(fault_in(&self.scratch, "a line is too long")),
            _ => Err(CommandFault::Torn),
        }
    }
}

/// For `bytes` that are not what the syntax asks for.
fn fault_in(bytes: &[u8], why: &'static str) -> CommandFault {
    if bytes.contains(&0) { CommandFault::Zeros } else { CommandFault::Malformed(why) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tear_begins_after_the_last_whole_annotation() {
        for torn in ["*1\r\n$4\r\nPI", "#TS:2"] {
            let file = format!("#TS:1\r\n{torn}");
            let mut reader = CommandReader::new(file.as_bytes(), 0, file.len() as u64);
            let outcome = reader.next_command(|_| io::empty(), |_| Ok(()));
            assert!(matches!(outcome, Err(CommandFault::Torn)));
            assert_eq!(reader.start(), 7);
        }
    }

    #[test]
    fn a_big_command_takes_less_ram_than_its_size() {
        let words = 300_000;
        let file = format!("*{words}\r\n{}", "$1\r\nk\r\n".repeat(words)).into_bytes();
        let mut reader = CommandReader::new(&file[..], 0, file.len() as u64);
        let command = reader.next_command(|offset| &file[offset as usize..], |_| Ok(()));
        let command = command.unwrap().unwrap();
        assert!(command.borrow().len() == words && command.heap_bytes() < file.len());
    }
}
