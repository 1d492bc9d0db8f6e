//! A network with its weights, and the device that it runs on.

use pyo3::prelude::*;

/// A network with its weights.
#[pyclass(module = "sextant", frozen)]
pub struct Model {
    model: sextant::Model,
    device: Option<sextant::Device>,
}

impl Model {
    /// With no device, the default one is opened at the first run.
    pub fn new(model: sextant::Model, device: Option<sextant::Device>) -> Self {
        Self { model, device }
    }

    /// As it is now.
    pub fn inner(&self) -> sextant::Model {
        self.model.clone()
    }

    /// The device that it was put on, if any.
    pub fn placed(&self) -> Option<sextant::Device> {
        self.device.clone()
    }
}
