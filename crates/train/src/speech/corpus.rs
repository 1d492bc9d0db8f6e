//! The recordings of a list. Their spectra are kept in memory within a bound, and the rest are read again when needed.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sextant_data::Place;
use sextant_data::audio::{Audio, Extractor, Masking, Powers, Sound, Utterance, read_list};
use sextant_graph::{Error, Location, Result};
use sextant_runtime::parallel;

use super::network::STRIDE;
use crate::sequences::{Chance, Sequences};

/// The recordings that are read at once.
pub const ROUND: usize = 32;
/// The most that are named when they are skipped.
const MAX_WARNINGS: usize = 20;
/// Frames last this long, but for rounding.
pub const FRAME_SECONDS: f64 = 0.01;
/// Training leaves out what is longer than this and than three times the median: one such would decide the memory.
const LONG_FRAMES: usize = 4096;
/// The recordings whose rates are looked at.
const SAMPLED_RATES: usize = 40;

#[derive(Clone)]
pub struct Clip {
    pub utterance: Utterance,
    /// The frames of its sound, once it has been read.
    pub span: Range<usize>,
    /// The longest within that.
    pub pause: usize,
    powers: Option<Arc<Powers>>,
}

#[derive(Clone)]
pub struct Corpus {
    list: PathBuf,
    extractor: Arc<Extractor>,
    bands: [usize; 1],
    pub clips: Vec<Clip>,
    pub skipped: usize,
}

/// The rate that nearly all of a list's recordings have at least, if any can be read.
pub fn least_rate(list: &Path) -> Result<Option<u32>> {
    let utterances = read_list(list)?;
    let sampled: Vec<_> = utterances.iter().step_by(utterances.len().div_ceil(SAMPLED_RATES)).collect();
    let rates = parallel::map(None, &sampled, |one| Ok(quietly(&one.path).ok().map(|audio| audio.rate())))?;
    let mut rates: Vec<u32> = rates.into_iter().flatten().collect();
    rates.sort_unstable();
    Ok(rates.get(rates.len() / 10).copied())
}

/// With no warning of damage, which is given when a list is first gone through.
fn quietly(path: &Path) -> Result<Audio> {
    Audio::decode(std::fs::read(path).map_err(|cause| Error::io("read", path, cause))?)
}

/// The frames of features in which a text can be spelled: a frame of logits for each character, and one between twins.
fn frames_needed(text: &str) -> usize {
    let twins = text.chars().zip(text.chars().skip(1)).filter(|(first, second)| first == second).count();
    ((text.chars().count() + twins) * STRIDE).saturating_sub(STRIDE - 1)
}

/// Counts what is left out of a list, and names the first of it.
#[derive(Default)]
pub struct Skips {
    pub count: usize,
    first: Option<Error>,
}

impl Skips {
    pub fn add(&mut self, place: &Place, error: Error) {
        self.count += 1;
        if self.count <= MAX_WARNINGS {
            tracing::warn!("skipped {place}: {}", error.message());
        } else if self.count == MAX_WARNINGS + 1 {
            tracing::warn!("more than {MAX_WARNINGS} recordings cannot be used; the rest are counted but not named");
        }
        self.first.get_or_insert_with(|| place.blame(error));
    }

    /// Fails if nothing was left.
    pub fn check(&self, kept: usize) -> Result<()> {
        let first = self.first.clone().filter(|_| kept == 0);
        first.map_or(Ok(()), |error| Err(error.prefixed("none of the list's recordings can be used: ")))
    }
}

impl Corpus {
    /// No recording is read yet.
    pub fn listed(list: &Path, extractor: &Arc<Extractor>) -> Result<Self> {
        let clip = |utterance| Clip { utterance, span: 0..0, pause: 0, powers: None };
        let clips = read_list(list)?.into_iter().map(clip).collect();
        Ok(Self { list: list.to_owned(), extractor: extractor.clone(), bands: [extractor.bands()], clips, skipped: 0 })
    }

