//! A network with its weights, and the device that it runs on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use sextant::{Instance, Tensor, internal};

use crate::ctc::Alphabet;
use crate::device::{Device, chosen};
use crate::errors::{OrRaise, invalid};
use crate::feed::{self, Feed};
use crate::images::{self, Preprocessing};
use crate::records::{record, records};
use crate::waiting::{Job, Pace, abandonably, briefly, interruptibly};
use crate::{arrays, checks};

/// A network with its weights, on a device. `sextant.load` and `Builder.build` make one.
///
/// Any number of threads may run it at once, with one copy of the weights. The first run with each set of input shapes,
/// and the first after a change, plans, builds and checks kernels, and is slower than the rest.
#[pyclass(module = "sextant", frozen, weakref)]
pub struct Model(Mutex<State>);

/// It is locked only by a thread that keeps the interpreter to itself meanwhile, so no `fork` finds it locked.
struct State {
    model: sextant::Model,
    device: Option<sextant::Device>,
    /// Until the next change.
    running: Option<Arc<Running>>,
}

struct Running {
    instance: Instance,
    pace: Pace,
    process: u32,
}

impl Model {
    /// With no device, the default one is opened at the first run.
    pub fn new(model: sextant::Model, device: Option<sextant::Device>) -> Self {
        Self(Mutex::new(State { model, device, running: None }))
    }

    /// As it is now.
    pub fn inner(&self) -> sextant::Model {
        self.state().model.clone()
    }

    /// The device that it was put on, if any.
    pub fn placed(&self) -> Option<sextant::Device> {
        self.state().device.clone()
    }

    /// Makes a quick change. Runs that are under way end with the model as it was.
    pub fn change(&self, change: impl FnOnce(&mut sextant::Model) -> sextant::Result<()>) -> PyResult<()> {
        let mut state = self.state();
        change(&mut state.model).map(|()| state.running = None).or_raise()
    }

    /// Makes a long change on a copy, so that an interruption leaves the model as it was.
    fn replace(
        &self,
        py: Python<'_>,
        change: impl FnOnce(&mut sextant::Model) -> sextant::Result<()> + Send + 'static,
    ) -> PyResult<()> {
        let mut copy = self.inner();
        let changed = interruptibly(py, None, move || change(&mut copy).map(|()| copy))?;
        self.change(|model| changed.map(|changed| *model = changed))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn running(&self, py: Python<'_>) -> PyResult<Arc<Running>> {
        // A run that was under way at a `fork` never ends in the child, and keeps its locks there.
        let is_stuck = |it: &mut Arc<Running>| Arc::strong_count(it) > 1 && it.process != std::process::id();
        self.state().running.take_if(is_stuck);
        if let Some(running) = self.state().running.clone() {
            return Ok(running);
        }
        let opened = self.placed().map_or_else(|| chosen(py, None), Ok)?;
        let State { model, device, running } = &mut *self.state();
        let device = device.get_or_insert(opened);
        let start = || Running { instance: model.on(device), pace: Pace::default(), process: std::process::id() };
        Ok(running.get_or_insert_with(|| start().into()).clone())
    }

    fn compute<T: Send + 'static>(
        &self,
        py: Python<'_>,
        job: Job,
        work: impl FnOnce(&Instance) -> sextant::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let running = self.running(py)?;
        let shared = running.clone();
        running.pace.run(py, job, move || work(&shared.instance))?.or_raise()
    }

    fn look<T: Send + 'static>(
        &self,
        image: &Bound<'_, PyAny>,
        work: impl FnOnce(&Instance, &sextant::Image) -> sextant::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (py, image) = (image.py(), images::image(image)?);
        self.compute(py, Job::of((image.width(), image.height())), move |instance| work(instance, &image))
    }
}

