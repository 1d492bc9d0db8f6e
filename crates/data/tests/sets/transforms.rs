//! Crops, mirrors, means and scales.

use std::collections::BTreeSet;

use sextant_data::{CaffeTransform, Dataset, Image, Loader, Position, Size, Transform, prepare};
use sextant_graph::Tensor;
use sextant_graph::preprocessing::{Mean, Preprocessing, Resize};
use tempfile::tempdir;

use crate::{assert_says, batching, fixture, open, png, read_with, values, write};

fn one_sample(shape: &[usize], values: Vec<f32>) -> Dataset {
    Dataset::from_tensors(vec![("data".into(), Tensor::new(&[&[1], shape].concat(), values).unwrap())]).unwrap()
}

fn counting(len: u16) -> Vec<f32> {
    (0..len).map(f32::from).collect()
}

/// The different samples that training makes.
fn augmented(data: &Dataset, transform: &Transform) -> BTreeSet<Vec<i32>> {
    let batches = Loader::training(data, transform, batching(1), Position::default()).unwrap().take(300);
    batches.map(|batch| values(&batch.unwrap(), 0).iter().map(|&value| value as i32).collect()).collect()
}

#[test]
fn caffe_crops_the_mean_with_the_picture_and_mirrors_last() {
    // Each value less its mean is 10 times its place in the 3x4 picture.
    let data = one_sample(&[1, 3, 4], counting(12).iter().map(|place| place * place + 10.0 * place).collect());
    let mean_image = Tensor::new(&[1, 3, 4], counting(12).iter().map(|place| place * place).collect()).ok();
    let param = CaffeTransform { scale: 0.5, mirror: true, crop_size: Some(2), mean_image, ..Default::default() };
    let transform = Transform::caffe(param).unwrap();
    assert_eq!(read_with(&data, &transform).unwrap(), [[5.0, 10.0, 25.0, 30.0]]);
    let crops =
        [0, 1, 2, 4, 5, 6].map(|at| [[0, 1, 4, 5], [1, 0, 5, 4]].map(|crop| crop.map(|it| 5 * (at + it)).into()));
    assert_eq!(augmented(&data, &transform), crops.into_iter().flatten().collect());
}

#[test]
fn caffe_decodes_to_blue_green_red() {
    let folder = tempdir().unwrap();
    write(folder.path(), "a/a.png", png(50, 2));
    let (data, mean_values) = (open(folder.path()).unwrap(), vec![100.0, 1.0, 10.0]);
    let transform = Transform::caffe(CaffeTransform { mean_values, ..Default::default() }).unwrap();
    let planes = [[100.0; 4], [-1.0, 0.0, 1.0, 2.0], [40.0; 4]];
    assert_eq!(read_with(&data, &transform).unwrap()[0], planes.as_flattened());
}

#[test]
fn stored_preprocessing_prepares_a_picture_as_testing_did() {
    let folder = tempdir().unwrap();
    let path = write(folder.path(), "a/a.png", png(50, 9));
    let (data, image) = (open(folder.path()).unwrap(), Image::open(&path).unwrap());
    let (resize, mean_image) = (Some(Size { width: 7, height: 6 }), Tensor::new(&[3, 6, 7], counting(126)).ok());
    let caffe =
        CaffeTransform { scale: 0.25, mirror: true, crop_size: Some(4), mean_image, resize, ..Default::default() };
    let (resize, mean) = (Some(Resize::ShorterSide(6)), Mean::Channels(vec![1.0, 2.0, 3.0]));
    let steps = Preprocessing { resize, crop: Some(5), mean, std: vec![2.0, 3.0, 4.0], ..Default::default() };
    for (transform, variants) in [(Transform::caffe(caffe), 24), (Transform::pictures(steps, 3, false), 4)] {
        let transform = transform.unwrap();
        let prepared = prepare(&image, &transform.preprocessing(&data).unwrap().unwrap(), 3).unwrap();
        assert_eq!(read_with(&data, &transform).unwrap()[0], prepared.tensor.values::<f32>().unwrap());
        assert_eq!(augmented(&data, &transform).len(), variants);
    }
}

#[test]
fn arrays_are_pictures_for_a_model_that_takes_those() {
    let rgb = Transform::pictures(Preprocessing::default(), 3, false).unwrap();
    let [raw, encoded] = ["raw_lmdb", "encoded_lmdb"].map(|name| read_with(&open(&fixture(name)).unwrap(), &rgb));
    assert_eq!(raw.unwrap()[0][..8 * 60], encoded.unwrap()[0]);

    let planes: Vec<f32> = (0..90).map(|at| (at % 30 * 3 + at / 30) as f32).collect();
    assert_eq!(read_with(&one_sample(&[5, 6, 3], counting(90)), &rgb).unwrap()[0], planes);
    assert_eq!(read_with(&one_sample(&[2, 3], counting(6)), &rgb).unwrap()[0], counting(6).repeat(3));
    assert_says(rgb.shapes(&one_sample(&[1, 2], vec![0.5, 0.25])), &["whole numbers"]);
}

#[test]
fn a_model_of_arrays_stores_their_size() {
    let transform = Transform::caffe(CaffeTransform { scale: 0.5, ..Default::default() }).unwrap();
    let resize = Some(Resize::Exact { width: 3, height: 2 });
    let steps = transform.preprocessing(&one_sample(&[1, 2, 3], counting(6))).unwrap();
    assert_eq!(steps, Some(Preprocessing { resize, scale: 0.5, ..Default::default() }));
    let row = one_sample(&[3], counting(3));
    assert_eq!(
        (transform.preprocessing(&row).unwrap(), read_with(&row, &transform).unwrap()),
        (None, vec![vec![0.0, 0.5, 1.0]])
    );
}

#[test]
fn a_transform_that_does_not_fit_is_an_error_at_the_start() {
    let shapes = |shape: &[usize], param| Transform::caffe(param)?.shapes(&one_sample(shape, counting(12)));
    let crop = CaffeTransform { crop_size: Some(4), ..Default::default() };
    assert_says(shapes(&[1, 3, 4], crop.clone()), &["4x3", "crop of 4"]);
    assert_says(shapes(&[12], crop), &["for pictures"]);
    let means = CaffeTransform { mean_values: vec![1.0; 3], ..Default::default() };
    assert_says(shapes(&[1, 3, 4], means.clone()), &["3 channels"]);
    let mean_image = Tensor::new(&[1, 3, 4], counting(12)).ok();
    assert_says(shapes(&[1, 3, 4], CaffeTransform { mean_image, ..means }), &["mean_file"]);
}
