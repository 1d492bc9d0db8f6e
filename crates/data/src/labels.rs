//! Files that name a model's classes.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use sextant_graph::{Error, ErrorKind, Location, Result};

const MAX_BYTES: u64 = 32_000_000;

/// The names in a file with one on each line, from class 0 on. An empty line is a class without a name, except at
/// the end. A WordNet id or the class's number is dropped if every line starts with one.
pub fn read_labels(path: &Path) -> Result<Vec<String>> {
    let at = |line: usize| Location { file: path.to_owned(), line: Some(line) };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::io("read", path, cause))?;
    if bytes.len() as u64 > MAX_BYTES {
        let message = format!("the labels file is over the limit of {MAX_BYTES} bytes");
        return Err(Error::new(ErrorKind::Limit, message).in_file(path));
    }
    // Old DOS editors end a file with Ctrl-Z.
    let text = decode(&bytes).trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n");
    let lines: Vec<&str> = text.trim_end().lines().map(|line| line.trim_start_matches('\u{feff}').trim()).collect();
    if let Some(index) = lines.iter().position(|line| line.contains(['\0', char::REPLACEMENT_CHARACTER])) {
        let error = Error::new(ErrorKind::Format, "the labels are not UTF-8 or UTF-16 text");
        return Err(error.at(at(index + 1)).with_help("save the file as UTF-8"));
    }
    let Some(first) = lines.first() else {
        return Err(Error::new(ErrorKind::Format, "the labels file is empty").in_file(path));
    };
    if first.starts_with(['{', '[']) && text.trim_end().ends_with(['}', ']']) && text.contains(['"', '\''])
        || first.ends_with('{')
    {
        let error = Error::new(ErrorKind::Unsupported, "the labels are JSON or a label map, not a plain list");
        return Err(error.at(at(1)).with_help("write one name on each line, from class 0 on"));
    }
    let names = without_prefix(&lines, |_, word| is_wordnet_id(word))
        .or_else(|| without_prefix(&lines, |class, word| word.trim_end_matches([':', '.']).parse() == Ok(class)));
    Ok(names.unwrap_or(lines).into_iter().map(str::to_owned).collect())
}

/// What cannot be decoded becomes the replacement character.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    // Without a byte-order mark, UTF-16 shows in the zero byte of its first letter.
    match bytes {
        [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    }
}

fn is_wordnet_id(word: &str) -> bool {
    word.strip_prefix('n').is_some_and(|digits| digits.len() == 8 && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The lines without their first words, if each passes the test and has a name after it.
fn without_prefix<'a>(lines: &[&'a str], is_prefix: impl Fn(usize, &str) -> bool) -> Option<Vec<&'a str>> {
    let name = |(class, line): (usize, &&'a str)| match line.split_once(|c: char| c.is_whitespace() || c == ',') {
        Some((word, name)) => is_prefix(class, word).then(|| name.trim_start()),
        None => line.is_empty().then_some(""),
    };
    lines.iter().enumerate().map(name).collect()
}
