//! Page use as a grid of cells, drawn in the terminal or as SVG.

use std::io::{self, Write};

use console::Style;
use serde::Serialize;
use svg::node::element::{Rectangle, Text, Title};
use svg::{Document, Node};

use super::output::{count, counted, percent, ratio, size};
use super::survey::Survey;
use crate::values::Kind;

/// For each type in turn: one of a terminal's 256 colours, and the nearest in RGB.
const COLOURS: [(u8, &str); 7] = [
    (33, "#1f77d0"),
    (214, "#f0a020"),
    (35, "#18a565"),
    (135, "#9d5fe0"),
    (44, "#17becf"),
    (211, "#f080b0"),
    (137, "#a0785a"),
];
const DAMAGED: (u8, &str) = (196, "#e01b24");
const FREE: (u8, &str) = (244, "#e9ecf0");
const SHADES: [char; 4] = ['░', '▒', '▓', '█'];

const CELL_PIXELS: usize = 10;
const MARGIN_PIXELS: usize = 20;
const LABEL_PIXELS: usize = 76;
const TOP_PIXELS: usize = 84;

#[derive(Clone, Default, Serialize)]
struct Cell {
    used_pages: u64,
    damaged_pages: u64,
    #[serde(rename = "pages_by_type")]
    by_kind: [u64; Kind::ALL.len()],
}

impl Cell {
    /// The type with the most pages here.
    fn kind(&self) -> Option<Kind> {
        let pages = |kind: &Kind| self.by_kind[*kind as usize];
        Kind::ALL.into_iter().max_by_key(pages).filter(|_| self.used_pages > 0)
    }

    fn colour(&self) -> (u8, &'static str) {
        if self.damaged_pages > 0 { DAMAGED } else { self.kind().map_or(FREE, colour_of) }
    }
}

fn colour_of(kind: Kind) -> (u8, &'static str) {
    COLOURS[kind as usize % COLOURS.len()]
}

fn letter_of(kind: Kind) -> char {
    match kind {
        Kind::String => 'S',
        Kind::List => 'L',
        Kind::Hash => 'H',
        Kind::Set => 'E',
        Kind::SortedSet => 'Z',
        Kind::Stream => 'M',
    }
}

/// `None` stands for damage.
fn glyph_when_full(kind: Option<Kind>) -> char {
    match kind {
        None => 'X',
        Some(_) if console::colors_enabled() => '█',
        Some(kind) => letter_of(kind),
    }
}

/// Covers the file from its start to its last used page. The rest is free, and often vast.
#[derive(Serialize)]
pub struct Picture {
    page_size: u64,
    pages: u64,
    used_pages: u64,
    pages_per_cell: u64,
    types: [&'static str; Kind::ALL.len()],
    cells: Vec<Cell>,
    #[serde(skip)]
    columns: usize,
}

impl Picture {
    pub fn new(survey: &Survey, columns: usize, rows: usize) -> Self {
        let frontier = survey.frontier();
        let pages_per_cell = frontier.div_ceil((columns * rows) as u64).max(1);
        let mut cells = vec![Cell::default(); frontier.div_ceil(pages_per_cell) as usize];
        for (run, item) in survey.runs() {
            for index in run.first / pages_per_cell..run.end().div_ceil(pages_per_cell) {
                let start = index * pages_per_cell;
                let pages = run.end().min(start + pages_per_cell) - run.first.max(start);
                let cell = &mut cells[index as usize];
                cell.used_pages += pages;
                cell.by_kind[item.kind as usize] += pages;
                cell.damaged_pages += if item.contents.is_err() { pages } else { 0 };
            }
        }
        let (page_size, pages) = (survey.geometry.page_size, survey.geometry.pages);
        let (used_pages, types) = (survey.used_pages(), Kind::ALL.map(Kind::name));
        Self { page_size, pages, used_pages, pages_per_cell, types, cells, columns }
    }

    pub fn draw(&self, out: &mut dyn Write) -> io::Result<()> {
        let paint = |(colour, _), glyph: char| Style::new().color256(colour).apply_to(glyph);
        let dim = Style::new().dim();
        writeln!(out, "{}\n{}\n", Style::new().bold().apply_to(self.headline()), self.scale())?;
        for (row, cells) in self.cells.chunks(self.columns).enumerate() {
            write!(out, "{:>10} ", dim.apply_to(self.offset_of(row)))?;
            for cell in cells {
                write!(out, "{}", paint(cell.colour(), self.glyph(cell)))?;
            }
            writeln!(out)?;
        }
        let legend = self.legend().map(|(kind, text)| {
            format!("{} {text}", paint(kind.map_or(DAMAGED, colour_of), glyph_when_full(kind)))
        });
        writeln!(out, "\n{}", legend.collect::<Vec<_>>().join("  "))?;
        let fullness = match console::colors_enabled() {
            true => "░ up to 25% used  ▒ 50%  ▓ 75%  █ 100%",
            false => "a small letter: up to half used",
        };
        writeln!(out, "{}", dim.apply_to(format_args!("· free  {fullness}")))
    }

    /// With colour to show the type, a shade shows how full a cell is. Without, a letter shows both.
    fn glyph(&self, cell: &Cell) -> char {
        let Some(kind) = cell.kind() else { return '·' };
        let quarters = ((self.fullness(cell) * 4.0).ceil() as usize).clamp(1, 4);
        match () {
            () if cell.damaged_pages > 0 => glyph_when_full(None),
            () if console::colors_enabled() => SHADES[quarters - 1],
            () if quarters > 2 => letter_of(kind),
            () => letter_of(kind).to_ascii_lowercase(),
        }
    }

