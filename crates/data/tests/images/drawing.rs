//! Labelled boxes.

use sextant_data::{Image, Marker, Region, Size, draw};

use crate::planes;

const SIZE: Size = Size { width: 90, height: 70 };

fn drawn(region: Region, text: &str) -> Vec<f32> {
    let blank = Image::from_rgb(SIZE, vec![128; 3 * SIZE.width * SIZE.height]).unwrap();
    let marker = Marker { region, class: 1, text: text.to_owned() };
    planes(&draw(&blank, true, &[marker]).unwrap()).values().unwrap().to_vec()
}

#[test]
fn a_box_has_four_edges_and_a_label_above() {
    let red = drawn(Region { left: 10.0, top: 20.0, right: 80.0, bottom: 60.0 }, "cat");
    let marked = |x: usize, y: usize| red[y * SIZE.width + x] != 128.0;
    assert!(marked(10, 40) && marked(79, 40) && marked(60, 20) && marked(60, 59));
    assert!(!marked(9, 40) && !marked(80, 40) && !marked(60, 19) && !marked(60, 60) && !marked(45, 40));
    assert!(red[10 * SIZE.width..20 * SIZE.width].contains(&0.0));
}

#[test]
fn any_box_and_any_text_stay_within_the_image() {
    for edge in [f32::NAN, f32::INFINITY, -1e30, 0.0, 1e30] {
        let region = Region { left: edge, top: -edge, right: 5.0, bottom: edge };
        assert_eq!(drawn(region, &"é猫\n".repeat(100)).len(), 3 * SIZE.width * SIZE.height);
    }
}
