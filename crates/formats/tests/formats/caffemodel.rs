//! Weights and mean images, in files put together here field by field.

use sextant_formats::caffe;
use sextant_graph::{Model, Result, Tensor};
use sextant_testing::assert_close;

use crate::evaluation::{evaluate, values, y_of_x};
use crate::scratch::{Scratch, assert_refused, gzipped, net};

fn varint(value: usize) -> Vec<u8> {
    if value < 128 { vec![value as u8] } else { [vec![value as u8 | 128], varint(value >> 7)].concat() }
}

fn delimited(number: usize, payload: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(number << 3 | 2), &varint(payload.as_ref().len()), payload.as_ref()].concat()
}

fn shape(extents: &[usize]) -> Vec<u8> {
    delimited(7, delimited(1, extents.iter().flat_map(|&extent| varint(extent)).collect::<Vec<_>>()))
}

fn old_shape(extents: [usize; 4]) -> Vec<u8> {
    (1..).zip(extents).flat_map(|(number, extent)| [varint(number << 3), varint(extent)].concat()).collect()
}

fn singles(values: &[f32]) -> Vec<u8> {
    delimited(5, values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
}

fn doubles(values: &[f32]) -> Vec<u8> {
    delimited(8, values.iter().flat_map(|&value| f64::from(value).to_le_bytes()).collect::<Vec<_>>())
}

fn blob(extents: &[usize], values: &[f32]) -> Vec<u8> {
    [singles(values), shape(extents)].concat()
}

/// A layer, given the numbers of the fields for itself, its name and its blobs.
fn stored([layer, name_field, blob_field]: [usize; 3], name: &str, blobs: &[Vec<u8>]) -> Vec<u8> {
    let blobs = blobs.iter().flat_map(|blob| delimited(blob_field, blob));
    delimited(layer, delimited(name_field, name).into_iter().chain(blobs).collect::<Vec<_>>())
}

const PRESENT: [usize; 3] = [100, 1, 7];
const MATRIX: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
const DENSE: &str =
    "input: 'x'\nlayer { name: 'fc8' type: 'InnerProduct' bottom: 'x' top: 'y' inner_product_param { num_output: 2 } }";

fn dense_weights(name: &str) -> Vec<u8> {
    stored(PRESENT, name, &[blob(&[2, 3], &MATRIX), blob(&[2], &[0.5, -0.5])])
}

fn loaded(text: &str, weights: &[u8], folder: &Scratch) -> Result<Model> {
    let mut model = net(text)?;
    caffe::load_weights(&mut model, &folder.file("w.caffemodel", weights))?;
    Ok(model)
}

fn dense_answer(weights: &[u8]) -> Result<Vec<f32>> {
    y_of_x(&loaded(DENSE, weights, &Scratch::new())?, &[1, 3], &[1.0, 10.0, 100.0])
}

#[test]
fn every_encoding_gives_the_same_weights() {
    let with_matrix = |matrix: Vec<u8>| stored(PRESENT, "fc8", &[matrix, blob(&[2], &[0.5, -0.5])]);
    let old = [
        [old_shape([1, 1, 2, 3]), singles(&MATRIX)].concat(),
        [old_shape([1, 1, 1, 2]), singles(&[0.5, -0.5])].concat(),
    ];
    let unpacked = MATRIX.iter().flat_map(|value| [&[5 << 3 | 5], &value.to_le_bytes()[..]].concat());
    for (what, file) in [
        ("present", [delimited(1, "net"), stored(PRESENT, "relu", &[]), dense_weights("fc8")].concat()),
        ("gzipped", gzipped(&dense_weights("fc8"))),
        (
            "gzipped, too large for memory",
            [gzipped(&delimited(99, vec![0; 1 << 20])).repeat(17), gzipped(&dense_weights("fc8"))].concat(),
        ),
        ("V1", stored([2, 4, 6], "fc8", &old)),
        ("V0", delimited(2, stored([1, 1, 50], "fc8", &old))),
        ("doubles", with_matrix([shape(&[2, 3]), doubles(&MATRIX)].concat())),
        ("pieces", with_matrix([singles(&MATRIX[..2]), shape(&[2, 3]), singles(&MATRIX[2..])].concat())),
        ("unpacked", with_matrix(unpacked.chain(delimited(7, [8, 2, 8, 3])).collect())),
        ("with gradients", with_matrix([blob(&[2, 3], &MATRIX), delimited(6, [0; 24])].concat())),
    ] {
        assert_eq!(dense_answer(&file).unwrap(), [321.5, 653.5], "{what}");
    }
}

#[test]
fn a_file_that_is_not_the_weights_is_named_for_what_it_is() {
    let good = dense_weights("fc8");
    let (matrix, bias, packed) = (blob(&[2, 3], &MATRIX), blob(&[2], &[0.0; 2]), gzipped(&good));
    let table: [(&[u8], &str); 11] = [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html>\n<html></html>", "HTML page"),
        (&good[..good.len() / 2], "cut short"),
        (&packed[..packed.len() / 2], "cut short"),
        (b"", "empty"),
        (&[0; 64], "damaged"),
        (DENSE.as_bytes(), "this is text"),
        (b"\x89HDF\r\n\x1a\n\0\0\0\0", "HDF5"),
        (&[8, 100, 18, 1, b'a'], "solver's state"),
        (&stored(PRESENT, "fc8", &[blob(&[2, 4], &MATRIX)]), "a blob of 2x4 holds 6 values"),
        (&stored(PRESENT, "fc8", &[blob(&[1 << 20, 1 << 20], &[])]), "too large"),
    ];
    for (file, cause) in table {
        assert_refused(dense_answer(file), &["w.caffemodel", cause]);
    }
    assert_refused(dense_answer(&stored(PRESENT, "fc8", &[matrix])), &["`fc8`", "takes 2 blobs", "bias_term"]);
    let other = stored(PRESENT, "fc8", &[blob(&[3, 2], &MATRIX), bias]);
    assert_refused(dense_answer(&other), &["`fc8`", "of 2x3, but the stored one is 3x2"]);
}

#[test]
fn a_renamed_layer_loads_but_does_not_run() {
    let folder = Scratch::new();
    let model = loaded(DENSE, &[dense_weights("conv1"), dense_weights("fc8_old")].concat(), &folder).unwrap();
    assert_eq!(model.unclaimed, ["conv1", "fc8_old"]);
    assert_refused(y_of_x(&model, &[1, 3], &[0.0; 3]), &["net.prototxt:2", "layer `fc8`", "`fc8_old`"]);
}

#[test]
fn layers_share_the_weights_that_they_name_alike() {
    for (keyword, param) in [("layer", "param { name: 'w' } param { name: 'b' }"), ("layers", "param: ['w', 'b']")] {
        let layer = |name: &str| {
            let fields = "type: INNER_PRODUCT bottom: 'x' inner_product_param { num_output: 2 }";
            format!("{keyword} {{ name: '{name}' top: '{name}' {fields} {param} }}")
        };
        let (text, folder) = (format!("input: 'x' {} {}", layer("first"), layer("y")), Scratch::new());
        let model = loaded(&text, &dense_weights("first"), &folder).unwrap();
        assert_eq!(model.weights.keys().collect::<Vec<_>>(), ["first.bias", "first.weight"]);
        assert_eq!(y_of_x(&model, &[1, 3], &[1.0, 0.0, 0.0]).unwrap(), [1.5, 3.5]);
    }
}

#[test]
fn a_file_that_changes_after_loading_is_not_read() {
    let folder = Scratch::new();
    let model = loaded(DENSE, &dense_weights("fc8"), &folder).unwrap();
    folder.file("w.caffemodel", dense_weights("a longer name"));
    assert_refused(y_of_x(&model, &[1, 3], &[0.0; 3]), &["w.caffemodel", "has changed"]);
}

#[test]
fn an_infogain_matrix_is_read_from_its_own_file() {
    let folder = Scratch::new();
    folder.file("gains.binaryproto", [old_shape([1, 1, 2, 2]), singles(&[1.0, 2.0, 3.0, 4.0])].concat());
    let text = "input: ['x', 'label']
        layer { type: 'InfogainLoss' bottom: ['x', 'label'] top: 'y'
                infogain_loss_param { source: 'gains.binaryproto' } }";
    let model = caffe::read_net(&folder.file("net.prototxt", text)).unwrap();
    let inputs = [("x", vec![0.0f32; 2]), ("label", vec![1.0])];
    let inputs = inputs.map(|(name, values)| (name.to_owned(), Tensor::new(&[1, values.len()], values).unwrap()));
    assert_close("loss", values(&evaluate(&model, &inputs, &["y"]).unwrap()[0]), &[7.0 * 2f32.ln()], 1e-6);
}

#[test]
fn a_mean_is_one_image() {
    let read = |file: Vec<u8>| caffe::read_mean(&Scratch::new().file("mean.binaryproto", file));
    let expected = Tensor::new(&[3, 1, 2], MATRIX.to_vec()).unwrap();
    for file in [[old_shape([1, 3, 1, 2]), singles(&MATRIX)].concat(), gzipped(&blob(&[3, 1, 2], &MATRIX))] {
        assert_eq!(read(file).unwrap(), expected);
    }
    assert_refused(read(blob(&[2, 3, 1, 1], &MATRIX)), &["mean.binaryproto", "not one image"]);
    assert_refused(read(Vec::new()), &["mean.binaryproto", "empty"]);
}
