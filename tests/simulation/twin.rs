//! A server without VM or limits, which says what each reply should have been.
//!
//! It runs the subject's commands in the order in which the subject ran them. A client of the
//! subject in MONITOR mode tells that order, and hears in between of each key that is evicted.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use pagedis::engine::ClientId;

use crate::node::{ManualClock, Node};
use crate::reply::Reply;
use crate::workload::Operation;
use crate::world::Coverage;

/// An operation that the subject has been sent.
struct Sent {
    operation: Operation,
    /// The subject's replies to it so far.
    replies: Vec<Reply>,
    /// How many of its commands MONITOR has shown.
    shown: usize,
    /// How many replies the twin owes for it. `None` until the subject has run it.
    owed: Option<usize>,
}

impl Sent {
    /// The subject's last reply to it, once that has come.
    fn outcome(&self) -> Option<&Reply> {
        self.replies.get(self.operation.reply_count() - 1)
    }

    fn is_out_of_memory(&self) -> bool {
        self.replies.iter().any(|reply| is_error(reply, "OOM"))
    }

    /// A script is refused only at its write, after MONITOR has shown it.
    fn is_never_shown(&self) -> bool {
        self.is_out_of_memory() && self.operation.commands[0][0] != b"EVAL"
    }
}

fn is_error(reply: &Reply, code: &str) -> bool {
    matches!(reply, Reply::Error(text) if text.contains(code))
}

/// One client, connected to both servers.
struct Connection {
    at_subject: ClientId,
    at_twin: ClientId,
    sent: VecDeque<Sent>,
    expected: VecDeque<Reply>,
    /// The start of each server's next reply.
    partial: [Vec<u8>; 2],
}

pub struct Twin {
    pub node: Node,
    /// By address.
    connections: BTreeMap<String, Connection>,
    monitor: ClientId,
    evictor: ClientId,
    /// The keys for which the subject may answer `-IOERR`.
    pub damaged_keys: BTreeSet<Vec<u8>>,
}

impl Twin {
    pub fn new(subject: &mut Node, clock: &ManualClock) -> Self {
        let monitor = subject.connect("monitor");
        subject.receive(monitor, b"HELLO 3\r\nPSUBSCRIBE __keyevent@*:evicted\r\nMONITOR\r\n");
        subject.send(monitor, usize::MAX);
        let mut node = Node::new("", clock, 0);
        let evictor = node.connect("evictor");
        Self { node, connections: BTreeMap::new(), monitor, evictor, damaged_keys: BTreeSet::new() }
    }

    /// Makes a new connection, in place of any that has this address.
    pub fn connect(&mut self, subject: &mut Node, address: &str) {
        if let Some(old) = self.connections.remove(address) {
            subject.engine.disconnect(old.at_subject);
            self.node.engine.disconnect(old.at_twin);
        }
        let connection = Connection {
            at_subject: subject.connect(address),
            at_twin: self.node.connect(address),
            sent: VecDeque::new(),
            expected: VecDeque::new(),
            partial: Default::default(),
        };
        self.connections.insert(address.into(), connection);
    }

    pub fn submit(&mut self, subject: &mut Node, address: &str, operations: Vec<Operation>) {
        let connection = self.connections.get_mut(address).unwrap();
        if subject.wants_input(connection.at_subject) {
            let bytes = operations.iter().map(Operation::encode).collect::<Vec<_>>().concat();
            let sent = |operation| Sent { operation, replies: Vec::new(), shown: 0, owed: None };
            connection.sent.extend(operations.into_iter().map(sent));
            subject.receive(connection.at_subject, &bytes);
        }
    }

    /// Whether the client waits for a reply that the twin has no more than the subject.
    pub fn is_blocked(&mut self, address: &str) -> bool {
        let id = self.connections[address].at_twin;
        self.node.engine.client_mut(id).unwrap().is_blocked()
    }

    pub fn is_answered(&self, address: &str) -> bool {
        self.connections[address].sent.is_empty()
    }

    /// Does what the subject has done since the last call, and compares their replies.
    pub fn catch_up(&mut self, subject: &mut Node, coverage: &mut Coverage) {
        for connection in self.connections.values_mut() {
            for reply in subject.replies(connection.at_subject, &mut connection.partial[0]) {
                let unanswered = connection.sent.iter_mut().find(|sent| sent.outcome().is_none());
                unanswered.unwrap().replies.push(reply);
            }
        }
        for event in subject.replies(self.monitor, &mut Vec::new()) {
            match event {
                Reply::Status(line) => self.repeat(&line, coverage),
                message => {
                    coverage.evicted += 1;
                    self.evict(message.items());
                }
            }
            while self.node.engine.has_runnable() {
                self.node.engine.resume();
            }
        }
        self.node.work(&mut fastrand::Rng::with_seed(0));
        for connection in self.connections.values_mut() {
            let replies = self.node.replies(connection.at_twin, &mut connection.partial[1]);
            connection.expected.extend(replies);
            connection.compare(coverage);
        }
    }

