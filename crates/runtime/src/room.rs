//! Working memory that several executables take turns in, so that together they need no more than the largest.

use std::sync::{Arc, Mutex, Weak};

use sextant_graph::Result;
use sextant_plan::{Device, Handle};

use crate::lock;
use crate::workspace::Workspace;

/// The workspaces of one executable that no run is using.
pub type Idle = Mutex<Vec<Workspace>>;

/// Buffers that only grow. No two of its tenants may run at once.
#[derive(Default)]
pub struct Room {
    /// Each with its length, once it is allocated.
    buffers: Vec<Option<(usize, Handle)>>,
    tenants: Vec<Weak<Idle>>,
}

impl Room {
    /// A buffer of at least each of these lengths. Where one must grow, every workspace that was made so far is
    /// dropped first, because its recordings would keep the old buffer alive.
    pub fn lend(&mut self, device: &dyn Device, lens: &[usize], tenant: &Arc<Idle>) -> Result<Vec<Handle>> {
        self.buffers.resize(self.buffers.len().max(lens.len()), None);
        for (buffer, &len) in self.buffers.iter_mut().zip(lens) {
            if buffer.take_if(|(held, _)| *held < len).is_some() {
                self.tenants.drain(..).filter_map(|tenant| tenant.upgrade()).for_each(|idle| lock(&idle).clear());
            }
        }
        self.tenants.retain(|tenant| tenant.strong_count() > 0);
        self.tenants.push(Arc::downgrade(tenant));
        let lent = |(buffer, &len): (&mut Option<(usize, Handle)>, &usize)| match buffer {
            Some((_, handle)) => Ok(handle.clone()),
            None => Ok(buffer.insert((len, device.allocate(len)?)).1.clone()),
        };
        self.buffers.iter_mut().zip(lens).map(lent).collect()
    }
}
