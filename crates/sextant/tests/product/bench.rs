//! `sextant bench`: tables of convolutions, and the inputs that it makes up.

use serde_json::Value;

use crate::command::{Outcome, Sandbox, numbers};

const HEADER: &str = "batch,in_channels,height,width,out_channels,kernel,stride,pad";

fn bench(table: impl AsRef<[u8]>, flags: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("shapes.csv", table);
    sandbox.run(&format!("bench --convolutions shapes.csv --threads 1 {flags}"))
}

fn sizes(entry: &Value) -> Vec<u64> {
    HEADER.split(',').map(|column| entry[column].as_u64().unwrap()).collect()
}

#[test]
fn each_shape_gets_the_time_and_variant_of_its_convolution() {
    // The transpose of the second input has more elements than its convolution has operations; the third, as many.
    let table = format!("{HEADER}\n2,3,11,14,5,3,2,1\n1,6,16,20,1,1,4,0\n1,3,8,12,2,1,2,0\n");
    let report = bench(&table, "--json").succeeded().json();
    let entries = &report["convolutions"];
    assert_eq!(sizes(&entries[0]), [2, 3, 11, 14, 5, 3, 2, 1]);
    assert_eq!(numbers(entries, "line"), [2.0, 3.0, 4.0]);
    // Outputs of 2x5x6x7 with 27 terms each, of 1x1x4x5 with 6, and of 1x2x4x6 with 3.
    assert_eq!(numbers(entries, "flops"), [22680.0, 240.0, 288.0]);
    for entry in entries.as_array().unwrap() {
        let [flops, ms, gflops] = ["flops", "ms", "gflops"].map(|key| entry[key].as_f64().unwrap());
        assert!(ms > 0.0 && (gflops * ms * 1e6 / flops - 1.0).abs() < 1e-9, "{entry}");
        assert!(entry["variant"].as_str().unwrap().contains("/direct"), "{entry}");
    }
    let sum: f32 = numbers(entries, "ms").iter().sum();
    assert!((report["median_ms"].as_f64().unwrap() as f32 / sum - 1.0).abs() < 1e-5, "{report}");
}

#[test]
fn the_table_ends_with_a_summary() {
    let text = bench(format!("{HEADER}\n2,3,11,14,5,3,2,1"), "--device reference").succeeded().stdout;
    let lines: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(lines[0], ["input", "outputs", "kernel", "stride", "pad", "ms", "GFLOP/s", "variant"]);
    assert_eq!((&lines[1][..5], lines[1][7]), (&["2x3x11x14", "5", "3x3", "2", "1"][..], "reference"));
    assert!(lines[3].join(" ").starts_with("1 of 1 convolutions on reference"), "{text}");
}

#[test]
fn bad_rows_are_reported_by_line_and_the_rest_are_timed() {
    let rows = [
        ("1,3,8,x,4,3,1,0", "`width` is `x`"),
        ("#N/A,3,8,9,4,3,1,0", "`batch` is `#N/A`"),
        ("1,3,inf,9,4,3,1,0", "`height` is `inf`"),
        ("1,3,8,9,4,3,0,0", "`stride` is `0`"),
        ("1,3,8,9,4,3,1,-1", "`pad` is `-1`"),
        ("1,3,8,9,4,3", "`stride` is missing"),
        ("1,3,8,9,1,024,3,1,0", "9 cells"),
        ("1,3,8,9,1.000,3,1,0", "`out_channels` is `1.000`"),
        ("1,3,8,9,4,2.5,1,0", "`kernel` is `2.5`"),
        ("1,3,8,9,4,11,1,0", "does not fit"),
        ("99999,99999,99999,9,4,3,1,0", "elements"),
        ("1,3,8,9,4,3,1,18446744073709551615", "at most"),
    ];
    let bad = rows.map(|(row, _)| row).join("\r\n");
    let table = format!("{HEADER}\r\n\r\n{bad}\r\n1,3,8,9,4,3,1,0\r\n1,3,8,9,4,3,1,\"0\r\n1,3,8,9,4,3,1,0");
    let report = bench(table, "--json").failed(1, "shapes.csv:3").json();
    let entries = report["convolutions"].as_array().unwrap();
    for ((entry, (_, expected)), line) in entries.iter().zip(rows).zip(3..) {
        let error = entry["error"].as_str().unwrap();
        assert!(error.starts_with(&format!("shapes.csv:{line}: ")) && error.contains(expected), "{error}");
    }
    assert_eq!(sizes(&entries[rows.len()]), [1, 3, 8, 9, 4, 3, 1, 0]);
    assert!(entries[rows.len() + 1]["error"].as_str().unwrap().contains("never closed"), "{report}");
}

