//! Small files that stand for those that a reader has, or downloads.

use std::fs;

use serde_json::json;
use sextant::Image;

use crate::folder::Folder;

const HUB_WEIGHTS: &str = "../cache/hub/timm/resnet18.a1_in1k/model.safetensors";
const HUB_LABELS: &str = "../cache/hub/microsoft/resnet-50/config.json";

const LENET: &str = r#"
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [8, 1, 28, 28] } } }
layer { name: "conv1" type: "Convolution" bottom: "data" top: "conv1" convolution_param { num_output: 20 kernel_size: 5 } }
layer { name: "pool1" type: "Pooling" bottom: "conv1" top: "pool1" pooling_param { pool: MAX kernel_size: 2 stride: 2 } }
layer { name: "conv2" type: "Convolution" bottom: "pool1" top: "conv2" convolution_param { num_output: 50 kernel_size: 5 } }
layer { name: "pool2" type: "Pooling" bottom: "conv2" top: "pool2" pooling_param { kernel_size: 2 stride: 2 pool: MAX } }
layer { name: "ip1" type: "InnerProduct" bottom: "pool2" top: "ip1" inner_product_param { num_output: 500 } }
layer { name: "relu1" type: "ReLU" bottom: "ip1" top: "ip1" }
layer { name: "ip2" type: "InnerProduct" bottom: "ip1" top: "ip2" inner_product_param { num_output: 10 } }
layer { name: "prob" type: "Softmax" bottom: "ip2" top: "prob" }
"#;

const CLASSIFIER: &str = r#"
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 3, 227, 227] } } }
layer { name: "pool" type: "Pooling" bottom: "data" top: "pool" pooling_param { pool: AVE global_pooling: true } }
layer { name: "scores" type: "InnerProduct" bottom: "pool" top: "scores" inner_product_param { num_output: 1000 } }
"#;

const TRAIN_TEST: &str = r#"
layer { name: "data" type: "ImageData" top: "data" top: "label" transform_param { scale: 0.004 }
        image_data_param { source: "list.txt" batch_size: 2 new_height: 28 new_width: 28 is_color: false } }
layer { name: "ip" type: "InnerProduct" bottom: "data" top: "ip" inner_product_param { num_output: 10 } }
layer { name: "accuracy" type: "Accuracy" bottom: "ip" bottom: "label" top: "accuracy" include { phase: TEST } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "ip" bottom: "label" top: "loss" }
"#;

const SOLVER: &str = r#"net: "train_test.prototxt" base_lr: 0.001 lr_policy: "fixed" max_iter: 1000 display: 500
test_iter: 1 test_interval: 500 snapshot: 500 snapshot_prefix: "lenet""#;

const ARPA: &str = "\\data\\\nngram 1=4\n\n\\1-grams:\n-1\t<s>\n-1\t</s>\n-1\tcab\n-1\tabc\n\n\\end\\\n";

