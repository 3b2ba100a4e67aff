//! The runtime of a thread that serves sockets. Each has one task, which works in rounds.

use std::future::poll_fn;
use std::io;
use std::task::{Poll, Waker};

use tokio::runtime::{Builder, LocalOptions, LocalRuntime};

pub(super) fn build() -> io::Result<LocalRuntime> {
    // Other threads' wake-ups must not keep the task from looking at its sockets.
    Builder::new_current_thread()
        .enable_all()
        .event_interval(2)
        .build_local(LocalOptions::default())
}

pub(super) fn run<T: 'static>(
    runtime: &LocalRuntime,
    task: impl Future<Output = T> + 'static,
) -> io::Result<T> {
    // As a task, it is woken without the system call that the main future would need.
    Ok(runtime.block_on(runtime.spawn_local(tokio::task::unconstrained(task)))?)
}

pub(super) async fn current_waker() -> Waker {
    poll_fn(|cx| Poll::Ready(cx.waker().clone())).await
}
