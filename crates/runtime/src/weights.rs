//! An instance's weights on the device, shared by all its executables.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use sextant_graph::{Result, Weight, limits, shape};
use sextant_plan::{Address, Device, Handle, Packing};

use crate::parallel;

/// Weights pass through the host in pieces of about this many floats.
const PIECE: usize = 1 << 17;

/// A weight in the form that a kernel reads.
#[derive(Clone)]
pub struct Wanted {
    pub weight: Weight,
    /// None means row-major.
    pub packing: Option<Arc<dyn Packing>>,
}

impl Wanted {
    /// An instance may move to another device, so that is part of the key.
    fn key(&self, device: &dyn Device) -> (u64, String) {
        (self.weight.id(), format!("{} {:?}", device.describe().id, self.packing))
    }

    pub fn len(&self) -> usize {
        let packed = |packing: &Arc<dyn Packing>| packing.panels().saturating_mul(packing.panel_len());
        self.packing.as_ref().map_or(shape::len(self.weight.shape()), packed)
    }

    /// Ranges of panels, or of floats where there is no packing.
    fn pieces(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (count, step) = match &self.packing {
            Some(packing) => (packing.panels(), (PIECE / packing.panel_len()).max(1)),
            None => (self.len(), PIECE),
        };
        (0..count).step_by(step).map(move |start| start..count.min(start + step))
    }
}

/// A buffer lives for as long as an executable uses it.
#[derive(Default)]
pub struct DeviceWeights {
    buffers: HashMap<(u64, String), Weak<dyn std::any::Any + Send + Sync>>,
}

impl DeviceWeights {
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
    let Some(packing) = &wanted.packing else { return Ok((piece.start, fetch(piece)?)) };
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
