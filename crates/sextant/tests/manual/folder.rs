//! A reader's empty folder, with a home, a cache and a path of its own.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use tempfile::TempDir;

/// All that is on the path beside `sextant`. So a command that would install or download something is not found.
const TOOLS: [&str; 8] = ["awk", "cat", "cp", "grep", "mkdir", "mktemp", "sh", "tee"];

/// What Open MPI needs to start two ranks in a container, with no `ssh` and no network.
const OPEN_MPI: [(&str, &str); 6] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("OMPI_MCA_plm_rsh_agent", "sh"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
];

pub fn find_tool(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

pub struct Folder(TempDir);

/// How a program ended, with all that it printed.
pub struct Ending {
    pub status: Option<i32>,
    pub printed: String,
}

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for name in ["work", "bin", "home"] {
            fs::create_dir(folder.0.path().join(name)).unwrap();
        }
        let tools = TOOLS.into_iter().filter_map(|name| Some((name, find_tool(name)?)));
        for (name, path) in tools.chain([("sextant", env!("CARGO_BIN_EXE_sextant").into())]) {
            symlink(path, folder.0.path().join("bin").join(name)).unwrap();
        }
        folder
    }

    /// Where a file of this name goes. Its folder exists.
    pub fn place(&self, name: &str) -> PathBuf {
        let path = self.0.path().join("work").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.place(name), content).unwrap();
    }

    /// It runs here, on the CPU, and may not download.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (mut command, own) = (Command::new(program), |name| self.0.path().join(name));
        command.current_dir(own("work")).stdin(Stdio::null()).envs(OPEN_MPI).env_remove("SEXTANT_THREADS");
        command.env("PATH", own("bin")).env("HOME", own("home")).env("TMPDIR", own("home"));
        command.env("SEXTANT_CACHE_DIR", own("cache")).env("SEXTANT_OFFLINE", "1").env("SEXTANT_DEVICE", "cpu");
        command
    }

    /// The script ends at its first command that fails.
    pub fn shell(&self, script: &str) -> Ending {
        Ending::of(self.command("/bin/sh").args(["-e", "-c", &format!("exec 2>&1\n{script}")]))
    }
}

impl Ending {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code(),
            printed: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    /// What it printed.
    #[track_caller]
    pub fn expect(self, status: i32, what: &str) -> String {
        assert_eq!(self.status, Some(status), "{what}\n{}", self.printed);
        self.printed
    }
}
