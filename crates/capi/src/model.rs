//! Loading, describing and running a model.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr::null;
use std::sync::Once;

use sextant::{Instance, Model, Tensor};

use crate::arguments::{self, array, holds_null, required, texts};
use crate::device::sextant_device;
use crate::error::{Result, guard, sextant_status};
use crate::ownership::{Arena, give};
use crate::tensor::sextant_tensor;

/// A network and its weights, on a device. Threads that share it use one copy of the weights.
pub struct sextant_model(pub(crate) Instance, Once);

impl sextant_model {
    /// Steps that are only assumed give wrong answers with no error, so the first picture gets a warning.
    pub(crate) fn for_pictures(this: Option<&Self>) -> Result<&Instance> {
        let Self(instance, first) = required(this, "model")?;
        first.call_once(|| {
            if instance.model().preprocessing().is_none() {
                tracing::warn!(
                    "the model `{}` stores no preprocessing, so it is given RGB from 0 to 255; \
                     store its own with `sextant convert` and --mean, --scale and --std",
                    instance.model().name()
                );
            }
        });
        Ok(instance)
    }
}

/// An input of a model.
#[repr(C)]
pub struct sextant_input_info {
    /// As sextant_model_run() takes it.
    pub name: *const c_char,
    /// The length of `shape`, which is 0 if that is NULL.
    pub rank: usize,
    /// The extents that the model states, with 1 for a free batch. It is NULL if the model states none, or leaves
    /// another extent free. A run may use others.
    pub shape: *const usize,
}

/// An output of a model. Its shape and its type come with each run.
#[repr(C)]
pub struct sextant_output_info {
    /// As sextant_model_run() gives it.
    pub name: *const c_char,
}

/// What sextant_model_describe() gives.
#[repr(C)]
pub struct sextant_model_info {
    /// The network's name, or its file's where it states none.
    pub name: *const c_char,
    /// The id of its device. With "auto", that changes if a run finds that the device cannot run this model.
    pub device: *const c_char,
    /// The length of `inputs`.
    pub input_count: usize,
    /// What a run takes.
    pub inputs: *const *const sextant_input_info,
    /// The length of `outputs`.
    pub output_count: usize,
    /// What a run gives, in that order.
    pub outputs: *const *const sextant_output_info,
    /// The length of `labels`, which is 0 if the model has none.
    pub label_count: usize,
    /// The names of the classes, from class 0 on.
    pub labels: *const *const c_char,
}

/// The results of a run.
#[repr(C)]
pub struct sextant_outputs {
    /// The length of `names` and of `tensors`.
    pub count: usize,
    /// The name of each tensor.
    pub names: *const *const c_char,
    /// The tensors. They may be the inputs of another run.
    pub tensors: *const *const sextant_tensor,
}

/// Loads a .sextant, .onnx or Caffe .prototxt file, or a built-in network by its name, for a device.
///
/// `weights` is the path of a .caffemodel, .safetensors or .sextant file. With NULL they are the model's own, or the
/// .caffemodel beside a .prototxt; those of "resnet18" and "resnet50" are downloaded on first use. Weights stay in
/// their file until a run needs them, so do not overwrite it in place while the model is in use. Those that are
/// missing or do not fit are an error of the first run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_model_load(
    source: *const c_char,
    weights: *const c_char,
    device: Option<&sextant_device>,
    model: Option<&mut MaybeUninit<*mut sextant_model>>,
) -> sextant_status {
    give(model, "model", |_| {
        // SAFETY: each is null or text.
        let (source, weights) = unsafe { (arguments::path(source, "source")?, arguments::path(weights, "weights")?) };
        let (source, device) = (required(source, "source")?, required(device, "device")?);
        let mut model = if weights.is_some() { Model::load_without_weights(source) } else { Model::load(source) }?;
        weights.map(|weights| model.load_weights(weights)).transpose()?;
        Ok(sextant_model(model.on(&device.0), Once::new()))
    })
}

