//! The fields of SSD's PriorBox and DetectionOutput.

use sextant_graph::Result;
use sextant_graph::layers::{DetectionOutput, PriorBox};
use sextant_graph::primitive::{BoxCoding, Suppression};

use super::message::{Message, Scalar};

/// The most sizes, and the most aspect ratios, of one layer's priors.
const MAX_VARIANTS: usize = 64;

pub fn prior_box(block: &Message<'_>) -> Result<PriorBox> {
    let variances = match positives(block, "variance")?[..] {
        [] => [0.1; 4],
        [all] => [all; 4],
        [left, top, right, bottom] => [left, top, right, bottom],
        _ => return Err(block.reject("variance", "must be given once or four times")),
    };
    Ok(PriorBox {
        sizes: box_sizes(block)?,
        variances,
        clip: block.or("clip", false)?,
        image: pair(block, "img_size", ["img_h", "img_w"])?,
        step: pair(block, "step", ["step_h", "step_w"])?,
        offset: block.or("offset", 0.5)?,
    })
}

/// For each `min_size`: a square, a larger one if there is a `max_size`, then one box for each other aspect ratio.
fn box_sizes(block: &Message<'_>) -> Result<Vec<[f32; 2]>> {
    let (least, most) = (positives(block, "min_size")?, positives(block, "max_size")?);
    if least.is_empty() {
        return Err(block.reject("min_size", "is missing"));
    }
    if !most.is_empty() && most.len() != least.len() {
        return Err(block.reject("max_size", "must be given as often as `min_size`, or not at all"));
    }
    let (mut ratios, flip) = (vec![1.0], block.or("flip", true)?);
    for ratio in positives(block, "aspect_ratio")? {
        if ratios.iter().all(|known| (ratio - known).abs() >= 1e-6) {
            ratios.push(ratio);
            ratios.extend(flip.then(|| ratio.recip()));
        }
    }
    let mut sizes = Vec::new();
    for (index, &side) in least.iter().enumerate() {
        sizes.push([side; 2]);
        sizes.extend(most.get(index).map(|largest| [(side * largest).sqrt(); 2]));
        sizes.extend(ratios[1..].iter().map(|ratio| [side / ratio.sqrt(), side * ratio.sqrt()]));
    }
    Ok(sizes)
}

fn positives(block: &Message<'_>, name: &str) -> Result<Vec<f32>> {
    match block.list(name)? {
        values if values.len() > MAX_VARIANTS => {
            Err(block.reject(name, &format!("may be given {MAX_VARIANTS} times at most")))
        }
        values if values.iter().all(|&value: &f32| value > 0.0) => Ok(values),
        _ => Err(block.reject(name, "must be positive")),
    }
}

/// A positive height and width, given as one field or as two.
fn pair<T>(block: &Message<'_>, both: &str, each: [&str; 2]) -> Result<Option<[T; 2]>>
where
    T: Scalar + Default + PartialOrd,
{
    block.exclusive(both, &each)?;
    let positive = |name: &str| match block.required::<T>(name)? {
        value if value > T::default() => Ok(value),
        _ => Err(block.reject(name, "must be positive")),
    };
    let given = |names: &[&str; 2]| names.iter().any(|name| block.each(name).next().is_some());
    [[both; 2], each]
        .into_iter()
        .find(given)
        .map(|[rows, columns]| Ok([positive(rows)?, positive(columns)?]))
        .transpose()
}

pub fn detection_output(block: &Message<'_>) -> Result<DetectionOutput> {
    let unless_negative =
        |block: &Message<'_>, name, default: isize| block.or(name, default).map(|n| n.try_into().ok());
    let codings =
        [("CORNER", BoxCoding::Corner), ("CENTER_SIZE", BoxCoding::CenterSize), ("CORNER_SIZE", BoxCoding::CornerSize)];
    let rule = block.block("nms_param", |nms| {
        Ok(Suppression {
            classes: block.required("num_classes")?,
            background: unless_negative(block, "background_label_id", 0)?,
            share_location: block.or("share_location", true)?,
            coding: block.choice_from(1, "code_type", &codings)?.unwrap_or(BoxCoding::Corner),
            variance_in_offsets: block.or("variance_encoded_in_target", false)?,
            score_threshold: block.or("confidence_threshold", f32::MIN)?,
            overlap_threshold: nms.or("nms_threshold", 0.3)?,
            eta: nms.or("eta", 1.0)?,
            top_k: unless_negative(nms, "top_k", -1)?,
            keep_top_k: unless_negative(block, "keep_top_k", -1)?,
            clip: block.or("clip", false)?,
        })
    })?;
    Ok(DetectionOutput { rule })
}