    pub fn svg(&self, caveats: &[String]) -> Document {
        let (left, grid_width) = (MARGIN_PIXELS + LABEL_PIXELS, self.columns * CELL_PIXELS);
        let bottom = TOP_PIXELS + self.cells.len().div_ceil(self.columns) * CELL_PIXELS;
        let (width, height) = (left + grid_width + MARGIN_PIXELS, bottom + 66 + 18 * caveats.len());
        let mut page = Document::new()
            .set("viewBox", (0, 0, width, height))
            .set("width", width)
            .set("height", height)
            .set("font-family", "sans-serif")
            .set("font-size", 12)
            .add(block(0, 0, width, height, "#ffffff"))
            .add(text(left, 32, self.headline()).set("font-size", 17).set("fill", "#1c2128"))
            .add(text(left, 52, self.scale()));
        let shown = (self.shown_share() * grid_width as f64).ceil() as usize;
        page.append(block(left, 63, grid_width - 1, 8, FREE.1));
        page.append(block(left, 63, shown.min(grid_width - 1), 8, "#57606a"));
        page.append(text(left - 8, 71, "whole file").set("text-anchor", "end"));
        for (index, cell) in self.cells.iter().enumerate() {
            let (row, column) = (index / self.columns, index % self.columns);
            let (x, y) = (left + column * CELL_PIXELS, TOP_PIXELS + row * CELL_PIXELS);
            if column == 0 && row % 4 == 0 {
                page.append(text(left - 8, y + 9, self.offset_of(row)).set("text-anchor", "end"));
            }
            page.append(self.square(index, cell, x, y));
        }
        let mut x = left;
        for (kind, name) in self.legend() {
            let (_, colour) = kind.map_or(DAMAGED, colour_of);
            page.append(block(x, bottom + 17, CELL_PIXELS, CELL_PIXELS, colour));
            let next = x + 36 + 7 * name.len();
            page.append(text(x + 16, bottom + 26, name));
            x = next;
        }
        let hint = "A cell has the colour of its commonest type, and is paler the emptier it is.";
        for (line, note) in
            std::iter::once(hint).chain(caveats.iter().map(String::as_str)).enumerate()
        {
            page.append(text(left, bottom + 48 + 18 * line, note));
        }
        page
    }

    fn square(&self, index: usize, cell: &Cell, x: usize, y: usize) -> Rectangle {
        let square = block(x, y, CELL_PIXELS - 1, CELL_PIXELS - 1, cell.colour().1);
        let Some(kind) = cell.kind() else { return square };
        let opacity = if cell.damaged_pages > 0 { 1.0 } else { 0.2 + 0.8 * self.fullness(cell) };
        let (page, used) = (index as u64 * self.pages_per_cell, cell.used_pages);
        let tip = format!("page {page}: {}, {}", percent(used, self.pages_per_cell), kind.name());
        square.set("opacity", format!("{opacity:.2}")).add(Title::new(tip))
    }

    fn fullness(&self, cell: &Cell) -> f64 {
        ratio(cell.used_pages, self.pages_per_cell)
    }

    fn shown_pages(&self) -> u64 {
        (self.cells.len() as u64 * self.pages_per_cell).min(self.pages)
    }

    fn shown_share(&self) -> f64 {
        ratio(self.shown_pages(), self.pages)
    }

    fn bytes(&self, pages: u64) -> String {
        size(pages.saturating_mul(self.page_size))
    }

    fn offset_of(&self, row: usize) -> String {
        self.bytes((row * self.columns) as u64 * self.pages_per_cell)
    }

    fn headline(&self) -> String {
        let (used, all) = (self.used_pages, self.pages);
        format!("{} of {} pages used ({})", count(used), count(all), percent(used, all))
    }

    fn scale(&self) -> String {
        let cell = format!("A cell is {}.", counted(self.pages_per_cell, "page"));
        if self.shown_pages() == self.pages {
            return format!("{cell} This is all {}.", self.bytes(self.pages));
        }
        let (shown, all) = (self.bytes(self.shown_pages()), self.bytes(self.pages));
        format!("{cell} This is the first {shown} of {all}; the rest is free.")
    }

    /// Each type that is present, or `None` for damage, with its name and size.
    fn legend(&self) -> impl Iterator<Item = (Option<Kind>, String)> {
        let pages_of = |kind| self.cells.iter().map(|cell| cell.by_kind[kind as usize]).sum();
        let damaged: u64 = self.cells.iter().map(|cell| cell.damaged_pages).sum();
        let kinds = Kind::ALL.map(|kind| (Some(kind), kind.name(), pages_of(kind)));
        let present = kinds.into_iter().chain([(None, "damaged", damaged)]).filter(|row| row.2 > 0);
        present.map(|(kind, name, pages)| (kind, format!("{name} {}", self.bytes(pages))))
    }
}

fn block(x: usize, y: usize, width: usize, height: usize, colour: &str) -> Rectangle {
    Rectangle::new()
        .set("x", x)
        .set("y", y)
        .set("width", width)
        .set("height", height)
        .set("fill", colour)
}

fn text(x: usize, y: usize, words: impl Into<String>) -> Text {
    Text::new(words).set("x", x).set("y", y).set("fill", "#57606a")
}
