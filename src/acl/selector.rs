//! One set of permissions: commands, and the keys and channels that they may be used on.

use indexmap::{IndexMap, IndexSet};

use super::Environment;
use super::command_set::CommandSet;
use super::databases::Databases;
use super::error::{Denial, Fault, Reason};
use crate::commands::{Access, Channels, Flags, Row};
use crate::config::ChannelDefault;
use crate::glob;
use crate::resp::Request;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    struct Rights: u8 {
        const READ = 1;
        const WRITE = 1 << 1;
    }
}

impl From<Access> for Rights {
    fn from(access: Access) -> Self {
        let mut rights = Self::empty();
        rights.set(Self::READ, access.needs_read());
        rights.set(Self::WRITE, access.needs_write());
        rights
    }
}

/// `None` in place of patterns allows everything.
#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    commands: CommandSet,
    databases: Databases,
    keys: Option<IndexMap<Box<[u8]>, Rights, ahash::RandomState>>,
    channels: Option<IndexSet<Box<[u8]>, ahash::RandomState>>,
}

/// Rules are written with spaces between them and a user on each line, so a name or pattern with
/// one of these bytes could not be read back.
pub(super) fn is_separator(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || b"\0\x0b".contains(byte)
}

impl Selector {
    /// It allows no command and no key.
    pub(super) fn new(environment: Environment<'_>) -> Self {
        let has_channels = environment.config.acl_pubsub_default == ChannelDefault::AllChannels;
        Self {
            commands: CommandSet::new(false, environment.commands),
            databases: Databases::All,
            keys: Some(IndexMap::default()),
            channels: (!has_channels).then(IndexSet::default),
        }
    }

    pub(super) fn apply(&mut self, rule: &[u8], environment: Environment<'_>) -> Result<(), Fault> {
        let table = environment.commands;
        match &rule.to_ascii_lowercase()[..] {
            _ if rule.iter().any(is_separator) => return Err(Fault::Syntax),
            b"allkeys" | b"~*" => self.keys = None,
            b"resetkeys" => self.keys = Some(IndexMap::default()),
            b"allchannels" | b"&*" => self.channels = None,
            b"resetchannels" => self.channels = Some(IndexSet::default()),
            b"allcommands" => self.commands = CommandSet::new(true, table),
            b"nocommands" => self.commands = CommandSet::new(false, table),
            b"alldbs" => self.databases = Databases::All,
            b"resetdbs" => self.databases = Databases::Only(Default::default()),
            [b'd', b'b', b'=', list @ ..] => self.databases = Databases::parse(list)?,
            [b'+', name @ ..] => self.commands.change(name, true, table)?,
            [b'-', name @ ..] => self.commands.change(name, false, table)?,
            [b'~' | b'%', ..] => {
                let keys = self.keys.as_mut().ok_or(Fault::AfterAll("keys", "patterns"))?;
                let (rights, pattern) = parse_key_rule(rule)?;
                *keys.entry(pattern.into()).or_default() |= rights;
                if keys.get(&b"*"[..]) == Some(&Rights::all()) {
                    self.keys = None;
                }
            }
            [b'&', ..] => {
                let channels = self.channels.as_mut();
                channels.ok_or(Fault::AfterAll("channels", "channels"))?.insert(rule[1..].into());
            }
            _ => return Err(Fault::Syntax),
        }
        Ok(())
    }

    pub(super) fn allows_everything(&self) -> bool {
        self.keys.is_none()
            && self.channels.is_none()
            && self.databases == Databases::All
            && self.commands.has_all()
    }

    pub(super) fn check(
        &self,
        database: Option<usize>,
        row: Row,
        request: Request<'_>,
    ) -> Result<(), Denial> {
        let spec = row.spec;
        let deny = |reason, index| Err(Denial { reason, index });
        if !row.has(Flags::NO_AUTH) && !self.commands.allows(row, request) {
            return deny(Reason::Command, 0);
        }
        if !self.databases.allow(database, row, request) {
            return deny(Reason::Command, 0);
        }
        if let Some(patterns) = &self.keys {
            for keys in spec.keys {
                let access = keys.access(spec.flags, Some(request));
                let refused =
                    keys.indexed_keys(request).find(|(_, key)| !self.allows_key(key, access));
                if let Some((index, _)) = refused {
                    return deny(Reason::Key, index);
                }
            }
            if let Some(index) = (spec.key_pattern)(request)
                && !patterns.get(&b"*"[..]).is_some_and(|rights| rights.contains(Rights::READ))
            {
                return deny(Reason::KeyPattern, index);
            }
        }
        let channel_count = match spec.channels {
            Channels::None => 0,
            Channels::First => 1,
            Channels::All | Channels::Patterns => request.len(),
        };
        let is_pattern = spec.channels == Channels::Patterns;
        let mut channels = request.skip(1).take(channel_count).iter();
        match channels.position(|channel| !self.allows_channel(channel, is_pattern)) {
            Some(position) => deny(Reason::Channel, 1 + position),
            None => Ok(()),
        }
    }

    pub(super) fn allows_key(&self, key: &[u8], access: Access) -> bool {
        self.keys.as_ref().is_none_or(|patterns| {
            let mut enough = patterns.iter().filter(|(_, rights)| rights.contains(access.into()));
            enough.any(|(pattern, _)| glob::matches(pattern, key))
        })
    }

    /// A subscription to a pattern needs that very pattern: one that it matches may be wider.
    pub(super) fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        match &self.channels {
            None => true,
            Some(patterns) if is_pattern => patterns.contains(name),
            Some(patterns) => patterns.iter().any(|pattern| glob::matches(pattern, name)),
        }
    }

    pub fn command_rules(&self) -> Vec<Vec<u8>> {
        self.commands.rules().collect()
    }

    pub fn key_rules(&self) -> Vec<Vec<u8>> {
        let Some(patterns) = &self.keys else { return vec![b"~*".into()] };
        let prefix = |rights| match rights {
            Rights::READ => &b"%R~"[..],
            Rights::WRITE => b"%W~",
            _ => b"~",
        };
        patterns.iter().map(|(pattern, &rights)| [prefix(rights), pattern].concat()).collect()
    }

    pub fn channel_rules(&self) -> Vec<Vec<u8>> {
        let Some(patterns) = &self.channels else { return vec![b"&*".into()] };
        patterns.iter().map(|pattern| [b"&", &pattern[..]].concat()).collect()
    }

    pub fn database_rule(&self) -> Option<Vec<u8>> {
        self.databases.rule()
    }

    /// The rules that make a new selector into this one, whatever `acl-pubsub-default` is.
    pub(super) fn rules(&self) -> Vec<Vec<u8>> {
        let reset = Vec::from_iter(self.channels.is_some().then(|| b"resetchannels".to_vec()));
        let databases = Vec::from_iter(self.database_rule());
        [self.key_rules(), reset, self.channel_rules(), databases, self.command_rules()].concat()
    }
}

/// Reads `~pattern`, or `%R~pattern` with R, W or both.
fn parse_key_rule(rule: &[u8]) -> Result<(Rights, &[u8]), Fault> {
    let mut halves = rule.splitn(2, |&byte| byte == b'~');
    let rights = match &halves.next().unwrap_or_default().to_ascii_uppercase()[..] {
        b"%R" => Rights::READ,
        b"%W" => Rights::WRITE,
        b"" | b"%RW" | b"%WR" => Rights::all(),
        _ => return Err(Fault::Syntax),
    };
    Ok((rights, halves.next().unwrap_or_default()))
}
