//! `sextant bench`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};
use sextant::layers::Conv;
use sextant::{Builder, Device, internal};
use sextant_graph::{Error, Model, Result, shape};
use sextant_runtime::{Peaks, StepTiming};

use crate::cli::convolutions::{self, COLUMNS, Convolution};
use crate::cli::inspect::{layer_names, layers_text};
use crate::cli::options::{Globals, ModelOptions};
use crate::cli::photos::report_bad;
use crate::cli::progress::{Progress, Unit};
use crate::cli::table::{self, Align};
use crate::cli::{arrays, bench_step, terminal};

#[derive(Args)]
#[command(override_usage = "sextant bench [OPTIONS] <MODEL>\n       sextant bench [OPTIONS] --convolutions <FILE>")]
pub struct Bench {
    #[command(flatten)]
    model: Option<ModelOptions>,
    /// Also time each step, name its layers and its kernel, and hold it against the device's measured limits
    #[arg(long)]
    profile: bool,
    /// Time a training step: forward, backward and SGD with momentum. A model with no loss gets cross-entropy
    #[arg(long)]
    train: bool,
    /// Instead of a model, time each row of a CSV file with the columns batch, in_channels, height, width,
    /// out_channels, kernel, stride and pad
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "weights", "random_weights", "shapes", "profile", "train"])]
    convolutions: Option<PathBuf>,
}

impl Bench {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        match (&self.convolutions, &self.model) {
            (Some(file), _) => bench_convolutions(file, globals),
            (None, Some(model)) if self.train => crate::cli::together::execute(|| bench_model(model, self, globals)),
            (None, Some(model)) => bench_model(model, self, globals),
            (None, None) => Err(Error::invalid("give a model, or --convolutions")),
        }
    }
}

fn bench_model(options: &ModelOptions, &Bench { profile, train, .. }: &Bench, globals: &Globals) -> Result<()> {
    let (model, device) = (options.load(globals)?, globals.open_device()?);
    let (graph, target) = (internal::graph(&model), internal::target(&device).fork());
    let step = train.then(|| bench_step::time(graph.clone(), target, globals.seed(), profile)).transpose()?;
    let instance = model.on(&device);
    let (graph, timing, device) = match &step {
        Some(step) => (&*step.model, step.timing.clone(), &step.target),
        None => {
            let timing = internal::runtime(&instance).bench(&arrays::random_inputs(graph, globals.seed())?, profile)?;
            (graph, timing, internal::target(instance.device()))
        }
    };
    let peaks = if profile { device.peaks() } else { Ok(None) }.unwrap_or_else(|error| {
        terminal::note(format!("the limits of {} cannot be measured: {}", device.id(), error.message()));
        None
    });
    if globals.json {
        let mut report = json!({
            "model": model.name(),
            "device": device.id(),
            "median_ms": timing.median_ms,
            "first_run_ms": timing.first_run_ms,
            "kernels_compiled": timing.kernels_compiled,
            "kernels_checked": timing.kernels_checked,
        });
        if let Some(step) = &step {
            (report["losses"], report["memory_bytes"]) = (json!(step.losses), step.bytes.into());
        }
        if profile {
            let entry = |step: &StepTiming| {
                let layers = layer_names(graph, &step.layers);
                let StepTiming { description, variant, flops, bytes, ms, .. } = step;
                let [of_rate, of_bandwidth] = shares(step, peaks);
                json!({
                    "layers": layers,
                    "step": description,
                    "variant": variant,
                    "flops": flops,
                    "ms": ms,
                    "gflops": gflops(step),
                    "bytes": bytes,
                    "share_of_peak_rate": of_rate,
                    "share_of_bandwidth": of_bandwidth,
                })
            };
            report["peak_gflops"] = peaks.map(|peaks| peaks.flops / 1e9).into();
            report["bandwidth_gb_per_s"] = peaks.map(|peaks| peaks.bytes / 1e9).into();
            report["steps"] = timing.steps.iter().map(entry).collect();
        }
        terminal::json(&report);
        return Ok(());
    }
    if !timing.steps.is_empty() {
        print_profile(graph, &timing.steps, peaks, train);
    }
    let shapes: Vec<_> = graph.default_shapes()?.iter().map(|extents| shape::text(extents)).collect();
    terminal::result(format!("{} at {} on {} ({})", model.name(), shapes.join(", "), device.id(), device.name()));
    terminal::result(format!("  median:    {:.3} ms", timing.median_ms));
    let (first, compiled, checked) = (timing.first_run_ms, timing.kernels_compiled, timing.kernels_checked);
    terminal::result(format!("  first run: {first:.3} ms, with {compiled} kernels compiled and {checked} checked"));
    if let Some(Peaks { flops, bytes }) = peaks {
        terminal::result(format!("  limits:    {:.1} GFLOP/s, {:.1} GB/s", flops / 1e9, bytes / 1e9));
    }
    step.iter().for_each(|step| terminal::result(format!("  memory:    {} MB", step.bytes.div_ceil(1_000_000))));
    Ok(())
}

