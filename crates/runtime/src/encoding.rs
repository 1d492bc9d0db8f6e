//! Values as CBOR, which describes itself and keeps every `f32`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sextant_graph::{Error, ErrorKind, Location, Result};

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).map_err(|cause| Error::invalid(format!("cannot encode: {cause}")))?;
    Ok(bytes)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode_first(bytes).map(|(value, _)| value)
}

/// With the bytes that follow the value.
pub fn decode_first<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<(T, &[u8])> {
    let value = ciborium::from_reader(&mut bytes).map_err(|cause| {
        let cause = match cause {
            ciborium::de::Error::Semantic(_, message) => message,
            ciborium::de::Error::Io(_) => "it is cut short".to_owned(),
            _ => "it is not well formed".to_owned(),
        };
        Error::new(ErrorKind::Format, format!("the data is damaged: {cause}"))
    })?;
    Ok((value, bytes))
}

/// An [`Error`] on its way to another process.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    kind: usize,
    message: String,
    location: Option<(String, Option<usize>)>,
    help: Option<String>,
}

const KINDS: [ErrorKind; 8] = {
    use ErrorKind::*;
    [Device, Memory, Invalid, Format, Io, Unsupported, Shape, Limit]
};

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            kind: KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0),
            message: error.message().to_owned(),
            location: error.location().map(|at| (at.file.to_string_lossy().into_owned(), at.line)),
            help: error.help().map(str::to_owned),
        }
    }
}

impl From<Failure> for Error {
    fn from(Failure { kind, message, location, help }: Failure) -> Self {
        let error = Self::new(*KINDS.get(kind).unwrap_or(&KINDS[0]), message);
        help.into_iter()
            .fold(error.at(location.map(|(file, line)| Location { file: file.into(), line })), Self::with_help)
    }
}
