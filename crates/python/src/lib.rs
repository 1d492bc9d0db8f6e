//! Internal to Sextant: the extension module `sextant._native` of the Python package.

mod arrays;
mod checks;
mod command;
mod ctc;
mod device;
mod errors;
mod feed;
mod images;
mod learning;
mod loading;
mod log;
mod model;
mod records;
mod tensors;
mod waiting;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    sextant::host::Interface::Python.adopt();
    log::install();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<device::Device>()?;
    module.add_class::<images::Preprocessing>()?;
    module.add_class::<model::Model>()?;
    module.add_function(wrap_pyfunction!(checks::doctor, module)?)?;
    module.add_function(wrap_pyfunction!(command::run_command, module)?)?;
    module.add_function(wrap_pyfunction!(command::set_host, module)?)?;
    module.add_function(wrap_pyfunction!(device::devices, module)?)?;
    module.add_function(wrap_pyfunction!(device::gpus, module)?)?;
    module.add_function(wrap_pyfunction!(loading::load, module)?)?;
    module.add_function(wrap_pyfunction!(loading::load_onnx, module)?)?;
    module.add_function(wrap_pyfunction!(log::flush, module)?)?;
    ctc::register(module)?;
    learning::register(module)?;
    tensors::register(module)?;
    // The package's own modules say what is public.
    module.delattr("__all__")
}
