//! Caffe's log, in the words that people's scripts look for.

use sextant::Metric;

use super::numbers::general;

/// What glog puts before each line: the level, the date, the time, the thread and the place in the source.
pub fn stamp(level: char) -> String {
    let now = jiff::ZonedDateTime::now();
    let microseconds = now.subsec_nanosecond() / 1000;
    format!("{level}{}.{microseconds:06} {:5} sextant.rs:0]", now.strftime("%m%d %H:%M:%S"), std::process::id())
}

/// `loss = 0.5 (* 2 = 1 loss)`.
pub fn output(&Metric { ref name, value, loss_weight: weight, .. }: &Metric) -> String {
    let weighted = format!(" (* {} = {} loss)", general(weight), general(weight * value));
    format!("{name} = {}{}", general(value), if weight == 0.0 { "" } else { &weighted })
}
