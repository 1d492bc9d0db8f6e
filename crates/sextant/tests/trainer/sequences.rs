//! Training on samples of different lengths, and the layers that go with it.

use sextant::layers::{Conv, CtcLoss, Gru, Linear, Lstm, Permute, Pool};
use sextant::{
    Builder, Dataset, Evaluator, Filler, Image, Learning, Model, Preprocessing, Solver, Tensor, Trainer, ctc,
};

use crate::fixtures::{assert_says, cpu, dataset, noise, pictures, weights};

/// A label of 1 to 9 of the classes 1 to 3, and 3 rows in which each lights its own for a few frames.
fn spelled(index: usize) -> (Tensor, Vec<usize>) {
    let classes: Vec<usize> =
        noise(index, 1 + index % 9).iter().map(|draw| 1 + (1.49 * (draw + 1.0)) as usize).collect();
    let frames: Vec<usize> = classes.iter().flat_map(|&class| [class, class, 0, 0, 0]).collect();
    let values = (1..=3).flat_map(|row| frames.iter().map(move |&class| f32::from(class == row)));
    (Tensor::new(&[1, 3, frames.len()], values.collect()).unwrap(), classes)
}

fn text(classes: &[usize]) -> String {
    classes.iter().map(|&class| ['x', 'é', '日'][class - 1]).collect()
}

fn reader(blank: isize) -> Model {
    let mut net = Builder::new("reader");
    let (x, lengths, labels) =
        (net.input("x", &[4, 1, 3, 20]), net.input("lengths", &[4]), net.input("labels", &[4, 2]));
    let columns = net.add("columns", Permute::new([3, 0, 1, 2]), x);
    let x = net.add("gru", Gru::new(11).bidirectional(), [columns, lengths]);
    let logits = net.add("classes", Linear::new(4).axis(-1), x);
    let loss = net.add("loss", CtcLoss::new().blank(blank), [logits, labels, lengths]);
    net.output("logits", logits);
    net.loss(loss, 1.0);
    net.build().unwrap()
}

fn trainer(model: &Model, data: &Dataset) -> Trainer {
    Trainer::new(model).data(data).solver(Solver::adam(0.03)).iterations(200)
}

#[test]
fn sequences_of_classes_are_learnt() {
    let (data, test) = Dataset::from_sequences((0..50).map(spelled)).unwrap().hold_out(5).unwrap();
    let untrained = trainer(&reader(0), &data).iterations(1).test_data(&test).fit(&cpu()).unwrap();
    let outcome = trainer(&reader(0), &data).test_data(&test).fit(&cpu()).unwrap();
    assert!(untrained.tests[0].cer.unwrap() > 0.3);
    assert_eq!((outcome.tests[0].count, outcome.tests[0].cer), (10, Some(0.0)));
    assert_eq!(Evaluator::new(&outcome.model).data(&test).run(&cpu()).unwrap().cer, Some(0.0));

    let (samples, labels): (Vec<_>, Vec<_>) = (60..69).map(spelled).unzip();
    let logits = outcome.model.on(&cpu()).sequence_logits(&samples).unwrap();
    assert_eq!(logits.iter().map(|one| ctc::greedy(one, 0).unwrap().labels()).collect::<Vec<_>>(), labels);
}

#[test]
fn a_list_of_pictures_trains_a_model_that_reads_them() {
    let folder = tempfile::tempdir().unwrap();
    let picture = |index: usize| {
        let (values, classes) = spelled(index);
        let bytes = values.values::<f32>().unwrap().iter().flat_map(|&value| [255 * value as u8; 3]);
        (Image::from_rgb(values.shape()[2], 3, bytes.collect()).unwrap(), text(&classes))
    };
    let mut list = "Text,Image\nx,absent.png\n".to_owned();
    for index in 0..40 {
        let (image, text) = picture(index);
        image.save(folder.path().join(format!("{index}.png"))).unwrap();
        list += &format!("{text},{index}.png\n");
    }
    let (path, output) = (folder.path().join("lines.csv"), folder.path().join("reader.sextant"));
    std::fs::write(&path, list).unwrap();
    let mut model = reader(0);
    model.set_preprocessing(Preprocessing::new().scale(1.0 / 255.0));
    let outcome = trainer(&model, &Dataset::open_lines(&path).unwrap()).output(&output).fit(&cpu()).unwrap();
    assert_eq!(outcome.skipped, 1);

    let (saved, (image, text)) = (Model::load(&output).unwrap(), picture(53));
    assert_eq!(saved.on(&cpu()).read_line(&image).unwrap(), text);
    let large = Image::from_rgb(50, 6, vec![0; 900]).unwrap();
    assert_eq!(saved.prepare_line(&large).unwrap().shape(), [1, 3, 25]);
}

