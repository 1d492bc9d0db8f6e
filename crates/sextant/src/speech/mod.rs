//! Speech to text: training a recogniser from recordings and their transcripts, testing it, and transcribing.
//!
//! ```no_run
//! use sextant::speech::{Audio, Recognizer, Trainer};
//! use sextant::{Device, Model};
//!
//! let device = Device::open_default()?;
//! Trainer::new("train.tsv").test_data("test.tsv").output("digits.sextant").fit(&device)?;
//!
//! let recognizer = Recognizer::new(&Model::load("digits.sextant")?, &device)?;
//! println!("{}", recognizer.transcribe(&Audio::open("call.mp3")?)?.text);
//! # Ok::<(), sextant::Error>(())
//! ```

mod audio;
mod recognizer;
mod trainer;

pub use audio::Audio;
pub use recognizer::Recognizer;
pub use sextant_train::speech::{Alternative, Transcript, Word};
pub use trainer::{Features, Trainer};
