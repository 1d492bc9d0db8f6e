//! What a loaded model holds. It has a process to itself, because it counts every allocation.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sextant_graph::layers::{Conv, Linear, Op};
use sextant_graph::{Model, Tensor, shape};
use sextant_runtime::{Choice, Instance, Settings, Target};

static HELD: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.fetch_add(layout.size(), Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn weights_are_held_once_and_memory_stays_flat() {
    let mut model = Model::default();
    let x = model.add_input("x", Some(vec![1, 2, 16, 16]));
    let small = model.add_layer("conv", Conv::new(16, 1), &[x]);
    let large = model.add_layer("dense", Op::from(Linear::new(3000)), &[small]);
    model.randomize_weights(0).unwrap();
    let weights: usize = model.weights.values().map(|weight| 4 * shape::len(weight.shape())).sum();
    let target = Target::open(Choice::Cpu, &Settings { threads: Some(1), ..Settings::default() }).unwrap();
    let instance = Instance::new(Arc::new(model), target);
    let run = |batch: usize, wanted| {
        let input = Tensor::new(&[batch, 2, 16, 16], vec![1f32; batch * 512]).unwrap();
        instance.run(&[(x, input)], &[wanted]).unwrap();
        HELD.load(Relaxed)
    };

    let held = [1, 2, 3].map(|batch| run(batch, large))[2];
    assert!((weights..weights * 12 / 10).contains(&held), "three sizes hold {held} bytes for {weights} of weights");

    let before = run(1, small);
    assert_eq!((0..10_000).map(|_| run(1, small)).max(), Some(before));

    // Plans for ever new sizes push out the old ones, and with them the weights that only those used.
    (1..50).for_each(|batch| _ = run(batch, small));
    assert!(HELD.load(Relaxed) < weights, "{HELD:?} bytes are still held");
}
