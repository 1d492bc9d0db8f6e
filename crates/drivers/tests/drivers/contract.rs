//! What every [`Driver`] promises, tried with real kernels.

use sextant_drivers::{Api, Argument, Dialect, Driver, Geometry, Handle, Launch};
use sextant_graph::ErrorKind;

use crate::assert_error;

pub const CUDA_PRELUDE: &str = r#"
#define KERNEL extern "C" __global__ void
#define GLOBAL
#define GROUP blockIdx.x
#define ITEM threadIdx.x
#define TILE extern __shared__ float tile[]
#define BARRIER __syncthreads()
"#;

const OPENCL_PRELUDE: &str = "
#define KERNEL __kernel void
#define GLOBAL __global
#define GROUP get_group_id(0)
#define ITEM get_local_id(0)
#define TILE __local float tile[12]
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
";

/// Both kernels work in groups of 12.
pub const KERNELS: &str = "
KERNEL double_and_add(GLOBAL float* x, int addend, int count) {
    int i = GROUP * 12 + ITEM;
    if (i < count) x[i] = 2.0f * x[i] + addend;
}
KERNEL reverse_groups(GLOBAL const float* x, GLOBAL float* y) {
    TILE;
    tile[ITEM] = x[GROUP * 12 + ITEM];
    BARRIER;
    y[GROUP * 12 + ITEM] = tile[11 - ITEM];
}
";

pub const GEOMETRY: Geometry = Geometry { groups: 3, group_size: 12, local_bytes: 48 };

pub fn source(driver: &dyn Driver) -> String {
    let prelude = if driver.properties().dialect == Dialect::OpenCl { OPENCL_PRELUDE } else { CUDA_PRELUDE };
    format!("{prelude}{KERNELS}")
}

pub fn launch(kernel: &Handle, buffers: &[&Handle], numbers: &[i32]) -> Launch {
    let buffers = buffers.iter().map(|&buffer| Argument::Memory(buffer.clone()));
    Launch {
        kernel: kernel.clone(),
        groups: GEOMETRY.groups,
        after: None,
        waits: false,
        arguments: buffers.chain(numbers.iter().copied().map(Argument::Int)).collect(),
    }
}

/// Tries all of it on one device.
pub fn check(api: Api, index: usize) {
    let [driver, other] = [(); 2].map(|()| sextant_drivers::open(api, index).unwrap());
    let binary = driver.compile(&source(&*driver)).unwrap();
    copies(&*driver, &*other);
    launches_run_in_order(&*driver, &binary, -7);
    // A driver that did not compile the binary is like one in a later process.
    std::thread::scope(|scope| {
        for addend in 0..4 {
            let (other, binary) = (&other, &binary);
            scope.spawn(move || launches_run_in_order(&**other, binary, addend));
        }
    });
    empty_work(&*driver, &binary);
    refusals(&*driver, &binary);
}

fn copies(driver: &dyn Driver, other: &dyn Driver) {
    let memory = driver.allocate(5).unwrap();
    driver.write(&memory, 0, &[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
    driver.write(&memory, 3, &[-4.0]).unwrap();
    let mut values = [0.0; 3];
    driver.read(&memory, 2, &mut values).unwrap();
    assert_eq!(values, [3.0, -4.0, 5.0]);
    for offset in [3, 6, usize::MAX] {
        assert_error(driver.read(&memory, offset, &mut values), ErrorKind::Invalid, &["buffer of 5"]);
        assert_error(driver.write(&memory, offset, &values), ErrorKind::Invalid, &["buffer of 5"]);
    }
    assert_error(other.read(&memory, 0, &mut values), ErrorKind::Invalid, &["another device"]);
    assert_error(driver.run(&memory, 1), ErrorKind::Invalid, &["wrong kind"]);
    assert_error(driver.allocate(usize::MAX / 2), ErrorKind::Memory, &[&driver.properties().id, "smaller batch"]);
}

pub fn launches_run_in_order(driver: &dyn Driver, binary: &[u8], addend: i32) {
    let [double, reverse] =
        ["double_and_add", "reverse_groups"].map(|entry| driver.load(binary, entry, GEOMETRY).unwrap());
    let [x, y] = [(); 2].map(|()| driver.allocate(36).unwrap());
    let mut expected: Vec<f32> = (0..36u8).map(f32::from).collect();
    driver.write(&x, 0, &expected).unwrap();
    let launches = [
        launch(&double, &[&x], &[addend, 31]),
        launch(&reverse, &[&x, &y], &[]),
        launch(&double, &[&y], &[1, 17]),
        launch(&reverse, &[&y, &x], &[]),
    ];
    let recording = driver.record(&launches).unwrap();
    drop((launches, double, reverse, y));
    driver.run(&recording, 2).unwrap();
    driver.run(&recording, 1).unwrap();
    for (addend, count) in [(addend as f32, 31), (1.0, 17)].repeat(3) {
        expected[..count].iter_mut().for_each(|value| *value = 2.0 * *value + addend);
        expected.chunks_mut(12).for_each(<[f32]>::reverse);
    }
    let mut actual = [0.0; 36];
    driver.read(&x, 0, &mut actual).unwrap();
    assert_eq!(actual[..], expected);
}

fn empty_work(driver: &dyn Driver, binary: &[u8]) {
    let nothing = driver.allocate(0).unwrap();
    driver.write(&nothing, 0, &[]).unwrap();
    driver.read(&nothing, 0, &mut []).unwrap();
    let kernel = driver.load(binary, "double_and_add", Geometry { groups: 0, ..GEOMETRY }).unwrap();
    driver.run(&driver.record(&[Launch { groups: 0, ..launch(&kernel, &[&nothing], &[1, 36]) }]).unwrap(), 1).unwrap();
    driver.run(&driver.record(&[]).unwrap(), 1).unwrap();
}

fn refusals(driver: &dyn Driver, binary: &[u8]) {
    let device = driver.properties();
    let cases = [
        (Geometry { group_size: device.max_group_size + 1, ..GEOMETRY }, "work-items in a group"),
        (Geometry { local_bytes: device.local_bytes + 4, ..GEOMETRY }, "bytes of local memory"),
        (Geometry { groups: usize::MAX, ..GEOMETRY }, "work-groups"),
    ];
    for (geometry, what) in cases {
        assert_error(driver.load(binary, "reverse_groups", geometry), ErrorKind::Limit, &["reverse_groups", what]);
    }
    assert_error(driver.load(binary, "absent", GEOMETRY), ErrorKind::Device, &[&device.id, "`absent`"]);
}

#[test]
fn gpus_keep_the_contract() {
    for api in [Api::Cuda, Api::OpenCl] {
        let found = sextant_drivers::list(api).unwrap_or_default();
        match found.iter().position(|device| device.is_gpu && device.problem.is_none()) {
            Some(index) => check(api, index),
            None => sextant_testing::skip_hardware(&format!("a GPU with {api:?}")),
        }
    }
}
