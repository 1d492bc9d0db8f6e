//! Files that are cut short, damaged, or something else.

use std::fs;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use sextant_data::Transform;
use tempfile::tempdir;

use crate::{assert_says, fixture, gzip, idx, open, png, read_with, write};

/// Each with whether a checksum covers its values.
fn binary_files() -> Vec<(&'static str, Vec<u8>, bool)> {
    let images = idx(8, &[9, 4, 5], 0..180);
    let mut files = vec![("gzipped IDX", gzip(&images), true), ("IDX", images, false)];
    let archives = ["stored.npz", "deflated.npz", "fortran.npz", "named.npz"];
    let hdf5 = ["contiguous.h5", "split.h5", "lzf.h5", "latest.h5", "sparse.h5"];
    let databases = ["raw_lmdb/data.mdb", "large_lmdb/data.mdb", "encoded_lmdb/data.mdb"];
    let names = archives.into_iter().chain(hdf5).chain(databases);
    files.extend(names.map(|name| (name, fs::read(fixture(name)).unwrap(), name.ends_with("npz"))));
    files
}

fn outcome(bytes: &[u8]) -> sextant_graph::Result<Vec<Vec<f32>>> {
    let folder = tempdir().unwrap();
    let result = open(&write(folder.path(), "set", bytes)).and_then(|data| read_with(&data, &Transform::default()));
    result.inspect_err(|error| assert!(error.location().is_some_and(|at| at.file.ends_with("set")), "{error}"))
}

#[test]
fn a_cut_file_is_an_error_unless_all_its_samples_are_there() {
    for (name, bytes, _) in binary_files() {
        let whole = outcome(&bytes).unwrap();
        assert!(outcome(&bytes[..bytes.len() / 2]).is_err(), "{name}");
        for len in (0..bytes.len()).step_by(bytes.len() / 40 + 1).chain([bytes.len() - 1]) {
            assert!(outcome(&bytes[..len]).ok().is_none_or(|fields| fields == whole), "{name} cut at {len}");
        }
    }
}

#[test]
fn damage_never_panics_and_checksums_are_compared() {
    let mut random = TestRng::from_seed(RngAlgorithm::XorShift, &[7; 16]);
    for (name, bytes, is_checked) in binary_files() {
        let whole = outcome(&bytes).unwrap();
        // Zeros are mostly padding.
        let places: Vec<usize> = (0..bytes.len() - 1).filter(|&at| bytes[at] != 0).collect();
        for _ in 0..if sextant_testing::is_full() { 600 } else { 100 } {
            let (mut damaged, at) = (bytes.clone(), places[random.random_range(0..places.len())]);
            damaged[(at + random.random_range(0..8)).min(bytes.len() - 1)] = random.random();
            // A damaged name can hide or reorder an array, but not change one.
            let is_right = |fields: Vec<Vec<f32>>| fields.iter().all(|field| whole.contains(field));
            assert!(outcome(&damaged).ok().is_none_or(is_right) || !is_checked, "{name} near {at}");
        }
    }
}

#[test]
fn damaged_text_never_panics() {
    let mut random = TestRng::from_seed(RngAlgorithm::XorShift, &[9; 16]);
    for text in ["a,b,label\n1.5,2,cat\n3,\"4\",dög\n5,6,cat\n", "path label\n\"a é.png\" 1\nb.jpg,2\n", "a.h5\n"] {
        for _ in 0..300 {
            let mut bytes = text.as_bytes()[..random.random_range(1..=text.len())].to_vec();
            for _ in 0..random.random_range(0..4) {
                let (at, marks) = (random.random_range(0..bytes.len()), b"\",;\t \n\r#.-\xff\0");
                bytes[at] = marks[random.random_range(0..marks.len())];
            }
            assert!(outcome(&bytes).ok().is_none_or(|fields| !fields[0].is_empty()));
        }
    }
}

#[test]
fn other_files_are_called_what_they_are() {
    let cases: [(&[u8], &str); 7] = [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (&png(0, 2), "one picture"),
        (&[9, 1, 2, 3, 250, 4], "not a data set of a known kind"),
        (b"Dear reader,\nhere are no numbers.\n", "no rows of numbers"),
        (&idx(0x0e, &[u32::MAX; 4], [0; 8]), "cut short"),
    ];
    cases.into_iter().for_each(|(bytes, says)| assert_says(outcome(bytes), &[says]));
    assert_says(outcome(&idx(8, &[0, 2, 2], [])), &["no samples"]);
    assert_says(open(&fixture("absent")), &["absent", "cannot read"]);
}

#[test]
fn a_file_that_shrinks_while_it_is_open_is_an_error() {
    let folder = tempdir().unwrap();
    let path = write(folder.path(), "set", idx(8, &[100, 80, 80], vec![1; 640_000]));
    let data = open(&path).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_len(16).unwrap();
    assert_says(read_with(&data, &Transform::default()), &["none of the 100 samples", "shrunk"]);
}
