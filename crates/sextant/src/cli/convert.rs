//! `sextant convert`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use sextant_formats::Format;
use sextant_formats::caffe::{Phase, read_net_for};
use sextant_graph::{Model, Result};

use crate::cli::options::{Globals, ImageOptions, ModelOptions, Preparation};
use crate::cli::terminal;

#[derive(Args)]
pub struct Convert {
    #[command(flatten)]
    model: ModelOptions,
    /// A .sextant or .onnx file for the whole model, or a .safetensors or .caffemodel file for its weights
    output: PathBuf,
    /// The names of the classes, one on each line
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    #[command(flatten)]
    preprocessing: ImageOptions,
}

impl Convert {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        let format = Format::of(&self.output)?;
        let mut model = self.model.load(globals)?;
        if let Some(labels) = &self.labels {
            model.load_labels(labels)?;
        }
        // With no flag, a model that does not know its preprocessing must not be saved as if it did.
        if self.preprocessing.is_given() {
            self.preprocessing.apply(&mut model)?;
            Preparation::new(&model, sextant::internal::graph(&model).image_input()?)?;
        }
        model.save(&self.output)?;

        let lost = [("preprocessing", model.preprocessing().is_some()), ("labels", !model.labels().is_empty())];
        let lost: Vec<&str> = lost.into_iter().filter_map(|(part, is_there)| is_there.then_some(part)).collect();
        let is_whole = matches!(format, Format::Sextant | Format::Onnx);
        if !is_whole && !lost.is_empty() {
            let lost = lost.join(" and ");
            terminal::warning(&format!("this format holds only weights; a .sextant file would keep the {lost} too"));
        }
        if is_whole && model.preprocessing().is_none() {
            warn_of_lost_transform(sextant::internal::graph(&model));
        }
        match globals.json {
            true => terminal::json(&json!({ "output": self.output.to_string_lossy() })),
            false => terminal::note(format!("wrote {}", self.output.display())),
        }
        Ok(())
    }
}

/// `test` applies a `.prototxt`'s `transform_param`, and would score the saved model on raw values with no sign of it.
fn warn_of_lost_transform(model: &Model) {
    let origin = model.layers.first().and_then(|layer| layer.origin.as_ref()).filter(|origin| origin.line.is_some());
    let Some(Ok(net)) = origin.map(|origin| read_net_for(&origin.file, &Phase::Test.into())) else { return };
    for layer in &net.data {
        let steps = &layer.transform;
        if steps.scale != 1.0 || steps.crop_size.is_some() || steps.mean_file.is_some() || !steps.mean_values.is_empty()
        {
            terminal::warning(&format!(
                "the `transform_param` of `{}` is not saved; to keep it, give --mean, --scale, --crop and --bgr to match",
                layer.name
            ));
        }
    }
}
