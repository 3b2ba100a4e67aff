//! Writes a checkpoint's index, on a thread of its own.

use std::io::{self, BufWriter, IntoInnerError};
use std::sync::Arc;
use std::task::Waker;

use super::DurableFile;
use crate::filesystem::FileError;
use crate::index::{FrameKind, Header, Writer};
use crate::persistence::snapshot::{Batches, Destination, Output, SaveError, Saver};
use crate::store::Store;
use crate::values;

/// Also returns the checkpoint's generation.
pub fn start_index(
    store: &mut Store,
    destination: &Destination<'_>,
    swap_file: &DurableFile,
    waker: &Waker,
) -> Result<(Saver, u64), SaveError> {
    let vm = store.vm().expect("only VM has checkpoints");
    let (geometry, file_header) = (vm.disk().geometry, swap_file.header());
    let header = Header {
        swap_file: file_header.id,
        generation: file_header.generations.newest + 1,
        page_size: geometry.page_size,
        pages: geometry.pages,
        hash_key: values::hash_key(),
        write_order: vm.write_order(),
        keys: store.keyspace().tables().map(|(_, table)| table.len() as u64).sum(),
        libraries: destination.libraries.len() as u64,
        part_ids: store.part_ids(),
        unix_ms: destination.unix_ms,
    };
    let path = destination.path.clone();
    let output = destination.create().map_err(FileError::of("write", &path))?;
    let file = Arc::clone(output.file());
    let mut index =
        Writer::new(BufWriter::new(output), &header).map_err(FileError::of("write", &path))?;
    for source in &destination.libraries {
        index.frame(FrameKind::Library, source).map_err(FileError::of("write", &path))?;
    }
    store.begin_checkpoint();
    let (swap_file, generation) = (swap_file.clone(), header.generation);
    let saver = Saver::spawn(store, file, &destination.path, waker, move |batches| {
        let output = write_batches(index, batches).map_err(FileError::of("write", &path))?;
        if !batches.is_cancelled() {
            swap_file.prepare(generation).map_err(SaveError::SwapFile)?;
            output.install()?;
        }
        Ok(())
    })?;
    Ok((saver, generation))
}

fn write_batches(mut index: Writer<BufWriter<Output>>, batches: &Batches) -> io::Result<Output> {
    while let Some((mut batch, _turn)) = batches.next(&crossbeam_channel::never()) {
        batch.read_frames(|kind, contents| index.frame(kind, contents))?;
        batches.give_back(batch);
    }
    index.finish()?.into_inner().map_err(IntoInnerError::into_error)
}
