//! All users by name, and how the configuration defines them.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::error::{RuleError, UsersError};
use super::{Environment, User};
use crate::words::Quoted;

/// The user of a connection that has not authenticated. It always exists.
pub const DEFAULT_USER: &[u8] = b"default";

#[derive(Debug, PartialEq)]
pub struct Users(BTreeMap<Box<[u8]>, Rc<User>>);

impl Users {
    /// Those of `aclfile`, or else those of the `user` directives.
    pub fn configured(environment: Environment<'_>) -> Result<Self, UsersError> {
        let config = environment.config;
        match config.aclfile {
            Some(_) if !config.users.is_empty() => Err(UsersError::TwoSources),
            Some(_) => Self::load(environment),
            None => {
                let mut draft = Draft::default();
                for (name, rules) in config.users.iter().filter_map(|line| line.split_first()) {
                    draft.define(&format!("user {}", Quoted(name)), name, rules, environment);
                }
                draft.finish(environment)
            }
        }
    }

    /// The arguments of the `user` directives that would define these users. They are the present
    /// ones if those still do, so that CONFIG REWRITE leaves their lines alone.
    pub fn directives(&self, environment: Environment<'_>) -> Vec<Vec<Vec<u8>>> {
        let config = environment.config;
        if config.aclfile.is_some() || Self::configured(environment).is_ok_and(|it| it == *self) {
            return config.users.clone();
        }
        let implied = implied_default(environment);
        let needed = self.iter().filter(|user| ***user != implied);
        needed.map(|user| [vec![user.name().into()], user.rules()].concat()).collect()
    }

    pub fn get(&self, name: &[u8]) -> Option<&Rc<User>> {
        self.0.get(name)
    }

    pub fn default_user(&self) -> &Rc<User> {
        &self.0[DEFAULT_USER]
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Rc<User>> {
        self.0.values()
    }

    /// Applies rules to a user, which is made if need be.
    pub fn set(
        &mut self,
        name: &[u8],
        rules: &[&[u8]],
        environment: Environment<'_>,
    ) -> Result<(), RuleError> {
        let user =
            self.get(name).map_or_else(|| User::new(name, environment), |it| User::clone(it));
        self.insert(user.with_rules(rules, environment)?);
        Ok(())
    }

    pub fn set_default_password(&mut self, password: Option<&[u8]>) {
        self.insert(User::clone(self.default_user()).with_only_password(password));
    }

    /// Returns whether there was such a user. The default user stays.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        name != DEFAULT_USER && self.0.remove(name).is_some()
    }

    fn insert(&mut self, user: User) {
        self.0.insert(user.name().into(), Rc::new(user));
    }
}

/// The default user where nothing defines it: it may do anything, given `requirepass`.
fn implied_default(environment: Environment<'_>) -> User {
    let user =
        User::new(DEFAULT_USER, environment).with_rules(&["on", "~*", "&*", "+@all"], environment);
    user.expect("the rules are valid").with_only_password(environment.config.requirepass.as_deref())
}

/// Users as they are being read, with every mistake so far.
#[derive(Default)]
pub(super) struct Draft {
    users: BTreeMap<Box<[u8]>, Rc<User>>,
    mistakes: Vec<String>,
}

impl Draft {
    pub fn define(
        &mut self,
        place: &str,
        name: &[u8],
        rules: &[impl AsRef<[u8]>],
        environment: Environment<'_>,
    ) {
        match User::new(name, environment).with_rules(rules, environment) {
            Err(error) => self.note_mistake(place, &error.discreetly()),
            Ok(user) => {
                if self.users.insert(name.into(), Rc::new(user)).is_some() {
                    self.note_mistake(
                        place,
                        &format!("Duplicate user '{}' found", name.escape_ascii()),
                    );
                }
            }
        }
    }

    pub fn note_mistake(&mut self, place: &str, mistake: &str) {
        self.mistakes.push(format!("{place}: {mistake}"));
    }

    pub fn finish(mut self, environment: Environment<'_>) -> Result<Users, UsersError> {
        if !self.mistakes.is_empty() {
            return Err(UsersError::Mistakes(self.mistakes));
        }
        let default = self.users.entry(DEFAULT_USER.into());
        default.or_insert_with(|| Rc::new(implied_default(environment)));
        let mut users = Users(self.users);
        // Redis's CONFIG REWRITE adds `user default on nopass` to a file. That line must not undo a
        // `requirepass` that someone sets later.
        if !users.default_user().needs_password() {
            users.set_default_password(environment.config.requirepass.as_deref());
        }
        Ok(users)
    }
}
