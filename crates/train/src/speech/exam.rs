//! Character and word error on a list, in training and outside it, of just what transcribing gives.

use std::ops::ControlFlow;
use std::path::Path;

use sextant_graph::{Model, Result};
use sextant_runtime::{Ranks, parallel};

use super::corpus::{Corpus, ROUND, Skips};
use super::{Listener, Search};
use crate::sequences::Tally;
use crate::{Evaluation, Exam, Infer};

/// Recordings are gathered into batches until their features and logits would have about this many values.
const HELD_VALUES: usize = 1 << 23;

type Watch<'w> = dyn FnMut(usize, usize) -> ControlFlow<()> + 'w;

pub struct SpeechExam {
    pub listener: Listener,
    pub corpus: Corpus,
}

impl Exam for SpeechExam {
    fn check(&self, _: &Model) -> Result<()> {
        Ok(())
    }

    fn take(&self, ranks: Ranks, infer: &mut Infer<'_>, watch: &mut Watch<'_>) -> Result<Option<Evaluation>> {
        examine(&self.listener, &self.corpus, None, ranks, infer, watch)
    }
}

/// Scores a recogniser on a list. `watch` is told the recordings so far and in all.
pub fn test(
    listener: &Listener,
    list: &Path,
    search: Option<&Search>,
    infer: &mut Infer<'_>,
    watch: &mut dyn FnMut(usize, usize),
) -> Result<Evaluation> {
    let corpus = Corpus::listed(list, &listener.extractor)?;
    warn_of_unknown(listener, &corpus);
    let taken = examine(listener, &corpus, search, Ranks::default(), infer, &mut |done, total| {
        watch(done, total);
        ControlFlow::Continue(())
    });
    Ok(taken?.unwrap_or_default())
}

/// Other capitals or punctuation than were learnt would pass for a bad model.
pub fn warn_of_unknown(listener: &Listener, corpus: &Corpus) {
    let refusals = corpus.clips.iter().map(|clip| (clip, listener.alphabet().encode(&clip.utterance.transcript)));
    let mut refusals = refusals.filter_map(|(clip, labels)| Some((clip, labels.err()?)));
    if let Some((clip, error)) = refusals.next() {
        let (count, place, cause) = (1 + refusals.count(), corpus.place_of(clip), error.message());
        tracing::warn!("{count} of the transcripts cannot be spelled, and so count as errors; in {place}, {cause}");
    }
}

fn examine(
    listener: &Listener,
    corpus: &Corpus,
    search: Option<&Search>,
    ranks: Ranks,
    infer: &mut Infer<'_>,
    watch: &mut Watch<'_>,
) -> Result<Option<Evaluation>> {
    let own = Vec::from_iter(corpus.clips.iter().skip(ranks.rank()).step_by(ranks.count()));
    let (mut tally, mut skips, total) = (Tally::default(), Skips::default(), own.len());
    let (mut clips, mut recordings, mut held, mut done) = (Vec::new(), Vec::new(), 0, 0);
    for round in own.chunks(ROUND) {
        if watch(done, total).is_break() {
            return tally.pooled(ranks, true, 0);
        }
        for (clip, outcome) in round.iter().zip(parallel::map(None, round, |clip| Ok(corpus.powers(clip)))?) {
            match outcome {
                Ok(powers) => {
                    held += powers.frames * (powers.bands + listener.alphabet().classes());
                    clips.push(clip);
                    recordings.push(powers);
                }
                Err(error) => skips.add(&corpus.place_of(clip), error),
            }
        }
        done += round.len();
        if held < HELD_VALUES && done < total {
            continue;
        }
        let heard = listener.hear(infer, &std::mem::take(&mut recordings))?;
        let found = parallel::map(None, &heard, |heard| listener.decode(heard, search))?;
        for ((clip, heard), found) in clips.drain(..).zip(&heard).zip(found) {
            let truth = &clip.utterance.transcript;
            tally.add(truth, &found.text);
            tally.add_loss(&listener.wiring, listener.alphabet(), &heard.scores, truth);
            if clip.span.is_empty() && *truth != found.text {
                tracing::debug!("{}: heard `{}` for `{truth}`", corpus.place_of(clip), found.text);
            }
        }
        held = 0;
    }
    let _ = watch(total, total);
    let found = tally.pooled(ranks, false, skips.count + if ranks.rank() == 0 { corpus.skipped } else { 0 })?;
    found.iter().try_for_each(|found| skips.check(found.count))?;
    Ok(found)
}
