//! A step that the ranks of an MPI job take together, each on its share of the batch.
//!
//! Each scales its loss by what its share counts for, so the gradients only need to be summed. All then make the same
//! update, and keep the same books, so that any rank can tell the weights and the losses by itself.

use sextant_graph::{Result, Tensor};
use sextant_runtime::{Routine, Summing};

use super::{Learner, Tick};
use crate::shares::Scaling;

pub struct Together {
    pub summing: Summing,
    pub scaling: Scaling,
    pub books: Routine,
}

impl Learner {
    /// The last pass, on this rank's share of a batch. It gives the tick as rank 0 has it.
    pub(super) fn pass_together(
        &mut self,
        tick: Tick,
        batch: u64,
        mut inputs: Vec<Tensor>,
        ends_update: bool,
    ) -> Result<Tick> {
        let (ranks, own) = (self.setup.ranks, self.pass().amounts.own(&inputs)?);
        let topic = format!("batch {}", batch.wrapping_add(1));
        let all = ranks.meet(&topic, &[&[tick.rate.into(), tick.momentum.into()], &own[..]].concat())?;
        let tick = Tick { rate: all[0][0] as f32, momentum: all[0][1] as f32, ..tick };
        let factors = self.pass().amounts.factors(ranks.rank(), &Vec::from_iter(all.iter().map(|one| &one[2..])));
        inputs.push(self.dials(tick, batch, &factors)?);

        let (pass, Some(together)) = (&self.passes[self.passes.len() - 1].routine, &mut self.together) else {
            return Ok(tick);
        };
        let parts = match ends_update {
            true => self.session.run_summing(pass, &inputs, &mut together.summing),
            false => self.session.run(pass, &inputs),
        };
        let parts = parts?.iter().map(|part| Ok(f64::from(part.values::<f32>()?[0]))).collect::<Result<Vec<_>>>()?;
        let sums = Vec::from_iter(ranks.total("the loss", &parts)?.into_iter().map(|sum| sum as f32));
        let dials = [self.dials(tick, batch, &sums)?];
        self.together.iter().try_for_each(|together| self.session.run(&together.books, &dials).map(drop))?;
        Ok(tick)
    }
}
