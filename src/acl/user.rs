//! One user: its passwords, and the selectors of which any one may allow a command.

use indexmap::IndexSet;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Environment;
use super::error::{Denial, Fault, Reason, RuleError};
use super::selector::{Selector, is_separator};
use crate::commands::{Access, CommandError, Row};
use crate::resp::Request;

/// SHA-256, in lower-case hexadecimal. The passwords themselves are not kept.
type PasswordHash = Vec<u8>;

#[derive(Clone, Debug, PartialEq)]
pub struct User {
    name: Box<[u8]>,
    is_enabled: bool,
    /// `None` if any password will do.
    passwords: Option<IndexSet<PasswordHash, ahash::RandomState>>,
    /// Only kept and shown. RESTORE checks every payload, whoever sends it.
    skips_sanitizing: bool,
    root: Selector,
    selectors: Vec<Selector>,
}

impl User {
    /// It is off, and may do nothing.
    pub fn new(name: &[u8], environment: Environment<'_>) -> Self {
        Self {
            name: name.into(),
            is_enabled: false,
            passwords: Some(IndexSet::default()),
            skips_sanitizing: false,
            root: Selector::new(environment),
            selectors: Vec::new(),
        }
    }

    /// A selector may be one word, or be spread over several from its `(` to its `)`.
    pub fn with_rules(
        mut self,
        words: &[impl AsRef<[u8]>],
        environment: Environment<'_>,
    ) -> Result<Self, RuleError> {
        if self.name.is_empty() || self.name.iter().any(is_separator) {
            return Err(RuleError::Name);
        }
        let mut rest = words;
        while let Some(first) = rest.first().map(AsRef::as_ref) {
            let position = words.len() - rest.len() + 1;
            let mut last = 0;
            if first.starts_with(b"(") {
                let end = rest.iter().position(|word| word.as_ref().ends_with(b")"));
                last = end.ok_or_else(|| RuleError::Unclosed(CommandError::quote(first)))?;
            }
            let rule = rest[..=last].iter().map(AsRef::as_ref).collect::<Vec<_>>().join(&b' ');
            if let Err(fault) = self.apply(&rule, environment) {
                return Err(RuleError::Rule { rule: CommandError::quote(&rule), position, fault });
            }
            rest = &rest[last + 1..];
        }
        Ok(self)
    }

