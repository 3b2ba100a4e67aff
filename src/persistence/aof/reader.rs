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

    /// `None` at the end of the file. `before_word` is told what the command's size will be with its
    /// next word, once the room for that has been allocated.
    pub fn next_command(
        &mut self,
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
        let mut request = OwnedRequest::default();
        for _ in 0..self.read_number(b'*', 1, "expected '*' and a number of arguments")? {
            let length = self.read_number(b'$', 0, "expected '$' and a length")? + 2;
            if length > self.length.saturating_sub(self.offset) {
                return Err(CommandFault::Torn);
            }
            request.reserve(length as usize - 2);
            before_word(request.used_bytes() + length as usize)?;
            request.push_from(&mut self.input, length as usize - 2)?;
            let mut ending = [0; 2];
            self.input.read_exact(&mut ending)?;
            self.offset += length;
            if ending != *b"\r\n" {
                return Err(fault_in(&ending, "an argument overruns its length"));
            }
        }
        self.position = None;
        Ok(Some(request))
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
            assert!(matches!(reader.next_command(|_| Ok(())), Err(CommandFault::Torn)));
            assert_eq!(reader.start(), 7);
        }
    }
}
