//! `sextant compare`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};
use sextant::{CompareOptions, ComparedTensor, Comparison, Model, Precision, Verdict, WorstElement, internal};
use sextant_formats::{npy, write_whole};
use sextant_graph::{Error, Result, Tensor, shape};
use sextant_runtime::Choice;

use crate::cli::compare_words::{self as words, Parties};
use crate::cli::feed::Sources;
use crate::cli::options::{Globals, ImageOptions, ModelOptions};
use crate::cli::progress::{Progress, Unit};
use crate::cli::table::{self, Align};
use crate::cli::{compare_page, terminal};

#[derive(Args)]
pub struct Compare {
    #[command(flatten)]
    model: ModelOptions,
    /// A .npy array, a .npz of arrays named as the inputs, or an image; may be repeated [default: those in the
    /// --against file, else random]
    #[arg(long = "input", value_name = "[NAME=]FILE")]
    inputs: Vec<PathBuf>,
    /// The other side: a device, or a .npz file with any of the model's tensors
    #[arg(long, value_name = "DEVICE|FILE", default_value = "reference")]
    against: PathBuf,
    /// The tolerance, as a share of each tensor's largest magnitude [default: 1e-4; 1e-2 at tf32 and f16; 5e-2 at bf16]
    #[arg(long, value_name = "R", value_parser = tolerance, allow_hyphen_values = true)]
    rtol: Option<f64>,
    /// Added to the tolerance, in each tensor's own units
    #[arg(long, value_name = "A", default_value = "0", value_parser = tolerance, allow_hyphen_values = true)]
    atol: f64,
    /// Write a page with the error and the time of each layer
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the step that made the first difference, with its inputs, for `doctor --replay`
    #[arg(long, value_name = "FILE")]
    save_step: Option<PathBuf>,
    #[command(flatten)]
    preprocessing: ImageOptions,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let value = text.trim().parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
    value.ok_or("give a number from 0 up, such as 1e-3")
}

impl Compare {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        let other_device = self.against.to_str().filter(|text| text.parse::<Choice>().is_ok());
        let dump = if other_device.is_some() { None } else { Some(read_dump(&self.against)?) };
        let mut model = self.model.load_stored()?;
        let sources = Sources { files: &self.inputs, model: &self.model, preprocessing: &self.preprocessing };
        let inputs = self.inputs(&sources, &mut model, dump.as_deref(), globals)?;
        let inputs: Vec<_> = inputs.iter().map(|(name, tensor)| (name.as_str(), tensor.clone())).collect();
        let (model, device) = (sources.with_weights(&model, &inputs, globals)?, globals.open_device()?);

        let rtol = self.rtol.unwrap_or(device.precision().rtol());
        let options = CompareOptions::new().rtol(rtol).atol(self.atol);
        let options = options.profile(self.html.is_some()).save_step(self.save_step.is_some());
        let (options, against) =
            match other_device.map(|name| globals.local_options().precision(Precision::F32).open(name)).transpose()? {
                Some(other) => (options.against_device(&other), other.id().to_owned()),
                None => (options.against_tensors(dump.unwrap_or_default()), self.against.display().to_string()),
            };
        let mut progress = Progress::new(Unit::Percent, Some(100));
        let advance = move |share: f64| progress.advance_to((100.0 * share) as u64);
        let instance = model.on(&device);
        let comparison = instance.compare_with_progress(&inputs, &options, advance)?;

