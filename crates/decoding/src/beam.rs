//! Prefix beam search. A prefix is a number in a tree that all share, so a frame's cost does not grow with the text.

use std::collections::HashMap;

use sextant_graph::{Error, ErrorKind, Result, limits};

use crate::language::Context;
use crate::{Language, Logits};

const NEVER: f64 = f64::NEG_INFINITY;

/// The prefix with no labels.
const EMPTY: usize = 0;

/// The most prefixes that one frame may weigh.
const MAX_CANDIDATES: usize = 1 << 24;

/// How widely to search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BeamOptions {
    /// The prefixes that are kept after each frame.
    pub width: usize,
    /// The most hypotheses to return.
    pub best: usize,
    /// How many of each frame's likeliest labels may start a new prefix. The space always may.
    pub labels_per_frame: usize,
}

impl Default for BeamOptions {
    fn default() -> Self {
        Self { width: 32, best: 1, labels_per_frame: 32 }
    }
}

/// One result of a search. Aligning its labels gives its times.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hypothesis {
    /// Without blanks.
    pub labels: Vec<usize>,
    /// The log probability of the paths that spell it, as far as the beam kept them.
    pub acoustic_score: f64,
    /// That, with the weighted language model and the word bonuses.
    pub score: f64,
}

/// The best hypotheses, best first. There are none only if scores of −∞ rule out all that a word list allows.
///
/// With a `language`, paths that differ only in leading, trailing or repeated spaces are one hypothesis, without those.
pub fn beam_search(logits: &Logits, language: Option<&Language>, options: BeamOptions) -> Result<Vec<Hypothesis>> {
    check(logits, language, options)?;
    let mut search = Search {
        logits,
        language,
        options,
        space: language.and_then(|language| language.alphabet.space()),
        links: vec![Link { parent: EMPTY, label: logits.blank() }],
        prefixes: HashMap::new(),
    };
    let context = language.map(Language::start);
    let mut beam =
        vec![Entry { link: search.links[EMPTY], prefix: EMPTY, blank: 0.0, label: NEVER, rank: 0.0, context }];
    let mut candidates = limits::reserved(most_candidates(logits, options))?;
    for frame in 0..logits.frames() {
        search.expand(frame, &beam, &mut candidates);
        search.prune(&mut candidates)?;
        beam.clear();
        beam.append(&mut candidates);
    }
    Ok(search.finish(&beam))
}

fn most_candidates(logits: &Logits, options: BeamOptions) -> usize {
    options.width.saturating_add(1).saturating_mul(options.labels_per_frame.min(logits.classes()).saturating_add(2))
}

fn check(logits: &Logits, language: Option<&Language>, options: BeamOptions) -> Result<()> {
    let BeamOptions { width, best, labels_per_frame } = options;
    for (name, value) in [("width", width), ("number of results", best), ("labels a frame", labels_per_frame)] {
        if value == 0 {
            return Err(Error::invalid(format!("the beam's {name} must be at least 1")));
        }
    }
    if most_candidates(logits, options) > MAX_CANDIDATES {
        let message = format!("a beam of {width} would weigh more than {MAX_CANDIDATES} prefixes at each frame");
        return Err(Error::new(ErrorKind::Limit, message).with_help("use a narrower beam; a few hundred is wide"));
    }
    let (classes, blank) = (logits.classes(), logits.blank());
    match language.map(|language| (language.alphabet.classes(), language.alphabet.blank())) {
        Some(other) if other != (classes, blank) => Err(Error::shape(format!(
            "the scores have {classes} classes with blank {blank}, but the alphabet has {} with blank {}",
            other.0, other.1
        ))),
        _ => Ok(()),
    }
}

/// A prefix, as a shorter one and a label. The empty prefix has itself and the blank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Link {
    parent: usize,
    label: usize,
}

struct Entry<'a> {
    link: Link,
    /// A new candidate gets its number only if it survives.
    prefix: usize,
    /// The log probability of the paths that end in a blank.
    blank: f64,
    /// That of the paths that end in the last label.
    label: f64,
    rank: f64,
    context: Option<Context<'a>>,
}

impl Entry<'_> {
    fn total(&self) -> f64 {
        log_add(self.blank, self.label)
    }
}

struct Search<'a> {
    logits: &'a Logits<'a>,
    language: Option<&'a Language>,
    options: BeamOptions,
    space: Option<usize>,
    /// By prefix.
    links: Vec<Link>,
    /// A prefix that is dropped and found again must get its old number, which its longer forms still refer to.
    prefixes: HashMap<Link, usize>,
}

impl<'a> Search<'a> {
    fn likeliest_labels(&self, frame: usize) -> Vec<usize> {
        let (row, most) = (self.logits.row(frame), self.options.labels_per_frame);
        let mut labels: Vec<_> =
            (0..row.len()).filter(|&class| class != self.logits.blank() && Some(class) != self.space).collect();
        if labels.len() > most {
            labels.select_nth_unstable_by(most, |&a, &b| row[b].total_cmp(&row[a]).then(a.cmp(&b)));
            labels.truncate(most);
        }
        labels
    }

