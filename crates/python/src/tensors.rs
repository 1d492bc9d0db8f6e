//! The CTC loss on PyTorch's memory, for `sextant.torch` alone. That module vouches for each address.

#![allow(unsafe_code, reason = "addresses come from PyTorch as numbers")]

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use sextant::DeviceOptions;
use sextant::internal::{Labels, Lent, LentBatch, LentLoss, LentRequest, Reduction, Stream};

use crate::arrays;
use crate::errors::OrRaise;

/// The kernels of one device.
#[pyclass(module = "sextant._native", name = "_TensorLoss", frozen)]
struct TensorLoss(LentLoss);

/// One batch, from the way forward to the way back.
#[pyclass(module = "sextant._native", name = "_TensorBatch", frozen)]
struct TensorBatch {
    batch: LentBatch,
    /// The floats of the log probabilities, and of the loss.
    lens: [usize; 2],
}

#[pymethods]
impl TensorLoss {
    #[new]
    fn new(py: Python<'_>, device: &str, threads: usize) -> PyResult<Self> {
        py.detach(|| DeviceOptions::new().threads(threads).open(device))
            .map(|device| Self(LentLoss::new(&device)))
            .or_raise()
    }

    /// `labels` is an array, or the shape of one that is on the device. The result is the batch, the floats of its
    /// working memory and of its gradient, and the start and the step of the rows of labels in the former.
    #[allow(clippy::too_many_arguments, reason = "they are PyTorch's, and a call is cheapest with them flat")]
    fn prepare(
        &self,
        extents: [usize; 3],
        is_batch_first: bool,
        labels: &Bound<'_, PyAny>,
        lengths: Vec<i64>,
        label_lengths: Vec<i64>,
        blank: i64,
        reduction: &str,
        zero_infinity: bool,
        needs_gradient: bool,
    ) -> PyResult<(TensorBatch, usize, usize, (usize, usize))> {
        let py = labels.py();
        let (reduction, losses) = match reduction {
            "none" => (Reduction::None, extents[1]),
            "sum" => (Reduction::Sum, 1),
            "mean" => (Reduction::Mean, 1),
            _ => return Err(PyValueError::new_err(format!("the reduction is `{reduction}`, not none, sum or mean"))),
        };
        let blank =
            usize::try_from(blank).map_err(|_| PyValueError::new_err(format!("the blank is {blank}, below 0")))?;
        let labels = match labels.cast::<pyo3::types::PyTuple>() {
            Ok(shape) => shape.extract().map(|(rows, width)| Labels::OnDevice { rows, width })?,
            Err(_) => Labels::Given(arrays::tensor(labels)?),
        };
        let request = LentRequest {
            extents,
            is_batch_first,
            labels,
            lengths,
            label_lengths,
            blank,
            reduction,
            zero_infinity,
            needs_gradient,
        };
        let batch = py.detach(|| self.0.prepare(&request)).or_raise()?;
        let (work, gradient, labels) = (batch.work_len(), batch.gradient_len(), batch.labels());
        Ok((TensorBatch { batch, lens: [extents.iter().product(), losses] }, work, gradient, labels))
    }
}

#[pymethods]
impl TensorBatch {
    fn forward(&self, py: Python<'_>, logarithms: usize, work: usize, loss: usize, stream: usize) -> PyResult<()> {
        let Self { batch, lens } = self;
        allocated(&[logarithms, work, loss])?;
        // SAFETY: each is a float32 tensor of that size on the stream's device, whose allocator frees in its order.
        let (logarithms, work, loss, stream) = unsafe {
            (
                Lent::new(logarithms, lens[0]),
                Lent::new(work, batch.work_len()),
                Lent::new(loss, lens[1]),
                Stream::new(stream),
            )
        };
        py.detach(|| batch.forward(logarithms, work, loss, stream)).or_raise()
    }

    fn backward(
        &self,
        py: Python<'_>,
        logarithms: usize,
        work: usize,
        upstream: usize,
        gradient: usize,
        stream: usize,
    ) -> PyResult<()> {
        let Self { batch, lens } = self;
        allocated(&[logarithms, work, upstream, gradient])?;
        // SAFETY: as in `forward`.
        let ([logarithms, work, upstream, gradient], stream) = unsafe {
            let all = [
                (logarithms, lens[0]),
                (work, batch.work_len()),
                (upstream, lens[1]),
                (gradient, batch.gradient_len()),
            ];
            (all.map(|(address, len)| Lent::new(address, len)), Stream::new(stream))
        };
        py.detach(|| batch.backward(logarithms, work, upstream, gradient, stream)).or_raise()
    }
}

/// PyTorch gives 0 for a tensor that only stands for values, and for one whose storage was freed.
fn allocated(addresses: &[usize]) -> PyResult<()> {
    if addresses.contains(&0) { Err(PyValueError::new_err("a tensor of the CTC loss has no memory")) } else { Ok(()) }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<TensorLoss>()?;
    module.add_class::<TensorBatch>()
}
