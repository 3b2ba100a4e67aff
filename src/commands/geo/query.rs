//! The arguments of GEOSEARCH and of the older GEORADIUS commands.

use std::ops::Range;

use super::members::square_of;
use super::sphere::{Point, Shape};
use super::text::{parse_point, parse_unit};
use crate::commands::{Args, CommandError, CommandResult, Keyword};
use crate::resp::Request;
use crate::values::{Parts, SortedSet};

/// The sorted set that a query is about, if there is one.
pub type Searched<'a> = Option<(&'a SortedSet, Parts<'a>)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax<'a> {
    /// The centre and radius come first, and the destination is an option.
    Radius { by_member: bool, may_store: bool },
    /// The centre and shape are options, and the destination came first.
    Search { destination: Option<&'a [u8]> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    NearestFirst,
    FarthestFirst,
}

#[derive(Default)]
pub struct Options<'a> {
    pub order: Option<Order>,
    pub count: Option<usize>,
    /// The first `count` found will do.
    pub any: bool,
    pub with_distance: bool,
    pub with_hash: bool,
    pub with_position: bool,
    pub destination: Option<&'a [u8]>,
    pub stores_distance: bool,
}

pub struct Query<'a> {
    pub centre: Point,
    pub shape: Shape,
    pub unit_meters: f64,
    pub options: Options<'a>,
}

#[derive(Clone, Copy)]
enum Centre {
    Given(Point),
    Member(Point),
}

/// A query as far as it has been read.
#[derive(Default)]
struct Draft<'a> {
    centre: Option<Centre>,
    /// With the length of its unit.
    shape: Option<(Shape, f64)>,
    options: Options<'a>,
}

impl<'a> Query<'a> {
    /// Reads what follows the key, whose value is `set`.
    pub fn parse(
        args: &mut Args<'a>,
        syntax: Syntax<'a>,
        set: &mut Searched<'_>,
    ) -> Result<Self, CommandError> {
        let mut draft = Draft::default();
        match syntax {
            Syntax::Radius { by_member, .. } => {
                draft.centre =
                    Some(if by_member { parse_member(args, set)? } else { parse_given(args)? });
                draft.shape = Some(match parse_circle(&mut args.clone()) {
                    // Redis does not look at the radius around a member of a missing key.
                    Err(_) if by_member && set.is_none() => (Shape::Circle { radius: 0.0 }, 1.0),
                    circle => circle?,
                });
                let _radius_and_unit = (args.bytes()?, args.bytes()?);
            }
            Syntax::Search { destination } => draft.options.destination = destination,
        }
        while let Some(option) = args.keyword() {
            draft.read_option(option.as_bytes(), args, syntax, set)?;
        }
        draft.finish(args.command_name(), syntax)
    }
}

impl Options<'_> {
    /// How many things are replied about each member besides its name.
    pub fn details(&self) -> usize {
        [self.with_distance, self.with_hash, self.with_position].map(usize::from).iter().sum()
    }
}

impl<'a> Draft<'a> {
    fn read_option(
        &mut self,
        option: &[u8],
        args: &mut Args<'a>,
        syntax: Syntax<'_>,
        set: &mut Searched<'_>,
    ) -> CommandResult {
        let Self { centre, shape, options } = self;
        let is_search = matches!(syntax, Syntax::Search { .. });
        match (option, args.remaining()) {
            (b"withdist", _) => options.with_distance = true,
            (b"withhash", _) => options.with_hash = true,
            (b"withcoord", _) => options.with_position = true,
            (b"any", _) => options.any = true,
            (b"asc", _) => options.order = Some(Order::NearestFirst),
            (b"desc", _) => options.order = Some(Order::FarthestFirst),
            (b"count", _) => {
                let count = usize::try_from(args.integer()?).ok().filter(|&count| count > 0);
                options.count = Some(count.ok_or(CommandError::CountOptionNotPositive)?);
            }
            (b"store" | b"storedist", _)
                if matches!(syntax, Syntax::Radius { may_store: true, .. }) =>
            {
                options.destination = Some(args.bytes()?);
                options.stores_distance = option == b"storedist";
            }
            _ if !is_search => return Err(CommandError::Syntax),
            (b"storedist", _) if options.destination.is_some() => options.stores_distance = true,
            (b"frommember" | b"fromlonlat" | b"byradius" | b"bybox", _)
                if matches!(shape, Some((Shape::Polygon(_), _))) =>
            {
                return Err(CommandError::Syntax);
            }
            (b"bypolygon", 2..) if centre.is_none() && shape.is_none() => {
                let vertices = parse_vertices(args)?;
                *centre = Some(Centre::Given(Point::amid(&vertices)));
                *shape = Some((Shape::Polygon(vertices), 1.0));
            }
            (b"frommember", _) if !matches!(centre, Some(Centre::Given(_))) => {
                *centre = Some(parse_member(args, set)?);
            }
            (b"fromlonlat", 2..) if !matches!(centre, Some(Centre::Member(_))) => {
                *centre = Some(parse_given(args)?);
            }
            (b"byradius", 2..) if !matches!(shape, Some((Shape::Box { .. }, _))) => {
                *shape = Some(parse_circle(args)?);
            }
            (b"bybox", 3..) if !matches!(shape, Some((Shape::Circle { .. }, _))) => {
                *shape = Some(parse_box(args)?);
            }
            _ => return Err(CommandError::Syntax),
        }
        Ok(())
    }

