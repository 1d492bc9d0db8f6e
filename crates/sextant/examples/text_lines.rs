//! Learns to read lines of text from pictures of any width, with convolutions, an LSTM and CTC.
//!
//!     text_lines train LIST MODEL.sextant
//!     text_lines test LIST MODEL.sextant
//!     text_lines read MODEL.sextant IMAGE…
//!
//! LIST has a path and a transcript on each line. `make_strips.py` makes such lists from MNIST.

use std::ops::ControlFlow;

use sextant::layers::{BatchNorm, Conv, CtcLoss, Linear, Lstm, Permute, Pool, Relu};
use sextant::{
    Builder, Dataset, Device, Evaluation, Evaluator, Event, Image, Model, Preprocessing, Result, Schedule, Solver,
    Trainer,
};

const HEIGHT: usize = 32;
const BATCH: usize = 16;
const ITERATIONS: u64 = 3000;

fn network(classes: usize) -> Result<Model> {
    let mut net = Builder::new("text_lines");
    let (mut x, mut lengths) = (net.input("image", &[1, 1, HEIGHT, 128]), net.input("lengths", &[1]));
    let labels = net.input("labels", &[1, 8]);
    for (block, (channels, window)) in [(16, [2, 2]), (32, [2, 2]), (64, [2, 1])].into_iter().enumerate() {
        let pool = Pool::max(window).round_up();
        x = net.add(&format!("{block}.conv"), Conv::new(channels, 3).pad(1).bias(false), x);
        // With the lengths, the padding of a batch counts in no statistic, and stays 0.
        x = net.add(&format!("{block}.norm"), BatchNorm::new(), [x, lengths]);
        x = net.add(&format!("{block}.relu"), Relu::new(), x);
        lengths = net.add(&format!("{block}.lengths"), pool.lengths(), lengths);
        x = net.add(&format!("{block}.pool"), pool, x);
    }
    let columns = net.add("columns", Permute::new([3, 0, 1, 2]), x);
    let x = net.add("lstm", Lstm::new(96).bidirectional(), [columns, lengths]);
    let logits = net.add("classes", Linear::new(classes).axis(-1), x);
    let loss = net.add("loss", CtcLoss::new(), [logits, labels, lengths]);
    net.output("logits", logits);
    net.loss(loss, 1.0);
    net.build()
}

fn report(what: &str, test: &Evaluation) {
    let [cer, wer] = [test.cer, test.wer].map(|rate| 100.0 * rate.unwrap_or(f64::NAN));
    println!("{what}: {cer:.2}% of characters and {wer:.2}% of words are wrong, in {} lines", test.count);
}

fn train(list: &str, output: &str, device: &Device) -> Result<()> {
    let lines = Dataset::open_lines(list)?;
    let alphabet = lines.alphabet()?;
    let mut model = network(alphabet.classes())?;
    model.set_alphabet(&alphabet);
    model.set_preprocessing(Preprocessing::new().scale(1.0 / 255.0));

    let (data, held_out) = lines.hold_out(20)?;
    let solver = Solver::adamw(Schedule::cosine(3e-3, 1e-5, ITERATIONS).warm_up(100)).clip_gradients(5.0);
    let trainer = Trainer::new(&model).data(&data).test_data(&held_out).solver(solver).batch_size(BATCH);
    trainer.iterations(ITERATIONS).test_interval(500).output(output).start(device)?.fit_with(|event| {
        if let Event::Test(test) = event {
            report(&format!("after {} steps", test.iteration), test);
        }
        ControlFlow::Continue(())
    })?;
    Ok(())
}

fn main() -> Result<()> {
    let (arguments, device) = (std::env::args().skip(1).collect::<Vec<_>>(), Device::open_default()?);
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["train", list, model] => train(list, model, &device)?,
        ["test", list, model] => {
            report(list, &Evaluator::new(&Model::load(model)?).data(&Dataset::open_lines(list)?).run(&device)?);
        }
        ["read", model, ref images @ ..] => {
            let reader = Model::load(model)?.on(&device);
            for path in images {
                println!("{path}\t{}", reader.read_line(&Image::open(path)?)?);
            }
        }
        _ => {
            eprintln!("usage: text_lines train LIST MODEL | test LIST MODEL | read MODEL IMAGE…");
            std::process::exit(2);
        }
    }
    Ok(())
}
