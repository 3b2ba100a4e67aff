//! Points and shapes on the Earth, taken to be a sphere of the size that Redis gives it.

use std::f64::consts::FRAC_PI_2;

const EARTH_RADIUS_METERS: f64 = 6_372_797.560_856;

pub const MAX_LONGITUDE: f64 = 180.0;
/// Where the square Web Mercator map ends.
pub const MAX_LATITUDE: f64 = 85.051_128_78;

/// In degrees.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn is_on_map(self) -> bool {
        self.longitude.abs() <= MAX_LONGITUDE && self.latitude.abs() <= MAX_LATITUDE
    }

    /// The great-circle distance, by the haversine formula.
    pub fn meters_to(self, other: Self) -> f64 {
        let half_sine = |from: f64, to: f64| ((to.to_radians() - from.to_radians()) / 2.0).sin();
        let across = half_sine(self.longitude, other.longitude);
        if across == 0.0 {
            return self.meters_north_or_south(other);
        }
        let along = half_sine(self.latitude, other.latitude);
        let narrowing = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let haversine = along * along + narrowing * across * across;
        // Rounding can take opposite points past 1, which has no arcsine.
        2.0 * EARTH_RADIUS_METERS * haversine.min(1.0).sqrt().asin()
    }

    /// The point of the surface that is above the vertices' centre of mass.
    pub fn amid(vertices: &[Self]) -> Self {
        let sum = |axis: fn(f64, f64) -> f64| -> f64 {
            vertices
                .iter()
                .map(|it| axis(it.longitude.to_radians(), it.latitude.to_radians()))
                .sum()
        };
        let x = sum(|longitude, latitude| latitude.cos() * longitude.cos());
        let y = sum(|longitude, latitude| latitude.cos() * longitude.sin());
        let z = sum(|_, latitude| latitude.sin());
        let latitude = z.atan2(x.hypot(y)).to_degrees().clamp(-MAX_LATITUDE, MAX_LATITUDE);
        Self { longitude: y.atan2(x).to_degrees(), latitude }
    }

    /// Whether the way due east from here crosses an odd number of the polygon's edges.
    fn is_within(self, vertices: &[Self]) -> bool {
        let edges = vertices.iter().zip(vertices.iter().cycle().skip(1));
        let crossed = edges.filter(|(from, to)| {
            let share = (self.latitude - from.latitude) / (to.latitude - from.latitude);
            (from.latitude > self.latitude) != (to.latitude > self.latitude)
                && self.longitude < from.longitude + share * (to.longitude - from.longitude)
        });
        crossed.count() % 2 == 1
    }

    fn meters_north_or_south(self, other: Self) -> f64 {
        EARTH_RADIUS_METERS * (other.latitude.to_radians() - self.latitude.to_radians()).abs()
    }
}

/// An area around a centre, in meters, or one within some vertices.
#[derive(Clone, Debug)]
pub enum Shape {
    Circle {
        radius: f64,
    },
    Box {
        half_width: f64,
        half_height: f64,
    },
    /// Its edges are straight on a map of longitude against latitude.
    Polygon(Vec<Point>),
}

impl Shape {
    /// The distance from `centre` to `point`, if the point is inside.
    #[inline]
    pub fn meters_if_inside(&self, centre: Point, point: Point) -> Option<f64> {
        match *self {
            Self::Polygon(ref vertices) => {
                point.is_within(vertices).then(|| centre.meters_to(point))
            }
            Self::Circle { radius } => Some(centre.meters_to(point)).filter(|&far| far <= radius),
            Self::Box { half_width, half_height } => {
                let abreast = Point { longitude: centre.longitude, ..point };
                (point.meters_north_or_south(centre) <= half_height
                    && point.meters_to(abreast) <= half_width)
                    .then(|| centre.meters_to(point))
            }
        }
    }

    /// From the centre to the farthest edge or corner.
    pub fn reach_meters(&self, centre: Point) -> f64 {
        match *self {
            Self::Polygon(ref vertices) => {
                vertices.iter().map(|&it| centre.meters_to(it)).fold(0.0, f64::max)
            }
            Self::Circle { radius } => radius,
            Self::Box { half_width, half_height } => half_width.hypot(half_height),
        }
    }

    /// No point inside differs from `centre` by more degrees of longitude and latitude than these.
    pub fn reach_degrees(&self, centre: Point) -> (f64, f64) {
        let (east, north) = match *self {
            Self::Polygon(ref vertices) => {
                let farthest = |degrees: fn(Point) -> f64| {
                    vertices
                        .iter()
                        .map(|&it| (degrees(it) - degrees(centre)).abs())
                        .fold(0.0, f64::max)
                };
                return (
                    farthest(|it| it.longitude).min(MAX_LONGITUDE),
                    farthest(|it| it.latitude),
                );
            }
            Self::Circle { radius } => (radius, radius),
            Self::Box { half_width, half_height } => (half_width, half_height),
        };
        let latitude = (north / EARTH_RADIUS_METERS).to_degrees().min(180.0);
        // A meter spans the most longitude on the side nearest to a pole.
        let poleward = (centre.latitude.abs() + latitude).min(MAX_LATITUDE).to_radians();
        let half_sine = (east / EARTH_RADIUS_METERS / 2.0).min(FRAC_PI_2).sin() / poleward.cos();
        (2.0 * half_sine.min(1.0).asin().to_degrees(), latitude)
    }
}
