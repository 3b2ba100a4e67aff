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
