//! A fully convolutional net gives the same values on a crop as in the matching window of the whole image. This needs
//! no oracle, and the two runs differ in every size, tile edge and offset.

use sextant_graph::{Model, Tensor, Weight};
use sextant_runtime::{Choice, Target};
use sextant_testing::{assert_close, relative_error};

use crate::evaluation::{evaluate_on, on_each_device, open, values};
use crate::scratch::net;

const TOLERANCE: f32 = 1e-4;

/// The pixels between two outputs: a stride of 4, then three of 2. A crop must start on a multiple of it.
const STRIDE: usize = 32;

/// An output sees 195 pixels each way, so 5x6 outputs lie wholly in the image and 2x3 in a crop. The sizes leave pixels
/// over, from which Caffe's rounding up makes one more row and column; those see an edge, so they are not compared.
const IMAGE: [usize; 2] = [340, 375];
const CROP: [usize; 2] = [240, 280];
const COMPARED: [usize; 2] = [2, 3];

/// Network in Network with no padding and no global pooling, and with its widths divided by `thinning`.
fn nin(thinning: usize) -> Model {
    let blocks = [(11, 4, [96, 96, 96]), (5, 1, [256, 256, 256]), (3, 1, [384, 384, 384]), (3, 1, [1024, 1024, 1000])];
    let mut layers = Vec::new();
    for (index, (kernel, stride, widths)) in blocks.into_iter().enumerate() {
        if index > 0 {
            layers.push("type: 'Pooling' pooling_param { pool: MAX kernel_size: 3 stride: 2 }".to_owned());
        }
        for (width, (kernel, stride)) in widths.into_iter().zip([(kernel, stride), (1, 1), (1, 1)]) {
            let sizes = format!("num_output: {} kernel_size: {kernel} stride: {stride}", width / thinning);
            layers.extend([format!("type: 'Convolution' convolution_param {{ {sizes} }}"), "type: 'ReLU'".to_owned()]);
        }
    }
    let mut text = format!("input: 't0' input_shape {{ dim: [1, 3, {}, {}] }}\n", IMAGE[0], IMAGE[1]);
    for (layer, top) in layers.iter().zip(1..) {
        text += &format!("layer {{ name: 'layer{top}' bottom: 't{}' top: 't{top}' {layer} }}\n", top - 1);
    }
    let mut model = net(text).unwrap();
    model.randomize_weights(1).unwrap();
    model
}

/// Every channel of one image of a batch, within a rectangle.
fn window(tensor: &Tensor, image: usize, [top, left]: [usize; 2], [rows, columns]: [usize; 2]) -> Vec<f32> {
    let &[_, channels, height, width] = tensor.shape() else { panic!("{:?} is no batch of images", tensor.shape()) };
    let planes = values(tensor).chunks(height * width).skip(image * channels).take(channels);
    let lines = planes.flat_map(|plane| plane[top * width..][..rows * width].chunks(width));
    lines.flat_map(|line| &line[left..left + columns]).copied().collect()
}

/// `opencl` prefers a GPU, and so does `auto`: where that finds none, OpenCL runs on the host, and slowly.
fn is_slow(target: &Target) -> bool {
    target.id().starts_with("opencl") && open(Choice::Auto).unwrap().id() == "cpu"
}

fn a_crop_gives_a_window_of_the_whole(target: &Target) {
    let model = nin(if is_slow(target) && !sextant_testing::is_full() { 8 } else { 1 });
    let run = |input: Tensor| {
        evaluate_on(target, &model, &[("t0".into(), input)], &[model.tensor_name(model.outputs[0])]).unwrap().remove(0)
    };
    let image = Weight::uniform(&[1, 3, IMAGE[0], IMAGE[1]], 7, 0.0, 3f32.sqrt()).unwrap().load().unwrap();
    let corners = [[3 * STRIDE, 0], [STRIDE, 2 * STRIDE], [STRIDE, 2 * STRIDE + 1]];
    let crops = corners.map(|corner| window(&image, 0, corner, CROP)).concat();
    let (whole, parts) = (run(image), run(Tensor::new(&[3, 3, CROP[0], CROP[1]], crops).unwrap()));
    assert_eq!((&whole.shape()[2..], &parts.shape()[2..]), (&[6, 7][..], &[3, 4][..]));

    for (index, corner) in corners.into_iter().enumerate() {
        let (what, part) = (format!("the crop at {corner:?}"), window(&parts, index, [0, 0], COMPARED));
        // It matches in its own place and in no other, and nowhere if it is one pixel out of step.
        for place in (0..4).flat_map(|row| (0..4).map(move |column| [row, column])) {
            let expected = window(&whole, 0, place, COMPARED);
            if place.map(|steps| steps * STRIDE) == corner {
                assert_close(&what, &part, &expected, TOLERANCE);
            } else {
                let error = relative_error(&part, &expected);
                assert!(error.is_finite() && error > 100.0 * TOLERANCE, "{what} is within {error} of window {place:?}");
            }
        }
    }
}

on_each_device!(a_crop_gives_a_window_of_the_whole);
