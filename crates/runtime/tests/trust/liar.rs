//! A device that wraps another, and has faults in the variants that a test chooses.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sextant_cpu::Cpu;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Address, Call, Core, Description, Device, Handle, Kernel, Step};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lie {
    None,
    WritesNothing,
    /// Every output is 1.
    IgnoresInput,
    /// The last output is off by a thousandth.
    WrongAtTheEdge,
    WritesPastTheEnd,
    WritesBeforeTheStart,
    /// It adds 0 times what its output held.
    ReadsItsOutput,
    /// Its input loses all but 10 bits of fraction.
    Tf32,
    /// It is wrong once an input exceeds 100, which no probe does.
    WrongOnLargeValues,
    FailsToBuild,
    FailsToLaunch,
    /// Every call to the device fails from its launch on.
    BreaksTheDevice,
    /// It is right, and takes two milliseconds longer.
    Slow,
    /// It takes one float of one of its views for a multiple of what it is.
    Misreads {
        view: usize,
        at: usize,
        factor: f32,
    },
    /// It takes every float of a view for this.
    Overrides(usize, f32),
    /// Of a pooling's equal maxima, the last gets the gradient.
    BreaksTiesLate,
    /// An index that is out of range becomes 0 or this.
    ClampsIndices(f32),
    /// That does no harm, unless its output is also its input.
    RunsTwice,
}

impl Lie {
    /// What it takes the float at this position for, in the view that it misreads.
    fn reads(self, position: usize, x: f32) -> f32 {
        match self {
            Self::Tf32 => f32::from_bits((x.to_bits() + (1 << 12)) >> 13 << 13),
            Self::Misreads { at, factor, .. } if at == position => x * factor,
            Self::Overrides(_, value) => value,
            Self::BreaksTiesLate if x.fract() == 0.0 => x + position as f32 / 65_536.0,
            Self::ClampsIndices(last) => x.clamp(0.0, last),
            _ => x,
        }
    }
}

/// On the CPU, its variants are `first`, `second` and so on, all of them the CPU's direct kernel or else its first.
pub struct Liar {
    device: Arc<dyn Device>,
    pub description: Description,
    /// Of each variant.
    pub lies: Mutex<Vec<Lie>>,
    /// The steps that have those: by default, convolutions. Others are sound.
    is_meant: fn(&Step) -> bool,
    /// For a real GPU: the one variant of any step that has it.
    only: Option<String>,
    is_broken: AtomicBool,
    /// The variant of each launch of such a step.
    pub launches: Mutex<Vec<&'static str>>,
}

pub const NAMES: [&str; 4] = ["first", "second", "third", "fourth"];

struct Code {
    inner: Handle,
    /// An index into [`NAMES`], for a step that may lie.
    variant: Option<usize>,
    spans: Vec<usize>,
}

impl Liar {
    pub fn new(lies: &[Lie]) -> Self {
        Self {
            lies: Mutex::new(lies.to_vec()),
            only: None,
            ..Self::offering(Arc::new(Cpu::open(Some(1)).unwrap()), "")
        }
    }

    pub fn offering(device: Arc<dyn Device>, variant: &str) -> Self {
        let (description, only) = (device.describe().clone(), Some(variant.to_owned()));
        let (lies, launches, is_meant) =
            (Mutex::default(), Mutex::default(), |step: &Step| matches!(step.core, Core::Conv(_)));
        Self { device, description, lies, is_meant, only, is_broken: false.into(), launches }
    }

    pub fn about(self, is_meant: fn(&Step) -> bool) -> Self {
        Self { is_meant, ..self }
    }

