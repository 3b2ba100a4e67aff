//! The text of INFO.

use std::fmt::{Display, Write};

#[derive(Default)]
pub struct Fields(String);

impl Fields {
    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn begin_section(&mut self, title: &str) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        self.0.extend([gap, "# ", title, "\r\n"]);
    }

    pub fn add(&mut self, name: impl Display, value: impl Display) {
        // Writing to a `String` cannot fail.
        let _ = write!(self.0, "{name}:{value}\r\n");
    }

    pub fn add_size(&mut self, name: &str, bytes: usize) {
        self.add(name, bytes);
        match (bytes.max(1).ilog2() / 10) as usize {
            0 => self.add(format_args!("{name}_human"), format_args!("{bytes}B")),
            power => {
                let amount = bytes as f64 / 1024_f64.powi(power as i32);
                let unit = &"BKMGTPE"[power..=power];
                self.add(format_args!("{name}_human"), format_args!("{amount:.2}{unit}"));
            }
        }
    }
}
