//! Putting pieces of text in reading order.

use crate::regions::{Region, levelled, slant};

/// The lines from top to bottom, each from left to right, as they would lie if the page were level. Columns are not
/// told apart, so a line runs across them, as suits a table or a receipt.
pub fn lines(mut pieces: Vec<(Region, String)>) -> Vec<String> {
    let angle = slant(pieces.iter().map(|(region, _)| region));
    pieces.iter_mut().for_each(|(region, _)| region.centre = levelled(region.centre, angle));
    pieces.sort_by(|a, b| a.0.centre[1].total_cmp(&b.0.centre[1]));
    let share_line =
        |(a, _): &(Region, _), (b, _): &(Region, _)| b.centre[1] - a.centre[1] < a.height.min(b.height) / 2.0;
    let joined = |line: &mut [(Region, String)]| {
        line.sort_by(|a, b| a.0.centre[0].total_cmp(&b.0.centre[0]));
        line.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join(" ")
    };
    pieces.chunk_by_mut(share_line).map(joined).collect()
}

#[test]
fn lines_follow_the_slant_of_the_page() {
    let piece = |(text, place): (&str, [f32; 2])| {
        (Region { centre: levelled(place, 0.4), angle: -0.4, length: 100.0, height: 20.0 }, text.to_owned())
    };
    let page = [("d", [300.0, 32.0]), ("a", [0.0, 2.0]), ("c", [0.0, 30.0]), ("b", [300.0, 0.0])];
    assert_eq!(lines(page.map(piece).into()), ["a b", "c d"]);
}
