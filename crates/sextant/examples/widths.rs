//! Measures what a new input size costs: 1,000 random widths of a text recogniser, from one thread and from eight.
//!
//!     cargo run --release --example widths -- ch_PP-OCRv4_rec_infer.onnx

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::time::Instant;

use sextant::{Device, Instance, Model, Result, Tensor};

const WIDTHS: usize = 1000;
const THREADS: usize = 8;
/// The first and the last width of each size class.
const CLASSES: [[usize; 2]; 4] = [[65, 128], [129, 256], [257, 512], [513, 1024]];

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The milliseconds of one run, and a hash of its answer's bits.
fn run(instance: &Instance, width: usize) -> Result<(f64, u64)> {
    let pixels = (0..3 * 48 * width).map(|at| ((at * 7919 + width) % 255) as f32 / 127.5 - 1.0).collect();
    let (input, start) = (Tensor::new(&[1, 3, 48, width], pixels)?, Instant::now());
    let outputs = instance.run(&[("x", input)])?;
    let (ms, mut bits) = (start.elapsed().as_secs_f64() * 1e3, 0);
    for output in outputs.values() {
        bits = output.values::<f32>()?.iter().fold(bits, |all: u64, x| all.rotate_left(7) ^ u64::from(x.to_bits()));
    }
    Ok((ms, bits))
}

fn resident_megabytes() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    kilobytes.map_or("?".to_owned(), |kilobytes: u64| (kilobytes / 1000).to_string())
}

/// Runs each width twice, prints how much longer the first time took, and returns the answers.
fn measure(instance: &Instance, widths: &[usize], threads: usize) -> Result<BTreeMap<usize, u64>> {
    for width in CLASSES.into_iter().flatten() {
        run(instance, width)?;
    }
    let (seen, rows) = (Mutex::new(BTreeSet::from_iter(CLASSES.into_iter().flatten())), Mutex::new(Vec::new()));
    let work = |thread: usize| -> Result<()> {
        for &width in widths.iter().skip(thread).step_by(threads) {
            let is_new = seen.lock().unwrap().insert(width);
            let ((first, answer), (second, again)) = (run(instance, width)?, run(instance, width)?);
            assert_eq!(answer, again, "width {width} gives two answers");
            let mut rows = rows.lock().unwrap();
            rows.push((width, answer, is_new.then_some(first - second)));
            if rows.len() % 250 == 0 {
                println!("  after {} widths: {} MB resident", rows.len(), resident_megabytes());
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let handles = Vec::from_iter((0..threads).map(|thread| scope.spawn(move || work(thread))));
        handles.into_iter().try_for_each(|handle| handle.join().unwrap())
    })?;
    let rows = rows.into_inner().unwrap();
    let mut extra = Vec::from_iter(rows.iter().filter_map(|row| row.2));
    extra.sort_by(f64::total_cmp);
    let [median, most, worst] = [50, 90, 100].map(|percent| extra[(extra.len() - 1) * percent / 100]);
    let (count, mean) = (extra.len(), extra.iter().sum::<f64>() / extra.len() as f64);
    println!(
        "{threads} at once, {count} new widths cost: mean {mean:.1} ms, median {median:.1}, 90% {most:.1}, worst {worst:.1}"
    );
    Ok(rows.into_iter().map(|(width, answer, _)| (width, answer)).collect())
}

fn main() -> Result<()> {
    let Some(path) = std::env::args().nth(1) else {
        eprintln!("usage: widths RECOGNISER.onnx");
        std::process::exit(2);
    };
    let (model, device) = (Model::load(path)?, Device::open_default()?);
    let (least, most) = (CLASSES[0][0], CLASSES[CLASSES.len() - 1][1]);
    let widths = Vec::from_iter((0..WIDTHS).map(|draw| least + hash(draw) as usize % (most + 1 - least)));
    let alone = measure(&model.on(&device), &widths, 1)?;
    assert!(alone == measure(&model.on(&device), &widths, THREADS)?, "the answers depend on the threads");
    println!("the answers on {} have the same bits", device.id());
    Ok(())
}
