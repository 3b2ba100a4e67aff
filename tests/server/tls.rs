//! TLS for clients, replicas and the tool, with certificates made on the spot.

use std::fs;
use std::io::{self, Read};
use std::net::TcpStream;
use std::process::Command;

use pagedis::config::{Config, TlsVersion};
use pagedis::tls::Connector;
use pkcs8::der::asn1::{AnyRef, BitStringRef};
use pkcs8::der::{Decode, Encode, Reader, SliceReader, Tag};
use pkcs8::{LineEnding, PrivateKeyInfoRef, pkcs5};
use rcgen::{BasicConstraints, IsCa, KeyPair, SanType, SigningKey};

use crate::support::certificates::{Authority, named};
use crate::support::{Client, Mode, Reply, Server, eventually, noise};

fn start(mode: Mode, authority: &Authority, more: &str) -> (Server, u16) {
    let (port, directives) = authority.directives();
    (Server::start(mode, &format!("{directives} {more}")), port)
}

/// In TLS 1.3 a client learns that its certificate was refused only when it reads.
fn ping(port: u16, config: &Config) -> io::Result<()> {
    let mut client = Client::connect_tls(port, &Connector::load(config).unwrap())?;
    client.try_send_raw(b"PING\r\n")?;
    assert_eq!(client.try_receive()?.to_string(), "+PONG");
    Ok(())
}

#[test]
fn big_values_and_deep_pipelines_pass_in_both_versions() {
    let authority = Authority::generate();
    for (mode, version) in [(Mode::Blocking, "TLSv1.2"), (Mode::Threaded, "TLSv1.3")] {
        let (server, port) = start(mode, &authority, &format!("--tls-protocols {version}"));
        let mut client = authority.client(port);
        client.fill(0..500, 3000, 1);
        client.check(0..500, 3000, 1);
        let big = noise(1, 12 << 20);
        client.call(&[b"SET", b"big", &big]);
        // The socket fills while the reply is unread, and QUIT must not cut what is left.
        client.send_raw(b"GET big\r\nQUIT\r\n");
        eventually("the reply", || server.client().stat("total_net_output_bytes") > 2 << 20);
        assert!(client.receive() == Reply::Bulk(big));
        assert_eq!(client.receive().to_string(), "+OK");
        assert!(client.try_receive().is_err());
    }
}

#[test]
fn a_client_needs_the_certificate_that_tls_auth_clients_asks_for() {
    let authority = Authority::generate();
    let mut expired = named("expired");
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    authority.issue("expired", &expired);
    let stranger = Authority::generate();
    let clients = [
        authority.client_config(Some("client")),
        authority.client_config(None),
        authority.client_config(Some("expired")),
        Config {
            tls_ca_cert_file: Some(authority.path("ca.crt")),
            ..stranger.client_config(Some("client"))
        },
    ];
    let (server, port) = start(Mode::NoVm, &authority, "");
    for (setting, expected) in [
        ("yes", [true, false, false, false]),
        ("optional", [true, true, false, false]),
        ("no", [true; 4]),
    ] {
        server.client().expect(&format!("CONFIG SET tls-auth-clients {setting}"), "+OK");
        assert_eq!(clients.each_ref().map(|it| ping(port, it).is_ok()), expected, "{setting}");
    }
    assert!(server.log().contains("failed: peer sent no certificates"), "{}", server.log());
}

#[test]
fn a_certificate_logs_in_the_enabled_user_that_it_names() {
    let authority = Authority::generate();
    let mut fields = named("client");
    fields.subject_alt_names.push(SanType::URI("spiffe://shop/cart".try_into().unwrap()));
    authority.issue("client", &fields);
    let users = "--user client on +@all --user spiffe://shop/cart on +@all";
    let (server, port) = start(Mode::NoVm, &authority, users);
    for (change, user) in [
        ("CONFIG SET tls-auth-clients-user off", "default"),
        ("CONFIG SET tls-auth-clients-user URI", "spiffe://shop/cart"),
        ("CONFIG SET tls-auth-clients-user CN", "client"),
        ("ACL SETUSER client off", "default"),
    ] {
        server.client().expect(change, "+OK");
        authority.client(port).expect("ACL WHOAMI", user);
    }
}

