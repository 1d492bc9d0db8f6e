//! Doing jobs: in the caller's process, or as a worker for another.

use std::io::{BufReader, Read, Write};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use ciborium::Value;
use serde::Serialize;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Kernel, Step};

use super::holdings::Holdings;
use super::wire::{self, Frame, Job, Opened, Opening, Reply, Test};
use crate::check::{self, Probe};
use crate::encoding::Failure;
use crate::ledger::{Subject, Verdict, Work};
use crate::trial::Proving;
use crate::{Listing, Settings, Specimen, Target, lock};

pub const PULSE: Duration = Duration::from_secs(1);

/// Answers the jobs on `input` until it ends. `abandon` is called then, from another thread, so that it can end a
/// process that hangs in a driver after its parent has gone. `own` are the settings for a parent on another machine.
pub fn serve(
    input: impl Read + Send + 'static,
    output: impl Write + Send,
    own: &Settings,
    abandon: impl FnOnce() + Send + 'static,
) -> Result<()> {
    let broken = |cause| Error::new(ErrorKind::Io, format!("the worker cannot answer: {cause}"));
    let (sender, frames) = mpsc::channel();
    let listen = move || {
        let mut input = BufReader::with_capacity(1 << 16, input);
        while Frame::read(&mut input, drop).is_ok_and(|frame| sender.send(frame).is_ok()) {}
        drop(sender);
        abandon();
    };
    std::thread::Builder::new().spawn(listen).map_err(broken)?;

    let output = Mutex::new(output);
    let send = |reply: Reply, floats: &[f32]| {
        let (frame, mut output) = (wire::frame(&reply, floats)?, lock(&output));
        output.write_all(&frame).and_then(|()| output.flush()).map_err(broken)
    };
    send(Reply::Hello(wire::VERSION.to_owned()), &[])?;
    std::thread::scope(|scope| {
        let (_alive, ended) = mpsc::channel::<()>();
        let is_due = move || ended.recv_timeout(PULSE) == Err(mpsc::RecvTimeoutError::Timeout);
        let pulse = move || while is_due() && send(Reply::Pulse, &[]).is_ok() {};
        std::thread::Builder::new().spawn_scoped(scope, pulse).map_err(broken)?;

        let (mut target, mut holdings) = (None, Holdings::default());
        for frame in frames {
            if !frame.is_intact {
                return Err(Error::new(
                    ErrorKind::Io,
                    "a request was changed on its way to the worker, as by a terminal",
                ));
            }
            let answer = frame.open().map_err(beyond_reach).and_then(|(job, mut floats)| {
                let value = match job {
                    Job::Open(opening) => open(opening, own, &mut target),
                    Job::Serve(service) => {
                        holdings.serve(target.as_ref(), service, &mut floats, &|| drop(send(Reply::Advanced, &[])))
                    }
                    Job::Devices { threads } => answer(None, Job::Devices { threads: threads.or(own.threads) }),
                    job => answer(target.as_ref(), job),
                };
                Ok((value?, floats))
            });
            match answer {
                Ok((value, floats)) => send(Reply::Done(value), &floats),
                Err(error) if proving(target.as_ref()).is_ok_and(|proving| !proving.is_alive()) => {
                    send(Reply::Lost(error.into()), &[])
                }
                Err(error) => send(Reply::Failed(error.into()), &[]),
            }?;
        }
        Ok(())
    })
}

/// The frame was whole and the versions agree, so the cause is a size that only a wider parent can count.
fn beyond_reach(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Format if usize::BITS < 64 => {
            Error::new(ErrorKind::Memory, format!("a size is beyond a 32-bit worker ({})", error.message()))
        }
        _ => error,
    }
}

fn open(opening: Opening, own: &Settings, target: &mut Option<Target>) -> Result<Value> {
    let Opening { choice, after, threads, cache_dir, is_remote, precision } = opening;
    let own = if is_remote { own.clone() } else { Settings::default() };
    let settings =
        Settings { threads: threads.or(own.threads), cache_dir: cache_dir.or(own.cache_dir), precision, ..own };
    let opened = target.insert(Target::open_after(choice, after, &settings)?);
    let description = proving(Some(opened))?.device.describe().clone();
    value(Opened { description, passed_over: opened.passed_over().to_vec(), place: opened.place })
}

