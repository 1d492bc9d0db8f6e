//! The two ways to start a worker.

use std::ffi::OsString;
use std::fmt::Display;
use std::process::Command;
use std::time::Duration;

use sextant_graph::{Error, ErrorKind};

use super::wire;

/// How long a remote worker may send nothing, unless the user gives another time. It sends a pulse every second.
const SILENCE: Duration = Duration::from_secs(30);

/// A worker on another machine.
#[derive(Clone, Debug)]
pub struct RemoteCommand {
    /// For the shell. It leads to `sextant worker`.
    pub command: String,
    /// How long it may be silent.
    pub silence: Option<Duration>,
}

#[derive(Clone)]
pub enum Launcher {
    /// The `sextant` command on this machine, as a program and its first arguments.
    Program(Vec<OsString>),
    Remote(RemoteCommand),
}

impl Launcher {
    pub fn command(&self) -> Command {
        match self {
            Self::Program(words) => {
                let mut command = Command::new(program(words));
                command.args(words.iter().skip(1)).arg("worker");
                command
            }
            Self::Remote(remote) => shell(&remote.command),
        }
    }

    /// How long a worker may be silent, if it is remote.
    pub fn silence(&self) -> Option<Duration> {
        if let Self::Remote(remote) = self { Some(remote.silence.unwrap_or(SILENCE)) } else { None }
    }

    /// The error for a worker that gave no right greeting.
    pub fn unstarted(&self, cause: impl Display) -> Error {
        let version = wire::VERSION;
        match self {
            Self::Program(words) => Error::new(
                ErrorKind::Device,
                format!("cannot start the worker `{}`: {cause}", program(words).display()),
            )
            .with_help(format!("it must be the `sextant` command, version {version}")),
            Self::Remote(RemoteCommand { command, .. }) => Error::new(
                ErrorKind::Io,
                format!("cannot start the remote worker `{command}`: {cause}"),
            )
            .with_help(format!(
                "the command must run `sextant worker` of version {version}, with no terminal (ssh -T, adb shell -T), \
                     and nothing else may print on its standard output: silence any greeting in the login scripts"
            )),
        }
    }

    /// The error for a worker that is gone. Its kind is not that of a device's faults, which would cost kernels.
    pub fn lost(&self, how: impl Display) -> Error {
        let name = match self {
            Self::Program(words) => format!("the worker `{}`", program(words).display()),
            Self::Remote(remote) => format!("the remote worker `{}`", remote.command),
        };
        Error::new(ErrorKind::Io, format!("{name} {how}")).with_help(
            "check the connection and that machine's memory; on a slow one, set SEXTANT_REMOTE_TIMEOUT to more seconds",
        )
    }
}

fn program(words: &[OsString]) -> OsString {
    words.first().cloned().unwrap_or_default()
}

/// A signal to the whole job must not end it, or a run could not fetch its weights to save them. It ends when its input
/// does. A lone command takes the shell's place, so that it can be killed if it stalls.
#[cfg(unix)]
fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    let exec = if is_lone_command(line) { "exec " } else { "" };
    command.arg("-c").arg(format!("trap '' INT TERM HUP; {exec}{line}"));
    command
}

#[cfg(unix)]
fn is_lone_command(line: &str) -> bool {
    let mut quote = None;
    let joins = |c: char| {
        quote = if quote == Some(c) { None } else { quote.or("'\"".contains(c).then_some(c)) };
        c == '\\' || (quote.is_none() && ";&|(\n".contains(c))
    };
    let is_program = |word: &str| !["exec", "command", "eval", "."].contains(&word) && !word.contains('=');
    line.split_whitespace().next().is_some_and(is_program) && !line.chars().any(joins)
}

#[cfg(windows)]
fn shell(line: &str) -> Command {
    use std::os::windows::process::CommandExt;
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    let mut command = Command::new("cmd");
    command.raw_arg(format!("/D /S /C \"{line}\"")).creation_flags(CREATE_NEW_PROCESS_GROUP);
    command
}
