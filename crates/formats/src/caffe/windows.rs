//! The layers with sliding windows, whose sizes Caffe lets one write in several ways.

use sextant_graph::Result;
use sextant_graph::layers::{Conv, Deconv, Pool, Pooling, Rounding};
use sextant_graph::primitive::Window;

use super::layers::per_axis;
use super::message::Message;

pub fn convolution(block: &Message<'_>) -> Result<Conv> {
    Ok(Conv {
        outputs: block.required("num_output")?,
        windows: sliding(block)?,
        groups: block.or("group", 1)?,
        bias: block.or("bias_term", true)?,
        axis: block.or("axis", 1)?,
    })
}

pub fn deconvolution(block: &Message<'_>) -> Result<Deconv> {
    let Conv { outputs, windows, groups, bias, axis } = convolution(block)?;
    Ok(Deconv { outputs, windows, groups, bias, axis })
}

pub fn pooling(block: &Message<'_>) -> Result<Pooling> {
    let average = Pooling::Average { count_padding: true };
    let options = [("MAX", Pooling::Max), ("AVE", average), ("STOCHASTIC", Pooling::Stochastic)];
    Ok(block.choice("pool", &options)?.unwrap_or(Pooling::Max))
}

pub fn pool(block: &Message<'_>) -> Result<Pool> {
    let pooling = pooling(block)?;
    // Unlike a convolution's, these are not lists.
    ["kernel_size", "stride", "pad"].iter().try_for_each(|name| block.field(name).map(drop))?;
    let padded = sizes(block, "pad", "pad", Some(0))?.iter().any(|&pad| pad > 0);
    if block.or("global_pooling", false)? {
        if padded {
            return Err(block.reject("global_pooling", "cannot be combined with padding"));
        }
        return Ok(Pool { pooling, windows: None, rounding: Rounding::Down });
    }
    let rounding = match block.choice("round_mode", &[("CEIL", true), ("FLOOR", false)])? {
        Some(false) => Rounding::Down,
        // Caffe looks for a last window that starts beyond the input only if there is padding.
        _ if padded => Rounding::Up,
        _ => Rounding::UpKeepingEmpty,
    };
    let windows = sliding(block)?;
    Ok(Pool { pooling, windows: Some([windows[0], windows[windows.len() - 1]]), rounding })
}

/// One window for each axis, or one for all of them.
pub fn sliding(block: &Message<'_>) -> Result<Vec<Window>> {
    let lists = [
        sizes(block, "kernel_size", "kernel", None)?,
        sizes(block, "stride", "stride", Some(1))?,
        sizes(block, "dilation", "dilation", Some(1))?,
        sizes(block, "pad", "pad", Some(0))?,
    ];
    let axes = lists.iter().map(Vec::len).max().unwrap_or(1);
    if lists.iter().any(|list| list.len() != 1 && list.len() != axes) {
        return Err(block
            .place
            .error("the kernel size, stride, dilation and padding are for different numbers of axes"));
    }
    let window = |axis: usize| {
        let [kernel, stride, dilation, pad] = lists.each_ref().map(|list| list[axis % list.len()]);
        let window = Window { kernel, stride, dilation, pad_before: pad, pad_after: pad };
        window.check().map(|()| window).map_err(|error| error.at(block.place.location()))
    };
    (0..axes).map(window).collect()
}

/// The list `name`, or the pair `STEM_h` and `STEM_w`. It is never empty.
fn sizes(block: &Message<'_>, name: &str, stem: &str, default: Option<usize>) -> Result<Vec<usize>> {
    let (height, width) = (format!("{stem}_h"), format!("{stem}_w"));
    block.exclusive(name, &[&height, &width])?;
    match (block.optional(&height)?, block.optional(&width)?, per_axis(block, name)?) {
        (None, None, list) if list.is_empty() => Ok(vec![default.map_or_else(|| block.required(name), Ok)?]),
        (None, None, list) => Ok(list),
        // Only for padding does the missing half of a pair have a default.
        (rows, columns, _) if default == Some(0) => Ok(vec![rows.unwrap_or(0), columns.unwrap_or(0)]),
        _ => Ok(vec![block.required(&height)?, block.required(&width)?]),
    }
}
