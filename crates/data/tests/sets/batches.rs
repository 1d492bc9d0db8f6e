//! The loader: order, resuming, and samples that cannot be read.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use sextant_data::{Batch, Batching, CaffeTransform, Dataset, Loader, Position, Transform};
use sextant_graph::Tensor;
use tempfile::{TempDir, tempdir};
use tracing::{Event, Metadata, Subscriber, span};

use crate::{assert_says, batching, open, png, values, write};

fn numbers(len: u32) -> Dataset {
    Dataset::from_tensors(vec![("x".into(), Tensor::new(&[len as usize], (0..len).collect()).unwrap())]).unwrap()
}

fn drawn(data: &Dataset, batching: Batching, count: usize) -> Vec<usize> {
    let batches = Loader::training(data, &Transform::default(), batching, Position::default()).unwrap();
    batches.flat_map(|batch| values(&batch.unwrap(), 0).to_vec()).map(|value| value as usize).take(count).collect()
}

/// Pictures of which those that `is_bad` picks are not.
fn pictures(count: u8, is_bad: impl Fn(u8) -> bool) -> (TempDir, Dataset) {
    let folder = tempdir().unwrap();
    for at in 0..count {
        write(folder.path(), &format!("{}/{at:03}.png", at / 10), if is_bad(at) { vec![1] } else { png(at, 6) });
    }
    let data = open(folder.path()).unwrap();
    (folder, data)
}

#[test]
fn batches_in_order_wrap_around() {
    assert_eq!(drawn(&numbers(5), batching(3), 12), [0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 0, 1]);
    assert_eq!(drawn(&numbers(2), batching(5), 5), [0, 1, 0, 1, 0]);
}

#[test]
fn each_epoch_is_a_new_order_of_all_samples() {
    for len in [1, 2, 7, 64, 65, 1000, 4097] {
        let order = |seed| drawn(&numbers(len as u32), Batching { shuffle: true, seed, ..batching(7) }, 2 * len);
        let mut both = order(1);
        assert!(len < 7 || both[..len] != both[len..] && both != order(2));
        for epoch in both.chunks_mut(len) {
            epoch.sort_unstable();
            assert!(epoch.iter().copied().eq(0..len));
        }
    }
}

#[test]
fn every_order_is_as_likely() {
    let mut counts = std::collections::BTreeMap::new();
    let draws = drawn(&numbers(4), Batching { shuffle: true, ..batching(4000) }, 4 * 24_000);
    draws.chunks(4).for_each(|order| *counts.entry(order).or_insert(0) += 1);
    // Five standard deviations.
    assert!(counts.len() == 24 && counts.values().all(|count| (845..1155).contains(count)), "{counts:?}");
}

#[test]
fn a_single_pass_ends_with_a_short_batch() {
    let pass = Loader::single_pass(&numbers(7), &Transform::default(), Batching { shuffle: true, ..batching(3) });
    let batches: Vec<_> = pass.unwrap().map(|batch| values(&batch.unwrap(), 0).to_vec()).collect();
    assert_eq!(batches, [&[0.0, 1.0, 2.0][..], &[3.0, 4.0, 5.0], &[6.0]]);
}

#[test]
fn a_run_resumes_bit_for_bit_with_any_threads_and_past_bad_samples() {
    let (_folder, data) = pictures(41, |at| at % 9 == 0);
    let transform =
        Transform::caffe(CaffeTransform { mirror: true, crop_size: Some(3), ..Default::default() }).unwrap();
    let loader = |threads: usize, start: Position| {
        Loader::training(&data, &transform, Batching { size: 8, shuffle: true, seed: 5, threads }, start).unwrap()
    };
    let whole: Vec<Batch> = loader(1, Position::default()).take(20).map(Result::unwrap).collect();
    assert!(whole.iter().all(|batch| batch.tensors[0].shape() == [8, 3, 3, 3]));
    assert!(whole.iter().flat_map(|batch| &batch.indexes).all(|index| index % 9 != 0));
    for (threads, done) in [(1, 7), (2, 1), (3, 7), (0, 13)] {
        let saved = serde_json::to_string(&whole[done - 1].end).unwrap();
        let mut resumed = loader(threads, serde_json::from_str(&saved).unwrap());
        assert_eq!(resumed.fetch(whole[4].start).unwrap(), whole[4]);
        assert!(whole[done..].iter().all(|batch| *batch == resumed.next().unwrap().unwrap()));
    }
    assert_eq!(data.skipped(), 5);
}

/// Keeps the text of each event.
#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<String>>>);

impl Subscriber for Notes {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        let mut keep = |_: &tracing::field::Field, text: &dyn Debug| self.0.lock().unwrap().push(format!("{text:?}"));
        event.record(&mut keep);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn bad_samples_are_named_once_up_to_a_limit() {
    let ((folder, data), notes) = (pictures(40, |at| at % 4 != 0), Notes::default());
    // For all threads, since tracing remembers for all whether a warning has a listener.
    tracing::subscriber::set_global_default(notes.clone()).unwrap();
    for _ in 0..2 {
        let pass = Loader::single_pass(&data, &Transform::default(), Batching { threads: 2, ..batching(5) }).unwrap();
        assert_eq!(
            pass.flat_map(|batch| batch.unwrap().indexes).collect::<Vec<_>>(),
            [0, 4, 8, 12, 16, 20, 24, 28, 32, 36]
        );
    }
    let notes = notes.0.lock().unwrap();
    let named: Vec<_> = notes.iter().filter(|note| note.contains(folder.path().to_str().unwrap())).collect();
    assert_eq!((named.len(), data.skipped()), (20, 30));
    assert!(named[0].contains("001.png") && named[0].contains("not an image"), "{}", named[0]);
    assert!(notes.iter().any(|note| note.contains("counted but not named")));
}

#[test]
fn a_set_with_nothing_readable_is_an_error() {
    let training = |data: &Dataset| {
        let batching = Batching { shuffle: true, threads: 2, ..batching(4) };
        Loader::training(data, &Transform::default(), batching, Position::default())
    };
    assert_says(training(&pictures(15, |_| true).1), &["none of the 15 samples", "000.png"]);

    let (folder, data) = pictures(15, |at| at != 13);
    let mut loader = training(&data).unwrap();
    assert_eq!(loader.next().unwrap().unwrap().indexes, [13; 4]);
    drop(folder);
    assert_says(loader.find(Result::is_err).unwrap(), &["none of the 15 samples"]);
    assert!(loader.next().is_none());
}

#[test]
fn absurd_requests_are_errors() {
    let first = |size| {
        Loader::training(&numbers(3), &Transform::default(), batching(size), Position::default())?.next().unwrap()
    };
    assert_says(first(0), &["at least 1"]);
    assert!(first(usize::MAX).is_err());
    let tensor = |shape: &[usize]| Tensor::new(shape, vec![0u8; shape.iter().product()]).unwrap();
    assert_says(Dataset::from_tensors(vec![("a".into(), tensor(&[2])), ("b".into(), tensor(&[3]))]), &["`b` has 3"]);
    assert_says(Dataset::from_tensors(vec![("a".into(), tensor(&[]))]), &["one number"]);
    assert_says(Dataset::from_tensors(Vec::new()), &["no samples"]);
}
