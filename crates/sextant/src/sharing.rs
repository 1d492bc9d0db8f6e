//! Making the layers of a built network use one another's weights.

use std::collections::HashMap;

use sextant_graph::layers::Op;
use sextant_graph::{Error, Model, Result, lower, shape};

use crate::learning::{WeightUse, no_layer, weight_uses};

/// What `Builder::share` or `Builder::tie` asked for.
#[derive(Debug)]
pub(crate) struct Sharing {
    pub user: String,
    pub owner: String,
    pub is_reversed: bool,
}

pub(crate) fn apply(graph: &mut Model, sharings: &[Sharing]) -> Result<()> {
    if sharings.is_empty() {
        return Ok(());
    }
    let uses = weight_uses(graph);
    for sharing in sharings {
        let Sharing { user, owner, is_reversed } = sharing;
        let verb = if *is_reversed { "be tied to" } else { "share the weights of" };
        let blame = |error: Error| error.prefixed(format_args!("`{user}` cannot {verb} `{owner}`: "));
        for (user, owner) in sharing.pairs(graph, &uses).map_err(blame)? {
            let is_turned = sharing.turns(graph, user, owner).map_err(blame)?;
            let [old, new] = [user, owner].map(|one| graph.layers[one.layer].weight_name(&one.role));
            // Those that share the user's weight already go with it.
            for one in &uses {
                let layer = &mut graph.layers[one.layer];
                if old != new && layer.weight_name(&one.role) == old {
                    layer.weight_names.insert(one.role.clone(), new.clone());
                    if let Op::Linear(linear) = &mut layer.op {
                        linear.transposed ^= is_turned;
                    }
                }
            }
        }
    }
    check_shapes(graph)
}

impl Sharing {
    /// Each of the user's weights, with the one that takes its place.
    fn pairs<'u>(&self, graph: &Model, uses: &'u [WeightUse]) -> Result<Vec<(&'u WeightUse, &'u WeightUse)>> {
        let named = |name: &str| {
            if let Some(one) = uses.iter().find(|one| one.is_called(graph, name)) {
                return Ok(vec![one]);
            }
            let layer =
                graph.layers.iter().position(|layer| layer.name == name).ok_or_else(|| no_layer(graph, name))?;
            let is_meant = |one: &&WeightUse| one.layer == layer && (!self.is_reversed || one.role == "weight");
            let found: Vec<_> = uses.iter().filter(is_meant).collect();
            if found.is_empty() { Err(Error::invalid(format!("`{name}` has no weights"))) } else { Ok(found) }
        };
        let (users, owners) = (named(&self.user)?, named(&self.owner)?);
        if let (&[user], &[owner]) = (users.as_slice(), owners.as_slice()) {
            return Ok(vec![(user, owner)]);
        }
        let paired = |user: &'u WeightUse| match owners.iter().find(|owner| owner.role == user.role) {
            Some(&owner) => Ok((user, owner)),
            None => Err(Error::invalid(format!("there is none to serve as its `{}`", user.role))),
        };
        users.into_iter().map(paired).collect()
    }

    /// Whether the user must read its matrix the other way round than it does now.
    fn turns(&self, graph: &Model, user: &WeightUse, owner: &WeightUse) -> Result<bool> {
        let are_main = user.role == "weight" && owner.role == "weight";
        match (&graph.layers[user.layer].op, &graph.layers[owner.layer].op) {
            (Op::Linear(user), Op::Linear(owner)) if are_main => {
                Ok(user.transposed ^ owner.transposed ^ self.is_reversed)
            }
            // The layouts of these are each other's reverse as they stand.
            (Op::Linear(_), Op::Embedding(_)) | (Op::Deconv(_), Op::Conv(_)) | (Op::Conv(_), Op::Deconv(_))
                if are_main =>
            {
                Ok(false)
            }
            _ if self.is_reversed => Err(Error::invalid("neither is the other's reverse")
                .with_help("tie a Linear to a Linear or an Embedding, or a Deconv and a Conv")),
            _ => Ok(false),
        }
    }
}

fn check_shapes(graph: &Model) -> Result<()> {
    let program = lower(graph, &graph.whole(), &graph.default_shapes()?)?;
    let mut first_uses = HashMap::new();
    for (node, weight) in program.parameters() {
        let Some(layer) = node.layer.map(|layer| &graph.layers[layer.0]) else { continue };
        let &mut (first, first_shape) = first_uses.entry(&weight.name).or_insert((&layer.name, &node.shape));
        if *first_shape != node.shape {
            let (name, needed, found) = (&weight.name, shape::text(&node.shape), shape::text(first_shape));
            return Err(
                layer.blame(Error::shape(format!("it needs `{name}` to be {needed}, but `{first}` needs {found}")))
            );
        }
    }
    Ok(())
}
