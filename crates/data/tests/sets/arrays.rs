//! IDX, npz, HDF5 and LMDB.

use sextant_data::{CaffeTransform, Dataset, Kind, Options, Transform};
use tempfile::tempdir;

use crate::{assert_says, expected, fixture, gzip, idx, label_error, open, read, read_with, write};

#[test]
fn each_form_gives_the_same_samples() {
    let archives = ["stored", "deflated", "fortran", "keras", "named", "classes"].map(|name| format!("{name}.npz"));
    let files = ["contiguous", "chunked", "split", "lzf", "checked", "latest"].map(|name| format!("{name}.h5"));
    for name in archives.iter().chain(&files) {
        let data = open(&fixture(name)).unwrap();
        assert_eq!((data.len(), &*data.fields()[0].shape), (23, &[3, 4, 5][..]), "{name}");
        assert_eq!(read(&data), expected(23, 60), "{name}");
        assert_says(label_error(&data, 4.0), &[name, "sample 4: the label is 4"]);
    }
}

#[test]
fn every_type_of_number_is_read() {
    let fields = read(&open(&fixture("types.npz")).unwrap());
    assert_eq!(fields, vec![expected(23, 60).remove(0); 12]);
}

#[test]
fn a_file_with_two_sets_gives_the_one_asked_for() {
    for name in ["keras.npz", "latest.h5"] {
        let data = Dataset::open(&fixture(name), &Options { test: true, ..Options::default() }).unwrap();
        assert_eq!(read(&data), expected(6, 60), "{name}");
    }
}

#[test]
fn an_archive_names_its_classes() {
    for name in ["named.npz", "classes.npz"] {
        assert_eq!(open(&fixture(name)).unwrap().classes().unwrap(), ["ant", "bee", "cat", "dog", "émeu"]);
    }
}

#[test]
fn arrays_that_cannot_serve_are_named() {
    let select = |name: &str| open(&fixture(name))?.select(&["data", "label"]);
    assert_says(select("uneven.npz"), &["uneven.npz", "`data` has 23 samples, but `label` has 22"]);
    assert_says(select("complex.npz"), &["complex.npz", "`data`", "c8"]);
}

#[test]
fn inputs_are_matched_by_name_and_then_by_order() {
    let data = open(&fixture("pairs.h5")).unwrap();
    let fields = read(&data.select(&["similar", "first", "left"]).unwrap());
    let odd = (0..23).map(|sample| (sample % 5 % 2) as f32).collect();
    assert_eq!(fields, [odd, expected(23, 3).remove(0), expected(23, 2).remove(0)]);
    assert_says(data.select(&["a", "b", "c", "d"]), &["the input `d`", "`left`, `right`, `similar`"]);
}

#[test]
fn chunks_that_were_never_written_hold_the_fill_value() {
    let mut values = expected(150, 2).remove(0);
    values[140..150].fill(200.0);
    assert_eq!(read(&open(&fixture("sparse.h5")).unwrap()), [values]);
}

#[test]
fn a_list_of_hdf5_files_is_joined() {
    let folder = tempdir().unwrap();
    write(folder.path(), "part one.h5", std::fs::read(fixture("split.h5")).unwrap());
    let pair = format!("part one.h5\r\n\r\n{}\r\n", fixture("contiguous.h5").display());
    // The longer list has more files than are kept open.
    for pairs in [1, 40] {
        let data = open(&write(folder.path(), "list.txt", pair.repeat(pairs))).unwrap();
        assert_eq!(read(&data), expected(23, 60).iter().map(|field| field.repeat(2 * pairs)).collect::<Vec<_>>());
        assert!(data.place(25).to_string().ends_with("contiguous.h5 (sample 2)"));
    }
    assert_says(open(&write(folder.path(), "gap.txt", format!("{pair}lost.h5"))), &["gap.txt:4", "lost.h5"]);
    let unlike = format!("{pair}{}", fixture("sparse.h5").display());
    assert_says(open(&write(folder.path(), "unlike.txt", unlike)), &["unlike.txt:4", "`data` is 2", "3x4x5"]);
}