/// Names the classes from a text file with one name on each line. The next run is then as slow as a first one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_model_load_labels(
    model: Option<&mut sextant_model>,
    path: *const c_char,
) -> sextant_status {
    guard(|| {
        let instance = &mut required(model, "model")?.0;
        let mut labelled = instance.model().clone();
        // SAFETY: it is null or text.
        labelled.load_labels(required(unsafe { arguments::path(path, "path") }?, "path")?)?;
        *instance = labelled.on(instance.device());
        Ok(())
    })
}

/// Gives the model's inputs, outputs, labels and device as they are now.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_model_describe(
    model: Option<&sextant_model>,
    info: Option<&mut MaybeUninit<*mut sextant_model_info>>,
) -> sextant_status {
    give(info, "info", |arena| {
        let instance = &required(model, "model")?.0;
        let model = instance.model();
        let (inputs, outputs): (Vec<_>, Vec<_>) = (model.inputs().collect(), model.outputs().collect());
        Ok(sextant_model_info {
            name: arena.text(model.name()),
            device: arena.text(instance.device().id()),
            input_count: inputs.len(),
            inputs: arena.list(&inputs, |arena, name| {
                let stated = model.input_shape(name);
                let shape = stated.map_or(null(), |shape| arena.array(shape.iter().copied()));
                sextant_input_info { name: arena.text(name), rank: stated.map_or(0, <[_]>::len), shape }
            }),
            output_count: outputs.len(),
            outputs: arena.list(&outputs, |arena, name| sextant_output_info { name: arena.text(name) }),
            label_count: model.labels().len(),
            labels: arena.texts(model.labels().iter().map(String::as_str)),
        })
    })
}

/// Computes the model's outputs, in its own order, from `input_count` names and as many tensors.
///
/// The inputs set the shapes, and are converted to the model's types. The first run with each set of shapes plans,
/// builds and checks kernels, and is slower than the rest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_model_run(
    model: Option<&sextant_model>,
    input_names: *const *const c_char,
    inputs: *const Option<&sextant_tensor>,
    input_count: usize,
    outputs: Option<&mut MaybeUninit<*mut sextant_outputs>>,
) -> sextant_status {
    give(outputs, "outputs", |arena| {
        let instance = &required(model, "model")?.0;
        // SAFETY: each is null or an array of that count.
        let found = instance.run(&unsafe { named(input_names, inputs, input_count) }?)?;
        Ok(listed(arena, &instance.model().outputs().collect::<Vec<_>>(), |name| found[name].clone()))
    })
}

/// As sextant_model_run(), for the `count` tensors in `names` and in that order. They may be inner ones, and only what
/// they depend on is computed. As in Caffe, a name stands for the value after every layer that works on it in place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_model_run_for(
    model: Option<&sextant_model>,
    input_names: *const *const c_char,
    inputs: *const Option<&sextant_tensor>,
    input_count: usize,
    names: *const *const c_char,
    count: usize,
    outputs: Option<&mut MaybeUninit<*mut sextant_outputs>>,
) -> sextant_status {
    give(outputs, "outputs", |arena| {
        // SAFETY: each is null or an array of its count.
        let (inputs, names) = unsafe { (named(input_names, inputs, input_count)?, texts(names, count, "names")?) };
        let found = required(model, "model")?.0.run_for(&inputs, &names)?;
        Ok(listed(arena, &names, |name| found[name].clone()))
    })
}

/// # Safety
/// Each pointer must be null or lead to `count` elements, which are null or valid for `'a`.
unsafe fn named<'a>(
    names: *const *const c_char,
    tensors: *const Option<&sextant_tensor>,
    count: usize,
) -> Result<Vec<(&'a str, Tensor)>> {
    // SAFETY: as required.
    let (names, tensors) = unsafe { (texts(names, count, "input_names")?, array(tensors, count, "inputs")?) };
    let pair = |(name, tensor): (_, &Option<&sextant_tensor>)| Some((name, tensor.as_ref()?.0.clone()));
    names.into_iter().zip(tensors).map(pair).collect::<Option<_>>().ok_or_else(|| holds_null("inputs"))
}

fn listed(arena: &mut Arena, names: &[&str], find: impl Fn(&str) -> Tensor) -> sextant_outputs {
    let tensors = arena.list(names, |_, name| sextant_tensor(find(name)));
    sextant_outputs { count: names.len(), names: arena.texts(names.iter().copied()), tensors }
}
