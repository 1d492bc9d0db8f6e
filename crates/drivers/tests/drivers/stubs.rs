//! Builds the stand-ins in `stubs/` with the C compiler.

use std::path::Path;
use std::process::Command;

/// Builds `stubs/{name}.c` as the library `output`. Each of `settings` is a macro's `NAME` or `NAME=VALUE`.
pub fn build(name: &str, output: &Path, settings: &[&str]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/drivers/stubs/{name}.c"));
    let mut command = Command::new("cc");
    command.args(["-shared", "-fPIC", "-o"]).arg(output).arg(source);
    assert!(command.args(settings.iter().map(|setting| format!("-D{setting}"))).status().unwrap().success());
}
