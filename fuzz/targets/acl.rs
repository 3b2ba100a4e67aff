//! Any ACL file is refused with a message, or gives users that are the same once saved and loaded.
//! The same holds for any rules given to ACL SETUSER, and no command makes checking them panic.
#![no_main]

use std::sync::LazyLock;

use pagedis::acl::{Environment, Users};
use pagedis::commands::CommandTable;
use pagedis::config::Config;
use pagedis::resp::OwnedRequest;

static COMMANDS: LazyLock<CommandTable> =
    LazyLock::new(|| pagedis::engine::command_table(&[]).expect("nothing is renamed"));
static CONFIG: LazyLock<Config> = LazyLock::new(Config::default);

// The input is a file, the arguments of ACL SETUSER and a command, with 0xff between them and
// commas between their words.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let environment = Environment { commands: &COMMANDS, config: &CONFIG };
    let mut parts = input.split(|&byte| byte == 0xff);
    let mut users = match Users::parse("file", parts.next().unwrap_or_default(), environment) {
        Ok(users) => users,
        Err(error) => return assert!(error.to_string().starts_with("file:")),
    };
    let mut words = || parts.next().unwrap_or_default().split(|&byte| byte == b',');
    if let Some((name, rules)) = words().collect::<Vec<_>>().split_first() {
        // A refusal must leave users that pass the same test.
        let _ = users.set(name, rules, environment);
    }
    assert_eq!(Users::parse("saved", &users.text(), environment).expect("its own file"), users);

    let request: OwnedRequest = words().collect();
    if let Ok(row) = COMMANDS.find(request.borrow()) {
        for denial in users.iter().filter_map(|it| it.check(Some(0), row, request.borrow()).err()) {
            assert!(denial.index < request.borrow().len());
        }
    }
});
