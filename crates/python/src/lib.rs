//! Internal to Sextant: the extension module `sextant._native` of the Python package.

mod arrays;
mod device;
mod errors;
mod learning;
mod model;
mod tensors;
mod waiting;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<errors::Error>())?;
    module.add_class::<device::Device>()?;
    module.add_class::<model::Model>()?;
    learning::register(module)?;
    tensors::register(module)
}
