//! Tells the event loop which connections' sockets have become ready.

use std::sync::Arc;
use std::task::{Wake, Waker};

use crossbeam_channel::{Receiver, Sender, unbounded};

pub(super) struct Wakeups<Id> {
    sender: Sender<Id>,
    receiver: Receiver<Id>,
    event_loop: Waker,
}

struct ConnectionWaker<Id> {
    id: Id,
    sender: Sender<Id>,
    event_loop: Waker,
}

impl<Id: Copy> Wake for ConnectionWaker<Id> {
    fn wake(self: Arc<Self>) {
        if self.sender.send(self.id).is_ok() {
            self.event_loop.wake_by_ref();
        }
    }
}

impl<Id: Copy + Send + Sync + 'static> Wakeups<Id> {
    pub fn new(event_loop: Waker) -> Self {
        let (sender, receiver) = unbounded();
        Self { sender, receiver, event_loop }
    }

    pub fn waker_for(&self, id: Id) -> Waker {
        Arc::new(ConnectionWaker {
            id,
            sender: self.sender.clone(),
            event_loop: self.event_loop.clone(),
        })
        .into()
    }

    pub fn is_empty(&self) -> bool {
        self.receiver.is_empty()
    }

    pub fn take(&self) -> impl Iterator<Item = Id> {
        self.receiver.try_iter()
    }
}
