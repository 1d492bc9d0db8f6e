//! What is kept for ever, as lists with a line for each item, flag and key.

mod commands;
mod json;
mod macros;
mod rust;
mod sources;
mod terms;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// What is wrong if `found` is not `kept`. Only additions can be recorded, and those only if `may_add`.
fn complaint(kept: &BTreeSet<String>, found: &BTreeSet<String>, may_add: bool) -> Option<String> {
    let gone: String = kept.difference(found).map(|line| format!("\n- {line}")).collect();
    let new: String = found.difference(kept).map(|line| format!("\n+ {line}")).collect();
    if !gone.is_empty() {
        return Some(format!("this breaks the interface: the lines with `-` were removed or changed{gone}{new}"));
    }
    (!new.is_empty() && !may_add).then(|| {
        format!("the interface has grown; to keep these for ever, run this test with SEXTANT_TEST_UPDATE=1{new}")
    })
}

#[track_caller]
fn assert_kept(file: &str, found: &BTreeSet<String>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/product/surface").join(file);
    let kept = fs::read_to_string(&path).unwrap().lines().map(str::to_owned).collect();
    if let Some(complaint) = complaint(&kept, found, std::env::var_os("SEXTANT_TEST_UPDATE").is_some()) {
        panic!("{}: {complaint}", path.display());
    }
    if kept != *found {
        fs::write(path, found.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    }
}

#[test]
fn the_switch_records_an_addition_and_never_a_removal() {
    let lines = |text: &str| text.split(' ').map(str::to_owned).collect();
    let after = |found, may_add| complaint(&lines("a b"), &lines(found), may_add);
    assert_eq!((after("a b", false), after("a b c", true)), (None, None));
    assert!(after("a b c", false).unwrap().ends_with("SEXTANT_TEST_UPDATE=1\n+ c"));
    assert!(after("a c", true).unwrap().ends_with("removed or changed\n- b\n+ c"));
}
