//! The example, and the commands and the code of `docs/c.md`.

use std::fs;

use sextant::{Model, Preprocessing};
use sextant_testing::shared_data;
use tempfile::TempDir;

use crate::calls::fixtures;
use crate::installation::{Installation, Linking, built, command, has, output, source};

#[test]
fn the_example_classifies_with_squeezenet_as_opencv_does() {
    let example = source("examples/classify.c");
    assert!(fs::read_to_string(&example).unwrap().lines().count() < 60);
    let (Some(installation), Some(data)) = (Installation::get(), shared_data("")) else { return };
    let folder = TempDir::new().unwrap();
    let mut model = Model::load(data.join("caffe/models/squeezenet_v1.1.prototxt")).unwrap();
    let steps = Preprocessing::new().resize(256, 256).antialias(false).crop(227);
    model.set_preprocessing(steps.bgr(true).mean(&[104., 117., 123.]));
    model.load_labels(data.join("images/synset_words.txt")).unwrap();
    model.save(folder.path().join("squeezenet.sextant")).unwrap();
    let table = fs::read_to_string(data.join("expected/squeezenet_v1.1_top5.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = table.lines().skip(1).take(4).map(|line| line.split('\t').collect()).collect();
    for linking in [Linking::Shared, Linking::Static] {
        let mut program = installation.build(&example, &[], linking, folder.path());
        let printed = output(
            program.args(["cpu", "squeezenet.sextant"]).args(rows.iter().map(|row| data.join("images").join(row[0]))),
        );
        assert_eq!(printed.lines().count(), 5 * rows.len());
        for (line, row) in printed.lines().step_by(5).zip(&rows) {
            let found: Vec<&str> = line.split('\t').collect();
            let [probability, expected] = [found[2], row[3]].map(|number| number.parse::<f32>().unwrap());
            assert!(found[1] == row[2] && (probability - expected).abs() < 1e-3, "{line}: {row:?}");
            assert_eq!(found[3], model.labels()[row[2].parse::<usize>().unwrap()]);
        }
    }
}

/// The fenced blocks of this language.
fn blocks(language: &str) -> Vec<String> {
    let page = fs::read_to_string(source("../../docs/c.md")).unwrap();
    let found = page.split("```").filter_map(|part| part.strip_prefix(language)?.strip_prefix('\n'));
    found.map(str::to_owned).collect()
}

/// With a small `model.sextant`, and a `photo.png` that is red.
fn workplace() -> TempDir {
    let folder = fixtures();
    fs::copy(folder.path().join("colours.sextant"), folder.path().join("model.sextant")).unwrap();
    let red = sextant::Image::from_rgb(2, 2, [200, 0, 0].repeat(4)).unwrap();
    red.save(folder.path().join("photo.png")).unwrap();
    folder
}

#[test]
fn the_commands_of_the_manual_work() {
    if !has(&["bash", "cc", "ar", "pkg-config"]) {
        return;
    }
    let folder = workplace();
    let folder = folder.path();
    std::os::unix::fs::symlink(source(".."), folder.join("crates")).unwrap();
    // A release build would take minutes.
    let installer = format!("'{}' --from '{}'", source("../../tools/install-c").display(), built().display());
    let script = blocks("sh").concat().replace("tools/install-c", &installer);
    let printed = output(command("bash", folder).args(["-euc", &script]));
    assert_eq!(printed.matches("photo.png\t2\t1.0000").count(), 2, "{printed}");
    // The last program is the static one.
    fs::remove_dir_all(folder.join("sextant")).unwrap();
    assert!(printed.ends_with(&output(command("./classify", folder).args(["cpu", "model.sextant", "photo.png"]))));
}

#[test]
fn the_code_of_the_manual_prints_what_it_says() {
    let (Some(installation), folder) = (Installation::get(), TempDir::new().unwrap()) else { return };
    fs::write(folder.path().join("means.prototxt"), blocks("text").concat()).unwrap();
    let blocks = blocks("c");
    let body = blocks[1..].concat();
    let file = folder.path().join("manual.c");
    fs::write(&file, format!("{}int main(void) {{\n{body}return 0;\n}}\n", blocks[0])).unwrap();
    let said: Vec<_> = body.lines().filter_map(|line| Some(line.split_once("// prints ")?.1)).collect();
    let printed = output(&mut installation.build(&file, &[], Linking::Shared, folder.path()));
    assert!(!said.is_empty() && printed.lines().eq(said), "{printed}");
}
