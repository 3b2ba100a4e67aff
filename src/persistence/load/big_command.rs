//! A big command of the AOF. The loader only measures it, and the main thread reads it when its turn
//! comes, as it does a client's big request.

use std::io::BufReader;
use std::ops::Range;
use std::sync::Arc;

use super::loader::READ_BYTES;
use crate::alloc::{self, Reservation};
use crate::filesystem::{Cursor, Handle};
use crate::persistence::aof::{CommandFault, CommandReader};
use crate::resp::{Batch, BatchSize};
use crate::spool::Spool;
use crate::store::Store;
use crate::vm::Vm;

pub struct BigCommand {
    file: Handle,
    place: Range<u64>,
    size: BatchSize,
    reservation: Reservation,
}

impl BigCommand {
    pub(super) fn new(file: &Handle, place: Range<u64>, size: BatchSize) -> Self {
        Self { file: Arc::clone(file), place, size, reservation: Reservation::default() }
    }

    /// Has values make way for it. Returns false if some have yet to leave RAM.
    pub(super) fn make_way(&mut self, store: &mut Store) -> bool {
        self.reservation.hold(self.size.bytes());
        store.make_way_for_request();
        !(store.vm().is_some_and(Vm::is_storing) && store.is_still_draining())
    }

    /// Call after [`Self::make_way`].
    pub(super) fn read(self, store: &mut Store, spool: &Spool) -> Result<Batch, CommandFault> {
        let Self { file, place, size, reservation } = self;
        let is_mapped = store.should_map_request(size.bytes());
        drop(reservation);
        alloc::return_free_memory();
        let batch = Batch::read(size, is_mapped.then_some(spool), |batch| {
            let input = BufReader::with_capacity(READ_BYTES, Cursor::new(&file, place.start));
            CommandReader::new(input, place.start, place.end).copy_command(batch)
        });
        file.drop_cached(place);
        batch
    }
}
