//! Gives a snapshot its big values, a few parts at a time.
//!
//! A big value is captured by freezing its directory, which copies no part. Such values are saved
//! after all other keys. Nothing can be written in the middle of one, so until it had ended, the
//! writers of other keys would be filling the queue.

use std::collections::VecDeque;

use super::{BATCH_BYTES, Batch};
use crate::rdb::{Outline, Stretch};
use crate::store::Store;
use crate::swapfile::ReadError;
use crate::values::End;
use crate::values::parts::PartStore;
use crate::vm::Use;

pub(super) struct BigValue {
    pub database: usize,
    pub key: Box<[u8]>,
    /// What is left to save of it.
    pub outline: Outline,
}

pub(super) type BigValues = VecDeque<BigValue>;

impl Store {
    /// Fills the open batch with the next stretches of the big values.
    pub(super) fn capture_some_parts(&mut self) {
        let mut batch = std::mem::take(&mut self.snapshot.open);
        while batch.weight < BATCH_BYTES
            && let Some(mut value) = self.snapshot.big_values.pop_front()
        {
            batch.begin_big_value(value.database, &value.key);
            self.capture_stretches(&mut value.outline, &mut batch);
            if !value.outline.is_empty() {
                self.snapshot.big_values.push_front(value);
            }
        }
        self.snapshot.open = batch;
    }

    fn capture_stretches(&mut self, outline: &mut Outline, batch: &mut Batch) {
        while batch.weight < BATCH_BYTES
            && let Some(stretch) = outline.take(self.long_texts(), BATCH_BYTES - batch.weight)
        {
            match stretch {
                Stretch::Raw(bytes) => batch.add_raw(&bytes),
                Stretch::Parts(format, layout, ranks) => {
                    for share in layout.shares(ranks, End::Front) {
                        let part = self.capture_part(batch, share);
                        batch.add_part(format, part);
                    }
                }
                Stretch::Stubbed(part) => {
                    // Which texts come next depends on what is in the part, so it is read now.
                    let place = self.place_of_part(part.id);
                    let loaded = self.load_at(place, Use::Read).and_then(|()| {
                        let bytes = self.value_at(place).as_string().expect("a part is a string");
                        let texts = self.long_texts();
                        outline.expand(&part, bytes, texts).map_err(|_| ReadError::Missing)
                    });
                    if let Err(cause) = loaded {
                        batch.add_damage(cause);
                    }
                }
            }
        }
    }

    pub(super) fn capture_part(
        &mut self,
        batch: &mut Batch,
        share: crate::values::parts::Share<'_>,
    ) -> super::batch::CapturedPart {
        let id = share.part.id().expect("all of a value's parts are in the store, or none is");
        let place = self.place_of_part(id);
        batch.capture_part(&self.keyspace[place], share.offsets, self.vm.as_mut())
    }
}
