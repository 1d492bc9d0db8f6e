//! Reads a text file a line at a time, since a language model's may be larger than memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use sextant_graph::{Error, ErrorKind, Location, Result};

const MAX_LINE_BYTES: usize = 1 << 20;

pub(crate) fn malformed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Format, message)
}

/// Visits each line that is not empty, trimmed and with its number, and gives errors their place. The file is UTF-8,
/// or UTF-16 with a byte-order mark, and may be gzipped whatever its name.
pub(crate) fn for_each_line(file: &Path, mut visit: impl FnMut(&str, usize) -> Result<()>) -> Result<()> {
    let failed = |cause| Error::io("read", file, cause);
    let mut raw = BufReader::new(File::open(file).map_err(failed)?);
    let start = raw.fill_buf().map_err(failed)?;
    if start.starts_with(b"mmap lm ") {
        let error = Error::new(ErrorKind::Unsupported, "this is a model in KenLM's binary format");
        return Err(error.in_file(file).with_help("give the ARPA file that it was built from"));
    }
    let plain: Box<dyn Read> =
        if start.starts_with(&[0x1f, 0x8b]) { Box::new(MultiGzDecoder::new(raw)) } else { Box::new(raw) };
    let mut reader = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain));
    let (mut bytes, mut number) = (Vec::new(), 0);
    loop {
        bytes.clear();
        number += 1;
        let here = |error: Error| error.at(Location { file: file.to_owned(), line: Some(number) });
        match reader.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes).map_err(failed)? {
            0 => return Ok(()),
            MAX_LINE_BYTES => return Err(here(Error::new(ErrorKind::Limit, "the line is longer than 1 MB"))),
            _ => {}
        }
        let text = str::from_utf8(bytes.trim_ascii()).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| here(malformed("the line is not UTF-8 text").with_help("save it as UTF-8")))?;
        if !text.is_empty() {
            visit(text, number).map_err(here)?;
        }
    }
}
