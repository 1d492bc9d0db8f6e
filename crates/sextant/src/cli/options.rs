//! The flags that several commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};
use sextant::{Device, DeviceOptions, Download, Model, Precision};
use sextant_graph::preprocessing::Resize;
use sextant_graph::{Error, Input, Result};

use crate::cli::progress::{Progress, Unit};
use crate::cli::terminal;
use crate::cli::values::{self, Channels, Mean, Offering, Shape};

#[derive(Args)]
#[command(next_help_heading = "Options of every command", next_display_order = 100)]
pub struct Globals {
    /// auto, cpu, cuda[:N], opencl[:N] or reference [default: SEXTANT_DEVICE, else auto]
    #[arg(long, global = true, hide_possible_values = true)]
    #[arg(value_parser = Offering(&["auto", "cpu", "cuda", "opencl", "reference"], values::device))]
    pub device: Option<String>,
    /// Use the devices of the `sextant worker` that this shell command runs, such as 'ssh board sextant worker'
    #[arg(long, global = true, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub remote: Option<String>,
    /// The CPU's threads [default: SEXTANT_THREADS, else all that the process may use]
    #[arg(long, global = true, value_name = "N", value_parser = values::positive)]
    threads: Option<usize>,
    /// f32, tf32, f16 or bf16: what a GPU may round the factors of products, and images between layers, to
    #[arg(long, global = true, default_value = "f32", hide_possible_values = true)]
    #[arg(value_parser = Offering(&["f32", "tf32", "f16", "bf16"], values::precision))]
    pub precision: Precision,
    /// Chooses random weights and inputs, and the order of training [default: a solver's random_seed, else 0]
    #[arg(long, global = true, value_name = "N")]
    pub seed: Option<u64>,
    /// Also hold every step against the reference, on the real input (slow)
    #[arg(long, global = true)]
    verify: bool,
    /// Print one JSON value and nothing else on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// Also say what goes on inside
    #[arg(short, long, global = true, conflicts_with = "quiet", overrides_with = "verbose")]
    pub verbose: bool,
    /// Print only results and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

impl Globals {
    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    /// Whether `--device` or `SEXTANT_DEVICE` is given, if only as `auto`.
    pub fn names_device(&self) -> bool {
        self.device.is_some()
            || std::env::var_os("SEXTANT_DEVICE").is_some_and(|name| !name.to_string_lossy().trim().is_empty())
    }

    /// Opens a device that something other than those two names, and says which it is.
    pub fn open_named(&self, name: &str) -> Result<Device> {
        let device = self.worker_options().open(name)?;
        self.announce(device.id(), device.name(), &[]);
        Ok(device)
    }

    pub fn device_options(&self) -> DeviceOptions {
        self.remote.iter().fold(self.local_options(), DeviceOptions::remote)
    }

    /// For a device of this machine, whatever `--remote` says.
    pub fn local_options(&self) -> DeviceOptions {
        let options = DeviceOptions::new().verify(self.verify).precision(self.precision);
        self.threads.into_iter().fold(options, DeviceOptions::threads)
    }

    /// With this program as the worker, where the system says which it is.
    pub fn worker_options(&self) -> DeviceOptions {
        sextant::internal::with_own_worker(self.device_options())
    }

    /// Opens the device, and says which it is unless the user named it.
    pub fn open_device(&self) -> Result<Device> {
        let options = self.worker_options();
        let device = self.device.as_ref().map_or_else(|| options.open_default(), |name| options.open(name))?;
        self.announce(device.id(), device.name(), device.passed_over());
        if self.remote.is_some() && device.id() == "reference" {
            terminal::warning("the reference runs on this machine, so --remote has no effect");
        }
        if device.precision() != self.precision {
            terminal::note(format!("{} gains nothing by {}, so it computes in f32", device.id(), self.precision));
        }
        Ok(device)
    }

