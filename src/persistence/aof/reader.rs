//! Reads the commands of an AOF.
//!
//! It is stricter than the parser for clients: anything but arrays of bulk strings and `#`
//! annotations is damage, and must not pass for a file that merely ends too soon.

use std::io::{self, BufRead, Read, Write};

use crate::number::parse_integer;
use crate::persistence::SavedPosition;
use crate::resp::{BatchSize, BatchWriter, OwnedRequest};

/// Of an annotation, or a line that declares a length.
const LONGEST_LINE: u64 = 1024;
/// A bigger command is only measured, since values must make way for it before it is read.
const LARGEST_KEPT_BYTES: usize = 2 << 20;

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

pub enum ReadCommand {
    Kept(OwnedRequest),
    /// It is whole, and [`CommandReader::copy_command`] can read it from the same offset.
    Measured(BatchSize),
}

impl ReadCommand {
    pub fn is(&self, name: &[u8]) -> bool {
        matches!(self, Self::Kept(request) if request.borrow().name().eq_ignore_ascii_case(name))
    }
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

    /// Where the next command or annotation begins.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Another reader that goes on from here. `input` stands at [`Self::offset`].
    pub fn fork<Other: BufRead>(&self, input: Other) -> CommandReader<io::Take<Other>> {
        CommandReader::new(input.take(self.length - self.offset), self.offset, self.length)
    }

    /// `None` at the end of the file.
    pub fn next_command(&mut self) -> Result<Option<ReadCommand>, CommandFault> {
        loop {
            self.start = self.offset;
            match self.input.fill_buf()?.first() {
                None => return Ok(None),
                Some(b'#') => self.read_annotation()?,
                Some(_) => break,
            }
        }
        let mut request = OwnedRequest::default();
        let mut size = BatchSize { requests: 1, ..BatchSize::default() };
        for _ in 0..self.read_count()? {
            let length = self.read_length()?;
            size.add_word(length);
            if size.bytes() <= LARGEST_KEPT_BYTES {
                request.push_from(&mut self.input, length)?;
            } else {
                self.copy_word(length, &mut io::sink())?;
            }
            self.end_word(length)?;
        }
        self.position = None;
        let is_kept = size.bytes() <= LARGEST_KEPT_BYTES;
        Ok(Some(if is_kept { ReadCommand::Kept(request) } else { ReadCommand::Measured(size) }))
    }

    pub fn copy_command(&mut self, batch: &mut BatchWriter<'_>) -> Result<(), CommandFault> {
        for _ in 0..self.read_count()? {
            let length = self.read_length()?;
            self.copy_word(length, batch)?;
            batch.end_word()?;
            self.end_word(length)?;
        }
        Ok(batch.end_request()?)
    }

    /// Reads on to the end of the open transaction, keeping nothing.
    pub fn skip_to_exec(&mut self) -> Result<(), CommandFault> {
        while !self.next_command()?.ok_or(CommandFault::Torn)?.is(b"exec") {}
        Ok(())
    }

    fn copy_word(&mut self, length: usize, out: &mut impl Write) -> io::Result<()> {
        io::copy(&mut (&mut self.input).take(length as u64), out).map(drop)
    }

    fn read_count(&mut self) -> Result<u64, CommandFault> {
        self.read_number(b'*', 1, "expected '*' and a number of arguments")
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
    use crate::resp::Batch;

    #[test]
    fn a_tear_begins_after_the_last_whole_annotation() {
        for torn in ["*1\r\n$4\r\nPI", "#TS:2"] {
            let file = format!("#TS:1\r\n{torn}");
            let mut reader = CommandReader::new(file.as_bytes(), 0, file.len() as u64);
            let outcome = reader.next_command();
            assert!(matches!(outcome, Err(CommandFault::Torn)));
            assert_eq!(reader.start(), 7);
        }
    }

    #[test]
    fn a_big_command_is_measured_and_then_read_into_less_than_its_size() {
        let words = 400_000;
        let file = format!("*{words}\r\n{}", "$1\r\nk\r\n".repeat(words)).into_bytes();
        let reader = || CommandReader::new(&file[..], 0, file.len() as u64);
        let Ok(Some(ReadCommand::Measured(size))) = reader().next_command() else { panic!() };
        assert!(size.bytes() < file.len());
        let batch = Batch::read(size, None, |batch| reader().copy_command(batch)).unwrap();
        let requests = Vec::from_iter(batch.requests().map(|it| Vec::from_iter(it.iter())));
        assert!(requests == [vec![b"k"; words]]);
    }
}
