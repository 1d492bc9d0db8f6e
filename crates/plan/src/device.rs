//! What a device must do. No method is named after an operation.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sextant_graph::{Error, ErrorKind, Result, limits};

use crate::{Lent, Packing, Precision, Step, Stream};

/// A buffer, a kernel's code or a recording. It belongs to the device that made it, and is freed with its last clone.
pub type Handle = Arc<dyn Any + Send + Sync>;

/// The axis that a device wants innermost in the images of convolution and pooling. The other strides are free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// The width has a stride of 1.
    ChannelsFirst,
    /// The channels have a stride of 1.
    ChannelsLast,
    /// Images are written channels-last and read as they lie. Matrices are channels-first.
    Wide,
}

/// What the scheduler and the user need to know of a device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    /// As `--device` takes it.
    pub id: String,
    /// The product's name.
    pub name: String,
    /// The device, driver and compiler with their versions: all that a kernel's answers and speed depend on.
    pub fingerprint: String,
    /// For convolution and pooling.
    pub layout: Layout,
    /// What was asked for, if it can make use of that.
    pub precision: Precision,
    /// What images are held in between steps.
    pub storage: Precision,
    /// Whether large convolutions are faster on [`Self::widened`].
    pub widens: bool,
    /// The most floats in one buffer.
    pub max_buffer_len: usize,
    /// All its memory.
    pub memory_bytes: u64,
}

impl Description {
    /// The same device with its images channels-last, at its precision.
    #[must_use]
    pub fn widened(&self) -> Self {
        Self { layout: Layout::Wide, storage: self.precision, widens: false, ..self.clone() }
    }
}

/// One variant, built for one step.
#[derive(Clone)]
pub struct Kernel {
    /// The device's own part.
    pub code: Handle,
    /// How it wants a fixed filter. None means row-major.
    pub packing: Option<Arc<dyn Packing>>,
    /// The floats of working memory that it needs while it runs.
    pub scratch: usize,
    /// How many times the rounding error of a plain sum its core may have. With 1, sums of small integers are exact.
    pub error_growth: f64,
    /// What it rounds the factors of its products to.
    pub precision: Precision,
    /// Whether a compiler ran, because no cache had it.
    pub compiled: bool,
}

/// A position in a buffer.
#[derive(Clone)]
pub struct Address {
    /// From [`Device::allocate`].
    pub buffer: Handle,
    /// In floats, or in [`Call::views`] in the view's elements.
    pub offset: usize,
}

/// A kernel with its memory.
#[derive(Clone)]
pub struct Call {
    /// From [`Kernel::code`].
    pub code: Handle,
    /// The first element of each of [`Step::views`].
    pub views: Vec<Address>,
    /// A fixed filter, packed.
    pub filter: Option<Handle>,
    /// At least [`Kernel::scratch`] floats, with any contents.
    pub scratch: Handle,
}

/// Something that runs steps. Each method returns once its work is complete. Threads may share a device, but memory
/// that one of them writes is its own for that time.
pub trait Device: Send + Sync {
    /// What it is.
    fn describe(&self) -> &Description;

    /// A buffer of `len` floats, with any contents.
    fn allocate(&self, len: usize) -> Result<Handle>;

    /// A buffer that is a caller's memory.
    fn adopt(&self, _memory: Lent) -> Result<Handle> {
        Err(Error::new(ErrorKind::Unsupported, format!("{} cannot work in a caller's memory", self.describe().id)))
    }

    /// Copies to the device.
    fn write(&self, to: &Address, values: &[f32]) -> Result<()>;

    /// Copies from the device.
    fn read(&self, from: &Address, values: &mut [f32]) -> Result<()>;

    /// Lets the host change `len` floats, which no other thread may use meanwhile.
    fn change(&self, at: &Address, len: usize, change: &mut dyn FnMut(&mut [f32]) -> Result<()>) -> Result<()> {
        let mut values = limits::filled(len, 0.0)?;
        self.read(at, &mut values)?;
        change(&mut values)?;
        self.write(at, &values)
    }

    /// The names of the variants that can do this step: the best guess first, the plainest last.
    fn variants(&self, step: &Step) -> Vec<String>;

    /// Those that only tuning may choose. Listing them may load another library.
    fn optional_variants(&self, _step: &Step) -> Vec<String> {
        Vec::new()
    }

    /// The text that [`Self::build`] would compile, on a device that compiles.
    fn source(&self, step: &Step, variant: &str) -> Option<String>;

    /// Makes a variant ready to run.
    fn build(&self, step: &Step, variant: &str) -> Result<Kernel>;

    /// Calls that run one after another, ready to replay.
    fn record(&self, calls: &[Call]) -> Result<Handle>;

    /// Replays a recording `times` times.
    fn run(&self, recording: &Handle, times: usize) -> Result<()>;

    /// Makes a copy to the device, if there is one, and then the calls, after the work that is in a caller's stream.
    /// Unlike the other methods, it may return before they are complete.
    fn enqueue(&self, copy: Option<(&Address, &[f32])>, calls: &[Call], _stream: Stream) -> Result<()> {
        copy.map_or(Ok(()), |(to, values)| self.write(to, values))?;
        self.run(&self.record(calls)?, 1)
    }

    /// As [`Self::run`], with the time that it took by the clock of the device's own machine.
    fn timed_run(&self, recording: &Handle, times: usize) -> Result<Duration> {
        let start = Instant::now();
        self.run(recording, times).map(|()| start.elapsed())
    }

    /// How long each call takes.
    fn time(&self, calls: &[Call]) -> Result<Vec<Duration>>;

    /// The floating-point operations a second of a loop that only multiplies and adds, at its precision.
    fn peak_rate(&self) -> Result<Option<f64>> {
        Ok(None)
    }
}
