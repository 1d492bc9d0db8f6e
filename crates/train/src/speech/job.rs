//! A run that trains a recogniser, with defaults that follow from how much speech there is and how long its clips are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sextant_data::audio::{Bands, Cutting, Extractor, Settings};
use sextant_data::hash;
use sextant_decoding::Alphabet;
use sextant_formats::native;
use sextant_graph::{Error, Model, Result};

use super::corpus::{Corpus, FRAME_SECONDS, least_rate};
use super::description::{Description, alphabet_of, characters};
use super::exam::{SpeechExam, warn_of_unknown};
use super::network::{Architecture, inherit};
use super::{Listener, Sizes};
use crate::jobs::{Request, with_sequences};
use crate::{Decay, Job, Method, Policy, Rules, Schedule, Storage};

/// Speech has little above half of this rate.
const HIGHEST_RATE: u32 = 16_000;
/// The most memory that spectra are kept in: about 18 hours of mel bands.
const CACHE_BYTES: usize = 1 << 30;

const EPOCHS: u64 = 40;
/// Few clips get more epochs, to make about this many updates, because CTC takes some hundreds to find its alignments.
const LEAST_UPDATES: usize = 1200;
const WARM_UP: u64 = 100;
/// The most frames in a batch of the longest clips.
const BATCH_FRAMES: usize = 1 << 15;

/// Without test data, one clip in twenty is held out of a list of at least `LEAST_TO_HOLD_OUT`.
const HELD_OUT: usize = 20;
const LEAST_TO_HOLD_OUT: usize = 200;
const MOST_HELD_OUT: usize = 1000;

/// What the user has set.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Order {
    pub list: PathBuf,
    pub test_list: Option<PathBuf>,
    /// A recogniser to start from.
    pub weights: Option<PathBuf>,
    pub sizes: Sizes,
    /// Whether the features are every frequency, and not mel bands.
    pub spectrogram: Option<bool>,
    pub cache_bytes: Option<usize>,
    pub request: Request,
}

/// A recogniser that the run takes its features, its sizes and its weights from.
struct Earlier {
    model: Model,
    description: Description,
    alphabet: Alphabet,
}

impl Order {
    fn check(&self) -> Result<()> {
        self.sizes.check()?;
        Storage { output: self.request.output.clone(), ..Storage::default() }.check()?;
        let Some(output) = self.request.output.as_ref().and_then(|output| output.canonicalize().ok()) else {
            return Ok(());
        };
        match self.test_list.iter().chain([&self.list]).find(|list| list.canonicalize().is_ok_and(|it| it == output)) {
            Some(list) => Err(Error::invalid("the output would replace the list")
                .in_file(list)
                .with_help("name another file, such as model.sextant")),
            None => Ok(()),
        }
    }

    fn earlier(&self) -> Result<Option<Earlier>> {
        let checkpoint = self.request.output.as_ref().filter(|_| self.request.resume);
        checkpoint.iter().try_for_each(|path| crate::keeping::check_exists(path))?;
        let read = |path: &Path| {
            let model = native::read(path)?.model;
            let (description, alphabet) = (Description::of(&model)?, alphabet_of(&model)?);
            let is_spectrogram = description.features.bands == Bands::Linear;
            if self.sizes.over(description.network) != description.network || self.spectrogram == Some(!is_spectrogram)
            {
                let error = Error::invalid("this recogniser has other sizes or features than those that are asked for");
                return Err(error.with_help("leave those options out, since the file decides them"));
            }
            Ok(Earlier { model, description, alphabet })
        };
        checkpoint.or(self.weights.as_ref()).map(|path| read(path).map_err(|error| error.in_file(path))).transpose()
    }

    fn features(&self) -> Result<Settings> {
        let settings = Settings::speech(least_rate(&self.list)?.map_or(HIGHEST_RATE, |rate| rate.min(HIGHEST_RATE)));
        Ok(if self.spectrogram == Some(true) { Settings { bands: Bands::Linear, ..settings } } else { settings })
    }
}

/// Reads the lists and their recordings. `watch` is told the recordings so far and in all.
pub fn job(order: &Order, watch: &mut dyn FnMut(usize, usize)) -> Result<Job> {
    order.check()?;
    let earlier = order.earlier()?;
    let features = earlier.as_ref().map_or_else(|| order.features(), |it| Ok(it.description.features.clone()))?;
    let extractor = Arc::new(Extractor::new(&features)?);
    let (mut corpus, test) = read(order, &extractor, watch)?;
    let texts = corpus.clips.iter().map(|clip| &clip.utterance.transcript);
    let mut alphabet = Alphabet::from_transcripts(texts).map_err(|error| error.in_file(&order.list))?;
    if let Some(earlier) = &earlier {
        alphabet = if order.request.resume { earlier.alphabet.clone() } else { merged(alphabet, &earlier.alphabet)? };
    }
    let (samples, frames) = (corpus.clips.len(), corpus.clips.iter().map(|clip| clip.span.len()).sum::<usize>());
    let minutes = frames as f64 * FRAME_SECONDS / 60.0;
    let network = earlier.as_ref().map_or_else(|| order.sizes.for_hours(minutes / 60.0), |it| it.description.network);
    let (count, rate) = (alphabet.classes() - 1, features.rate);
    tracing::info!("{samples} recordings with {minutes:.1} minutes of sound, taken at {rate} Hz; {count} characters");

    let mut model = network.build(extractor.bands(), &alphabet);
    earlier.iter().try_for_each(|earlier| inherit(&mut model, &earlier.model))?;
    Description { features, cutting: cutting(&corpus, &alphabet), network }.store(&mut model)?;
    let listener = Listener::new(Arc::new(model.clone()))?;
    let test = test.unwrap_or_else(|| hold_out(&mut corpus));
    warn_of_unknown(&listener, &test);

    let batch_size = order.request.batch_size.unwrap_or_else(|| batch_size(&corpus));
    let least_epochs = LEAST_UPDATES.saturating_mul(batch_size).div_ceil(corpus.clips.len().max(batch_size)) as u64;
    let epochs = order.request.epochs.unwrap_or(EPOCHS.max(least_epochs));
    let request = Request { batch_size: Some(batch_size), epochs: Some(epochs), ..order.request.clone() };
    let mut job = with_sequences(model, &alphabet, Arc::new(corpus), None, &request)?;
    job.exams.push(Box::new(SpeechExam { listener, corpus: test }));
    let rate = learning_rate(network, batch_size) / if order.weights.is_some() { 2.0 } else { 1.0 };
    plan(&mut job, request.learning_rate.unwrap_or(rate));
    Ok(job)
}

