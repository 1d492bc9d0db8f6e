//! Threads that decode samples. Each takes every nth piece of the draws, so that the pieces come back in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{Builder, JoinHandle};

use sextant_graph::{Error, ErrorKind, Result, shape};

use super::recipe::Recipe;

const PIECE_BYTES: usize = 256 << 10;
const MAX_PIECE_SAMPLES: usize = 32;

/// A thread that makes items a little ahead of their use, and sleeps while they wait.
pub(super) struct Producer<T> {
    items: Option<Receiver<T>>,
    thread: Option<JoinHandle<()>>,
    stop: Arc<AtomicBool>,
}

impl<T: Send + 'static> Producer<T> {
    /// It holds `waiting` items and the one in its hands. When it is dropped it sets `stop`, which `make` must heed.
    pub(super) fn spawn(
        waiting: usize,
        stop: Arc<AtomicBool>,
        mut make: impl FnMut() -> Option<T> + Send + 'static,
    ) -> Result<Self> {
        let (sender, items) = sync_channel(waiting);
        let work = move || while make().is_some_and(|item| sender.send(item).is_ok()) {};
        let thread = Builder::new().name("sextant-data".into()).spawn(work).map_err(|cause| {
            Error::new(ErrorKind::Memory, format!("cannot start a thread to read the data: {cause}")).caused_by(cause)
        })?;
        Ok(Self { items: Some(items), thread: Some(thread), stop })
    }

    /// It is an error to ask for more than was made.
    pub(super) fn take(&self) -> Result<T> {
        self.items.as_ref().and_then(|items| items.recv().ok()).ok_or_else(stopped)
    }
}

impl<T> Drop for Producer<T> {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.items = None;
        self.thread.take().map(JoinHandle::join);
    }
}

pub(super) fn stopped() -> Error {
    Error::new(ErrorKind::Io, "the thread that reads the data has stopped")
}

/// Consecutive draws: how each went, and the fields of those that went well.
#[derive(Default)]
struct Piece {
    outcomes: std::vec::IntoIter<Result<()>>,
    buffers: Vec<Vec<f32>>,
    taken: usize,
}

pub(super) struct Workers {
    producers: Vec<Producer<Result<Piece>>>,
    turn: usize,
    piece: Piece,
}

impl Workers {
    pub(super) fn spawn(recipe: &Arc<Recipe>, start: u64, count: usize, stop: &Arc<AtomicBool>) -> Result<Self> {
        let samples = (PIECE_BYTES / recipe.sample_bytes()).clamp(1, MAX_PIECE_SAMPLES);
        let spawn = |worker: usize| {
            let (recipe, stopping, mut slots) = (recipe.clone(), stop.clone(), recipe.slots());
            let mut firsts = (start..recipe.end).step_by(samples).skip(worker).step_by(count);
            Producer::spawn(1, stop.clone(), move || {
                let draws = (firsts.next()?..recipe.end).take(samples);
                Some(recipe.buffers(samples).map(|mut buffers| {
                    let draws = draws.take_while(|_| !stopping.load(Ordering::Relaxed)).map(|turn| recipe.draw(turn));
                    let append = |draw| recipe.append(draw, recipe.order.index(draw), &mut slots, &mut buffers);
                    Piece { outcomes: draws.map(append).collect::<Vec<_>>().into_iter(), buffers, taken: 0 }
                }))
            })
        };
        Ok(Self { producers: (0..count).map(spawn).collect::<Result<_>>()?, turn: 0, piece: Piece::default() })
    }

    /// Does as [`Recipe::append`] for the next draw. The outer error is the workers', and the inner one the sample's.
    pub(super) fn append(&mut self, shapes: &[Vec<usize>], buffers: &mut [Vec<f32>]) -> Result<Result<()>> {
        if self.piece.outcomes.len() == 0 {
            self.piece = self.producers[self.turn].take()??;
            self.turn = (self.turn + 1) % self.producers.len();
        }
        let piece = &mut self.piece;
        Ok(piece.outcomes.next().ok_or_else(stopped)?.map(|()| {
            for ((buffer, made), sample) in buffers.iter_mut().zip(&piece.buffers).zip(shapes) {
                let len = shape::len(sample);
                buffer.extend_from_slice(&made[piece.taken * len..][..len]);
            }
            piece.taken += 1;
        }))
    }
}
