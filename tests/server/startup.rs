//! Starting and stopping: the command line, the configuration file and the swap path.

use std::fs;
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Client, Mode, PATIENCE, Server, eventually, free_port, in_both_modes};

const SMALL_VM: &str = "--vm-enabled yes --vm-pages 1000 --save ''";

#[track_caller]
fn assert_refused(server: &mut Server, arguments: &str, cause: &str) {
    let output = server.try_start(arguments).unwrap_err();
    assert!(output.contains(cause), "{output}");
    assert_eq!(server.await_exit().code(), Some(1));
}

#[test]
fn help_and_version_are_printed() {
    for (flag, text) in
        [("--help", "[CONFIG] [--directive value ...]"), ("--version", env!("CARGO_PKG_VERSION"))]
    {
        let output = Command::new(env!("CARGO_BIN_EXE_pagedis-server")).arg(flag).output().unwrap();
        assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains(text));
    }
}

#[test]
fn the_shipped_and_the_pasted_configuration_start_a_swapping_server() {
    for file in ["conf/vm.conf", "tests/fixtures/conf/pasted-from-a-web-page.conf"] {
        let mut server = Server::unstarted();
        server
            .try_start(&format!("'{}/{file}' --vm-swap-file here.swap", env!("CARGO_MANIFEST_DIR")))
            .unwrap();
        let mut client = server.client();
        client.script("SET k v => +OK \n GET k => v");
        assert_eq!(client.stat("vm_stats_swappin_count"), 1);
    }
}

#[test]
fn a_bad_directive_stops_start_up_with_file_line_and_cause() {
    let mut server = Server::unstarted();
    fs::write(server.path("bad.conf"), "vm-enabled yes\nvm-page-size 0\n").unwrap();
    assert_refused(&mut server, "bad.conf", "bad.conf, line 2: vm-page-size");
    assert_refused(&mut server, "--rename-command nosuch x", "no command \"nosuch\"");
    assert_refused(&mut server, "--vm-enabled yes --vm-pages 1", "no page after the header");
    assert!(!server.path("pagedis.swap").exists());
}

#[test]
fn the_swap_file_has_its_exact_size_is_private_and_goes_at_a_clean_exit() {
    for signal in [Some(Signal::TERM), Some(Signal::INT), None] {
        in_both_modes("--vm-page-size 100 --vm-pages 12345", |server| {
            let file = fs::metadata(server.path("pagedis.swap")).unwrap();
            assert_eq!((file.len(), file.mode() & 0o777), (1_234_500, 0o600));
            match signal {
                Some(signal) => kill_process(server.pid(), signal).unwrap(),
                None => assert!(
                    {
                        let mut client = server.client();
                        client.send("SHUTDOWN");
                        client.try_receive()
                    }
                    .is_err()
                ),
            }
            assert!(server.await_exit().success());
            assert!(!server.path("pagedis.swap").exists());
        });
    }
}

#[test]
fn a_swap_path_that_is_not_ours_is_refused_and_left_untouched() {
    let mut server = Server::unstarted();
    fs::write(server.path("precious"), "my thesis").unwrap();
    fs::write(server.path("empty"), "").unwrap();
    symlink(server.path("empty"), server.path("link")).unwrap();
    fs::create_dir(server.path("folder")).unwrap();
    for (path, cause) in [
        ("precious", "something other than"),
        ("link", "symbolic link"),
        ("folder", "not a regular file"),
    ] {
        assert_refused(&mut server, &format!("{SMALL_VM} --vm-swap-file {path}"), cause);
    }
    assert_eq!(fs::read_to_string(server.path("precious")).unwrap(), "my thesis");
    assert_eq!(fs::read_to_string(server.path("link")).unwrap(), "");
}

#[test]
fn a_running_servers_file_is_refused_and_a_crashed_ones_is_reused() {
    let mut first = Server::start(Mode::Threaded, "");
    first.client().script("SET k v => +OK \n EXISTS k => :1");
    let arguments = format!("{SMALL_VM} --vm-swap-file {:?}", first.path("pagedis.swap"));
    let mut second = Server::unstarted();
    assert_refused(&mut second, &arguments, "locked by another server");
    first.client().expect("GET k", "v");
    first.kill();
    second.try_start(&arguments).unwrap();
    second.client().script("GET k => nil \n SET k w => +OK \n GET k => w");
}

