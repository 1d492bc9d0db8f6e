//! Learned weights, packed into a few states.
//!
//! Weights that learn alike lie end to end in one state, and so do their gradients and the solver's slots. An update
//! is then a few kernels in all, and not a few for each weight.

use std::collections::BTreeMap;

use sextant_graph::{Learning, Result, Tensor, Value, limits, shape};

/// The most floats in a bucket of several weights: half the smallest buffer that OpenCL must allow.
const MAX_LEN: usize = 1 << 24;
/// The same where gradients are summed over ranks, so that the first sums can start early in the backward pass.
const MAX_SUMMED_LEN: usize = 1 << 21;

pub struct Member {
    pub name: String,
    pub shape: Vec<usize>,
    /// In the bucket.
    start: usize,
}

pub struct Bucket {
    index: usize,
    pub learning: Learning,
    pub members: Vec<Member>,
    len: usize,
}

/// What a bucket has a state for.
#[derive(Clone, Copy)]
pub enum Part {
    Weights,
    /// Summed over the batches of one update.
    Gradients,
    Slot(usize),
}

/// A weight's name, its shape and how it learns.
pub type Entry = (String, Vec<usize>, Learning);

pub fn pack(weights: Vec<Entry>) -> Vec<Bucket> {
    let mut buckets = Vec::new();
    add(&mut buckets, weights);
    buckets
}

/// For weights in the order that their gradients are complete. The buckets are complete in their order too.
pub fn pack_for_sums(weights: Vec<Entry>) -> Vec<Bucket> {
    let (mut buckets, mut held, mut len) = (Vec::new(), Vec::new(), 0);
    for weight in weights {
        len += shape::len(&weight.1);
        held.push(weight);
        if len >= MAX_SUMMED_LEN {
            add(&mut buckets, std::mem::take(&mut held));
            len = 0;
        }
    }
    add(&mut buckets, held);
    buckets
}

/// In new buckets.
fn add(buckets: &mut Vec<Bucket>, mut weights: Vec<Entry>) {
    // Odd lengths go last, so that the rest start where vectors can be loaded.
    weights.sort_by_key(|(_, shape, _)| std::cmp::Reverse(shape::len(shape).trailing_zeros().min(4)));
    let first = buckets.len();
    for (name, shape, learning) in weights {
        let (len, learning) = (shape::len(&shape), Learning { filler: None, ..learning });
        let takes =
            |bucket: &Bucket| bucket.index >= first && bucket.learning == learning && bucket.len + len <= MAX_LEN;
        // A limit on norms needs the weight's own shape.
        let index = buckets.iter().position(takes).filter(|_| learning.max_norm.is_none()).unwrap_or(buckets.len());
        if index == buckets.len() {
            buckets.push(Bucket { index, learning, members: Vec::new(), len: 0 });
        }
        let bucket = &mut buckets[index];
        bucket.members.push(Member { name, shape, start: bucket.len });
        bucket.len += len;
    }
}

impl Bucket {
    pub fn state(&self, part: Part) -> String {
        match part {
            Part::Weights => format!("weights {}", self.index),
            Part::Gradients => format!("gradients {}", self.index),
            Part::Slot(slot) => format!("slot {slot} of {}", self.index),
        }
    }

    pub fn shape(&self) -> Vec<usize> {
        if let [only] = self.members.as_slice() { only.shape.clone() } else { vec![self.len] }
    }

    /// Each member's part of a value that has the bucket's shape.
    pub fn split<'g>(&self, whole: Value<'g>) -> Result<Vec<Value<'g>>> {
        let flat = whole.reshape(&[self.len])?;
        self.members.iter().map(|one| flat.narrow(0, one.start, shape::len(&one.shape))?.reshape(&one.shape)).collect()
    }

    /// The reverse of [`Self::split`].
    pub fn join<'g>(&self, parts: &[Value<'g>]) -> Result<Value<'g>> {
        let flat = parts.iter().map(|part| part.reshape(&[shape::len(&part.shape())])).collect::<Result<Vec<_>>>()?;
        parts[0].graph().concat(&flat, 0)?.reshape(&self.shape())
    }

    /// As [`Self::split`], on the host.
    pub fn scatter(&self, whole: &Tensor, to: &mut BTreeMap<String, Tensor>) -> Result<()> {
        for Member { name, shape, start } in &self.members {
            let values = &whole.values::<f32>()?[*start..][..shape::len(shape)];
            to.insert(name.clone(), Tensor::new(shape, limits::collected(values.iter().copied())?)?);
        }
        Ok(())
    }

    /// As [`Self::join`], on the host. A member that `part` has nothing for is zeros.
    pub fn gather(&self, part: impl Fn(&Member) -> Result<Option<Tensor>>) -> Result<Tensor> {
        let mut values = limits::filled(self.len, 0f32)?;
        for member in &self.members {
            if let Some(tensor) = part(member)? {
                let named = |error: sextant_graph::Error| error.prefixed(format_args!("`{}`: ", member.name));
                let tensor = tensor.reshape(&member.shape).and_then(|tensor| tensor.to_f32()).map_err(named)?;
                values[member.start..][..tensor.len()].copy_from_slice(tensor.values()?);
            }
        }
        Tensor::new(&self.shape(), values)
    }
}
