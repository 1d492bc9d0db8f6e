//! Values as CBOR, which describes itself and keeps every `f32`.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sextant_graph::{Error, ErrorKind, Result};

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).map_err(|cause| Error::invalid(format!("cannot encode: {cause}")))?;
    Ok(bytes)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    ciborium::from_reader(bytes).map_err(|cause| {
        let cause = match cause {
            ciborium::de::Error::Semantic(_, message) => message,
            ciborium::de::Error::Io(_) => "it is cut short".to_owned(),
            _ => "it is not well formed".to_owned(),
        };
        Error::new(ErrorKind::Format, format!("the data is damaged: {cause}"))
    })
}
