//! The rows of a delimited text file, with their lines.

use std::io::Read;

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};
use sextant_graph::Result;

use crate::sets::bytes::Bytes;
use crate::sets::text;

#[derive(Default)]
pub(crate) struct Row {
    pub(crate) line: usize,
    /// Whether a quoted cell goes on over the end of a line.
    pub(crate) is_broken: bool,
    text: String,
    ends: Vec<usize>,
}

impl Row {
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// Trimmed, and empty beyond the row's end.
    pub(crate) fn cell(&self, column: usize) -> &str {
        let start = column.checked_sub(1).and_then(|before| self.ends.get(before)).copied().unwrap_or(0);
        self.ends.get(column).map_or("", |&end| &self.text[start..end])
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.len()).map(|column| self.cell(column))
    }

    /// The length without the empty cells at the end.
    pub(crate) fn filled(&self) -> usize {
        self.ends.iter().position(|&end| end == self.text.len()).map_or(0, |last| last + 1)
    }
}

/// Blank rows are passed over. With a space for the delimiter, any run of spaces is one.
pub(crate) struct Rows<'b> {
    reader: Reader<Box<dyn Read + 'b>>,
    record: ByteRecord,
    delimiter: u8,
}

impl<'b> Rows<'b> {
    pub(crate) fn new(bytes: &'b Bytes, delimiter: u8) -> Result<Self> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).terminator(Terminator::Any(b'\n')).has_headers(false).flexible(true);
        Ok(Self { reader: builder.from_reader(Box::new(text::stream(bytes)?)), record: ByteRecord::new(), delimiter })
    }

    fn read(&mut self) -> Result<Option<Row>> {
        while self.reader.read_byte_record(&mut self.record).map_err(text::unreadable)? {
            let breaks = self.record.as_slice().iter().filter(|&&byte| byte == b'\n').count();
            // A quote that is never closed takes in the last line's end too.
            let line = (self.reader.position().line() as usize + usize::from(self.record.as_slice().ends_with(b"\n")))
                - 1
                - breaks;
            let mut row = Row { line, is_broken: breaks > 0, ..Row::default() };
            for cell in self.record.iter().filter(|cell| self.delimiter != b' ' || !cell.is_empty()) {
                let cell = text::decode(cell);
                // A quote that follows a space is left by the parser.
                let cell = text::trim(&cell);
                row.text.push_str(cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell));
                row.ends.push(row.text.len());
            }
            if !row.text.is_empty() {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.read().transpose()
    }
}
