//! NumPy and safetensors files. `make_arrays.py` wrote those that are read here.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};

use sextant_formats::{npy, safetensors, write_whole};
use sextant_graph::{DType, Tensor};

use crate::evaluation::values;
use crate::scratch::{Scratch, assert_refused, fixture, gzipped};

#[test]
fn numpys_types_and_layouts_are_read() {
    let arrays: BTreeMap<_, _> = npy::read_archive(&fixture("arrays/kinds.npz")).unwrap().into_iter().collect();
    let counting = Tensor::new(&[2, 3, 4], (0..24).map(|n| n as f32).collect()).unwrap();
    for code in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"] {
        let bits = code[1..].parse::<usize>().unwrap() * 8;
        let dtype = if code == "f2" { "f32".to_owned() } else { format!("{}{bits}", &code[..1]) };
        for name in [format!("little/{code}"), format!("big/{code}")] {
            assert_eq!(arrays[&name].dtype().to_string(), dtype, "{name}");
            assert_eq!(arrays[&name].to_f32().unwrap(), counting, "{name}");
        }
    }
    assert_eq!(arrays["fortran"], counting);
    assert_eq!(arrays["bool"], Tensor::new(&[2, 3, 4], [0u8, 1].repeat(12)).unwrap());
    assert_eq!((arrays["empty"].shape(), arrays["empty"].dtype()), (&[0, 3][..], DType::F32));
    assert_eq!(npy::read(&fixture("arrays/scalar.npy")).unwrap(), Tensor::new(&[], vec![2.5f64]).unwrap());
}

#[test]
fn an_archive_reads_back_as_it_was_written() {
    let (mut arrays, folder) = (npy::read_archive(&fixture("arrays/kinds.npz")).unwrap(), Scratch::new());
    arrays.push(("scalar".into(), Tensor::new(&[], vec![1.5f32]).unwrap()));
    let path = folder.file("out.npz", "what was there");
    npy::write_archive(&path, &arrays).unwrap();
    assert_eq!(npy::read_archive(&path).unwrap(), arrays);
    assert_refused(npy::write_archive(&path, &[arrays[0].clone(), arrays[0].clone()]), &["two arrays are named"]);

    let mut bytes = fs::read(&path).unwrap();
    let value = bytes.windows(4).rposition(|four| four == 1.5f32.to_ne_bytes()).unwrap();
    bytes[value] ^= 1;
    assert_refused(npy::read_archive(&folder.file("flipped.npz", bytes)), &["flipped.npz", "`scalar.npy`"]);
}

#[test]
fn a_bad_array_is_refused() {
    let (scalar, folder) = (fs::read(fixture("arrays/scalar.npy")).unwrap(), Scratch::new());
    let claiming = |shape: &str| {
        let at = scalar.windows(5).position(|five| five == b"(), }").unwrap();
        [&scalar[..at], shape.as_bytes(), &scalar[at + shape.len()..]].concat()
    };
    for (bytes, cause) in [
        (scalar[..scalar.len() - 1].to_vec(), "cut short"),
        (claiming("(2000000000,)}"), "cut short"),
        (claiming("(99999,99999)}"), "too large"),
        (claiming("(-1,)}"), "damaged"),
        (b"1,2,3\n".to_vec(), "not a NumPy"),
        (fs::read(fixture("arrays/text.npy")).unwrap(), "`U1`"),
        (fs::read(fixture("arrays/kinds.npz")).unwrap(), ".npz archive"),
    ] {
        assert_refused(npy::read(&folder.file("bad.npy", bytes)), &["bad.npy", cause]);
    }
}

#[test]
fn safetensors_of_every_float_type_are_read_in_any_range() {
    let (bytes, folder) = (fs::read(fixture("arrays/kinds.safetensors")).unwrap(), Scratch::new());
    let expected: Vec<f32> = (0..24).map(|n| n as f32 / 4.0 - 2.0).collect();
    for file in [bytes.clone(), gzipped(&bytes)] {
        let weights = safetensors::read(&folder.file("kinds.safetensors", file)).unwrap();
        assert!(weights.keys().eq(["torch.bfloat16", "torch.float16", "torch.float32", "torch.float64"]));
        for weight in weights.values() {
            assert_eq!((weight.shape(), values(&weight.load().unwrap())), (&[2, 3, 4][..], &expected[..]));
            let mut some = [0.0; 3];
            weight.reader().unwrap()(20, &mut some).unwrap();
            assert_eq!(some, expected[20..23]);
        }
    }
    for (file, cause) in
        [(&bytes[..bytes.len() - 1], "cut short"), (&bytes[..20], "cut short"), (&bytes[1..], "not a safe")]
    {
        assert_refused(safetensors::read(&folder.file("bad.safetensors", file)), &["bad.safetensors", cause]);
    }
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = Scratch::new();
    let path = folder.file("out", "old");
    let failed = write_whole(&path, |file| file.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into())));
    assert_refused(failed, &["out", "cannot write"]);
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    write_whole(&path, |file| file.write_all(b"new")).unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"new");
    assert_refused(write_whole(&folder.path().join("absent/out"), |_| Ok(())), &["absent", "cannot write"]);
}
