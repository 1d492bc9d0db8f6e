//! Which variants to try on which cases.

use std::collections::{BTreeMap, BTreeSet};

use sextant_plan::{Core, Step};

/// A step with no more variants than this is always tried with all of them.
const FEW: usize = 6;

/// Pairs of an index into `offered` and one of the variants that it lists. Unless `exhaustive`, there are only enough
/// for the first variant of each list, and for every name once.
pub fn trials(offered: &[Vec<String>], exhaustive: bool) -> Vec<(usize, String)> {
    let (mut trials, mut seen) = (Vec::new(), BTreeSet::new());
    for round in 0..offered.iter().map(Vec::len).max().unwrap_or(0) {
        for (index, names) in offered.iter().enumerate() {
            let name = if exhaustive || round == 0 {
                names.get(round)
            } else {
                names.iter().find(|name| !seen.contains(name))
            };
            if let Some(name) = name {
                seen.insert(name);
                trials.push((index, name.clone()));
            }
        }
    }
    trials
}

/// As exhaustive [`trials`], but that the convolutions and filter gradients of training, and the flexible ones,
/// take their many tiles in turns: each gets its first variant and a quarter of the others.
/// Every name is still tried on them.
pub fn thorough_trials(steps: &[&Step], offered: &[Vec<String>]) -> Vec<(usize, String)> {
    let takes_turns = |index: usize| match &steps[index].core {
        Core::Conv(conv) => conv.filter.live().is_some() || steps[index].is_flexible,
        core => matches!(core, Core::FilterGradient(_)),
    };
    let (mut trials, mut tried) = (trials(offered, true), BTreeMap::<String, usize>::new());
    trials.retain(|(index, name)| {
        if !takes_turns(*index) || offered[*index].len() <= FEW || offered[*index][0] == *name {
            return true;
        }
        let count = tried.entry(name.clone()).or_default();
        *count += 1;
        *count % 4 == 1
    });
    trials
}
