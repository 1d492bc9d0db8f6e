//! A worker as a child process.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStderr, ChildStdout, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ciborium::Value;
use sextant_graph::{Error, Result};

use super::launcher::Launcher;
use super::wire::{self, Frame, Job, Reply};
use crate::lock;

/// The time that a worker gets to end by itself.
const GRACE: Duration = Duration::from_secs(3);
/// Waits are counted in these, so that the time for which this process was suspended does not count.
const TICK: Duration = Duration::from_millis(100);
/// The most that is quoted of what came instead of a greeting.
const QUOTED_BYTES: usize = 200;

/// Why a job has no answer.
pub enum Trouble {
    Failed(Error),
    /// The worker is gone. The text says how, as what the job did: "crashed the driver".
    Lost(String),
    /// The way to the worker has failed, whatever the job was.
    Cut(Error),
}

/// What the threads that read a worker's output have noted.
#[derive(Default)]
struct Notes {
    /// Set by each byte that arrives.
    has_spoken: AtomicBool,
    /// What came before the first frame.
    banner: Mutex<Vec<u8>>,
}

/// A reply with its floats, or none for a frame that is damaged.
type Heard = Option<(Reply, Vec<f32>)>;

pub struct Process {
    launcher: Launcher,
    child: Child,
    /// A thread writes them, because a worker that stalls would hold up the writer. Dropping this ends its input.
    frames: Option<Sender<Vec<u8>>>,
    replies: Receiver<Heard>,
    notes: Arc<Notes>,
    /// The last line on its standard error.
    last_words: Arc<Mutex<String>>,
    /// By this process.
    is_killed: bool,
}

struct Noting<'n>(ChildStdout, &'n Notes);

impl Read for Noting<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).inspect(|_| self.1.has_spoken.store(true, Ordering::Relaxed))
    }
}

fn listen(output: ChildStdout, notes: &Notes, replies: &Sender<Heard>) {
    let (mut output, mut is_first) = (BufReader::with_capacity(1 << 16, Noting(output, notes)), true);
    let keep = |byte, is_first: bool| {
        let mut banner = lock(&notes.banner);
        if is_first && banner.len() < QUOTED_BYTES {
            banner.push(byte);
        }
    };
    while let Ok(frame) = Frame::read(&mut output, |byte| keep(byte, is_first)) {
        // A version is worth telling, whatever became of its frame.
        let heard = frame.open().ok().filter(|_| frame.is_intact || is_first);
        is_first = false;
        if !matches!(heard, Some((Reply::Pulse, _))) && replies.send(heard).is_err() {
            return;
        }
    }
}

fn overhear(errors: ChildStderr, last_words: &Mutex<String>, relays_warnings: bool) {
    let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
    while errors.by_ref().take(1000).read_until(b'\n', &mut line).is_ok_and(|len| len > 0) {
        let text = String::from_utf8_lossy(&std::mem::take(&mut line)).trim().to_owned();
        match text.strip_prefix("warning: ").filter(|_| relays_warnings) {
            Some(warning) => tracing::warn!("{warning}"),
            None if text.is_empty() => {}
            None => {
                tracing::debug!("worker: {text}");
                *lock(last_words) = text;
            }
        }
    }
}

impl Process {
    /// Starts a worker, and hears its greeting.
    pub fn start(launcher: &Launcher, patience: Duration) -> Result<Self> {
        let mut command = launcher.command();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| launcher.unstarted(cause))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((frames, unsent), (heard, replies)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
        let (notes, last_words) = (Arc::<Notes>::default(), Arc::<Mutex<String>>::default());
        let mut process = Self {
            launcher: launcher.clone(),
            child,
            frames: Some(frames),
            replies,
            notes: notes.clone(),
            last_words: last_words.clone(),
            is_killed: false,
        };
        let ((mut input, output), errors) = pipes.ok_or_else(|| launcher.unstarted("it has no pipes"))?;
        let is_remote = launcher.silence().is_some();
        let threads: [Box<dyn FnOnce() + Send>; 3] = [
            Box::new(move || drop(unsent.iter().try_for_each(|frame| input.write_all(&frame)))),
            Box::new(move || listen(output, &notes, &heard)),
            Box::new(move || overhear(errors, &last_words, is_remote)),
        ];
        for work in threads {
            std::thread::Builder::new().spawn(work).map_err(|cause| launcher.unstarted(cause))?;
        }
        process.hear_greeting(launcher.silence().unwrap_or(patience)).map_err(|cause| launcher.unstarted(cause))?;
        Ok(process)
    }