    fn finish(self, command: &'static str, syntax: Syntax<'_>) -> Result<Query<'a>, CommandError> {
        let mut options = self.options;
        if options.destination.is_some() && options.details() > 0 {
            return Err(CommandError::GeoStoreWithDetails(match syntax {
                Syntax::Radius { .. } => "STORE option in GEORADIUS",
                Syntax::Search { .. } => "GEOSEARCHSTORE",
            }));
        }
        let (Centre::Given(centre) | Centre::Member(centre)) =
            self.centre.ok_or(CommandError::GeoNeedsCentre(command))?;
        let (shape, unit_meters) = self.shape.ok_or(CommandError::GeoNeedsShape(command))?;
        match (options.count, options.any) {
            (None, true) => return Err(CommandError::AnyWithoutCount),
            (Some(_), false) => options.order = options.order.or(Some(Order::NearestFirst)),
            _ => {}
        }
        Ok(Query { centre, shape, unit_meters, options })
    }
}

/// The index of the key after the last STORE or STOREDIST.
pub fn find_destination(request: Request<'_>) -> Range<usize> {
    let (mut words, mut found) = (request.iter().enumerate().skip(5), 0..0);
    while let Some((_, word)) = words.next() {
        if matches!(Keyword::new(word).as_bytes(), b"store" | b"storedist") {
            found = words.next().map_or(found, |(index, _)| index..index + 1);
        }
    }
    found
}

fn parse_given(args: &mut Args<'_>) -> Result<Centre, CommandError> {
    parse_point(args).map(Centre::Given)
}

/// With no set there is nothing to find, so any centre will do.
fn parse_member(args: &mut Args<'_>, set: &mut Searched<'_>) -> Result<Centre, CommandError> {
    let member = args.bytes()?;
    let Some((set, parts)) = set else { return Ok(Centre::Member(Point::default())) };
    Ok(Centre::Member(
        square_of(set, parts, member)?.ok_or(CommandError::NoSuchGeoMember)?.centre(),
    ))
}

fn parse_vertices(args: &mut Args<'_>) -> Result<Vec<Point>, CommandError> {
    let count = args.at_least(3, CommandError::TooFewVertices)?;
    args.check_count()?;
    (0..count).map(|_| parse_point(args)).collect()
}

fn parse_length(args: &mut Args<'_>, name: &'static str) -> Result<f64, CommandError> {
    args.float().map_err(|_| CommandError::LengthNotNumeric(name))
}

fn parse_circle(args: &mut Args<'_>) -> Result<(Shape, f64), CommandError> {
    let radius = parse_length(args, "radius")?;
    if radius < 0.0 {
        return Err(CommandError::NegativeLength("radius"));
    }
    let unit = parse_unit(args.bytes()?)?;
    Ok((Shape::Circle { radius: radius * unit }, unit))
}

fn parse_box(args: &mut Args<'_>) -> Result<(Shape, f64), CommandError> {
    let (width, height) = (parse_length(args, "width")?, parse_length(args, "height")?);
    if width.min(height) < 0.0 {
        return Err(CommandError::NegativeLength("height or width"));
    }
    let unit = parse_unit(args.bytes()?)?;
    Ok((Shape::Box { half_width: width * unit / 2.0, half_height: height * unit / 2.0 }, unit))
}
