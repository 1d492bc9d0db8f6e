//! Detections, which match as a set: frameworks order them differently, and pad them with empty rows.

use sextant_graph::primitive::Suppression;
use sextant_graph::{Result, Tensor};

use super::WorstElement;
use super::gap::{Gap, Tolerance, distance, largest};

/// Image, class, score, left, top, right and bottom.
const COLUMNS: usize = 7;
const SCORE: usize = 2;

#[derive(Clone, Copy)]
struct Detection<'a> {
    row: usize,
    values: &'a [f32],
}

/// Caffe marks an empty row by a class of -1, and OpenCV by zeros.
fn real(tensor: &Tensor) -> Result<Vec<Detection<'_>>> {
    let rows = tensor.values::<f32>()?.chunks_exact(COLUMNS).enumerate().map(|(row, values)| Detection { row, values });
    Ok(rows.filter(|one| one.values[1] != -1.0 && one.values[1..].iter().any(|&value| value != 0.0)).collect())
}

/// Of the candidates of the same image and class, the nearest: its position, its distance, and the column of that.
fn nearest(to: Detection<'_>, candidates: &[Detection<'_>]) -> Option<(usize, f64, usize)> {
    let alike = candidates.iter().enumerate().filter(|(_, other)| other.values[..SCORE] == to.values[..SCORE]);
    let measured = alike.filter_map(|(position, other)| {
        let columns = (SCORE..COLUMNS).map(|column| (distance(other.values[column], to.values[column]), column));
        columns.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(apart, column)| (position, apart, column))
    });
    measured.min_by(|a, b| a.1.total_cmp(&b.1))
}

/// Whether a score that is `allowed` lower would have kept the detection out of the `other` side's.
fn is_marginal(one: Detection<'_>, other: &[Detection<'_>], rule: &Suppression, allowed: f64) -> bool {
    let scores = other.iter().filter(|other| other.values[0] == one.values[0]).map(|other| other.values[SCORE]);
    let is_full = rule.keep_top_k == Some(scores.clone().count());
    let bar = if is_full { scores.fold(f32::INFINITY, f32::min) } else { rule.score_threshold };
    distance(one.values[SCORE], bar) <= allowed
}

pub fn gap(got: &Tensor, expected: &Tensor, rule: &Suppression, tolerance: Tolerance) -> Result<Gap> {
    if [got, expected].iter().any(|tensor| !tensor.is_empty() && tensor.shape().last() != Some(&COLUMNS)) {
        return Gap::between(got, expected, None, tolerance);
    }
    let (found, wanted) = (real(got)?, real(expected)?);
    let mut gap = Gap::none(largest(wanted.iter().flat_map(|one| &one.values[SCORE..])), tolerance);
    let allowed = gap.allowed;
    let mut note = |apart: f64, row: usize, column: usize, got: f32, expected: f32| {
        if apart > gap.distance {
            (gap.distance, gap.worst) = (apart, Some(WorstElement { index: vec![0, 0, row, column], got, expected }));
        }
    };

    let (mut extra, mut missing) = (found.clone(), Vec::new());
    for &one in &wanted {
        match nearest(one, &extra).filter(|&(_, apart, _)| apart <= allowed) {
            Some((position, apart, column)) => {
                let partner = extra.swap_remove(position);
                note(apart, partner.row, column, partner.values[column], one.values[column]);
            }
            None => missing.push(one),
        }
    }
    let unmatched = extra.len() + missing.len();
    extra.retain(|&one| !is_marginal(one, &wanted, rule, allowed));
    missing.retain(|&one| !is_marginal(one, &found, rule, allowed));
    let (extras, ties) = (extra.len(), unmatched - extra.len() - missing.len());

    for &one in &missing {
        match nearest(one, &extra) {
            Some((position, apart, column)) => {
                let partner = extra.swap_remove(position);
                note(apart, partner.row, column, partner.values[column], one.values[column]);
            }
            None => note(f64::INFINITY, one.row, SCORE, f32::NAN, one.values[SCORE]),
        }
    }
    extra.iter().for_each(|one| note(f64::INFINITY, one.row, SCORE, one.values[SCORE], f32::NAN));

    let remark = match (missing.len(), extras, ties) {
        (0, 0, 0) => None,
        (0, 0, _) => Some(format!("near ties decide {ties} of the detections")),
        (absent, ..) => Some(format!(
            "no match for {absent} of {} expected detections, and for {extras} of {} found",
            wanted.len(),
            found.len()
        )),
    };
    (gap.ties, gap.remark) = (ties, remark);
    Ok(gap)
}
