//! Loading and saving a network and its weights.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use sextant_formats::{caffe, native, onnx, safetensors};
use sextant_graph::{Error, ErrorKind, Weight, shape};

use crate::networks::{self, Network};
use crate::{Device, Instance, Result};

/// A network and its weights, on no device yet. Clones are cheap, and a change to one leaves the others as they are.
#[derive(Clone)]
pub struct Model {
    pub(crate) graph: Arc<sextant_graph::Model>,
}

/// How far a download has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Download<'a> {
    /// The repository and the file.
    pub name: &'a str,
    /// The bytes so far. The first report of each file has 0.
    pub received: u64,
    /// The bytes in all, if the server says.
    pub total: Option<u64>,
}

impl Model {
    /// Loads a `.sextant` or `.onnx` file, a Caffe `.prototxt` with the `.caffemodel` beside it, or a [built-in](Self::built_in)
    /// network by its name. The weights of `resnet18` and `resnet50` are downloaded on first use.
    ///
    /// A model for which there are no weights loads, and it is an error to run it.
    pub fn load(source: impl AsRef<Path>) -> Result<Self> {
        Self::load_with_progress(source, |_| ())
    }

    /// As [`Self::load`], telling `progress` how any download is going.
    pub fn load_with_progress(source: impl AsRef<Path>, mut progress: impl FnMut(Download<'_>)) -> Result<Self> {
        let source = source.as_ref();
        if is_native(source) {
            return Ok(Self { graph: Arc::new(native::read(source)?.model) });
        }
        if is_onnx(source) {
            return Ok(Self { graph: Arc::new(onnx::read(source)?) });
        }
        let mut model = Self::load_without_weights(source)?;
        match networks::named(source) {
            Some(Network { repository: Some(repository), .. }) => model.fetch_weights(repository, &mut progress)?,
            Some(_) => {}
            None => caffe::weights_beside(source).map_or(Ok(()), |weights| model.load_weights(weights))?,
        }
        Ok(model)
    }

    /// Loads only the layers, for [`Self::load_weights`] or [`Self::randomize_weights`]. It never downloads.
    pub fn load_without_weights(source: impl AsRef<Path>) -> Result<Self> {
        let source = source.as_ref();
        if let Some(network) = networks::named(source) {
            return network.build();
        }
        if is_native(source) || is_onnx(source) {
            let graph = if is_native(source) { native::read(source)?.model } else { onnx::read(source)? };
            return Ok(Self {
                graph: Arc::new(sextant_graph::Model { weights: graph.stated_weights.clone(), ..graph }),
            });
        }
        if source.extension().is_none() && !source.is_file() {
            let message = format!("`{}` is neither a file nor a built-in network", source.display());
            let names = Self::built_in().collect::<Vec<_>>().join(", ");
            return Err(Error::new(ErrorKind::Io, message)
                .with_help(format!("give a .sextant, an .onnx or a .prototxt, or one of {names}")));
        }
        let mut graph = caffe::read_net(source)?;
        if graph.name.is_empty() {
            let file = Path::new(source.file_name().unwrap_or_default());
            let unpacked =
                if file.extension().is_some_and(|end| end == "gz") { &file.with_extension("") } else { file };
            graph.name = unpacked.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        }
        Ok(Self { graph: Arc::new(graph) })
    }

    /// The names of the built-in networks.
    pub fn built_in() -> impl Iterator<Item = &'static str> {
        networks::ALL.iter().map(|network| network.name)
    }

    /// Replaces the weights by those in a `.caffemodel`, matched by layer name, or in a `.sextant` or `.safetensors`
    /// file, where they are called `LAYER.weight`, `LAYER.bias` and so on, as in PyTorch. Those written in the
    /// `.prototxt` stay, unless the file has them too.
    pub fn load_weights(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        // The work is done on a copy, so that a failure changes nothing.
        let mut graph = (*self.graph).clone();
        graph.weights = graph.stated_weights.clone();
        if native::is_native(path) {
            graph.weights.extend(weights_by_layer(native::read(path)?.model));
            graph.unclaimed = unclaimed_layers(&graph);
        } else if is_safetensors(path) {
            graph.weights.extend(safetensors::read(path)?);
            graph.unclaimed = unclaimed_layers(&graph);
        } else {
            caffe::load_weights(&mut graph, path)?;
        }
        self.graph = Arc::new(graph);
        Ok(())
    }

