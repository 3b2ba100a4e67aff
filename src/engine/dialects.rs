//! What later servers log or replicate in place of a command that Redis 7.2 has.

use crate::resp::{OwnedRequest, Request};

/// Redis 8 passes HINCRBYFLOAT on as `HSETEX key KEEPTTL FIELDS 1 field value`. No field has an
/// expiry to keep here, so that is HSET.
pub(super) fn translate(request: Request<'_>) -> Option<OwnedRequest> {
    let is =
        |index, word: &[u8]| request.get(index).is_some_and(|it| it.eq_ignore_ascii_case(word));
    let is_hset = is(0, b"hsetex") && is(2, b"keepttl") && is(3, b"fields");
    let key = request.get(1).filter(|_| is_hset)?;
    Some([b"HSET", key].into_iter().chain(request.skip(5).iter()).collect())
}

/// Whether a command writes to a type that pagedis lacks: an array, a vector set or a module's.
/// By convention the name of a module's command has a dot in it.
pub(super) fn is_for_unsupported_type(request: Request<'_>) -> bool {
    const WRITES: &str = "ardel ardelrange arinsert armset arring arseek arset vadd vrem vsetattr";
    let name = request.get(0).unwrap_or_default();
    name.contains(&b'.') || WRITES.split(' ').any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
}
