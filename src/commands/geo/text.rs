//! Positions, distances and units as requests and replies spell them.

use std::io::{Cursor, Write};

use super::sphere::Point;
use crate::commands::{Args, CommandError, Keyword};
use crate::resp::Reply;

pub fn parse_point(args: &mut Args<'_>) -> Result<Point, CommandError> {
    let point @ Point { longitude, latitude } =
        Point { longitude: args.float()?, latitude: args.float()? };
    if point.is_on_map() { Ok(point) } else { Err(CommandError::OffMap { longitude, latitude }) }
}

/// Returns the unit's length in meters.
pub fn parse_unit(word: &[u8]) -> Result<f64, CommandError> {
    match Keyword::new(word).as_bytes() {
        b"m" => Ok(1.0),
        b"km" => Ok(1000.0),
        b"ft" => Ok(0.3048),
        b"mi" => Ok(1609.34),
        _ => Err(CommandError::UnsupportedUnit),
    }
}

/// A string with four decimals, in either protocol.
pub fn reply_with_distance(reply: &mut Reply, distance: f64) {
    let (mut text, mut digits) = ([b'0'; 21], itoa::Buffer::new());
    let digits = digits.format((distance * 1e4).round_ties_even() as u64).as_bytes();
    text[20 - digits.len()..20].copy_from_slice(digits);
    text.copy_within(16..20, 17);
    text[16] = b'.';
    reply.bulk(&text[20 - digits.len().max(5)..]);
}

/// Each coordinate has seventeen decimals, less any zeros at the end.
pub fn reply_with_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    for degrees in [point.longitude, point.latitude] {
        let mut buffer = Cursor::new([0; 24]);
        // The longest, -180 and its decimals, fits.
        let _ = write!(buffer, "{degrees:.17}");
        let mut text = &buffer.get_ref()[..buffer.position() as usize];
        while let [rest @ .., b'0'] = text {
            text = rest;
        }
        reply.double_text(text.strip_suffix(b".").unwrap_or(text));
    }
}
