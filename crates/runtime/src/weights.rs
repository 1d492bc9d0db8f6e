//! An instance's weights on the device, shared by all its executables.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Weak};

use sextant_graph::{Result, Weight, limits, shape};
use sextant_plan::{Address, Device, Handle, Kernel, Packing};

use crate::parallel;
use crate::worker::Remote;

/// Weights pass through the host in pieces of about this many floats.
const PIECE: usize = 1 << 17;

/// How a kernel wants a weight.
#[derive(Clone)]
pub enum Form {
    /// Row-major.
    Plain,
    Packed(Arc<dyn Packing>),
    /// Packed by a worker, for the kernel with this code. Forms of one name are the same.
    Remote {
        name: String,
        len: usize,
        code: Handle,
    },
}

impl Form {
    pub fn of(kernel: &Kernel) -> Self {
        kernel.packing.clone().map_or(Self::Plain, Self::Packed)
    }

    /// The floats that a weight of `len` takes.
    pub fn len(&self, len: usize) -> usize {
        match self {
            Self::Plain => len,
            Self::Packed(packing) => packing.panels().saturating_mul(packing.panel_len()),
            Self::Remote { len, .. } => *len,
        }
    }
}

/// A weight in the form that a kernel reads.
#[derive(Clone)]
pub struct Wanted {
    pub weight: Weight,
    pub form: Form,
}

impl Wanted {
    /// An instance may move to another device, so that is part of the key.
    fn key(&self, device: &dyn Device) -> (u64, String) {
        let id = &device.describe().id;
        let form = match &self.form {
            Form::Plain => id.clone(),
            Form::Packed(packing) => format!("{id} {packing:?}"),
            Form::Remote { name, .. } => format!("{id} {name}"),
        };
        (self.weight.id(), form)
    }

    pub fn len(&self) -> usize {
        self.form.len(shape::len(self.weight.shape()))
    }

    /// Ranges of panels, or of floats where there is no packing.
    fn pieces(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (count, step) = match &self.form {
            Form::Packed(packing) => (packing.panels(), (PIECE / packing.panel_len()).max(1)),
            _ => (self.len(), PIECE),
        };
        (0..count).step_by(step).map(move |start| start..count.min(start + step))
    }
}

/// A buffer lives for as long as an executable uses it.
#[derive(Default)]
pub struct DeviceWeights {
    buffers: HashMap<(u64, String), Weak<dyn std::any::Any + Send + Sync>>,
    /// The filters that a worker has been sent, by their ids and its device's.
    kept: HashMap<(u64, String), Handle>,
}

impl DeviceWeights {
    /// As [`Self::provide`]. A filter is sent as it is, once, and the worker packs it.
    pub fn provide_remotely(
        &mut self,
        remote: &Remote,
        wanted: &[Wanted],
        threads: Option<usize>,
    ) -> Result<Vec<Handle>> {
        // Those that exist must last until they are handed out.
        let mut held = Vec::from_iter(wanted.iter().filter_map(|one| self.buffers.get(&one.key(remote))?.upgrade()));
        let (mut unpacked, mut seen) = (Vec::new(), HashSet::new());
        for one in wanted {
            let key = one.key(remote);
            if let Form::Remote { code, .. } = &one.form
                && self.buffers.get(&key).is_none_or(|buffer| buffer.strong_count() == 0)
                && seen.insert(key)
            {
                unpacked.push((one, code));
            }
        }
        if !unpacked.is_empty() {
            let (sent_as, mut seen) = (|weight: &Weight| (weight.id(), remote.describe().id.clone()), HashSet::new());
            let is_new = |weight: &&Weight| !self.kept.contains_key(&sent_as(weight)) && seen.insert(weight.id());
            let unsent = Vec::from_iter(unpacked.iter().map(|(one, _)| &one.weight).filter(is_new));
            self.kept.extend(unsent.iter().map(|weight| sent_as(weight)).zip(remote.keep(&unsent)?));
            let filters =
                unpacked.iter().map(|(one, code)| (&self.kept[&sent_as(&one.weight)], one.weight.shape(), *code));
            for ((one, _), buffer) in unpacked.iter().zip(remote.pack(&Vec::from_iter(filters))?) {
                self.buffers.insert(one.key(remote), Arc::downgrade(&buffer));
                held.push(buffer);
            }
        }
        let buffers = self.provide(remote, wanted, threads)?;
        let in_use: HashSet<u64> = self.buffers.keys().map(|(id, _)| *id).collect();
        self.kept.retain(|(id, _), _| in_use.contains(id));
        Ok(buffers)
    }

    /// A buffer for each of `wanted`. Those not yet on the device are read, packed and written a piece at a time.
    pub fn provide(&mut self, device: &dyn Device, wanted: &[Wanted], threads: Option<usize>) -> Result<Vec<Handle>> {
        self.buffers.retain(|_, buffer| buffer.strong_count() > 0);
        let (mut buffers, mut fresh, mut pieces) = (Vec::new(), HashMap::new(), Vec::new());
        for one in wanted {
            let key = one.key(device);
            let known = self.buffers.get(&key).and_then(Weak::upgrade).or_else(|| fresh.get(&key).cloned());
            buffers.push(match known {
                Some(buffer) => buffer,
                None => {
                    let (buffer, reader) = (device.allocate(one.len())?, one.weight.reader()?);
                    pieces.extend(one.pieces().map(|range| (one, reader.clone(), buffer.clone(), range)));
                    fresh.entry(key).or_insert(buffer).clone()
                }
            });
        }
        parallel::map(threads, &pieces, |(one, reader, buffer, range)| {
            let (offset, values) = prepare(one, &**reader, range.clone())?;
            device.write(&Address { buffer: buffer.clone(), offset }, &values)
        })?;
        self.buffers.extend(fresh.into_iter().map(|(key, buffer)| (key, Arc::downgrade(&buffer))));
        Ok(buffers)
    }
}

/// One piece as the device wants it, and where it goes.
fn prepare(
    wanted: &Wanted,
    read: &dyn Fn(usize, &mut [f32]) -> Result<()>,
    piece: Range<usize>,
) -> Result<(usize, Vec<f32>)> {
    let fetch = |range: Range<usize>| {
        let mut values = limits::filled(range.len(), 0.0)?;
        read(range.start, &mut values).map(|()| values)
    };
    let Form::Packed(packing) = &wanted.form else { return Ok((piece.start, fetch(piece)?)) };
    let depth = shape::len(&wanted.weight.shape()[1..]);
    let first = packing.outputs(piece.start).start;
    let mut raw = fetch(first * depth..packing.outputs(piece.end - 1).end * depth)?;
    // Weight decay leaves subnormal weights in real models, and many processors multiply those very slowly.
    raw.iter_mut().for_each(|weight| *weight = if weight.abs() < f32::MIN_POSITIVE { 0.0 } else { *weight });
    let mut packed = limits::filled(piece.len() * packing.panel_len(), 0.0)?;
    for (index, panel) in piece.clone().zip(packed.chunks_mut(packing.panel_len())) {
        let outputs = packing.outputs(index);
        packing.pack(&raw[(outputs.start - first) * depth..(outputs.end - first) * depth], panel);
    }
    Ok((piece.start * packing.panel_len(), packed))
}
