//! What a beam search knows of words: where they end, which are allowed, and how likely they are.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use sextant_graph::{Error, Result};

use crate::lines::{for_each_line, malformed};
use crate::trie::{Node, Trie, Word};
use crate::{Alphabet, NgramModel, normalize};

/// Reads a word list, in which white space parts words. What follows a tab on a line (a count, a spelling) is ignored.
pub fn read_words(file: &Path) -> Result<Vec<String>> {
    let mut words = Vec::new();
    for_each_line(file, |text, _| {
        words.extend(text.split('\t').take(1).flat_map(str::split_whitespace).map(String::from));
        Ok(())
    })?;
    if words.is_empty() { Err(malformed("the word list is empty").in_file(file)) } else { Ok(words) }
}

/// How much a language model counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weights {
    /// Multiplies the model's log probability.
    pub model: f64,
    /// Is added for each word, against the model's liking for short texts.
    pub word_bonus: f64,
}

impl Default for Weights {
    fn default() -> Self {
        Self { model: 0.5, word_bonus: 1.0 }
    }
}

/// An alphabet with an optional word list and an optional model, built once for any number of searches.
///
/// - A word that the alphabet cannot spell is tried in lower case, then in upper case, and else left out.
/// - With no list, a word that the model lacks costs `<unk>` and `ln(classes)` for each character. Otherwise a whole
///   sentence with no spaces would be one cheap word. A listed word costs `<unk>` alone.
/// - If the alphabet has no space, a text is one word. But with no list and a model of single characters, each character
///   is a word; and in a script that has no spaces, a word ends where no known word goes on.
#[derive(Debug)]
pub struct Language {
    pub(crate) alphabet: Alphabet,
    model: Option<Arc<NgramModel>>,
    weights: Weights,
    /// The list's words, or else the model's.
    trie: Trie,
    listed: bool,
    by_character: bool,
    is_unspaced: bool,
    character_cost: f64,
    unspellable: Vec<String>,
}

/// What matters of a prefix for its next words.
#[derive(Clone)]
pub(crate) struct Context<'a> {
    history: Rc<[u32]>,
    /// The weighted score of the finished words.
    score: f64,
    /// The unfinished word, unless no known word begins so.
    node: Option<&'a Node>,
    length: usize,
}

impl Language {
    /// With `words`, only those can be spelled.
    pub fn new(
        alphabet: &Alphabet,
        words: Option<&[String]>,
        model: Option<(Arc<NgramModel>, Weights)>,
    ) -> Result<Self> {
        let (shared, weights) = model.unzip();
        let model = shared.as_deref();
        let weights = weights.unwrap_or(Weights { model: 0.0, word_bonus: 0.0 });
        for (name, value, least) in [("model's weight", weights.model, 0.0), ("word bonus", weights.word_bonus, -1e6)] {
            if !(least..=1e6).contains(&value) {
                return Err(Error::invalid(format!("the {name} is {value}, but must be from {least} to 1000000")));
            }
        }
        let mut known = model.map_or(Ok(BTreeMap::new()), |model| spelled_vocabulary(alphabet, model))?;
        let mut unspellable = Vec::new();
        if let Some(words) = words {
            let unknown = model.map_or(Word { number: 0, score: 0.0 }, |model| scored(model, model.unknown));
            let mut listed = BTreeMap::new();
            for word in words.iter().flat_map(|entry| entry.split_whitespace()) {
                if let Some((labels, _)) = spell(alphabet, word) {
                    let word = known.get(&labels).copied().unwrap_or(unknown);
                    listed.insert(labels, word);
                } else {
                    unspellable.push(word.to_owned());
                }
            }
            if listed.is_empty() {
                return Err(foreign("word list"));
            }
            known = listed;
        }
        let listed = words.is_some();
        let by_character =
            !listed && model.is_some() && alphabet.space().is_none() && known.keys().all(|labels| labels.len() == 1);
        let is_unspaced = alphabet.is_unspaced() && (listed || model.is_some());
        let trie = Trie::new(&Vec::from_iter(known));
        let character_cost = (alphabet.classes() as f64).ln();
        Ok(Self {
            alphabet: alphabet.clone(),
            model: shared,
            weights,
            trie,
            listed,
            by_character,
            is_unspaced,
            character_cost,
            unspellable,
        })
    }

    /// The listed words that were left out, because the alphabet cannot spell them.
    pub fn unspellable(&self) -> &[String] {
        &self.unspellable
    }