#[test]
fn tables_are_read_as_people_and_spreadsheets_save_them() {
    let tabs = format!("\u{feff}{HEADER}\r\n2,3,11,14,5,7,4,1\r\n").replace(',', "\t");
    let tables: [Vec<u8>; 5] = [
        format!("# {HEADER}\n2.000e+00,3e0,1.1e+01,1.4E1,5,7,4,1\n").into(),
        tabs.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("Shapes, by batch\n\n{}\n;;;\n2,0;3,00;11;14;5;7;4;1;\n", HEADER.replace(',', ";")).into(),
        b"Pad, Stride,Kernel,Out Channels,net,Width,Height,In-Channels,BATCH\r1, 4,7,5,\"caf\xe9, 2\",14,11,3,2".into(),
        format!("# by hand\n{HEADER}\n# 1,1,1,1,1,1,1,1\n2,3,11.0,\"14\",5,7,4,1\n{HEADER}\n").into(),
    ];
    for table in tables {
        let report = bench(table, "--json").succeeded().json();
        let found: Vec<_> = report["convolutions"].as_array().unwrap().iter().map(sizes).collect();
        assert_eq!(found, [[2, 3, 11, 14, 5, 7, 4, 1]]);
    }
    let grouped = bench(format!("{HEADER},groups\n1,4,5,6,8,3,1,0,2"), "").succeeded();
    assert!(grouped.stderr.contains("the column `groups` is ignored"), "{}", grouped.stderr);
}

#[test]
fn a_file_or_a_command_that_cannot_work_is_refused() {
    let tables = [
        (String::new(), "no header"),
        (HEADER.to_owned(), "no rows"),
        ("1,3,8,9,4,3,1,0".to_owned(), "lacks `batch`, `in_channels`"),
        (HEADER.replace("pad", "margin"), "lacks `pad`"),
        (format!("{HEADER},Width"), "`width` more than once"),
        ("\n".repeat(5 << 20), "4 MiB"),
    ];
    for (table, expected) in tables {
        bench(table, "").failed(1, expected);
    }
    for flags in ["lenet", "--profile", "--random-weights"] {
        bench(HEADER, flags).failed(2, "cannot be used with");
    }
    Sandbox::new().run("bench").failed(2, "<MODEL>");
    Sandbox::new().run("bench --convolutions absent.csv").failed(1, "absent.csv");
}

#[test]
fn random_inputs_have_labels_and_lengths_that_fit() {
    use sextant::layers::{Conv, CtcLoss, Gru, Permute};

    let mut net = sextant::Builder::new("spelling");
    let [x, lengths, labels, sizes] =
        [("x", &[2, 1, 3, 21][..]), ("lengths", &[2]), ("labels", &[2, 3]), ("sizes", &[2])]
            .map(|it| net.input(it.0, it.1));
    let conv = Conv::new(2, 3).stride(2);
    let frames = net.add("frames", conv.lengths(), lengths);
    let x = net.add("conv", conv, x);
    let x = net.add("columns", Permute::new([3, 0, 1, 2]), x);
    let logits = net.add("gru", Gru::new(5), [x, frames]);
    let loss = net.add("loss", CtcLoss::new().blank(2), [logits, labels, frames, sizes]);
    net.output("logits", logits);
    net.loss(loss, 1.0);
    let (sandbox, mut model) = (Sandbox::new(), net.build().unwrap());
    model.randomize_weights(0).unwrap();
    model.save(sandbox.path("spelling.sextant")).unwrap();

    sandbox.run("run spelling.sextant --tensor frames --tensor sizes --output all.npz").succeeded();
    assert_eq!(sandbox.saved("all.npz", "frames").values::<f32>().unwrap(), [10.0; 2]);
    assert_eq!(sandbox.saved("all.npz", "sizes").values::<f32>().unwrap(), [3.0; 2]);
    let losses = &sandbox.run("bench spelling.sextant --train --threads 1 --json").succeeded().json()["losses"];
    assert!(losses[2].as_f64().unwrap() < losses[0].as_f64().unwrap(), "{losses}");
}

#[test]
fn a_missing_shape_is_asked_for_with_the_axes_that_the_file_declares() {
    let sandbox = Sandbox::new();
    sandbox.write("free.onnx", include_bytes!("../onnx/cases/picking.onnx"));
    sandbox.run("bench free.onnx").failed(1, "it is 1 x 1 x H x W; give one, such as --shape x=1x1x224x224");
}
