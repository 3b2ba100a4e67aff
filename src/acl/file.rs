//! `aclfile`: a line for each user, as ACL LIST shows it. Nothing in it is quoted.

use std::path::PathBuf;

use super::error::UsersError;
use super::users::Draft;
use super::{Environment, Users};
use crate::config::{Config, read_file, replace_file, split_lines};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

impl Users {
    pub fn load(environment: Environment<'_>) -> Result<Self, UsersError> {
        let path = path_in(environment.config)?;
        match read_file(&path) {
            Ok(text) => Self::parse(&path.display().to_string(), &text, environment),
            Err(error) => Err(UsersError::Unreadable(path, error)),
        }
    }

    /// A failure leaves the file as it was.
    pub fn save(&self, config: &Config) -> Result<(), UsersError> {
        let path = path_in(config)?;
        // A symbolic link stays one: its target is what gets replaced.
        let target = path.canonicalize().unwrap_or(path);
        replace_file(&target, &self.text()).map_err(|error| UsersError::Unwritable(target, error))
    }

    pub fn parse(
        file: &str,
        text: &[u8],
        environment: Environment<'_>,
    ) -> Result<Self, UsersError> {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let mut draft = Draft::default();
        for (line, number) in split_lines(text).zip(1..) {
            let place = format!("{file}:{number}");
            let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            match &words.collect::<Vec<_>>()[..] {
                [] | [[b'#', ..], ..] => {}
                [b"user", name, rules @ ..] => draft.define(&place, name, rules, environment),
                _ => draft.note_mistake(
                    &place,
                    "should start with user keyword followed by the username",
                ),
            }
        }
        draft.finish(environment)
    }

    pub fn text(&self) -> Vec<u8> {
        self.iter().flat_map(|user| [user.line(), b"\n".into()]).flatten().collect()
    }
}

fn path_in(config: &Config) -> Result<PathBuf, UsersError> {
    Ok(config.dir.join(config.aclfile.as_ref().ok_or(UsersError::NoFile)?))
}