    fn hear_greeting(&mut self, patience: Duration) -> Result<(), String> {
        let mut waited = Duration::ZERO;
        loop {
            let heard = self.replies.recv_timeout(TICK);
            waited += TICK;
            let banner = String::from_utf8_lossy(&lock(&self.notes.banner)).into_owned();
            // It shows that the way to a remote worker is not that worker's alone.
            if let Some(line) =
                banner.lines().find(|line| !line.trim().is_empty()).filter(|_| self.launcher.silence().is_some())
            {
                return Err(format!(
                    "it prints `{}`, perhaps a login banner, where the worker should speak",
                    line.trim()
                ));
            }
            match heard {
                Ok(Some((Reply::Hello(version), _))) if version == wire::VERSION => return Ok(()),
                Ok(Some((Reply::Hello(version), _))) => {
                    return Err(format!("it has version {version}, and this is {}", wire::VERSION));
                }
                Err(RecvTimeoutError::Timeout) if waited < patience => {}
                Err(RecvTimeoutError::Timeout) => {
                    self.kill();
                    let limit = self.launcher.silence().map_or("", |_| " (SEXTANT_REMOTE_TIMEOUT)");
                    return Err(format!("it has not answered in {} s{limit}", patience.as_secs_f64().round()));
                }
                _ => return Err(format!("it does not answer as one{}", self.ending())),
            }
        }
    }

    /// The answer with its floats. The job, or each part of it, may take as long as `patience`.
    pub fn ask(&mut self, job: &Job, floats: &[f32], patience: Duration) -> Result<(Value, Vec<f32>), Trouble> {
        let frame = wire::frame(job, floats).map_err(Trouble::Failed)?;
        lock(&self.last_words).clear();
        // If the worker has gone, receiving says how.
        drop(self.frames.as_ref().map(|frames| frames.send(frame)));
        loop {
            return match self.receive(patience)? {
                Some((Reply::Advanced, _)) => continue,
                Some((Reply::Done(value), floats)) => Ok((value, floats)),
                Some((Reply::Failed(failure), _)) => Err(Trouble::Failed(failure.into())),
                Some((Reply::Lost(failure), _)) => {
                    Err(Trouble::Lost(format!("broke the device ({})", Error::from(failure).message())))
                }
                _ if self.launcher.silence().is_none() => Err(Trouble::Lost("garbled the worker's answer".to_owned())),
                _ => {
                    Err(Trouble::Cut(self.launcher.lost("is reached by a way that changes bytes, as a terminal does")))
                }
            };
        }
    }

    fn receive(&mut self, patience: Duration) -> Result<Heard, Trouble> {
        let (mut waited, mut silent) = (Duration::ZERO, Duration::ZERO);
        loop {
            match self.replies.recv_timeout(TICK) {
                Ok(heard) => return Ok(heard),
                Err(RecvTimeoutError::Timeout) => waited += TICK,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Trouble::Lost(format!("{CRASHED}{}", self.ending())));
                }
            }
            silent = if self.notes.has_spoken.swap(false, Ordering::Relaxed) { Duration::ZERO } else { silent + TICK };
            let trouble = match self.launcher.silence() {
                Some(most) if silent > most => {
                    let (seconds, words) = (most.as_secs_f64().round(), lock(&self.last_words));
                    let words = if words.is_empty() { String::new() } else { format!(", after `{words}`") };
                    let how = format!("has stalled: it sent nothing for {seconds} s{words}");
                    Trouble::Cut(self.launcher.lost(how))
                }
                // Only a worker that still sends its pulse is known to be held by a driver.
                Some(_) if silent > 3 * super::server::PULSE => continue,
                _ if waited >= patience => Trouble::Lost(format!("{HUNG} for {} s", patience.as_secs_f64().round())),
                _ => continue,
            };
            self.kill();
            return Err(trouble);
        }
    }

    fn kill(&mut self) {
        self.dismiss();
        self.is_killed = self.child.kill().is_ok();
    }

    /// Ends the process, and says in brackets how it ended.
    fn ending(&mut self) -> String {
        self.dismiss();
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

    /// Whether it may have ended by no fault of its own: with the way to it, or by a signal from a user or the system.
    pub fn was_stopped(&mut self) -> bool {
        if self.launcher.silence().is_some() {
            return !self.is_killed && matches!(self.child.try_wait(), Ok(Some(_)));
        }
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
        self.frames = None;
    }
}

/// How the reasons for a timeout and for an exit begin.
pub const HUNG: &str = "hung the driver";
pub const CRASHED: &str = "crashed the process";

impl Drop for Process {
    fn drop(&mut self) {
        self.ending();
    }
}
