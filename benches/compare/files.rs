//! Puts a server's files into the kernel's page cache, or keeps them out of it.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use rustix::fs::{Advice, SeekFrom, fadvise, seek};
use rustix::io::Errno;

const DROP_INTERVAL: Duration = Duration::from_millis(50);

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
    let drop_pages = || for_each_file(dir, &|file| Ok(fadvise(file, 0, None, Advice::DontNeed)?));
    sync(dir)?;
    drop_pages()?;
    std::thread::scope(|scope| {
        let (working, ended) = mpsc::channel::<()>();
        let dropper = scope.spawn(move || {
            while ended.recv_timeout(DROP_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                drop_pages()?;
            }
            io::Result::Ok(())
        });
        let result = work();
        drop(working);
        dropper.join().expect("dropping pages does not panic")?;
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
