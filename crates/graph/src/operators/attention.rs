//! Attention, and the rotation of its queries and keys.

use super::indexing::take;
use super::products::{matmul, transposed};
use super::site::{Site, extent, require};
use super::{Definition, many, one};
use crate::layers::positions;
use crate::primitive::Range;
use crate::{DType, Result, Value};

const MASKED: f32 = f32::NEG_INFINITY;

const ATTRIBUTES: &str = "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size \
                          scale softcap softmax_precision";

pub const ALL: &[Definition] = &[
    many("Attention", ATTRIBUTES, attention)
        .indices(&[3, 6])
        .gives(|_, inputs, output| *inputs.get(if output == 2 { 2 } else { 0 })?),
    one("RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", rotary).indices(&[3]),
];

/// An input as batch x heads x positions x features. With three axes, the attribute gives its heads.
fn by_heads<'g>(s: &Site<'_, 'g>, position: usize, attribute: &str) -> Result<Value<'g>> {
    let x = s.input(position)?;
    let Ok([batch, len, width]) = x.extents() else { return x.extents::<4>().map(|_| x) };
    let heads = s.count(attribute)?;
    x.reshape(&[batch, len, heads, width / heads])?.permute(&[0, 2, 1, 3])
}

/// The reverse of [`by_heads`], if the first input had three axes.
fn like_first<'g>(s: &Site<'_, 'g>, y: Value<'g>) -> Result<Value<'g>> {
    let [batch, heads, len, width] = y.extents()?;
    if s.x()?.rank() == 3 { y.permute(&[0, 2, 1, 3])?.reshape(&[batch, len, heads * width]) } else { Ok(y) }
}

/// What is added to the scores: the mask, and minus infinity at the keys that a query may not see.
fn bias<'g>(s: &Site<'_, 'g>, [batch, queries, keys]: [usize; 3], past: usize) -> Result<Option<Value<'g>>> {
    let key = positions(s.graph, 3, 4, keys)?;
    let valid = s.optional(6).map(|valid| valid.reshape(&[batch, 1, 1, 1])).transpose()?;
    let offset = valid.map_or(s.number(past as f32), |valid| valid.sub(queries as f32))?;
    let ahead = key.sub(positions(s.graph, 2, 4, queries)?.add(offset)?)?;
    let window = |name| Some(s.int(name, -1)).filter(|&size| size >= 0).map(|size| size as f32);
    let hidden = [
        s.flag("is_causal").then(|| ahead.greater(0.0)),
        window("right_window_size").map(|size| ahead.greater(size)),
        window("left_window_size").map(|size| ahead.less(-size)),
        valid.map(|valid| key.add(1.0)?.greater(valid)),
    ];
    let mask = s.optional(3).map(|mask| {
        let mask = if s.dtype(3) == DType::Bool { mask.select(0.0, MASKED)? } else { mask };
        let last = mask.axis(-1)?;
        mask.pad(last, [0, keys.saturating_sub(mask.shape()[last])], MASKED)
    });
    hidden.into_iter().flatten().try_fold(mask.transpose()?, |bias, is_hidden| {
        is_hidden?.select(MASKED, bias.map_or(s.number(0.0), Ok)?).map(Some)
    })
}

fn attention<'g>(s: &Site<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let query = by_heads(s, 0, "q_num_heads")?;
    let with_past = |position: usize| {
        let new = by_heads(s, position, "kv_num_heads")?;
        s.optional(position + 3).map_or(Ok(new), |past| s.graph.concat(&[past, new], 2))
    };
    let (key, value) = (with_past(1)?, with_past(2)?);
    let ([batch, heads, queries, width], [_, shared, keys, _]) = (query.extents()?, key.extents()?);
    require(shared > 0 && heads % shared == 0, &[query, key], "as many queries for each head of keys")?;
    // The heads that share keys are more rows of one product.
    let grouped = |x: Value<'g>| x.reshape(&[batch, shared, heads / shared * queries, x.shape()[3]]);
    let apart = |x: Value<'g>| x.reshape(&[batch, heads, queries, x.shape()[3]]);

    let scale = s.float("scale", (width as f32).sqrt().recip());
    let raw = apart(matmul(grouped(query)?, transposed(key)?)?)?.mul(scale)?;
    let cap = s.float("softcap", 0.0);
    let capped = if cap > 0.0 { raw.div(cap)?.tanh()?.mul(cap)? } else { raw };
    let past = s.optional(4).map_or(0, |past| past.shape()[2]);
    let biased = bias(s, [batch, queries, keys], past)?.map_or(Ok(capped), |bias| capped.add(bias))?;
    // A query that sees no key attends to nothing.
    let top = biased.max(&[3])?.maximum(f32::MIN)?;
    let terms = biased.sub(top)?.exp()?;
    let weights = terms.div(terms.sum(&[3])?.maximum(f32::MIN_POSITIVE)?)?;
    let y = like_first(s, apart(matmul(grouped(weights)?, value)?)?)?;
    Ok(vec![y, key, value, [raw, capped, biased, weights][s.int("qk_matmul_output_mode", 0).clamp(0, 3) as usize]])
}

fn rotary<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let x = by_heads(s, 0, "num_heads")?;
    let [batch, heads, len, width] = x.extents()?;
    let half = Some(extent(s.int("rotary_embedding_dim", 0))?).filter(|&turned| turned > 0).unwrap_or(width) / 2;
    let table = |position| {
        let rows = s
            .optional(3)
            .map_or(s.input(position), |ids| take(s.input(position)?, s.input(position)?.axis(0)?, ids))?;
        let [batch, len, _] = rows.extents()?;
        rows.narrow(2, 0, half)?.reshape(&[batch, 1, len, half])
    };
    let (cos, sin, is_interleaved) = (table(1)?, table(2)?, s.flag("interleaved"));
    let part = |index: usize| match is_interleaved {
        true => x.slice(3, Range { start: index, len: half, step: 2 }),
        false => x.narrow(3, index * half, half),
    };
    let (a, b) = (part(0)?, part(1)?);
    let laid = if is_interleaved { [batch, heads, len, half, 1] } else { [batch, heads, len, 1, half] };
    let turned = [a.mul(cos)?.sub(b.mul(sin)?)?.reshape(&laid)?, a.mul(sin)?.add(b.mul(cos)?)?.reshape(&laid)?];
    let turned = s.graph.concat(&turned, 3 + usize::from(is_interleaved))?.reshape(&[batch, heads, len, 2 * half])?;
    let whole =
        if 2 * half < width { s.graph.concat(&[turned, x.narrow(3, 2 * half, width - 2 * half)?], 3)? } else { turned };
    like_first(s, whole)
}
