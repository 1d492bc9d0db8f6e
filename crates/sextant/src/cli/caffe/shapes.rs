//! The shapes at which `caffe time` runs a net whose data layers do not state them.

use sextant_data::{Dataset, Kind, Options};
use sextant_formats::caffe::{self, DataLayer, DataSource, NamedPath, Net};
use sextant_graph::{Error, Result, lower, shape};

use crate::cli::terminal;
use crate::cli::values::Shape;

/// Data sets that Caffe's nets are known by, with the shape of a sample.
const KNOWN: [(&str, [usize; 3]); 4] =
    [("mnist", [1, 28, 28]), ("lenet", [1, 28, 28]), ("cifar", [3, 32, 32]), ("svhn", [3, 32, 32])];
const USUAL: [usize; 3] = [3, 224, 224];

fn source(layer: &DataLayer) -> Option<&NamedPath> {
    match &layer.source {
        DataSource::Database { path, .. } | DataSource::Images { list: path, .. } | DataSource::Hdf5 { list: path } => {
            Some(path)
        }
        _ => None,
    }
}

/// The shape of one sample of each top, before any crop.
fn from_data(layer: &DataLayer, tops: &[&str]) -> Option<Vec<Vec<usize>>> {
    let data = Dataset::open(&source(layer)?.find().ok()?, &Options::default()).ok()?;
    // A database gives its fields in order, whatever the tops are called.
    let data = if data.kind() == Kind::Lmdb { data } else { data.select(tops).ok()? };
    Some(data.fields().iter().map(|field| field.shape.clone()).collect())
}

fn assumed(layer: &DataLayer, net: &str) -> Vec<usize> {
    let mean = layer.transform.mean_file.as_ref().and_then(|file| caffe::read_mean(&file.find().ok()?).ok());
    let clues = format!("{net} {}", source(layer).map(|path| path.written.display().to_string()).unwrap_or_default());
    let known = KNOWN.into_iter().find(|(name, _)| clues.to_lowercase().contains(name));
    mean.map_or(known.map_or(USUAL, |(_, sample)| sample).to_vec(), |mean| mean.shape().to_vec())
}

/// Gives each input a shape: that of `--shape`, else the definition's, else the data's, else a likely one.
pub fn settle(Net { model, data, .. }: &mut Net, given: &[Shape]) -> Result<()> {
    let mut stated: Vec<_> = model.inputs.iter().map(|input| input.shape.clone()).collect();
    let names: Vec<&str> = model.inputs.iter().map(|input| model.tensor_name(input.tensor)).collect();
    let mut batch = None;
    for Shape { input, extents } in given {
        let name = input.as_deref().or(names.first().copied()).unwrap_or_default();
        let unknown = || Error::invalid(format!("the net has no input `{name}`; it takes {}", names.join(", ")));
        stated[names.iter().position(|other| *other == name).ok_or_else(unknown)?] = Some(extents.clone());
        batch = batch.or(extents.first().copied());
    }
    let mut is_guess = false;
    for layer in data.iter().filter(|layer| layer.batch_size.is_some()) {
        let tops: Vec<usize> = (0..names.len()).filter(|&at| layer.tops.contains(&model.inputs[at].tensor)).collect();
        let needs_data = tops.iter().any(|&at| stated[at].is_none());
        let samples = needs_data.then(|| from_data(layer, &tops.iter().map(|&at| names[at]).collect::<Vec<_>>()));
        let (samples, batch) = (samples.flatten(), batch.or(layer.batch_size).unwrap_or(1));
        for (top, &at) in tops.iter().enumerate() {
            let found = stated[at].as_ref().and_then(|shape| shape.get(1..)).map(<[usize]>::to_vec);
            let sample = found.or_else(|| samples.as_ref()?.get(top).cloned()).unwrap_or_else(|| {
                let sample = if top == 0 { assumed(layer, &model.name) } else { Vec::new() };
                if top == 0 {
                    let (name, text) = (&layer.name, shape::text(&sample));
                    terminal::warning(&format!(
                        "the data of layer `{name}` cannot be read, so its samples are taken to be {text}; \
                         `--shape {}={batch}x{text}` sets them",
                        names[at]
                    ));
                    is_guess = true;
                }
                sample
            });
            stated[at] = Some([&[batch], &sample[..]].concat());
        }
    }
    model.inputs.iter_mut().zip(stated).for_each(|(input, shape)| input.shape = shape);
    if is_guess {
        let help = "give each input's shape, such as --shape data=64x3x32x32 --shape label=64";
        lower(model, &model.whole(), &model.default_shapes()?).map_err(|error| error.with_help(help))?;
    }
    Ok(())
}
