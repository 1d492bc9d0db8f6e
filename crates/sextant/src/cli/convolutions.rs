//! The table of shapes that `bench --convolutions` reads, as people and spreadsheets save it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use sextant_graph::{Error, ErrorKind, Location, Result};

use crate::cli::terminal;

/// The header's names, in the order of [`Convolution::sizes`].
pub const COLUMNS: [&str; 8] = ["batch", "in_channels", "height", "width", "out_channels", "kernel", "stride", "pad"];

const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_BYTES: u64 = 4 << 20;

/// One row. The height and width are the input's; the kernel, stride and padding hold for both axes.
pub struct Convolution {
    pub line: usize,
    pub batch: usize,
    pub in_channels: usize,
    pub height: usize,
    pub width: usize,
    pub out_channels: usize,
    pub kernel: usize,
    pub stride: usize,
    pub pad: usize,
}

impl Convolution {
    pub fn sizes(&self) -> [usize; 8] {
        [self.batch, self.in_channels, self.height, self.width, self.out_channels, self.kernel, self.stride, self.pad]
    }
}

pub fn location(file: &Path, line: usize) -> Location {
    Location { file: file.to_owned(), line: Some(line) }
}

/// Each row below the header, or what is wrong with it.
pub fn read(file: &Path) -> Result<Vec<Result<Convolution>>> {
    let text = read_text(file)?;
    // The delimiter and the header are those that name the most columns, so a title above the header does no harm.
    let candidate = |delimiter| {
        let named = rows(&text, delimiter).enumerate().map(|(index, row)| (row.missing().len(), index, delimiter));
        named.min()
    };
    let best = DELIMITERS.into_iter().filter_map(candidate).min();
    let (_, above, delimiter) = best.filter(|&(missing, ..)| missing < COLUMNS.len()).unwrap_or((0, 0, b','));
    let mut rows = rows(&text, delimiter).skip(above);
    let header = rows.next().ok_or_else(|| with_columns(malformed("the file has no header")).in_file(file))?;
    let places = header.places().map_err(|error| error.at(location(file, header.line)))?;
    for (_, name) in header.cells.iter().enumerate().filter(|(place, name)| !places.contains(place) && !name.is_empty())
    {
        terminal::warning(&format!("{}: the column `{}` is ignored", location(file, header.line), excerpt(name)));
    }

    // Files that were joined end to end repeat their header.
    let rows = rows.filter(|row| row.cells != header.cells);
    let parse = |row: Row| row.convolution(&header, places).map_err(|error| error.at(location(file, row.line)));
    let convolutions: Vec<_> = rows.map(parse).collect();
    if convolutions.is_empty() {
        return Err(malformed("the file has no rows below its header").in_file(file));
    }
    Ok(convolutions)
}

fn malformed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Format, message)
}

fn with_columns(error: Error) -> Error {
    error.with_help(format!("the header must name these columns, in any order: {}", COLUMNS.join(",")))
}

fn excerpt(text: &str) -> String {
    text.lines().next().unwrap_or_default().chars().take(40).collect()
}

/// The file with plain line ends. All that matters in it is ASCII, so only UTF-16 needs decoding.
fn read_text(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Error::io("read", file, cause))? as u64 > MAX_BYTES {
        let message = format!("a table of convolutions may take {} MiB at most", MAX_BYTES >> 20);
        return Err(Error::new(ErrorKind::Limit, message).in_file(file));
    }
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=127, 0, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=127, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8_lossy(&bytes).into_owned(),
    };
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\u{1a}'], ""))
}

struct Row {
    line: usize,
    cells: StringRecord,
    /// Whether a quote that is never closed made it take in all the lines below.
    runs_on: bool,
}

