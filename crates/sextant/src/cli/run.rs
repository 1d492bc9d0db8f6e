//! `sextant run`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};
use sextant::{Instance, internal};
use sextant_formats::npy;
use sextant_graph::{Error, Result, Tensor, shape};

use crate::cli::feed::{Sources, read_image};
use crate::cli::options::{Globals, ImageOptions, ModelOptions};
use crate::cli::photos::report_bad;
use crate::cli::progress::{Progress, Unit};
use crate::cli::{arrays, terminal};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    model: ModelOptions,
    /// A .npy array, a .npz of arrays named as the inputs, an image or a folder of images; may be repeated
    #[arg(long = "input", value_name = "[NAME=]FILE")]
    inputs: Vec<PathBuf>,
    /// A tensor to save instead of the outputs; may be repeated
    #[arg(long = "tensor", value_name = "NAME")]
    tensors: Vec<String>,
    /// The .npz file to write
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    preprocessing: ImageOptions,
}

impl Run {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        if self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
            let error =
                Error::invalid("the output holds tensors by name, which a .npy file cannot").in_file(&self.output);
            return Err(error.with_help(format!("write --output {}", self.output.with_extension("npz").display())));
        }
        let mut model = self.model.load_stored()?;
        if let Some(error) = self.tensors.iter().find_map(|name| internal::graph(&model).find_tensor(name).err()) {
            let nearest = error.help().map_or(String::new(), |help| format!("{help}; "));
            return Err(
                Error::invalid(error.message()).with_help(nearest + "`sextant inspect MODEL --json` lists them")
            );
        }
        let sources = Sources { files: &self.inputs, model: &self.model, preprocessing: &self.preprocessing };
        let feed = sources.feed(&mut model, globals)?;
        let device = globals.open_device()?;

        let (mut instance, mut results) = (None, BTreeMap::<String, Vec<Tensor>>::new());
        let mut run_once = |image: Option<(&str, Tensor)>| -> Result<()> {
            let fixed = feed.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.clone()));
            let inputs: Vec<_> = fixed.chain(image).collect();
            let instance: &Instance = match &mut instance {
                Some(instance) => instance,
                none => none.insert(sources.with_weights(&model, &inputs, globals)?.on(&device)),
            };
            let wanted: Vec<&str> = self.tensors.iter().map(String::as_str).collect();
            let outputs = if wanted.is_empty() { instance.run(&inputs) } else { instance.run_for(&inputs, &wanted) }?;
            outputs.into_iter().for_each(|(name, tensor)| results.entry(name).or_default().push(tensor));
            Ok(())
        };
        let mut files = Vec::new();
        match &feed.folder {
            None => run_once(None)?,
            Some((name, folder, preparation)) => {
                let images = sextant_data::list_images(folder);
                let mut progress = Progress::new(Unit::Items("images"), Some(images.len() as u64));
                for (done, file) in (1..).zip(images) {
                    match file.and_then(|path| Ok((read_image(&path, preparation)?, path))) {
                        Ok((tensor, path)) => {
                            run_once(Some((name, tensor)))?;
                            files.push(json!({ "file": path.to_string_lossy() }));
                        }
                        Err(error) => files.push(report_bad(error, None)),
                    }
                    progress.advance_to(done);
                }
                if results.is_empty() {
                    return Err(Error::invalid("no image could be read, so nothing is written").in_file(folder));
                }
            }
        }
        let joined = results.into_iter().map(|(name, parts)| Ok((name.clone(), arrays::join(&name, &parts)?)));
        let tensors = joined.collect::<Result<Vec<_>>>()?;
        npy::write_archive(&self.output, &tensors)?;
        self.report(&tensors, files, globals);
        Ok(())
    }

    fn report(&self, tensors: &[(String, Tensor)], files: Vec<Value>, globals: &Globals) {
        if globals.json {
            let entry = |(name, tensor): &(String, Tensor)| json!({ "name": name, "shape": tensor.shape() });
            let tensors: Vec<_> = tensors.iter().map(entry).collect();
            return terminal::json(
                &json!({ "output": self.output.to_string_lossy(), "tensors": tensors, "files": files }),
            );
        }
        let read = files.iter().filter(|entry| entry.get("error").is_none()).filter_map(|entry| entry["file"].as_str());
        read.enumerate().for_each(|(row, file)| terminal::result(format!("row {row}: {file}")));
        for (name, tensor) in tensors {
            terminal::result(format!("{name}: {} {}", shape::text(tensor.shape()), tensor.dtype()));
        }
    }
}
