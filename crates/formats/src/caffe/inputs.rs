//! What becomes an input of the model, and the shapes that the file states.

use sextant_graph::layers::Fill;
use sextant_graph::{Result, shape};

use super::message::{Field, Message};

/// For each top of a layer, its shape if that is known.
pub type Shapes = Vec<Option<Vec<usize>>>;

type Declared<'m, 't> = (&'m Field<'t>, Option<Vec<usize>>);

/// The extents in a `shape` block.
pub fn extents(block: &Message<'_>) -> Result<Vec<usize>> {
    let extents = block.list("dim")?;
    shape::checked_len(&extents).map_err(|error| error.at(block.place.location()))?;
    Ok(extents)
}

/// The inputs that are declared outside the layers.
pub fn declared<'m, 't>(net: &'m Message<'t>) -> Result<Vec<Declared<'m, 't>>> {
    net.exclusive("input_shape", &["input_dim"])?;
    let names: Vec<&Field<'_>> = net.each("input").collect();
    let (mut shapes, dims) = (net.blocks("input_shape", extents)?, net.list::<usize>("input_dim")?);
    if !shapes.is_empty() && shapes.len() != names.len() {
        return Err(net.reject("input_shape", "must be given once for each `input`"));
    }
    if !dims.is_empty() && dims.len() != 4 * names.len() {
        return Err(net.reject("input_dim", "must be given four times for each `input`"));
    }
    for (four, first) in dims.chunks(4).zip(net.each("input_dim").step_by(4)) {
        shape::checked_len(four).map_err(|error| error.at(first.place.location()))?;
        shapes.push(four.to_vec());
    }
    let mut shapes = shapes.into_iter();
    Ok(names.into_iter().map(|name| (name, shapes.next())).collect())
}

/// One value for each top, from a field that is given once for all or once for each.
pub fn for_each_top<T: Clone>(block: &Message<'_>, name: &str, values: Vec<T>, tops: usize) -> Result<Vec<T>> {
    match values.as_slice() {
        [one] => Ok(vec![one.clone(); tops]),
        each if each.len() == tops => Ok(values),
        _ => Err(block.reject(name, "must be given once, or once for each `top`")),
    }
}

pub fn input(layer: &Message<'_>, tops: usize) -> Result<Shapes> {
    layer.block("input_param", |block| match block.blocks("shape", |shape| extents(shape).map(Some))? {
        none if none.is_empty() => unknown(layer, tops),
        shapes => for_each_top(block, "shape", shapes, tops),
    })
}

pub fn unknown(_: &Message<'_>, tops: usize) -> Result<Shapes> {
    Ok(vec![None; tops])
}

/// Images and their labels, from the block that describes a data layer's source.
pub fn images(layer: &Message<'_>, block: &str, tops: usize) -> Result<Shapes> {
    layer.block(block, |source| {
        let (crop, grey) = layer.block("transform_param", |transform| {
            Ok((transform.or("crop_size", source.or("crop_size", 0)?)?, transform.or("force_gray", false)?))
        })?;
        let side = |name, resized| if crop > 0 { Ok(crop) } else { source.or(name, source.or(resized, 0)?) };
        let channels = source.or("channels", if grey || !source.or("is_color", true)? { 1 } else { 3 })?;
        let batch = source.or("batch_size", 1)?;
        let image = vec![batch, channels, side("height", "new_height")?, side("width", "new_width")?];
        if shape::checked_len(&image)? == 0 {
            return unknown(layer, tops);
        }
        Ok([Some(image), Some(vec![batch])].into_iter().chain(std::iter::repeat(None)).take(tops).collect())
    })
}

/// The tops of a DummyData layer.
pub struct Dummies<'m, 't> {
    /// Those that hold noise, for which the caller's data stands in.
    pub random: Vec<(&'m Field<'t>, Vec<usize>)>,
    /// Those that hold a constant, and the layer that gives them.
    pub filled: Vec<&'m Field<'t>>,
    pub fill: Fill,
}

pub fn dummies<'m, 't>(layer: &Message<'t>, tops: Vec<&'m Field<'t>>) -> Result<Dummies<'m, 't>> {
    const AXES: [&str; 4] = ["num", "channels", "height", "width"];
    layer.block("dummy_data_param", |block| {
        block.exclusive("shape", &AXES)?;
        let count = tops.len();
        let shapes = if block.each("num").next().is_some() {
            let axes = AXES.iter().map(|axis| for_each_top(block, axis, block.list::<usize>(axis)?, count));
            let axes = axes.collect::<Result<Vec<_>>>()?;
            (0..count).map(|top| axes.iter().map(|axis| axis[top]).collect()).collect()
        } else {
            for_each_top(block, "shape", block.blocks("shape", extents)?, count)?
        };
        let mut values = block.blocks("data_filler", |filler| {
            let is_constant = filler.optional::<String>("type")?.is_none_or(|kind| kind == "constant");
            is_constant.then(|| filler.or("value", 0.0)).transpose()
        })?;
        values.resize(values.len().max(1), Some(0.0));
        let values = for_each_top(block, "data_filler", values, count)?;

        let mut dummies = Dummies { random: Vec::new(), filled: Vec::new(), fill: Fill { outputs: Vec::new() } };
        for ((top, shape), value) in tops.into_iter().zip(shapes).zip(values) {
            if let Some(value) = value {
                dummies.filled.push(top);
                dummies.fill.outputs.push((shape, value));
            } else {
                dummies.random.push((top, shape));
            }
        }
        Ok(dummies)
    })
}
