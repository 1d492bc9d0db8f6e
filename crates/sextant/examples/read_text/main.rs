//! Reads the text in a photo with PaddleOCR's detector and recogniser, and prints it a line at a time.
//!
//!     cargo run --release --example read_text -- ch_PP-OCRv4_det_infer.onnx ch_PP-OCRv4_rec_infer.onnx photo.jpg

mod layout;
mod regions;

use sextant::{Device, Image, Instance, Model, Preprocessing, Tensor, ctc};

use regions::Region;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The detector sees the photo with its longer side within these bounds, and each side a multiple of `GRID`.
const LONGER_SIDE: [usize; 2] = [736, 1600];
const GRID: usize = 32;

/// The recogniser's input. Widths are padded to a multiple of the step, so that few sizes need a plan.
const LINE_HEIGHT: usize = 48;
const WIDTH_STEP: usize = 160;
const MAX_WIDTH: usize = 3200;

/// What is read with a lower mean probability than this is taken not to be text.
const CONFIDENCE: f64 = 0.5;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [detector, recognizer, photo] = &arguments[..] else {
        return Err("usage: read_text DETECTOR.onnx RECOGNISER.onnx PHOTO".into());
    };
    let (device, photo) = (Device::open_default()?, Image::open(photo)?);
    let (detector, recognizer) = (Model::load(detector)?, Model::load(recognizer)?);
    let characters = recognizer.metadata("character").ok_or("the recogniser has no `character` in its metadata")?;
    // The blank is the first class, and the space the last.
    let alphabet: Vec<&str> = [""].into_iter().chain(characters.lines()).chain([" "]).collect();

    let pixels = prepared(&detector, &photo, photo.width(), photo.height())?;
    let (recognizer, mut pieces) = (recognizer.on(&device), Vec::new());
    for region in detect(&detector.on(&device), &photo)? {
        let probabilities = run(&recognizer, straightened(&pixels, &region)?)?;
        pieces.extend(decode(&probabilities, &alphabet)?.map(|text| (region, text)));
    }
    layout::lines(pieces).iter().for_each(|line| println!("{line}"));
    Ok(())
}

/// The photo as both models take it: 1 x 3 x height x width, blue first, from -1 to 1.
fn prepared(model: &Model, photo: &Image, width: usize, height: usize) -> Result<Tensor> {
    let mut model = model.clone();
    model.set_preprocessing(Preprocessing::new().resize(width, height).bgr(true).mean(&[127.5]).scale(1.0 / 127.5));
    Ok(model.prepare(photo)?)
}

/// For a model with one input and one output.
fn run(instance: &Instance, input: Tensor) -> Result<Tensor> {
    let name = instance.model().inputs().next().ok_or("the model has no input")?;
    Ok(instance.run(&[(name, input)])?.into_values().next().ok_or("the model has no output")?)
}

/// Where the text is, in the photo's pixels.
fn detect(detector: &Instance, photo: &Image) -> Result<Vec<Region>> {
    let (sides, longer) = ([photo.width(), photo.height()], photo.width().max(photo.height()));
    let seen = longer.clamp(LONGER_SIDE[0], LONGER_SIDE[1]);
    let [width, height] = sides.map(|side| (side * seen).div_ceil(longer).next_multiple_of(GRID));
    let map = run(detector, prepared(detector.model(), photo, width, height)?)?;
    if map.shape() != [1, 1, height, width] {
        return Err("the first model is no detector: it does not give a probability for each pixel".into());
    }
    Ok(regions::find(map.values()?, width, [sides[0] as f32 / width as f32, sides[1] as f32 / height as f32]))
}

/// A region of the prepared photo, turned level and scaled to the recogniser's height.
fn straightened(pixels: &Tensor, region: &Region) -> Result<Tensor> {
    let &[_, channels, height, width] = pixels.shape() else { return Err("the photo has not four axes".into()) };
    let columns = ((region.length / region.height * LINE_HEIGHT as f32) as usize).clamp(1, MAX_WIDTH);
    let padded = columns.next_multiple_of(WIDTH_STEP);
    // Where it shrinks, each value is the mean of several points, so that thin strokes are not missed.
    let points = (region.height / LINE_HEIGHT as f32).ceil().max(1.0) as usize;
    let share =
        |index: usize, point: usize, count: usize| (index as f32 + (point as f32 + 0.5) / points as f32) / count as f32;
    let mut line = vec![0f32; channels * LINE_HEIGHT * padded];
    for (plane, rows) in pixels.values::<f32>()?.chunks(height * width).zip(line.chunks_mut(LINE_HEIGHT * padded)) {
        for (row, values) in rows.chunks_mut(padded).enumerate() {
            for (column, value) in values[..columns].iter_mut().enumerate() {
                let at = |point| {
                    region.point(share(column, point % points, columns), share(row, point / points, LINE_HEIGHT))
                };
                let sum: f32 = (0..points * points).map(|point| interpolated(plane, width, at(point))).sum();
                *value = sum / (points * points) as f32;
            }
        }
    }
    Ok(Tensor::new(&[1, channels, LINE_HEIGHT, padded], line)?)
}

/// Bilinear. Beyond the plane's edge, that edge is repeated.
fn interpolated(plane: &[f32], width: usize, [x, y]: [f32; 2]) -> f32 {
    let neighbours = |place: f32, extent: usize| {
        let place = (place - 0.5).clamp(0.0, (extent - 1) as f32);
        [(place as usize, 1.0 - place.fract()), (place.ceil() as usize, place.fract())]
    };
    let along = |row: usize| neighbours(x, width).map(|(column, share)| share * plane[row * width + column]);
    neighbours(y, plane.len() / width).iter().map(|&(row, share)| share * along(row).iter().sum::<f32>()).sum()
}

/// The likeliest text, unless the recogniser is unsure of it.
fn decode(probabilities: &Tensor, alphabet: &[&str]) -> Result<Option<String>> {
    let frames = match *probabilities.shape() {
        [1, frames, classes] if classes == alphabet.len() => frames,
        _ => return Err("the second model is no recogniser: it does not give a probability for each character".into()),
    };
    let logits: Vec<f32> = probabilities.values::<f32>()?.iter().map(|p| p.max(f32::MIN_POSITIVE).ln()).collect();
    let path = ctc::greedy(&Tensor::new(&[frames, alphabet.len()], logits)?, 0)?;
    let sureness: f64 = path.spans().iter().map(|span| span.score.exp()).sum();
    let text: String = path.labels().into_iter().map(|label| alphabet[label]).collect();
    let is_text = !text.trim().is_empty() && sureness >= CONFIDENCE * path.spans().len() as f64;
    Ok(is_text.then(|| text.trim().to_owned()))
}
