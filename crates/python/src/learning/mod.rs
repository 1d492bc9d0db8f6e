//! Building and training networks, forecasting and speech: the module `sextant._learning`.

mod arguments;
mod builder;
mod callbacks;
mod dataset;
mod filler;
mod formula;
mod layers;
mod records;
mod run;
mod series;
mod settings;
mod solver;
mod speech;
mod trainer;

pub use filler::learning;
use pyo3::prelude::*;

const NAME: &str = "sextant._learning";

pub fn register(native: &Bound<'_, PyModule>) -> PyResult<()> {
    let module = &PyModule::new(native.py(), NAME)?;
    module.add_class::<builder::Builder>()?;
    module.add_class::<builder::Node>()?;
    module.add_class::<dataset::Dataset>()?;
    module.add_class::<run::TrainingRun>()?;
    module.add_class::<series::Forecaster>()?;
    module.add_class::<series::Series>()?;
    module.add_class::<settings::Made>()?;
    module.add_class::<speech::Audio>()?;
    module.add_class::<speech::Recognizer>()?;
    module.add_function(wrap_pyfunction!(series::fit_series, module)?)?;
    module.add_function(wrap_pyfunction!(solver::schedule_at, module)?)?;
    module.add_function(wrap_pyfunction!(speech::start_speech, module)?)?;
    module.add_function(wrap_pyfunction!(trainer::evaluate, module)?)?;
    module.add_function(wrap_pyfunction!(trainer::rank, module)?)?;
    module.add_function(wrap_pyfunction!(trainer::ranks, module)?)?;
    module.add_function(wrap_pyfunction!(trainer::start, module)?)?;
    // It has no file, so only this entry lets `import` find it.
    native.py().import("sys")?.getattr("modules")?.set_item(NAME, module)
}
