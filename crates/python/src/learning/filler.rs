//! How weights start and learn.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sextant::{Fan, Filler, Learning};

use super::arguments::{Arguments, arguments, choice, with};
use super::settings::made;

arguments! {
    Filler: "a Filler", |value| made(value);
    Fan: "'in', 'out' or 'average'",
        |value| choice(value, &[("in", Fan::In), ("out", Fan::Out), ("average", Fan::Average)]);
}

pub fn filler(given: &Arguments<'_>) -> PyResult<Filler> {
    Ok(match given.callee.as_str() {
        "Filler.constant" => Filler::constant(given.required("value")?),
        "Filler.uniform" => Filler::uniform(given.required("min")?, given.required("max")?),
        "Filler.gaussian" => Filler::gaussian(given.required("mean")?, given.required("std")?),
        "Filler.sparse" => Filler::sparse(given.required("std")?, given.required("kept")?),
        "Filler.positive_unitball" => Filler::positive_unitball(),
        "Filler.xavier" => Filler::xavier(given.required("fan")?),
        "Filler.msra" => Filler::msra(given.required("fan")?),
        "Filler.bilinear" => Filler::bilinear(),
        "Filler.orthogonal" => Filler::orthogonal(given.required("gain")?),
        _ => return Err(given.unknown()),
    })
}

/// The keyword arguments of `set_learning`.
pub fn learning(settings: Option<&Bound<'_, PyDict>>) -> PyResult<Learning> {
    let Some(settings) = settings else { return Ok(Learning::new()) };
    Arguments::read("set_learning", settings, |given| {
        Ok(with!(given, Learning::new(), rate_factor, decay_factor, max_norm, filler))
    })
}