    /// Saves the model, by the extension of `path`: a `.sextant` file holds all of it, with its preprocessing and
    /// labels, an `.onnx` file what its outputs need, and a `.safetensors` or `.caffemodel` file its weights. It is an error if a weight is missing.
    ///
    /// The file is replaced whole or not at all, and may be the one that the model was loaded from.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        sextant_formats::save(path.as_ref(), &self.graph)
    }

    /// Replaces the weights by random ones that keep the variance from layer to layer, the same for the same seed.
    /// They fit the inputs' present shapes, so call [`Self::set_input_shape`] first.
    pub fn randomize_weights(&mut self, seed: u64) -> Result<()> {
        let mut graph = (*self.graph).clone();
        graph.randomize_weights(seed)?;
        self.graph = Arc::new(graph);
        Ok(())
    }

    #[cfg(feature = "download")]
    fn fetch_weights(&mut self, repository: &str, progress: &mut dyn FnMut(Download<'_>)) -> Result<()> {
        let graph = self.graph_mut();
        graph.weights = crate::hub::weights(repository, progress)?;
        graph.labels = crate::hub::imagenet_labels(progress).unwrap_or_else(|error| {
            tracing::warn!("classes are shown by number: {}", error.message());
            Vec::new()
        });
        Ok(())
    }

    #[cfg(not(feature = "download"))]
    fn fetch_weights(&mut self, repository: &str, _: &mut dyn FnMut(Download<'_>)) -> Result<()> {
        let error = Error::new(ErrorKind::Unsupported, format!("this build cannot download `{repository}`"));
        Err(error.with_help("enable the `download` feature, or use `load_without_weights` and `load_weights`"))
    }

    /// The network's name, or its file's where it states none.
    pub fn name(&self) -> &str {
        &self.graph.name
    }

    /// The names of the inputs.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.graph.inputs.iter().map(|input| self.graph.tensor_name(input.tensor))
    }

    /// The names of the tensors that [`Instance::run`] gives.
    pub fn outputs(&self) -> impl Iterator<Item = &str> {
        self.graph.outputs.iter().map(|&output| self.graph.tensor_name(output))
    }

    /// The shape that the model states for an input, if it has that input and states one. A run may use another.
    pub fn input_shape(&self, name: &str) -> Option<&[usize]> {
        self.graph.inputs[self.input_index(name).ok()?].shape.as_deref()
    }

    /// States an input's shape. It sizes random weights, and images whose preprocessing gives no size.
    pub fn set_input_shape(&mut self, name: &str, shape: &[usize]) -> Result<()> {
        let index = self.input_index(name)?;
        shape::checked_len(shape).map_err(|error| error.prefixed(format_args!("input `{name}`: ")))?;
        self.graph_mut().set_shape(index, shape);
        Ok(())
    }

    /// The names of the classes, from class 0 on, or none.
    pub fn labels(&self) -> &[String] {
        &self.graph.labels
    }

    /// Names the classes, from class 0 on.
    pub fn set_labels(&mut self, labels: impl IntoIterator<Item = impl Into<String>>) {
        self.graph_mut().labels = labels.into_iter().map(Into::into).collect();
    }

    /// An entry of the metadata of the ONNX file that the model came from, such as an alphabet. Saving keeps these.
    /// Sextant's own entries are not among them: they are its [labels](Self::labels) and other settings.
    pub fn metadata(&self, key: &str) -> Option<String> {
        onnx::metadata(&self.graph, key)
    }

    /// Puts the model on a device. Kernels are built and weights are copied on the first run.
    pub fn on(&self, device: &Device) -> Instance {
        Instance::new(self.clone(), device.clone())
    }

    pub(crate) fn graph_mut(&mut self) -> &mut sextant_graph::Model {
        Arc::make_mut(&mut self.graph)
    }

    pub(crate) fn input_index(&self, name: &str) -> Result<usize> {
        self.inputs().position(|input| input == name).ok_or_else(|| {
            let names = self.inputs().map(|input| format!("`{input}`")).collect::<Vec<_>>().join(", ");
            Error::invalid(format!("the model has no input `{name}`")).with_help(format!("it takes {names}"))
        })
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Model({}: {} layers)", self.name(), self.graph.layers.len())
    }
}

/// Whether a model's source is read as a `.sextant` file. That reader says what any other safetensors file lacks.
fn is_native(source: &Path) -> bool {
    networks::named(source).is_none() && (native::is_native(source) || is_safetensors(source))
}

fn is_onnx(source: &Path) -> bool {
    networks::named(source).is_none() && onnx::is_onnx(source)
}

/// A model's weights, with a shared one also under the name that it would have in each of its layers.
fn weights_by_layer(mut graph: sextant_graph::Model) -> BTreeMap<String, Weight> {
    for layer in &graph.layers {
        for (role, name) in &layer.weight_names {
            if let Some(weight) = graph.weights.get(name).cloned() {
                graph.weights.entry(format!("{}.{role}", layer.name)).or_insert(weight);
            }
        }
    }
    graph.weights
}

/// By its name, or by its start: a 64-bit length, then JSON.
fn is_safetensors(path: &Path) -> bool {
    let mut head = [0; 9];
    path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains(".safetensors"))
        || path.is_file()
            && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok()
            && head.ends_with(b"\0\0\0\0{")
}

/// The layers that weights called `LAYER.ROLE` are for, and that the model does not have.
fn unclaimed_layers(graph: &sextant_graph::Model) -> Vec<String> {
    let present: HashSet<&str> = graph.layers.iter().map(|layer| layer.name.as_str()).collect();
    let owners = graph.weights.keys().map(|key| key.rsplit_once('.').map_or(key.as_str(), |(layer, _)| layer));
    owners.filter(|layer| !present.contains(layer)).map(str::to_owned).collect()
}