        let (atol, is_dump) = (self.atol, other_device.is_none());
        let graph = sextant::internal::graph(&model);
        let outputs = &Vec::from_iter(graph.outputs.iter().map(|&output| graph.tensor_name(output)));
        let parties = Parties {
            model: model.name(),
            outputs,
            device: instance.device(),
            is_remote: globals.remote.is_some() && instance.device().id() != "reference",
            against: &against,
            is_dump,
            rtol,
            atol,
        };
        if !comparison.ignored.is_empty() {
            terminal::note(words::ignored(&comparison.ignored));
        }
        if comparison.first_difference().is_some() {
            terminal::set_differs();
        }
        // The findings are worth showing even if a file cannot be written.
        self.write_files(&comparison, &parties).iter().for_each(terminal::error);
        if globals.json {
            terminal::json(&report(&comparison, &parties));
        } else {
            print(&comparison, &parties);
        }
        Ok(())
    }

    fn inputs(
        &self,
        sources: &Sources<'_>,
        model: &mut Model,
        dump: Option<&[(String, Tensor)]>,
        globals: &Globals,
    ) -> Result<Vec<(String, Tensor)>> {
        let (graph, file) = (internal::graph(model), self.against.display());
        if let Some(dump) = dump.filter(|_| self.inputs.is_empty() && !graph.inputs.is_empty()) {
            // A name that a layer overwrites in place no longer stands for the input.
            let is_input =
                |name| graph.find_tensor(name).is_ok_and(|id| graph.inputs.iter().any(|one| one.tensor == id));
            let named = dump.iter().filter(|(name, _)| model.inputs().any(|input| input == name) && is_input(name));
            let held: Vec<_> = named.cloned().collect();
            if !held.is_empty() {
                terminal::note(format!("no --input is given, so the inputs are those in {file}"));
                return Ok(held);
            }
            terminal::warning(&format!("{file} holds no input; give the one that it was made from with --input"));
        }
        let feed = sources.feed(model, globals)?;
        match feed.folder {
            Some((_, folder, _)) => Err(Error::invalid("compare takes one image, not a folder").in_file(&folder)),
            None => Ok(feed.tensors),
        }
    }

    fn write_files(&self, comparison: &Comparison, parties: &Parties<'_>) -> Vec<Error> {
        let write = |path: &Path, bytes: &[u8]| write_whole(path, |file| file.write_all(bytes));
        let mut errors = Vec::new();
        if let Some(path) = &self.html {
            errors.extend(write(path, compare_page::render(comparison, parties).as_bytes()).err());
        }
        match (&self.save_step, &comparison.saved_step) {
            (Some(path), Some(bytes)) => match write(path, bytes) {
                Ok(()) => terminal::note(format!("to run the step again: sextant doctor --replay {}", path.display())),
                Err(error) => errors.push(error),
            },
            (Some(_), None) if comparison.first_difference().is_none() => {
                terminal::note("nothing differs, so no step is saved");
            }
            (Some(_), None) => terminal::warning("no single kernel made the first difference, so no step is saved"),
            (None, _) => {}
        }
        errors
    }
}

fn read_dump(path: &Path) -> Result<Vec<(String, Tensor)>> {
    if path.extension().is_none() && !path.exists() {
        return Err(Error::invalid(format!("`{}` is neither a device nor a file", path.display()))
            .with_help("give --against cpu, cuda[:N], opencl[:N], reference or a .npz file"));
    }
    npy::read_archive(path)
}

fn report(comparison: &Comparison, parties: &Parties<'_>) -> Value {
    let element = |WorstElement { index, got, expected, .. }: &WorstElement| json!({ "index": index, "got": terminal::number(*got), "expected": terminal::number(*expected) });
    let verdict = |verdict: Verdict| match verdict {
        Verdict::Agrees => "agrees",
        Verdict::NearTie => "near_tie",
        Verdict::DeviceDeparts => "device_departs",
        Verdict::OtherDeparts => "other_departs",
        _ => "inherited",
    };
    let entry = |tensor: &ComparedTensor| {
        json!({
            "name": tensor.name,
            "partial": tensor.partial,
            "fused": tensor.fused,
            "shape": tensor.shape,
            "layers": tensor.layers,
            "kernel": tensor.kernel,
            "verdict": verdict(tensor.verdict),
            "error": tensor.error,
            "own_error": tensor.own_error,
            "inherited_error": tensor.inherited_error,
            "tolerance": tensor.tolerance,
            "worst": tensor.worst.as_ref().map(element),
            "remark": tensor.remark,
            "ms": tensor.ms,
        })
    };
    let first = comparison.first_difference();
    json!({
        "model": parties.model,
        "device": parties.device.id(),
        "precision": parties.device.precision().to_string(),
        "against": parties.against,
        "first_difference": first.map(|tensor| &tensor.name),
        "layers": first.map_or(&[][..], |tensor| &tensor.layers),
        "kernel": first.map(|tensor| &tensor.kernel),
        "worst": first.and_then(|tensor| tensor.worst.as_ref()).map(element),
        "tensors": comparison.tensors.iter().map(entry).collect::<Value>(),
        "ignored": comparison.ignored,
    })
}

fn print(comparison: &Comparison, parties: &Parties<'_>) {
    let row = |tensor: &ComparedTensor| {
        [
            words::name(tensor),
            shape::text(&tensor.shape),
            tensor.kernel.clone().unwrap_or_default(),
            words::error(tensor.error),
            words::error(tensor.own_error),
            words::error(tensor.inherited_error),
            parties.verdict(tensor.verdict),
        ]
    };
    let titles = ["tensor", "shape", "kernel", "error", "own", "inherited", "verdict"];
    let align =
        |title| (title, if matches!(title, "error" | "own" | "inherited") { Align::Right } else { Align::Left });
    table::print(titles.map(align), comparison.tensors.iter().map(row));
    terminal::result("");
    terminal::result(parties.headline(comparison));
    for (label, text) in comparison.first_difference().map_or(Vec::new(), |first| parties.details(first)) {
        terminal::result(format!("  {:7} {text}", format!("{label}:")));
    }
}
