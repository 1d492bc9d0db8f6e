//! Summing a device's buffers over the ranks: by NCCL where each rank has a GPU of its own, else by MPI on the host.

use std::collections::HashSet;
use std::sync::Arc;

use sextant_drivers::{Nccl, Ticket};
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Address, Device, Handle};

use crate::{Ranks, Target};

/// The floats that NCCL is tried on.
const PROBE: usize = 4099;

/// The way that one device's sums take.
pub struct Summing {
    pub(crate) ranks: Ranks,
    nccl: Option<Nccl>,
    /// Whether a sum may be under way while the device goes on. A CPU has no core to spare for that.
    pub(crate) overlaps: bool,
}

impl Summing {
    /// Every rank must call it.
    pub fn open(ranks: Ranks, target: &Target) -> Result<Self> {
        let nccl = target.proving().and_then(|proving| proving.driver.as_ref()?.nccl());
        let nccl = nccl.map(|nccl| nccl.and_then(|nccl| Ok((nccl.gpu()?, nccl))));
        let gpu = nccl.iter().flatten().next().map_or([-1.0; 4], |(gpu, _)| gpu.map(f64::from));
        let gpus = ranks.meet("choosing how to sum", &gpu)?;
        let distinct: HashSet<_> = gpus.iter().filter(|gpu| gpu[0] >= 0.0).map(|gpu| format!("{gpu:?}")).collect();

        let (library, allows_threads) = ranks.library().unwrap_or_default();
        let mut summing = Self { ranks, nccl: None, overlaps: allows_threads && target.id() != "cpu" };
        let mut shunned = String::new();
        match (nccl, target.device()) {
            (Some(Ok((_, nccl))), Some(device)) if distinct.len() == ranks.count() => {
                match connected(ranks, nccl, device) {
                    Ok(nccl) => summing.nccl = Some(nccl),
                    Err(error) if ranks.is_common(&error) => tracing::warn!("NCCL is not used: {}", error.message()),
                    Err(error) => return Err(error),
                }
            }
            (Some(Err(error)), _) => {
                shunned = format!(", because {}", error.message().split(" (tried ").next().unwrap_or_default())
            }
            (Some(Ok(_)), _) => shunned = ", because NCCL needs a GPU of its own for each rank".to_owned(),
            (None, _) => {}
        }
        let (way, count) = (summing.nccl.as_ref().map_or(&*library, Nccl::title), ranks.count());
        tracing::info!("{count} rank{}; gradients are summed by {way}{shunned}", if count == 1 { "" } else { "s" });
        Ok(summing)
    }

    pub(crate) fn sum(&mut self, device: &dyn Device, buffer: &Handle, len: usize) -> Result<()> {
        match &mut self.nccl {
            Some(nccl) => nccl.sum(buffer, len),
            None => {
                device.change(&Address { buffer: buffer.clone(), offset: 0 }, len, &mut |values| self.ranks.sum(values))
            }
        }
    }
}

/// Once it has summed some whole numbers rightly on every rank.
fn connected(ranks: Ranks, mut nccl: Nccl, device: &Arc<dyn Device>) -> Result<Nccl> {
    let (rank, count) = (ranks.rank(), ranks.count());
    let ticket = if rank == 0 { nccl.ticket() } else { Ok(Ticket([0; 128])) };
    let mut ticket = ranks.agree("making NCCL's ticket", ticket)?;
    ranks.follow_bytes("NCCL's ticket", &mut ticket.0)?;
    let term = |rank: usize, index: usize| ((rank + 1) * (index + 1) % 251) as f32;
    let mut values = Vec::from_iter((0..PROBE).map(|index| term(rank, index)));
    let ready = nccl.connect(ticket, rank, count).and_then(|()| {
        let at = Address { buffer: device.allocate(PROBE)?, offset: 0 };
        device.write(&at, &values).map(|()| at)
    });
    let at = ranks.agree("connecting NCCL", ready)?;
    let tried = nccl.sum(&at.buffer, PROBE).and_then(|()| device.read(&at, &mut values)).and_then(|()| {
        let is_right = |(index, &found): (usize, &f32)| found == (0..count).map(|rank| term(rank, index)).sum::<f32>();
        let wrong = || Error::new(ErrorKind::Device, format!("{} gives wrong sums", nccl.title()));
        values.iter().enumerate().all(is_right).then_some(()).ok_or_else(wrong)
    });
    ranks.agree("trying NCCL", tried).map(|()| nccl)
}
