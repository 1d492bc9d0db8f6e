//! Measuring how fast a device can multiply and add.

use std::time::{Duration, Instant};

use sextant_drivers::{Argument, Driver, Geometry, KernelCache, Launch, TensorCores};
use sextant_graph::Result;
use sextant_plan::Precision;

use crate::Prepared;
use crate::source::prelude;

/// A launch that takes this long hides what starting it costs.
const LONG_ENOUGH: Duration = Duration::from_millis(4);
/// The instructions in a round of `kernels/peak.cl`.
const ROUND: usize = 16;

/// The operations a second of its fastest unit for this precision. At `f32`, tensor cores need three products for one.
pub fn rate(driver: &dyn Driver, cache: &KernelCache, precision: Precision) -> Result<f64> {
    let plain = measure(driver, cache, 0, Precision::F32)?;
    let unit = match driver.properties().tensor_cores {
        TensorCores::None => return Ok(plain),
        TensorCores::Warp | TensorCores::FastWarp => 1,
        TensorCores::WarpGroup => 2,
    };
    Ok(plain.max(measure(driver, cache, unit, precision)? / if precision.is_full() { 3.0 } else { 1.0 }))
}

fn measure(driver: &dyn Driver, cache: &KernelCache, unit: usize, precision: Precision) -> Result<f64> {
    let device = driver.properties();
    let (group_size, groups) = (device.max_group_size.min(128), 24 * device.compute_units.max(1));
    let (depth, (format, transposed)) =
        (8 * precision.per_float(), if precision.is_half() { (precision, ", 0") } else { (Precision::Tf32, "") });
    let source = format!(
        "{}\n#define GROUP_SIZE {group_size}\n#define UNIT {unit}\n#define DEPTH \"{depth}\"\n\
         #define TYPES \"{format}.{format}\"\n#define TRANSPOSED \"{transposed}\"\n{}",
        prelude(device.dialect),
        include_str!("kernels/peak.cl")
    );
    let geometry = Geometry { groups, group_size, local_bytes: if unit == 2 { 2048 } else { 0 } };
    let (kernel, output) =
        (cache.load(driver, &source, Prepared::ENTRY, geometry)?.0, driver.allocate(groups * group_size)?);
    // The multiplications of one work-item in one instruction.
    let each = [4, 4 * depth, 32 * depth][unit];
    let (mut rounds, most) = (16, (device.max_iterations / (8 * ROUND)).min(1 << 20));
    loop {
        let arguments = vec![Argument::Memory(output.clone()), Argument::Int(rounds as i32)];
        let recording =
            driver.record(&[Launch { kernel: kernel.clone(), groups, after: None, waits: false, arguments }])?;
        let timed = || {
            let start = Instant::now();
            driver.run(&recording, 1).map(|()| start.elapsed())
        };
        let time = timed()?.min(timed()?).min(timed()?);
        if time >= LONG_ENOUGH || 4 * rounds > most {
            return Ok((2 * groups * group_size) as f64 * (ROUND * each) as f64 * rounds as f64 / time.as_secs_f64());
        }
        rounds *= 4;
    }
}