#[test]
fn each_form_of_datum_is_read() {
    let as_caffe = Transform::caffe(CaffeTransform::default()).unwrap();
    for (name, count, len) in [("raw", 100, 60), ("large", 3, 6000), ("floats", 8, 60), ("encoded", 8, 60)] {
        let folder = fixture(&format!("{name}_lmdb"));
        for path in [folder.join("data.mdb"), folder.clone()] {
            let data = open(&path).unwrap();
            assert_eq!((data.kind(), read_with(&data, &as_caffe).unwrap()), (Kind::Lmdb, expected(count, len)));
            assert_says(label_error(&data, 2.0), &["key `00000002`: the label is 2"]);
        }
        assert_eq!(folder.read_dir().unwrap().count(), 1, "nothing is written beside the database");
    }
}

#[test]
fn a_value_that_is_no_datum_is_skipped() {
    let data = open(&fixture("faulty_lmdb")).unwrap();
    assert_eq!((&*read(&data)[1], data.skipped()), (&[0.0, 2.0, 4.0][..], 2));
}

#[test]
fn leveldb_is_told_how_to_convert() {
    let folder = tempdir().unwrap();
    write(folder.path(), "CURRENT", "MANIFEST-000002\n");
    write(folder.path(), "MANIFEST-000002", "");
    assert_says(open(folder.path()), &["LevelDB", "--backend=lmdb", "plyvel"]);
}

#[test]
fn idx_of_every_type_finds_its_labels() {
    type Encode = fn(f32) -> Vec<u8>;
    let types: [(u8, Encode); 6] = [
        (0x08, |x| vec![x as u8]),
        (0x09, |x| vec![-x as i8 as u8]),
        (0x0b, |x| (-x as i16).to_be_bytes().into()),
        (0x0c, |x| (-x as i32).to_be_bytes().into()),
        (0x0d, |x| (-x).to_be_bytes().into()),
        (0x0e, |x| f64::from(-x).to_be_bytes().into()),
    ];
    for (code, encode) in types {
        // Large enough to be read from the disk.
        let (folder, mut fields) = (tempdir().unwrap(), expected(700, 99));
        let images = idx(code, &[700, 9, 11], fields[0].iter().copied().flat_map(encode));
        let labels = idx(8, &[700], fields[1].iter().map(|&label| label as u8));
        let path = match code % 2 {
            0 => write(folder.path(), "train-images-idx3-ubyte.gz", gzip(&images)),
            _ => write(folder.path(), "train-images.idx3-ubyte", images),
        };
        assert_says(open(&path).unwrap().select(&["data", "label"]), &["`label`", "beside the images"]);
        write(folder.path(), "t10k-labels-idx1-ubyte", idx(8, &[1], [0]));
        write(folder.path(), "train-labels-idx1-ubyte.gz", gzip(&labels));
        let data = open(&path).unwrap();
        fields[0].iter_mut().filter(|_| code != 0x08).for_each(|value| *value = -*value);
        assert_eq!((&*data.fields()[0].shape, read(&data)), (&[1, 9, 11][..], fields));
    }
}

#[test]
fn idx_files_that_do_not_belong_together_are_refused() {
    let folder = tempdir().unwrap();
    let images = write(folder.path(), "a-images-idx3-ubyte", idx(8, &[2, 1, 1], [1, 2]));
    let labels = write(folder.path(), "a-labels-idx1-ubyte", idx(8, &[3], [0, 1, 2]));
    assert_says(open(&images), &["2 images", "a-labels-idx1-ubyte has 3 labels"]);
    assert_says(open(&labels), &["holds labels"]);
    assert_says(open(folder.path()), &["a-images-idx3-ubyte"]);
}

#[test]
fn mnist_has_its_known_digits() {
    let Some(path) = sextant_testing::shared_data("mnist/t10k-images-idx3-ubyte.gz") else { return };
    let fields = read(&open(&path).unwrap());
    assert_eq!(fields[1][..10], [7.0, 2.0, 1.0, 0.0, 4.0, 1.0, 4.0, 9.0, 5.0, 9.0]);
    // As NumPy sums the file's bytes.
    assert_eq!(fields[0].iter().map(|&pixel| pixel as u64).sum::<u64>(), 264_923_200);
}
