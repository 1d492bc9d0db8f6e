//! Holding out some of a data set's samples.

use std::sync::{Arc, Mutex};

use sextant_graph::{Error, Result};

use super::{Contents, Dataset, Place, Shared, Slot, Store};

/// Of each run of `every` samples, one is held out. So a set that is sorted by class gives each class its share, and
/// since the place in the run varies, so does one whose classes take turns. A last, short run stays whole.
struct Part {
    whole: Arc<Shared>,
    every: usize,
    runs: usize,
    is_held: bool,
}

impl Part {
    /// Checkpoints rely on this never changing.
    fn held_of(&self, run: usize) -> usize {
        let bits = (run as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (((bits ^ (bits >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) % self.every as u64) as usize
    }

    fn in_whole(&self, index: usize) -> usize {
        if self.is_held {
            return index * self.every + self.held_of(index);
        }
        match (index / (self.every - 1), index % (self.every - 1)) {
            (run, place) if run < self.runs => run * self.every + place + usize::from(place >= self.held_of(run)),
            _ => index + self.runs,
        }
    }
}

impl Store for Part {
    fn len(&self, field: usize) -> usize {
        let whole = self.whole.contents.store.len(field);
        if self.is_held { whole / self.every } else { whole - whole / self.every }
    }

    fn ready(&self, field: usize) -> Result<()> {
        self.whole.contents.store.ready(field)
    }

    fn read(&self, index: usize, field: usize, slot: &mut Slot) -> Result<()> {
        self.whole.contents.store.read(self.in_whole(index), field, slot)
    }

    fn place(&self, index: usize, field: usize) -> Place {
        self.whole.contents.store.place(self.in_whole(index), field)
    }
}

impl Dataset {
    /// The rest, and one sample in `every`: the same ones each time.
    pub fn hold_out(&self, every: usize) -> Result<[Self; 2]> {
        if every < 2 || every > self.len() {
            let message = format!("cannot hold out one in {every} of {} samples", self.len());
            return Err(self.locate(Error::invalid(message)));
        }
        Ok([false, true].map(|is_held| {
            let Contents { kind, fields, classes, .. } = &self.shared.contents;
            let store = Box::new(Part { whole: self.shared.clone(), every, runs: self.len() / every, is_held });
            let contents = Contents { kind: *kind, store, fields: fields.clone(), classes: classes.clone() };
            let shared = Shared { path: self.shared.path.clone(), contents, skipped: Mutex::default() };
            Self { shared: Arc::new(shared), ..self.clone() }
        }))
    }
}
