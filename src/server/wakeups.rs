//! Tells the event loop which connections' sockets have become ready.

use std::sync::Arc;
use std::task::{Wake, Waker};

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::engine::ClientId;

pub(super) struct Wakeups {
    sender: Sender<ClientId>,
    receiver: Receiver<ClientId>,
    event_loop: Waker,
}

struct ConnectionWaker {
    id: ClientId,
    sender: Sender<ClientId>,
    event_loop: Waker,
}

impl Wake for ConnectionWaker {
    fn wake(self: Arc<Self>) {
        if self.sender.send(self.id).is_ok() {
            self.event_loop.wake_by_ref();
        }
    }
}

impl Wakeups {
    pub fn new(event_loop: Waker) -> Self {
        let (sender, receiver) = unbounded();
        Self { sender, receiver, event_loop }
    }

    pub fn waker_for(&self, id: ClientId) -> Waker {
        Arc::new(ConnectionWaker {
            id,
            sender: self.sender.clone(),
            event_loop: self.event_loop.clone(),
        })
        .into()
    }

    pub fn take(&self) -> impl Iterator<Item = ClientId> {
        self.receiver.try_iter()
    }
}
