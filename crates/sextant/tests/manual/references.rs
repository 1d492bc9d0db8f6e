//! What the pages refer to exists: other pages, headings, source files, commands and figures.

use std::fs;
use std::path::{Path, PathBuf};

use crate::FOLLOWED;
use crate::exemptions::{ELSEWHERE, UNRUN};
use crate::folder::{Ending, Folder};
use crate::markdown::{Block, Page, root};

#[track_caller]
fn assert_none(what: &str, faults: &[String]) {
    assert!(faults.is_empty(), "{what}:\n{}", faults.join("\n"));
}

#[test]
fn every_page_is_followed_and_is_in_the_readme() {
    let readme = Page::read("README.md");
    for Page { path, .. } in Page::all() {
        assert!(FOLLOWED.contains(&&*path) || ELSEWHERE.contains(&&*path), "add {path} to the pages in main.rs");
        assert!(path == readme.path || readme.links.contains(&path), "the README does not link to {path}");
    }
}

#[test]
fn every_exemption_is_used_once() {
    for (path, start) in UNRUN {
        let lines = Page::read(path).blocks.into_iter().flat_map(|block| block.lines());
        assert_eq!(lines.filter(|line| line.trim_start().starts_with(start)).count(), 1, "`{start}` in {path}");
    }
}

#[test]
fn links_lead_to_files_and_headings() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').map_or((&**link, None), |(file, anchor)| (file, Some(anchor)));
            let own = Path::new(&page.path);
            let target = if file.is_empty() { own.to_owned() } else { own.with_file_name(file) };
            let has = |anchor: &str| Page::read(target.to_str().unwrap()).anchors.iter().any(|one| one == anchor);
            if !(root().join(&target).exists() && anchor.is_none_or(has)) {
                broken.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert_none("these links are broken", &broken);
}

/// The spans of code, and the lines of blocks that may be commands.
fn code(page: &Page) -> Vec<String> {
    let blocks = page.blocks.iter().filter(|block| matches!(block.language(), "" | "sh"));
    blocks.flat_map(Block::lines).chain(page.spans.clone()).collect()
}

/// Each as it is written, on any page and in any sentence. The parser meets an added `--help` after all the rest.
#[test]
fn commands_are_understood() {
    let (folder, mut refused) = (Folder::new(), Vec::new());
    for page in Page::all() {
        for command in code(&page).iter().filter(|command| command.starts_with("sextant ")) {
            let words = shlex::split(command).unwrap_or_else(|| panic!("{}: {command}", page.path));
            let own = words[1..].iter().take_while(|word| !matches!(word.as_str(), ">" | "|" | "2>&1"));
            let help = (words[1] != "help").then_some("--help");
            let ending = Ending::of(folder.command(env!("CARGO_BIN_EXE_sextant")).args(own).args(help));
            if ending.status != Some(0) {
                refused.push(format!("{}: {command}\n{}", page.path, ending.printed));
            }
        }
    }
    assert_none("these commands are refused", &refused);
}

fn all_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| [all_below(&path), vec![path]].concat()).collect()
}

/// A page may leave out the start of a path.
#[test]
fn source_files_exist() {
    let folders = [".ci", "benchmarks", "crates", "python", "tools"];
    let paths = Vec::from_iter(folders.iter().flat_map(|folder| all_below(&root().join(folder))));
    let is_source = |word: &&str| {
        let is_ours = folders.iter().any(|folder| word.starts_with(&format!("{folder}/")));
        is_ours || word.contains("/src/") || [".rs", ".cl", ".cu"].iter().any(|end| word.ends_with(end))
    };
    let mut missing = Vec::new();
    for page in Page::all() {
        for word in code(&page).iter().flat_map(|line| line.split(' ')).filter(is_source) {
            if !paths.iter().any(|path| path.ends_with(word)) {
                missing.push(format!("{}: {word}", page.path));
            }
        }
    }
    assert_none("these files are not there", &missing);
}

#[test]
fn the_readmes_ratios_are_the_measured_ones() {
    let (readme, measured) = (Page::read("README.md").text, Page::read("docs/performance.md").text);
    let speed = readme.split("\n## ").find(|section| section.starts_with("Speed")).unwrap();
    let ratios = Vec::from_iter(speed.split("**").skip(1).step_by(2));
    let summary = measured.split("\n## ").next().unwrap();
    assert!(!ratios.is_empty());
    for ratio in ratios {
        assert!(summary.contains(&format!("| {ratio} |")), "the first table of performance.md has no {ratio}");
    }
}
