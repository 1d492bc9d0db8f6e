//! Folders of images, and files of labels.

use std::fs;

use sextant_data::{list_images, read_labels};
use sextant_graph::Result;

use crate::fixture;

#[test]
fn a_folder_lists_its_images_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let inside = |name: &str| folder.path().join(name);
    assert!(list_images(folder.path())[0].as_ref().unwrap_err().message().contains("holds no"));
    fs::create_dir(inside("cats")).unwrap();
    for name in ["z.png", "cats/no_extension", "._z.png"] {
        fs::copy(fixture("formats/colour.png"), inside(name)).unwrap();
    }
    for name in ["broken.JPG", "notes.txt"] {
        fs::write(inside(name), "text").unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path(), inside("loop")).unwrap();
    let listed: Result<Vec<_>> = list_images(folder.path()).into_iter().collect();
    assert_eq!(listed.unwrap(), ["broken.JPG", "cats/no_extension", "z.png"].map(inside));
}

fn labels(bytes: &[u8]) -> Result<Vec<String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    read_labels(file.path())
}

#[test]
fn labels_read_the_same_however_they_were_saved() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let files = [
        "tench, Tinca tinca\ncafé".into(),
        "\u{feff}tench, Tinca tinca\r\ncafé\r\n\r\n".into(),
        " tench, Tinca tinca \rcafé\t\r".into(),
        "n01440764\u{a0}tench, Tinca tinca\nn01443537\tcafé\n".into(),
        "0: tench, Tinca tinca\n1: café\n".into(),
        utf16("\u{feff}tench, Tinca tinca\r\ncafé\r\n", u16::to_le_bytes),
        utf16("\u{feff}tench, Tinca tinca\ncafé", u16::to_be_bytes),
        utf16("tench, Tinca tinca\ncafé", u16::to_le_bytes),
    ];
    for file in files {
        assert_eq!(labels(&file).unwrap(), ["tench, Tinca tinca", "café"], "{file:?}");
    }
}

#[test]
fn labels_keep_their_places_and_their_numbers() {
    assert_eq!(labels(b"\ncat\n\ndog\n").unwrap(), ["", "cat", "", "dog"]);
    assert_eq!(labels(b"0\n1\n").unwrap(), ["0", "1"]);
    assert_eq!(labels(b"30 km/h\n50 km/h\n").unwrap(), ["30 km/h", "50 km/h"]);
}

#[test]
fn other_files_are_not_taken_for_labels() {
    let cases: [(&[u8], &str); 4] = [
        (b"tench\ncaf\xe9\n", ":2: the labels are not UTF-8"),
        (b" \n", "empty"),
        (b"[\"tench\", \"goldfish\"]", "JSON"),
        (b"item {\n  label: 0\n}\n", "label map"),
    ];
    for (file, expected) in cases {
        let error = labels(file).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
