//! A device on another machine. Plans are made here; their kernels are chosen, built, checked and timed over there.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::de::DeserializeOwned;
use sextant_graph::{Error, ErrorKind, Result, Weight, limits, shape};
use sextant_plan::{Address, Call, Description, Device, Handle, Kernel, Step};

use super::launcher::{Launcher, RemoteCommand};
use super::process::{CRASHED, Process, Trouble};
use super::wire::{Chosen, Job, Object, Opened, Order, Service, Spot};
use super::{patience, read, start, time_for};
use crate::encoding::Failure;
use crate::selection::{Built, Selected};
use crate::target::Place;
use crate::trial::Standing;
use crate::weights::Form;
use crate::{Choice, Settings, lock};

/// The most floats in one message.
const PIECE: usize = 1 << 20;
/// A copy gets as long as this many floats a second take.
const SLOWEST_COPY: usize = 2_000;

/// What stands here for an object of the worker's.
struct Proxy {
    object: Object,
    /// Of a kernel or a recording.
    flops: u64,
    released: Arc<Mutex<Vec<Object>>>,
}

impl Drop for Proxy {
    fn drop(&mut self) {
        lock(&self.released).push(self.object);
    }
}

pub struct Remote {
    launcher: Launcher,
    /// Or how it was lost.
    process: Mutex<Result<Process>>,
    description: Description,
    patience: Duration,
    /// What the worker is told to let go before its next job.
    released: Arc<Mutex<Vec<Object>>>,
}

impl Remote {
    /// With why other devices were passed over, and its place among those that [`Choice::Auto`] tries.
    pub fn open(
        command: &RemoteCommand,
        (choice, after): (Choice, Option<Place>),
        settings: &Settings,
    ) -> Result<(Self, Vec<String>, Option<Place>)> {
        let launcher = Launcher::Remote(command.clone());
        let (process, Opened { description, passed_over, place }) = start(&launcher, (choice, after), None, settings)
            .map_err(|error| match error.kind() {
            // The way's own errors name the worker.
            ErrorKind::Io => error,
            _ => error.prefixed("on the remote machine: "),
        })?;
        let (process, patience) = (Mutex::new(Ok(process)), patience(settings));
        Ok((Self { launcher, process, description, patience, released: Arc::default() }, passed_over, place))
    }

    /// Fails once the worker is lost.
    pub fn check(&self) -> Result<()> {
        lock(&self.process).as_ref().map(drop).map_err(Error::clone)
    }

    /// The job may take `extra` longer than any.
    fn exchange<T: DeserializeOwned>(&self, job: Job, floats: &[f32], extra: Duration) -> Result<(T, Vec<f32>)> {
        let mut guard = lock(&self.process);
        let (process, released) =
            (guard.as_mut().map_err(|error| error.clone())?, std::mem::take(&mut *lock(&self.released)));
        let release =
            (!released.is_empty()).then(|| process.ask(&Job::Serve(Service::Release(released)), &[], self.patience));
        let lost =
            match release.transpose().and_then(|_| process.ask(&job, floats, self.patience.saturating_add(extra))) {
                Ok((answer, floats)) => return Ok((read(answer)?, floats)),
                Err(Trouble::Failed(error)) => return Err(error),
                Err(Trouble::Cut(error)) => error,
                Err(Trouble::Lost(how)) => match how.strip_prefix(CRASHED) {
                    Some(ending) => self.launcher.lost(format_args!("has died{ending}")),
                    None => self.launcher.lost(format_args!("has stopped working: a job {how}")),
                },
            };
        *guard = Err(lost.clone());
        Err(lost)
    }

    fn ask<T: DeserializeOwned>(&self, service: Service, flops: u64) -> Result<T> {
        Ok(self.exchange(Job::Serve(service), &[], time_for(flops))?.0)
    }

    fn proxy(&self, object: Object, flops: u64) -> Handle {
        Arc::new(Proxy { object, flops, released: self.released.clone() })
    }