/// The training and the test data.
fn read(
    order: &Order,
    extractor: &Arc<Extractor>,
    watch: &mut dyn FnMut(usize, usize),
) -> Result<(Corpus, Option<Corpus>)> {
    let mut corpus = Corpus::listed(&order.list, extractor)?;
    let mut test = order.test_list.as_ref().map(|list| Corpus::listed(list, extractor)).transpose()?;
    let (mut done, total) = (0, corpus.clips.len() + test.as_ref().map_or(0, |test| test.clips.len()));
    let mut room = order.cache_bytes.unwrap_or(CACHE_BYTES);
    let mut advance = |count: usize| {
        done += count;
        watch(done, total);
    };
    corpus.read(true, &mut room, &mut advance)?;
    test.iter_mut().try_for_each(|test| test.read(false, &mut room, &mut advance))?;
    let mut unsaid = corpus.clips.iter().filter(|clip| clip.utterance.transcript.is_empty());
    if let Some(first) = unsaid.next() {
        let (count, place) = (1 + unsaid.count(), corpus.place_of(first));
        tracing::warn!("{count} of the transcripts are empty, and are learnt as noise; the first is {place}");
    }
    Ok((corpus, test))
}

/// The earlier alphabet with any new characters after it, unless most are new, as in another script.
fn merged(own: Alphabet, earlier: &Alphabet) -> Result<Alphabet> {
    let known: BTreeSet<char> = characters(earlier).collect();
    let new: Vec<char> = characters(&own).filter(|character| !known.contains(character)).collect();
    if 2 * new.len() >= own.classes() {
        return Ok(own);
    }
    Alphabet::new(&characters(earlier).chain(new).collect::<String>(), 0)
}

/// At pauses that hardly any clip has, and into pieces that are not much longer than the clips. A network that can
/// write spaces itself is left more to do.
fn cutting(corpus: &Corpus, alphabet: &Alphabet) -> Cutting {
    let (pause, longest) = if alphabet.space().is_some() { (30, 500) } else { (15, 100) };
    Cutting {
        pause: (corpus.quantile(99, |clip| clip.pause) + 3).max(pause),
        longest: (corpus.quantile(99, |clip| clip.span.len()) * 3 / 2).max(longest),
    }
}

/// What is tested on when no list is given for that.
fn hold_out(corpus: &mut Corpus) -> Corpus {
    if corpus.clips.len() < LEAST_TO_HOLD_OUT {
        tracing::info!("there are too few recordings to hold any out, so the tests are on those that are learnt");
        return corpus.with(corpus.clips.clone());
    }
    // Lists often repeat their speakers or texts in a cycle, so the choice is scattered.
    let every = HELD_OUT.max(corpus.clips.len() / MOST_HELD_OUT) as u64;
    let mut index = 0;
    let is_held = |_: &mut _| {
        index += 1;
        hash(0, (index - 1) / every) % every == (index - 1) % every
    };
    let held: Vec<_> = corpus.clips.extract_if(.., is_held).collect();
    tracing::info!("{} of the recordings are held out to test on", held.len());
    corpus.with(held)
}

fn batch_size(corpus: &Corpus) -> usize {
    let (samples, longest) = (corpus.clips.len(), corpus.quantile(100, |clip| clip.span.len()));
    1 << (samples / 16).clamp(4, 32).min(samples).min(BATCH_FRAMES / longest).max(1).ilog2()
}

/// Wide networks and small batches want less.
fn learning_rate(network: Architecture, batch_size: usize) -> f64 {
    4e-3 * (96.0 / network.rnn_size as f64).min(1.0).powf(0.75) * (batch_size as f64 / 32.0).sqrt().clamp(0.5, 1.0)
}

/// The rate holds for half of the run, and then falls. So runs of any length begin alike, and one can be lengthened.
fn plan(job: &mut Job, rate: f64) {
    let (total, steady) = (job.course.iterations, job.course.iterations / 2);
    let fall = Policy::Ramp { from: 1.0, to: 0.01, power: 0.5, end: total - steady };
    let stages = vec![(steady, Schedule::new(1.0, Policy::Fixed)), (total - steady, Schedule::new(1.0, fall))];
    let schedule = Schedule { warm_up: WARM_UP, ..Schedule::new(rate, Policy::Staged(stages)) };
    job.rules = Rules::new(Method::AdamW { second_momentum: 0.99, delta: 1e-8 }, schedule, 0.9);
    (job.rules.solver.decay, job.rules.solver.clip) = (Decay::L2(0.05), Some(1.0));
    job.course.fork = Some(steady);
}
