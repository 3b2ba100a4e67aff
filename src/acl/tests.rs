//! Rules against the table of data commands.

use super::*;
use crate::commands::FAMILIES;
use crate::resp::OwnedRequest;

struct Rig(CommandTable, Config);

impl Rig {
    fn new() -> Self {
        let specs =
            FAMILIES.iter().flat_map(|(family, rows)| rows.iter().map(|row| (*family, &row.spec)));
        Self(CommandTable::new(specs, &[]).expect("no renames"), Config::default())
    }

    fn environment(&self) -> Environment<'_> {
        Environment { commands: &self.0, config: &self.1 }
    }

    fn user(&self, rules: &str) -> Result<User, RuleError> {
        let words: Vec<_> = rules.split(' ').collect();
        User::new(b"alice", self.environment()).with_rules(&words, self.environment())
    }

    fn check(&self, rules: &str, command: &str) -> Result<(), (Reason, usize)> {
        let words: OwnedRequest = command.split(' ').collect();
        let row = self.0.find(words.borrow()).expect("a command");
        let outcome = self.user(rules).expect("valid rules").check(Some(0), row, words.borrow());
        outcome.map_err(|denial| (denial.reason, denial.index))
    }
}

#[test]
fn later_rules_override_earlier_ones() {
    let rig = Rig::new();
    let cases = [
        ("+@all -@hash +hget", "HGET k f", true),
        ("+@all +hget -@hash", "HGET k f", false),
        ("+object -object|freq", "OBJECT ENCODING k", true),
        ("+object -object|freq", "OBJECT FREQ k", false),
        ("-object|freq +OBJECT", "OBJECT FREQ k", true),
        ("+get|K", "GET k", true),
        ("+get|k", "GET other", false),
        ("+get|k -@string", "GET k", false),
        ("+@read -@dangerous", "KEYS *", false),
    ];
    for (rules, command, is_allowed) in cases {
        assert_eq!(rig.check(&format!("~* {rules}"), command).is_ok(), is_allowed, "{rules}");
    }
}

#[test]
fn each_key_needs_the_rights_for_what_is_done_to_it() {
    let rig = Rig::new();
    let check = |command| rig.check("+@all %R~r* %W~w* ~b*", command);
    for command in
        ["GET r", "SET w 1", "SET b 1 GET", "STRLEN w", "COPY r w", "BITFIELD r GET u8 0"]
    {
        assert_eq!(check(command), Ok(()), "{command}");
    }
    for command in
        ["GET w", "SET r 1", "SET w 1 GET", "STRLEN x", "INCR w", "BITFIELD r SET u8 0 1"]
    {
        assert_eq!(check(command), Err((Reason::Key, 1)), "{command}");
    }
    assert_eq!(check("SORT r BY nosort GET # STORE w STORE r"), Err((Reason::Key, 9)));
    assert_eq!(check("SORT r LIMIT 0 1 GET r*"), Err((Reason::KeyPattern, 6)));
    assert_eq!(rig.check("+@all %R~*", "SORT r BY r*"), Ok(()));
}

#[test]
fn one_selector_must_allow_all_of_a_command() {
    let rig = Rig::new();
    let rules = "+get ~a (+mget ~a) ( +mget ~b )";
    assert_eq!(rig.check(rules, "MGET b"), Ok(()));
    assert_eq!(rig.check(rules, "GET b"), Err((Reason::Key, 1)));
    assert_eq!(rig.check(rules, "MGET a b"), Err((Reason::Key, 2)));
}

#[test]
fn a_mistake_is_logged_without_what_may_be_a_password() {
    let rig = Rig::new();
    for rules in ["on >two secret", "<secret", "#secret", "(>secret)", "(secret", "%secret~a"] {
        let text = rig.user(rules).expect_err(rules).discreetly();
        assert!(!text.contains("secret"), "{text}");
    }
    assert!(rig.user("+nosuch").expect_err("unknown").discreetly().contains("+nosuch"));
}

#[test]
fn any_user_reads_back_from_its_own_rules() {
    const WORDS: &str = "on off nopass resetpass >a <a reset clearselectors ( ) (~a +get) ~a %R~a %W~a \
        %R~* %W~* ~* resetkeys &c &* resetchannels +@all -@all +@read -@read -@string +get -get \
        +get|x +object -object +object|freq -object|freq -lolwut +debug|jmap ~) db=1,0 resetdbs alldbs skip-sanitize-payload";
    let (rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(1));
    let words: Vec<_> = WORDS.split(' ').collect();
    let mut valid = 0;
    for _ in 0..2000 {
        let rules: Vec<_> = (0..8).map(|_| words[random.usize(..words.len())]).collect();
        let Ok(user) = rig.user(&rules.join(" ")) else { continue };
        let read = Users::parse("test", &user.line(), rig.environment()).expect("its own line");
        assert_eq!(**read.get(b"alice").expect("alice"), user, "{rules:?}");
        valid += 1;
    }
    assert!(valid > 500);
}

#[test]
fn every_database_that_a_command_uses_must_be_allowed() {
    let rig = Rig::new();
    let cases = [
        ("db=0,1", "MOVE k 1", true),
        ("db=0,1", "MOVE k 2", false),
        ("db=1", "MOVE k 1", false),
        ("db=0", "COPY a db REPLACE", true),
        ("db=0", "COPY a b REPLACE DB 1", false),
        ("resetdbs", "DBSIZE", false),
        ("resetdbs alldbs", "DBSIZE", true),
    ];
    for (rules, command, is_allowed) in cases {
        assert_eq!(
            rig.check(&format!("~* +@all {rules}"), command).is_ok(),
            is_allowed,
            "{command}"
        );
    }
}
