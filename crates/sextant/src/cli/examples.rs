//! The examples that end `--help`.

use clap::Command;

/// Each is shown by the commands that it starts with.
const EXAMPLES: &str = "\
sextant devices
sextant classify resnet18 photo.jpg holiday/ --top 3
sextant classify squeezenet.prototxt photo.jpg --resize 256x256 --crop 227 --bgr --mean 104,117,123
sextant detect ssd.prototxt street.jpg --threshold 0.3 --draw boxes/
sextant run model.onnx --input x.npy --output y.npz
sextant run resnet18 --input photos/ --tensor flatten --output features.npz
sextant train resnet18 --train-data photos/ --output birds.sextant
sextant train --solver solver.prototxt --max-iter 20000 --resume --output lenet.sextant
sextant test birds.sextant --data held-out/
sextant series train mackey-glass
sextant series train sales.csv --column revenue --horizon 12 --plot check.svg --output sales.sextant
sextant series predict sales.sextant sales.csv --steps 12
sextant speech train train.tsv --output voice.sextant
sextant speech test voice.sextant test.tsv
sextant speech transcribe voice.sextant call.mp3 --beam 16 --words words.txt
sextant caffe train -solver solver.prototxt -gpu 0
sextant caffe test -model net.prototxt -weights net.caffemodel -iterations 100
sextant caffe time -model net.prototxt
sextant caffe device_query -gpu 0
sextant inspect resnet18 --shape image=8x3x224x224
sextant inspect model.onnx --stage plan
sextant convert net.prototxt net.onnx --labels classes.txt
sextant bench resnet50 --random-weights --profile
sextant bench --convolutions shapes.csv
sextant tune model.onnx --budget 120 --output tuned/
sextant doctor --device opencl --report report.json
sextant doctor --merge first.json second.json
sextant compare resnet18 --input photo.jpg --device opencl
sextant compare net.prototxt --against caffe.npz --html report.html
sextant completions bash > ~/.local/share/bash-completion/completions/sextant
sextant completions fish > ~/.config/fish/completions/sextant.fish";

/// The command that these words name and all below it, each with its examples after any other closing text.
pub fn added_to(command: Command, words: &str) -> Command {
    let examples = match words {
        "sextant" => vec!["sextant series train mackey-glass", "sextant classify resnet18 photo.jpg"],
        "sextant worker" => vec!["sextant devices --remote 'ssh board sextant worker'"],
        _ => EXAMPLES.lines().filter(|line| line.starts_with(words)).collect(),
    };
    let before = command.get_after_help().map_or(String::new(), |text| format!("{text}\n\n"));
    let title = if examples.len() == 1 { "Example:" } else { "Examples:" };
    command.after_help(format!("{before}{title}\n  {}", examples.join("\n  "))).mut_subcommands(|below| {
        let words = format!("{words} {}", below.get_name());
        if below.is_hide_set() { below } else { added_to(below, &words) }
    })
}
