//! Which user a connection is.

use std::rc::Rc;

use super::{Denial, User};
use crate::commands::Row;
use crate::resp::Request;

#[derive(Clone)]
pub struct Login {
    /// `None` for a primary and the AOF, whose commands are never refused.
    user: Option<Rc<User>>,
    has_authenticated: bool,
    /// Follows from the other two. It is all that most commands have to look at.
    may_do_anything: bool,
}

impl Login {
    pub const TRUSTED: Self = Self { user: None, has_authenticated: true, may_do_anything: true };

    /// For a new connection. If it needs no password now, one that is set later does not lock it out.
    pub fn by_default(default_user: &Rc<User>) -> Self {
        Self::new(default_user, default_user.is_open())
    }

    pub fn authenticated(user: &Rc<User>) -> Self {
        Self::new(user, true)
    }

    /// The same, with its user's new rules.
    pub fn renewed(&self, user: &Rc<User>) -> Self {
        Self::new(user, self.has_authenticated)
    }

    fn new(user: &Rc<User>, has_authenticated: bool) -> Self {
        let may_do_anything = has_authenticated && user.is_unrestricted();
        Self { user: Some(Rc::clone(user)), has_authenticated, may_do_anything }
    }

    pub fn user(&self) -> Option<&Rc<User>> {
        self.user.as_ref()
    }

    #[inline]
    pub fn may_do_anything(&self) -> bool {
        self.may_do_anything
    }

    /// Whether it has to authenticate before it can run other commands.
    #[inline]
    pub fn needs_password(&self) -> bool {
        !self.has_authenticated && !self.user.as_ref().is_some_and(|user| user.is_open())
    }

    #[inline]
    pub fn check(
        &self,
        database: Option<usize>,
        row: Row,
        request: Request<'_>,
    ) -> Result<(), Denial> {
        match &self.user {
            Some(user) if !self.may_do_anything => user.check(database, row, request),
            _ => Ok(()),
        }
    }
}
