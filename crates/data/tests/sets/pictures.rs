//! Folders and lists of pictures.

use std::path::Path;

use sextant_data::{CaffeTransform, Dataset, Options, Size, Transform};
use tempfile::tempdir;

use crate::{assert_says, label_error, open, png, read, read_with, write};

/// The red of each picture of one pixel, and the labels.
fn shades(data: &Dataset) -> (Vec<f32>, Vec<f32>) {
    let mut fields = read(data);
    (fields[0].iter().step_by(3).copied().collect(), fields.remove(1))
}

fn put(folder: &Path, names: &[&str]) {
    names.iter().zip(0..).for_each(|(name, shade)| drop(write(folder, name, png(shade, 1))));
}

#[test]
fn sorted_folders_are_the_classes() {
    let folder = tempdir().unwrap();
    put(folder.path(), &["dog/b.png", "cat/z.png", "dog/a/deep.PNG", "cat/no extension", ".git/a.png", "cat/._z.png"]);
    write(folder.path(), "cat/notes.txt", "not a picture");
    write(folder.path(), "bare/notes.txt", "not a class");
    let data = open(folder.path()).unwrap();
    assert_eq!(
        (data.classes().unwrap(), &*data.fields()[0].shape),
        (&["cat", "dog"].map(String::from)[..], &[3, 1, 1][..])
    );
    assert_eq!(shades(&data), (vec![3.0, 1.0, 2.0, 0.0], vec![0.0, 0.0, 1.0, 1.0]));
    assert_says(label_error(&data, 1.0), &["deep.PNG: the label is 1"]);

    let given = |classes: &[&str]| {
        let classes = Some(classes.iter().map(|&name| name.to_owned()).collect());
        Dataset::open(folder.path(), &Options { classes, ..Options::default() })
    };
    assert_eq!(shades(&given(&["ant", "dog", "cat"]).unwrap()).1, [2.0, 2.0, 1.0, 1.0]);
    assert_says(given(&["ant", "cat"]), &["`dog`", "ant, cat"]);
}

#[test]
fn a_class_of_more_pictures_than_are_sorted_at_once_is_in_order() {
    let (folder, picture) = (tempdir().unwrap(), png(0, 1));
    (0..4500).for_each(|at| drop(write(folder.path(), &format!("a/{:04}.png", at * 7 % 4500), &picture)));
    let data = open(folder.path()).unwrap();
    assert_eq!(data.len(), 4500);
    (0..4500).for_each(|at| assert!(data.place(at).to_string().ends_with(&format!("{at:04}.png"))));
}

#[test]
fn folders_of_another_plan_are_refused() {
    let folder = tempdir().unwrap();
    assert_says(open(folder.path()), &["no pictures"]);
    put(folder.path(), &["train/cat/a.png", "val/cat/a.png"]);
    assert_says(open(folder.path()), &["not classes", "train"]);
    assert_says(open(&folder.path().join("val/cat")), &["no sub-folders"]);
}

#[test]
fn each_way_of_writing_a_list_gives_the_same_samples() {
    let folder = tempdir().unwrap();
    put(folder.path(), &["in/a 1.png", "in/b, c.png", "in/plain"]);
    let absolute = format!("{0}/in/a 1.png 1\n{0}/in/b, c.png 0\n{0}/in/plain 2", folder.path().display());
    let texts = [
        "in/a 1.png 1\nin/b, c.png 0\nin/plain 2\n",
        "\u{feff}# pictures\r\nin\\a 1.png\t1\r\n\r\nin\\b, c.png\t0 \r\nin\\plain\t2",
        "file,label\n\"in/a 1.png\",1\n\"in/b, c.png\",\"0\"\nin/plain,2,\n,\n",
        "in/a 1.png;red fox\nin/b, c.png;cat\nin/plain;zebra\n",
        "class,id,file\n1,7,in/a 1.png\n0,8,\"in/b, c.png\"\n2,9,in/plain\n",
        &absolute,
    ];
    let expected = (vec![0.0, 1.0, 2.0], vec![1.0, 0.0, 2.0]);
    for text in texts {
        let data = open(&write(folder.path(), "list.txt", text)).unwrap();
        assert_eq!((shades(&data), data.len()), (expected.clone(), 3), "{text}");
    }
    let list = write(folder.path(), "lists/list.txt", "/a 1.png 1\nb, c.png 0\nplain 2\n");
    let data = Dataset::open(&list, &Options { root: Some(folder.path().join("in")), ..Options::default() }).unwrap();
    assert_eq!(shades(&data), expected);
    assert_says(label_error(&data, 2.0), &["list.txt:3", "plain: the label is 2"]);
    assert_says(read_with(&open(&list).unwrap(), &Transform::default()), &["none of the 3 samples", "list.txt:1"]);
}

#[test]
fn bad_lines_of_a_list_are_skipped() {
    let folder = tempdir().unwrap();
    put(folder.path(), &["a.png", "é.png"]);
    write(folder.path(), "cut.png", &png(0, 1)[..40]);
    let text = "lost.png 0\na.png 3\ncut.png 0\na.png\na.png 1 0\na.png x\ne\u{301}.png 4\n";
    let data = open(&write(folder.path(), "list", text)).unwrap();
    assert_eq!((shades(&data), data.skipped()), ((vec![0.0, 1.0], vec![3.0, 4.0]), 5));
}

#[test]
fn one_picture_of_another_size_is_skipped_but_many_are_an_error() {
    let folder = tempdir().unwrap();
    (0..9).for_each(|at| drop(write(folder.path(), &format!("a/{at}.png"), png(at, if at == 0 { 3 } else { 2 }))));
    let data = open(folder.path()).unwrap();
    assert_eq!((read(&data)[1].len(), data.skipped()), (8, 1));

    (0..5).for_each(|at| drop(write(folder.path(), &format!("b/{at}.png"), png(at, 4))));
    let data = open(folder.path()).unwrap();
    assert_says(Transform::default().shapes(&data), &["0.png", "3x3x3", "3x2x2", "new_height"]);
    let resize = Some(Size { width: 5, height: 6 });
    let resized = Transform::caffe(CaffeTransform { resize, channels: Some(1), ..CaffeTransform::default() }).unwrap();
    assert_eq!(read_with(&data, &resized).unwrap()[0].len(), 14 * 30);
}
