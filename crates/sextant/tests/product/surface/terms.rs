//! Messages name each interface's own options, and only such as exist.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use sextant::{Device, Model, Tensor};

const TERMS: &str = "graph/src/terms.rs";

fn crates() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn read(relative: &str) -> String {
    fs::read_to_string(crates().join(relative)).unwrap()
}

fn library_files(path: PathBuf) -> Vec<PathBuf> {
    let is_shared = |name| !["cli", "tests", "tests.rs", "examples", "capi", "snippets", "testing"].contains(&name);
    match fs::read_dir(&path) {
        _ if !is_shared(path.file_name().unwrap().to_str().unwrap()) || path.ends_with(TERMS) => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| library_files(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|ending| ending == "rs").then_some(path)),
    }
}

#[test]
fn a_rust_program_is_told_of_rusts_own_calls() {
    let help = |model: &Model, side| {
        let image = Tensor::new(&[1, 1, side, side], vec![0f32; side * side]).unwrap();
        model.on(&Device::open("cpu").unwrap()).run(&[("image", image)]).unwrap_err().help().unwrap().to_owned()
    };
    let mut model = Model::load("lenet").unwrap();
    assert!(help(&model, 28).ends_with("with `Model::load_weights`, or call `Model::randomize_weights`"));
    model.randomize_weights(1).unwrap();
    assert!(help(&model, 40).ends_with("`Preprocessing::new().resize(28, 28)`"));
}

#[test]
fn the_library_names_a_flag_or_a_call_only_through_a_term() {
    // Flags of Docker, NVRTC and Caffe, and the one way to save a step.
    let others = ["--gpus all", "--std=", "--gpu-architecture", "--backend=", "--save-step"];
    let named = Regex::new(r#""(.*[^\w-])?(--[a-z]{3}|`\w+::\w+`)"#).unwrap();
    let files = library_files(crates().to_owned());
    assert!(files.len() > 100);
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let code = text.lines().take_while(|line| *line != "#[cfg(test)]");
        for line in code.filter(|line| !line.trim_start().starts_with("//") && named.is_match(line)) {
            assert!(others.iter().any(|other| line.contains(other)), "{}: use a `Term` in {line}", file.display());
        }
    }
}

#[test]
fn the_terms_exist() {
    let terms = read(TERMS);
    for (pattern, list) in [
        (r"`([A-Z]\w+::\w+)", "sextant/tests/product/surface/rust.txt"),
        (r"(--[a-z-]+)", "sextant/tests/product/surface/commands.txt"),
        (r"(sextant_\w+\()", "capi/include/sextant.h"),
    ] {
        let (known, pattern) = (read(list), Regex::new(pattern).unwrap());
        let names = Vec::from_iter(pattern.captures_iter(&terms).map(|found| found[1].to_owned()));
        assert!(names.len() > 3);
        names.iter().for_each(|name| assert!(known.contains(name), "{list} has no {name}"));
    }
}

#[test]
fn pythons_calls_exist_and_the_command_names_none() {
    let (terms, known) = (read(TERMS), read("../python/tests/surface.txt"));
    let [literal, call] = [r#""[^"]*""#, r"`(model|sextant)\.(\w+)"].map(|pattern| Regex::new(pattern).unwrap());
    let mut calls = 0;
    for row in terms.split("words![").skip(1) {
        let words = Vec::from_iter(literal.find_iter(row).take(3).map(|found| found.as_str()));
        assert!(!call.is_match(words[1]), "the command says {}", words[1]);
        for found in call.captures_iter(words[2]) {
            let name = format!("sextant.{}{}", if &found[1] == "model" { "Model." } else { "" }, &found[2]);
            assert!(known.lines().any(|line| line.split('(').next() == Some(&name)), "Python has no {name}");
            calls += 1;
        }
    }
    assert!(calls > 5);
}
