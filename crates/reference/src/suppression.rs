//! SSD's last step: decode boxes, and keep the best of those that overlap.

use sextant_graph::Result;
use sextant_graph::primitive::{BoxCoding, Suppression};

use crate::array::Array;

/// Left, top, right and bottom.
type Corners = [f64; 4];

struct Detection {
    class: usize,
    score: f64,
    corners: Corners,
}

pub fn suppress(offsets: &Array, scores: &Array, priors: &Array, rule: &Suppression, shape: &[usize]) -> Result<Array> {
    let (batch, count) = (offsets.shape[0], priors.shape[2] / 4);
    let four = |array: &Array, index: usize| -> Corners { std::array::from_fn(|i| array.values[index * 4 + i]) };
    let mut result = Array::filled(shape, -1.0)?;
    let mut rows = result.values.chunks_mut(7);
    let mut found = false;
    for image in 0..batch {
        let mut detections = Vec::new();
        for class in (0..rule.classes).filter(|&class| Some(class) != rule.background) {
            let score = |prior: usize| scores.values[(image * count + prior) * rule.classes + class];
            let mut candidates: Vec<usize> = (0..count).filter(|&i| score(i) > rule.score_threshold.into()).collect();
            candidates.sort_by(|&a, &b| score(b).total_cmp(&score(a)));
            candidates.truncate(rule.top_k.unwrap_or(count));
            let decoded = candidates.into_iter().map(|prior| {
                let index = image * count + prior;
                let moves = four(offsets, if rule.share_location { index } else { index * rule.classes + class });
                let corners = decode(rule, four(priors, prior), four(priors, count + prior), moves);
                Detection { class, score: score(prior), corners }
            });
            detections.extend(separate(rule, decoded));
        }
        detections.sort_by(|a, b| b.score.total_cmp(&a.score));
        detections.truncate(rule.keep_top_k.unwrap_or(usize::MAX));
        detections.sort_by_key(|detection| detection.class);
        for (Detection { class, score, corners }, row) in detections.into_iter().zip(&mut rows) {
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

/// Of candidates in falling order of score, those that overlap no better one too much.
fn separate(rule: &Suppression, candidates: impl Iterator<Item = Detection>) -> Vec<Detection> {
    let mut threshold = f64::from(rule.overlap_threshold);
    let mut kept: Vec<Detection> = Vec::new();
    // Those past `keep_top_k` in their own class cannot be among the image's best.
    let most = rule.keep_top_k.unwrap_or(usize::MAX);
    for candidate in candidates {
        if kept.len() < most && kept.iter().all(|better| overlap(better.corners, candidate.corners) <= threshold) {
            kept.push(candidate);
            if rule.eta < 1.0 && threshold > 0.5 {
                threshold *= f64::from(rule.eta);
            }
        }
    }
    kept
}

/// Intersection over union.
fn overlap(a: Corners, b: Corners) -> f64 {
    let area = |[left, top, right, bottom]: Corners| (right - left).max(0.0) * (bottom - top).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}
