//! Lists of recordings or pictures and their transcripts: TSV, CSV or JSON Lines.

use std::io::BufRead;
use std::path::{Path, PathBuf};

use sextant_graph::{Error, Location, Result};
use unicode_normalization::UnicodeNormalization;

use crate::sets::bytes::Bytes;
use crate::sets::list::{unquoted, within};
use crate::sets::table::layout::is_one_of;
use crate::sets::table::rows::Rows;
use crate::sets::table::unclosed_quote;
use crate::sets::{malformed, text};

/// The names of columns and keys, the likeliest first.
const AUDIO_NAMES: [&str; 10] = [
    "path",
    "audio_filepath",
    "audio_path",
    "wav_filename",
    "file_name",
    "filename",
    "filepath",
    "file",
    "audio",
    "wav",
];
const IMAGE_NAMES: [&str; 9] =
    ["path", "image_path", "img_path", "file_name", "filename", "filepath", "file", "image", "img"];
const TEXT_NAMES: [&str; 6] = ["transcript", "transcription", "text", "sentence", "words", "label"];

const DELIMITERS: [char; 4] = ['\t', '|', ';', ','];

/// What a list's paths name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Media {
    Audio,
    Images,
}

impl Media {
    fn noun(self) -> &'static str {
        if self == Self::Audio { "recording" } else { "picture" }
    }

    fn path_names(self) -> &'static [&'static str] {
        if self == Self::Audio { &AUDIO_NAMES } else { &IMAGE_NAMES }
    }

    fn extensions(self) -> [&'static str; 7] {
        match self {
            Self::Audio => [".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a"],
            Self::Images => [".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff"],
        }
    }
}

/// A line of a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Utterance {
    /// The recording or picture, which may not exist.
    pub path: PathBuf,
    /// In Unicode's composed form, with one space between words. It may be empty.
    pub transcript: String,
    /// Counts from 1.
    pub line: usize,
}

/// Paths start from the list's folder. A header is needed only where there are other columns, or the path is not first.
pub fn read_transcripts(list: &Path, media: Media) -> Result<Vec<Utterance>> {
    let read = || {
        let bytes = Bytes::open(list)?;
        let lines = text::lines_with_comments(&bytes)?.collect::<Result<_>>()?;
        let reader = Reader { list, media, folder: list.parent().unwrap_or(Path::new("")), lines };
        let is_json = reader.uncommented().next().is_some_and(|(_, text)| text.starts_with('{'));
        let utterances = if is_json { reader.json()? } else { reader.table(&bytes)? };
        if utterances.is_empty() {
            return Err(malformed(format!("the list names no {}", media.noun()))
                .with_help("write a path, a tab and a transcript on each line"));
        }
        Ok(utterances)
    };
    read().map_err(|error| if error.location().is_some() { error } else { error.in_file(list) })
}

struct Reader<'l> {
    list: &'l Path,
    media: Media,
    folder: &'l Path,
    lines: Vec<(usize, String)>,
}

struct Columns {
    delimiter: char,
    path: usize,
    transcript: usize,
    /// Of where in its file an utterance starts.
    offset: Option<usize>,
    count: usize,
    has_header: bool,
}

