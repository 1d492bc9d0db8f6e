//! How samples are prepared for a classifier that does not say.

use sextant_data::Dataset;
use sextant_formats::caffe::Phase;
use sextant_graph::preprocessing::{Mean, Preprocessing, Resize};
use sextant_graph::{Model, Result};

use super::data_layers::{self, Overrides};
use super::imported::is_imported;
use crate::samples::{self, Drawing, has_files};
use crate::{Source, measures, product};

/// ImageNet's mean, blue first.
const IMAGENET_MEAN: [f32; 3] = [104.0, 117.0, 123.0];
/// ImageNet's mean and deviation as torchvision has them: red first, and of pixels from 0 to 1.
const TORCHVISION_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const TORCHVISION_STD: [f32; 3] = [0.229, 0.224, 0.225];
/// A trained colour net with an input of at least this side is taken to be ImageNet's.
const IMAGENET_SIDE: usize = 128;
/// For pictures of any size and a net that states none.
const USUAL_SIDE: usize = 224;
/// Values whose root mean square is above this are too large to train on as they are.
const LARGE: f64 = 4.0;

/// Gives a model that is a Caffe training net the shapes and the preprocessing that its data layer would give this
/// data. The result is how that layer draws its batches.
pub fn adopt_data_layer(model: &mut Model, set: &Dataset) -> Result<Option<Drawing>> {
    let may_have_data_layers = measures::is_judged(model) || model.inputs.iter().any(|input| input.shape.is_none());
    let behind = may_have_data_layers.then(|| data_layers::net_behind(model, Phase::Train)).flatten();
    let Some(mut net) = behind.transpose()? else { return Ok(None) };
    let Some(mirror) = data_layers::reading_layer(&net).map(|layer| layer.transform.mirror) else { return Ok(None) };
    net.model.weights = model.weights.clone();
    let feed =
        data_layers::feed(&net, Overrides { data: Some(set), training_data: Some(set), ..Overrides::default() })?;
    let drawing = Drawing { mirror, ..Drawing::plain(feed.batch_size()) };
    // The model was read for testing, where a net may have an accuracy and no loss.
    if measures::has_loss(&net.model) && !product::is_plain_classifier(&net.model) {
        let Model { preprocessing, labels, unclaimed, .. } = std::mem::take(model);
        let ready = product::for_inference(&net.model, feed.shapes());
        *model = Model { preprocessing, labels, unclaimed, ..ready };
    }
    if model.preprocessing.is_none() {
        model.preprocessing = data_layers::preprocessing(&net, &feed)?;
        for (input, shape) in net.model.inputs.iter().zip(feed.shapes()).filter(|(_, shape)| !shape.is_empty()) {
            let name = net.model.tensor_name(input.tensor);
            let same = model.inputs.iter_mut().filter(|own| model.tensors[own.tensor.0] == name);
            same.for_each(|own| own.shape = Some([&[1], &shape[1..]].concat()));
        }
    }
    Ok(Some(drawing))
}

/// Gives the model a preprocessing if it has none and needs one, and tells whether that was a guess at a trained one's.
pub fn assume_preprocessing(model: &mut Model, set: &Dataset, is_pretrained: bool) -> Result<bool> {
    let Some(input) = model.inputs.first().filter(|_| model.preprocessing.is_none()).cloned() else { return Ok(false) };
    if input.shape.is_none() && has_files(set) {
        model.inputs[0].shape = Some(vec![1, model.image_channels(&input)?, USUAL_SIDE, USUAL_SIDE]);
    }
    let feed = samples::feed(model, set, Drawing::plain(1))?;
    let supply = &feed.supplies()[0];
    let moments = samples::moments(&supply.data, &supply.transform)?;
    let over_channels = |term: &dyn Fn(f64, f64) -> f64| {
        (moments.iter().map(|&[mean, square]| term(mean, square)).sum::<f64>() / moments.len() as f64).sqrt()
    };
    if over_channels(&|_, square| square) < LARGE || !matches!(moments.len(), 1 | 3) {
        return Ok(false);
    }
    let plain = Preprocessing::default();
    let steps = match feed.shapes()[0][..] {
        _ if !is_pretrained => {
            let mean = Mean::Channels(moments.iter().map(|&[mean, _]| mean as f32).collect());
            let deviation = over_channels(&|mean, square| (square - mean * mean).max(0.0)).max(1.0);
            Preprocessing { mean, scale: deviation.recip() as f32, ..plain }
        }
        [_, 3, height, width] if height.min(width) >= IMAGENET_SIDE => {
            let side = if (224..=256).contains(&width) { 256 } else { width + width / 7 };
            let (resize, crop) =
                (height == width).then_some((Resize::Exact { width: side, height: side }, width)).unzip();
            if is_imported(model) {
                let mean = Mean::Channels(TORCHVISION_MEAN.map(|mean| 255.0 * mean).into());
                let resize = resize.map(|_| Resize::ShorterSide(side));
                Preprocessing { resize, crop, mean, scale: 1.0 / 255.0, std: TORCHVISION_STD.into(), ..plain }
            } else {
                Preprocessing { resize, crop, bgr: true, mean: Mean::Channels(IMAGENET_MEAN.into()), ..plain }
            }
        }
        [_, _, _, _] => Preprocessing { scale: 1.0 / 255.0, ..plain },
        _ => return Ok(false),
    };
    model.preprocessing = Some(steps);
    let steps = model.image_steps(&model.inputs[0]);
    match is_pretrained {
        true => tracing::info!("the model does not say how its pictures were prepared; assuming {steps}"),
        false => tracing::debug!("the samples are brought to a mean of 0 and a variance of 1: {steps}"),
    }
    model.preprocessing = Some(steps);
    Ok(is_pretrained)
}