fn gflops(step: &StepTiming) -> f64 {
    step.flops as f64 / step.ms / 1e6
}

/// Of the peak rate and of the bandwidth. A step on the host has neither.
fn shares(step: &StepTiming, peaks: Option<Peaks>) -> [Option<f64>; 2] {
    let share =
        |amount: u64, peak: Option<f64>| peak.filter(|_| amount > 0).map(|peak| 1e3 * amount as f64 / step.ms / peak);
    [share(step.flops, peaks.map(|peaks| peaks.flops)), share(step.bytes, peaks.map(|peaks| peaks.bytes))]
}

/// In training a layer has many steps, so each is described.
fn print_profile(graph: &Model, steps: &[StepTiming], peaks: Option<Peaks>, describe: bool) {
    let total: f64 = steps.iter().map(|step| step.ms).sum();
    let row = |step: &StepTiming| {
        let rate = if step.flops > 0 { format!("{:.1}", gflops(step)) } else { String::new() };
        let share = format!("{:.1}%", 100.0 * step.ms / total);
        let layers = layers_text(graph, &step.layers);
        let work = if describe { format!("{layers} ({})", step.description).trim_start().to_owned() } else { layers };
        let [of_rate, of_bandwidth] =
            shares(step, peaks).map(|one| one.map_or_else(String::new, |one| format!("{:.0}%", 100.0 * one)));
        [format!("{:.3}", step.ms), share, rate, of_rate, of_bandwidth, step.variant.clone(), work]
    };
    let (left, right) = (Align::Left, Align::Right);
    let columns = [
        ("ms", right),
        ("share", right),
        ("GFLOP/s", right),
        ("of peak", right),
        ("of bandwidth", right),
        ("kernel", left),
        ("layers", left),
    ];
    table::print(columns, steps.iter().map(row));
    terminal::result("");
}

/// The time of one row of `--convolutions`.
struct Measured {
    convolution: Convolution,
    step: StepTiming,
    first_run_ms: f64,
    kernels_compiled: usize,
}

