//! Any configuration file is loaded, or refused with a message.
#![no_main]

use std::sync::LazyLock;

use pagedis::config::Config;
use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> =
    LazyLock::new(|| NamedTempFile::new().expect("a temporary file"));

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    // It would read whatever file the fuzzer happened to name.
    if text.windows(7).any(|word| word.eq_ignore_ascii_case(b"include")) {
        return;
    }
    std::fs::write(FILE.path(), text).expect("room for the file");
    if let Err(error) = Config::load(Some(FILE.path()), &[]) {
        assert!(!error.to_string().is_empty());
    }
});
