//! What a message calls an option or an action, which differs between Rust, the command, Python and C.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::shape;

/// The way in which the user reaches Sextant.
#[derive(Clone, Copy, Debug)]
pub enum Interface {
    /// The crate.
    Rust,
    /// The `sextant` command.
    Command,
    /// The Python package.
    Python,
    /// The C library.
    C,
}

static INTERFACE: AtomicUsize = AtomicUsize::new(Interface::Rust as usize);

impl Interface {
    /// Makes later messages speak in its terms. Each interface links its own copy of this crate, so none disturbs
    /// another in the same process.
    pub fn adopt(self) {
        INTERFACE.store(self as usize, Ordering::Relaxed);
    }
}

/// Displayed as the adopted [`Interface`] names it.
#[derive(Clone, Copy, Debug)]
pub enum Term<'a> {
    /// Giving a file of weights.
    Weights,
    /// A whole clause, since C has no such choice.
    OrRandomWeights,
    /// Giving this input this shape.
    InputShape(&'a str, &'a [usize]),
    /// Resizing to a width and a height.
    Resize(usize, usize),
    /// Resizing in proportion.
    ResizeShorterSide(usize),
    /// Cropping to a square.
    Crop(usize),
    /// Either, with no size.
    ResizeOrCrop,
    /// Giving one mean a channel.
    ChannelMeans,
    /// Running on tensors.
    Run,
    /// Classifying an image.
    Classify,
    /// Detecting in an image.
    Detect,
    /// Listing the devices.
    Devices,
    /// Checking the device with this id.
    Doctor(&'a str),
    /// Comparing a model with the reference.
    Compare,
    /// Checking each kernel at its real shape.
    Verify,
    /// Naming the folder for a tuner's choices.
    TuningOutput,
    /// Naming a built network's output.
    Output,
    /// Giving a model an alphabet.
    SetAlphabet,
    /// Taking a sample out of a batch of CTC scores.
    OneSample,
    /// Giving data to train on.
    TrainingData,
    /// Giving data to score a model on.
    ScoredData,
    /// What stands in for the source of a training data layer.
    SolverTrainingData,
    /// What stands in for the source of a test data layer.
    SolverTestData,
    /// Giving the number of updates.
    Iterations,
    /// Giving the size of a batch.
    BatchSize,
    /// Giving the rows that a forecaster reads.
    Window,
    /// The trainer of this module: "series" or "speech".
    Trainer(&'a str),
}

macro_rules! words {
    ($($text:literal),+) => { vec![$(format!($text)),+] };
}

impl Term<'_> {
    /// In the order of [`Interface`]. Where C has no words, the user needs the command.
    fn words(self) -> Vec<String> {
        match self {
            Self::Weights => words!["`Model::load_weights`", "--weights", "`weights=`", "sextant_model_load()"],
            Self::OrRandomWeights => words![
                ", or call `Model::randomize_weights`",
                ", or ask for --random-weights",
                ", or call `model.randomize_weights()`",
                ""
            ],
            Self::InputShape(name, extents) => {
                let text = shape::text(extents);
                words![
                    "`model.set_input_shape({name:?}, &{extents:?})`",
                    "--shape {name}={text}",
                    "`model.set_input_shape({name:?}, {extents:?})`",
                    "`sextant convert --shape {name}={text}`"
                ]
            }
            Self::Resize(width, height) => words![
                "`Preprocessing::new().resize({width}, {height})`",
                "--resize {width}x{height}",
                "`Preprocessing(resize=({width}, {height}))`",
                "`sextant convert --resize {width}x{height}`"
            ],
            Self::ResizeShorterSide(side) => words![
                "`Preprocessing::new().resize_shorter_side({side})`",
                "--resize {side}",
                "`Preprocessing(resize={side})`",
                "`sextant convert --resize {side}`"
            ],
            Self::Crop(side) => words![
                "`Preprocessing::new().crop({side})`",
                "--crop {side}",
                "`Preprocessing(crop={side})`",
                "`sextant convert --crop {side}`"
            ],
            Self::ResizeOrCrop => words![
                "`Preprocessing::resize` or `crop`",
                "--resize or --crop",
                "`resize=` or `crop=` in `model.preprocessing`",
                "--resize or --crop of `sextant convert`"
            ],
            Self::ChannelMeans => words![
                "`Preprocessing::new().mean(&[A, B, C])`",
                "--mean A,B,C",
                "`Preprocessing(mean=(A, B, C))`",
                "`sextant convert --mean A,B,C`"
            ],
            Self::Run => words!["`Instance::run`", "`sextant run`", "`model.run`", "sextant_model_run()"],
            Self::Classify => {
                words!["`Instance::classify`", "`sextant classify`", "`model.classify`", "sextant_model_classify()"]
            }
            Self::Detect => {
                words!["`Instance::detect`", "`sextant detect`", "`model.detect`", "sextant_model_detect()"]
            }
            Self::Devices => words!["`Device::list`", "`sextant devices`", "`sextant.devices()`"],
            Self::Doctor(id) => words!["`Doctor`", "`sextant doctor --device {id}`", "`sextant.doctor({id:?})`"],
            Self::Compare => words!["`Instance::compare`", "`sextant compare`", "`model.compare`"],
            Self::Verify => words!["`DeviceOptions::verify`", "--verify", "`verify=`"],
            Self::TuningOutput => words!["`Tuner::output`", "--output", "`output=`"],
            Self::Output => words!["`Builder::output`", "`Builder::output`", "`Builder.output`"],
            Self::SetAlphabet => words!["`Model::set_alphabet`", "`Model::set_alphabet`", "`model.alphabet`"],
            Self::OneSample => words!["`ctc::split`", "`ctc::split`", "`logits[:length, sample]`"],
            Self::TrainingData => words!["`Trainer::data`", "--train-data", "`data=`"],
            Self::ScoredData => words!["`Evaluator::data`", "--data", "`data=`"],
            // `sextant caffe` has no such flags, so these name the commands that do.
            Self::SolverTrainingData => words![
                "a data set to `Trainer::data`",
                "--train-data to `sextant train --solver`",
                "`data=` to `Trainer.from_solver`"
            ],
            Self::SolverTestData => words![
                "a data set to `Trainer::test_data` or `Evaluator::data`",
                "--test-data to `sextant train --solver`, or --data to `sextant test`",
                "`test_data=` to `Trainer.from_solver`, or `data=` to `Evaluator`"
            ],
            Self::Iterations => words!["`Trainer::iterations`", "--max-iter", "`iterations=`"],
            Self::BatchSize => words!["`Trainer::batch_size`", "--batch-size", "`batch_size=`"],
            Self::Window => words!["`Trainer::window`", "--window", "`window=`"],
            Self::Trainer(kind) => words!["`{kind}::Trainer`", "`sextant {kind} train`", "`sextant.{kind}.Trainer`"],
        }
    }
}

impl fmt::Display for Term<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.words();
        f.write_str(words.get(INTERFACE.load(Ordering::Relaxed)).unwrap_or(&words[Interface::Command as usize]))
    }
}
