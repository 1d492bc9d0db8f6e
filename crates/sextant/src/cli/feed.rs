//! Reading what `--input` names.

use std::io::Read;
use std::path::{Path, PathBuf};

use sextant::{Model, internal};
use sextant_formats::npy;
use sextant_graph::{Error, ErrorKind, Input, Result, Tensor, lower};

use crate::cli::options::{Globals, ImageOptions, ModelOptions, Preparation};
use crate::cli::{arrays, terminal};

/// What the model is given.
#[derive(Default)]
pub struct Feed {
    /// The same in every run.
    pub tensors: Vec<(String, Tensor)>,
    /// An input that takes each image of a folder in turn.
    pub folder: Option<(String, PathBuf, Preparation)>,
}

impl Feed {
    fn has(&self, input: &str) -> bool {
        self.tensors.iter().any(|(name, _)| name == input)
            || self.folder.as_ref().is_some_and(|(name, ..)| name == input)
    }
}

/// The flags that say what the model is given.
pub struct Sources<'a> {
    pub files: &'a [PathBuf],
    pub model: &'a ModelOptions,
    pub preprocessing: &'a ImageOptions,
}

impl Sources<'_> {
    /// Random weights are drawn only now, because the inputs set their shapes.
    pub fn with_weights(&self, model: &Model, inputs: &[(&str, Tensor)], globals: &Globals) -> Result<Model> {
        let mut model = model.clone();
        if self.model.random_weights {
            inputs.iter().try_for_each(|(name, tensor)| model.set_input_shape(name, tensor.shape()))?;
            model.randomize_weights(globals.seed())?;
        }
        Ok(model)
    }

    pub fn feed(&self, model: &mut Model, globals: &Globals) -> Result<Feed> {
        let known = self.preprocessing.apply(model)? && !self.model.has_other_weights();
        let (graph, mut feed) = (internal::graph(model), Feed::default());
        if self.files.is_empty() {
            let inputs = arrays::random_inputs(graph, globals.seed())?;
            feed.tensors = inputs.into_iter().map(|(id, tensor)| (graph.tensor_name(id).to_owned(), tensor)).collect();
            if !feed.tensors.is_empty() {
                terminal::note(format!("no --input is given, so the inputs are random (seed {})", globals.seed()));
            }
        }
        // Files without a name take the inputs that the others leave.
        let mut given: Vec<_> = self.files.iter().map(|argument| split_name(argument, model)).collect();
        given.sort_by_key(|(name, _)| name.is_none());
        for (name, path) in given {
            let content = Content::of(path);
            if content == Content::Archive {
                feed.tensors.extend(from_archive(path, name, model)?);
                continue;
            }
            let input = find_input(graph, name, &feed).map_err(|error| error.in_file(path))?;
            let name = graph.tensor_name(input.tensor).to_owned();
            if content == Content::Array {
                feed.tensors.push((name, npy::read(path)?));
                continue;
            }
            let mut preparation = Preparation::new(model, input)?;
            if content == Content::Image {
                let image = sextant_data::Image::open(path)?;
                if self.keeps_size(graph, input, &image, &preparation) {
                    preparation.steps.resize = None;
                }
                preparation.announce(known, self.preprocessing);
                feed.tensors.push((name, prepare(&image, &preparation).map_err(|error| error.in_file(path))?));
            } else if feed.folder.is_none() {
                preparation.announce(known, self.preprocessing);
                feed.folder = Some((name, path.to_owned(), preparation));
            } else {
                return Err(Error::invalid("only one input may be a folder").in_file(path));
            }
        }
        Ok(feed)
    }

    /// A lone image sets the shape as an array does, unless a size was asked for or the model cannot take this one.
    fn keeps_size(
        &self,
        graph: &sextant_graph::Model,
        input: &Input,
        image: &sextant_data::Image,
        preparation: &Preparation,
    ) -> bool {
        let sized = graph.preprocessing.as_ref().is_some_and(|steps| steps.resize.is_some() || steps.crop.is_some());
        let size = image.size(preparation.steps.exif);
        let own = vec![1, preparation.channels, size.height, size.width];
        let shape = |other: &Input| if other.tensor == input.tensor { Some(own.clone()) } else { other.shape.clone() };
        let shapes: Option<Vec<_>> = graph.inputs.iter().map(shape).collect();
        !sized
            && self.model.shapes.is_empty()
            && shapes.is_some_and(|shapes| lower(graph, &graph.whole(), &shapes).is_ok())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Array,
    Archive,
    Image,
    Folder,
}

