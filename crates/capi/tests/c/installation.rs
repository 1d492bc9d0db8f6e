//! Installing the library that cargo built for these tests, and building and running programs with it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use sextant_testing::skip;

pub const STRICT: [&str; 4] = ["-Wall", "-Wextra", "-pedantic", "-Werror"];

/// A path from this crate's folder.
pub fn source(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// The folder of `libsextant_capi.so` and `libsextant_capi.a`.
pub fn built() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().to_owned()
}

/// Whether all of these are installed. If not, the test is reported as skipped.
pub fn has(programs: &[&str]) -> bool {
    let missing = programs.iter().find(|program| Command::new(program).arg("--version").output().is_err());
    missing.inspect(|program| skip(program)).is_none()
}

/// The standard output of a command, which must succeed and say nothing else.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success() && stderr.is_empty(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout
}

/// A command in this folder that finds no GPU driver, since those leak.
pub fn command(program: impl AsRef<std::ffi::OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env("SEXTANT_CACHE_DIR", folder.join("cache")).env("SEXTANT_OFFLINE", "1");
    command.env("SEXTANT_OPENCL_LIBRARY", "/nonexistent").env("SEXTANT_CUDA_LIBRARY", "/nonexistent");
    command.env_remove("SEXTANT_DEVICE").env_remove("LD_LIBRARY_PATH").env("ASAN_OPTIONS", "detect_leaks=1");
    command
}

#[derive(Clone, Copy)]
pub enum Linking {
    Shared,
    Static,
}

pub struct Installation {
    pub prefix: PathBuf,
    has_sanitizer: bool,
}

impl Installation {
    pub fn get() -> Option<&'static Self> {
        static INSTALLATION: LazyLock<Installation> = LazyLock::new(Installation::new);
        has(&["bash", "cc", "ar"]).then(|| &*INSTALLATION)
    }

    /// It is moved after it is installed.
    fn new() -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c-library");
        _ = fs::remove_dir_all(&folder);
        let (first, prefix) = (folder.join("first place"), folder.join("prefix"));
        output(Command::new(source("../../tools/install-c")).arg("--from").arg(built()).arg(&first));
        fs::rename(first, &prefix).unwrap();
        fs::write(folder.join("empty.c"), "int main(void) { return 0; }").unwrap();
        let trial = command("bash", &folder).args(["-c", "cc -fsanitize=address empty.c && ./a.out"]).output();
        Self { prefix, has_sanitizer: trial.unwrap().status.success() }
    }

    /// Builds `program` in `folder` from a C file and any more arguments, and gives the command that runs it.
    pub fn build(&self, file: &Path, more: &[&str], linking: Linking, folder: &Path) -> Command {
        let (lib, mut cc) = (self.prefix.join("lib"), command("cc", folder));
        cc.args(["-std=c99", "-g", "-o", "program"]).args(STRICT).arg(file).args(more);
        match self.has_sanitizer {
            true => _ = cc.args(["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]),
            false => skip("AddressSanitizer to check its memory"),
        }
        match linking {
            Linking::Shared => cc.arg("-L").arg(&lib).arg("-lsextant").arg(format!("-Wl,-rpath,{}", lib.display())),
            Linking::Static => cc.arg(lib.join("libsextant.a")),
        };
        output(cc.arg("-I").arg(self.prefix.join("include")).args(["-lpthread", "-ldl", "-lm"]));
        command(folder.join("program"), folder)
    }
}