#[test]
fn data_that_does_not_fit_is_refused_before_the_first_step() {
    let start = |model: &Model, data: Dataset| trainer(model, &data).start(&cpu()).unwrap_err();
    let with = |classes: &[usize]| Dataset::from_sequences([spelled(3), (spelled(0).0, classes.to_vec())]).unwrap();
    assert_says(&start(&reader(0), with(&[1, 4])), &["sample 1", "entry 1", "0 to 3"]);
    assert_says(&start(&reader(-1), with(&[3])), &["3 is the blank"]);
    assert_says(&start(&reader(0), with(&[1, 1, 1, 1])), &["sample 1", "needs 7 frames"]);
    assert_says(&start(&crate::fixtures::calm(), with(&[1])), &["CTC loss"]);
    let texts = Dataset::from_transcribed([(spelled(0).0, "ab")]).unwrap();
    assert_says(&start(&reader(0), texts), &["4 classes", "alphabet has 3"]);
    let mixed = trainer(&reader(0), &with(&[1])).test_data(&dataset(pictures(3)));
    assert_says(&mixed.start(&cpu()).unwrap_err(), &["different kinds"]);
    let other = (Tensor::new(&[1, 2, 4], vec![0f32; 8]).unwrap(), vec![1]);
    assert_says(&Dataset::from_sequences([spelled(0), other]).unwrap_err(), &["sample 1", "1x2x4", "last axis"]);
}

/// The layers' own shapes are the oracle.
#[test]
fn lengths_follow_windows_of_any_stride() {
    let convs = [Conv::new(1, [1, 5]).stride([1, 3]).pad([0, 1]), Conv::new(1, [1, 3]).dilation([1, 2]).stride(2)];
    let pools = [Pool::max([1, 3]), Pool::max([1, 3]).stride(2).pad([0, 1]).round_up(), Pool::max([1, 2]).round_up()];
    for (conv, pool) in convs.iter().flat_map(|conv| pools.iter().map(move |pool| (conv, pool))) {
        let mut net = Builder::new("windows");
        let (x, lengths) = (net.input("x", &[1, 1, 1, 40]), net.input("lengths", &[1]));
        let (x, lengths) = (net.add("conv", conv.clone(), x), net.add("between", conv.lengths(), lengths));
        let (x, lengths) = (net.add("pool", pool.clone(), x), net.add("after", pool.lengths(), lengths));
        net.output("y", x);
        net.output("frames", lengths);
        let mut model = net.build().unwrap();
        model.randomize_weights(0).unwrap();
        let instance = model.on(&cpu());
        for width in 12..50 {
            let x = Tensor::new(&[1, 1, 1, width], vec![0f32; width]).unwrap();
            let found = instance.run(&[("x", x), ("lengths", Tensor::new(&[1], vec![width as f32]).unwrap())]).unwrap();
            let frames = found["frames"].values::<f32>().unwrap()[0];
            assert_eq!(frames.ceil() as usize, found["y"].shape()[3], "{width} through {conv:?} and {pool:?}");
        }
    }
}

#[test]
fn the_last_layer_of_a_state_is_each_direction_at_its_end() {
    let mut net = Builder::new("summary");
    let (inputs, lstm) =
        ([net.input("x", &[5, 2, 4]), net.input("lengths", &[2])], Lstm::new(3).layers(2).bidirectional());
    let [y, hidden] = net.add_with_results("lstm", lstm.clone(), inputs);
    let last = net.add("last", lstm.last_layer(), hidden);
    net.output("y", y);
    net.output("last", last);
    let mut model = net.build().unwrap();
    model.randomize_weights(1).unwrap();
    let inputs =
        [("x", Tensor::new(&[5, 2, 4], noise(0, 40)).unwrap()), ("lengths", Tensor::new(&[2], vec![5, 2]).unwrap())];
    let found = model.on(&cpu()).run(&inputs).unwrap();
    let y: Vec<&[f32]> = found["y"].values().unwrap().chunks(3).collect();
    let at = |frame: usize, sample: usize, direction: usize| y[(frame * 2 + sample) * 2 + direction];
    assert_eq!(found["last"].values::<f32>().unwrap(), [at(4, 0, 0), at(0, 0, 1), at(1, 1, 0), at(0, 1, 1)].concat());

    let mut net = Builder::new("greedy");
    let x = net.input("x", &[5, 2, 4]);
    let [y, _, _] = net.add_with_results("gru", Gru::new(3), x);
    net.output("y", y);
    assert_says(&net.build().unwrap_err(), &["3 results", "`gru`", "has 2"]);
}

#[test]
fn recurrent_weights_take_their_own_settings() {
    let mut model = reader(0);
    model.set_learning("gru", Learning::new().filler(Filler::constant(0.25)).rate_factor(0.0)).unwrap();
    model.set_learning("gru.weight_hh_l0_reverse", Learning::new().rate_factor(1.0)).unwrap();
    let data = Dataset::from_sequences((0..4).map(spelled)).unwrap();
    let learnt = weights(&trainer(&model, &data).iterations(2).fit(&cpu()).unwrap().model);
    let is_filled = |name: &str| learnt[name].iter().all(|&value| value == 0.25);
    assert_eq!(["gru.weight_ih_l0", "gru.bias_ih_l0", "gru.weight_hh_l0_reverse"].map(is_filled), [true, false, false]);
}