impl Content {
    fn of(path: &Path) -> Self {
        let mut head = Vec::new();
        // A pipe can be read only once, so it goes by its name. A file that cannot be read is reported by its reader.
        if path.is_file() {
            let _ = std::fs::File::open(path).and_then(|file| file.take(6).read_to_end(&mut head));
        }
        let name = path.to_string_lossy().to_lowercase();
        let is_named = |extension: &str| name.trim_end_matches(".gz").ends_with(extension);
        match head.as_slice() {
            _ if path.is_dir() => Self::Folder,
            b"\x93NUMPY" => Self::Array,
            [b'P', b'K', 3, 4, ..] => Self::Archive,
            _ if is_named(".npy") => Self::Array,
            _ if is_named(".npz") => Self::Archive,
            _ => Self::Image,
        }
    }
}

/// `NAME=FILE`, or a file whose path may itself hold an `=`.
fn split_name<'a>(argument: &'a Path, model: &Model) -> (Option<&'a str>, &'a Path) {
    match argument.to_str().and_then(|text| text.split_once('=')) {
        Some((name, path)) if model.inputs().any(|input| input == name) || !argument.exists() => {
            (Some(name), path.as_ref())
        }
        _ => (None, argument),
    }
}

/// The input of this name, else the first that has no value yet.
fn find_input<'a>(graph: &'a sextant_graph::Model, name: Option<&str>, feed: &Feed) -> Result<&'a Input> {
    let name_of = |input: &Input| graph.tensor_name(input.tensor);
    let fits = |input: &&Input| name.map_or_else(|| !feed.has(name_of(input)), |name| name == name_of(input));
    graph.inputs.iter().find(fits).ok_or_else(|| {
        let message =
            name.map_or("no input is left for this file".to_owned(), |name| format!("the model has no input `{name}`"));
        let names: Vec<_> = graph.inputs.iter().map(|input| format!("`{}`", name_of(input))).collect();
        Error::invalid(message)
            .with_help(format!("it takes {}; for several images, give their folder", names.join(", ")))
    })
}

/// The arrays that are named as inputs, or the archive's only array.
fn from_archive(path: &Path, name: Option<&str>, model: &Model) -> Result<Vec<(String, Tensor)>> {
    let mut arrays = npy::read_archive(path)?;
    let wanted: Vec<&str> = name.map_or_else(|| model.inputs().collect(), |name| vec![name]);
    if let ([(key, _)], [input]) = (arrays.as_mut_slice(), wanted.as_slice()) {
        (*input).clone_into(key);
    }
    let held = arrays.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(", ");
    arrays.retain(|(key, _)| wanted.contains(&key.as_str()));
    if arrays.is_empty() {
        let error = Error::new(ErrorKind::Invalid, format!("no array is named as an input ({})", wanted.join(", ")));
        return Err(error.in_file(path).with_help(format!("the file holds: {held}")));
    }
    Ok(arrays)
}

fn prepare(image: &sextant_data::Image, preparation: &Preparation) -> Result<Tensor> {
    Ok(sextant_data::prepare(image, &preparation.steps, preparation.channels)?.tensor)
}

pub fn read_image(path: &Path, preparation: &Preparation) -> Result<Tensor> {
    prepare(&sextant_data::Image::open(path)?, preparation).map_err(|error| error.in_file(path))
}
