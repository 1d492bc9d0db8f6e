//! Reading models.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use sextant::{Download, internal};
use sextant_formats::onnx;
use sextant_graph::TensorId;
use sextant_graph::types::{self, Dimension};

use crate::device::{Given, configured};
use crate::errors::OrRaise;
use crate::images::content;
use crate::model::Model;
use crate::waiting::{abandonably, interruptibly};

pub enum Source {
    Path(PathBuf),
    Onnx(Vec<u8>),
}

impl<'py> FromPyObject<'_, 'py> for Source {
    type Error = PyErr;

    fn extract(source: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        content(&source)?.map_or_else(|| source.extract().map(Self::Path), |bytes| Ok(Self::Onnx(bytes)))
    }
}

pub enum Weights {
    Own,
    None,
    File(PathBuf),
}

impl<'py> FromPyObject<'_, 'py> for Weights {
    type Error = PyErr;

    fn extract(weights: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match weights.extract::<Option<bool>>() {
            Ok(Some(false)) => Ok(Self::None),
            Ok(_) => Ok(Self::Own),
            Err(_) => weights.extract().map(Self::File).map_err(|_| PyTypeError::new_err("expected a path, or False")),
        }
    }
}

/// Loads a .sextant or .onnx file, a Caffe .prototxt with the .caffemodel beside it, a built-in network by its name, or
/// the bytes of an ONNX model.
///
/// `weights` is a .caffemodel, .safetensors or .sextant file to use instead of the model's own, or False for none, so
/// that nothing is downloaded. `device` is a `Device`, or a name that is opened with `threads` and `precision`; by
/// default it is SEXTANT_DEVICE, else "auto".
#[pyfunction]
#[pyo3(signature = (source, device=None, *, weights=None, threads=None, precision=None))]
pub fn load(
    py: Python<'_>,
    source: Source,
    device: Option<Given>,
    weights: Option<Weights>,
    threads: Option<i64>,
    precision: Option<&str>,
) -> PyResult<Model> {
    let (device, weights) = (configured(py, device, threads, precision)?, weights.unwrap_or(Weights::Own));
    let model = abandonably(py, move |caller| {
        let report = |download: Download<'_>| {
            caller.end_if_gone();
            if download.received == 0 {
                tracing::info!("downloading {}", download.name);
            }
        };
        let mut model = match (source, &weights) {
            (Source::Path(path), Weights::Own) => sextant::Model::load_with_progress(path, report)?,
            (Source::Path(path), _) => sextant::Model::load_without_weights(path)?,
            (Source::Onnx(bytes), _) => {
                let (mut graph, _) = onnx::decode(bytes)?;
                if let Weights::None = weights {
                    graph.weights = graph.stated_weights.clone();
                }
                internal::model(&graph, &[])?
            }
        };
        if let Weights::File(path) = weights {
            model.load_weights(path)?;
        }
        Ok::<_, sextant::Error>(model)
    })?;
    Ok(Model::new(model.or_raise()?, device))
}

/// For each input or output, its name, ONNX's number for its type, and its axes.
type Ports<'py> = Vec<(String, i64, Vec<Bound<'py, PyAny>>)>;

/// An ONNX model, its inputs, its outputs, and the fields of ONNX Runtime's `ModelMetadata`.
#[pyfunction]
pub fn load_onnx(py: Python<'_>, source: Source) -> PyResult<(Model, Ports<'_>, Ports<'_>, Bound<'_, PyDict>)> {
    let read = move || match source {
        Source::Path(path) => onnx::read_with_header(&path),
        Source::Onnx(bytes) => onnx::decode(bytes),
    };
    let (graph, header) = interruptibly(py, None, read)?.or_raise()?;
    let axis = |dimension: &Dimension| match dimension {
        Dimension::Fixed(extent) => extent.into_bound_py_any(py),
        Dimension::Free(name) => (!name.is_empty()).then_some(name).into_bound_py_any(py),
    };
    let port = |tensor: TensorId| {
        let name = graph.tensor_name(tensor);
        let axes = graph.declared.get(name).into_iter().flat_map(|declared| declared.dimensions.iter().flatten());
        Ok((name.to_owned(), types::code(graph.dtype(tensor)), axes.map(axis).collect::<PyResult<_>>()?))
    };
    let inputs = graph.inputs.iter().map(|input| port(input.tensor)).collect::<PyResult<_>>()?;
    let outputs = graph.outputs.iter().copied().map(port).collect::<PyResult<_>>()?;
    let texts = [
        ("producer_name", header.producer_name),
        ("graph_name", header.graph_name),
        ("domain", header.domain),
        ("description", header.description),
        ("graph_description", header.graph_description),
    ];
    let fields = texts.into_py_dict(py)?;
    fields.set_item("version", header.version.unwrap_or(i64::MAX))?;
    fields.set_item("custom_metadata_map", header.metadata.into_py_dict(py)?)?;
    Ok((Model::new(internal::model(&graph, &[]).or_raise()?, None), inputs, outputs, fields))
}
