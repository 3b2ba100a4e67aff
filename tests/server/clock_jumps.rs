//! The wall clock jumps. Expiry follows it, as in Redis; waits, ages and save points do not.

use std::cell::Cell;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use pagedis::clock::Clock;
use pagedis::config::Config;
use pagedis::engine::{ClientId, Engine, Peer};
use tempfile::TempDir;

use crate::support::{Reply, eventually};

const DAY: i64 = 86_400;
const START: i64 = 20_000 * DAY;

/// In seconds.
#[derive(Clone, Default)]
struct SetClock {
    steady: Rc<Cell<i64>>,
    jumped: Rc<Cell<i64>>,
}

impl Clock for SetClock {
    fn steady(&self) -> Duration {
        Duration::from_secs(self.steady.get().cast_unsigned())
    }

    fn wall(&self) -> Duration {
        self.steady() + Duration::from_secs((START + self.jumped.get()).cast_unsigned())
    }
}

struct Rig {
    engine: Engine,
    clock: SetClock,
    _folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let (clock, folder) = (SetClock::default(), TempDir::new().unwrap());
        let config = Config { dir: folder.path().into(), ..Config::default() };
        let mut engine = Engine::new(config, None, Box::new(clock.clone()), 0).unwrap();
        engine.start_persistence(Default::default(), Waker::noop().clone()).unwrap();
        Self { engine, clock, _folder: folder }
    }

    /// A new client that has sent an inline command.
    fn send(&mut self, line: &str) -> ClientId {
        let id = self.engine.connect(Peer { is_local: true, ..Peer::default() }).unwrap();
        let request = format!("{line}\r\n");
        self.engine.client_mut(id).unwrap().inbox.room().extend_from_slice(request.as_bytes());
        self.engine.note_received(id, request.len());
        self.engine.run_together(&[id]);
        id
    }

    fn reply_to(&mut self, id: ClientId) -> Option<Reply> {
        Reply::read(&mut self.engine.client_mut(id).unwrap().reply.unsent()).ok()
    }

    fn run(&mut self, line: &str) -> String {
        let id = self.send(line);
        let reply = self.reply_to(id).unwrap();
        self.engine.disconnect(id);
        reply.to_string()
    }

    fn jump(&mut self, seconds: i64) {
        self.clock.jumped.update(|jumped| jumped + seconds);
        self.pass(0);
    }

    /// Lets time pass, and then does a second's upkeep.
    fn pass(&mut self, seconds: i64) {
        self.clock.steady.update(|steady| steady + seconds);
        for _ in 0..self.engine.config().hz {
            self.engine.read_clock();
            self.engine.resume();
            self.engine.tick();
            self.engine.work();
        }
    }
}

#[test]
fn keys_expire_by_the_wall_clock() {
    let mut rig = Rig::new();
    rig.run("SET hour 1 EX 3600");
    rig.run(&format!("SET week 1 EX {}", 7 * DAY));
    rig.jump(-DAY);
    assert_eq!(rig.run("TTL hour"), format!(":{}", DAY + 3600));
    rig.jump(2 * DAY);
    assert_eq!([rig.run("DBSIZE"), rig.run("TTL week")], [":1".into(), format!(":{}", 6 * DAY)]);
    rig.jump(-DAY);
    assert_eq!(rig.run("GET hour"), "nil");
}

#[test]
fn timeouts_and_ages_ignore_a_jump() {
    for jump in [DAY, -DAY] {
        let mut rig = Rig::new();
        rig.run("CONFIG SET timeout 9");
        rig.run("SET key 1");
        let (idle, blocked) = (rig.send("PING"), rig.send("BLPOP list 10"));
        rig.run("CLIENT PAUSE 10000 WRITE");
        let paused = rig.send("SET other 1");
        let have_ended = |rig: &mut Rig| {
            let is_closed = rig.engine.client_mut(idle).unwrap().is_finished();
            [is_closed, rig.reply_to(blocked).is_some(), rig.reply_to(paused).is_some()]
        };
        rig.jump(jump);
        rig.pass(9);
        assert_eq!(have_ended(&mut rig), [false; 3]);
        assert_eq!(rig.run("OBJECT IDLETIME key"), ":9");
        rig.run("CONFIG SET timeout 0");
        rig.pass(1);
        assert_eq!(have_ended(&mut rig), [false, true, true]);
        rig.run("CONFIG SET timeout 9");
        rig.pass(0);
        assert!(rig.engine.client_mut(idle).unwrap().is_finished());
    }
}

#[test]
fn a_save_point_ignores_a_jump() {
    for jump in [DAY, -DAY] {
        let mut rig = Rig::new();
        rig.run("CONFIG SET save '100 1'");
        rig.run("SET key 1");
        rig.jump(jump);
        rig.pass(99);
        let info = rig.run("INFO persistence");
        assert!(info.contains("rdb_bgsave_in_progress:0") && info.contains("rdb_saves:0"));
        rig.pass(1);
        eventually("a save", || {
            rig.pass(0);
            rig.run("LASTSAVE") == format!(":{}", START + jump + 100)
        });
    }
}

#[test]
fn stream_ids_and_idle_times_never_go_back() {
    let mut rig = Rig::new();
    assert_eq!(rig.run("XADD log * a 1"), format!("{START}000-0"));
    rig.run("XGROUP CREATE log group 0");
    rig.run("XREADGROUP GROUP group reader STREAMS log >");
    rig.jump(-DAY);
    assert_eq!(rig.run("XADD log * a 2"), format!("{START}000-1"));
    assert_eq!(rig.run("XPENDING log group - + 1"), format!("[[{START}000-0 reader :0 :1]]"));
    rig.jump(2 * DAY);
    assert_eq!(rig.run("XADD log * a 3"), format!("{}000-0", START + DAY));
}