    fn own<'h>(&self, handle: &'h Handle) -> Result<&'h Proxy> {
        let own = handle.downcast_ref().filter(|proxy: &&Proxy| Arc::ptr_eq(&proxy.released, &self.released));
        own.ok_or_else(|| Error::new(ErrorKind::Device, "a remote device was handed something that another made"))
    }

    fn spot(&self, address: &Address, further: usize) -> Result<Spot> {
        Ok((self.own(&address.buffer)?.object, address.offset + further))
    }

    /// With their arithmetic.
    fn orders(&self, calls: &[Call]) -> Result<(Vec<Order>, u64)> {
        let (mut orders, mut flops) = (Vec::new(), 0u64);
        for Call { code, views, filter, scratch } in calls {
            flops = flops.saturating_add(self.own(code)?.flops);
            orders.push(Order {
                code: self.own(code)?.object,
                views: views.iter().map(|view| self.spot(view, 0)).collect::<Result<_>>()?,
                filter: filter.as_ref().map(|filter| self.own(filter)).transpose()?.map(|filter| filter.object),
                scratch: self.own(scratch)?.object,
            });
        }
        Ok((orders, flops))
    }

    /// A kernel for each step.
    pub fn select(&self, steps: &[&Step], unchecked: bool) -> Selected {
        let service = Service::Select { steps: steps.iter().copied().cloned().collect(), unchecked };
        let answer: Result<Vec<Chosen>, (Option<usize>, Failure)> = self
            .ask(service, steps.iter().map(|step| step.flops()).max().unwrap_or(0))
            .map_err(|error| (None, error))?;
        let built = |(chosen, step): (Chosen, &&Step)| {
            let Chosen { code, variant, packing, scratch, error_growth, precision, compiled, checked } = chosen;
            let code = self.proxy(code, step.flops());
            let form = packing.map_or(Form::Plain, |(name, len)| Form::Remote { name, len, code: code.clone() });
            let kernel = Kernel { code, packing: None, scratch, error_growth, precision, compiled };
            Built { variant, kernel, form, filter: None, checked }
        };
        Ok(answer.map_err(|(step, failure)| (step, failure.into()))?.into_iter().zip(steps).map(built).collect())
    }

    /// Sends weights, for [`Self::pack`].
    pub fn keep(&self, weights: &[&Weight]) -> Result<Vec<Handle>> {
        let lens = Vec::from_iter(weights.iter().map(|weight| shape::len(weight.shape())));
        let objects: Vec<Object> =
            self.ask(Service::Keep(lens.clone()), lens.iter().map(|&len| 100 * len as u64).sum())?;
        let kept = Vec::from_iter(objects.into_iter().map(|object| self.proxy(object, 0)));
        for ((weight, len), buffer) in weights.iter().zip(lens).zip(&kept) {
            let read = weight.reader()?;
            for offset in (0..len).step_by(PIECE) {
                let mut values = limits::filled(PIECE.min(len - offset), 0.0)?;
                read(offset, &mut values)?;
                self.write(&Address { buffer: buffer.clone(), offset }, &values)?;
            }
        }
        Ok(kept)
    }

    /// A buffer for each weight that was kept, at this shape and as the kernel with this code wants it.
    pub fn pack(&self, filters: &[(&Handle, &[usize], &Handle)]) -> Result<Vec<Handle>> {
        let sent = |&(kept, shape, code): &(_, &[usize], _)| {
            Ok((self.own(kept)?.object, shape.to_vec(), self.own(code)?.object))
        };
        let flops = filters.iter().map(|(_, shape, _)| 100 * shape::len(shape) as u64).max().unwrap_or(0);
        let objects: Vec<Object> = self.ask(Service::Pack(filters.iter().map(sent).collect::<Result<_>>()?), flops)?;
        Ok(objects.into_iter().map(|object| self.proxy(object, 0)).collect())
    }

    /// A worker that is lost by now fails the next job too.
    pub fn mark(&self, step: &Step, variant: &str, standing: Standing) {
        drop(self.ask::<()>(Service::Mark(step.clone().into(), variant.to_owned(), standing), 0));
    }
}

fn copying(len: usize) -> Duration {
    Duration::from_secs((len / SLOWEST_COPY) as u64)
}

impl Device for Remote {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, len: usize) -> Result<Handle> {
        Ok(self.proxy(self.ask(Service::Allocate(len), 0)?, 0))
    }

    fn write(&self, to: &Address, values: &[f32]) -> Result<()> {
        values.chunks(PIECE).enumerate().try_for_each(|(index, piece)| {
            let job = Job::Serve(Service::Write(self.spot(to, index * PIECE)?));
            self.exchange::<()>(job, piece, copying(piece.len())).map(drop)
        })
    }

    fn read(&self, from: &Address, values: &mut [f32]) -> Result<()> {
        values.chunks_mut(PIECE).enumerate().try_for_each(|(index, piece)| {
            let job = Job::Serve(Service::Read(self.spot(from, index * PIECE)?, piece.len()));
            let ((), floats) = self.exchange(job, &[], copying(piece.len()))?;
            (floats.len() == piece.len())
                .then(|| piece.copy_from_slice(&floats))
                .ok_or_else(|| self.launcher.lost("sent too little"))
        })
    }

    fn variants(&self, step: &Step) -> Vec<String> {
        self.exchange(Job::Variants(step.clone()), &[], Duration::ZERO).unwrap_or_default().0
    }

    fn source(&self, step: &Step, variant: &str) -> Option<String> {
        self.exchange(Job::Source(step.clone(), variant.to_owned()), &[], Duration::ZERO).ok()?.0
    }

    fn build(&self, _: &Step, _: &str) -> Result<Kernel> {
        Err(Error::new(ErrorKind::Unsupported, "a remote device's worker chooses its kernels itself"))
    }

    fn record(&self, calls: &[Call]) -> Result<Handle> {
        let (orders, flops) = self.orders(calls)?;
        Ok(self.proxy(self.ask(Service::Record(orders), 0)?, flops))
    }

    fn run(&self, recording: &Handle, times: usize) -> Result<()> {
        self.timed_run(recording, times).map(drop)
    }

    fn timed_run(&self, recording: &Handle, times: usize) -> Result<Duration> {
        let Proxy { object, flops, .. } = self.own(recording)?;
        self.ask(Service::Run(*object, times), flops.saturating_mul(times as u64))
    }

    fn time(&self, calls: &[Call]) -> Result<Vec<Duration>> {
        let (orders, flops) = self.orders(calls)?;
        self.ask(Service::Time(orders), flops.saturating_mul(30))
    }

    fn peak_rate(&self) -> Result<Option<f64>> {
        self.ask(Service::PeakRate, 1 << 33)
    }
}