/// A certificate of X.509 version 1 for `subject`, in the name of the authority "old".
fn version_1(subject: &KeyPair, signer: &KeyPair, last_year: i32) -> String {
    let sequence = |parts: &[u8]| AnyRef::new(Tag::Sequence, parts).unwrap().to_der().unwrap();
    let mut fields = named("client");
    fields.not_after = rcgen::date_time_ymd(last_year, 1, 1);
    let modern = fields.signed_by(subject, &rcgen::Issuer::new(named("old"), signer)).unwrap();
    let mut outer = SliceReader::new(AnyRef::from_der(modern.der()).unwrap().value()).unwrap();
    let mut inner = SliceReader::new(AnyRef::decode(&mut outer).unwrap().value()).unwrap();
    // It has neither the version that comes first, nor the extensions that come last.
    let parts: Vec<_> = (0..7).map(|_| inner.tlv_bytes().unwrap()).collect();
    let signed = sequence(&parts[1..].concat());
    let signature = signer.sign(&signed).unwrap();
    let signature = BitStringRef::from_bytes(&signature).unwrap().to_der().unwrap();
    let der = sequence(&[&signed, outer.tlv_bytes().unwrap(), &signature].concat());
    pkcs8::der::pem::encode_string("CERTIFICATE", LineEnding::LF, &der).unwrap()
}

#[test]
fn self_signed_and_version_1_certificates_are_checked_and_accepted() {
    let folder = Authority::generate();
    let [own_key, client_key, forger_key] = [(); 3].map(|()| KeyPair::generate().unwrap());
    let mut fields = named("old");
    fields.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let own = fields.self_signed(&own_key).unwrap().pem();
    fs::write(folder.path("ca.crt"), &own).unwrap();
    fs::write(folder.path("server.crt"), &own).unwrap();
    fs::write(folder.path("server.key"), own_key.serialize_pem()).unwrap();
    fs::write(folder.path("client.key"), client_key.serialize_pem()).unwrap();
    let (_server, port) = start(Mode::NoVm, &folder, "");
    ping(port, &folder.client_config(Some("server"))).unwrap();
    for (signer, last_year, is_accepted) in
        [(&own_key, 2999, true), (&own_key, 2001, false), (&forger_key, 2999, false)]
    {
        fs::write(folder.path("client.crt"), version_1(&client_key, signer, last_year)).unwrap();
        for version in [TlsVersion::V1_2, TlsVersion::V1_3] {
            let config =
                Config { tls_protocols: vec![version], ..folder.client_config(Some("client")) };
            assert_eq!(ping(port, &config).is_ok(), is_accepted, "{last_year} {version:?}");
        }
    }
}

#[test]
fn renewed_certificates_are_reloaded_and_bad_ones_change_nothing() {
    let authority = Authority::generate();
    let (server, port) = start(Mode::NoVm, &authority, "");
    let mut old_client = authority.client(port);
    let serves = |name: &str| {
        let tls_expected_peer_name = vec![name.into()];
        let config = Config { tls_expected_peer_name, ..authority.client_config(Some("client")) };
        ping(port, &config).is_ok()
    };
    let set_key = |name| format!("CONFIG SET timeout 77 tls-key-file {:?}", authority.path(name));
    assert!(old_client.run(&set_key("client.key")).to_string().contains("not the key of"));
    old_client.expect("CONFIG GET timeout", "[timeout 0]");

    authority.issue("server", &named("second"));
    assert!(serves("server") && !serves("second"));
    old_client.expect(&set_key("server.key"), "+OK");
    assert!(serves("second") && !serves("server"));

    old_client.expect("CONFIG SET tls-auto-reload-interval 1", "+OK");
    fs::write(authority.path("server.crt"), "").unwrap();
    eventually("a failed reload", || server.log().contains("Keeping the TLS files"));
    assert!(serves("second"));
    authority.issue("server", &named("third"));
    eventually("a reload", || serves("third"));
    old_client.expect("PING", "+PONG");
}

