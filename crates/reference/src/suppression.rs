//! SSD's last step: decode boxes, and keep the best of those that overlap.

use sextant_graph::primitive::{BoxCoding, Suppression};
use sextant_graph::{Result, limits};

use crate::array::Array;

/// Left, top, right and bottom.
type Corners = [f64; 4];

struct Detection {
    class: usize,
    prior: usize,
    score: f64,
    corners: Corners,
}

pub fn suppress(offsets: &Array, scores: &Array, priors: &Array, rule: &Suppression, shape: &[usize]) -> Result<Array> {
    let (batch, count) = (offsets.shape[0], priors.shape[2] / 4);
    let four = |array: &Array, index: usize| -> Corners { std::array::from_fn(|i| array.values[index * 4 + i]) };
    let mut result = Array::filled(shape, -1.0)?;
    let mut rows = result.values.chunks_mut(7);
    let mut found = false;
    // An image keeps `most` detections. Until the worst are dropped, one class adds as many again at most.
    let most = shape[2] / batch.max(1);
    let (mut candidates, mut detections) = (limits::reserved(count)?, limits::reserved(most + most.min(count))?);
    for image in 0..batch {
        for class in (0..rule.classes).filter(|&class| Some(class) != rule.background) {
            let score = |prior: usize| scores.values[(image * count + prior) * rule.classes + class];
            candidates.extend((0..count).filter(|&prior| score(prior) > rule.score_threshold.into()));
            candidates.sort_unstable_by(|&a, &b| score(b).total_cmp(&score(a)).then(a.cmp(&b)));
            candidates.truncate(rule.top_k.unwrap_or(count));
            let decoded = candidates.drain(..).map(|prior| {
                let index = image * count + prior;
                let moves = four(offsets, if rule.share_location { index } else { index * rule.classes + class });
                let corners = decode(rule, four(priors, prior), four(priors, count + prior), moves);
                Detection { class, prior, score: score(prior), corners }
            });
            separate(rule, decoded, &mut detections);
            if detections.len() > most {
                detections.select_nth_unstable_by(most, rank);
                detections.truncate(most);
            }
        }
        detections.sort_unstable_by(|a, b| a.class.cmp(&b.class).then(rank(a, b)));
        for (Detection { class, score, corners, .. }, row) in detections.drain(..).zip(&mut rows) {
            row[..3].copy_from_slice(&[image as f64, class as f64, score]);
            row[3..].copy_from_slice(&corners);
            found = true;
        }
    }
    if !found {
        (0..batch).zip(rows).for_each(|(image, row)| row[0] = image as f64);
    }
    Ok(result)
}

/// The better first; of equal scores, the earlier class and then the earlier prior.
fn rank(a: &Detection, b: &Detection) -> std::cmp::Ordering {
    b.score.total_cmp(&a.score).then((a.class, a.prior).cmp(&(b.class, b.prior)))
}

fn decode(rule: &Suppression, prior: Corners, variances: Corners, offsets: Corners) -> Corners {
    let moves: Corners =
        std::array::from_fn(|i| offsets[i] * if rule.variance_in_offsets { 1.0 } else { variances[i] });
    let corners: Corners = std::array::from_fn(|i| {
        let axis = i % 2;
        let size = prior[axis + 2] - prior[axis];
        match rule.coding {
            BoxCoding::Corner => prior[i] + moves[i],
            BoxCoding::CornerSize => prior[i] + moves[i] * size,
            BoxCoding::CenterSize => {
                let centre = (prior[axis] + prior[axis + 2]) / 2.0 + moves[axis] * size;
                let half = moves[axis + 2].exp() * size / 2.0;
                if i < 2 { centre - half } else { centre + half }
            }
        }
    });
    if rule.clip { corners.map(|corner| corner.clamp(0.0, 1.0)) } else { corners }
}

/// Of one class's candidates in falling order of score, adds those that overlap no better one too much.
fn separate(rule: &Suppression, candidates: impl Iterator<Item = Detection>, detections: &mut Vec<Detection>) {
    let mut threshold = f64::from(rule.overlap_threshold);
    let first = detections.len();
    // Those past `keep_top_k` in their own class cannot be among the image's best.
    let most = rule.keep_top_k.unwrap_or(usize::MAX);
    for candidate in candidates {
        let kept = &detections[first..];
        if kept.len() == most {
            break;
        }
        if kept.iter().all(|better| overlap(better.corners, candidate.corners) <= threshold) {
            detections.push(candidate);
            if rule.eta < 1.0 && threshold > 0.5 {
                threshold *= f64::from(rule.eta);
            }
        }
    }
}

/// Intersection over union.
fn overlap(a: Corners, b: Corners) -> f64 {
    let area = |[left, top, right, bottom]: Corners| (right - left).max(0.0) * (bottom - top).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}
