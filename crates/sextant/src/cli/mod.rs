//! The `sextant` command.

mod arrays;
mod bench;
mod bench_step;
mod caffe;
mod classify;
mod compare;
mod compare_page;
mod compare_words;
mod completions;
mod convert;
mod convolutions;
mod detect;
mod devices;
mod doctor;
mod examples;
mod feed;
mod gpus;
mod inspect;
pub mod logging;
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
use std::io::IsTerminal;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use sextant_graph::Result;

use options::Globals;

const WRONG_USAGE: u8 = 2;

/// Trains and runs neural networks on a CPU, through CUDA or through OpenCL.
#[derive(Parser)]
#[command(name = "sextant", bin_name = "sextant", version, arg_required_else_help = true)]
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
    /// Train or fine-tune a classifier, or train a Caffe solver's net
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
    /// Print a script that makes a shell complete commands and flags
    Completions(completions::Completions),
    #[command(hide = true)]
    Workloads(workloads::Workloads),
}

/// Every command and flag, with its help.
pub fn command() -> clap::Command {
    examples::added_to(Arguments::command(), "sextant")
}

/// What is wrong with the words, if anything. Nothing is done.
pub fn check_usage(words: &[OsString]) -> Result<(), clap::Error> {
    parse(words).map(drop)
}

fn parse(words: &[OsString]) -> Result<Arguments, clap::Error> {
    let mut command = command();
    let words = caffe::gflags::translate(words.iter().cloned(), &command);
    let matches = command.try_get_matches_from_mut(words)?;
    let arguments = Arguments::from_arg_matches(&matches).map_err(|error| error.format(&mut command))?;
    if let Command::Caffe(caffe) = &arguments.command {
        caffe.check()?;
    }
    Ok(arguments)
}

/// Does what the words ask, of which the first is the program's name, and gives the exit status. It takes over the
/// process's signals and its log.
pub fn main(words: impl Iterator<Item = OsString>) -> u8 {
    crate::host::Interface::Command.adopt();
    let words = Vec::from_iter(words);
    let Arguments { command, globals } = match parse(&words) {
        Ok(arguments) => arguments,
        Err(usage) => {
            // A launcher ends all ranks as soon as one has exited, and the first must have its say.
            match sextant::rank() {
                0 => explain(&usage, &words),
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

/// Another `sextant` quotes the last line that a would-be worker printed, so that line says what is missing.
fn explain(usage: &clap::Error, words: &[OsString]) {
    use clap::error::ErrorKind::{DisplayHelpOnMissingArgumentOrSubcommand as Nothing, MissingSubcommand};
    terminal::usage(usage);
    let (commands, is_piped) = (command(), !std::io::stdin().is_terminal() && !std::io::stdout().is_terminal());
    let has_command = words.iter().any(|word| commands.find_subcommand(word).is_some());
    if is_piped && !has_command && matches!(usage.kind(), Nothing | MissingSubcommand) {
        terminal::note("the command is missing; for --remote, put the word `worker` after `sextant`");
    }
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
        Command::Completions(completions) => {
            completions.execute(globals);
            Ok(())
        }
        Command::Workloads(workloads) => workloads.execute(globals.seed()),
    }
}
