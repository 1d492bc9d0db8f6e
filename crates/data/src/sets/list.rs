//! Lists of pictures: a path and a label on each line, as Caffe's `ImageData` layer reads.

use std::path::{Path, PathBuf};

use sextant_graph::Result;
use unicode_normalization::UnicodeNormalization;

use super::bytes::Bytes;
use super::catalog::{Label, Labeller, Writer};
use super::pictures::Pictures;
use super::table::{LABEL_NAMES, Row, Rows, unclosed_quote};
use super::{Contents, Kind, Options, text};
use crate::decode::is_image;

const EXTENSIONS: [&str; 8] = [".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif"];
const DELIMITERS: [char; 4] = ['\t', ',', ';', '|'];

/// How many lines are looked at to tell what a list is of, and where its paths start.
const PROBED_LINES: usize = 50;

fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || DELIMITERS.contains(&letter)
}

pub(crate) fn unquoted(text: &str) -> &str {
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

/// The path as it is found within `base`. A list may have been written on Windows or a Mac, or for Caffe, which
/// puts its root before a path that starts with a slash.
pub(crate) fn within(base: &Path, path: &str) -> String {
    if path.contains('\\') || path.starts_with('/') || !path.is_ascii() {
        let forward = path.replace('\\', "/");
        let (composed, decomposed): (String, String) = (forward.nfc().collect(), forward.nfd().collect());
        let forms = [path, &forward, forward.trim_start_matches('/'), &composed, &decomposed];
        return forms.into_iter().find(|form| base.join(form).exists()).unwrap_or(path).to_owned();
    }
    path.to_owned()
}

fn number(text: &str) -> Option<f32> {
    text.parse().ok().filter(|value: &f32| value.is_finite())
}

/// Where a list is a table whose header names the label. Its other columns are then ignored.
#[derive(Clone, Copy)]
struct Columns {
    delimiter: u8,
    path: usize,
    label: usize,
}

impl Columns {
    fn find(bytes: &Bytes) -> Result<Option<Self>> {
        for delimiter in DELIMITERS.map(|delimiter| delimiter as u8) {
            let rows: Vec<_> = Rows::new(bytes, delimiter)?.take(5).collect::<Result<_>>()?;
            let find = |pair: &[Row]| {
                let named = |name: &&str| pair[0].cells().position(|cell| cell.eq_ignore_ascii_case(name));
                let path = pair[1].cells().position(|cell| end_of_picture(cell) == Some(cell.len()))?;
                let label = LABEL_NAMES.iter().find_map(named)?;
                (end_of_picture(pair[0].cell(path)).is_none() && label != path).then_some(Self {
                    delimiter,
                    path,
                    label,
                })
            };
            // An unquoted path may hold the delimiter, which only the plain reading survives.
            let is_plain = |found: &Self| (found.path, found.label) == (0, 1) && rows.iter().any(|row| row.len() == 2);
            if let Some(found) = rows.windows(2).find_map(find).filter(|found| !is_plain(found)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

/// None if the text is not a list of pictures.
pub(super) fn open(list: &Path, bytes: &Bytes, options: &Options) -> Result<Option<Contents>> {
    let first: Vec<_> = text::lines(bytes)?.take(PROBED_LINES).collect::<Result<_>>()?;
    let columns = Columns::find(bytes)?;
    let is_found = |base: &Path, line: &str| {
        let cell = columns.and_then(|it| line.split(char::from(it.delimiter)).nth(it.path));
        let path = base.join(within(base, cell.map_or(split(line).0, unquoted)));
        path.is_file() && is_image(&path)
    };
    let bases = bases(list, options);
    let base = bases.iter().find(|base| first.iter().any(|(_, line)| is_found(base, line))).unwrap_or(&bases[0]);
    // The lines before it are a title or a header.
    let Some(&(start, _)) = first.iter().find(|(_, line)| end_of_picture(line).is_some() || is_found(base, line))
    else {
        return Ok(None);
    };

    let (mut writer, mut labeller) = (Writer::default(), Labeller::default());
    let mut push = |line: usize, cells: Result<(&str, &str), &str>| match cells {
        Ok((path, "")) => writer.push(line, Label::MISSING, Ok(within(base, path).as_bytes())),
        Ok((path, label)) => {
            writer.push(line, labeller.add(label, number(label), Some(line))?, Ok(within(base, path).as_bytes()))
        }
        Err(fault) => writer.push(line, Label::MISSING, Err(fault)),
    };
    if let Some(Columns { delimiter, path, label }) = columns {
        for row in Rows::new(bytes, delimiter)? {
            let row = row?;
            if row.is_broken {
                return Err(unclosed_quote(list, row.line));
            } else if row.line >= start && !row.cell(0).starts_with('#') {
                push(row.line, Ok((row.cell(path), row.cell(label))))?;
            }
        }
    } else {
        for line in text::lines(bytes)? {
            let (line, text) = line?;
            let (path, rest) = split(&text);
            let label = unquoted(rest);
            if rest.starts_with('"') && label == rest && rest.matches('"').count() == 1 {
                return Err(unclosed_quote(list, line));
            }
            let are_numbers = label.contains(' ') && label.split_whitespace().all(|word| number(word).is_some());
            match are_numbers || label == rest && label.contains(DELIMITERS) {
                _ if line < start || path.is_empty() && label.is_empty() => {}
                true => push(line, Err(&format!("the path is followed by `{rest}`, not by one label")))?,
                false => push(line, Ok((path, label)))?,
            }
        }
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