    /// `message` is `pmessage pattern __keyevent@0__:evicted key`.
    fn evict(&mut self, message: &[Reply]) {
        let database: String = message[2].text().matches(char::is_numeric).collect();
        let request = format!("SELECT {database}\r\nDEL {}\r\n", message[3].text());
        self.node.receive(self.evictor, request.as_bytes());
        self.node.send(self.evictor, usize::MAX);
    }

    /// `line` is `time [database address] "command" ...`.
    fn repeat(&mut self, line: &str, coverage: &mut Coverage) {
        let words: Vec<_> = line.splitn(5, ' ').collect();
        let name = words[3].trim_matches('"');
        let Some(connection) = self.connections.get_mut(words[2].trim_end_matches(']')) else {
            return;
        };
        if ["MULTI", "EXEC"].contains(&name) {
            return;
        }
        let is_next =
            |sent: &&mut Sent| !sent.is_never_shown() && sent.shown < sent.operation.commands.len();
        let sent = connection.sent.iter_mut().find(is_next).unwrap();
        assert_eq!(sent.operation.commands[sent.shown][0], name.as_bytes());
        sent.shown += 1;
        if sent.shown > 1 {
            return;
        }
        let operation = without_failures(sent, &mut self.damaged_keys, coverage);
        sent.owed = Some(operation.reply_count());
        if operation.reply_count() == 0 {
            return;
        }
        let at_twin = connection.at_twin;
        let blocked = |twin: &mut Self| {
            let ids: Vec<_> = twin.connections.values().map(|it| it.at_twin).collect();
            ids.iter().filter(|&&id| twin.node.engine.client_mut(id).unwrap().is_blocked()).count()
        };
        let blocked_before = blocked(self);
        self.node.receive(at_twin, &operation.encode());
        coverage.served_while_blocked += blocked_before.saturating_sub(blocked(self));
        // Replies that are not taken would pause the client, and so change the order.
        for connection in self.connections.values_mut() {
            let replies = self.node.replies(connection.at_twin, &mut connection.partial[1]);
            connection.expected.extend(replies);
        }
    }
}

/// Leaves out the commands that the subject could not run, and takes their errors out of its reply.
fn without_failures(
    sent: &mut Sent,
    damaged_keys: &mut BTreeSet<Vec<u8>>,
    coverage: &mut Coverage,
) -> Operation {
    let outcomes = match sent.outcome() {
        Some(Reply::Many(_, items)) if sent.operation.is_transaction => items.clone(),
        outcome => Vec::from_iter(outcome.cloned()),
    };
    let mut operation = sent.operation.clone();
    let mut outcomes = outcomes.iter();
    operation.commands.retain(|words| {
        let is_damaged = words.iter().any(|word| damaged_keys.contains(word));
        if is_damaged && (words[0] == b"RENAME" || words[0] == b"COPY") {
            damaged_keys.insert(words[2].clone());
        }
        let outcome = outcomes.next().unwrap_or(&Reply::Null);
        let is_unreadable = is_error(outcome, "IOERR");
        assert!(is_damaged || !is_unreadable, "{} gave {outcome}", sent.operation.describe());
        coverage.unreadable += usize::from(is_unreadable);
        !is_unreadable && !is_error(outcome, "OOM")
    });
    if let (true, Some(Reply::Many(_, items))) = (operation.is_transaction, sent.replies.last_mut())
    {
        items.retain(|item| !is_error(item, "IOERR"));
    }
    operation
}

impl Connection {
    fn compare(&mut self, coverage: &mut Coverage) {
        while let Some(sent) = self.sent.front()
            && let Some(outcome) = sent.outcome()
        {
            let asked = sent.operation.describe();
            if sent.is_out_of_memory() {
                coverage.out_of_memory += 1;
            } else {
                let owed = sent.owed.unwrap_or_else(|| panic!("{asked} gave {outcome} unrun"));
                assert!(self.expected.len() >= owed, "{asked} gave {outcome}, and should block");
                if let Some(expected) = self.expected.drain(..owed).next_back() {
                    let shown = [outcome, &expected].map(ToString::to_string);
                    assert!(
                        *outcome == expected,
                        "{asked} gave {:.99}, not {:.99}",
                        shown[0],
                        shown[1]
                    );
                }
            }
            self.sent.pop_front();
        }
    }
}
