//! The configuration's promises, checked through its public methods.

mod loading;
mod rewriting;
mod running;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Config, directives, reference};

/// A directory for `main.conf` and whatever it includes.
struct Folder(TempDir);

impl Folder {
    fn with(main: impl AsRef<[u8]>) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("main.conf", main);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Starts `main.conf` with a line that makes this the directory for relative paths.
    fn as_dir(main: &str) -> Self {
        let folder = Self::with("");
        folder.write("main.conf", format!("dir {:?}\n{main}", folder.0.path()));
        folder
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn load(&self) -> Config {
        Config::load(Some(&self.path("main.conf")), &[]).unwrap()
    }

    /// The message, from the file's name on.
    fn error(&self) -> String {
        let error = Config::load(Some(&self.path("main.conf")), &[]).unwrap_err().to_string();
        error.rsplit_once(", line").map_or(error.clone(), |(path, rest)| {
            format!("{}, line{rest}", Path::new(path).file_name().unwrap().display())
        })
    }
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn value(config: &Config, name: &str) -> String {
    String::from_utf8(config.get(&[name.as_bytes()]).remove(0).1).unwrap()
}

fn set(config: &Config, pairs: &[(&str, &str)]) -> Result<Config, String> {
    let pairs: Vec<_> = pairs.iter().map(|(name, to)| (name.as_bytes(), to.as_bytes())).collect();
    config.with_changes(&pairs, false).map_err(|error| error.to_string())
}

#[test]
fn no_two_directives_share_a_name() {
    let mut names = std::collections::HashSet::new();
    for name in directives().flat_map(|directive| directive.names()) {
        assert!(names.insert(name), "{name}");
    }
}

#[test]
fn the_manual_matches_the_table() {
    let path = in_project("docs/configuration.md");
    let manual = fs::read_to_string(&path).unwrap();
    let (prose, _) = manual.split_once("-->\n").unwrap();
    let expected = format!("{prose}-->\n\n{}", reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == expected, "rerun with UPDATE_DOCS=1");
}