/// The rows that are neither empty nor comments.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    let mut reader = builder.from_reader(text.as_bytes());
    let next = move || {
        let (start, mut cells) = (reader.position().clone(), StringRecord::new());
        // Reading cannot fail: the text is in memory and valid, and rows may have any length.
        reader.read_record(&mut cells).ok().filter(|&found| found)?;
        let written = text.get(start.byte() as usize..reader.position().byte() as usize)?;
        let blank_lines = written.bytes().take_while(|&byte| byte == b'\n').count();
        let runs_on = written.trim().contains('\n') && written.matches('"').count() % 2 == 1;
        Some(Row { line: start.line() as usize + blank_lines, cells, runs_on })
    };
    std::iter::from_fn(next).filter(move |row| row.runs_on || !row.is_remark())
}

impl Row {
    /// Whether it is empty or a comment. Neither a spreadsheet's `#N/A` nor NumPy's `# batch,…` is one.
    fn is_remark(&self) -> bool {
        let Some(rest) = self.cells.as_slice().strip_prefix('#') else { return self.cells.as_slice().is_empty() };
        let is_bad_cell = rest.starts_with(|letter| matches!(letter, 'A'..='Z' | '#'))
            && self.cells.iter().any(|cell| whole_number(cell).is_some());
        !is_bad_cell && !self.missing().is_empty()
    }

    /// Where it names a column, whatever the case and the punctuation: `In Channels` is `in_channels`.
    fn find(&self, column: &str) -> impl Iterator<Item = usize> {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            name.chars().filter(|letter| letter.is_alphanumeric()).map(|letter| letter.to_ascii_lowercase())
        }
        self.cells.iter().enumerate().filter(move |(_, name)| letters(name).eq(letters(column))).map(|(place, _)| place)
    }

    fn missing(&self) -> Vec<&'static str> {
        COLUMNS.into_iter().filter(|column| self.find(column).next().is_none()).collect()
    }

    /// The place of each of [`COLUMNS`] in this header.
    fn places(&self) -> Result<[usize; 8]> {
        let mut places = [0; 8];
        for (place, column) in places.iter_mut().zip(COLUMNS) {
            *place = match self.find(column).collect::<Vec<_>>()[..] {
                [only] => only,
                [] => {
                    return Err(with_columns(malformed(format!("the header lacks `{}`", self.missing().join("`, `")))));
                }
                _ => return Err(malformed(format!("the header names `{column}` more than once"))),
            };
        }
        Ok(places)
    }

    fn convolution(&self, header: &Row, places: [usize; 8]) -> Result<Convolution> {
        if self.runs_on {
            return Err(malformed("a quote is never closed, so the lines from here on cannot be read"));
        }
        if self.cells.iter().skip(header.cells.len()).any(|cell| !cell.is_empty()) {
            let (cells, columns) = (self.cells.len(), header.cells.len());
            return Err(malformed(format!("the row has {cells} cells, but the header has {columns}")));
        }
        let mut sizes = [0; 8];
        for ((size, place), column) in sizes.iter_mut().zip(places).zip(COLUMNS) {
            let (cell, least) = (self.cells.get(place).unwrap_or_default(), usize::from(column != "pad"));
            *size = whole_number(cell).filter(|&size| size >= least).ok_or_else(|| {
                let found = if cell.is_empty() { "missing".to_owned() } else { format!("`{}`", excerpt(cell)) };
                malformed(format!("`{column}` is {found}"))
                    .with_help(format!("write a whole number from {least} up, with no separator of thousands"))
            })?;
        }
        let [batch, in_channels, height, width, out_channels, kernel, stride, pad] = sizes;
        Ok(Convolution { line: self.line, batch, in_channels, height, width, out_channels, kernel, stride, pad })
    }
}

/// Other programs write 64 as `64.0`, `64,00` or `6.4e+01`. `1.000` may be one or a thousand, so it is refused.
fn whole_number(cell: &str) -> Option<usize> {
    let is_grouped = |(_, end): (&str, &str)| end.len() == 3 && end.bytes().all(|digit| digit.is_ascii_digit());
    if cell.split_once(['.', ',']).is_some_and(is_grouped) {
        return None;
    }
    let number: f64 = cell.replace(',', ".").parse().ok()?;
    // A number that is too large for the cast is also beyond every limit on a shape.
    (number >= 0.0 && number.fract() == 0.0).then_some(number as usize)
}
