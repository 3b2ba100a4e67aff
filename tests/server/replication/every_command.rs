//! Whatever a data command does on a primary, its replica can apply, and ends with the same data.

use pagedis::commands::Family;

use super::follow;
use crate::generator::{
    Data, Peer, Request, Session, Subject, TINY_PARTS, Words, assert_same_data, run_every_command,
    run_every_command_on_big_values,
};
use crate::support::{Mode, Reply, Server};

struct Pair {
    primary: Session,
    replica: Session,
    /// Redis does not pass on that a failed BITFIELD grew a string, nor how much a group has read.
    /// So with a peer, commands on bits and streams only have to apply.
    peer: Option<Peer>,
}

impl Subject for Pair {
    fn peer(&self) -> Option<Peer> {
        self.peer
    }

    fn begin(&mut self, setup: &[Words]) {
        let is_setting = |words: &&Words| words[0] == b"HELLO" || words[0] == b"CONFIG";
        self.replica.set_up(&setup.iter().filter(is_setting).cloned().collect::<Vec<_>>());
        self.primary.0.expect("FLUSHALL", "+OK");
        self.primary.set_up(setup);
    }

    fn run(&mut self, request: &Request) -> (Reply, Data) {
        let mut keys = request.keys();
        let (before, reply) = (self.primary.read(&keys), self.primary.run(request));
        if request.writes() {
            assert_eq!(self.primary.0.run("WAIT 1 10000").integer(), 1, "{request}");
        }
        if request.writes() && !(self.peer.is_some() && request.family == Family::Bitmap) {
            keys.retain(|key| {
                self.peer.is_none() || self.primary.0.run(&format!("TYPE {key}")).text() != "stream"
            });
            assert_same_data(&self.primary.read(&keys), &self.replica.read(&keys), request);
        }
        (reply, before)
    }
}

pub fn replicate_every_command(replica: &Server, primary: &Server, peer: Option<Peer>) {
    let replica = Session(follow(replica, primary));
    run_every_command(&mut Pair { primary: Session::new(primary), replica, peer });
}

#[test]
fn every_command_replicates() {
    let [replica, primary] = [Mode::Threaded, Mode::NoVm].map(|mode| Server::start(mode, ""));
    replicate_every_command(&replica, &primary, None);
}

#[test]
fn every_command_on_values_in_parts_replicates() {
    let [replica, primary] = [Mode::Threaded; 2].map(|mode| Server::start(mode, TINY_PARTS));
    let (replica, primary) = (Session(follow(&replica, &primary)), Session::new(&primary));
    run_every_command_on_big_values(&mut Pair { primary, replica, peer: None });
}
