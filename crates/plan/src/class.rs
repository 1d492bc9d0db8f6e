//! Size classes: the flexible steps that share a kernel, its verdict and its tuned choice.

use sextant_graph::sequence::Sequence;

use crate::{Core, Filter, Nchw, Source, Step, Term};

/// The largest extent of the class that this one is in.
pub fn ceiling(extent: usize) -> usize {
    extent.checked_next_power_of_two().unwrap_or(usize::MAX)
}

impl Step {
    /// Makes it flexible, unless only training has such steps.
    pub(crate) fn loosen(&mut self) {
        self.is_flexible = match &self.core {
            Core::FilterGradient(_) | Core::PoolGradient(_) => false,
            Core::Sequence(sequence, _) => matches!(sequence, Sequence::Recurrence(_)),
            _ => true,
        };
    }

    /// The extent to choose a kernel by: in a flexible step, that in the middle of its class.
    pub fn typical(&self, extent: usize) -> usize {
        if self.is_flexible && extent > 2 { ceiling(extent) / 4 * 3 } else { extent }
    }

    /// As [`Self::extent`], of the typical extents.
    pub fn typical_extent(&self, axes: &[usize]) -> usize {
        axes.iter().fold(1, |product, &axis| self.typical(self.shape[axis]).saturating_mul(product))
    }

    /// The typical number of elements.
    pub fn typical_len(&self) -> usize {
        self.shape.iter().fold(1, |product, &extent| self.typical(extent).saturating_mul(product))
    }

    /// What it has in common with the steps that do the same work at similar sizes. If it is flexible, that is only a
    /// key and cannot be run: extents are rounded up, strides keep only their order, and numbers are left out.
    pub fn class(&self) -> Self {
        let mut step = self.detached();
        if !self.is_flexible {
            return step;
        }
        step.shape.iter_mut().for_each(|extent| *extent = ceiling(*extent));
        for view in step.views_mut() {
            let strides = view.strides.clone();
            let rank = |stride: usize| strides.iter().filter(|&&other| (1..=stride).contains(&other)).count();
            (view.offset, view.strides) = (0, strides.iter().map(|&stride| rank(stride)).collect());
        }
        for term in &mut step.expression.terms {
            if let Term::Number(number) = term {
                *number = 0.0;
            }
        }
        let round = |source: &mut Source| source.shape = Nchw::of(&source.shape.array().map(ceiling));
        match &mut step.core {
            Core::Conv(conv) => {
                round(&mut conv.source);
                if let Filter::Live(live) = &mut conv.filter {
                    (live.shape, conv.groups) = (live.shape.map(ceiling), ceiling(conv.groups));
                }
            }
            Core::Pool(pool) => round(&mut pool.source),
            Core::Gather(by) | Core::ScatterAdd(by) => by.extent = ceiling(by.extent),
            Core::Sequence(Sequence::Recurrence(sizes), _) => {
                (sizes.frames, sizes.batch) = (ceiling(sizes.frames), ceiling(sizes.batch));
                step.shape.clear();
            }
            _ => {}
        }
        step
    }
}
