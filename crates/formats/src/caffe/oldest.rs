//! Caffe's first syntax (V0), in which `layers` wraps a `layer` with flat fields, rewritten as the present one.

use std::collections::HashMap;

use sextant_graph::Result;

use super::message::{Content, Field, Message, Place, excerpt};

/// Each old type with its present name and the block that its fields now belong in.
const TYPES: &[(&str, &str, &str)] = &[
    ("accuracy", "Accuracy", "accuracy_param"),
    ("bnll", "BNLL", ""),
    ("concat", "Concat", "concat_param"),
    ("conv", "Convolution", "convolution_param"),
    ("data", "Data", "data_param"),
    ("dropout", "Dropout", "dropout_param"),
    ("euclidean_loss", "EuclideanLoss", ""),
    ("flatten", "Flatten", ""),
    ("hdf5_data", "HDF5Data", "hdf5_data_param"),
    ("hdf5_output", "HDF5Output", "hdf5_output_param"),
    ("im2col", "Im2col", "convolution_param"),
    ("images", "ImageData", "image_data_param"),
    ("infogain_loss", "InfogainLoss", "infogain_loss_param"),
    ("innerproduct", "InnerProduct", "inner_product_param"),
    ("lrn", "LRN", "lrn_param"),
    ("multinomial_logistic_loss", "MultinomialLogisticLoss", ""),
    ("pool", "Pooling", "pooling_param"),
    ("relu", "ReLU", ""),
    ("sigmoid", "Sigmoid", ""),
    ("softmax", "Softmax", ""),
    ("softmax_loss", "SoftmaxWithLoss", ""),
    ("split", "Split", ""),
    ("tanh", "TanH", ""),
    ("window_data", "WindowData", "window_data_param"),
];

const RENAMED: &[(&str, &str)] = &[
    ("biasterm", "bias_term"),
    ("meanfile", "mean_file"),
    ("shuffle_images", "shuffle"),
    ("kernelsize", "kernel_size"),
    ("batchsize", "batch_size"),
    ("cropsize", "crop_size"),
];

/// A `padding` layer, which becomes the `pad` of the layers that read its top.
struct Padding<'t> {
    bottom: String,
    pad: &'t str,
}

pub fn upgrade(net: &mut Message<'_>) -> Result<()> {
    let mut paddings = HashMap::new();
    for mut field in std::mem::take(&mut net.fields) {
        if let ("layers", Content::Message(outer)) = (field.name, &mut field.content)
            && let Some(index) = outer.fields.iter().position(|field| field.name == "layer")
        {
            let Content::Message(inner) = outer.fields.remove(index).content else {
                return Err(outer.place.error("`layer` must be a block in braces"));
            };
            if inner.required::<String>("type")? == "padding" {
                inner.required::<usize>("pad")?;
                if let Some(&Field { content: Content::Word(pad), .. }) = inner.field("pad")? {
                    paddings
                        .insert(outer.required::<String>("top")?, Padding { bottom: outer.required("bottom")?, pad });
                }
                continue;
            }
            flatten(outer, inner, &paddings)?;
        }
        net.fields.push(field);
    }
    Ok(())
}

fn flatten<'t>(outer: &mut Message<'t>, inner: Message<'t>, paddings: &HashMap<String, Padding<'t>>) -> Result<()> {
    let (old, place): (String, Place<'t>) = (inner.required("type")?, inner.place);
    let Some(&(_, kind, block_name)) = TYPES.iter().find(|(name, ..)| *name == old) else {
        return Err(place.unsupported(format!("unknown layer type `{}`", excerpt(&old))));
    };
    let mut block = Message { place, fields: Vec::new() };
    for bottom in outer.fields.iter_mut().filter(|field| field.name == "bottom") {
        if let Some(padding) = paddings.get(&bottom.value::<String>()?) {
            if !["conv", "pool"].contains(&old.as_str()) || !block.fields.is_empty() {
                return Err(bottom.place.error("only a `conv` or `pool` layer with one bottom can follow `padding`"));
            }
            bottom.content = Content::Text(padding.bottom.clone());
            block.fields.push(Field { name: "pad", place, content: Content::Word(padding.pad) });
        }
    }
    let padded = !block.fields.is_empty();
    for mut field in inner.fields {
        field.name = RENAMED.iter().find(|(old, _)| *old == field.name).map_or(field.name, |(_, new)| new);
        match field.name {
            "pad" if padded => {}
            "type" => outer.fields.push(Field { content: Content::Word(kind), ..field }),
            "name" | "blobs" | "blobs_lr" | "weight_decay" => outer.fields.push(field),
            _ if block_name.is_empty() => outer.fields.push(field),
            _ => block.fields.push(field),
        }
    }
    if !block_name.is_empty() {
        outer.fields.push(Field { name: block_name, place, content: Content::Message(block) });
    }
    Ok(())
}
