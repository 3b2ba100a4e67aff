//! What socket threads take off the main thread.
//!
//! Its CPU per request is what bounds the rate once there are cores enough for the other threads.
//! So that is the figure to compare on a small machine, where the rate itself cannot rise.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use anyhow::Result;
use pagedis::config::Config;
use pagedis::tls::Connector;
use tempfile::TempDir;

use super::{Bench, record_speed};
use crate::contender::{Contender, Setup};
use crate::dataset::Dataset;
use crate::link::TlsPort;
use crate::load::Load;
use crate::popularity::Popularity;
use crate::report::{Better, Metric, Report};
use crate::values::Values;

const MAIN_CPU: Metric =
    Metric("The main thread's CPU per request, in microseconds", Better::Lower);

/// Name, whether it uses TLS, pipeline depth.
const ROWS: [(&str, bool, usize); 4] =
    [("GET", false, 1), ("GET x16", false, 16), ("TLS GET", true, 1), ("TLS GET x16", true, 16)];

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let options = &bench.options;
    let (keys, values) = (options.keys(100_000), Values::new(64, options.values));
    let text = format!("{keys} values of 64 bytes in RAM, 50 connections, every read checked.");
    report.introduce("Socket threads", &text);
    let folder = TempDir::new()?;
    let (tls_setup, connector) = set_up_tls(folder.path())?;
    for threads in [1, 3] {
        let label = |name| format!("{name} with io-threads {threads}");
        let rows: Vec<_> = ROWS.into_iter().filter(|row| options.wants(&label(row.0))).collect();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let setup = tls_setup.clone().with("tls-port", port).with("io-threads", threads);
        let takes_part =
            |contender: &Contender| contender.speaks_all_of_redis() && !rows.is_empty();
        bench.on_each(report, takes_part, &setup, |server, report| {
            let mut dataset = Dataset::new(server, 0..keys, &values);
            dataset.fill(server)?;
            for &(name, is_tls, depth) in &rows {
                server.tls = is_tls.then(|| TlsPort { port, connector: connector.clone() });
                let mut gets = dataset.mix(Popularity::Uniform, 0);
                let outcome =
                    Load::pipelined(depth).measure(server, &mut gets, options.row_time(1.0))?;
                let (row, main_cpu) = (label(name), outcome.main_thread_micros_per_request());
                record_speed(report, &row, server, &outcome);
                report.record(MAIN_CPU, &row, server.contender, &[main_cpu]);
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Writes a self-signed certificate to `folder`, for the server to show and the client to trust.
fn set_up_tls(folder: &Path) -> Result<(Setup, Connector)> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let (certificate, key) = (folder.join("server.crt"), folder.join("server.key"));
    fs::write(&certificate, made.cert.pem())?;
    fs::write(&key, made.signing_key.serialize_pem())?;
    let setup = Setup::resident()
        .with("tls-cert-file", certificate.display())
        .with("tls-key-file", key.display())
        .with("tls-auth-clients", "no");
    let trust = Config { tls_ca_cert_file: Some(certificate), ..Config::default() };
    Ok((setup, Connector::load(&trust)?))
}
