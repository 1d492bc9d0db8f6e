//! The `sextant` command.

mod arrays;
mod bench;
mod bench_step;
mod caffe;
mod classify;
mod compare;
mod compare_page;
mod compare_words;
mod convert;
mod convolutions;
mod detect;
mod devices;
mod doctor;
mod feed;
mod gpus;
mod inspect;
mod logging;
mod options;
mod photos;
mod privacy;
mod progress;
mod reports;
mod run;
mod series;
mod speech;
mod table;
mod terminal;
mod test;
mod together;
mod training;
mod tune;
mod values;
mod worker;
mod workloads;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};
use sextant_graph::Result;

use options::Globals;

const WRONG_USAGE: u8 = 2;

/// Trains and runs neural networks on a CPU, through CUDA or through OpenCL.
#[derive(Parser)]
#[command(name = "sextant", version, arg_required_else_help = true)]
#[command(after_help = "Example:\n  sextant classify resnet18 photo.jpg")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    /// List the devices and their drivers, and say why any is unusable
    Devices,
    /// Name the likeliest classes of images
    Classify(classify::Classify),
    /// Find boxes in images with an SSD-style model
    Detect(detect::Detect),
    /// Run a model on arrays or images, and save its tensors
    Run(run::Run),
    /// Train a Caffe solver's net, or fine-tune a classifier
    Train(training::Train),
    /// Measure a model's accuracy on a data set
    Test(test::Test),
    /// Learn to forecast a column of a CSV file, and forecast it
    Series(series::Series),
    /// Train and test a speech recogniser, and transcribe recordings
    Speech(speech::Speech),
    /// Train, test or time a net with the flags and the log of Caffe's own tool
    Caffe(caffe::Caffe),
    /// Show a model's layers, shapes and costs, or what it is compiled to
    Inspect(inspect::Inspect),
    /// Save a model as .sextant or .onnx, or its weights as .safetensors or .caffemodel
    Convert(convert::Convert),
    /// Time a model, with its data already on the device
    Bench(bench::Bench),
    /// Time each step's kernels, and keep the fastest that is right
    Tune(tune::Tune),
    /// Check every kernel on a device against the reference
    Doctor(doctor::Doctor),
    /// Serve this machine's devices to another `sextant`, over standard input and output
    Worker,
    /// Find the first layer at which a device parts from the reference, another device or saved tensors
    Compare(compare::Compare),
    #[command(hide = true)]
    Workloads(workloads::Workloads),
}

fn parse(words: impl Iterator<Item = OsString>) -> Result<Arguments, clap::Error> {
    let arguments = Arguments::try_parse_from(caffe::gflags::translate(words, &Arguments::command()))?;
    if let Command::Caffe(caffe) = &arguments.command {
        caffe.check()?;
    }
    Ok(arguments)
}

/// Does what the words ask, of which the first is the program's name, and gives the exit status. It takes over the
/// process's signals and its log.
pub fn main(words: impl Iterator<Item = OsString>) -> u8 {
    let Arguments { command, globals } = match parse(words) {
        Ok(arguments) => arguments,
        Err(usage) => {
            // A launcher ends all ranks as soon as one has exited, and the first must have its say.
            match sextant::rank() {
                0 => terminal::usage(&usage),
                _ => std::thread::sleep(std::time::Duration::from_secs(1)),
            }
            return if usage.use_stderr() { WRONG_USAGE } else { 0 };
        }
    };
    terminal::set_quiet(globals.quiet);
    logging::install(globals.verbose);
    if let Err(error) = execute(&command, &globals) {
        terminal::error(&error);
        if globals.json {
            terminal::json(&terminal::error_json(&error, None));
        }
    }
    terminal::status()
}

fn execute(command: &Command, globals: &Globals) -> Result<()> {
    match command {
        Command::Devices => devices::execute(globals),
        Command::Classify(classify) => classify.execute(globals),
        Command::Detect(detect) => detect.execute(globals),
        Command::Run(run) => run.execute(globals),
        Command::Train(train) => together::execute(|| train.execute(globals)),
        Command::Test(test) => test.execute(globals),
        Command::Series(series) => series.execute(globals),
        Command::Speech(speech) => speech.execute(globals),
        Command::Caffe(caffe) => caffe.execute(globals),
        Command::Inspect(inspect) => inspect.execute(globals),
        Command::Convert(convert) => convert.execute(globals),
        Command::Bench(bench) => bench.execute(globals),
        Command::Tune(tune) => tune.execute(globals),
        Command::Doctor(doctor) => doctor.execute(globals),
        Command::Worker => worker::execute(globals),
        Command::Compare(compare) => compare.execute(globals),
        Command::Workloads(workloads) => workloads.execute(globals.seed()),
    }
}