    /// Lists every prefix that `beam` can become in one frame, once. `beam` is sorted by link.
    fn expand(&self, frame: usize, beam: &[Entry<'a>], candidates: &mut Vec<Entry<'a>>) {
        let emit = |class| self.logits.log_probability(frame, class);
        let likeliest = self.likeliest_labels(frame);
        let totals: Vec<_> = beam.iter().map(Entry::total).collect();
        // Where no word is begun, a space changes the text no more than a blank does.
        let between_words = |entry: &Entry| entry.prefix == EMPTY || Some(entry.link.label) == self.space;
        for (entry, total) in beam.iter().zip(&totals) {
            let (blank, label) = match self.space {
                Some(space) if between_words(entry) => (log_add(emit(self.logits.blank()), emit(space)), NEVER),
                _ => (emit(self.logits.blank()), entry.label + emit(entry.link.label)),
            };
            candidates.push(Entry { blank: total + blank, label, context: entry.context.clone(), ..*entry });
        }

        let mut labels = Vec::new();
        for (entry, &total) in beam.iter().zip(&totals) {
            let extended = |label| emit(label) + if label == entry.link.label { entry.blank } else { total };
            let first = beam.partition_point(|other| other.link.parent < entry.prefix);
            let children = &beam[first..][..beam[first..].partition_point(|other| other.link.parent == entry.prefix)];
            for child in candidates[first..][..children.len()].iter_mut().filter(|child| child.prefix != EMPTY) {
                child.label = log_add(child.label, extended(child.link.label));
            }

            let known = self.language.zip(entry.context.as_ref());
            labels.clear();
            match known.and_then(|(language, context)| language.allowed(context)) {
                Some(allowed) if allowed.len() <= likeliest.len() => {
                    labels.extend(allowed.iter().map(|node| node.label as usize));
                }
                _ => labels.extend(&likeliest),
            }
            labels.extend(self.space.filter(|_| !between_words(entry)));
            for &label in labels.iter().filter(|&&label| children.iter().all(|child| child.link.label != label)) {
                let context = known.and_then(|(language, context)| match self.space {
                    Some(space) if space == label => language.after_word(context),
                    _ => language.after_character(context, label),
                });
                if context.is_some() || known.is_none() {
                    let link = Link { parent: entry.prefix, label };
                    candidates.push(Entry {
                        link,
                        prefix: EMPTY,
                        blank: NEVER,
                        label: extended(label),
                        rank: 0.0,
                        context,
                    });
                }
            }
        }
    }

    /// Keeps the best candidates, numbered and sorted by link.
    fn prune(&mut self, candidates: &mut Vec<Entry<'a>>) -> Result<()> {
        candidates.retain_mut(|entry| {
            let known = self.language.zip(entry.context.as_ref());
            entry.rank = entry.total() + known.map_or(0.0, |(language, context)| language.estimate(context));
            entry.rank > NEVER
        });
        let better = |a: &Entry, b: &Entry| b.rank.total_cmp(&a.rank).then(a.link.cmp(&b.link));
        let mut width = self.options.width;
        if candidates.len() > width {
            candidates.select_nth_unstable_by(width, better);
            // One more is kept if all are inside listed words, since the frames may stop before any of those does.
            let can_end = |entry: &Entry| {
                self.language.zip(entry.context.as_ref()).is_none_or(|(language, context)| language.can_end(context))
            };
            if !candidates[..width].iter().any(can_end) {
                let spares = (width..candidates.len()).filter(|&index| can_end(&candidates[index]));
                if let Some(spare) = spares.min_by(|&a, &b| better(&candidates[a], &candidates[b])) {
                    candidates.swap(width, spare);
                    width += 1;
                }
            }
            candidates.truncate(width);
        }
        candidates.sort_unstable_by_key(|entry| entry.link);
        self.links.try_reserve(width).and_then(|()| self.prefixes.try_reserve(width)).map_err(|_| {
            Error::new(ErrorKind::Memory, "out of memory in the beam search").with_help("use a narrower beam")
        })?;
        for entry in
            candidates.iter_mut().filter(|entry| entry.prefix == EMPTY && entry.link.label != self.logits.blank())
        {
            entry.prefix = *self.prefixes.entry(entry.link).or_insert_with(|| {
                self.links.push(entry.link);
                self.links.len() - 1
            });
        }
        Ok(())
    }

    fn finish(&self, beam: &[Entry]) -> Vec<Hypothesis> {
        let mut texts = HashMap::new();
        for entry in beam {
            let known = self.language.zip(entry.context.as_ref());
            if let Some(words) = known.map_or(Some(0.0), |(language, context)| language.final_score(context)) {
                let prefix = if Some(entry.link.label) == self.space { entry.link.parent } else { entry.prefix };
                let (acoustic, _) = texts.entry(prefix).or_insert((NEVER, words));
                *acoustic = log_add(*acoustic, entry.total());
            }
        }
        let mut texts: Vec<_> =
            texts.into_iter().map(|(prefix, (acoustic, words))| (acoustic + words, acoustic, prefix)).collect();
        texts.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.2.cmp(&b.2)));
        let hypothesis = |(score, acoustic_score, mut prefix): (f64, f64, usize)| {
            let mut labels = Vec::new();
            while prefix != EMPTY {
                labels.push(self.links[prefix].label);
                prefix = self.links[prefix].parent;
            }
            labels.reverse();
            Hypothesis { labels, acoustic_score, score }
        };
        texts.into_iter().take(self.options.best).map(hypothesis).collect()
    }
}

fn log_add(a: f64, b: f64) -> f64 {
    let (low, high) = if a < b { (a, b) } else { (b, a) };
    if low == NEVER { high } else { high + (low - high).exp().ln_1p() }
}
