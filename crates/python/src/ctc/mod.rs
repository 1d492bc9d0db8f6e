//! The CTC loss and its decoding, which `ctc.py` and `_loss.py` offer.

mod alphabet;
mod beam;
mod loss;
mod paths;

pub use alphabet::Alphabet;
pub use beam::Beam;
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Alphabet>()?;
    module.add_class::<Beam>()?;
    module.add_class::<beam::Language>()?;
    module.add_class::<beam::LanguageModel>()?;
    module.add_class::<loss::Loss>()?;
    module.add_class::<paths::Alignment>()?;
    module.add_function(wrap_pyfunction!(alphabet::error_rates, module)?)?;
    module.add_function(wrap_pyfunction!(beam::beam_search, module)?)?;
    module.add_function(wrap_pyfunction!(paths::align, module)?)?;
    module.add_function(wrap_pyfunction!(paths::greedy, module)?)
}
