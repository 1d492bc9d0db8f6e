//! The header is what the source says, and keeps every promise of `surface.txt`.
//!
//! With `SEXTANT_TEST_UPDATE` set, these tests write the header, and add what is new to `surface.txt`.

use std::fs;
use std::process::Command;

use crate::installation::{STRICT, has, output, source};

const HEADER: &str = "include/sextant.h";
const SURFACE: &str = "tests/c/surface.txt";
const REWRITE: &str = "SEXTANT_TEST_UPDATE";

fn generated(change: impl FnOnce(&mut cbindgen::Config)) -> String {
    let (mut config, mut bytes) = (cbindgen::Config::from_file(source("cbindgen.toml")).unwrap(), Vec::new());
    change(&mut config);
    cbindgen::Builder::new().with_config(config).with_src(source("src/lib.rs")).generate().unwrap().write(&mut bytes);
    String::from_utf8(bytes).unwrap()
}

/// Each constant, type and prototype on a line, and each field with its place, which with the types fixes the layout.
fn surface() -> Vec<String> {
    let bare = generated(|config| {
        (config.documentation, config.line_length, config.cpp_compat) = (false, 1000, false);
        (config.header, config.include_guard, config.sys_includes) = (None, None, Vec::new());
    });
    let (mut lines, mut within) = (Vec::new(), None);
    for line in bare.lines().map(str::trim).filter(|line| !line.is_empty()) {
        match (line.strip_prefix("typedef ").and_then(|rest| rest.strip_suffix(" {")), &mut within) {
            (Some(name), _) => within = Some((name, 0..)),
            (_, Some(_)) if line.starts_with('}') => within = None,
            (_, Some((name, places))) => lines.push(format!("{name}, field {}: {line}", places.next().unwrap())),
            (_, None) => lines.push(line.to_owned()),
        }
    }
    lines
}

/// Their names, sorted.
pub fn functions() -> Vec<String> {
    let name = |line: &String| Some(line.split_once('(')?.0.rsplit([' ', '*']).next()?.to_owned());
    let mut names: Vec<_> = surface().iter().filter(|line| !line.starts_with("typedef")).filter_map(name).collect();
    names.sort();
    assert!(names.contains(&"sextant_version".into()));
    names
}

#[test]
fn the_header_is_up_to_date() {
    let header = generated(|_| ());
    if std::env::var_os(REWRITE).is_some() {
        fs::write(source(HEADER), &header).unwrap();
    }
    assert!(fs::read_to_string(source(HEADER)).unwrap() == header, "{HEADER} is stale: run this with {REWRITE}=1");
}

#[test]
fn nothing_that_was_promised_has_changed() {
    let (promised, now) = (fs::read_to_string(source(SURFACE)).unwrap(), surface());
    let broken: Vec<_> = promised.lines().filter(|&line| !now.iter().any(|other| other == line)).collect();
    assert!(broken.is_empty(), "programs that use these would break: {broken:#?}");
    if std::env::var_os(REWRITE).is_some() {
        return fs::write(source(SURFACE), now.join("\n") + "\n").unwrap();
    }
    let new: Vec<_> = now.iter().filter(|&line| !promised.lines().any(|other| other == line)).collect();
    assert!(new.is_empty(), "to promise these for ever, run this with {REWRITE}=1: {new:#?}");
}

#[test]
fn every_item_is_documented() {
    let header = generated(|config| config.line_length = 1000);
    let lines: Vec<_> = header.lines().map(str::trim).collect();
    let is_item = |line: &str| line.starts_with("#define SEXTANT_") || line.ends_with([';', '{']);
    let is_frame = |line: &str| line.starts_with(['*', '}']) || ["#define SEXTANT_H", "extern \"C\" {"].contains(&line);
    let items: Vec<_> = lines.windows(2).filter(|pair| is_item(pair[1]) && !is_frame(pair[1])).collect();
    assert!(items.len() >= surface().len());
    items.iter().for_each(|pair| assert_eq!(pair[0], "*/", "`{}` has no comment", pair[1]));
}

#[test]
fn the_header_is_plain_c_and_cpp() {
    for (compiler, language, standard) in [("cc", "c", "c99"), ("cc", "c", "c17"), ("c++", "c++", "c++11")] {
        if has(&[compiler]) {
            let flags = ["-fsyntax-only", "-x", language, &format!("-std={standard}")];
            output(Command::new(compiler).args(flags).args(STRICT).arg(source(HEADER)));
        }
    }
}
