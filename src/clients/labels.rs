//! What a client has said about itself.

use crate::commands::CommandError;
use crate::quota::{Charge, Quota};

/// The slow log keeps a copy of the name with each of its entries.
const LONGEST_LABEL: usize = 4 << 10;
/// Libraries set labels as they connect, so one of up to this length is never refused for room.
const USUAL_LABEL: usize = 64;

/// A text that fits in one field of CLIENT LIST. The default is empty.
#[derive(Default)]
pub(crate) struct Label(Option<Box<(Box<str>, Charge)>>);

impl Label {
    pub fn new(text: &[u8], quota: &Quota) -> Result<Self, CommandError> {
        if text.len() > LONGEST_LABEL {
            return Err(CommandError::LabelTooLong);
        }
        let text = str::from_utf8(text).ok().filter(|_| text.iter().all(u8::is_ascii_graphic));
        let text = text.ok_or(CommandError::InvalidClientName)?;
        let bytes = size_of::<(Box<str>, Charge)>() + text.len();
        if text.len() > USUAL_LABEL {
            quota.check(bytes)?;
        }
        Ok(Self((!text.is_empty()).then(|| Box::new((text.into(), quota.charge(bytes))))))
    }

    pub fn text(&self) -> &str {
        self.0.as_deref().map_or("", |(text, _)| text)
    }
}

#[derive(Default)]
pub(crate) struct Labels {
    pub name: Label,
    pub library: Label,
    pub library_version: Label,
}

impl Labels {
    pub fn charged_bytes(&self) -> usize {
        let labels = [&self.name, &self.library, &self.library_version];
        labels.iter().filter_map(|label| label.0.as_deref()).map(|(_, it)| it.bytes()).sum()
    }
}
