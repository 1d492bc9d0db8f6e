//! What the operating system says of the processor and its memory.

use std::io::{BufRead, BufReader};
use std::sync::OnceLock;

/// The value of the first line of a `/proc` file that starts with `key`.
fn field(file: &str, key: &str) -> Option<String> {
    let mut lines = BufReader::new(std::fs::File::open(file).ok()?).lines().map_while(Result::ok);
    Some(lines.find(|line| line.starts_with(key))?.split_once(':')?.1.trim().to_owned())
}

pub fn processor_name() -> String {
    field("/proc/cpuinfo", "model name").unwrap_or_else(|| format!("{} processor", std::env::consts::ARCH))
}

/// The floats in a core's second-level cache: from 256 KiB to 2 MiB, and 1 MiB where the system does not tell.
pub fn second_level_floats() -> usize {
    static FLOATS: OnceLock<usize> = OnceLock::new();
    let kibibytes = |index: usize| {
        let read =
            |name| std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok();
        (read("level")?.trim() == "2").then_some(())?;
        read("size")?.trim().strip_suffix('K')?.parse::<usize>().ok()
    };
    *FLOATS.get_or_init(|| (0..4).find_map(kibibytes).unwrap_or(1024).clamp(256, 2048) * 256)
}

/// What `ulimit -v` allows this process.
fn address_space_bytes() -> Option<u64> {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    limits.lines().find_map(|line| line.strip_prefix("Max address space"))?.split_whitespace().next()?.parse().ok()
}

/// The least of the machine's memory, the container's limit and the process's. Unknown counts as unlimited.
pub fn memory_bytes() -> u64 {
    let kibibytes = |key| field("/proc/meminfo", key)?.trim_end_matches("kB").trim().parse::<u64>().ok();
    let machine = kibibytes("MemTotal").map(|memory| (memory + kibibytes("SwapTotal").unwrap_or(0)) * 1024);
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let limit = |file| std::fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
    limits.into_iter().filter_map(limit).chain(machine).chain(address_space_bytes()).min().unwrap_or(u64::MAX)
}
