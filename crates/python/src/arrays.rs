//! Between NumPy's arrays and tensors.

use half::f16;
use numpy::ndarray::ArrayD;
use numpy::{PyArray, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use sextant::{DType, Element, Tensor};
use sextant_graph::{limits, shape, types};

use crate::errors::{OrRaise, invalid};

/// A shorter copy is over before another thread could have woken.
const LONG_COPY_BYTES: usize = 1 << 20;

/// Imports NumPy, on whose absence the crate `numpy` would panic, and gives what makes an array of any value.
fn asarray(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static ASARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    ASARRAY.import(py, "numpy", "asarray")
}

/// A copy of anything that NumPy takes for an array.
pub fn tensor(value: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let asarray = asarray(value.py())?;
    let array = match value.cast::<PyUntypedArray>() {
        Ok(array) => array.clone(),
        Err(_) => asarray.call1((value,))?.cast_into()?,
    };
    shape::checked_len(array.shape()).or_raise()?;
    let dtype = array.dtype();
    // Other packages add types, such as bfloat16, that have the kind and the size of one of NumPy's own.
    let is_own = dtype.num() < numpy::npyffi::NPY_TYPES::NPY_USERDEF as i32;
    let is_narrow = || value.py().import("numpy")?.call_method1("can_cast", (&dtype, "float32"))?.is_truthy();
    match (dtype.kind(), dtype.itemsize()) {
        _ if !is_own && is_narrow()? => copied::<f32>(array),
        (b'f', 2) => copied::<f16>(array),
        (b'f', 4) => copied::<f32>(array),
        (b'f', _) => copied::<f64>(array),
        (b'i', 1) => copied::<i8>(array),
        (b'i', 2) => copied::<i16>(array),
        (b'i', 4) => copied::<i32>(array),
        (b'i', 8) => copied::<i64>(array),
        (b'u', 1) => copied::<u8>(array),
        (b'u', 2) => copied::<u16>(array),
        (b'u', 4) => copied::<u32>(array),
        (b'u', 8) => copied::<u64>(array),
        (b'b', _) => {
            let bytes = copied::<u8>(array)?;
            let truths = limits::collected(bytes.values::<u8>().or_raise()?.iter().map(|&byte| byte != 0));
            truths.and_then(|truths| Tensor::new(bytes.shape(), truths)).or_raise()
        }
        _ => {
            let given = value.get_type().name()?;
            Err(PyTypeError::new_err(format!("expected an array of real numbers, but got {given} of dtype {dtype}")))
        }
    }
}

/// A type of which any bits are a value. `bool` is none: a view may give NumPy's any byte.
trait Plain: Element + numpy::Element {}

macro_rules! plain {
    ($($type:ty),*) => { $(impl Plain for $type {})* };
}

plain!(f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64);

#[allow(unsafe_code)]
fn copied<T: Plain>(mut array: Bound<'_, PyUntypedArray>) -> PyResult<Tensor> {
    let (py, wanted) = (array.py(), numpy::dtype::<T>(array.py()));
    if !(array.is_c_contiguous() && array.dtype().is_equiv_to(&wanted)) {
        array = asarray(py)?.call1((array, wanted, "C"))?.cast_into()?;
        assert!(array.is_c_contiguous());
    }
    let (extents, len) = (array.shape().to_vec(), array.len());
    let mut values = limits::reserved::<T>(len).or_raise()?;
    if len > 0 {
        let bytes = len * size_of::<T>();
        let start = array.cast::<PyArrayDyn<T>>()?.data().expose_provenance();
        let mut copy = || {
            let (from, to) = (std::ptr::with_exposed_provenance::<u8>(start), values.as_mut_ptr().cast());
            // SAFETY: the array has that many contiguous bytes, and NumPy moves none of an array that we refer to.
            // `values` has room for them, bytes need no alignment, and any bits are a `T`.
            unsafe {
                std::ptr::copy_nonoverlapping(from, to, bytes);
                values.set_len(len);
            }
        };
        if bytes < LONG_COPY_BYTES { copy() } else { py.detach(copy) }
    }
    Tensor::new(&extents, values).or_raise()
}

/// An array that the caller may change. It takes over the tensor's memory, unless a clone shares that. NumPy has no
/// `bf16`, so those become `float32`.
pub fn array(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    fn moved<T: Element + numpy::Element>(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
        let extents = tensor.shape().to_vec();
        // An empty tensor may have other extents whose product NumPy cannot count.
        if tensor.is_empty() {
            return py.import("numpy")?.call_method1("empty", (extents, numpy::dtype::<T>(py)));
        }
        let values = ArrayD::from_shape_vec(extents, types::into_values::<T>(tensor).or_raise()?);
        Ok(PyArray::from_owned_array(py, values.map_err(|cause| invalid(cause.to_string()))?).into_any())
    }

    asarray(py)?;
    match tensor.dtype() {
        DType::F16 => moved::<f16>(py, tensor),
        DType::F32 => moved::<f32>(py, tensor),
        DType::F64 => moved::<f64>(py, tensor),
        DType::I8 => moved::<i8>(py, tensor),
        DType::I16 => moved::<i16>(py, tensor),
        DType::I32 => moved::<i32>(py, tensor),
        DType::I64 => moved::<i64>(py, tensor),
        DType::U8 => moved::<u8>(py, tensor),
        DType::U16 => moved::<u16>(py, tensor),
        DType::U32 => moved::<u32>(py, tensor),
        DType::U64 => moved::<u64>(py, tensor),
        DType::Bool => moved::<bool>(py, tensor),
        _ => moved::<f32>(py, tensor.to_f32().or_raise()?),
    }
}

/// Whether it has entries by name, as a `dict` and an `.npz` file have.
pub fn is_mapping(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    asarray(value.py())?;
    Ok(value.is_instance_of::<PyDict>() || !value.is_instance_of::<PyUntypedArray>() && value.hasattr("items")?)
}

/// The entries of a mapping from names to arrays.
pub fn named(mapping: &Bound<'_, PyAny>) -> PyResult<Vec<(String, Tensor)>> {
    let py = mapping.py();
    if !is_mapping(mapping)? {
        let given = mapping.get_type().name()?;
        return Err(PyTypeError::new_err(format!("expected a mapping from names to arrays, but got {given}")));
    }
    let entry = |item: PyResult<Bound<'_, PyAny>>| {
        let (name, value): (String, Bound<'_, PyAny>) = item?.extract()?;
        match tensor(&value) {
            Ok(tensor) => Ok((name, tensor)),
            Err(error) if error.is_instance_of::<PyTypeError>(py) => {
                Err(PyTypeError::new_err(format!("`{name}`: {}", error.value(py))))
            }
            Err(error) => Err(error),
        }
    };
    mapping.call_method0(pyo3::intern!(py, "items"))?.try_iter()?.map(entry).collect()
}

/// A class or a size. PyO3 would call a negative one an overflow.
pub fn count(value: &Bound<'_, PyAny>) -> PyResult<usize> {
    let number: i64 = value.extract()?;
    number.try_into().map_err(|_| invalid(format!("expected a whole number from 0 up, but got {number}")))
}

/// A list or a vector of lengths or of classes, which errors call `what`.
pub fn counts(value: &Bound<'_, PyAny>, what: &str) -> PyResult<Vec<usize>> {
    let given = tensor(value)?;
    if given.shape().len() != 1 {
        return Err(invalid(format!("the {what} must have one axis, but are {}", shape::text(given.shape()))));
    }
    let numbers = types::numbers_of(&given).or_raise()?;
    match numbers.iter().find(|&&number| number < 0.0 || number.fract() != 0.0) {
        Some(bad) => Err(invalid(format!("the {what} must be whole numbers from 0 up, but one is {bad}"))),
        None => limits::collected(numbers.iter().map(|&number| number as usize)).or_raise(),
    }
}
