//! Follows one page.

use std::env;

use sextant_testing::skip;

use crate::exemptions::{REPLACED, is_unrun};
use crate::folder::{Ending, Folder, find_tool};
use crate::markdown::{Block, Page};
use crate::{output, stand_ins};

/// Set in the process that runs a page's Rust, which needs the page's folder as its working folder.
const IS_CHILD: &str = "SEXTANT_TEST_MANUAL_RUST";

/// The languages of blocks that show a file or a drawing.
const DATA: [&str; 4] = ["json", "text", "toml", "tsv"];

pub fn follow(test: &str, path: &str, given: &[&str], rust: fn() -> sextant::Result<()>) {
    if env::var_os(IS_CHILD).is_some() {
        return rust().unwrap_or_else(|error| panic!("{error}"));
    }
    let (page, folder) = (Page::read(path), Folder::new());
    given.iter().for_each(|name| stand_ins::make(&folder, name));
    // None after a block that was not run.
    let mut printed: Option<String> = None;
    for block in &page.blocks {
        let place = format!("{path}:{}\n{}", block.line, block.text);
        match block.language() {
            "sh" => printed = shell(&folder, path, block, &place),
            "python" => printed = python(&folder, path, block, &place),
            "output" => {
                let Some(printed) = &printed else { continue };
                if let Some(line) = output::first_misfit(&block.text, printed) {
                    panic!("{path}:{} shows `{line}`, but this was printed:\n{printed}", block.line);
                }
            }
            "rust" => assert!(page.text.contains(&format!("\n```rust\n{}", block.text)), "not compiled: {place}"),
            other => assert!(DATA.contains(&other) || is_unrun(path, &block.text), "nothing runs {place}"),
        }
    }
    if page.blocks.iter().any(|block| block.language() == "rust") {
        let mut child = folder.command(env::current_exe().unwrap());
        let printed = Ending::of(child.args(["--exact", test]).env(IS_CHILD, "1")).expect(0, path);
        assert!(printed.contains("1 passed"), "{printed}");
    }
}

fn shell(folder: &Folder, page: &str, block: &Block, place: &str) -> Option<String> {
    let mut launcher = String::new();
    if block.text.contains("mpirun") {
        let Some(mpirun) = find_tool("mpirun") else {
            skip("mpirun");
            return None;
        };
        // MPICH's looks for its helper beside itself, so a link on the folder's path would not do.
        launcher = format!("mpirun() {{ {:?} \"$@\"; }}\n", mpirun.canonicalize().unwrap());
    }
    let lines = block.lines().into_iter().map(|line| if is_unrun(page, &line) { ":".to_owned() } else { line });
    let script = REPLACED.iter().fold(Vec::from_iter(lines).join("\n"), |script, (old, new)| script.replace(old, new));
    let status = block.info.split_once("status=").map_or(0, |(_, status)| status.parse().unwrap());
    Some(folder.shell(&(launcher + &script)).expect(status, place))
}

fn python(folder: &Folder, page: &str, block: &Block, place: &str) -> Option<String> {
    let Some(python) = find_tool("python3") else {
        skip("python3");
        return None;
    };
    // An interpreter may be a script that needs the usual path, and may keep its modules at home.
    let usual = || ["PATH", "HOME"].into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
    let run = |code: &str| Ending::of(folder.command(&python).envs(usual()).args(["-c", code, &block.text]));
    run("import sys; compile(sys.argv[1], 'block', 'exec')").expect(0, place);
    if is_unrun(page, &block.text) {
        return None;
    }
    let ending = run(&block.text);
    // OpenCV 5 lacks the Caffe reader.
    let is_lack = |line: &&str| line.starts_with("ModuleNotFoundError") || line.ends_with("'readNetFromCaffe'");
    let Some(lack) = ending.printed.lines().find(is_lack) else { return Some(ending.expect(0, place)) };
    skip(&format!("a module for {page}:{} ({lack})", block.line));
    None
}
