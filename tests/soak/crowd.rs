//! Many clients at once that send big requests, ask for a big value, and are slow to read.

use socket2::SockRef;

use crate::plan::Plan;
use crate::support::{Client, Reply, Server, encode, noise};

const CLIENTS: usize = 100;
const REQUEST_BYTES: usize = 600_000;
/// That is more than the kernel will buffer.
const ASKED_BYTES: usize = 5 << 20;

pub struct Crowd {
    clients: Vec<Client>,
    value: Vec<u8>,
    echoed: Vec<u8>,
}

impl Crowd {
    /// Half of the clients leave replies unread, and half leave a request unfinished.
    pub fn arrive(server: &Server, plan: &Plan, seed: u64) -> Self {
        let value = noise(seed, plan.big_value_bytes());
        let echoed = noise(!seed, REQUEST_BYTES);
        // A monitor's line is three times as long as the value.
        let mut monitor = server.client();
        monitor.expect("MONITOR", "+OK");
        assert_eq!(server.client().call(&[b"SET", b"big", &value]).to_string(), "+OK");
        drop(monitor);
        let gets = b"GET big\n".repeat(ASKED_BYTES / value.len());
        let echo = encode(&[b"ECHO", &echoed[..]]);
        let mut clients: Vec<_> = (0..CLIENTS).map(|_| server.client()).collect();
        std::thread::scope(|scope| {
            for [reader, sender] in clients.as_chunks_mut().0 {
                SockRef::from(reader.stream()).set_recv_buffer_size(64 << 10).unwrap();
                reader.send_raw(&gets);
                scope.spawn(|| sender.send_raw(&echo[..echo.len() - 2]));
            }
        });
        Self { clients, value, echoed }
    }

    /// Some finish what they began, and the rest vanish.
    pub fn leave(mut self, server: &Server) {
        let gets = ASKED_BYTES / self.value.len();
        let (value, echoed) = (Reply::Bulk(self.value), Reply::Bulk(self.echoed));
        for [reader, sender] in self.clients.as_chunks_mut().0.iter_mut().step_by(10) {
            sender.send_raw(b"\r\n");
            assert!(sender.receive() == echoed);
            assert!((0..gets).all(|_| reader.receive() == value));
        }
        server.client().expect("DEL big", ":1");
    }
}
