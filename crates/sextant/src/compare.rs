//! Finding where the answers of a model part.

use std::fmt;

use sextant_runtime::compare::{Against, Comparison, Request};

use crate::{Device, Instance, Result, Tensor};

/// What [`Instance::compare`] holds a run against, and how closely.
///
/// Two values agree if they differ by at most `atol + rtol * largest`, where `largest` is the largest finite magnitude
/// in the other side's tensor.
#[derive(Clone, Default)]
pub struct CompareOptions(Request, Option<f64>);

impl CompareOptions {
    /// Against the reference, with the [`Precision::rtol`](crate::Precision::rtol) of the device and an `atol` of 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Against the same model on this device.
    #[must_use]
    pub fn against_device(mut self, device: &Device) -> Self {
        self.0.against = Against::Device(device.0.clone());
        self
    }

    /// Against any of the model's tensors, by name, as another framework computed them. As in Caffe, a name stands for
    /// the value after every layer that works on it in place.
    #[must_use]
    pub fn against_tensors(mut self, tensors: impl IntoIterator<Item = (impl Into<String>, Tensor)>) -> Self {
        self.0.against = Against::Tensors(tensors.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect());
        self
    }

    /// The tolerance, as a share of each tensor's largest magnitude.
    #[must_use]
    pub fn rtol(mut self, rtol: f64) -> Self {
        self.1 = Some(rtol);
        self
    }

    /// Added to the tolerance, in each tensor's own units.
    #[must_use]
    pub fn atol(mut self, atol: f64) -> Self {
        self.0.tolerance.absolute = atol;
        self
    }

    /// Whether to time the device's steps too.
    #[must_use]
    pub fn profile(mut self, profile: bool) -> Self {
        self.0.profile = profile;
        self
    }

    /// Whether to fill [`Comparison::saved_step`].
    #[must_use]
    pub fn save_step(mut self, save_step: bool) -> Self {
        self.0.save_step = save_step;
        self
    }
}

impl fmt::Debug for CompareOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let against = match &self.0.against {
            Against::Reference => "reference",
            Against::Device(target) => target.id(),
            Against::Tensors(_) => "tensors",
        };
        write!(f, "CompareOptions(against {against}, {:?})", self.0.tolerance)
    }
}

impl Instance {
    /// Runs the model as [`Self::run`] does, and compares it layer by layer with the reference, another device or given
    /// tensors. A difference is a finding and not an error.
    ///
    /// ```
    /// use sextant::{CompareOptions, Device, Model, Tensor};
    ///
    /// let mut model = Model::load("lenet")?;
    /// model.randomize_weights(1)?;
    /// let digit = Tensor::new(&[1, 1, 28, 28], vec![0.5f32; 28 * 28])?;
    /// let comparison = model.on(&Device::open("cpu")?).compare(&[("image", digit)], &CompareOptions::new())?;
    /// assert!(comparison.first_difference().is_none());
    /// # Ok::<(), sextant::Error>(())
    /// ```
    pub fn compare(&self, inputs: &[(&str, Tensor)], options: &CompareOptions) -> Result<Comparison> {
        self.compare_with_progress(inputs, options, |_| ())
    }

    /// As [`Self::compare`], telling `progress` the share of the work that is done, from 0 to 1.
    pub fn compare_with_progress(
        &self,
        inputs: &[(&str, Tensor)],
        options: &CompareOptions,
        mut progress: impl FnMut(f64),
    ) -> Result<Comparison> {
        let mut request = options.0.clone();
        request.tolerance.relative = options.1.unwrap_or(self.device().precision().rtol());
        self.runtime.compare(&self.given(inputs)?, &request, &mut progress)
    }
}
