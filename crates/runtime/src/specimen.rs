//! One step with its real inputs, as a file.
//!
//! The file is [`MAGIC`], the format's version and the header's length as little-endian `u32`s, the header in CBOR,
//! and then little-endian floats: each input in row-major order, and last a convolution's filter.

use serde::{Deserialize, Serialize};
use sextant_graph::{Error, ErrorKind, Result, Tensor, limits, shape};
use sextant_plan::{Description, Step, View};

use crate::check::{Filter, Inputs};
use crate::encoding;

const MAGIC: &[u8] = b"sextant step\n";
const VERSION: u32 = 1;
/// How many times its own size a tensor may reach over, as one channel of a concatenation does.
const MAX_SPREAD: usize = 1 << 13;

/// A step, the variant that ran it, and what it read.
#[derive(Clone)]
pub struct Specimen {
    pub(crate) step: Step,
    pub(crate) variant: String,
    pub(crate) inputs: Inputs,
}

#[derive(Serialize, Deserialize)]
struct Header {
    step: Step,
    variant: String,
}

fn damaged(what: &str) -> Error {
    Error::new(ErrorKind::Format, format!("the saved step is damaged: {what}"))
}

impl Specimen {
    /// The contents of its file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let header = encoding::encode(&Header { step: self.step.detached(), variant: self.variant.clone() })?;
        let filter = self.inputs.filter.as_ref().map_or(Ok(&[][..]), |filter| filter.basis.values::<f32>())?;
        let floats = self.step.tensors().skip(1).map(|(_, shape)| shape::len(&shape)).sum::<usize>() + filter.len();
        let mut bytes = limits::reserved(MAGIC.len() + 8 + header.len() + floats.saturating_mul(4))?;
        bytes.extend([MAGIC, &VERSION.to_le_bytes(), &(header.len() as u32).to_le_bytes(), &header].concat());
        for ((view, shape), memory) in self.step.tensors().skip(1).zip(&self.inputs.memory) {
            bytes.extend(view.positions(&shape).flat_map(|at| memory[at].to_le_bytes()));
        }
        bytes.extend(filter.iter().flat_map(|weight| weight.to_le_bytes()));
        Ok(bytes)
    }

    /// The specimen in a file, for this device. Strides and formats are kept if it can use them.
    pub(crate) fn from_bytes(bytes: &[u8], device: &Description) -> Result<Self> {
        let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| {
            Error::new(ErrorKind::Format, "this is no saved step").with_help("`sextant compare --save-step` writes one")
        })?;
        let cut_short = || damaged("it is cut short");
        let (version, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
        if u32::from_le_bytes(*version) != VERSION {
            let message = format!("the saved step has format version {}", u32::from_le_bytes(*version));
            return Err(Error::new(ErrorKind::Unsupported, message).with_help("use a later version of Sextant"));
        }
        let (len, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
        let (header, data) = rest.split_at_checked(u32::from_le_bytes(*len) as usize).ok_or_else(cut_short)?;
        let Header { step, variant } = encoding::decode(header)?;
        step.validate().map_err(|error| damaged(error.message()))?;
        let step = step.detached().fitted_to(device);

        let filter_shape = step.fixed_filter().map(|filter| filter.shape());
        let inputs: u64 = step.tensors().skip(1).map(|(_, shape)| shape::len(&shape) as u64).sum();
        if 4 * (inputs + filter_shape.map_or(0, shape::len) as u64) != data.len() as u64 {
            return Err(damaged("its length does not fit its shapes"));
        }
        let is_sparse =
            |(view, shape): (&View, Vec<usize>)| view.span(&shape) / MAX_SPREAD > shape::len(&shape).max(1 << 10);
        if step.tensors().any(is_sparse) {
            return Err(damaged("a tensor's strides spread it over far too much memory"));
        }
        let mut floats = data.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes));
        let mut memory = Vec::new();
        for (view, shape) in step.tensors().skip(1) {
            let mut values = limits::filled(view.span(&shape), 0.0)?;
            view.positions(&shape).zip(&mut floats).for_each(|(at, value)| values[at] = value);
            memory.push(values);
        }
        let filter = filter_shape.map(|shape| Filter::whole(Tensor::new(shape, limits::collected(floats)?)?));
        let inputs = Inputs { memory, filter: filter.transpose()? };
        Ok(Self { step, variant, inputs })
    }
}
