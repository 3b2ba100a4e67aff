//! Warns if the settings allow more RAM than the machine or the container will give.

use std::fs;
use std::path::Path;

use bytesize::ByteSize;

use crate::config::{Config, RESIDENT_SLACK_BYTES};
use crate::process::machine_memory_bytes;

pub(super) fn warn_if_too_low(config: &Config) {
    let (setting, needed) = match config.vm_enabled {
        true => ("vm-max-memory", config.vm_max_memory.saturating_add(RESIDENT_SLACK_BYTES)),
        false => ("maxmemory", config.maxmemory),
    };
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let (holder, limit) = match cgroup_limit(&groups, Path::new("/sys/fs/cgroup")) {
        Some(limit) if limit < machine_memory_bytes() => ("container or service", limit),
        _ => ("machine", machine_memory_bytes()),
    };
    if limit < needed as u64 {
        tracing::warn!(
            "With this {setting} the server may take {} of RAM, but its {holder} has only {}. \
             Lower {setting}, or the system may kill the server.",
            ByteSize(needed as u64),
            ByteSize(limit)
        );
    }
}

/// The lowest memory limit of the process's control group and of the groups above it.
/// `groups` has the lines of /proc/self/cgroup: `number:controllers:path`.
fn cgroup_limit(groups: &str, mount: &Path) -> Option<u64> {
    let limit_in_hierarchy = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        // A container may see its own group as the root, and then the longer paths are not there.
        let read = |group: &Path| fs::read_to_string(root.join(group).join(file)).ok();
        Path::new(group).ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
    };
    groups.lines().filter_map(limit_in_hierarchy).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (path, limit) in [
            ("pod/memory.max", "5000\n"),
            ("pod/app/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "7000\n"),
        ] {
            let path = mount.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        for (groups, expected) in [
            ("0::/pod/app\n", Some(5000)),
            ("0::/\n", None),
            ("5:cpu:/pod\n4:memory:/docker/abc\n0::/\n", Some(7000)),
        ] {
            assert_eq!(cgroup_limit(groups, mount.path()), expected, "{groups}");
        }
    }
}
