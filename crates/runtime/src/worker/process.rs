//! A worker as a child process.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ciborium::Value;
use sextant_graph::{Error, ErrorKind, Result};

use super::wire::{self, Job, Reply};
use crate::{encoding, lock};

/// The time that a worker gets to end by itself.
const GRACE: Duration = Duration::from_secs(3);

/// Why a job has no answer.
pub enum Trouble {
    Failed(Error),
    /// The worker is gone. The text says how, as what the job did: "crashed the driver".
    Lost(String),
}

pub struct Process {
    child: Child,
    frames: Receiver<Vec<u8>>,
    /// The last line on its standard error.
    last_words: Arc<Mutex<String>>,
    /// By this process.
    is_killed: bool,
}

impl Process {
    /// Runs `program worker`.
    pub fn start(program: &Path, patience: Duration) -> Result<Self> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Device, format!("cannot start the worker `{}`: {cause}", program.display()))
                .with_help(format!("it must be the `sextant` command, version {}", wire::VERSION))
        };
        let mut command = Command::new(program);
        command.arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| failed(&cause))?;
        let ((sender, frames), pipes) = (mpsc::channel(), child.stdout.take().zip(child.stderr.take()));
        let mut process = Self { child, frames, last_words: Arc::default(), is_killed: false };
        let (output, errors) = pipes.ok_or_else(|| failed(&"it has no pipes"))?;
        let (mut output, mut errors, last_words) =
            (BufReader::new(output), BufReader::new(errors), process.last_words.clone());
        let listen = move || while wire::read_frame(&mut output).is_ok_and(|frame| sender.send(frame).is_ok()) {};
        let overhear = move || {
            let mut line = Vec::new();
            while errors.by_ref().take(1000).read_until(b'\n', &mut line).is_ok_and(|len| len > 0) {
                let text = String::from_utf8_lossy(&std::mem::take(&mut line)).trim().to_owned();
                if !text.is_empty() {
                    tracing::debug!("worker: {text}");
                    *lock(&last_words) = text;
                }
            }
        };
        std::thread::Builder::new().spawn(listen).map_err(|cause| failed(&cause))?;
        std::thread::Builder::new().spawn(overhear).map_err(|cause| failed(&cause))?;
        match process.receive(patience) {
            Ok(Reply::Hello(version)) if version == wire::VERSION => Ok(process),
            Ok(Reply::Hello(version)) => Err(failed(&format_args!("it has version {version}"))),
            _ => Err(failed(&format_args!("it does not answer as one{}", process.ending()))),
        }
    }

    pub fn ask(&mut self, job: &Job, patience: Duration) -> Result<Value, Trouble> {
        let frame = encoding::encode(job).map_err(Trouble::Failed)?;
        lock(&self.last_words).clear();
        // If the worker has gone, receiving says how.
        self.child.stdin.iter_mut().for_each(|input| drop(wire::write_frame(input, &frame)));
        match self.receive(patience)? {
            Reply::Done(value) => Ok(value),
            Reply::Failed(failure) => Err(Trouble::Failed(failure.into())),
            Reply::Lost(failure) => {
                Err(Trouble::Lost(format!("broke the device ({})", Error::from(failure).message())))
            }
            Reply::Hello(_) => Err(Trouble::Lost("confused the worker".to_owned())),
        }
    }

    fn receive(&mut self, patience: Duration) -> Result<Reply, Trouble> {
        match self.frames.recv_timeout(patience) {
            Ok(frame) => encoding::decode(&frame).map_err(|_| Trouble::Lost("garbled the worker's answer".to_owned())),
            Err(RecvTimeoutError::Timeout) => {
                self.is_killed = self.child.kill().is_ok();
                Err(Trouble::Lost(format!("{HUNG} for {} s", patience.as_secs_f64().round())))
            }
            Err(RecvTimeoutError::Disconnected) => Err(Trouble::Lost(format!("crashed the process{}", self.ending()))),
        }
    }

    /// Ends the process, and says in brackets how it ended.
    fn ending(&mut self) -> String {
        drop(self.child.stdin.take());
        let start = Instant::now();
        let status = loop {
            match self.child.try_wait() {
                // The other holder of the last words reads them, until the pipe closes.
                Ok(Some(status)) if Arc::strong_count(&self.last_words) == 1 || start.elapsed() > GRACE / 10 => {
                    break status;
                }
                // A process that is stuck in the kernel's part of a driver outlives even this.
                Ok(_) if start.elapsed() < 2 * GRACE => {
                    self.is_killed = self.is_killed || (start.elapsed() > GRACE && self.child.kill().is_ok());
                    std::thread::sleep(Duration::from_millis(2));
                }
                _ => return String::new(),
            }
        };
        let words = lock(&self.last_words);
        format!(" ({status}{}{words})", if words.is_empty() { "" } else { "; " })
    }

    /// Whether a user or the system ended it, with one of the signals that no fault of its own raises.
    pub fn was_stopped(&mut self) -> bool {
        #[cfg(unix)]
        if let Ok(Some(status)) = self.child.try_wait() {
            // SIGHUP, SIGINT, SIGKILL and SIGTERM.
            let signal = std::os::unix::process::ExitStatusExt::signal(&status);
            return !self.is_killed && matches!(signal, Some(1 | 2 | 9 | 15));
        }
        false
    }

    /// Lets it begin to end, so that several can do so at once.
    pub fn dismiss(&mut self) {
        drop(self.child.stdin.take());
    }
}

/// How the reason for a timeout begins.
pub const HUNG: &str = "hung the driver";

impl Drop for Process {
    fn drop(&mut self) {
        self.ending();
    }
}
