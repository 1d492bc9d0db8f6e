//! The decoders against every path of small cases, and text against KenLM and jiwer (`make_fixtures.py`).

mod search;
mod text;

use sextant_decoding::NgramModel;

const ARPA: &str = include_str!("model.arpa");

fn read_model(bytes: impl AsRef<[u8]>) -> sextant_graph::Result<NgramModel> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    NgramModel::read(file.path())
}
