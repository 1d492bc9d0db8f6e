//! Results as the plain classes of `_records.py`.

use pyo3::prelude::*;

/// An object of the class of this name, from a tuple of its fields in their order.
pub fn record<'py>(py: Python<'py>, class: &str, fields: impl IntoPyObject<'py>) -> PyResult<Bound<'py, PyAny>> {
    py.import("sextant._records")?.call_method1("made", (class, fields))
}

/// A [`record`] for each item.
pub fn records<'py, T, F: IntoPyObject<'py>>(
    py: Python<'py>,
    class: &str,
    items: impl IntoIterator<Item = T>,
    fields: impl Fn(T) -> F,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    items.into_iter().map(|item| record(py, class, fields(item))).collect()
}
