//! The crate's build script: compiles Lua 5.1.5 from the `lua-src` crate, with our patches applied.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use diffy::Patch;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const RUNTIME: &str = "src/scripting/lua/runtime.cc";
const PATCHES: &str = "src/scripting/lua/patches";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={RUNTIME}");
    println!("cargo::rerun-if-changed={PATCHES}");

    let patched = PathBuf::from(env::var("OUT_DIR")?).join("lua");
    fs::create_dir_all(&patched)?;
    for file in files_in(&original_sources()?)? {
        fs::write(patched.join(file.file_name().ok_or("a file has no name")?), fs::read(&file)?)?;
    }
    for file in files_in(Path::new(PATCHES))? {
        apply(&fs::read_to_string(&file)?, &patched)
            .map_err(|error| format!("{}: {error}", file.display()))?;
    }
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .file(RUNTIME)
        .include(&patched)
        .opt_level(2)
        // Lua detects some overflows after the fact, as in `unpack` (CVE-2025-46817).
        .flag("-fwrapv")
        .flag("-fvisibility=hidden")
        .warnings(false)
        .try_compile("lua")?;
    Ok(())
}

/// `lua-src` can build its sources but does not say where they are. Cargo does.
fn original_sources() -> Result<PathBuf> {
    let metadata = Command::new(env::var("CARGO")?)
        .args(["metadata", "--format-version=1", "--filter-platform", &env::var("HOST")?])
        .stderr(Stdio::inherit())
        .output()?;
    let metadata = String::from_utf8(metadata.stdout)?;
    let packages = metadata.split('"').filter_map(|text| text.strip_suffix("Cargo.toml"));
    let mut candidates = packages.map(|package| Path::new(package).join("lua-5.1.5"));
    Ok(candidates.find(|path| path.is_dir()).ok_or("`cargo metadata` does not list lua-src")?)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        files.push(entry?.path());
    }
    files.sort();
    Ok(files)
}

/// `text` is an explanation, followed by a unified diff for each file that it changes.
fn apply(text: &str, folder: &Path) -> Result<()> {
    for diff in text.split("\n--- ").skip(1) {
        let diff = format!("--- {}\n", diff.strip_suffix('\n').unwrap_or(diff));
        let patch = Patch::from_str(&diff)?;
        let file = folder.join(patch.original().ok_or("a diff names no file")?);
        fs::write(&file, diffy::apply(&fs::read_to_string(&file)?, &patch)?)?;
    }
    Ok(())
}
