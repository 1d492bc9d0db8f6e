//! Pictures, and how a model wants them prepared.

use std::path::PathBuf;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView};
use sextant::Image;
use sextant_graph::types;

use crate::arrays;
use crate::errors::{OrRaise, invalid};
use crate::waiting::briefly;

/// A copy of a file's content, if the value is `bytes` or the like.
pub fn content(value: &Bound<'_, PyAny>) -> PyResult<Option<Vec<u8>>> {
    if !(value.is_instance_of::<PyBytes>()
        || value.is_instance_of::<PyByteArray>()
        || value.is_instance_of::<PyMemoryView>())
    {
        return Ok(None);
    }
    let bytes = value.py().get_type::<PyBytes>().call1((value,))?.cast_into::<PyBytes>()?;
    let mut copy = sextant_graph::limits::reserved(bytes.as_bytes().len()).or_raise()?;
    copy.extend_from_slice(bytes.as_bytes());
    Ok(Some(copy))
}

/// The picture in a file, in a file's bytes, in an array of 8-bit pixels or in an image of Pillow's.
pub fn image(value: &Bound<'_, PyAny>) -> PyResult<Image> {
    let py = value.py();
    if let Some(bytes) = content(value)? {
        return briefly(py, || Image::decode(&bytes))?.or_raise();
    }
    if let Ok(path) = value.extract::<PathBuf>() {
        return briefly(py, || Image::open(path))?.or_raise();
    }
    let pixels = arrays::tensor(&py.import("sextant._pixels")?.call_method1("rgb", (value,))?)?;
    let &[height, width, _] = pixels.shape() else { return Err(invalid("pixels must be height x width x 3")) };
    Image::from_rgb(width, height, types::into_values(pixels).or_raise()?).or_raise()
}

/// The steps from a picture to a model's input. They run in this order on RGB pixels from 0 to 255:
///
/// - `exif`: turn the picture upright.
/// - `resize`: to (width, height), or the shorter side to one number; as Pillow does, or as OpenCV does without
///   `antialias`. With no `resize` and no `crop`, the picture gets the size that the model states.
/// - `crop`: keep a centred square with this side.
/// - `bgr`: put blue first, as most Caffe models want.
/// - (pixel - `mean`) * `scale` / `std`. `mean` and `std` are one number, or one for each channel in the model's order.
///   `mean` may be the path of a .binaryproto or .npy file.
#[pyclass(module = "sextant", frozen, eq)]
#[derive(PartialEq)]
pub struct Preprocessing(pub sextant::Preprocessing);

#[pymethods]
impl Preprocessing {
    #[new]
    #[pyo3(signature = (*, resize=None, crop=None, bgr=false, mean=None, scale=1.0, std=None, antialias=true, exif=true))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        resize: Option<&Bound<'_, PyAny>>,
        crop: Option<usize>,
        bgr: bool,
        mean: Option<&Bound<'_, PyAny>>,
        scale: f32,
        std: Option<&Bound<'_, PyAny>>,
        antialias: bool,
        exif: bool,
    ) -> PyResult<Self> {
        let channels = |values| arrays::tensor(values)?.to_f32().and_then(types::into_values).or_raise();
        let mut steps = sextant::Preprocessing::new().bgr(bgr).scale(scale).antialias(antialias).exif(exif);
        steps = crop.into_iter().fold(steps, sextant::Preprocessing::crop);
        if let Some(resize) = resize {
            steps = match (resize.extract(), resize.extract::<[usize; 2]>()) {
                (Ok(side), _) => steps.resize_shorter_side(side),
                (_, Ok([width, height])) => steps.resize(width, height),
                _ => return Err(PyTypeError::new_err("`resize` must be a number of pixels, or (width, height)")),
            };
        }
        if let Some(mean) = mean {
            steps = match mean.extract::<PathBuf>() {
                Ok(path) => steps.mean_file(path).or_raise()?,
                Err(_) => steps.mean(&channels(mean)?),
            };
        }
        if let Some(std) = std {
            steps = steps.std(&channels(std)?);
        }
        Ok(Self(steps))
    }

    fn __repr__(&self) -> String {
        format!("<sextant.Preprocessing: {}>", self.0)
    }
}
