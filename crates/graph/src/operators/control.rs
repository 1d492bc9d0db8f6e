//! Branches and loops. The runtime drives them, so they are no part of any program.

use super::site::Site;
use super::{Definition, Work, many};
use crate::{Error, ErrorKind, Result, Value};

pub const ALL: &[Definition] = &[
    many("If", "then_branch else_branch", driven).work(Work::Controls),
    many("Loop", "body", driven).work(Work::Controls),
    many(
        "Scan",
        "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
        driven,
    )
    .work(Work::Controls)
    .but("opset 8"),
    many("Argument", "", driven),
];

fn driven<'g>(_: &Site<'_, 'g>) -> Result<Vec<Value<'g>>> {
    Err(Error::new(ErrorKind::Unsupported, "a branch or a loop is known only in a run, and has no gradient"))
}
