//! The CPU as a [`Device`].

use std::sync::Arc;
use std::time::{Duration, Instant};

use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Address, Call, Description, Device, Handle, Kernel, Layout, Lent, Precision, Step};

use crate::buffer::Buffer;
use crate::crew::{Crew, Team};
use crate::routine::{Built, Memory, Method};
use crate::{InstructionSet, host};

const MAX_THREADS: usize = 1024;

/// The host's processor.
pub struct Cpu {
    description: Description,
    /// The best first.
    sets: Vec<InstructionSet>,
    crew: Crew,
}

/// A step's routines, and the floats that they touch.
struct Code {
    routines: Built,
    threads: usize,
    /// How many tensors the core reads.
    reads: usize,
    spans: Vec<usize>,
    filter_len: Option<usize>,
    scratch: usize,
}

/// A call whose memory has been checked against its code.
struct Checked {
    code: Arc<Code>,
    memory: Memory,
    /// Keeps the memory alive.
    _call: Call,
}

impl Checked {
    fn run(&self, team: &mut Team<'_>) {
        for routine in &self.code.routines {
            // SAFETY: an `InstructionSet` exists only where the processor has it, and `Cpu::check` did the rest.
            unsafe { routine.run(&self.memory, team) }
        }
    }
}

fn foreign() -> Error {
    Error::new(ErrorKind::Device, "the CPU was handed something that another device made")
}

fn floats(buffer: &Handle, offset: usize, len: usize) -> Result<*mut f32> {
    buffer.downcast_ref::<Buffer>().ok_or_else(foreign)?.range(offset, len)
}

impl Cpu {
    /// With the best instruction set, or the one that `SEXTANT_CPU_INSTRUCTIONS` names. By default there are as many
    /// threads as the affinity mask and the cgroup's quota allow.
    pub fn open(threads: Option<usize>) -> Result<Self> {
        let sets = InstructionSet::available();
        let wanted = std::env::var("SEXTANT_CPU_INSTRUCTIONS").unwrap_or_default();
        let set = sets.iter().find(|set| wanted.is_empty() || set.name() == wanted).ok_or_else(|| {
            let names = sets.iter().map(InstructionSet::name).collect::<Vec<_>>().join(", ");
            Error::new(ErrorKind::Device, format!("SEXTANT_CPU_INSTRUCTIONS is `{wanted}`; this processor has {names}"))
        })?;
        Self::with_instructions(*set, threads)
    }

    /// With this instruction set and the lesser ones.
    pub fn with_instructions(best: InstructionSet, threads: Option<usize>) -> Result<Self> {
        let allowed = || std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let threads = threads.unwrap_or_else(allowed);
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::invalid(format!(
                "the number of threads must be from 1 to {MAX_THREADS}, not {threads}"
            )));
        }
        let name = host::processor_name();
        let description = Description {
            id: "cpu".to_owned(),
            fingerprint: format!("{name}, {}, {threads} threads", best.name()),
            name,
            layout: Layout::ChannelsLast,
            precision: Precision::F32,
            storage: Precision::F32,
            widens: false,
            // A 32-bit process must be able to count it, because one may drive this device from afar.
            max_buffer_len: (isize::MAX as usize / 4).min(u32::MAX as usize),
            memory_bytes: host::memory_bytes(),
        };
        let sets = InstructionSet::available().into_iter().skip_while(|set| set.name() != best.name()).collect();
        Ok(Self { description, sets, crew: Crew::new(threads) })
    }

    /// The instruction set and the number of threads, by name.
    pub fn details(&self) -> Vec<(String, String)> {
        vec![("instructions".into(), self.sets[0].name().into()), ("threads".into(), self.crew.threads().to_string())]
    }

    fn choices(&self, step: &Step) -> impl Iterator<Item = (String, InstructionSet, Method)> {
        let methods = Method::all_for(step);
        let named = |set: InstructionSet, method: Method| (format!("{}/{}", set.name(), method.name()), set, method);
        self.sets.iter().flat_map(move |&set| methods.clone().into_iter().map(move |method| named(set, method)))
    }

    fn check(&self, call: &Call) -> Result<Checked> {
        let code = call.code.clone().downcast::<Code>().map_err(|_| foreign())?;
        if code.threads != self.crew.threads() || call.views.len() != code.spans.len() {
            return Err(foreign());
        }
        let view = |(address, &span): (&Address, &usize)| floats(&address.buffer, address.offset, span);
        let views = call.views.iter().zip(&code.spans).map(view).collect::<Result<Vec<_>>>()?;
        let filter =
            code.filter_len.map(|len| floats(call.filter.as_ref().ok_or_else(foreign)?, 0, len)).transpose()?;
        let memory = Memory {
            output: views[0],
            source: if code.reads > 0 { views[1] } else { std::ptr::null() },
            second: if code.reads > 1 { views[2] } else { std::ptr::null() },
            reads: views[1..1 + code.reads].iter().map(|view| view.cast_const()).collect(),
            filter: filter.unwrap_or(std::ptr::null_mut()),
            operands: views[1 + code.reads..].iter().map(|view| view.cast_const()).collect(),
            scratch: floats(&call.scratch, 0, code.scratch)?,
        };
        Ok(Checked { code, memory, _call: call.clone() })
    }

    fn check_all(&self, calls: &[Call]) -> Result<Vec<Checked>> {
        calls.iter().map(|call| self.check(call)).collect()
    }
}