#[pymethods]
impl Model {
    /// Computes the model's outputs, or else the named `tensors`, inner ones too, as a dict of arrays by name.
    ///
    /// `inputs` maps names to arrays of any strides; a model whose outputs need one input also takes its array alone.
    /// The inputs set the shapes, and are converted to the model's types.
    #[pyo3(signature = (inputs, tensors=None))]
    fn run<'py>(&self, inputs: &Bound<'py, PyAny>, tensors: Option<feed::Names>) -> PyResult<Bound<'py, PyDict>> {
        let (py, model) = (inputs.py(), self.inner());
        let (feed, names) = (Feed::new(&model, inputs)?, tensors.map(|names| names.0));
        let found = self.compute(py, Job::of((&feed, &names)), move |instance| {
            let names = names.unwrap_or_else(|| instance.model().outputs().map(str::to_owned).collect());
            let mut found = instance.run_for(&feed.entries(), &Vec::from_iter(names.iter().map(String::as_str)))?;
            Ok(Vec::from_iter(names.iter().filter_map(|name| found.remove_entry(name))))
        })?;
        let outputs = PyDict::new(py);
        for (name, tensor) in found {
            outputs.set_item(name, arrays::array(py, tensor)?)?;
        }
        Ok(outputs)
    }

    /// The `top` likeliest classes of a picture, best first. Scores pass through a softmax unless the model ends in one.
    ///
    /// `image` is a path, a file's bytes, an image of Pillow's, or a uint8 array of height x width, with or without a
    /// last axis of RGB or RGBA.
    #[pyo3(signature = (image, top=5))]
    fn classify<'py>(
        &self,
        image: &Bound<'py, PyAny>,
        #[pyo3(from_py_with = arrays::count)] top: usize,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let found = self.look(image, move |instance, image| instance.classify(image, top))?;
        records(image.py(), "Prediction", found, |one| (one.class, one.label, one.probability))
    }

    /// What an SSD-style model finds in a picture with a score of at least `threshold`, best first.
    ///
    /// `image` is as for `classify`. `draw` is a .png or .jpg file to write the picture to, with the boxes.
    #[pyo3(signature = (image, threshold=0.5, *, draw=None))]
    fn detect<'py>(
        &self,
        image: &Bound<'py, PyAny>,
        threshold: f32,
        draw: Option<PathBuf>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        if !(0.0..=1.0).contains(&threshold) {
            return Err(invalid(format!("the threshold must be from 0 to 1, but is {threshold}")));
        }
        let found = self.look(image, move |instance, image| {
            let found = instance.detect(image, threshold)?;
            draw.map_or(Ok(()), |path| instance.draw(image, &found)?.save(path)).map(|()| found)
        })?;
        let fields =
            |one: sextant::Detection| (one.class, one.label, one.score, (one.left, one.top, one.right, one.bottom));
        records(image.py(), "Detection", found, fields)
    }

    /// A picture as this model's input, by its `preprocessing`: 1 x channels x height x width.
    fn prepare<'py>(&self, image: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, model, image) = (image.py(), self.inner(), images::image(image)?);
        arrays::array(py, briefly(py, || model.prepare(&image))?.or_raise()?)
    }

    /// The text in a picture of one line, by greedy decoding with the model's `alphabet`.
    fn read_line(&self, image: &Bound<'_, PyAny>) -> PyResult<String> {
        self.look(image, Instance::read_line)
    }

    /// A picture of a line as one sample of this model: channels x height x width, in the picture's proportions.
    fn prepare_line<'py>(&self, image: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, model, image) = (image.py(), self.inner(), images::image(image)?);
        arrays::array(py, briefly(py, || model.prepare_line(&image))?.or_raise()?)
    }

    /// For each sample, the frames x classes that the model's CTC loss would be given, which `sextant.ctc` decodes. A
    /// sample has no batch axis, and its frames lie along its last.
    fn sequence_logits<'py>(&self, samples: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let py = samples.py();
        let samples = samples.try_iter()?.map(|sample| arrays::tensor(&sample?)).collect::<PyResult<Vec<_>>>()?;
        let job = Job::of(Vec::from_iter(samples.iter().map(Tensor::shape)));
        let logits = self.compute(py, job, move |instance| instance.sequence_logits(&samples))?;
        logits.into_iter().map(|one| arrays::array(py, one)).collect()
    }

    /// Runs the model as `run` does, and finds the first tensor where its answers part from another side's.
    ///
    /// That is the reference, or `against`: a device, or a mapping with any of the model's tensors, such as an .npz
    /// file. Two values agree within `atol` + `rtol` * the tensor's largest magnitude; `rtol` is 1e-4 at f32. A
    /// difference is a finding and not an error.
    #[pyo3(signature = (inputs, against=None, *, rtol=None, atol=0.0))]
    fn compare<'py>(
        &self,
        inputs: &Bound<'py, PyAny>,
        against: Option<&Bound<'py, PyAny>>,
        rtol: Option<f64>,
        atol: f64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, feed) = (inputs.py(), Feed::new(&self.inner(), inputs)?);
        let options = rtol.into_iter().fold(checks::options(against)?.atol(atol), sextant::CompareOptions::rtol);
        let running = self.running(py)?;
        let found = abandonably(py, move |caller| {
            running.instance.compare_with_progress(&feed.entries(), &options, |_| caller.end_if_gone())
        })?;
        checks::comparison(py, &found.or_raise()?)
    }

    /// Times each step's kernels at the shapes that the model states, for up to `budget` seconds, and keeps the fastest
    /// that is right. This model uses them from now on, and so do devices that are opened later.
    ///
    /// `output` is a folder that like devices can be given as SEXTANT_CACHE_DIR, to start with nothing to compile.
    #[pyo3(signature = (*, budget=60.0, output=None))]
    fn tune<'py>(&self, py: Python<'py>, budget: f64, output: Option<PathBuf>) -> PyResult<Bound<'py, PyAny>> {
        let (tuning, reopened) = checks::tune(py, self.inner(), &self.device(py)?.0, budget, output)?;
        let mut state = self.state();
        (state.device, state.running) = (Some(reopened), None);
        drop(state);
        record(py, "Tuning", (tuning.before_ms(), tuning.after_ms()))
    }

    /// Another model with the same weights, on this `Device` or the one of this name. A change to either leaves the
    /// other as it is.
    fn on(&self, device: &Bound<'_, PyAny>) -> PyResult<Self> {
        let device = chosen(device.py(), Some(device))?;
        Ok(Self::new(self.inner(), Some(device)))
    }

    /// What it runs on. With "auto", that changes if a run finds that the device cannot run this model.
    #[getter]
    fn device(&self, py: Python<'_>) -> PyResult<Device> {
        Ok(Device(self.running(py)?.instance.device().clone()))
    }

    /// The network's name, or its file's where it states none.
    #[getter]
    fn name(&self) -> String {
        self.inner().name().to_owned()
    }

    /// The names of the inputs.
    #[getter]
    fn inputs(&self) -> Vec<String> {
        self.inner().inputs().map(str::to_owned).collect()
    }

    /// The names of the tensors that `run` gives.
    #[getter]
    fn outputs(&self) -> Vec<String> {
        self.inner().outputs().map(str::to_owned).collect()
    }

    /// The names of the layers, in the order that they run.
    #[getter]
    fn layers(&self) -> Vec<String> {
        self.inner().layers().map(str::to_owned).collect()
    }

    /// A copy of the metadata of the ONNX file that the model came from, such as an alphabet.
    #[getter]
    fn metadata(&self) -> BTreeMap<String, String> {
        sextant_formats::onnx::all_metadata(internal::graph(&self.inner()))
    }

    /// The shape that the model states for an input, or None if it states none. A run may use another.
    fn input_shape<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let model = self.inner();
        if !model.inputs().any(|input| input == name) {
            return Err(invalid(format!("the model has no input `{name}`; it takes {}", feed::inputs_text(&model))));
        }
        model.input_shape(name).map(|shape| PyTuple::new(py, shape)).transpose()
    }

    /// States an input's shape. It sizes random weights, tuning, and images whose preprocessing gives no size.
    fn set_input_shape(&self, name: &str, shape: &Bound<'_, PyAny>) -> PyResult<()> {
        let shape = arrays::counts(shape, "extents")?;
        self.change(|model| model.set_input_shape(name, &shape))
    }

    /// The names of the classes, from class 0 on. Assign a whole list to change them.
    #[getter]
    fn labels(&self) -> Vec<String> {
        self.inner().labels().to_vec()
    }

    #[setter]
    fn set_labels(&self, labels: Vec<String>) -> PyResult<()> {
        self.change(|model| {
            model.set_labels(labels);
            Ok(())
        })
    }

    /// Names the classes from a text file with one name on each line, such as synset_words.txt.
    fn load_labels(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.replace(py, |model| model.load_labels(path))
    }

    /// The labels as a `ctc.Alphabet`, if one is empty, for the blank, and the others are single characters. Assigning
    /// one sets the labels.
    #[getter]
    fn alphabet(&self) -> Option<Alphabet> {
        self.inner().alphabet().map(Alphabet)
    }

    #[setter]
    fn set_alphabet(&self, alphabet: &Alphabet) -> PyResult<()> {
        self.change(|model| {
            model.set_alphabet(&alphabet.0);
            Ok(())
        })
    }

    /// How the model's images are prepared, if it knows. It may be assigned, and is saved with the model.
    #[getter]
    fn preprocessing(&self) -> Option<Preprocessing> {
        self.inner().preprocessing().map(Preprocessing)
    }

    #[setter]
    fn set_preprocessing(&self, preprocessing: &Preprocessing) -> PyResult<()> {
        self.change(|model| {
            model.set_preprocessing(preprocessing.0.clone());
            Ok(())
        })
    }

    /// Replaces the weights by those in a .caffemodel, matched by layer name, or in a .sextant or .safetensors file,
    /// where they are called LAYER.weight, LAYER.bias and so on, as in PyTorch.
    fn load_weights(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.replace(py, |model| model.load_weights(path))
    }

    /// Replaces the weights by random ones that keep the variance from layer to layer, the same for the same seed. They
    /// fit the inputs' stated shapes.
    #[pyo3(signature = (seed=0))]
    fn randomize_weights(&self, py: Python<'_>, seed: u64) -> PyResult<()> {
        self.replace(py, move |model| model.randomize_weights(seed))
    }

    /// Has training leave a layer as it is. A name that is no layer's stands for the group of those that start with it,
    /// as "layer1" does for "layer1.0.conv1".
    fn freeze(&self, name: &str) -> PyResult<()> {
        self.change(|model| model.freeze(name))
    }

    /// Undoes `freeze` for a layer or a group.
    fn unfreeze(&self, name: &str) -> PyResult<()> {
        self.change(|model| model.unfreeze(name))
    }

    /// Sets how one weight ("conv1.bias") learns, or those of a layer or a group. What is not given stays as it was.
    ///
    /// `rate_factor` and `decay_factor` multiply the solver's learning rate and weight decay. `max_norm` limits the length
    /// of each output's weights. `filler` draws a weight that the model does not have when training starts.
    #[pyo3(signature = (name, **settings))]
    #[pyo3(text_signature = "($self, name, *, rate_factor=None, decay_factor=None, max_norm=None, filler=None)")]
    fn set_learning(&self, name: &str, settings: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        let learning = crate::learning::learning(settings)?;
        self.change(|model| model.set_learning(name, learning))
    }

    /// Saves the model, by the extension of `path`: all of it as .sextant, what its outputs need as .onnx, or its
    /// weights as .safetensors or .caffemodel. The file is replaced whole or not at all.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let model = self.inner();
        // Waiting for the end leaves no half-written file behind an interpreter that exits.
        interruptibly(py, Some(&false.into()), move || model.save(path))?.or_raise()
    }

    fn __copy__(&self) -> Self {
        Self::new(self.inner(), self.placed())
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.__copy__()
    }

    fn __repr__(&self) -> String {
        let place = self.placed().map(|device| format!(" on {}", device.id())).unwrap_or_default();
        format!("<sextant.Model {}{place}: {} -> {}>", self.name(), self.inputs().join(", "), self.outputs().join(", "))
    }
}
