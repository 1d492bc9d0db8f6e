//! The devices under test, and a wrapper that watches one.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use sextant_cpu::{Cpu, InstructionSet};
use sextant_graph::{Program, Result, Tensor};
use sextant_plan::{Address, Call, Description, Device, Handle, Kernel, Precision, Step};
use sextant_runtime::{Choice, Settings, Target};

/// The CPU with each instruction set. Three threads share work unevenly.
pub fn cpus() -> Vec<Arc<dyn Device>> {
    let open = |set| Arc::new(Cpu::with_instructions(set, Some(3)).unwrap()) as Arc<dyn Device>;
    InstructionSet::available().into_iter().map(open).collect()
}

pub fn open_at(choice: Choice, precision: Precision) -> Option<Arc<dyn Device>> {
    Target::open(choice, &Settings { precision, ..Settings::default() }).ok()?.device().cloned()
}

fn open(choice: Choice) -> Option<Arc<dyn Device>> {
    open_at(choice, Precision::F32)
}

pub fn opencl() -> Option<Arc<dyn Device>> {
    open(Choice::OpenCl(None)).or_else(|| {
        sextant_testing::skip("an OpenCL driver");
        None
    })
}

pub fn cuda() -> Option<Arc<dyn Device>> {
    open(Choice::Cuda(None)).or_else(|| {
        sextant_testing::skip_hardware("a CUDA device");
        None
    })
}

#[track_caller]
pub fn assert_same(what: &str, actual: &[Tensor], expected: &[Tensor], tolerance: f32) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert_eq!(actual.shape(), expected.shape(), "{what}");
        let what = format!("{what}, output {index}");
        sextant_testing::assert_close(&what, actual.values().unwrap(), expected.values().unwrap(), tolerance);
    }
}

/// Fills new memory with NaN, and checks that a guard after it is untouched. A step gets only the `forced` variant if
/// it has that one, else only its first, so that no failure is hidden by falling back.
pub struct Watched {
    device: Arc<dyn Device>,
    description: Description,
    forced: Option<String>,
    ends: Mutex<Vec<Address>>,
}

/// Oclgrind and compute-sanitizer find more than a guard does, but only at a buffer's true end.
fn guard() -> &'static [f32] {
    if std::env::var_os("SEXTANT_TEST_NO_GUARDS").is_some() { &[] } else { &[-12345.0; 64] }
}

impl Watched {
    /// The device with its first variants, as if it had this description.
    pub fn described(device: &Arc<dyn Device>, description: Description) -> Self {
        Self { device: device.clone(), description, forced: None, ends: Mutex::default() }
    }

    pub fn run(
        device: &Arc<dyn Device>,
        forced: Option<&str>,
        program: &Program,
        inputs: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        let watched =
            Arc::new(Self { forced: forced.map(Into::into), ..Self::described(device, device.describe().clone()) });
        // Oclgrind crashes if a second thread writes to the device while it tracks uninitialised values.
        let settings = Settings { threads: Some(1), unchecked: true, ..Settings::default() };
        let outputs = Target::new(watched.clone(), &settings).run_program(program, inputs)?;
        for end in watched.ends.lock().unwrap().iter() {
            let mut found = vec![0.0; guard().len()];
            device.read(end, &mut found)?;
            assert_eq!(found, guard(), "{forced:?} wrote past the end of a buffer");
        }
        Ok(outputs)
    }
}

impl Device for Watched {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, len: usize) -> Result<Handle> {
        let buffer = self.device.allocate(len + guard().len())?;
        self.device.write(&Address { buffer: buffer.clone(), offset: 0 }, &[&vec![f32::NAN; len], guard()].concat())?;
        self.ends.lock().unwrap().push(Address { buffer: buffer.clone(), offset: len });
        Ok(buffer)
    }

    fn write(&self, to: &Address, values: &[f32]) -> Result<()> {
        if !guard().is_empty() {
            return self.device.write(to, values);
        }
        // After a write to part of a buffer, Oclgrind takes all the rest for uninitialised.
        let len = self.ends.lock().unwrap().iter().find(|end| Arc::ptr_eq(&end.buffer, &to.buffer)).unwrap().offset;
        let (start, mut whole) = (Address { offset: 0, ..to.clone() }, vec![0.0; len]);
        self.device.read(&start, &mut whole)?;
        whole[to.offset..][..values.len()].copy_from_slice(values);
        self.device.write(&start, &whole)
    }

    fn read(&self, from: &Address, values: &mut [f32]) -> Result<()> {
        self.device.read(from, values)
    }

    fn variants(&self, step: &Step) -> Vec<String> {
        let mut all = self.device.variants(step);
        all.extend(self.forced.iter().flat_map(|_| self.device.optional_variants(step)));
        vec![self.forced.clone().filter(|forced| all.contains(forced)).unwrap_or_else(|| all[0].clone())]
    }

    fn source(&self, step: &Step, variant: &str) -> Option<String> {
        self.device.source(step, variant)
    }

    fn build(&self, step: &Step, variant: &str) -> Result<Kernel> {
        self.device.build(step, variant)
    }

    fn record(&self, calls: &[Call]) -> Result<Handle> {
        self.device.record(calls)
    }

    fn run(&self, recording: &Handle, times: usize) -> Result<()> {
        self.device.run(recording, times)
    }

    fn time(&self, calls: &[Call]) -> Result<Vec<Duration>> {
        self.device.time(calls)
    }
}
