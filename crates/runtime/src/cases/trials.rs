//! Which variants to try on which cases.

use std::collections::BTreeSet;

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
