//! What later servers log or replicate that pagedis has no command for.

use crate::commands::{Args, CommandError, Keyword};
use crate::rdb::{HOLDER_OF_RELEASED, Unsupported};
use crate::resp::{OwnedRequest, Request};

pub(super) enum Translation {
    Unchanged,
    Skipped,
    Into(OwnedRequest),
}

/// Has the same effect on a command as loading a dump has on its data. `may_skip` is
/// `skip-unsupported-data`.
#[inline]
pub(super) fn translate(request: Request<'_>, may_skip: bool) -> Result<Translation, CommandError> {
    let (lacking, translation) = match Keyword::new(request.name()).as_bytes() {
        // The first only tunes idempotent producers, and the second only changes an encoding.
        b"xcfgset" | b"pfdebug" => return Ok(Translation::Skipped),
        b"xidmprecord" => (Unsupported::IdempotentProducers, Translation::Skipped),
        b"xnack" => (Unsupported::ReleasedEntries, Translation::Into(claim_for_nack(request)?)),
        b"xadd" if let Some(plain) = without_producer(request) => {
            (Unsupported::IdempotentProducers, Translation::Into(plain))
        }
        _ if may_skip && is_for_unsupported_type(request) => return Ok(Translation::Skipped),
        _ => return Ok(Translation::Unchanged),
    };
    if may_skip {
        Ok(translation)
    } else {
        Err(CommandError::Skippable(lacking.to_string().into()))
    }
}

/// An XADD without its `IDMP producer id` or `IDMPAUTO producer`, if it has either.
fn without_producer(request: Request<'_>) -> Option<OwnedRequest> {
    let mut index = 2;
    let length = loop {
        let has_sign = matches!(request.get(index + 1), Some(b"=" | b"~"));
        index += match Keyword::new(request.get(index)?).as_bytes() {
            b"idmp" => break 3,
            b"idmpauto" => break 2,
            b"nomkstream" | b"keepref" | b"delref" | b"acked" => 1,
            b"maxlen" | b"minid" | b"limit" => 2 + usize::from(has_sign),
            _ => return None,
        };
    };
    Some(request.iter().take(index).chain(request.iter().skip(index + length)).collect())
}

/// `XNACK key group mode IDS numids id... [RETRYCOUNT count] [FORCE]` as an XCLAIM that leaves the
/// entries idle, so that any consumer can claim them.
fn claim_for_nack(request: Request<'_>) -> Result<OwnedRequest, CommandError> {
    let args = &mut Args::new("xnack", request.skip(1));
    let start = [b"XCLAIM", args.bytes()?, args.bytes()?, HOLDER_OF_RELEASED, b"0"];
    let mut claim: OwnedRequest = start.into_iter().collect();
    let mut options: Vec<&[u8]> = vec![b"TIME", b"0", b"JUSTID"];
    while let Some(option) = args.keyword() {
        match option.as_bytes() {
            b"silent" | b"fail" => {}
            b"fatal" => options.extend([&b"RETRYCOUNT"[..], b"9223372036854775807"]),
            b"retrycount" => options.extend([b"RETRYCOUNT", args.bytes()?]),
            b"force" => options.push(b"FORCE"),
            b"ids" => {
                let count = args.at_least(1, CommandError::IdCountNotPositive)?;
                for id in args.several(count).ok_or(CommandError::TooFewIds)?.iter() {
                    claim.push(id);
                }
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    for option in options {
        claim.push(option);
    }
    Ok(claim)
}

/// Whether a command writes to a type that pagedis lacks: an array, a vector set or a module's.
/// By convention the name of a module's command has a dot in it.
fn is_for_unsupported_type(request: Request<'_>) -> bool {
    const WRITES: &str = "ardel ardelrange arinsert armset arring arseek arset vadd vrem vsetattr";
    let name = request.get(0).unwrap_or_default();
    name.contains(&b'.') || WRITES.split(' ').any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
}