pub(super) fn value(answer: impl Serialize) -> Result<Value> {
    Value::serialized(&answer).map_err(|cause| Error::invalid(format!("cannot encode an answer: {cause}")))
}

pub(super) fn proving(target: Option<&Target>) -> Result<&Proving> {
    let none = || Error::invalid("the reference has no kernels: it is what they are held against");
    Ok(target.and_then(Target::proving).ok_or_else(|| none().with_help("name another device"))?)
}

pub(super) fn answer(target: Option<&Target>, job: Job) -> Result<Value> {
    if let Job::Devices { threads } = job {
        let sent =
            |Listing { id, name, is_gpu, problem, details }| (id, name, is_gpu, problem.map(Failure::from), details);
        return value(
            crate::devices(&Settings { threads, ..Settings::default() }).into_iter().map(sent).collect::<Vec<_>>(),
        );
    }
    let proving = proving(target)?;
    let (device, ledger) = (&*proving.device, &proving.ledger);
    match job {
        Job::Devices { .. } | Job::Open(_) | Job::Serve(_) => Err(Error::invalid("that job needs a worker")),
        Job::Variants(step) => value(proving.variants(&step, Work::of(device, &step))),
        Job::OptionalVariants(step) => value(device.optional_variants(&step)),
        Job::Source(step, variant) => value(device.source(&step, &variant)),
        Job::Try(step, variant, test) => value(try_kernel(proving, &step, &variant, test)?),
        Job::Replay(bytes, variant) => {
            let bytes = bytes.as_bytes().map_or(&[][..], Vec::as_slice);
            let Specimen { step, inputs, .. } = Specimen::from_bytes(bytes, device.describe())?;
            let test = |kernel: &Kernel| check::replay(device, &step, kernel, &inputs);
            let outcome = proving.trial((&step, &variant), Subject::new(device, &step, &variant), true, test)?;
            value(outcome.err().unwrap_or(Verdict::Passed))
        }
        Job::Strike(step, variant, verdict) => {
            let subject = Subject::new(device, &step, &variant);
            ledger.store(subject, &verdict);
            // This takes over the mark of the process that died, and removes it.
            drop(ledger.mark(subject));
            value(())
        }
        Job::Time(sequence) => value(sequence.time(device, target.and_then(|target| target.settings.threads))?),
        Job::Choose(step, variant) => {
            let work = Work::of(device, &step);
            ledger.choose(work, &variant);
            value(ledger.choice(work) == Some(variant))
        }
    }
}

fn try_kernel(proving: &Proving, step: &Step, variant: &str, test: Test) -> Result<Verdict> {
    let (device, ledger) = (&*proving.device, &proving.ledger);
    let subject = Subject::new(device, step, variant);
    let known = ledger.stored(subject);
    match (&known, &test) {
        (Some(Verdict::Fatal(reason)), _) => {
            return Ok(Verdict::Fatal(format!(
                "is not tried again until `checks` in the cache is deleted: it {reason}"
            )));
        }
        (Some(wrong @ Verdict::Wrong(_)), Test::Build | Test::FirstUse) => return Ok(wrong.clone()),
        _ => {}
    }
    let has_passed = known == Some(Verdict::Passed);
    let outcome = proving.trial((step, variant), subject, has_passed, |kernel| {
        let probes = match test {
            Test::Build => return Ok(None),
            Test::FirstUse if has_passed && !kernel.compiled => return Ok(None),
            Test::FirstUse => check::FIRST_USE.to_vec(),
            Test::Thorough => [check::FIRST_USE, &[Probe::Unrestricted]].concat(),
        };
        proving.with_room(step, || check::probe(device, step, kernel, &probes))
    })?;
    let verdict = outcome.err().unwrap_or(Verdict::Passed);
    // A kernel that was wrong on a real input is not cleared by passing on made-up ones.
    let is_tested =
        verdict != Verdict::Passed || !(matches!(test, Test::Build) || matches!(known, Some(Verdict::Wrong(_))));
    if is_tested && known.as_ref() != Some(&verdict) {
        ledger.store(subject, &verdict);
    }
    Ok(verdict)
}
