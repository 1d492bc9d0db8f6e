//! `sextant speech test` and `sextant speech transcribe`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};
use sextant::Model;
use sextant::ctc::{self, Beam, Language, LanguageModel};
use sextant::speech::{Alternative, Audio, Recognizer, Transcript, Word};
use sextant_graph::{ErrorKind, Result};

use crate::cli::options::Globals;
use crate::cli::photos::report_bad;
use crate::cli::progress::{self, Progress, Unit};
use crate::cli::training::words;
use crate::cli::{terminal, values};

const BEAM: usize = 32;

#[derive(Args)]
#[command(next_help_heading = "Decoding, which without these takes the likeliest character of each frame")]
struct Decoding {
    /// Search with this many prefixes [default: 32, if another flag here needs a search]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    beam: Option<usize>,
    /// The only words that may be written, one on each line
    #[arg(long, value_name = "FILE")]
    words: Option<PathBuf>,
    /// An n-gram language model in the ARPA format
    #[arg(long, value_name = "FILE")]
    lm: Option<PathBuf>,
    /// What the language model's log probabilities are multiplied by [default: 0.5]
    #[arg(long, value_name = "WEIGHT", requires = "lm", value_parser = values::not_negative)]
    lm_weight: Option<f32>,
    /// What is added to them for each word [default: 1]
    #[arg(long, value_name = "BONUS", requires = "lm", allow_negative_numbers = true, value_parser = values::number)]
    word_bonus: Option<f32>,
}

impl Decoding {
    fn language_model(&self, path: &Path) -> Result<LanguageModel> {
        let model = self.lm_weight.map(f64::from).into_iter().fold(LanguageModel::open(path)?, LanguageModel::weight);
        Ok(self.word_bonus.map(f64::from).into_iter().fold(model, LanguageModel::word_bonus))
    }

    fn recognizer(&self, model: &Path, best: Option<usize>, globals: &Globals) -> Result<Recognizer> {
        let recognizer = Recognizer::new(&Model::load(model)?, &globals.open_device()?);
        let recognizer = recognizer.map_err(|error| error.in_file(model))?;
        let mut beam = Beam::new(self.beam.unwrap_or(BEAM.max(best.unwrap_or(1)))).best(best.unwrap_or(1));
        match self.words.as_ref().or(self.lm.as_ref()) {
            None if self.beam.or(best).is_none() => return Ok(recognizer),
            None => {}
            Some(file) => {
                let words = self.words.as_ref().map(ctc::read_words).transpose()?;
                let model = self.lm.as_ref().map(|path| self.language_model(path)).transpose()?;
                let language = Language::new(&recognizer.alphabet(), words.as_deref(), model.as_ref());
                beam = beam.language(&language.map_err(|error| match model.is_some() && words.is_some() {
                    true => error,
                    false => error.in_file(file),
                })?);
            }
        }
        Ok(recognizer.beam(beam))
    }
}

#[derive(Args)]
pub struct Test {
    /// A .sextant file that `speech train` wrote, or the .onnx file that it was converted to
    model: PathBuf,
    /// TSV, CSV or JSON Lines, with a recording's path (from the list's folder) and its transcript on each line
    list: PathBuf,
    #[command(flatten)]
    decoding: Decoding,
}

impl Test {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        let recognizer = self.decoding.recognizer(&self.model, None, globals)?;
        let evaluation = recognizer.test_with(&self.list, progress::shared(Unit::Items("recordings")))?;
        match globals.json {
            true => terminal::json(&words::with_error_rates(words::evaluation_json(&evaluation), Some(&evaluation))),
            false => terminal::result(words::evaluation(&evaluation)),
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Transcribe {
    /// A .sextant file that `speech train` wrote, or the .onnx file that it was converted to
    model: PathBuf,
    /// WAV, FLAC, MP3 or Ogg Vorbis files of any length, or folders of them
    #[arg(required = true, value_name = "AUDIO")]
    recordings: Vec<PathBuf>,
    /// Also show when each word comes, as --json always does
    #[arg(long)]
    times: bool,
    /// Also show this many of the likeliest texts
    #[arg(long, value_name = "K", value_parser = values::positive)]
    top: Option<usize>,
    #[command(flatten)]
    decoding: Decoding,
}

impl Transcribe {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        let recognizer = self.decoding.recognizer(&self.model, self.top, globals)?;
        let expand = |path: &PathBuf| match path.is_dir() {
            true => sextant_data::audio::list_recordings(path),
            false => vec![Ok(path.clone())],
        };
        let files: Vec<Result<PathBuf>> = self.recordings.iter().flat_map(expand).collect();
        let is_alone = matches!(&self.recordings[..], [only] if !only.is_dir());
        let (mut entries, mut progress) = (Vec::new(), Progress::new(Unit::Items("files"), Some(files.len() as u64)));
        for (done, file) in (1..).zip(files) {
            match file.and_then(|path| Ok((Audio::open(&path)?, path))) {
                Err(error) => entries.push(report_bad(error, None)),
                Ok((audio, path)) => match recognizer.transcribe(&audio) {
                    Ok(transcript) if globals.json => entries.push(self.json(&path, &transcript)),
                    Ok(transcript) => self.print((!is_alone).then_some(&path), &transcript),
                    // It would come again for every recording.
                    Err(error) if error.kind() == ErrorKind::Device => return Err(error),
                    Err(error) => entries.push(report_bad(error, Some(&path))),
                },
            }
            progress.advance_to(done);
        }
        if globals.json {
            terminal::json(&entries.into());
        }
        Ok(())
    }

    fn json(&self, path: &Path, Transcript { text, words, alternatives, .. }: &Transcript) -> Value {
        let word = |Word { text, start, end, confidence, .. }: &Word| json!({ "text": text, "start": start, "end": end, "confidence": terminal::number(*confidence as f32) });
        let words: Value = words.iter().map(word).collect();
        let mut entry = json!({ "file": path.to_string_lossy(), "text": text, "words": words });
        if self.top.is_some() {
            entry["top"] = alternatives.iter().map(|one| json!({ "text": one.text, "score": one.score })).collect();
        }
        entry
    }

    fn print(&self, path: Option<&PathBuf>, Transcript { text, words, alternatives, .. }: &Transcript) {
        terminal::result(path.map_or_else(|| text.clone(), |path| format!("{}: {text}", path.display())));
        for Word { text, start, end, .. } in words.iter().filter(|_| self.times) {
            terminal::result(format!("  {start:8.2} {end:8.2}  {text}"));
        }
        for Alternative { text, score, .. } in alternatives.iter().filter(|_| self.top.is_some()) {
            terminal::result(format!("  {score:8.2}  {text}"));
        }
    }
}
