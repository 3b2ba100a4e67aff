//! Puts a server's files into the kernel's page cache, or keeps them out of it.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use rustix::fs::{Advice, SeekFrom, fadvise, seek};
use rustix::io::Errno;

const CHORE_INTERVAL: Duration = Duration::from_millis(50);

/// Writes out dirty pages, which cannot be dropped and would be flushed during someone's row.
pub fn sync(dir: &Path) -> io::Result<()> {
    for_each_file(dir, &|file| file.sync_data())
}

/// Reads everything but the holes.
pub fn warm(dir: &Path) -> io::Result<()> {
    for_each_file(dir, &|mut file| {
        let mut end = 0;
        loop {
            let start = match seek(file, SeekFrom::Data(end)) {
                Err(Errno::NXIO) => return Ok(()),
                start => start?,
            };
            end = seek(file, SeekFrom::Hole(start))?;
            file.seek(io::SeekFrom::Start(start))?;
            let mut data = io::BufReader::with_capacity(1 << 18, file.take(end - start));
            io::copy(&mut data, &mut io::sink())?;
        }
    })
}

/// Runs `work` while the files are dropped again and again, as on a machine short of RAM.
pub fn while_cold<T>(dir: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    drop_cached(dir)?;
    while_repeating(|| drop_clean_pages(dir), work)
}

pub fn drop_cached(dir: &Path) -> io::Result<()> {
    sync(dir)?;
    drop_clean_pages(dir)
}

/// Also returns the most bytes of disk that the files took during `work`.
pub fn most_disk_use<T>(dir: &Path, work: impl FnOnce() -> Result<T>) -> Result<(T, u64)> {
    let mut most = 0;
    let measure = || {
        let total = Cell::new(0);
        for_each_file(dir, &|file| {
            file.metadata().map(|it| total.update(|sum| sum + it.blocks()))
        })?;
        most = most.max(total.get() * 512);
        Ok(())
    };
    Ok((while_repeating(measure, work)?, most))
}

fn drop_clean_pages(dir: &Path) -> io::Result<()> {
    for_each_file(dir, &|file| Ok(fadvise(file, 0, None, Advice::DontNeed)?))
}

fn while_repeating<T>(
    mut chore: impl FnMut() -> io::Result<()> + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    std::thread::scope(|scope| {
        let (working, ended) = mpsc::channel::<()>();
        let helper = scope.spawn(move || {
            while ended.recv_timeout(CHORE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                chore()?;
            }
            io::Result::Ok(())
        });
        let result = work();
        drop(working);
        helper.join().expect("a chore does not panic")?;
        result
    })
}

fn for_each_file(dir: &Path, action: &impl Fn(&File) -> io::Result<()>) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        let outcome = if path.is_dir() {
            for_each_file(&path, action)
        } else {
            File::open(path).and_then(|file| action(&file))
        };
        match outcome {
            // Compaction deletes files as we walk.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            outcome => outcome?,
        }
    }
    Ok(())
}
