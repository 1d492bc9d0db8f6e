//! Layers and losses that users write.

use std::cell::RefCell;

use sextant_graph::layers as graph;

use super::layer;
use crate::expression::{Expression, Scope};

layer! {
    /// A layer or a loss of your own, written as an [`Expression`] of its inputs. It has gradients, runs on every
    /// device, and is saved with the model.
    ///
    /// ```
    /// use sextant::layers::{Formula, Linear};
    /// use sextant::{Builder, Filler};
    ///
    /// let swish = Formula::new(|f, [x]| {
    ///     let steepness = f.weight("steepness", [x.extent(1)], Filler::constant(1.0));
    ///     x * (steepness * x).sigmoid()
    /// });
    /// let focal = Formula::new(|_, [scores, labels]| {
    ///     let right = (scores.log_softmax(1) * labels.one_hot(scores.extent(1))).sum([1]);
    ///     -((1.0 - right.exp()).pow(2.0) * right).mean_all()
    /// });
    ///
    /// let mut net = Builder::new("custom");
    /// let (x, labels) = (net.input("x", &[1, 8]), net.input("labels", &[1]));
    /// let x = net.add("swish", swish, x);
    /// let scores = net.add("classes", Linear::new(3), x);
    /// let loss = net.add("focal", focal, [scores, labels]);
    /// net.loss(loss, 1.0);
    /// net.output("scores", scores);
    /// let model = net.build()?;
    /// # Ok::<(), sextant::Error>(())
    /// ```
    Formula(Formula)
}

impl Formula {
    /// The layer that computes what `write` returns, which is called once, now. Mistakes such as shapes that do not
    /// fit are reported by [`Builder::build`](crate::Builder::build).
    pub fn new<const INPUTS: usize>(
        write: impl for<'f> FnOnce(Scope<'f>, [Expression<'f>; INPUTS]) -> Expression<'f>,
    ) -> Self {
        let terms = RefCell::default();
        let scope = Scope::new(&terms);
        let inputs = std::array::from_fn(|position| scope.term(graph::Operation::Input(position), &[]));
        let result = write(scope, inputs).position;
        Self(graph::Formula { inputs: INPUTS, terms: terms.into_inner(), result })
    }
}
