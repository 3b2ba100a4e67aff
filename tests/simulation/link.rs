//! The connection between a primary and its replica, which carries bytes when the simulation says.

use std::io::{self, Read, Write};

use pagedis::engine::{ClientId, Peer};

use crate::node::Node;

pub struct Link {
    /// What each end is to the other.
    replica: ClientId,
    primary: ClientId,
}

impl Link {
    /// Makes a full sync.
    pub fn connect(primary: &mut Node, replica: &mut Node) -> Self {
        let id = primary.connect("replica");
        let attempt = replica.engine.take_sync_attempt().unwrap();
        let (answer, stream_start) = attempt.make(Wire { primary, id }).unwrap();
        let link = replica.engine.connect_primary(Peer::default(), answer, &stream_start).unwrap();
        replica.work_until(|node| !node.engine.is_loading());
        Self { replica: id, primary: link }
    }

    /// Carries up to `most` bytes each way. Returns whether the primary had any for the replica.
    pub fn carry(&self, primary: &mut Node, replica: &mut Node, most: usize) -> bool {
        let acknowledgements = replica.send(self.primary, most);
        if !acknowledgements.is_empty() {
            primary.receive(self.replica, &acknowledgements);
        }
        if !replica.wants_input(self.primary) {
            return true;
        }
        let writes = primary.send(self.replica, most);
        if !writes.is_empty() {
            replica.receive(self.primary, &writes);
        }
        !writes.is_empty()
    }
}

/// The primary as a blocking socket.
struct Wire<'a> {
    primary: &'a mut Node,
    id: ClientId,
}

impl Read for Wire<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut bytes = Vec::new();
        self.primary.work_until(|node| {
            bytes = node.send(self.id, buffer.len());
            !bytes.is_empty()
        });
        (&bytes[..]).read(buffer)
    }
}

impl Write for Wire<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.primary.receive(self.id, bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