    pub fn announce(&self, id: &str, name: &str, passed_over: &[String]) {
        if self.verbose || self.device.as_ref().is_none_or(|name| name.trim().eq_ignore_ascii_case("auto")) {
            terminal::note(format!("using {id} ({name})"));
            for reason in passed_over {
                // Where a driver was looked for is of no interest on each start of a machine that has none.
                let brief = reason.split_once(" (tried ").filter(|_| !self.verbose).map(|(brief, _)| brief);
                terminal::note(format!("passed over {}", brief.unwrap_or(reason)));
            }
        }
    }
}

#[derive(Args)]
pub struct WorkerOptions {
    /// Take the driver to hang once it spends this long on one kernel
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = values::seconds)]
    timeout: std::time::Duration,
}

impl WorkerOptions {
    pub fn device_options(&self, globals: &Globals) -> DeviceOptions {
        globals.worker_options().timeout(self.timeout)
    }
}

#[derive(Args)]
pub struct ModelOptions {
    /// A .sextant, an .onnx, a Caffe .prototxt, or lenet, alexnet, nin, squeezenet1_0, squeezenet1_1, googlenet,
    /// resnet18 or resnet50
    model: PathBuf,
    /// A .caffemodel, .safetensors or .sextant file [default: MODEL's own, or the .caffemodel beside it]
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Use random weights that keep the variance from layer to layer
    #[arg(long, conflicts_with = "weights")]
    pub random_weights: bool,
    /// An input's shape, such as data=1x3x224x224; may be repeated
    #[arg(long = "shape", value_name = "NAME=SHAPE", value_parser = values::shape)]
    pub shapes: Vec<Shape>,
}

impl ModelOptions {
    /// The model, ready to run.
    pub fn load(&self, globals: &Globals) -> Result<Model> {
        let mut model = self.load_stored()?;
        if self.random_weights {
            model.randomize_weights(globals.seed())?;
        }
        Ok(model)
    }

    /// The model with its shapes and any weights from files. Random ones are not drawn yet.
    pub fn load_stored(&self) -> Result<Model> {
        self.open(true)
    }

    /// As [`Self::load_stored`], but without weights that would have to be downloaded.
    pub fn load_local(&self) -> Result<Model> {
        self.open(!Model::built_in().any(|name| self.model.as_os_str() == name))
    }

    /// Whether the weights are not the model's own, so that what it knows of preprocessing is only a guess.
    pub fn has_other_weights(&self) -> bool {
        self.weights.is_some() || self.random_weights
    }

    fn open(&self, own_weights: bool) -> Result<Model> {
        let mut model = open_model(&self.model, own_weights && !self.has_other_weights())?;
        if let Some(weights) = &self.weights {
            model.load_weights(weights)?;
        }
        set_shapes(&mut model, &self.shapes)?;
        Ok(model)
    }
}

pub fn open_model(source: &Path, with_weights: bool) -> Result<Model> {
    let mut progress = None;
    Ok(match with_weights {
        true => Model::load_with_progress(source, |download| show_download(download, &mut progress))?,
        false => Model::load_without_weights(source)?,
    })
}

pub fn set_shapes(model: &mut Model, shapes: &[Shape]) -> Result<()> {
    for Shape { input, extents } in shapes {
        let names: Vec<String> = model.inputs().map(str::to_owned).collect();
        let name = match (input, names.as_slice()) {
            (Some(name), _) | (None, [name]) => name,
            _ => {
                return Err(Error::invalid("--shape must say which input it is for")
                    .with_help(format!("write NAME=SHAPE; the inputs are {}", names.join(", "))));
            }
        };
        model.set_input_shape(name, extents)?;
    }
    Ok(())
}

fn show_download(download: Download<'_>, progress: &mut Option<Progress>) {
    if download.received == 0 {
        *progress = Some(Progress::new(Unit::Bytes, download.total));
        let size = download.total.map_or(String::new(), |total| format!(" ({}B)", crate::cli::table::scaled(total)));
        terminal::note(format!("downloading {}{size}", download.name));
    }
    progress.iter_mut().for_each(|progress| progress.advance_to(download.received));
}

