//! Data sets and their loader, against files that NumPy, h5py and lmdb wrote (`make_fixtures.py`).

mod arrays;
mod batches;
mod damage;
mod pictures;
mod tables;
mod transforms;

use std::fs;
use std::path::{Path, PathBuf};

use sextant_data::{Batch, Batching, Dataset, Image, Loader, Options, Size, Transform};
use sextant_graph::Result;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sets/fixtures").join(name)
}

fn open(path: &Path) -> Result<Dataset> {
    Dataset::open(path, &Options::default())
}

fn batching(size: usize) -> Batching {
    Batching { size, shuffle: false, seed: 0, threads: 1 }
}

fn values(batch: &Batch, field: usize) -> &[f32] {
    batch.tensors[field].values().unwrap()
}

/// All values of each field, from one pass.
fn read_with(data: &Dataset, transform: &Transform) -> Result<Vec<Vec<f32>>> {
    let mut fields = vec![Vec::new(); data.fields().len()];
    for batch in Loader::single_pass(data, transform, batching(4))? {
        let batch = batch?;
        fields.iter_mut().enumerate().for_each(|(field, all)| all.extend(values(&batch, field)));
    }
    Ok(fields)
}

fn read(data: &Dataset) -> Vec<Vec<f32>> {
    read_with(data, &Transform::default()).unwrap()
}

/// The data and the labels by the rule of `make_fixtures.py`.
fn expected(count: usize, len: usize) -> Vec<Vec<f32>> {
    let data = (0..count).flat_map(|sample| (0..len).map(move |at| ((7 * sample + 3 * at) % 101) as f32));
    vec![data.collect(), (0..count).map(|sample| (sample % 5) as f32).collect()]
}

fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    path
}

/// A square whose pixels are red `shade`, green their own number, and blue 200.
fn png(shade: u8, side: usize) -> Vec<u8> {
    let pixels = (0..side * side).flat_map(|at| [shade, at as u8, 200]).collect();
    Image::from_rgb(Size { width: side, height: side }, pixels).unwrap().encode_for(Path::new("a.png")).unwrap()
}

fn idx(code: u8, shape: &[u32], elements: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let extents = shape.iter().flat_map(|extent| extent.to_be_bytes());
    [0, 0, code, shape.len() as u8].into_iter().chain(extents).chain(elements).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packed, bytes).unwrap();
    packed.finish().unwrap()
}

/// The error for the first label that is not below `classes`.
fn label_error(data: &Dataset, classes: f32) -> Result<()> {
    data.visit(1, |label| match label[0] < classes {
        true => Ok(()),
        false => Err(sextant_graph::Error::invalid(format!("the label is {}", label[0]))),
    })
}

#[track_caller]
fn assert_says<T>(result: Result<T>, parts: &[&str]) {
    let text = result.err().expect("an error").to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "`{text}` lacks one of {parts:?}");
}