/// Some are made from those before them in a page's list.
pub fn make(folder: &Folder, name: &str) {
    let run = |script: &str| _ = folder.shell(script).expect(0, script);
    match name {
        "resnet18" => {
            let labels = serde_json::Map::from_iter((0..1000).map(|class| (class.to_string(), json!("thing"))));
            folder.write(HUB_LABELS, json!({ "id2label": labels }).to_string());
            folder.place(HUB_WEIGHTS);
            run(&format!("sextant convert resnet18 {HUB_WEIGHTS} --random-weights"));
            for file in [HUB_LABELS, HUB_WEIGHTS] {
                let bytes = fs::read(folder.place(file)).unwrap();
                folder.write(&format!("{file}.crc32"), format!("{:08x} {}\n", crc32fast::hash(&bytes), bytes.len()));
            }
        }
        "model.safetensors" => run(&format!("cp {HUB_WEIGHTS} model.safetensors")),
        "clock.png" => folder.write("crates/sextant/examples/clock.png", include_bytes!("../../examples/clock.png")),
        "photo.jpg" => stripes(folder, name, 3),
        "photos" | "holiday" | "held-out" => {
            for (file, width) in [("cat/a", 3), ("cat/b", 4), ("dog/a", 30), ("dog/b", 40)] {
                stripes(folder, &format!("{name}/{file}.jpg"), width);
            }
        }
        "MNIST" => [("train", 640), ("t10k", 100)].into_iter().for_each(|(part, count)| digits(folder, part, count)),
        "fsdd" => (0..10).for_each(|digit| [0, 5, 6].into_iter().for_each(|take| tone(folder, digit, take))),
        "3gram.arpa" => {
            folder.write(name, ARPA);
            folder.write("words.txt", "cab\nabc\n");
        }
        "deploy.prototxt" => {
            folder.write(name, LENET);
            run("sextant convert deploy.prototxt deploy.caffemodel --random-weights");
        }
        "squeezenet_v1.1.prototxt" => {
            folder.write(name, CLASSIFIER);
            folder.write("synset_words.txt", "n01440764 thing\n".repeat(1000));
            run("sextant convert squeezenet_v1.1.prototxt squeezenet_v1.1.caffemodel --random-weights");
        }
        "ssd.prototxt" => folder.write(name, sextant_testing::CENTRED_BOX),
        "solver.prototxt" => {
            folder.write(name, SOLVER);
            folder.write("train_test.prototxt", TRAIN_TEST);
            folder.write("list.txt", "photo.jpg 0\nphoto.jpg 1\n");
        }
        "x.npy" => {
            let header = format!("{:117}\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (8, 1, 28, 28)}");
            let values = Vec::from_iter((0..8 * 28 * 28).flat_map(|index| (index as f32).sin().to_le_bytes()));
            folder.write(name, [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &values].concat());
        }
        "model.onnx" => run("sextant convert squeezenet1_1 model.onnx --random-weights"),
        "inputs.npz" => run("sextant run model.onnx --input photo.jpg --tensor image --output inputs.npz"),
        "other.npz" => {
            folder.write("mean.prototxt", LENET.replace("stride: 2 pool: MAX", "stride: 2 pool: AVE"));
            let tensors = ["data", "conv1", "pool1", "conv2", "pool2", "ip1", "ip2", "prob"].join(" --tensor ");
            run(&format!("sextant run mean.prototxt --weights deploy.caffemodel --tensor {tensors} --output {name}"));
        }
        // Where a framework is installed, the page's script replaces its file.
        "the frameworks' tensors" => run(&format!(
            "sextant run deploy.prototxt --input x.npy --output caffe.npz
             cp caffe.npz opencv.npz
             cp {HUB_WEIGHTS} weights.safetensors
             sextant run resnet18 --tensor image --tensor logits --output torch.npz
             sextant run model.onnx --tensor image --tensor logits --output onnx.npz"
        )),
        _ => panic!("nothing stands for {name}"),
    }
}

fn stripes(folder: &Folder, name: &str, width: usize) {
    let pixels = (0..80 * 60).flat_map(|index| [[220, 160, 40], [20, 40, 90]][index % 80 / width % 2]);
    Image::from_rgb(80, 60, pixels.collect()).unwrap().save(folder.place(name)).unwrap();
}

/// IDX files, in which a digit is a bright row. Whether a file is gzipped is told from its contents.
fn digits(folder: &Folder, part: &str, count: u32) {
    let pixels = (0..count).flat_map(|sample| (0..28 * 28).map(move |at| 255 * u8::from(at / 28 == 9 + sample % 10)));
    let images = [0x803, count, 28, 28].into_iter().flat_map(u32::to_be_bytes).chain(pixels);
    let labels = [0x801, count].into_iter().flat_map(u32::to_be_bytes).chain((0..count).map(|at| (at % 10) as u8));
    folder.write(&format!("{part}-images-idx3-ubyte.gz"), Vec::from_iter(images));
    folder.write(&format!("{part}-labels-idx1-ubyte.gz"), Vec::from_iter(labels));
}

/// 0.4 s of 16-bit WAV at 8 kHz, whose pitch is the digit's.
fn tone(folder: &Folder, digit: u32, take: u32) {
    let sample = |index: u32| (9000.0 * ((index + take) as f32 * 0.2 * (digit + 1) as f32).sin()) as i16;
    let data = Vec::from_iter((0..3200).flat_map(|index| sample(index).to_le_bytes()));
    let (size, format) = (data.len() as u32, [16, 0x1_0001, 8000, 16_000, 0x10_0002].map(u32::to_le_bytes));
    let head = [&b"RIFF"[..], &(36 + size).to_le_bytes(), b"WAVEfmt ", format.as_flattened(), b"data"].concat();
    folder.write(&format!("fsdd/recordings/{digit}_theo_{take}.wav"), [&head[..], &size.to_le_bytes(), &data].concat());
}