#[test]
fn the_log_says_when_the_swap_file_is_in_ram() {
    let folder = tempfile::TempDir::new_in("/dev/shm").unwrap();
    let server =
        Server::start(Mode::Threaded, &format!("--vm-swap-file {:?}", folder.path().join("swap")));
    assert!(server.log().contains("on tmpfs"));
}

#[test]
fn a_unix_socket_is_served_and_removed() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("socket");
    let mut server =
        Server::start(Mode::NoVm, &format!("--unixsocket {path:?} --unixsocketperm 700"));
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o700);
    let (mut stream, mut replies) = (UnixStream::connect(&path).unwrap(), String::new());
    stream.write_all(b"PING\r\nSHUTDOWN\r\n").unwrap();
    stream.read_to_string(&mut replies).unwrap();
    assert_eq!(replies, "+PONG\r\n");
    assert!(server.await_exit().success() && !path.exists());
}

#[test]
fn a_supervisor_on_an_abstract_socket_hears_that_the_server_is_ready() {
    let name = format!("pagedis-test-{}", fastrand::u64(..));
    let address = SocketAddr::from_abstract_name(&name).unwrap();
    let supervisor = UnixDatagram::bind_addr(&address).unwrap();
    supervisor.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut server = Server::unstarted();
    server.environment.push(("NOTIFY_SOCKET", format!("@{name}").into()));
    server.try_start("--supervised systemd").unwrap();
    let mut message = [0; 64];
    let length = supervisor.recv(&mut message).unwrap();
    assert_eq!(&message[..length], b"READY=1\n");
}

#[test]
fn a_file_written_for_a_newer_server_steers_this_one() {
    let mut server = Server::unstarted();
    let text = "save ''\nshutdown-on-sigterm save now\noom-score-adj absolute\nlog-format json\n\
        oom-score-adj-values 999 1000 1000\nrename-command PFDEBUG ''\nmptcp yes";
    fs::write(server.path("new.conf"), text).unwrap();
    server.try_start("new.conf").unwrap();
    assert!(server.log().contains(r#""message":"new.conf, line 7: mptcp: pagedis does"#));
    let score = format!("/proc/{}/oom_score_adj", server.pid().as_raw_nonzero());
    eventually("the OOM score", || fs::read_to_string(&score).unwrap() == "999\n");
    kill_process(server.pid(), Signal::TERM).unwrap();
    assert!(server.await_exit().success() && server.path("dump.rdb").exists());
}

#[test]
fn a_daemon_is_ready_when_its_parent_exits() {
    let folder = Server::unstarted();
    let start = |port: u16| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pagedis-server"));
        command.args([
            "--daemonize",
            "yes",
            "--pidfile",
            "pid",
            "--logfile",
            "log",
            "--save",
            "",
            "--port",
            &port.to_string(),
        ]);
        command.current_dir(folder.path(".")).output().unwrap()
    };
    let port = std::iter::repeat_with(free_port)
        .take(10)
        .find(|&port| start(port).status.success())
        .unwrap();
    let pid = fs::read_to_string(folder.path("pid")).unwrap();
    let (reported, second) = (Client::connect(port).unwrap().info("process_id"), start(port));
    kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::TERM).unwrap();
    assert_eq!(reported, pid.trim());
    assert!(
        !second.status.success()
            && String::from_utf8_lossy(&second.stderr).contains("Address already in use")
    );
    eventually("no pid file", || !folder.path("pid").exists());
}

#[test]
fn settings_change_while_running_and_survive_a_rewrite() {
    let mut server = Server::unstarted();
    fs::write(server.path("my.conf"), "# mine\nvm-enabled yes\nvm-pages 1000\nvm-max-memory 1gb\n")
        .unwrap();
    server.try_start("my.conf").unwrap();
    let mut client = server.client();
    client.script("CONFIG SET vm-max-memory 1.5mb timeout 90 => +OK \n CONFIG REWRITE => +OK");
    for refused in ["vm-pages 5", "dir /", "dbfilename x.rdb", "timeout 5 maxmemory lots"] {
        assert!(
            client
                .run(&format!("CONFIG SET {refused}"))
                .to_string()
                .starts_with("-ERR CONFIG SET failed")
        );
    }
    server.try_start("my.conf").unwrap();
    server.client().script(
        "CONFIG GET vm-max-memory => [vm-max-memory 1572864] \n CONFIG GET timeout => [timeout 90]",
    );
}