impl Device for Cpu {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, len: usize) -> Result<Handle> {
        Ok(Arc::new(Buffer::new(len)?))
    }

    fn adopt(&self, memory: Lent) -> Result<Handle> {
        Ok(Arc::new(Buffer::lent(memory)))
    }

    fn write(&self, to: &Address, values: &[f32]) -> Result<()> {
        let to = floats(&to.buffer, to.offset, values.len())?;
        // SAFETY: the range lies in the buffer, to which no slice can point.
        unsafe { to.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        Ok(())
    }

    fn read(&self, from: &Address, values: &mut [f32]) -> Result<()> {
        let from = floats(&from.buffer, from.offset, values.len())?;
        // SAFETY: as in `write`.
        unsafe { from.copy_to_nonoverlapping(values.as_mut_ptr(), values.len()) };
        Ok(())
    }

    fn change(&self, at: &Address, len: usize, change: &mut dyn FnMut(&mut [f32]) -> Result<()>) -> Result<()> {
        let start = floats(&at.buffer, at.offset, len)?;
        // SAFETY: the range lies in the buffer, and is the caller's own for this time.
        change(unsafe { std::slice::from_raw_parts_mut(start, len) })
    }

    fn variants(&self, step: &Step) -> Vec<String> {
        self.choices(step).map(|(name, ..)| name).collect()
    }

    fn source(&self, _: &Step, _: &str) -> Option<String> {
        None
    }

    fn build(&self, step: &Step, variant: &str) -> Result<Kernel> {
        let threads = self.crew.threads();
        let routines = (self.choices(step).find(|(name, ..)| name == variant))
            .and_then(|(_, set, method)| (set.build)(step, method, threads))
            .ok_or_else(|| Error::invalid(format!("the CPU has no variant {variant} for `{step}`")))?;
        let packing = routines[0].packing();
        let scratch = routines.iter().map(|routine| routine.scratch()).max().unwrap_or(0);
        let filter_len = packing.as_ref().map(|packing| packing.panels().saturating_mul(packing.panel_len()));
        let (reads, spans) = (step.core.reads(&step.shape).len(), step.spans().collect());
        let error_growth = routines[0].error_growth();
        let code = Arc::new(Code { routines, threads, reads, spans, filter_len, scratch });
        Ok(Kernel { code, packing, scratch, error_growth, precision: Precision::F32, compiled: false })
    }

    fn record(&self, calls: &[Call]) -> Result<Handle> {
        Ok(Arc::new(self.check_all(calls)?))
    }

    fn run(&self, recording: &Handle, times: usize) -> Result<()> {
        let calls = recording.downcast_ref::<Vec<Checked>>().ok_or_else(foreign)?;
        if calls.iter().any(|call| call.code.threads != self.crew.threads()) {
            return Err(foreign());
        }
        let mut team = self.crew.team();
        (0..times).flat_map(|_| calls).for_each(|call| call.run(&mut team));
        Ok(())
    }

    /// Each call is timed in its place in the sequence, so that it finds the caches as a real run leaves them.
    fn time(&self, calls: &[Call]) -> Result<Vec<Duration>> {
        let (calls, mut team, start) = (self.check_all(calls)?, self.crew.team(), Instant::now());
        let mut samples = vec![Vec::new(); calls.len()];
        for _ in (0..25).take_while(|&round| round < 3 || start.elapsed() < Duration::from_secs(2)) {
            for (call, samples) in calls.iter().zip(&mut samples) {
                let start = Instant::now();
                call.run(&mut team);
                samples.push(start.elapsed());
            }
        }
        let median = |mut samples: Vec<Duration>| {
            samples.sort();
            samples[samples.len() / 2]
        };
        Ok(samples.into_iter().map(median).collect())
    }

    fn peak_rate(&self) -> Result<Option<f64>> {
        let (spin, mut team) = (self.sets[0].spin, self.crew.team());
        // SAFETY: an `InstructionSet` exists only where the processor has it.
        let spin = || unsafe { spin() };
        let (tasks, each) = (4 * self.crew.threads(), spin() as f64);
        let rate = |_| {
            let start = Instant::now();
            team.run(tasks, &|_, _| _ = spin());
            tasks as f64 * each / start.elapsed().as_secs_f64()
        };
        Ok((0..5).map(rate).reduce(f64::max))
    }
}
