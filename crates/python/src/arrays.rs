//! Between NumPy's arrays and tensors.

use numpy::{AllowTypeChange, PyArray1, PyArrayLikeDyn, PyArrayMethods};
use pyo3::prelude::*;
use sextant::Tensor;

use crate::errors::OrRaise;

/// A copy of anything that NumPy takes for an array.
pub fn tensor(value: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let array: PyArrayLikeDyn<'_, f32, AllowTypeChange> = value.extract()?;
    let array = array.as_array();
    Tensor::new(array.shape(), array.iter().copied().collect()).or_raise()
}

/// An array that the caller may change.
pub fn array(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let values = PyArray1::from_slice(py, tensor.values::<f32>().or_raise()?);
    Ok(values.reshape(tensor.shape())?.into_any())
}

/// The entries of a mapping from names to arrays.
pub fn named(mapping: &Bound<'_, PyAny>) -> PyResult<Vec<(String, Tensor)>> {
    let entry = |item: PyResult<Bound<'_, PyAny>>| {
        let (name, value): (String, Bound<'_, PyAny>) = item?.extract()?;
        Ok((name, tensor(&value)?))
    };
    mapping.call_method0("items")?.try_iter()?.map(entry).collect()
}
