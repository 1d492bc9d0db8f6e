//! What a model runs on.

use pyo3::prelude::*;

use crate::errors::OrRaise;

/// An open CPU or GPU.
#[pyclass(module = "sextant", frozen)]
pub struct Device(pub sextant::Device);

/// The device of a `device=` argument: a `Device`, a name, or None for the default.
pub fn chosen(py: Python<'_>, device: Option<&Bound<'_, PyAny>>) -> PyResult<sextant::Device> {
    if let Some(open) = device.and_then(|device| device.cast::<Device>().ok()) {
        return Ok(open.get().0.clone());
    }
    let name: Option<String> = device.map(|name| name.extract()).transpose()?;
    py.detach(|| name.as_deref().map_or_else(sextant::Device::open_default, sextant::Device::open)).or_raise()
}