    pub fn take_launches(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.launches.lock().unwrap())
    }

    fn alive(&self) -> Result<()> {
        if self.is_broken.load(Ordering::Relaxed) {
            Err(Error::new(ErrorKind::Device, "ILLEGAL_ADDRESS"))
        } else {
            Ok(())
        }
    }

    fn launch(&self, call: &Call) -> Result<()> {
        let Code { inner, variant, spans } = call.code.downcast_ref().unwrap();
        let run = || self.device.run(&self.device.record(&[Call { code: inner.clone(), ..call.clone() }])?, 1);
        let Some(variant) = *variant else { return run() };
        self.launches.lock().unwrap().push(NAMES[variant]);
        let read = |view: usize| {
            let mut values = vec![0.0; spans[view]];
            self.device.read(&call.views[view], &mut values).map(|()| values)
        };
        let (output, lie) = (&call.views[0], self.lies.lock().unwrap()[variant]);
        let write_at = |offset: usize, value: f32| self.device.write(&Address { offset, ..output.clone() }, &[value]);
        let (before, input, last) = (read(0)?, read(1)?, output.offset + spans[0] - 1);
        match lie {
            Lie::WritesNothing => return Ok(()),
            Lie::IgnoresInput => return self.device.write(output, &vec![1.0; spans[0]]),
            Lie::FailsToLaunch => return Err(Error::new(ErrorKind::Device, "CL_OUT_OF_RESOURCES (-5)")),
            Lie::BreaksTheDevice => self.is_broken.store(true, Ordering::Relaxed),
            Lie::Slow => std::thread::sleep(Duration::from_millis(2)),
            Lie::RunsTwice => run()?,
            _ => {}
        }
        let misread = match lie {
            Lie::Tf32 => Some(1),
            Lie::BreaksTiesLate | Lie::ClampsIndices(_) => Some(2),
            Lie::Misreads { view, .. } | Lie::Overrides(view, _) => Some(view),
            _ => None,
        };
        let given = misread.map(|view| read(view).map(|values| (&call.views[view], values))).transpose()?;
        if let Some((address, values)) = &given {
            self.device
                .write(address, &values.iter().enumerate().map(|(at, &x)| lie.reads(at, x)).collect::<Vec<_>>())?;
        }
        self.alive().and_then(|()| run())?;
        given.iter().try_for_each(|(address, values)| self.device.write(address, values))?;
        let after = read(0)?;
        match lie {
            Lie::WrongAtTheEdge => write_at(last, after[spans[0] - 1] + 1e-3),
            Lie::WritesPastTheEnd => write_at(last + 1, 0.0),
            Lie::WritesBeforeTheStart => write_at(output.offset - 1, 0.0),
            Lie::ReadsItsOutput => write_at(output.offset, after[0] + 0.0 * before[0]),
            Lie::WrongOnLargeValues if input.iter().any(|x| *x > 100.0) => write_at(last, after[spans[0] - 1] + 9.0),
            _ => Ok(()),
        }
    }
}

impl Device for Liar {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, len: usize) -> Result<Handle> {
        self.alive()?;
        let buffer = self.device.allocate(len)?;
        self.device.write(&Address { buffer: buffer.clone(), offset: 0 }, &vec![f32::NAN; len]).map(|()| buffer)
    }

    fn write(&self, to: &Address, values: &[f32]) -> Result<()> {
        self.alive().and_then(|()| self.device.write(to, values))
    }

    fn read(&self, from: &Address, values: &mut [f32]) -> Result<()> {
        self.alive().and_then(|()| self.device.read(from, values))
    }

    fn variants(&self, step: &Step) -> Vec<String> {
        let all = self.device.variants(step);
        match &self.only {
            Some(only) if all.contains(only) => vec![only.clone()],
            None if (self.is_meant)(step) => {
                NAMES[..self.lies.lock().unwrap().len()].iter().map(|&name| name.into()).collect()
            }
            _ => all[..1].to_vec(),
        }
    }

    /// Every kernel has a text, and so is checked as a compiled one is.
    fn source(&self, step: &Step, variant: &str) -> Option<String> {
        self.device
            .source(step, variant)
            .or_else(|| Some(format!("{variant} {:?} {}", step.detached(), step.operands.contains(&step.output))))
    }

    fn build(&self, step: &Step, variant: &str) -> Result<Kernel> {
        self.alive()?;
        let index = NAMES.iter().position(|name| *name == variant);
        if index.is_some_and(|index| self.lies.lock().unwrap()[index] == Lie::FailsToBuild) {
            return Err(Error::new(ErrorKind::Device, "CL_BUILD_PROGRAM_FAILURE (-11)\nthe compiler's log"));
        }
        let plain = |_| self.device.variants(step).into_iter().min_by_key(|name| !name.ends_with("/direct"));
        let direct = index.and_then(plain);
        let kernel = self.device.build(step, direct.as_deref().unwrap_or(variant))?;
        Ok(Kernel {
            precision: Default::default(),
            code: Arc::new(Code { inner: kernel.code.clone(), variant: index, spans: step.spans().collect() }),
            ..kernel
        })
    }

    fn record(&self, calls: &[Call]) -> Result<Handle> {
        Ok(Arc::new(calls.to_vec()))
    }

    fn run(&self, recording: &Handle, times: usize) -> Result<()> {
        (0..times).flat_map(|_| recording.downcast_ref::<Vec<Call>>().unwrap()).try_for_each(|call| self.launch(call))
    }

    fn time(&self, calls: &[Call]) -> Result<Vec<Duration>> {
        Ok(vec![Duration::ZERO; calls.len()])
    }
}
