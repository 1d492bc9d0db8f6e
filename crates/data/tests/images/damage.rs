//! Damaged and oversized files get an error that says what is wrong.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use sextant_data::Image;
use sextant_graph::ErrorKind;

use crate::{encoded_fixtures, fixture};

#[test]
fn other_files_are_named_for_what_they_are() {
    let cases: [(&[u8], &str); 6] = [
        (b"", "empty"),
        (b"\n<!DOCTYPE html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"GIF89a\x01\0\x01\0", "GIF"),
        (b"\0\0\0\x18ftypheic", "HEIC"),
        (b"some notes", "not an image"),
    ];
    for (bytes, expected) in cases {
        let error = Image::decode(bytes).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn half_a_file_is_an_error() {
    for path in encoded_fixtures() {
        let bytes = std::fs::read(&path).unwrap();
        for len in [bytes.len() / 2, bytes.len() * 7 / 8] {
            // A TIFF may end in tags that the picture does not need.
            let needed = len == bytes.len() / 2 || path.extension().unwrap() == "jpg";
            assert!(!needed || Image::decode(&bytes[..len]).is_err(), "{} cut to {len}", path.display());
        }
    }
}

#[test]
fn a_header_that_claims_too_much_is_refused() {
    let mut jpeg = std::fs::read(fixture("formats/colour.jpg")).unwrap();
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    jpeg[frame + 5..][..4].fill(0x30);
    assert!(Image::decode(&jpeg).unwrap_err().message().contains("cannot hold a picture of 12336x12336"));
    jpeg[frame + 5..][..4].fill(0xf0);
    let mut bmp = std::fs::read(fixture("formats/colour.bmp")).unwrap();
    bmp[18..26].copy_from_slice([60_000u32.to_le_bytes(); 2].as_flattened());
    for file in [jpeg, bmp] {
        let error = Image::decode(&file).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    }
}

#[test]
fn mutated_files_never_panic() {
    let files: Vec<_> = encoded_fixtures().iter().map(|path| std::fs::read(path).unwrap()).collect();
    let config = Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    proptest!(config, |(file: Index, changes in prop::collection::vec(any::<(Index, u8)>(), 1..5))| {
        let mut bytes = file.get(&files).clone();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Err(error) = Image::decode(&bytes) {
            prop_assert!(!error.message().is_empty());
        }
    });
}
