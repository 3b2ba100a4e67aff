//! The disk's own limit: what `fio` gets from it through io_uring, with no server in between.

use std::fs;
use std::io::ErrorKind;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::DISK_READ_RATE;
use crate::options::Options;
use crate::report::Report;

const COLUMN: &str = "fio";
/// Name and depth of the queue.
const ROWS: [(&str, u32); 3] =
    [("Disk, 1 read at a time", 1), ("Disk, 50 at a time", 50), ("Disk, 512 at a time", 512)];

pub fn run(options: &Options, report: &mut Report, time: Duration) -> Result<()> {
    fs::create_dir_all(&options.dir)?;
    let scratch = TempDir::with_prefix_in("compare-", &options.dir)?;
    for (row, depth) in ROWS.into_iter().filter(|row| options.wants(row.0)) {
        // The first run writes a file as large as the suite's data.
        let fio = Command::new("fio")
            .args(["--name=limit", "--ioengine=io_uring", "--direct=1", "--rw=randread", "--bs=1k"])
            .args(["--time_based", "--output-format=json", "--iodepth_batch_submit=0"])
            .arg(format!("--iodepth_batch_complete_max={depth}"))
            .arg(format!("--iodepth={depth}"))
            .arg(format!("--size={}", options.swap_data_bytes()))
            .arg(format!("--runtime={}ms", time.as_millis()))
            .current_dir(&scratch)
            .output();
        if fio.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            eprintln!("The disk's own limit is left out, since fio is not on PATH.");
            break;
        }
        report.attempt_as(row, COLUMN, |report| {
            let fio = fio?;
            ensure!(fio.status.success(), "{}", String::from_utf8_lossy(&fio.stderr));
            let results: serde_json::Value = serde_json::from_slice(&fio.stdout)?;
            let rate = results["jobs"][0]["read"]["iops"].as_f64().context("fio gave no rate")?;
            report.note(DISK_READ_RATE, row, COLUMN, &[rate / 1e3]);
            Ok(())
        })?;
    }
    Ok(())
}
