//! Doing jobs: in the caller's process, or as a worker for another.

use std::io::{BufReader, Read, Write};
use std::sync::mpsc;

use ciborium::Value;
use serde::Serialize;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Kernel, Step};

use super::wire::{self, Failure, Job, Reply, Test};
use crate::check::{self, Probe};
use crate::ledger::{Subject, Verdict, Work};
use crate::trial::Proving;
use crate::{Listing, Settings, Specimen, Target, encoding};

/// Answers the jobs on `input` until it ends. `abandon` is called then, from another thread, so that it can end a
/// process that hangs in a driver after its parent has gone.
pub fn serve(
    input: impl Read + Send + 'static,
    mut output: impl Write,
    abandon: impl FnOnce() + Send + 'static,
) -> Result<()> {
    let broken = |cause| Error::new(ErrorKind::Io, format!("the worker cannot answer: {cause}"));
    let (sender, jobs) = mpsc::channel();
    let listen = move || {
        let mut input = BufReader::new(input);
        while wire::read_frame(&mut input).is_ok_and(|frame| sender.send(frame).is_ok()) {}
        drop(sender);
        abandon();
    };
    std::thread::Builder::new().spawn(listen).map_err(broken)?;

    let mut send = |reply: Reply| wire::write_frame(&mut output, &encoding::encode(&reply)?).map_err(broken);
    send(Reply::Hello(wire::VERSION.to_owned()))?;
    let mut target: Option<Target> = None;
    for frame in jobs {
        let answer = encoding::decode(&frame).and_then(|job| match job {
            Job::Open { choice, threads, cache_dir, precision } => {
                let opened = target
                    .insert(Target::open(choice, &Settings { threads, cache_dir, precision, ..Settings::default() })?);
                value((proving(Some(opened))?.device.describe(), opened.passed_over()))
            }
            job => answer(target.as_ref(), job),
        });
        send(match answer {
            Ok(value) => Reply::Done(value),
            Err(error) if proving(target.as_ref()).is_ok_and(|proving| !proving.is_alive()) => {
                Reply::Lost(error.into())
            }
            Err(error) => Reply::Failed(error.into()),
        })?;
    }
    Ok(())
}

fn value(answer: impl Serialize) -> Result<Value> {
    Value::serialized(&answer).map_err(|cause| Error::invalid(format!("cannot encode an answer: {cause}")))
}

pub(super) fn proving(target: Option<&Target>) -> Result<&Proving> {
    let none = || Error::invalid("the reference has no kernels: it is what they are held against");
    Ok(target.and_then(Target::proving).ok_or_else(|| none().with_help("name another device"))?)
}

pub(super) fn answer(target: Option<&Target>, job: Job) -> Result<Value> {
    if let Job::Devices { threads } = job {
        let sent = |Listing { id, name, problem, details }| (id, name, problem.map(Failure::from), details);
        return value(
            crate::devices(&Settings { threads, ..Settings::default() }).into_iter().map(sent).collect::<Vec<_>>(),
        );
    }
    let proving = proving(target)?;
    let (device, ledger) = (&*proving.device, &proving.ledger);
    match job {
        Job::Devices { .. } | Job::Open { .. } => Err(Error::invalid("the device is open already")),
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
