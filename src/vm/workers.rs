//! The threads that run jobs. They share only channels with the main thread.
//!
//! Write-back has a thread of its own in both modes, so that no read ever waits behind it.

use std::io;
use std::task::Waker;

use crossbeam_channel::{Receiver, Sender, select_biased, unbounded};

use super::{Disk, Done, Job};
use crate::alloc::{self, Receipt};
use crate::process::set_thread_patient;

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueLengths {
    pub waiting: usize,
    pub running: usize,
    pub finished: usize,
    pub threads: usize,
}

/// The threads end when this is dropped.
pub struct Workers {
    /// Clients wait for reads, so these go before all other jobs.
    reads: Sender<Job>,
    others: Sender<Job>,
    write_backs: Sender<Job>,
    finished: Receiver<(Done, Receipt)>,
    outstanding: usize,
    threads: usize,
}

impl Workers {
    /// `waker` is woken whenever a job has finished.
    pub fn start(threads: usize, disk: &Disk, waker: &Waker) -> io::Result<Self> {
        let (reads, read_queue) = unbounded();
        let (others, other_queue) = unbounded();
        let (write_backs, write_back_queue) = unbounded();
        let (results, finished) = unbounded();
        let worker = Worker { results, disk: disk.clone(), waker: waker.clone() };
        for number in 0..threads {
            let worker = worker.clone();
            let queues = [read_queue.clone(), other_queue.clone()];
            alloc::spawn(&format!("swap-{number}"), || worker.serve(queues))?;
        }
        let write_back = move || write_back_queue.iter().try_for_each(|job| worker.run(job));
        alloc::spawn("swap-write-back", write_back)?;
        Ok(Self { reads, others, write_backs, finished, outstanding: 0, threads })
    }

    pub fn submit(&mut self, job: Job) {
        let queue = match job {
            Job::Read(_) => &self.reads,
            Job::WriteBack(_) => &self.write_backs,
            Job::Encode(..) | Job::Write(_) | Job::Punch(_) | Job::Check(_) => &self.others,
        };
        assert!(queue.send(job).is_ok(), "no thread is there to run a swap job");
        self.outstanding += 1;
    }

    pub fn next_finished(&mut self) -> Option<Done> {
        let (done, receipt) = self.finished.try_recv().ok()?;
        receipt.publish();
        self.outstanding -= 1;
        Some(done)
    }

    pub fn queue_lengths(&self) -> QueueLengths {
        let waiting = self.reads.len() + self.others.len() + self.write_backs.len();
        let finished = self.finished.len();
        let running = self.outstanding.saturating_sub(waiting + finished);
        QueueLengths { waiting, running, finished, threads: self.threads }
    }
}

#[derive(Clone)]
struct Worker {
    results: Sender<(Done, Receipt)>,
    disk: Disk,
    waker: Waker,
}

impl Worker {
    /// Returns when [`Workers`] has been dropped.
    fn serve(self, [reads, others]: [Receiver<Job>; 2]) -> Option<()> {
        let mut was_warm = false;
        loop {
            // Short of cores, work from the page cache must not stall the main thread that feeds it,
            // while reads from the disk must be started at once.
            let is_warm = self.disk.device.is_warm();
            if std::mem::replace(&mut was_warm, is_warm) != is_warm {
                set_thread_patient(is_warm);
            }
            let job = select_biased! { recv(reads) -> job => job, recv(others) -> job => job };
            self.run(job.ok()?)?;
        }
    }

    /// `None` if nobody is left to take the result.
    fn run(&self, job: Job) -> Option<()> {
        let done = job.run(&self.disk);
        self.results.send((done, Receipt::take())).ok()?;
        self.waker.wake_by_ref();
        Some(())
    }
}