    pub(crate) fn start(&self) -> Context<'_> {
        let history = self.model.as_deref().map_or(Vec::new(), NgramModel::start).into();
        Context { history, score: 0.0, node: Some(self.trie.root()), length: 0 }
    }

    /// With a word list, the only characters that can continue the word.
    pub(crate) fn allowed(&self, context: &Context) -> Option<&[Node]> {
        context
            .node
            .filter(|node| self.listed && !(self.is_unspaced && node.word.is_some()))
            .map(|node| self.trie.children(node))
    }

    /// After a label that is not the space, if that is allowed.
    pub(crate) fn after_character<'s>(&'s self, context: &Context<'s>, label: usize) -> Option<Context<'s>> {
        let node = context.node.and_then(|node| self.trie.child(node, label));
        if self.is_unspaced && node.is_none() && context.length > 0 {
            return self.after_character(&self.after_word(context)?, label);
        }
        if self.listed && node.is_none() {
            return None;
        }
        let next = Context { node, length: context.length + 1, ..context.clone() };
        if self.by_character { self.after_word(&next) } else { Some(next) }
    }

    pub(crate) fn can_end(&self, context: &Context) -> bool {
        !self.listed || context.length == 0 || context.node.is_some_and(|node| node.word.is_some())
    }

    /// After the unfinished word ends, if it may.
    pub(crate) fn after_word<'s>(&'s self, context: &Context<'s>) -> Option<Context<'s>> {
        if !self.can_end(context) {
            return None;
        }
        let mut next = Context { node: Some(self.trie.root()), length: 0, ..context.clone() };
        if let Some(model) = self.model.as_deref().filter(|_| context.length > 0) {
            let (word, spelling) = match context.node.and_then(|node| node.word) {
                Some(word) => (word, 0.0),
                None => (model.unknown, self.character_cost * context.length as f64),
            };
            next.score +=
                self.weights.model * (model.score(&context.history, word) - spelling) + self.weights.word_bonus;
            next.history = model.extended(&context.history, word).collect();
        }
        Some(next)
    }

    /// The score with a guess for the unfinished word. Without that, pruning would favour prefixes that put off paying.
    pub(crate) fn estimate(&self, context: &Context) -> f64 {
        let Some(model) = self.model.as_deref().filter(|_| context.length > 0) else { return context.score };
        let guess = match context.node {
            Some(node) => f64::from(node.best),
            None => model.score(&[], model.unknown) - self.character_cost * context.length as f64,
        };
        context.score + self.weights.model * guess + self.weights.word_bonus
    }

    /// The score of the whole text, if it may end here.
    pub(crate) fn final_score(&self, context: &Context) -> Option<f64> {
        let last = self.after_word(context)?;
        Some(
            last.score + self.model.as_deref().map_or(0.0, |model| self.weights.model * model.end_score(&last.history)),
        )
    }
}

fn scored(model: &NgramModel, number: u32) -> Word {
    Word { number, score: model.score(&[], number) as f32 }
}

fn foreign(what: &str) -> Error {
    Error::invalid(format!("no word of the {what} can be spelled in the alphabet"))
        .with_help(format!("give a {what} in the script of the transcripts that were learnt"))
}

/// The labels of a word, and whether its case had to change.
fn spell(alphabet: &Alphabet, word: &str) -> Option<(Vec<u32>, bool)> {
    let labels = |word: &str| {
        let label = |character| alphabet.label(character).filter(|_| character != ' ').map(|label| label as u32);
        normalize(word).chars().map(label).collect::<Option<Vec<_>>>().filter(|labels| !labels.is_empty())
    };
    let recased = || labels(&word.to_lowercase()).or_else(|| labels(&word.to_uppercase()));
    labels(word).map(|labels| (labels, false)).or_else(|| Some((recased()?, true)))
}

/// Of words with the same labels, the one that kept its case wins, and then the likeliest.
fn spelled_vocabulary(alphabet: &Alphabet, model: &NgramModel) -> Result<BTreeMap<Vec<u32>, Word>> {
    let words = model.vocabulary.iter().filter(|(text, _)| !matches!(&***text, "<s>" | "</s>" | "<unk>"));
    let mut words: Vec<_> =
        words.filter_map(|(text, &number)| Some((spell(alphabet, text)?, scored(model, number)))).collect();
    words.sort_unstable_by(|(a, first), (b, second)| {
        a.cmp(b).then(second.score.total_cmp(&first.score)).then(first.number.cmp(&second.number))
    });
    words.dedup_by(|((a, _), _), ((b, _), _)| a == b);
    if words.is_empty() {
        return Err(foreign("language model"));
    }
    Ok(words.into_iter().map(|((labels, _), word)| (labels, word)).collect())
}
