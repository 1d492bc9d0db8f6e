//! Text files as streams of UTF-8 whose lines end in a line feed.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use sextant_graph::{Error, Result};

use super::bytes::Bytes;
use super::malformed;

const MAX_LINE_BYTES: usize = 64 << 20;

/// The end of a file for old DOS programs.
const CONTROL_Z: u8 = 0x1a;

pub(crate) fn stream(bytes: &Bytes) -> Result<impl BufRead> {
    // Without a byte-order mark, UTF-16 shows in the zero byte of its first letter.
    let unmarked = match bytes.head()?[..] {
        [1..=0x7f, 0, ..] => Some(UTF_16LE),
        [0, 1..=0x7f, ..] => Some(UTF_16BE),
        _ => None,
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    let decoded = decoder.encoding(unmarked).utf8_passthru(true).strip_bom(true).build(bytes.stream());
    Ok(BufReader::new(LineFeeds { inner: decoded, after_return: false, line_bytes: 0 }.chain(&b"\n"[..])))
}

/// What is not UTF-8 is taken for the encoding of Excel on Western Windows.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::Borrowed)
}

pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

/// The lines that are neither blank nor comments, trimmed, each with its number.
pub(crate) fn lines(bytes: &Bytes) -> Result<impl Iterator<Item = Result<(usize, String)>>> {
    Ok(lines_with_comments(bytes)?.filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.starts_with('#'))))
}

/// As [`lines`], with those that start with `#`.
pub(crate) fn lines_with_comments(bytes: &Bytes) -> Result<impl Iterator<Item = Result<(usize, String)>>> {
    let numbered = stream(bytes)?.split(b'\n').zip(1..);
    let lines = numbered.map(|(line, number)| Ok((number, trim(&decode(&line.map_err(unreadable)?)).to_owned())));
    Ok(lines.filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.is_empty())))
}

pub(crate) fn unreadable(cause: impl std::fmt::Display) -> Error {
    malformed(format!("the text cannot be read: {cause}"))
}

struct LineFeeds<R> {
    inner: R,
    after_return: bool,
    line_bytes: usize,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut kept = 0;
        while kept == 0 {
            let count @ 1.. = self.inner.read(buffer)? else { break };
            for at in 0..count {
                let byte = buffer[at];
                if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                    buffer[kept] = if matches!(byte, b'\r' | CONTROL_Z) { b'\n' } else { byte };
                    kept += 1;
                }
            }
        }
        self.line_bytes = if buffer[..kept].contains(&b'\n') { 0 } else { self.line_bytes + kept };
        if self.line_bytes > MAX_LINE_BYTES {
            return Err(io::Error::other(format!("a line is longer than {} MiB", MAX_LINE_BYTES >> 20)));
        }
        Ok(kept)
    }
}
