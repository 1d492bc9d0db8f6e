//! A data set with its transform and order: all that is needed to turn a draw into numbers.

use sextant_graph::preprocessing::{Preprocessing, Resize};
use sextant_graph::{Error, Result, shape};

use super::order::Order;
use super::transform::{Arrays, Transform};
use crate::sets::Slot;
use crate::{Dataset, Kind, Size};

/// How many samples, spread over the data set, are looked at to settle the shapes.
const PROBES: usize = 12;

/// A data set whose transform and shapes are settled.
pub(super) struct Fitted {
    pub(super) data: Dataset,
    transform: Transform,
    /// Of one sample of each field, after the transform.
    pub(super) shapes: Vec<Vec<usize>>,
    /// Whether samples are decoded or resized, which is worth more threads.
    pub(super) is_costly: bool,
    /// The size of a sample as it is stored, if it is a picture.
    stored_size: Option<Size>,
    has_files: bool,
}

impl Fitted {
    /// A few samples that do not fit are skipped later like unreadable ones. If many do not, the transform is at fault.
    pub(super) fn new(data: &Dataset, transform: &Transform) -> Result<Self> {
        data.ready()?;
        let (probes, mut slot, mut transform) = (probes(data)?, Slot::default(), transform.clone());
        if (transform.arrays, data.kind()) == (Arrays::Rgb, Kind::Lmdb) {
            transform.arrays = Arrays::Bgr;
        }
        if transform.channels.is_none() {
            transform.channels = probes.iter().filter_map(|&(_, channels)| channels).max();
        }
        let (mut outcomes, mut stored_size) = (Vec::new(), None);
        for &(index, _) in &probes {
            data.read(index, 0, &mut slot).map_err(|error| data.place(index).blame(error))?;
            outcomes.push(transform.append(&slot, None, &mut Vec::new()).map(|shape| shape.of(&slot).to_vec()));
            let of_file = slot.image.as_ref().map(|image| image.size(transform.steps.exif));
            stored_size = stored_size.or(of_file).or(transform.planes(&slot).map(|planes| planes.size));
        }
        let votes = |shape: &&Vec<usize>| outcomes.iter().flatten().filter(|other| other == shape).count();
        let usual = outcomes.iter().flatten().rev().max_by_key(votes).cloned().unwrap_or_default();
        let mut misfits: Vec<_> = (probes.iter().zip(outcomes))
            .filter_map(|(&(index, _), shape)| Some((index, shape.and_then(|shape| fit(&shape, &usual)).err()?)))
            .collect();
        if misfits.len() * 4 > probes.len() {
            let (index, error) = misfits.swap_remove(0);
            return Err(data.place(index).blame(error));
        }
        let others = data.fields()[1..].iter().map(|field| field.shape.clone());
        let has_files = probes.iter().any(|(_, channels)| channels.is_some());
        let is_costly = has_files || transform.steps.resize.is_some() || shape::len(&usual) > 1 << 14;
        let shapes = std::iter::once(usual).chain(others).collect();
        Ok(Self { data: data.clone(), transform, shapes, is_costly, stored_size, has_files })
    }

    pub(super) fn preprocessing(&self) -> Option<Preprocessing> {
        let (&[channels, ..], Some(Size { width, height })) = (&*self.shapes[0], self.stored_size) else {
            return None;
        };
        let mut steps = self.transform.steps.clone();
        if self.transform.arrays == Arrays::InOrder {
            steps.bgr = channels == 3 && (self.has_files || self.data.kind() == Kind::Lmdb);
        }
        if !matches!(channels, 1 | 3) {
            // No picture has these channels, but the data of a later test needs the same mean, scale and crop.
            return Some(steps);
        }
        // Arrays were brought to one size before they were stored, and a new picture must be too.
        if steps.resize.is_none() && (steps.crop.is_none() || !self.has_files || self.data.kind() == Kind::Lmdb) {
            steps.resize = Some(Resize::Exact { width, height });
            steps.interpolation = Preprocessing::default().interpolation;
        }
        Some(steps)
    }
}

