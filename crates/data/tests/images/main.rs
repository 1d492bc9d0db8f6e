//! Images, from files to a model's input. The expected pixels are Pillow's and OpenCV's: see `make_fixtures.py`.

mod damage;
mod drawing;
mod files;
mod formats;
mod preprocessing;

use std::path::{Path, PathBuf};

use sextant_data::{Image, Size, prepare};
use sextant_graph::Tensor;
use sextant_graph::preprocessing::Preprocessing;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/images/fixtures").join(name)
}

/// Every encoded image among the fixtures.
fn encoded_fixtures() -> Vec<PathBuf> {
    let paths = fixture("formats").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().unwrap() != "ppm").collect();
    paths.sort();
    assert!(paths.len() > 30);
    paths
}

fn read_ppm(path: &Path) -> Image {
    let file = std::fs::read(path).unwrap();
    let parts: Vec<&[u8]> = file.splitn(5, u8::is_ascii_whitespace).collect();
    let [width, height] = [parts[1], parts[2]].map(|digits| str::from_utf8(digits).unwrap().parse().unwrap());
    Image::from_rgb(Size { width, height }, parts[4].to_vec()).unwrap()
}

/// The upright picture as planes of red, green and blue.
fn planes(image: &Image) -> Tensor {
    prepare(image, &Preprocessing::default(), 3).unwrap().tensor
}

/// The largest and the mean difference between two pictures of one size.
fn difference(actual: &Tensor, expected: &Tensor) -> (f32, f32) {
    assert_eq!(actual.shape(), expected.shape());
    let pairs = actual.values::<f32>().unwrap().iter().zip(expected.values::<f32>().unwrap());
    let gaps = pairs.map(|(a, b)| (a - b).abs());
    (gaps.clone().fold(0.0, f32::max), gaps.sum::<f32>() / actual.len() as f32)
}
