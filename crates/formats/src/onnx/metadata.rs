//! What a model knows besides its layers, as an ONNX file's metadata.

use std::collections::BTreeMap;

use sextant_graph::preprocessing::Mean;
use sextant_graph::{Model, Result, Tensor};

use crate::malformed;
use crate::native::StoredSteps;

/// What our keys start with.
const PREFIX: &str = "sextant.";

/// The task under which a model keeps the file's other entries, as a JSON object.
const OTHERS: &str = "onnx";

fn damaged(cause: serde_json::Error) -> sextant_graph::Error {
    malformed(format!("the metadata is damaged: {cause}"))
}

pub fn entries(model: &Model) -> Result<BTreeMap<String, String>> {
    let mut own = model.metadata.clone();
    let mut all: BTreeMap<String, String> =
        own.remove(OTHERS).map_or(Ok(BTreeMap::new()), |text| serde_json::from_str(&text)).map_err(damaged)?;
    if !model.labels.is_empty() {
        own.insert("labels".into(), serde_json::to_string(&model.labels).map_err(damaged)?);
    }
    if let Some(steps) = &model.preprocessing {
        own.insert("preprocessing".into(), serde_json::to_string(&StoredSteps::of(steps.clone())).map_err(damaged)?);
        if let Mean::Image(mean) = &steps.mean {
            own.insert(
                "mean_image".into(),
                serde_json::to_string(&(mean.shape(), mean.values::<f32>()?)).map_err(damaged)?,
            );
        }
    }
    all.extend(own.into_iter().map(|(key, value)| (format!("{PREFIX}{key}"), value)));
    Ok(all)
}

/// The value that the ONNX file which a model came from has under a key that is not one of ours.
pub fn entry(model: &Model, key: &str) -> Option<String> {
    others(model).remove(key)
}

/// Every such [`entry`].
pub fn others(model: &Model) -> BTreeMap<String, String> {
    model.metadata.get(OTHERS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub fn restore(model: &mut Model, entries: &[(String, String)]) -> Result<()> {
    let (mut own, mut others) = (BTreeMap::new(), BTreeMap::new());
    for (key, value) in entries {
        match key.strip_prefix(PREFIX) {
            Some(key) => own.insert(key.to_owned(), value.clone()),
            None => others.insert(key, value.clone()),
        };
    }
    model.labels = own.remove("labels").map_or(Ok(Vec::new()), |text| serde_json::from_str(&text)).map_err(damaged)?;
    let mean = own
        .remove("mean_image")
        .map(|text| serde_json::from_str::<(Vec<usize>, Vec<f32>)>(&text))
        .transpose()
        .map_err(damaged)?;
    let mean = mean.map(|(shape, values)| Tensor::new(&shape, values)).transpose()?;
    let steps = own
        .remove("preprocessing")
        .map(|text| serde_json::from_str::<StoredSteps>(&text))
        .transpose()
        .map_err(damaged)?;
    model.preprocessing = steps.map(|steps| steps.into_steps(mean)).transpose()?;
    if !others.is_empty() {
        own.insert(OTHERS.into(), serde_json::to_string(&others).map_err(damaged)?);
    }
    model.metadata = own;
    Ok(())
}