#[test]
fn an_encrypted_key_needs_its_password_and_other_mistakes_are_named() {
    let authority = Authority::generate();
    let key =
        KeyPair::from_pem(&fs::read_to_string(authority.path("server.key")).unwrap()).unwrap();
    let scheme =
        pkcs5::pbes2::Parameters::generate_pbkdf2_sha256_aes256cbc(2048, b"saltsalt", [7; 16]);
    let key = PrivateKeyInfoRef::try_from(key.serialized_der()).unwrap();
    let key = key.encrypt_with_params(scheme.unwrap(), "sesame").unwrap();
    let key = key.to_pem("ENCRYPTED PRIVATE KEY", LineEnding::CRLF).unwrap();
    fs::write(authority.path("server.key"), format!("\u{feff}{}", *key)).unwrap();
    let (port, directives) = authority.directives();
    let mut server = Server::unstarted();
    let opened = format!("{directives} --tls-key-file-pass sesame");
    for (mistake, cause) in [
        ("--tls-key-file-pass ''", "server.key\": the key is encrypted"),
        ("--tls-key-file-pass barley", "the password is wrong"),
        ("--tls-cert-file missing.crt", "missing.crt\": No such file"),
        ("--tls-cert-file '' --tls-key-file ''", "tls-port needs tls-cert-file"),
        ("--tls-ca-cert-file ''", "needs tls-ca-cert-file"),
        ("--tls-protocols TLSv1.1", "must allow TLSv1.2 or TLSv1.3"),
        ("--tls-ciphers AES256-SHA", "tls-ciphers names none"),
    ] {
        let output = server.try_start(&format!("{opened} {mistake}")).unwrap_err();
        assert!(output.contains(cause), "{output}");
    }
    let folder = format!("--tls-ca-cert-file '' --tls-ca-cert-dir {:?}", authority.path(""));
    server.try_start(&format!("{opened} {folder}")).unwrap();
    authority.client(port).expect("PING", "+PONG");
}

#[test]
fn idle_and_plain_connections_hold_nobody_up_and_a_refusal_is_readable() {
    let authority = Authority::generate();
    let (_server, port) = start(Mode::NoVm, &authority, "--maxclients 1");
    let _silent = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let mut plain = Client::connect(port).unwrap();
    plain.send("PING");
    let mut answer = Vec::new();
    let _ = plain.stream().read_to_end(&mut answer);
    assert!(!answer.starts_with(b"+"));

    let mut first = authority.client(port);
    first.expect("PING", "+PONG");
    let refusal = authority.client(port).receive().to_string();
    assert_eq!(refusal, "-ERR max number of clients reached");
}

#[test]
fn a_new_tls_client_can_kill_a_busy_script() {
    let authority = Authority::generate();
    let (server, port) = start(Mode::NoVm, &authority, "--busy-reply-threshold 1");
    let mut runner = authority.client(port);
    runner.send("EVAL 'while true do end' 0");
    eventually("BUSY", || server.client().run("PING").to_string().starts_with("-BUSY"));
    authority.client(port).expect("SCRIPT KILL", "+OK");
    assert!(runner.receive().to_string().contains("Script killed"));
}

#[test]
fn a_replica_syncs_over_tls_only_with_a_primary_that_it_trusts() {
    let authority = Authority::generate();
    let (primary, primary_port) = start(Mode::Threaded, &authority, "");
    let mut writer = primary.client();
    writer.fill(0..300, 5000, 1);
    let link = format!(
        "--tls-replication yes --replicaof 127.0.0.1 {primary_port} --bind-source-addr 127.0.0.2"
    );
    let (replica, replica_port) =
        start(Mode::Blocking, &authority, &format!("{link} --tls-expected-peer-name other"));
    eventually("a refusal", || replica.log().contains("TLS handshake failed"));
    let mut reader = authority.client(replica_port);
    reader.expect("CONFIG SET tls-expected-peer-name 'other server'", "+OK");
    reader.await_info("master_link_status", "up");
    writer.fill(300..600, 5000, 1);
    writer.expect("WAIT 1 0", ":1");
    reader.check(0..600, 5000, 1);
    assert!(writer.info("slave0").starts_with(&format!("ip=127.0.0.2,port={replica_port},")));
}

#[test]
fn the_tool_takes_a_rediss_url_and_never_prints_its_password() {
    let authority = Authority::generate();
    let (server, port) = start(Mode::Threaded, &authority, "--requirepass s3/cret");
    server.client().script("AUTH s3/cret => +OK \n SET k value => +OK \n EXISTS k => :1");
    let run = |url: String, trusted: &Authority| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pagedis-swap"));
        command.args(["get", "k", "--server", &url]).arg("--cacert").arg(trusted.path("ca.crt"));
        command.arg("--cert").arg(authority.path("client.crt"));
        let output = command.arg("--key").arg(authority.path("client.key")).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let url = format!("rediss://default:s3%2Fcret@127.0.0.1:{port}");
    assert_eq!(run(url.clone(), &authority), "value");
    for (output, cause) in [
        (run(url.clone(), &Authority::generate()), "TLS handshake failed"),
        (run(url.replace("%2F", "/"), &authority), "percent-encoded"),
        (run(url.replace("%2F", "-"), &authority), "WRONGPASS"),
        (run(url.replace("rediss", "redis"), &authority), "rediss://"),
    ] {
        assert!(output.contains(cause) && !output.contains("cret"), "{output}");
    }
}
