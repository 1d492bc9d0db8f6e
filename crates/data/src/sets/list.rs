//! Lists of pictures: a path and a label on each line, as Caffe's `ImageData` layer reads.

use std::path::{Path, PathBuf};

use sextant_graph::Result;

use super::bytes::Bytes;
use super::catalog::{Label, Labeller, Writer};
use super::pictures::Pictures;
use super::{Contents, Kind, Options, text};
use crate::decode::is_image;

const EXTENSIONS: [&str; 8] = [".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif"];
const DELIMITERS: [char; 4] = ['\t', ',', ';', '|'];

/// How many lines are looked at to tell what a list is of, and where its paths start.
const PROBED_LINES: usize = 50;

fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || DELIMITERS.contains(&letter)
}

pub(super) fn unquoted(text: &str) -> &str {
    let text = text::trim(text.trim_matches(is_separator));
    let within = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    within('"').or_else(|| within('\'')).map_or(text, text::trim)
}

/// Where the first extension of a picture ends, with the quote after it.
fn end_of_picture(line: &str) -> Option<usize> {
    let lower = line.to_ascii_lowercase();
    let ends = EXTENSIONS.iter().flat_map(|extension| lower.match_indices(extension).map(|(at, it)| at + it.len()));
    let ends = ends.map(|end| end + usize::from(line[end..].starts_with(['"', '\''])));
    // What is followed by a slash is a folder.
    ends.filter(|&end| line[end..].chars().next().is_none_or(is_separator))
        .min_by_key(|&end| (line[end..].contains(['/', '\\']), end))
}

/// The path and what follows it. Both may hold spaces, so the extension parts them where there is one.
fn split(line: &str) -> (&str, &str) {
    let line = line.trim_end_matches(is_separator);
    let (path, rest) = line.split_at(end_of_picture(line).or(line.rfind(is_separator)).unwrap_or(line.len()));
    (unquoted(path), rest.trim_matches(is_separator))
}

/// The folders that a list's paths may start from, the likeliest first.
pub(super) fn bases(list: &Path, options: &Options) -> Vec<PathBuf> {
    let beside = list.parent().unwrap_or(Path::new(""));
    match &options.root {
        Some(root) => vec![root.clone(), beside.join(root)],
        None => vec![beside.to_owned(), PathBuf::new()],
    }
}

/// The path as it is found within `base`. A list may have been written on Windows, or for Caffe, which puts its root
/// before a path that starts with a slash.
pub(super) fn within(base: &Path, path: &str) -> String {
    if path.contains('\\') || path.starts_with('/') {
        let forward = path.replace('\\', "/");
        let forms = [path, &forward, forward.trim_start_matches('/')];
        return forms.into_iter().find(|form| base.join(form).exists()).unwrap_or(path).to_owned();
    }
    path.to_owned()
}

/// None if the text is not a list of pictures.
pub(super) fn open(list: &Path, bytes: &Bytes, options: &Options) -> Result<Option<Contents>> {
    let first: Vec<_> = text::lines(bytes)?.take(PROBED_LINES).collect::<Result<_>>()?;
    let is_found = |base: &Path, line: &str| {
        let path = base.join(within(base, split(line).0));
        path.is_file() && is_image(&path)
    };
    let bases = bases(list, options);
    let base = bases.iter().find(|base| first.iter().any(|(_, line)| is_found(base, line))).unwrap_or(&bases[0]);
    // The lines before it are a title or a header.
    let Some((start, _)) = first.iter().find(|(_, line)| end_of_picture(line).is_some() || is_found(base, line)) else {
        return Ok(None);
    };

    let (mut writer, mut labeller) = (Writer::default(), Labeller::default());
    for line in text::lines(bytes)? {
        let (number, line) = line?;
        let (path, rest) = split(&line);
        let label = unquoted(rest);
        if number < *start || path.is_empty() && label.is_empty() {
            continue;
        }
        let value = |text: &str| text.parse::<f32>().ok().filter(|value| value.is_finite());
        let are_numbers = label.contains(' ') && label.split_whitespace().all(|word| value(word).is_some());
        if are_numbers || label == rest && label.contains(DELIMITERS) {
            writer.push(number, Label::MISSING, Err(&format!("the path is followed by `{rest}`, not by one label")))?;
            continue;
        }
        let label = if label.is_empty() { Label::MISSING } else { labeller.add(label, value(label), Some(number))? };
        writer.push(number, label, Ok(within(base, path).as_bytes()))?;
    }
    let (catalog, is_unlabelled) = (writer.finish()?, labeller.is_empty());
    let labels = labeller.finish(list, options.classes.as_deref())?;
    let classes = labels.classes.clone();
    let pictures = Pictures { catalog, labels, base: base.clone(), list: Some(list.to_owned()) };
    let mut contents = pictures.contents(Kind::List, classes);
    if is_unlabelled && !contents.fields[0].shape.is_empty() {
        contents.fields.truncate(1);
    }
    Ok(Some(contents))
}
