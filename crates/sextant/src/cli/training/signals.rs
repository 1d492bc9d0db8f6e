//! Turns signals into flags that the training loop reads between updates.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::ValueEnum;
use sextant_graph::{Error, Result};
use signal_hook::{consts, flag};

use crate::cli::terminal;

/// `timeout` and some job schedulers send one signal twice, to the process and to its group. A repeat within this time
/// is the same request.
const ECHO: Duration = Duration::from_millis(300);

/// What a signal does to a run.
#[derive(Clone, Copy, ValueEnum)]
pub enum Effect {
    /// Save, and exit
    Stop,
    /// Save, and go on
    Snapshot,
    /// Go on
    None,
}

pub struct Signals {
    pub stop: Arc<AtomicBool>,
    pub save: Arc<AtomicBool>,
    /// Whether a signal to stop ends the process: before there is anything to save, and when it comes a second time.
    at_once: Arc<AtomicBool>,
}

impl Signals {
    /// Call it before a device is opened: the compiler in some OpenCL drivers installs handlers that end the process
    /// unless they found others to pass the signal on to. Without `hangup`, `nohup` keeps its meaning.
    pub fn install(interrupt: Effect, hangup: Option<Effect>) -> Result<Self> {
        let signals = Self { stop: Arc::default(), save: Arc::default(), at_once: Arc::new(AtomicBool::new(true)) };
        let everywhere = [(consts::SIGINT, Some(interrupt)), (consts::SIGTERM, Some(Effect::Stop))];
        // Once it is caught, a limit on the size of files is an error like that of a full disk.
        #[cfg(unix)]
        let of_unix = [(consts::SIGHUP, hangup), (consts::SIGXFSZ, Some(Effect::None))];
        #[cfg(not(unix))]
        let (of_unix, _) = ([], hangup);
        for (signal, effect) in everywhere.into_iter().chain(of_unix) {
            let failed = |cause| Error::invalid(format!("cannot handle signal {signal}: {cause}"));
            effect.map_or(Ok(()), |effect| signals.register(signal, effect)).map_err(failed)?;
        }
        Ok(signals)
    }

    fn register(&self, signal: c_int, effect: Effect) -> std::io::Result<()> {
        let raised = match effect {
            Effect::Stop => {
                flag::register_conditional_default(signal, self.at_once.clone()).and(Ok(self.stop.clone()))?
            }
            Effect::Snapshot => self.save.clone(),
            Effect::None => Arc::default(),
        };
        flag::register(signal, raised).map(drop)
    }

    /// From now on there is work to lose, so the first signal to stop waits for the save.
    pub fn protect(&self) {
        self.at_once.store(false, Ordering::SeqCst);
        let (stop, at_once) = (self.stop.clone(), self.at_once.clone());
        // Without this thread, a second signal waits for the save like the first.
        let _ = std::thread::Builder::new().spawn(move || {
            while !stop.load(Ordering::SeqCst) {
                std::thread::sleep(ECHO / 3);
            }
            std::thread::sleep(ECHO);
            at_once.store(true, Ordering::SeqCst);
            terminal::note("stopping once this update is saved; press Ctrl-C again to exit at once");
        });
    }
}
