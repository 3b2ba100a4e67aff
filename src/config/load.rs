//! Building a [`Config`] from a file, the files it includes, and the command line.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::iter::Peekable;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::error::{Cause, LoadError, Mistake, Place, ValueError};
use super::line::{Line, split_lines};
use super::settings::IMPLIED_MAXMEMORY;
use super::syntax::{Shape, to_path};
use super::{Config, Word, directives, find_directive};
use crate::glob;
use crate::words::split;

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_INCLUDE_DEPTH: usize = 16;
/// Depth alone would let a few files that each include the next many times run for ever.
const MAX_INCLUDES: usize = 1000;
/// More than this means that the file is no configuration at all.
const MAX_MISTAKES: usize = 100;

impl Config {
    /// Reads `file` (`-` is standard input), then `overrides`: the `--directive value ...` words
    /// of the command line.
    pub fn load(file: Option<&Path>, overrides: &[OsString]) -> Result<Self, LoadError> {
        let unreadable = |path: &Path, error| {
            let cause = Cause::Unreadable(path.into(), error);
            LoadError(vec![Mistake { place: Place::CommandLine, cause }])
        };
        let here = std::env::current_dir().map_err(|error| unreadable(Path::new("."), error))?;
        let mut loader = Loader::new(here);
        match file {
            None => {}
            Some(path) if path == Path::new("-") => {
                let text = read_limited(io::stdin()).map_err(|error| unreadable(path, error))?;
                loader.read_text(Path::new("standard input"), &text);
            }
            Some(path) => {
                let text = read_file(path).map_err(|error| unreadable(path, error))?;
                loader.config.file = Some(loader.config.started_in.join(path));
                loader.read_text(path, &text);
            }
        }
        loader.read_overrides(overrides);
        loader.finish()
    }
}

pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    read_limited(File::open(path)?)
}

fn read_limited(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is over {}mb", MAX_FILE_BYTES >> 20)));
    }
    Ok(text)
}

pub fn is_include(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"include")
}

pub struct Loader {
    config: Config,
    mistakes: Vec<Mistake>,
    seen: HashSet<&'static str>,
    /// The included files now being read, outermost first.
    including: Vec<PathBuf>,
    include_count: usize,
    /// The latest line to change the swap file's size, which is blamed if that is too large.
    swap_size_place: Place,
}

impl Loader {
    pub fn new(started_in: PathBuf) -> Self {
        Self {
            config: Config { dir: started_in.clone(), started_in, ..Config::default() },
            mistakes: Vec::new(),
            seen: HashSet::new(),
            including: Vec::new(),
            include_count: 0,
            swap_size_place: Place::CommandLine,
        }
    }

    pub fn read_text(&mut self, file: &Path, text: &[u8]) {
        for (text, number) in split_lines(text).zip(1..) {
            if self.has_given_up() {
                return;
            }
            let place = || Place::Line { file: file.into(), number };
            match Line::parse(text) {
                Ok(Some(line)) => self.apply(&line.name, line.arguments, &place()),
                Ok(None) => {}
                Err(cause) => self.note_mistake(&place(), cause),
            }
        }
    }

    fn read_overrides(&mut self, overrides: &[OsString]) {
        let place = Place::CommandLine;
        let mut words = overrides.iter().map(|word| word.as_bytes()).peekable();
        while let Some(option) = words.next() {
            match read_option(option, &mut words) {
                Ok((name, arguments)) => self.apply(&name, arguments, &place),
                Err(cause) => self.note_mistake(&place, cause),
            }
        }
    }

    fn has_given_up(&self) -> bool {
        self.mistakes.last().is_some_and(|mistake| mistake.cause.ends_reading())
    }

    fn note_mistake(&mut self, place: &Place, cause: Cause) {
        if !self.has_given_up() {
            let is_too_many = self.mistakes.len() == MAX_MISTAKES;
            let cause = if is_too_many { Cause::TooManyMistakes(MAX_MISTAKES) } else { cause };
            self.mistakes.push(Mistake { place: place.clone(), cause });
        }
    }

    fn apply(&mut self, name: &[u8], arguments: Vec<Word>, place: &Place) {
        let outcome = match is_include(name) {
            true => self.include(&arguments),
            false => self.set(name, arguments, place),
        };
        if let Err(cause) = outcome {
            self.note_mistake(place, cause);
        }
    }

    fn include(&mut self, arguments: &[Word]) -> Result<(), Cause> {
        let [pattern] = arguments else {
            return Err(Cause::BadValue("include", ValueError::ArgumentCount));
        };
        for path in expand_wildcards(&self.config.dir, to_path(pattern))? {
            let text = self.enter_include(&path)?;
            self.read_text(&path, &text);
            self.including.pop();
        }
        Ok(())
    }

