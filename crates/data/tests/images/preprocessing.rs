//! Resizing, cropping and normalising.

use sextant_data::{Image, Region, Size, prepare};
use sextant_graph::Tensor;
use sextant_graph::preprocessing::Interpolation::{Bicubic, Bilinear, BilinearAliased};
use sextant_graph::preprocessing::{Centring, Mean, Preprocessing, Resize};

use crate::{difference, fixture, planes, read_ppm};

fn grey(width: usize, levels: &[u8]) -> Image {
    let size = Size { width, height: levels.len() / width };
    Image::from_rgb(size, levels.iter().flat_map(|&level| [level; 3]).collect()).unwrap()
}

fn values(image: &Image, steps: &Preprocessing, channels: usize) -> Vec<f32> {
    prepare(image, steps, channels).unwrap().tensor.values().unwrap().to_vec()
}

fn resized(width: usize, height: usize) -> Preprocessing {
    Preprocessing { resize: Some(Resize::Exact { width, height }), ..Preprocessing::default() }
}

#[test]
fn a_lone_bright_pixel_survives_only_antialiasing() {
    let row = grey(8, &[0, 0, 0, 0, 240, 0, 0, 0]);
    for (interpolation, expected) in [(Bilinear, [26.0, 43.0]), (BilinearAliased, [0.0, 0.0])] {
        assert_eq!(values(&row, &Preprocessing { interpolation, ..resized(2, 1) }, 1), expected);
    }
}

#[test]
fn resizers_give_the_bytes_of_pillow_and_opencv() {
    let noise = read_ppm(&fixture("resizes/noise.ppm"));
    for (name, interpolation) in [("bilinear", Bilinear), ("bicubic", Bicubic), ("aliased", BilinearAliased)] {
        for (width, height) in [(7, 5), (17, 11), (34, 9), (13, 41), (47, 29), (1, 1)] {
            let expected = read_ppm(&fixture(&format!("resizes/{name}_{width}x{height}.ppm")));
            for crop in [None, Some(usize::min(width, height).div_ceil(2))] {
                let steps = Preprocessing { interpolation, crop, ..resized(width, height) };
                let expected = prepare(&expected, &Preprocessing { crop, ..Preprocessing::default() }, 3).unwrap();
                let (largest, _) = difference(&prepare(&noise, &steps, 3).unwrap().tensor, &expected.tensor);
                assert_eq!(largest, 0.0, "{name} to {width}x{height}, cropped to {crop:?}");
            }
        }
    }
}

#[test]
fn a_grey_model_gets_pillows_luma() {
    let noise = read_ppm(&fixture("resizes/noise.ppm"));
    let expected = planes(&read_ppm(&fixture("resizes/grey.ppm")));
    let steps = Preprocessing { bgr: true, ..Preprocessing::default() };
    assert_eq!(values(&noise, &steps, 1), expected.values::<f32>().unwrap()[..22 * 34]);
}

#[test]
fn the_shorter_side_keeps_the_proportions() {
    let steps = Preprocessing { resize: Some(Resize::ShorterSide(10)), ..Preprocessing::default() };
    let turned = Image::open(&fixture("formats/orientation_6.jpg")).unwrap();
    assert_eq!(prepare(&turned, &steps, 3).unwrap().tensor.shape(), [1, 3, 14, 10]);
    assert_eq!(prepare(&turned, &Preprocessing { exif: false, ..steps }, 3).unwrap().tensor.shape(), [1, 3, 10, 14]);
}

#[test]
fn a_crop_is_centred() {
    for (centring, row, expected) in [
        (Centring::Down, &[1, 2, 3, 4][..], 2.0),
        (Centring::Even, &[1, 2, 3, 4], 3.0),
        (Centring::Even, &[1, 2, 3, 4, 5, 6], 3.0),
    ] {
        let steps = Preprocessing { crop: Some(1), centring, ..Preprocessing::default() };
        assert_eq!(values(&grey(row.len(), row), &steps, 1), [expected]);
    }
    let prepared = prepare(&grey(20, &[0; 600]), &Preprocessing { crop: Some(4), ..resized(10, 6) }, 1).unwrap();
    assert_eq!(prepared.region, Region { left: 6.0, top: 5.0, right: 14.0, bottom: 25.0 });
}

#[test]
fn mean_and_std_are_in_the_models_channel_order() {
    let pixel = Image::from_rgb(Size { width: 1, height: 1 }, vec![10, 20, 33]).unwrap();
    let (mean, std) = (Mean::Channels(vec![1.0, 4.0, 2.0]), vec![1.0, 2.0, 8.0]);
    let steps = Preprocessing { bgr: true, mean, scale: 0.5, std, ..Preprocessing::default() };
    assert_eq!(values(&pixel, &steps, 3), [16.0, 4.0, 0.5]);
}

#[test]
fn of_a_larger_mean_image_the_centre_is_taken() {
    let mean = Mean::Image(Tensor::new(&[1, 3, 4, 5], (0..60).map(f64::from).collect()).unwrap());
    let steps = Preprocessing { mean, ..Preprocessing::default() };
    assert_eq!(values(&grey(2, &[100, 100]), &steps, 3), [94.0, 93.0, 74.0, 73.0, 54.0, 53.0]);
}

#[test]
fn impossible_steps_are_errors() {
    let plain = Preprocessing::default;
    let small_mean = Mean::Image(Tensor::new(&[3, 1, 1], vec![0f32; 3]).unwrap());
    let cases = [
        (resized(100_000, 100_000), 3, "the limit is"),
        (resized(usize::MAX, 2), 3, "the limit is"),
        (Preprocessing { resize: Some(Resize::ShorterSide(15_000)), ..plain() }, 3, "60000x15000; the limit is"),
        (resized(0, 5), 3, "no pixels"),
        (Preprocessing { crop: Some(3), ..plain() }, 3, "8x2, which is too small for a crop of 3"),
        (Preprocessing { mean: Mean::Channels(vec![1.0; 3]), ..plain() }, 1, "3 channels, but the model takes 1"),
        (Preprocessing { mean: small_mean, ..plain() }, 3, "smaller than the input"),
        (Preprocessing { std: vec![0.0], ..plain() }, 3, "must not be 0"),
        (Preprocessing { std: vec![], ..plain() }, 3, "0 channels"),
        (plain(), 4, "takes 4 channels"),
    ];
    for (steps, channels, expected) in cases {
        let error = prepare(&grey(8, &[0; 16]), &steps, channels).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}
