//! The CTC loss of one sample, on the host, so that a test's batches need no labels.

use super::Scores;

/// Minus the logarithm of the label's probability; infinity if no path spells it.
pub fn loss(scores: &Scores, blank: usize, label: &[usize]) -> f64 {
    // State `2 * i + 1` emits entry `i`, and the even states emit blanks.
    let class = |state: usize| if state % 2 == 1 { label[state / 2] } else { blank };
    let mut paths = vec![f64::NEG_INFINITY; 2 * label.len() + 1];
    paths[0] = 0.0;
    for row in scores.values.chunks(scores.classes) {
        let total = log_sum(row.iter().copied().map(f64::from));
        for state in (0..paths.len()).rev() {
            let reach = if state >= 2 && class(state) != class(state - 2) { 2 } else { 1 };
            let before = log_sum(paths[state.saturating_sub(reach)..=state].iter().copied());
            paths[state] = before + f64::from(row[class(state)]) - total;
        }
    }
    -log_sum(paths.iter().rev().take(2).copied())
}

fn log_sum(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    match terms.clone().fold(f64::NEG_INFINITY, f64::max) {
        f64::NEG_INFINITY => f64::NEG_INFINITY,
        most => most + terms.map(|term| (term - most).exp()).sum::<f64>().ln(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_even_scores_the_loss_counts_the_paths() {
        let scores = Scores { values: vec![0.5; 3 * 3], classes: 3 };
        // Of the 27 paths: `---`; `a--`, `-a-`, `--a`, `aa-`, `-aa`, `aaa`; `a-a`; `ab-`, `a-b`, `-ab`, `aab`, `abb`.
        for (label, paths) in [(&[][..], 1.0), (&[1], 6.0), (&[1, 1], 1.0), (&[1, 2], 5.0)] {
            assert!((loss(&scores, 0, label) - f64::ln(27.0 / paths)).abs() < 1e-12, "{label:?}");
        }
        assert_eq!(loss(&scores, 0, &[1, 1, 2]), f64::INFINITY);
    }
}
