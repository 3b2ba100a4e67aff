//! Which parts of the grid a search has to read.
//!
//! The grid is cut into tiles so big that the centre's tile and the eight around it hold the whole
//! shape. Each is then trimmed to the shape's bounds. Tile size and order decide the order of an
//! unsorted reply, so they follow Redis's; the trimming only saves work.

use std::ops::RangeInclusive;

use super::grid::{BITS, SIDE, Square};
use super::sphere::{MAX_LATITUDE, MAX_LONGITUDE, Point, Shape};

const HALF_EQUATOR_METERS: f64 = 20_037_726.37;

/// Steps east and north from the centre's tile.
const TILE_ORDER: [(i64, i64); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// Tiles of this many bits are a quarter of the map.
const QUARTER_BITS: u32 = BITS - 1;

/// A rectangle of squares.
pub struct Patch {
    columns: RangeInclusive<u32>,
    rows: RangeInclusive<u32>,
}

impl Patch {
    /// Every square in the patch has one of these scores; so do some outside it.
    pub fn scores(&self) -> RangeInclusive<f64> {
        let score = |column: &u32, row: &u32| Square { column: *column, row: *row }.score();
        score(self.columns.start(), self.rows.start())..=score(self.columns.end(), self.rows.end())
    }

    #[inline]
    pub fn contains(&self, square: Square) -> bool {
        self.columns.contains(&square.column) && self.rows.contains(&square.row)
    }
}

/// A shape's bounds along one axis, in squares. Columns may run past the date line on either side.
#[derive(Clone, Copy)]
struct Span {
    first: i64,
    centre: i64,
    last: i64,
}

impl Span {
    fn new(centre: u32, reach_degrees: f64, max_degrees: f64) -> Self {
        let reach = (reach_degrees / (2.0 * max_degrees) * f64::from(SIDE)) as i64 + 1;
        let centre = i64::from(centre.min(SIDE - 1));
        Self { first: centre - reach, centre, last: centre + reach }
    }

    fn fits_three_tiles(self, tile_bits: u32) -> bool {
        let tiles_away = |index: i64| (index >> tile_bits).abs_diff(self.centre >> tile_bits);
        tiles_away(self.first) <= 1 && tiles_away(self.last) <= 1
    }

    /// The part of the span in the tile that is `step` from the centre's.
    fn in_tile(self, step: i64, tile_bits: u32) -> Option<RangeInclusive<u32>> {
        let start = ((self.centre >> tile_bits) + step) << tile_bits;
        let end = start + (1 << tile_bits) - 1;
        let wrap = |index: i64| index.rem_euclid(SIDE.into()) as u32;
        if tile_bits == QUARTER_BITS {
            // With two tiles to an axis, both steps lead to the same one.
            return (step >= 0).then(|| wrap(start)..=wrap(end));
        }
        let (start, end) = (start.max(self.first), end.min(self.last));
        (start <= end).then(|| wrap(start)..=wrap(end))
    }
}

/// Patches that do not overlap and together hold every point in the shape.
pub fn cover(centre: Point, shape: &Shape) -> impl Iterator<Item = Patch> + use<> {
    let (square, (east, north)) = (Square::around(centre), shape.reach_degrees(centre));
    let columns = Span::new(square.column, east, MAX_LONGITUDE);
    let rows = Span::new(square.row, north, MAX_LATITUDE);
    let side = i64::from(SIDE);
    let edges = [
        (columns.first <= 0 || columns.last >= side)
            .then_some(Patch { columns: SIDE..=SIDE, rows: 0..=SIDE }),
        (rows.last >= side).then_some(Patch { columns: 0..=SIDE - 1, rows: SIDE..=SIDE }),
    ];
    let rows = Span { first: rows.first.max(0), last: rows.last.min(side - 1), ..rows };
    let tile_bits = (least_tile_bits(centre, shape)..QUARTER_BITS)
        .find(|&bits| columns.fits_three_tiles(bits) && rows.fits_three_tiles(bits))
        .unwrap_or(QUARTER_BITS);
    let tiles = TILE_ORDER.into_iter().map(move |(east, north)| {
        Some(Patch {
            columns: columns.in_tile(east, tile_bits)?,
            rows: rows.in_tile(north, tile_bits)?,
        })
    });
    tiles.chain(edges).flatten()
}

/// Tiles two to four times the shape's reach at the equator, and more towards the poles.
fn least_tile_bits(centre: Point, shape: &Shape) -> u32 {
    let halvings = (HALF_EQUATOR_METERS / shape.reach_meters(centre)).log2().ceil() as u32;
    let polar = [66.0, 80.0].into_iter().filter(|&line| centre.latitude.abs() > line).count();
    (BITS + 1 + polar as u32).saturating_sub(halvings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_point_inside_a_shape_is_in_exactly_one_patch() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut near = |centre: Point, degrees: f64| {
            let mut shift = |from: f64, max: f64| {
                (from + (random.f64() * 2.0 - 1.0) * degrees).clamp(-max, max)
            };
            Point {
                longitude: shift(centre.longitude, MAX_LONGITUDE),
                latitude: shift(centre.latitude, MAX_LATITUDE),
            }
        };
        let mut inside = 0;
        for round in 0..2000 {
            let (centre, meters) = (near(Point::default(), 190.0), 1.5_f64.powi(round % 45));
            let shape = match round % 4 {
                0 => Shape::Circle { radius: meters },
                1 => Shape::Polygon([(); 5].map(|()| near(centre, meters / 50_000.0)).into()),
                _ => Shape::Box { half_width: meters, half_height: meters / 3.0 },
            };
            let patches: Vec<_> = cover(centre, &shape).collect();
            let mirrored = Point { longitude: -centre.longitude, ..centre };
            for from in [centre, mirrored].repeat(25) {
                let square = Square::around(near(from, meters / 50_000.0));
                if shape.meters_if_inside(centre, square.centre()).is_some() {
                    let holders = patches.iter().filter(|patch| {
                        patch.contains(square) && patch.scores().contains(&square.score())
                    });
                    assert_eq!(holders.count(), 1, "{square:?} in {shape:?} around {centre:?}");
                    inside += 1;
                }
            }
        }
        assert!(inside > 10_000);
    }
}
