//! Every kind of file gives the picture that a viewer shows.

use std::path::Path;

use sextant_data::{Image, Size};
use sextant_testing::shared_data;

use crate::{difference, encoded_fixtures, fixture, planes, read_ppm};

#[test]
fn each_file_decodes_as_in_pillow() {
    let mut wrong = Vec::new();
    for path in encoded_fixtures() {
        let name = path.file_name().unwrap().to_str().unwrap();
        let expected = planes(&read_ppm(&fixture(&format!("formats/{name}.ppm"))));
        // JPEG leaves the rounding of its transform and of its colours to the decoder.
        let tolerance = if std::fs::read(&path).unwrap().starts_with(&[0xff, 0xd8]) { 3.0 } else { 0.0 };
        match Image::open(&path).map(|image| difference(&planes(&image), &expected).0) {
            Ok(largest) if largest <= tolerance => {}
            outcome => wrong.push(format!("{name}: {outcome:?}")),
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn real_photos_open() {
    let Some(folder) = shared_data("images") else { return };
    let open = |name: &str| Image::open(&folder.join(name)).unwrap();
    let turned = open("formats/exif_orientation_6.jpg");
    assert_eq!(turned.size(false), Size { width: 450, height: 600 });
    assert_eq!(turned.size(true), Size { width: 600, height: 450 });
    assert_eq!(open("formats/progressive_cat.jpg").size(true), Size { width: 320, height: 240 });
    assert_eq!(planes(&open("formats/grey_cat.jpg")).shape(), [1, 3, 360, 480]);
    // The CMYK file is a lossy copy of the PNG.
    let (_, mean) = difference(&planes(&open("formats/cmyk.jpg")), &planes(&open("open/chelsea.png")));
    assert!(mean < 3.0, "{mean}");
}

#[test]
fn a_written_image_is_upright() {
    let image = Image::open(&fixture("formats/turned.png")).unwrap();
    let again = |name: &str| image.encode_for(Path::new(name)).map(|file| Image::decode(&file).unwrap());
    assert_eq!(planes(&again("a.png").unwrap()), planes(&image));
    assert_eq!(again("a.JPG").unwrap().size(false), Size { width: 13, height: 19 });
    assert!(again("a.gif").unwrap_err().message().contains(".png or .jpg"));
}