/// Some readable samples, each with its channels if it is a picture file.
fn probes(data: &Dataset) -> Result<Vec<(usize, Option<usize>)>> {
    let mut slot = Slot::default();
    let mut probe = |index: usize| {
        data.read(index, 0, &mut slot).map(|()| (index, slot.image.as_ref().map(|image| image.channels)))
    };
    let spread = (0..data.len()).step_by(data.len().div_ceil(PROBES));
    let mut found: Vec<_> = spread.filter_map(|index| probe(index).ok()).collect();
    if found.is_empty() {
        let any = (1..data.len()).find_map(|index| probe(index).ok());
        found.push(any.map_or_else(|| probe(0), Ok).map_err(|error| nothing_readable(data, 0, error))?);
    }
    Ok(found)
}

pub(super) fn nothing_readable(data: &Dataset, index: usize, cause: Error) -> Error {
    let prefix = format!("none of the {} samples can be read; for one, {}: ", data.len(), data.place(index));
    let error = data.locate(Error::new(cause.kind(), prefix + cause.message()));
    cause.help().into_iter().fold(error, Error::with_help)
}

fn fit(shape: &[usize], usual: &[usize]) -> Result<()> {
    // `==` calls `memcmp`, which with AVX-512 is very slow on the dangling pointer of an empty slice.
    if shape.iter().eq(usual) {
        return Ok(());
    }
    Err(Error::shape(format!("the sample is {}, but others are {}", shape::text(shape), shape::text(usual)))
        .with_help("resize or crop them to one size (in a Caffe net: new_height and new_width, or crop_size)"))
}

/// What each draw gives.
pub(super) struct Recipe {
    pub(super) fitted: Fitted,
    pub(super) order: Order,
    /// Whether draws are augmented.
    pub(super) training: bool,
    /// The first draw that is not made.
    pub(super) end: u64,
    pub(super) stride: Option<Stride>,
}

/// The draws of a share: from `origin` on, `len` of every `whole`, starting with the `first`.
#[derive(Clone, Copy)]
pub(super) struct Stride {
    pub(super) origin: u64,
    pub(super) whole: u64,
    pub(super) first: u64,
    pub(super) len: u64,
}

impl Recipe {
    /// The draw that is made in this turn. Turns count on from the first draw.
    pub(super) fn draw(&self, turn: u64) -> u64 {
        let Some(Stride { origin, whole, first, len }) = self.stride else { return turn };
        origin.wrapping_add(((turn - origin) / len).wrapping_mul(whole)).wrapping_add(first + (turn - origin) % len)
    }

    pub(super) fn slots(&self) -> Vec<Slot> {
        self.fitted.shapes.iter().map(|_| Slot::default()).collect()
    }

    /// Empty vectors with room for this many samples of each field.
    pub(super) fn buffers(&self, samples: usize) -> Result<Vec<Vec<f32>>> {
        let room = |sample: &Vec<usize>| shape::checked_len(&[&[samples], &sample[..]].concat());
        self.fitted.shapes.iter().map(|sample| sextant_graph::limits::reserved(room(sample)?)).collect()
    }

    pub(super) fn sample_bytes(&self) -> usize {
        self.fitted.shapes.iter().fold(0, |bytes, sample| shape::len(sample).saturating_mul(4).saturating_add(bytes))
    }

    /// Appends each field of a draw's sample to its buffer, or on failure to none.
    pub(super) fn append(&self, draw: u64, index: usize, slots: &mut [Slot], buffers: &mut [Vec<f32>]) -> Result<()> {
        let Fitted { data, transform, shapes, .. } = &self.fitted;
        data.read_all(index, slots)?;
        slots.iter().zip(shapes).skip(1).try_for_each(|(slot, usual)| fit(&slot.shape, usual))?;
        let start = buffers[0].len();
        let made = transform.append(&slots[0], self.training.then(|| self.order.chance(draw)), &mut buffers[0]);
        made.and_then(|shape| fit(shape.of(&slots[0]), &shapes[0])).inspect_err(|_| buffers[0].truncate(start))?;
        buffers.iter_mut().zip(&*slots).skip(1).for_each(|(buffer, slot)| buffer.extend_from_slice(&slot.values));
        slots[0].image = None;
        Ok(())
    }
}