    fn set(&mut self, name: &[u8], mut arguments: Vec<Word>, place: &Place) -> Result<(), Cause> {
        let directive = find_directive(name).ok_or_else(|| unknown_directive(name))?;
        // As in Redis, a list may come as one quoted word: `save "900 1"`.
        if let [list] = arguments.as_slice()
            && directive.slot.shape() != Shape::Word
            && !list.is_empty()
        {
            arguments = split(list)?;
        }
        let swap_size = |config: &Config| (config.vm_page_size, config.vm_pages);
        let swap_size_before = swap_size(&self.config);
        self.config.warnings.remove(directive.name);
        match directive.apply(&mut self.config, &arguments, self.seen.insert(directive.name)) {
            Ok(()) => {}
            Err(error @ ValueError::NotHonoured { instead, .. }) => {
                let warning = format!("{place}: {}: {error}; {instead}.", directive.name);
                self.config.warnings.insert(directive.name, warning);
            }
            Err(error) => return Err(Cause::BadValue(directive.name, error)),
        }
        if swap_size(&self.config) != swap_size_before {
            self.swap_size_place = place.clone();
        }
        Ok(())
    }

    fn enter_include(&mut self, path: &Path) -> Result<Vec<u8>, Cause> {
        let unreadable = |error| Cause::Unreadable(path.into(), error);
        let identity = path.canonicalize().map_err(unreadable)?;
        if self.including.contains(&identity) {
            return Err(Cause::IncludeCycle(identity));
        }
        if self.including.len() == MAX_INCLUDE_DEPTH {
            return Err(Cause::IncludesTooDeep(MAX_INCLUDE_DEPTH));
        }
        if self.include_count == MAX_INCLUDES {
            return Err(Cause::TooManyIncludes(MAX_INCLUDES));
        }
        let text = read_file(path).map_err(unreadable)?;
        self.include_count += 1;
        self.including.push(identity);
        Ok(text)
    }

    /// The configuration as the lines so far give it.
    pub fn into_config(self) -> Result<Config, LoadError> {
        if self.mistakes.is_empty() { Ok(self.config) } else { Err(LoadError(self.mistakes)) }
    }

    /// Applies the rules that must wait until every line is in.
    fn finish(mut self) -> Result<Config, LoadError> {
        let Config { vm_page_size: page_size, vm_pages: pages, .. } = self.config;
        if i64::try_from(page_size as u128 * u128::from(pages)).is_err() {
            let cause = Cause::SwapFileTooLarge { page_size, pages };
            self.note_mistake(&self.swap_size_place.clone(), cause);
        }
        if self.config.maxmemory == 0 {
            self.config.maxmemory = IMPLIED_MAXMEMORY;
        }
        self.into_config()
    }
}

/// The name and arguments of the directive that starts at `option`, taking values from `words`.
fn read_option<'a>(
    option: &[u8],
    words: &mut Peekable<impl Iterator<Item = &'a [u8]>>,
) -> Result<(Word, Vec<Word>), Cause> {
    let stray = || Cause::StrayArgument(option.to_vec());
    let option = option.strip_prefix(b"--").ok_or_else(stray)?;
    let is_value = |word: &&[u8]| !word.starts_with(b"--");
    let (name, first) = match memchr::memchr2(b'=', b' ', option).map(|at| option.split_at(at)) {
        Some((name, [b'=', value @ ..])) => (name, Some(value)),
        Some(_) => {
            let line = Line::parse(option)?.ok_or_else(stray)?;
            return Ok((line.name, line.arguments));
        }
        // As in Redis, a bare `--save` is `--save ""`; any other first value may start with `--`.
        None if option.eq_ignore_ascii_case(b"save") => {
            (option, Some(words.next_if(is_value).unwrap_or_default()))
        }
        None => (option, words.next()),
    };
    let mut arguments = Vec::from_iter(first.map(Word::from));
    arguments.extend(std::iter::from_fn(|| words.next_if(is_value)).map(Word::from));
    Ok((name.to_vec(), arguments))
}

fn unknown_directive(name: &[u8]) -> Cause {
    let name: Word = name.iter().copied().take(64).collect();
    let typed = String::from_utf8_lossy(&name).to_lowercase();
    let closest = directives()
        .flat_map(|directive| directive.names())
        .map(|known| (strsim::osa_distance(&typed, known), known))
        .min()
        .filter(|(edits, known)| edits * 4 <= known.len());
    Cause::UnknownDirective { name, closest: closest.map(|(_, known)| known) }
}

/// The files that `pattern` names, in order. As in Redis, wildcards may match nothing.
fn expand_wildcards(base: &Path, pattern: &Path) -> Result<Vec<PathBuf>, Cause> {
    let has_wildcard = |text: &[u8]| text.iter().any(|byte| b"*?[".contains(byte));
    let mut paths = vec![base.to_path_buf()];
    for part in pattern {
        if has_wildcard(part.as_bytes()) {
            let list = |directory: PathBuf| {
                matching_entries(&directory, part.as_bytes())
                    .map_err(|error| Cause::Unreadable(directory, error))
            };
            paths = paths.into_iter().map(list).collect::<Result<Vec<_>, _>>()?.concat();
        } else {
            paths.iter_mut().for_each(|path| path.push(part));
        }
    }
    if has_wildcard(pattern.as_os_str().as_bytes()) {
        paths.retain(|path| path.is_file());
        paths.sort();
    }
    Ok(paths)
}

fn matching_entries(directory: &Path, pattern: &[u8]) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    if directory.is_dir() {
        for entry in directory.read_dir()? {
            let name = entry?.file_name();
            let is_hidden = name.as_bytes().starts_with(b".") && !pattern.starts_with(b".");
            if !is_hidden && glob::matches(pattern, name.as_bytes()) {
                paths.push(directory.join(name));
            }
        }
    }
    Ok(paths)
}