    /// Does what `requirepass` does.
    pub(super) fn with_only_password(self, password: Option<&[u8]>) -> Self {
        Self { passwords: password.map(|password| IndexSet::from_iter([hash(password)])), ..self }
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    pub fn needs_password(&self) -> bool {
        self.passwords.is_some()
    }

    /// Whether anyone can be this user.
    pub fn is_open(&self) -> bool {
        self.is_enabled && !self.needs_password()
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        let given = hash(password);
        let is_known =
            |hashes: &IndexSet<PasswordHash, _>| hashes.iter().any(|it| it.ct_eq(&given).into());
        self.is_enabled && self.passwords.as_ref().is_none_or(is_known)
    }

    pub(super) fn is_unrestricted(&self) -> bool {
        self.all_selectors().any(Selector::allows_everything)
    }

    /// One selector must allow all of a command: the rights of several are never added up.
    /// `database` is the one that the command will run in, if that is known yet.
    pub fn check(
        &self,
        database: Option<usize>,
        row: Row,
        request: Request<'_>,
    ) -> Result<(), Denial> {
        let mut closest = Denial { reason: Reason::Command, index: 0 };
        for selector in self.all_selectors() {
            match selector.check(database, row, request) {
                Ok(()) => return Ok(()),
                Err(denial) => closest = closest.max(denial),
            }
        }
        Err(closest)
    }

    /// Whether it has any right to the key.
    pub fn may_know_of(&self, key: &[u8]) -> bool {
        self.all_selectors().any(|selector| selector.allows_key(key, Access::Inspects))
    }

    pub fn may_listen_to(&self, channel: &[u8], is_pattern: bool) -> bool {
        self.all_selectors().any(|selector| selector.allows_channel(channel, is_pattern))
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec![if self.is_enabled { "on" } else { "off" }];
        flags.extend(self.passwords.is_none().then_some("nopass"));
        flags.push(if self.skips_sanitizing {
            "skip-sanitize-payload"
        } else {
            "sanitize-payload"
        });
        flags
    }

    pub fn password_hashes(&self) -> impl Iterator<Item = &[u8]> {
        self.passwords.iter().flatten().map(Vec::as_slice)
    }

    /// The permissions that are written outside any parentheses.
    pub fn root(&self) -> &Selector {
        &self.root
    }

    pub fn selectors(&self) -> &[Selector] {
        &self.selectors
    }

    /// The words that make a new user into this one.
    pub fn rules(&self) -> Vec<Vec<u8>> {
        let mut words: Vec<_> = self.flags().into_iter().map(Vec::from).collect();
        words.extend(self.password_hashes().map(|hash| [b"#", hash].concat()));
        words.extend(self.root.rules());
        for selector in &self.selectors {
            let text = [b"(", &selector.rules().join(&b' ')[..], b")"].concat();
            words.extend(text.split(is_separator).map(Vec::from));
        }
        words
    }

    /// As ACL LIST shows it, and as an ACL file has it.
    pub fn line(&self) -> Vec<u8> {
        [b"user", self.name(), &self.rules().join(&b' ')].join(&b' ')
    }

    fn all_selectors(&self) -> impl Iterator<Item = &Selector> {
        std::iter::once(&self.root).chain(&self.selectors)
    }

    fn apply(&mut self, rule: &[u8], environment: Environment<'_>) -> Result<(), Fault> {
        match rule {
            [] => {}
            [b'>', password @ ..] => self.add_password(hash(password)),
            [b'#', hash @ ..] => self.add_password(parse_hash(hash)?),
            [b'<', password @ ..] => self.remove_password(&hash(password))?,
            [b'!', hash @ ..] => self.remove_password(&parse_hash(hash)?)?,
            [b'(', rules @ .., b')'] => self.selectors.push(parse_selector(rules, environment)?),
            _ => match &rule.to_ascii_lowercase()[..] {
                b"on" => self.is_enabled = true,
                b"off" => self.is_enabled = false,
                b"nopass" => self.passwords = None,
                b"resetpass" => self.passwords = Some(IndexSet::default()),
                b"sanitize-payload" => self.skips_sanitizing = false,
                b"skip-sanitize-payload" => self.skips_sanitizing = true,
                b"clearselectors" => self.selectors.clear(),
                b"reset" => *self = Self::new(&self.name, environment),
                _ => self.root.apply(rule, environment)?,
            },
        }
        Ok(())
    }

    fn add_password(&mut self, hash: PasswordHash) {
        self.passwords.get_or_insert_default().insert(hash);
    }

    fn remove_password(&mut self, hash: &[u8]) -> Result<(), Fault> {
        let was_there = self.passwords.as_mut().is_some_and(|hashes| hashes.shift_remove(hash));
        if was_there { Ok(()) } else { Err(Fault::NoSuchPassword) }
    }
}

fn hash(password: &[u8]) -> PasswordHash {
    hex::encode(Sha256::digest(password)).into()
}

fn parse_hash(text: &[u8]) -> Result<PasswordHash, Fault> {
    let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    if text.len() == 64 && text.iter().all(is_digit) {
        Ok(text.into())
    } else {
        Err(Fault::BadHash)
    }
}

fn parse_selector(rules: &[u8], environment: Environment<'_>) -> Result<Selector, Fault> {
    let mut selector = Selector::new(environment);
    for rule in rules.split(u8::is_ascii_whitespace).filter(|rule| !rule.is_empty()) {
        // Once saved, it would end the selector there.
        if rule.ends_with(b")") {
            return Err(Fault::Syntax);
        }
        selector.apply(rule, environment)?;
    }
    Ok(selector)
}