impl Measured {
    fn new(convolution: Convolution, device: &Device, seed: u64) -> Result<Self> {
        let Convolution { batch, in_channels, height, width, out_channels, kernel, stride, pad, .. } = convolution;
        let mut net = Builder::new("convolution");
        let input = net.input("input", &[batch, in_channels, height, width]);
        let output = net.add("conv", Conv::new(out_channels, kernel).stride(stride).pad(pad).bias(false), input);
        net.output("output", output);
        let mut model = net.build()?;
        model.randomize_weights(seed)?;
        let inputs = arrays::random_inputs(internal::graph(&model), seed)?;
        let instance = model.on(device);
        let timing = internal::runtime(&instance).bench(&inputs, true)?;
        if instance.device().id() != device.id() {
            return Err(Error::invalid(format!("{} cannot run it, and the table is of one device", device.id())));
        }

        // The model was built, so the kernel fits, and the work is within the limit.
        let positions = |extent: usize| (extent + 2 * pad - kernel) / stride + 1;
        let factors = [2, batch, out_channels, positions(height), positions(width), in_channels, kernel, kernel];
        let flops = factors.into_iter().map(|factor| factor as u64).product();
        // Other steps are transposes, and only the one before can count as many operations. The reference has no steps.
        let step = timing.steps.into_iter().rfind(|step| step.flops == flops);
        let (variant, ms) = (device.id().to_owned(), timing.median_ms);
        let whole = || StepTiming { layers: Vec::new(), description: String::new(), variant, flops, bytes: 0, ms };
        let (first_run_ms, kernels_compiled) = (timing.first_run_ms, timing.kernels_compiled);
        Ok(Self { convolution, step: step.unwrap_or_else(whole), first_run_ms, kernels_compiled })
    }

    fn json(&self) -> Value {
        let mut entry = json!({ "line": self.convolution.line });
        COLUMNS.into_iter().zip(self.convolution.sizes()).for_each(|(column, size)| entry[column] = size.into());
        entry["variant"] = self.step.variant.as_str().into();
        entry["flops"] = self.step.flops.into();
        entry["ms"] = self.step.ms.into();
        entry["gflops"] = gflops(&self.step).into();
        entry
    }

    fn row(&self) -> [String; 8] {
        let Convolution { batch, in_channels, height, width, out_channels, kernel, stride, pad, .. } = self.convolution;
        [
            shape::text(&[batch, in_channels, height, width]),
            out_channels.to_string(),
            shape::text(&[kernel, kernel]),
            stride.to_string(),
            pad.to_string(),
            format!("{:.4}", self.step.ms),
            format!("{:.1}", gflops(&self.step)),
            self.step.variant.clone(),
        ]
    }
}

fn bench_convolutions(file: &Path, globals: &Globals) -> Result<()> {
    let (rows, device) = (convolutions::read(file)?, globals.open_device()?);
    let measure = |row: Convolution| {
        let place = convolutions::location(file, row.line);
        Measured::new(row, &device, globals.seed()).map_err(|error| error.at(place))
    };
    let (mut measured, mut entries) = (Vec::new(), Vec::new());
    let mut progress = Progress::new(Unit::Items("convolutions"), Some(rows.len() as u64));
    for (done, row) in (1..).zip(rows) {
        match row.and_then(measure) {
            Ok(one) => {
                entries.push(one.json());
                measured.push(one);
            }
            Err(error) => entries.push(report_bad(error, None)),
        }
        progress.advance_to(done);
    }
    drop(progress);

    let total = |part: fn(&Measured) -> f64| measured.iter().map(part).fold(0.0, |sum, part| sum + part);
    let ms = total(|one| one.step.ms);
    let rate = total(|one| one.step.flops as f64) / ms / 1e6;
    if globals.json {
        terminal::json(&json!({
            "device": device.id(),
            "median_ms": ms,
            "gflops": rate,
            "first_run_ms": total(|one| one.first_run_ms),
            "kernels_compiled": measured.iter().map(|one| one.kernels_compiled).sum::<usize>(),
            "convolutions": entries,
        }));
    } else if !measured.is_empty() {
        let titles = ["input", "outputs", "kernel", "stride", "pad", "ms", "GFLOP/s", "variant"];
        let align = |title| (title, if matches!(title, "input" | "variant") { Align::Left } else { Align::Right });
        table::print(titles.map(align), measured.iter().map(Measured::row));
        let (timed, all, id, name) = (measured.len(), entries.len(), device.id(), device.name());
        terminal::result("");
        terminal::result(format!(
            "{timed} of {all} convolutions on {id} ({name}): {ms:.3} ms in all, {rate:.1} GFLOP/s"
        ));
    }
    Ok(())
}
