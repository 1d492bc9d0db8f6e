//! A stack of recurrent layers as one RNN, GRU or LSTM node each.

use sextant_graph::layers::Recurrent;
use sextant_graph::operators::Attribute;
use sextant_graph::sequence::{Cell, Direction};
use sextant_graph::{DType, Result};

use super::Site;
use super::draft::{Draft, attribute, int, ints};

/// The frames, and then each final state.
pub fn write(site: &Site<'_>, draft: &mut Draft, layer: &Recurrent) -> Result<Vec<String>> {
    let (directions, states) = (layer.direction.count(), layer.cell.states());
    // Our gate at each of ONNX's places.
    let (operator, order): (_, &[usize]) = match layer.cell {
        Cell::Tanh | Cell::Relu => ("RNN", &[0]),
        Cell::Gru | Cell::GruResetFirst => ("GRU", &[1, 0, 2]),
        Cell::Lstm => ("LSTM", &[0, 3, 1, 2]),
    };
    let direction = match layer.direction {
        Direction::Forward => "forward",
        Direction::Reverse => "reverse",
        Direction::Both => "bidirectional",
    };
    let mut attributes = vec![("hidden_size", int(layer.hidden)), ("direction", Attribute::Text(direction.to_owned()))];
    attributes.extend((layer.cell == Cell::Gru).then(|| ("linear_before_reset", int(1))));
    attributes.extend(
        (layer.cell == Cell::Relu).then(|| ("activations", Attribute::Texts(vec!["Relu".to_owned(); directions]))),
    );
    let swapped = |draft: &mut Draft, x: String| {
        if layer.batch_first { draft.node("Transpose", &[&x], &[("perm", ints([1, 0, 2]))]) } else { x }
    };

    let lengths = layer.has_lengths.then(|| {
        let vector = draft.with_lists("Reshape", site.inputs[1], &[&[-1]]);
        let whole = draft.apply("Ceil", &[&vector]);
        draft.cast(&whole, DType::I32)
    });
    let frames = draft.with_lists("Reshape", site.inputs[0], &[&[0, 0, -1]]);
    let (mut x, mut finals) = (swapped(draft, frames), vec![Vec::new(); states]);
    for depth in 0..layer.layers {
        let mut joined = |roles: &[&str]| {
            let mut values = Vec::new();
            for (suffix, role) in
                ["", "_reverse"][..directions].iter().flat_map(|suffix| roles.iter().map(move |role| (suffix, role)))
            {
                let stored = site.stored(&format!("{role}_l{depth}{suffix}"))?.load()?;
                let gates = Vec::from_iter(stored.values::<f32>()?.chunks(stored.len() / order.len()));
                values.extend(order.iter().flat_map(|&gate| gates[gate]));
            }
            let (rows, each) = (order.len() * layer.hidden, values.len() / directions);
            let extents = if roles.len() == 1 { vec![directions, rows, each / rows] } else { vec![directions, each] };
            draft.values(&site.layer.weight_name(&format!("{}_l{depth}", roles[0])), &extents, values)
        };
        let mut inputs = vec![x, joined(&["weight_ih"])?, joined(&["weight_hh"])?];
        inputs.extend(
            [layer.bias.then(|| joined(&["bias_ih", "bias_hh"])).transpose()?, lengths.clone()]
                .map(Option::unwrap_or_default),
        );
        for state in &site.inputs[1 + usize::from(layer.has_lengths)..] {
            inputs.push(draft.with_lists(
                "Slice",
                state,
                &[&[(depth * directions) as i64], &[((depth + 1) * directions) as i64]],
            ));
        }
        let stated = attributes.iter().map(|(name, value)| attribute(name, value, DType::F32)).collect();
        let results = draft.push(operator, &Vec::from_iter(inputs.iter().map(String::as_str)), stated, 1 + states);
        let by_sample = draft.node("Transpose", &[&results[0]], &[("perm", ints([0, 2, 1, 3]))]);
        x = draft.with_lists("Reshape", &by_sample, &[&[0, 0, -1]]);
        finals.iter_mut().zip(&results[1..]).for_each(|(all, state)| all.push(state.clone()));
    }
    let mut results = vec![swapped(draft, x)];
    for parts in finals.iter().take(site.layer.outputs.len().saturating_sub(1)) {
        results.push(draft.node("Concat", &Vec::from_iter(parts.iter().map(String::as_str)), &[("axis", int(0))]));
    }
    Ok(results)
}
