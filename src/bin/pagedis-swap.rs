//! The swap file tool.

fn main() -> std::process::ExitCode {
    pagedis::inspect::run()
}
