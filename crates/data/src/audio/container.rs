//! What a file's first bytes say that it is, and the repair of the lengths in a WAV header.

use sextant_graph::{Error, ErrorKind, Result};

/// Offset, signature and name. The MP3 reader searches any file for a frame, and might find one in these.
const FOREIGN: [(usize, &[u8], &str); 16] = [
    (28, b"OpusHead", "Opus"),
    (28, b"Speex   ", "Speex"),
    (4, b"ftyp", "MP4 or M4A"),
    (0, b"\x1a\x45\xdf\xa3", "WebM or Matroska"),
    (0, b"\x30\x26\xb2\x75", "WMA"),
    (0, b"\xff\xf1", "AAC"),
    (0, b"\xff\xf9", "AAC"),
    (0, b"#!AMR", "AMR"),
    (0, b"NIST_1A", "NIST SPHERE"),
    (0, b"FORM", "AIFF"),
    (0, b"caff", "CAF"),
    (0, b".snd", "Sun AU"),
    (0, b"RF64", "RF64"),
    (0, b"RIFX", "big-endian WAV"),
    (0, b"riff", "Wave64"),
    (8, b"AVI ", "AVI"),
];

/// A program that writes to a pipe cannot go back to its header, so it states a length of 2 GiB or near it.
const UNKNOWN_LENGTH: usize = 0x7fff_0000;

pub(super) fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, message)
        .with_help("WAV, FLAC, MP3 and Ogg Vorbis are read; convert it, as with `ffmpeg -i FILE out.wav`")
}

pub(super) fn refuse_foreign(bytes: &[u8]) -> Result<()> {
    let found = FOREIGN.iter().find(|(at, signature, _)| bytes.get(*at..).is_some_and(|it| it.starts_with(signature)));
    found.map_or(Ok(()), |(.., name)| Err(unsupported(format!("the recording is {name}, which is not supported"))))
}

/// Makes the lengths in a WAV header agree with the file, so that its last samples are read. True if it was cut short.
pub(super) fn mend_wav(bytes: &mut [u8]) -> bool {
    let Ok(total) = u32::try_from(bytes.len()) else { return false };
    if !bytes.starts_with(b"RIFF") || bytes.get(8..12) != Some(b"WAVE") {
        return false;
    }
    let length = |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let is_finished = length(bytes, 4) == Some(bytes.len() - 8);
    bytes[4..8].copy_from_slice(&(total - 8).to_le_bytes());
    let mut chunk = 12usize;
    while let Some(stated) = length(bytes, chunk.saturating_add(4)) {
        let left = bytes.len() - chunk - 8;
        if bytes[chunk..].starts_with(b"data") {
            if stated > left || stated == 0 && !is_finished {
                bytes[chunk + 4..chunk + 8].copy_from_slice(&(left as u32).to_le_bytes());
            }
            return stated > left && stated < UNKNOWN_LENGTH;
        }
        chunk = (chunk + 8 + stated % 2).saturating_add(stated);
    }
    false
}
