//! The data of the training examples: MNIST from the folder on the command line, else digits that are drawn here.

use std::path::Path;

use sextant::{Dataset, Result, Tensor};

pub const SIDE: usize = 28;

/// The training set and the test set. Pixels run from 0 to 255.
pub fn load() -> Result<(Dataset, Dataset)> {
    let Some(folder) = std::env::args_os().nth(1) else { return drawn(3000, 10)?.hold_out(6) };
    let open = |name: &str| {
        let path = Path::new(&folder).join(format!("{name}-images-idx3-ubyte"));
        Dataset::open(if path.exists() { path } else { path.with_extension("gz") })
    };
    Ok((open("train")?, open("t10k")?))
}

/// Digits as a pocket calculator shows them, at several places and slants. A label is the digit modulo `classes`.
pub fn drawn(count: usize, classes: usize) -> Result<Dataset> {
    const LIT: [u8; 10] = [0x3f, 0x06, 0x5b, 0x4f, 0x66, 0x6d, 0x7d, 0x07, 0x7f, 0x6f];
    // Each segment's left, top, width and height.
    const SEGMENTS: [[usize; 4]; 7] =
        [[0, 0, 10, 2], [8, 0, 2, 10], [8, 8, 2, 10], [0, 16, 10, 2], [0, 8, 2, 10], [0, 0, 2, 10], [0, 8, 10, 2]];
    let mut pixels = vec![0u8; count * SIDE * SIDE];
    for (index, picture) in pixels.chunks_mut(SIDE * SIDE).enumerate() {
        let (left, top, slant) = (4 + index / 10 % 7, 3 + index / 70 % 5, index / 350 % 3);
        let lit = SEGMENTS.iter().enumerate().filter(|(segment, _)| LIT[index % 10] >> segment & 1 == 1);
        for (_, &[x, y, width, height]) in lit {
            for row in y..y + height {
                picture[(top + row) * SIDE + left + x + (18 - row) * slant / 6..][..width].fill(255);
            }
        }
    }
    let labels = (0..count).map(|index| (index % 10 % classes) as u8).collect();
    let (images, labels) = (Tensor::new(&[count, SIDE, SIDE], pixels)?, Tensor::new::<u8>(&[count], labels)?);
    Dataset::from_tensors(&[("image", images), ("label", labels)])
}
