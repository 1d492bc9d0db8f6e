//! What the names of arrays in one file say: which set each belongs to, and which are the data and the label.

const DATA: [&str; 8] = ["data", "x", "images", "image", "inputs", "input", "features", "arr_0"];
const LABEL: [&str; 6] = ["label", "labels", "y", "targets", "target", "arr_1"];
const TRAIN: [&str; 2] = ["train", "training"];
const TEST: [&str; 2] = ["test", "testing"];
const VALIDATION: [&str; 3] = ["val", "valid", "validation"];

fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(['_', '-', '/']).map(str::to_lowercase)
}

/// 0 for the data, 1 for the label, and 2 for anything else.
pub(super) fn role(name: &str) -> usize {
    let is_split = |word: &str| [&TRAIN[..], &TEST, &VALIDATION, &["set"]].concat().contains(&word);
    let rest = words(name).filter(|word| !is_split(word)).collect::<Vec<_>>().join("_");
    [&DATA[..], &LABEL].iter().position(|names| names.contains(&&*rest)).unwrap_or(2)
}

/// Keeps the arrays of one set, if the file has several (`x_train`, `x_test`), and puts the data and the label first.
pub(super) fn arrange<T>(arrays: &mut Vec<T>, name: impl Fn(&T) -> &str, test: bool) {
    let is_of = |array: &T, split: &[&str]| words(name(array)).any(|word| split.contains(&&*word));
    let splits: &[&[&str]] = if test { &[&TEST, &VALIDATION] } else { &[&TRAIN] };
    let is_present = |split: &&&[&str]| arrays.iter().any(|array| is_of(array, split) && role(name(array)) < 2);
    if let Some(split) = splits.iter().find(is_present) {
        arrays.retain(|array| is_of(array, split));
    }
    // With no name for the data, it is the first array that is not the label.
    let data = (0..arrays.len()).min_by_key(|&at| [0, 2, 1][role(name(&arrays[at]))]);
    if let Some(data) = data {
        arrays[..=data].rotate_right(1);
        arrays[1..].sort_by_key(|array| role(name(array)) != 1);
    }
}
