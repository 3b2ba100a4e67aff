//! The arguments of the commands that name their fields after `FIELDS numfields`.

use crate::commands::expiry::{Conditions, Unit};
use crate::commands::{Args, CommandError, Keyword};
use crate::resp::Request;
use crate::store::{Db, Expiry};
use crate::values::LATEST_FIELD_EXPIRY;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OptionError {
    #[error("Mandatory argument FIELDS is missing or not at the right position")]
    FieldsMisplaced,
    #[error("missing FIELDS argument")]
    FieldsMissing,
    #[error("FIELDS keyword specified multiple times")]
    FieldsTwice,
    #[error("Number of fields must be a positive integer")]
    CountNotPositive,
    #[error("Parameter `numFields` should be greater than 0")]
    NumFieldsNotPositive,
    #[error("invalid number of fields")]
    CountInvalid,
    #[error("The `numfields` parameter must match the number of arguments")]
    CountMismatch,
    #[error("wrong number of arguments")]
    TooFewFields,
    #[error("invalid expire time, must be >= 0")]
    NegativeTime,
    #[error("missing expire time")]
    TimeMissing,
    #[error("Only one of {0} arguments can be specified")]
    OnlyOneOf(&'static str),
    #[error("unknown argument: {0}")]
    Unknown(Box<str>),
}

/// `FIELDS numfields field [field ...]`, with nothing after it.
pub fn only_fields<'a>(args: &mut Args<'a>) -> Result<Request<'a>, CommandError> {
    if !args.take("fields") {
        return Err(OptionError::FieldsMisplaced.into());
    }
    let count = args.at_least(1, OptionError::CountNotPositive.into())?;
    let fields = args.several(count).filter(|_| args.remaining() == 0);
    Ok(fields.ok_or(OptionError::CountMismatch)?)
}

/// Reads an amount of time in `unit`. Valkey takes later times than Redis and pagedis do, so one
/// that is replayed is brought forward instead of being refused.
pub fn deadline(db: &Db<'_>, args: &mut Args<'_>, unit: Unit) -> Result<i64, CommandError> {
    let amount = args.integer()?;
    if amount < 0 {
        return Err(OptionError::NegativeTime.into());
    }
    match unit.deadline(amount, db.unix_ms()) {
        Some(deadline @ ..=LATEST_FIELD_EXPIRY) => Ok(deadline),
        _ if db.is_replaying() => Ok(LATEST_FIELD_EXPIRY),
        _ => Err(CommandError::InvalidExpiry(args.command_name())),
    }
}

/// What follows the time in HEXPIRE and its kin.
pub struct ExpireOptions<'a> {
    pub conditions: Conditions,
    /// Redis takes only one condition, where Valkey takes XX with GT or LT.
    pub last_condition: Option<&'a [u8]>,
    pub fields: Request<'a>,
}

impl<'a> ExpireOptions<'a> {
    pub fn parse(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let (mut conditions, mut last_condition, mut fields) = (Conditions::default(), None, None);
        while let Some(word) = args.optional() {
            if conditions.add(word) {
                last_condition = Some(word);
            } else if fields.is_some() {
                return Err(OptionError::CountMismatch.into());
            } else if word.eq_ignore_ascii_case(b"fields") {
                let count = args.at_least(1, OptionError::NumFieldsNotPositive.into())?;
                fields = Some(args.several(count).ok_or(OptionError::CountMismatch)?);
            } else {
                break;
            }
        }
        let fields = fields.ok_or(OptionError::FieldsMisplaced)?;
        conditions.check().map(|()| Self { conditions, last_condition, fields })
    }
}

/// The options of HGETEX or HSETEX, which may come on either side of the fields.
pub struct AccessOptions<'a> {
    /// `None` if no option says.
    pub expiry: Option<Expiry>,
    /// Whether the key must exist, or must not. The same for each of the fields.
    pub key_must_exist: Option<bool>,
    pub fields_must_exist: Option<bool>,
    /// For HSETEX, each with its value after it.
    pub fields: Request<'a>,
}

impl<'a> AccessOptions<'a> {
    pub fn parse(db: &Db<'_>, args: &mut Args<'a>, sets: bool) -> Result<Self, CommandError> {
        let (mut expiry, mut key_must_exist, mut fields_must_exist) = (None, None, None);
        let mut fields = None;
        let (word, meaning, all_times) = match sets {
            true => (&b"keepttl"[..], Expiry::Keep, "EX, PX, EXAT, PXAT or KEEPTTL"),
            false => (&b"persist"[..], Expiry::Never, "EX, PX, EXAT, PXAT or PERSIST"),
        };
        while let Some(given) = args.optional() {
            let option = Keyword::new(given);
            let option = option.as_bytes();
            let error = match (option, Unit::of_option(option)) {
                (b"fields", _) if fields.is_some() => OptionError::FieldsTwice,
                (b"fields", _) => {
                    fields = Some(counted_fields(args, 1 + usize::from(sets))?);
                    continue;
                }
                (b"fnx" | b"fxx", _) if sets => match fields_must_exist.replace(option == b"fxx") {
                    None => continue,
                    Some(_) => OptionError::OnlyOneOf("FXX or FNX"),
                },
                (b"nx" | b"xx", _) if sets => match key_must_exist.replace(option == b"xx") {
                    None => continue,
                    Some(_) => OptionError::OnlyOneOf("XX or NX"),
                },
                (_, None) if option != word => OptionError::Unknown(CommandError::quote(given)),
                _ if expiry.is_some() => OptionError::OnlyOneOf(all_times),
                (_, Some(_)) if args.remaining() == 0 => OptionError::TimeMissing,
                (_, unit) => {
                    let time = unit.map(|unit| deadline(db, args, unit)).transpose()?;
                    expiry = Some(time.map_or(meaning, Expiry::At));
                    continue;
                }
            };
            return Err(error.into());
        }
        let fields = fields.ok_or(OptionError::FieldsMissing)?;
        Ok(Self { expiry, key_must_exist, fields_must_exist, fields })
    }
}

/// A count, and that many fields of `width` words each.
fn counted_fields<'a>(args: &mut Args<'a>, width: usize) -> Result<Request<'a>, CommandError> {
    if args.remaining() < 2 {
        return Err(OptionError::TooFewFields.into());
    }
    let count = args.at_least(1, OptionError::CountInvalid.into())?;
    let count = i32::try_from(count).map_err(|_| OptionError::CountInvalid)?;
    Ok(args.several(count as usize * width).ok_or(OptionError::TooFewFields)?)
}
