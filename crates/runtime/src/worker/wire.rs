//! The messages between a process and its worker.
//!
//! A frame is [`MAGIC`], a length as a little-endian `u64`, and that much CBOR. Whatever lies between frames is
//! passed over, because some drivers print on standard output. The worker speaks first, with its version.

use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sextant_graph::{Error, ErrorKind};
use sextant_plan::Step;

use super::sequence::Sequence;
use crate::Choice;
use crate::ledger::Verdict;

/// Its first byte occurs only there, and in no UTF-8 text.
const MAGIC: &[u8] = b"\xffsextant";

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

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
    /// `(Description, Vec<String>)`: the device, and why others were passed over. The jobs below need it.
    Open { choice: Choice, threads: Option<usize>, cache_dir: Option<PathBuf>, precision: sextant_plan::Precision },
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
pub enum Reply {
    Hello(String),
    Done(ciborium::Value),
    Failed(Failure),
    /// The device takes no more calls, so the worker is of no more use.
    Lost(Failure),
}

/// An [`Error`] on its way.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    kind: usize,
    message: String,
    help: Option<String>,
}

const KINDS: [ErrorKind; 4] = [ErrorKind::Device, ErrorKind::Memory, ErrorKind::Invalid, ErrorKind::Format];

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let place = error.location().map_or(String::new(), |location| format!("{location}: "));
        let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
        Self { kind, message: place + error.message(), help: error.help().map(str::to_owned) }
    }
}

impl From<Failure> for Error {
    fn from(Failure { kind, message, help }: Failure) -> Self {
        help.into_iter().fold(Self::new(*KINDS.get(kind).unwrap_or(&KINDS[0]), message), Self::with_help)
    }
}

pub fn write_frame(to: &mut impl Write, body: &[u8]) -> io::Result<()> {
    to.write_all(&[MAGIC, &(body.len() as u64).to_le_bytes(), body].concat())?;
    to.flush()
}

/// The next frame's body. The end of the stream is an error.
pub fn read_frame(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut matched, mut byte) = (0, [0]);
    while matched < MAGIC.len() {
        from.read_exact(&mut byte)?;
        matched = if byte[0] == MAGIC[matched] { matched + 1 } else { usize::from(byte[0] == MAGIC[0]) };
    }
    let (mut len, mut body) = ([0; 8], Vec::new());
    from.read_exact(&mut len)?;
    // The body grows as it arrives, so a wrong length allocates nothing.
    if from.take(u64::from_le_bytes(len)).read_to_end(&mut body)? as u64 != u64::from_le_bytes(len) {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(body)
}