#[derive(Args)]
#[command(next_help_heading = "Preprocessing, in the order that it runs")]
pub struct ImageOptions {
    /// Take the pixels as stored, whatever the EXIF orientation
    #[arg(long)]
    no_exif: bool,
    /// Resize to WxH, or the shorter side to N
    #[arg(long, value_name = "WxH|N", value_parser = values::resize)]
    resize: Option<Resize>,
    /// Resize as OpenCV does, instead of as Pillow does
    #[arg(long)]
    no_antialias: bool,
    /// Keep a centred square
    #[arg(long, value_name = "N", value_parser = values::positive)]
    crop: Option<usize>,
    /// Put blue first, as most Caffe models want
    #[arg(long)]
    bgr: bool,
    /// Subtract these from pixels of 0 to 255, or a .binaryproto or .npy mean image
    #[arg(long, value_name = "A,B,C|FILE", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(values::mean))]
    mean: Option<Mean>,
    /// Then multiply by this, such as 1/255
    #[arg(long, value_name = "S", allow_hyphen_values = true, value_parser = values::number)]
    scale: Option<f32>,
    /// Then divide by these
    #[arg(long, value_name = "A,B,C", allow_hyphen_values = true, value_parser = values::channels)]
    std: Option<Channels>,
}

impl ImageOptions {
    /// Whether any of the flags is.
    pub fn is_given(&self) -> bool {
        let Self { no_exif, resize, no_antialias, crop, bgr, mean, scale, std } = self;
        [
            *no_exif,
            resize.is_some(),
            *no_antialias,
            crop.is_some(),
            *bgr,
            mean.is_some(),
            scale.is_some(),
            std.is_some(),
        ]
        .contains(&true)
    }

    /// Lays the flags over what the model stores. Returns whether the result is the stored preprocessing, unchanged.
    pub fn apply(&self, model: &mut Model) -> Result<bool> {
        let stored = model.preprocessing();
        let mut steps = stored.clone().unwrap_or_default();
        steps = match self.resize {
            Some(Resize::Exact { width, height }) => steps.resize(width, height),
            Some(Resize::ShorterSide(side)) => steps.resize_shorter_side(side),
            None => steps,
        };
        steps = match &self.mean {
            Some(Mean::Values(Channels(values))) => steps.mean(values),
            Some(Mean::File(path)) => steps.mean_file(path)?,
            None => steps,
        };
        if self.no_exif {
            steps = steps.exif(false);
        }
        if self.no_antialias {
            steps = steps.antialias(false);
        }
        if self.bgr {
            steps = steps.bgr(true);
        }
        if let Some(side) = self.crop {
            steps = steps.crop(side);
        }
        if let Some(scale) = self.scale {
            steps = steps.scale(scale);
        }
        if let Some(Channels(std)) = &self.std {
            steps = steps.std(std);
        }
        let unchanged = stored.as_ref() == Some(&steps);
        model.set_preprocessing(steps);
        Ok(unchanged)
    }
}

/// How images become one input of a model, once the flags are applied.
pub struct Preparation {
    pub steps: sextant_graph::preprocessing::Preprocessing,
    pub channels: usize,
}

impl Preparation {
    /// Checks the steps, so that a mistake in them is reported once and not for each image.
    pub fn new(model: &Model, input: &Input) -> Result<Self> {
        let graph = sextant::internal::graph(model);
        let (steps, channels) = (graph.image_steps(input), graph.image_channels(input)?);
        sextant_data::check_preprocessing(&steps, channels)?;
        Ok(Self { steps, channels })
    }

    /// Whether all images come out the same size.
    pub fn is_fixed_size(&self) -> bool {
        self.steps.crop.is_some() || matches!(self.steps.resize, Some(Resize::Exact { .. }))
    }

    /// Says what is done, unless it is `known` from the model.
    pub fn announce(&self, known: bool, flags: &ImageOptions) {
        let text = steps_text(&self.steps, self.channels);
        match (known, flags.mean.is_some() || flags.scale.is_some() || flags.std.is_some()) {
            (true, _) => tracing::debug!("preprocessing: {text}"),
            (false, true) => terminal::note(format!("preprocessing: {text}")),
            (false, false) => {
                terminal::note(format!("assuming {text}; give the model's own with --mean, --scale and --std"))
            }
        }
    }
}

/// The steps as they act on an input with this many channels.
pub fn steps_text(steps: &sextant_graph::preprocessing::Preprocessing, channels: usize) -> String {
    let text = steps.to_string();
    if channels == 1 { text.replace("RGB", "grey").replace("BGR", "grey") } else { text }
}