impl Reader<'_> {
    fn fault(&self, line: usize, message: impl Into<String>) -> Error {
        malformed(message).at(Location { file: self.list.to_owned(), line: Some(line) })
    }

    fn uncommented(&self) -> impl Iterator<Item = &(usize, String)> {
        self.lines.iter().filter(|(_, text)| !text.starts_with('#'))
    }

    fn names_sample(&self, text: &str) -> bool {
        self.media.extensions().iter().any(|extension| text.to_ascii_lowercase().contains(extension))
    }

    fn unparted(&self, line: usize) -> Error {
        self.fault(line, "the line is not a path, a delimiter and a transcript").with_help(
            "part them with a tab; if the path is not first, name the columns `path` and `transcript` in a header; \
             JSON needs an object on each line",
        )
    }

    fn check_offset(&self, line: usize, offset: Option<f64>) -> Result<()> {
        match offset.filter(|&offset| offset != 0.0) {
            Some(_) => Err(self.fault(line, "`offset` is not supported").with_help("give each utterance its own file")),
            None => Ok(()),
        }
    }

    fn utterance(&self, line: usize, path: &str, transcript: &str) -> Result<Utterance> {
        if path.is_empty() {
            return Err(self.fault(line, "the path is empty"));
        }
        let transcript = transcript.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect();
        Ok(Utterance { path: self.folder.join(within(self.folder, path)), transcript, line })
    }

    fn json(&self) -> Result<Vec<Utterance>> {
        let read = |(line, text): &(usize, String)| {
            let object: serde_json::Map<_, _> = serde_json::from_str(text).map_err(|cause| {
                self.fault(*line, format!("the line is not a JSON object (column {})", cause.column()))
            })?;
            self.check_offset(*line, object.get("offset").and_then(|offset| offset.as_f64()))?;
            let field = |names: &[&str]| {
                let named = |name: &&str| object.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_str();
                let missing = || self.fault(*line, format!("no string is named one of {}", names.join(", ")));
                names.iter().find_map(named).ok_or_else(missing)
            };
            self.utterance(*line, field(self.media.path_names())?, field(&TEXT_NAMES)?)
        };
        self.uncommented().map(read).collect()
    }

    /// If the line is a header, or starts with a sample's path. What comes before such a line is a title.
    fn columns(&self, text: &str) -> Option<Columns> {
        let is_sample = |path: &str| {
            self.media.extensions().iter().any(|extension| path.to_ascii_lowercase().ends_with(extension))
                || self.folder.join(path).is_file()
        };
        let plain = text.match_indices(DELIMITERS).find(|(at, _)| is_sample(unquoted(&text[..*at])));
        // The line has lost the tab before an empty transcript.
        let is_alone = !text.contains(DELIMITERS) && is_sample(text);
        let delimiter = plain.and_then(|(_, delimiter)| delimiter.chars().next()).or(is_alone.then_some('\t'));
        if let Some(delimiter) = delimiter.filter(|_| !text.starts_with('#')) {
            return Some(Columns { delimiter, path: 0, transcript: 1, offset: None, count: 2, has_header: false });
        }
        DELIMITERS.into_iter().find_map(|delimiter| {
            let named = |name: &&str| text.split(delimiter).position(|cell| unquoted(cell).eq_ignore_ascii_case(name));
            let (path, transcript) =
                (self.media.path_names().iter().find_map(named)?, TEXT_NAMES.iter().find_map(named)?);
            let (offset, count) = (named(&"offset"), text.split(delimiter).count());
            // `#` alone names a column of numbers.
            let is_comment = text.starts_with('#') && text.split(delimiter).next() != Some("#");
            (!is_comment).then_some(Columns { delimiter, path, transcript, offset, count, has_header: true })
        })
    }

    fn table(&self, bytes: &Bytes) -> Result<Vec<Utterance>> {
        let found = self.lines.iter().find_map(|(line, text)| Some((*line, self.columns(text)?)));
        let Some((first, Columns { delimiter, path, transcript, offset, count, has_header })) = found else {
            let named = self.uncommented().find(|(_, text)| self.names_sample(text));
            return named.map_or(Ok(Vec::new()), |(line, _)| Err(self.unparted(*line)));
        };
        let is_kept = |(_, cells): &(usize, Vec<String>)| {
            !cells[0].starts_with('#') || path > 0 && cells.get(path).is_some_and(|cell| self.names_sample(cell))
        };
        let (title, mut rows): (Vec<_>, Vec<_>) =
            self.rows(bytes, delimiter)?.into_iter().filter(is_kept).partition(|row| row.0 < first);
        title.iter().filter(|_| !has_header).try_for_each(|(line, cells)| self.check_title(*line, cells))?;
        rows.retain(|row| !has_header || row.0 > first);
        // People leave commas in a last column unquoted, but as many in every row are further columns.
        let is_even = rows.len() > 1 && rows.iter().all(|row| row.1.len() == rows[0].1.len());
        let may_overflow = is_csv(delimiter) && transcript + 1 == count && !is_even;
        let read = |(line, cells): &(usize, Vec<String>)| {
            let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
            let unsplit = || {
                let text = &self.lines[self.lines.binary_search_by_key(line, |it| it.0).ok()?].1;
                let is_plain = |rest: &&str| !text[..text.len() - rest.len()].contains('"') && !rest.starts_with('"');
                text.splitn(count, delimiter).last().filter(is_plain)
            };
            let words = match filled > count {
                true => unsplit().filter(|_| may_overflow),
                false => cells.get(transcript).map(String::as_str),
            };
            let (Some(path), Some(words)) = (cells.get(path), words) else {
                let help = match has_header {
                    true => "give each row a cell for each column, and quote what holds a delimiter",
                    false => "name the columns `path` and `transcript` in a header, and quote what holds a delimiter",
                };
                return Err(self.fault(*line, format!("expected {count} cells, but found {filled}")).with_help(help));
            };
            self.check_offset(*line, offset.and_then(|at| cells.get(at)?.replace(',', ".").parse().ok()))?;
            self.utterance(*line, path, words)
        };
        rows.iter().map(read).collect()
    }

    /// A row above the first sample of a list that has no header must be no more than a title.
    fn check_title(&self, line: usize, cells: &[String]) -> Result<()> {
        if cells.iter().any(|cell| self.names_sample(cell)) {
            return Err(self.unparted(line));
        }
        if cells.iter().filter(|cell| !cell.is_empty()).count() < 2 {
            return Ok(());
        }
        if cells.iter().any(|cell| is_one_of(cell, self.media.path_names())) {
            return Err(self.fault(line, format!("no column is named one of {}", TEXT_NAMES.join(", "))));
        }
        let (list, noun) = (self.list.display(), self.media.noun());
        tracing::warn!("{list}:{line}: `{:.60}` is neither a {noun} nor a known header, and is passed over", cells[0]);
        Ok(())
    }

    /// The line and the cells of each row that is not blank.
    fn rows(&self, bytes: &Bytes, delimiter: char) -> Result<Vec<(usize, Vec<String>)>> {
        let mut rows: Vec<(usize, Vec<String>)> = Vec::new();
        if is_csv(delimiter) {
            for row in Rows::new(bytes, delimiter as u8)? {
                let row = row?;
                if row.is_broken {
                    return Err(unclosed_quote(self.list, row.line));
                }
                rows.push((row.line, row.cells().map(str::to_owned).collect()));
            }
        } else {
            for (raw, line) in text::stream(bytes)?.split(b'\n').zip(1..) {
                rows.push((line, text::decode(&raw.map_err(text::unreadable)?).split(delimiter).map(cell).collect()));
            }
        }
        rows.retain(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()));
        Ok(rows)
    }
}

fn is_csv(delimiter: char) -> bool {
    matches!(delimiter, ',' | ';')
}

/// Between tabs or bars a quotation mark is part of what was said, unless the cell is quoted as a spreadsheet does it.
fn cell(text: &str) -> String {
    let text = text::trim(text);
    let inner = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let quoted = inner.filter(|inner| !inner.replace("\"\"", "").contains('"'));
    quoted.map_or_else(|| text.to_owned(), |inner| inner.replace("\"\"", "\""))
}
