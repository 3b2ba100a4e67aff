//! Tells a client, and ACL LOG, that something was not allowed.

use super::Context;
use crate::acl::{Attempt, Denial, Reason};
use crate::admin::client::describe;
use crate::commands::{CommandError, Row};
use crate::resp::Request;

/// Returns the error for the client. It names no key or channel, since error texts get logged.
pub fn log_denial(
    cx: &mut Context<'_>,
    denial: Denial,
    row: Row,
    request: Request<'_>,
) -> CommandError {
    let username =
        cx.clients[cx.id].login.user().map(|user| user.name().to_vec()).unwrap_or_default();
    log_attempt(cx, denial.reason, object_of(denial, row, request), &username);
    CommandError::NoPermission(match denial.reason {
        Reason::Key => "No permissions to access a key".into(),
        Reason::Channel => "No permissions to access a channel".into(),
        Reason::KeyPattern => {
            let option = CommandError::quote(request.get(denial.index - 1).unwrap_or_default());
            return CommandError::SortDenied(option.to_uppercase().into());
        }
        Reason::Command | Reason::Password => explain(denial, &username, row, request).into(),
    })
}

pub(super) fn log_attempt(cx: &mut Context<'_>, reason: Reason, object: &[u8], username: &[u8]) {
    let attempt = Attempt::new(reason, cx.setting, object, username);
    let client = describe(cx.clients, cx.followers, cx.id, cx.now);
    cx.acl.log.note(attempt, &client, cx.now.unix_ms(), cx.environment.config.acllog_max_len);
}

/// In full, as ACL DRYRUN does.
pub(super) fn explain(denial: Denial, username: &[u8], row: Row, request: Request<'_>) -> String {
    let (verb, noun) = match denial.reason {
        Reason::Command | Reason::Password => ("run", "command"),
        Reason::Key | Reason::KeyPattern => ("access", "key"),
        Reason::Channel => ("access", "channel"),
    };
    let user = CommandError::quote(username);
    let object = CommandError::quote(object_of(denial, row, request));
    format!("User {user} has no permissions to {verb} the '{object}' {noun}")
}

fn object_of(denial: Denial, row: Row, request: Request<'_>) -> &[u8] {
    match denial.reason {
        Reason::Command => row.spec.name.as_bytes(),
        _ => request.get(denial.index).unwrap_or_default(),
    }
}
