//! The library shows a linker nothing but its own functions.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::header;
use crate::installation::{Installation, Linking, command, has, output, source};

#[test]
fn only_the_functions_of_the_header_are_exported() {
    let Some(installation) = Installation::get().filter(|_| has(&["nm"])) else { return };
    for (file, table) in [("libsextant.so", "--dynamic"), ("libsextant.a", "--extern-only")] {
        let file = installation.prefix.join("lib").join(file);
        let listing = output(Command::new("nm").args([table, "--defined-only"]).arg(&file));
        let mut symbols: Vec<_> = listing.lines().filter_map(|line| line.split(' ').nth(2)).collect();
        symbols.sort_unstable();
        assert_eq!(symbols, header::functions(), "{}", file.display());
    }
}

#[test]
fn the_shared_library_has_a_versioned_name_and_is_never_unloaded() {
    let Some(installation) = Installation::get().filter(|_| has(&["readelf"])) else { return };
    let file = installation.prefix.join("lib/libsextant.so");
    let tags = output(Command::new("readelf").env("LC_ALL", "C").arg("-d").arg(file));
    assert!(tags.contains("soname: [libsextant.so.0]") && tags.contains("NODELETE"), "{tags}");
}

/// It counts the panics that its own hook sees.
const OTHER: &str = r#"
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
static PANICS: AtomicI32 = AtomicI32::new(0);
#[no_mangle]
pub extern "C" fn other_start() {
    std::panic::set_hook(Box::new(|_| { PANICS.fetch_add(1, SeqCst); }));
}
#[no_mangle]
pub extern "C" fn other_panic() -> i32 {
    let _ = std::panic::catch_unwind(|| panic!());
    PANICS.load(SeqCst)
}"#;

const BOTH: &str = r#"
#include <sextant.h>
#include <stdio.h>
void other_start(void);
int other_panic(void);
int main(void) {
    sextant_device *device;
    other_start();
    int status = sextant_device_open("cpu", NULL, &device);
    printf("%d %d", status, other_panic());
    sextant_free(device);
    return 0;
}
"#;

#[test]
fn the_static_library_links_beside_another_of_rust_and_leaves_its_hook_alone() {
    let Some(installation) = Installation::get() else { return };
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    fs::write(folder.join("other.rs"), OTHER).unwrap();
    fs::write(folder.join("both.c"), BOTH).unwrap();
    output(command("rustc", folder).args(["--crate-type", "staticlib", "other.rs"]));
    // Without this flag, a linker might take one library's copy of Rust's runtime for both.
    let other = ["-Wl,--whole-archive", "libother.a", "-Wl,--no-whole-archive"];
    assert_eq!(output(&mut installation.build(&folder.join("both.c"), &other, Linking::Static, folder)), "0 1");
}

/// No call is known to panic, so a library whose `sextant_version` does is installed in the same way.
#[test]
fn the_static_library_can_catch_a_panic() {
    if !has(&["bash", "cc", "ar"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    fs::write(folder.join("sextant_capi.rs"), OTHER.replace("other_panic", "sextant_version")).unwrap();
    fs::write(folder.join("main.c"), "int sextant_version(void);\nint main(void) { return sextant_version(); }")
        .unwrap();
    output(command("rustc", folder).args(["--crate-type=staticlib,cdylib", "sextant_capi.rs"]));
    output(command(source("../../tools/install-c"), folder).args(["--from", ".", "."]));
    output(command("cc", folder).args(["main.c", "lib/libsextant.a", "-lpthread", "-ldl", "-lm"]));
    let outcome = command("./a.out", folder).output().unwrap();
    assert!(outcome.status.success() && String::from_utf8_lossy(&outcome.stderr).contains("panicked"), "{outcome:?}");
}
