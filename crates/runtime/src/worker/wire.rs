//! The messages between a process and its worker.
//!
//! A frame is [`MAGIC`], a length as a little-endian `u64`, a body of that length, and its CRC-32. A body is a message
//! in CBOR, and then any floats, little-endian. Whatever lies between frames is passed over, because some drivers print on
//! standard output. The worker speaks first, with its version: that frame must stay as it is in every release.

use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sextant_graph::{Result, limits};
use sextant_plan::{Description, Precision, Step};

use super::sequence::Sequence;
use crate::Choice;
use crate::encoding::{self, Failure};
use crate::ledger::Verdict;
use crate::target::Place;
use crate::trial::Standing;

/// Its first byte occurs only there, and in no UTF-8 text.
const MAGIC: &[u8] = b"\xffsextant";

/// Raise the protocol's number with any change to a message, or to a `Step`.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 1)");

/// What is done with a kernel once it is built.
#[derive(Clone, Serialize, Deserialize)]
pub enum Test {
    /// Nothing, and it is not on record as passed.
    Build,
    /// The check before a first use, unless a verdict is on record.
    FirstUse,
    /// That check and one more probe, even if it has been done before.
    Thorough,
}

/// A request, with the type of its answer.
#[derive(Serialize, Deserialize)]
pub enum Job {
    /// `Vec<Listing>`.
    Devices { threads: Option<usize> },
    /// [`Opened`]. The jobs below need it.
    Open(Opening),
    /// Part of running a model.
    Serve(Service),
    /// `Vec<String>`, in the order to try them.
    Variants(Step),
    /// `Vec<String>`: those that only tuning may choose.
    OptionalVariants(Step),
    /// `Option<String>`.
    Source(Step, String),
    /// `Verdict`.
    Try(Step, String, Test),
    /// `Verdict`, of a variant on the saved step in these bytes.
    Replay(ciborium::Value, String),
    /// `()`, once the verdict is on record.
    Strike(Step, String, Verdict),
    /// `f64`: milliseconds.
    Time(Sequence),
    /// `bool`: whether the choice reached the disk.
    Choose(Step, String),
}

#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub choice: Choice,
    /// The last device that [`Choice::Auto`] has given up.
    pub after: Option<Place>,
    pub threads: Option<usize>,
    pub cache_dir: Option<PathBuf>,
    /// Whether the worker takes its own settings where these have none.
    pub is_remote: bool,
    pub precision: Precision,
}

#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub description: Description,
    pub passed_over: Vec<String>,
    pub place: Option<Place>,
}

/// The number of a buffer, a kernel, a recording or a weight that a worker holds.
pub type Object = u64;

/// An [`sextant_plan::Address`].
pub type Spot = (Object, usize);

/// A [`sextant_plan::Call`].
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub code: Object,
    pub views: Vec<Spot>,
    pub filter: Option<Object>,
    pub scratch: Object,
}

/// A kernel that the worker has chosen, built and checked.
#[derive(Serialize, Deserialize)]
pub struct Chosen {
    pub code: Object,
    pub variant: String,
    /// How it wants a fixed filter: that form's name, and its floats.
    pub packing: Option<(String, usize)>,
    pub scratch: usize,
    pub error_growth: f64,
    pub precision: Precision,
    pub compiled: bool,
    pub checked: bool,
}

/// What a remote device asks of its worker, with the type of the answer.
#[derive(Serialize, Deserialize)]
pub enum Service {
    /// `()`.
    Release(Vec<Object>),
    /// `Object`.
    Allocate(usize),
    /// `()`. The floats follow.
    Write(Spot),
    /// `()`, and that many floats.
    Read(Spot, usize),
    /// `Result<Vec<Chosen>, (usize, Failure)>`: a kernel for each step, or the first step that has none.
    Select { steps: Vec<Step>, unchecked: bool },
    /// `Vec<Object>`: weights of these lengths, to be written as buffers are, and then packed any number of times.
    Keep(Vec<usize>),
    /// `Vec<Object>`: a buffer for each weight, at this shape and as this kernel wants it.
    Pack(Vec<(Object, Vec<usize>, Object)>),
    /// `Object`.
    Record(Vec<Order>),
    /// `Duration`.
    Run(Object, usize),
    /// `Vec<Duration>`.
    Time(Vec<Order>),
    /// `Option<f64>`.
    PeakRate,
    /// `()`.
    Mark(Box<Step>, String, Standing),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Hello(String),
    /// The worker and the way to it are alive.
    Pulse,
    /// One part of a long job is done.
    Advanced,
    Done(ciborium::Value),
    Failed(Failure),
    /// The device takes no more calls, so the worker is of no more use.
    Lost(Failure),
}

/// A message's frame.
pub fn frame(message: &impl Serialize, floats: &[f32]) -> Result<Vec<u8>> {
    let header = encoding::encode(message)?;
    let len = header.len() + size_of_val(floats);
    let mut bytes = limits::reserved(MAGIC.len() + 12 + len)?;
    bytes.extend([MAGIC, &(len as u64).to_le_bytes(), &header].concat());
    bytes.extend(floats.iter().flat_map(|float| float.to_le_bytes()));
    bytes.extend(crc32fast::hash(&bytes[MAGIC.len() + 8..]).to_le_bytes());
    Ok(bytes)
}

/// A frame as it arrived.
pub struct Frame {
    body: Vec<u8>,
    pub is_intact: bool,
}

impl Frame {
    /// The next one. `noise` is shown each byte before it. The end of the stream is an error.
    pub fn read(from: &mut impl BufRead, mut noise: impl FnMut(u8)) -> io::Result<Self> {
        let (mut matched, mut byte) = (0, [0]);
        while matched < MAGIC.len() {
            from.read_exact(&mut byte)?;
            matched = if byte[0] == MAGIC[matched] { matched + 1 } else { usize::from(byte[0] == MAGIC[0]) };
            if matched == 0 {
                noise(byte[0]);
            }
        }
        let (mut len, mut body, mut sum) = ([0; 8], Vec::new(), [0; 4]);
        from.read_exact(&mut len)?;
        // The body grows as it arrives, so a wrong length allocates nothing.
        from.take(u64::from_le_bytes(len)).read_to_end(&mut body)?;
        from.read_exact(&mut sum)?;
        Ok(Self { is_intact: crc32fast::hash(&body).to_le_bytes() == sum, body })
    }

    /// Its message, and its floats.
    pub fn open<T: DeserializeOwned>(&self) -> Result<(T, Vec<f32>)> {
        let (message, rest) = encoding::decode_first(&self.body)?;
        Ok((message, limits::collected(rest.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)))?))
    }
}