    /// Reads every recording, and leaves out those that cannot be used. Each one that `room` has the bytes for is kept.
    pub fn read(&mut self, is_learnt: bool, room: &mut usize, advance: &mut dyn FnMut(usize)) -> Result<()> {
        let (listed, mut skips) = (std::mem::take(&mut self.clips), Skips::default());
        for round in listed.chunks(ROUND) {
            let outcomes = parallel::map(None, round, |clip| Ok(self.measured(clip, is_learnt)))?;
            for (clip, outcome) in round.iter().zip(outcomes) {
                match outcome {
                    Ok(mut clip) => {
                        let bytes = clip.powers.as_ref().map_or(0, |powers| size_of_val(&powers.values[..]));
                        match room.checked_sub(bytes) {
                            Some(left) => *room = left,
                            None => clip.powers = None,
                        }
                        self.clips.push(clip);
                    }
                    Err(error) => skips.add(&self.place_of(clip), error),
                }
            }
            advance(round.len());
        }
        skips.check(self.clips.len())?;
        if is_learnt {
            let most = LONG_FRAMES.max(3 * self.quantile(50, |clip| clip.span.len()));
            let long: Vec<Clip> = self.clips.extract_if(.., |clip| clip.span.len() > most).collect();
            for clip in long {
                let seconds = clip.span.len() as f64 * FRAME_SECONDS;
                let message = format!("at {seconds:.0} s it is far longer than the rest; split it into sentences");
                skips.add(&self.place_of(&clip), Error::invalid(message));
            }
        }
        self.skipped = skips.count;
        Ok(())
    }

    fn measured(&self, Clip { utterance, .. }: &Clip, is_learnt: bool) -> Result<Clip> {
        let powers = self.extractor.powers(&Audio::open(&utterance.path)?)?;
        let (sound, needed) = (Sound::of(&powers)?, frames_needed(&utterance.transcript));
        let span = sound.span();
        if is_learnt && needed > span.len() {
            let [needed, lasts] = [needed, span.len()].map(|frames| frames as f64 * FRAME_SECONDS);
            let count = utterance.transcript.chars().count();
            let message = format!(
                "the transcript is too long for the recording: its {count} characters need {needed:.2} s, but the \
                 sound lasts {lasts:.2} s"
            );
            return Err(Error::invalid(message).with_help("check that the transcript belongs to this recording"));
        }
        Ok(Clip { utterance: utterance.clone(), span, pause: sound.longest_pause(), powers: Some(Arc::new(powers)) })
    }

    /// The value that this percentage of the clips, of which there must be one, do not exceed.
    pub fn quantile(&self, percent: usize, measure: impl Fn(&Clip) -> usize) -> usize {
        let mut values: Vec<usize> = self.clips.iter().map(measure).collect();
        *values.select_nth_unstable(((self.clips.len() - 1) * percent).div_ceil(100)).1
    }

    /// The same list with only these clips.
    pub fn with(&self, clips: Vec<Clip>) -> Self {
        Self { list: self.list.clone(), extractor: self.extractor.clone(), bands: self.bands, clips, skipped: 0 }
    }

    /// Of the whole recording.
    pub fn powers(&self, clip: &Clip) -> Result<Arc<Powers>> {
        let open = if clip.span.is_empty() { Audio::open } else { quietly };
        let read = || Ok(Arc::new(self.extractor.powers(&open(&clip.utterance.path)?)?));
        clip.powers.clone().map_or_else(read, Ok)
    }

    pub fn place_of(&self, Clip { utterance, .. }: &Clip) -> Place {
        let location = Location { file: self.list.clone(), line: Some(utterance.line) };
        Place { location: Some(location), name: Some(utterance.path.display().to_string()) }
    }
}

impl Sequences for Corpus {
    fn len(&self) -> usize {
        self.clips.len()
    }

    fn frame_shape(&self) -> &[usize] {
        &self.bands
    }

    fn frames(&self, index: usize) -> usize {
        self.clips[index].span.len()
    }

    fn text(&self, index: usize) -> &str {
        &self.clips[index].utterance.transcript
    }

    fn read(&self, index: usize, chance: Option<Chance>) -> Result<Vec<f32>> {
        let clip = &self.clips[index];
        let whole = self.powers(clip)?;
        if whole.frames < clip.span.end {
            return Err(Error::invalid("the recording has become shorter since training started"));
        }
        let powers = whole.relative(clip.span.clone())?;
        let Some(Chance { bits, room }) = chance else { return self.extractor.features(powers).by_band() };
        let mut features = self.extractor.features(powers.varied(bits, frames_needed(self.text(index))..=room)?);
        Masking::default().apply(&mut features, bits);
        features.by_band()
    }

    fn place(&self, index: usize) -> Place {
        self.place_of(&self.clips[index])
    }

    fn skipped(&self) -> usize {
        self.skipped
    }

    fn is_slow(&self) -> bool {
        self.clips.last().is_some_and(|clip| clip.powers.is_none())
    }
}
