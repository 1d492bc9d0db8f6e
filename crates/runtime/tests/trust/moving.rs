//! A session on `auto` leaves a faulty GPU only while no state lives there.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use sextant_graph::{ErrorKind, Graph, Program, Result, Tensor, Value};
use sextant_runtime::{Choice, Session, Settings, Target};

use crate::answers::stateful;

const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";
const LAYER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../sextant/tests/product/faulty_opencl.c");

fn updating(update: for<'g> fn(Value<'g>) -> Result<Value<'g>>) -> Program {
    let graph = Graph::default();
    stateful(&graph, &[("a", 0, Some(update(graph.input(&[2]).unwrap()).unwrap()))], &[])
}

/// On a GPU whose kernels write nothing if they take an absolute value.
fn on_the_faulty_gpu() {
    let start = || {
        let mut session = Session::new(Target::open(Choice::Auto, &Settings::default()).unwrap());
        session.write("a", &Tensor::new(&[2], vec![-3f32, 4.0]).unwrap()).unwrap();
        session
    };
    let step = |session: &mut Session, program| -> Result<_> {
        let routine = session.prepare(&Arc::default(), program)?;
        session.run(&routine, &[])?;
        Ok((session.target().id().to_owned(), session.read("a")?.values::<f32>()?.to_vec()))
    };
    let (sound, faulty) = (|| updating(|a| a.mul(2.0)), || updating(|a| a.abs()));
    assert_eq!(step(&mut start(), faulty()).unwrap(), ("cpu".into(), vec![3.0, 4.0]));

    let mut session = start();
    assert_eq!(step(&mut session, sound()).unwrap(), ("opencl:0".into(), vec![-6.0, 8.0]));
    assert_eq!(step(&mut session, faulty()).unwrap_err().kind(), ErrorKind::Device);
    assert_eq!(step(&mut session, sound()).unwrap(), ("opencl:0".into(), vec![-12.0, 16.0]));
}

/// The environment chooses the drivers, so the test runs again in a child.
#[test]
fn auto_moves_on_before_the_first_step_only() {
    if std::env::var_os("FAULT_IN").is_some() {
        return on_the_faulty_gpu();
    }
    if !Path::new(POCL).exists() || sextant_drivers::list(sextant_drivers::Api::OpenCl).is_err() {
        return sextant_testing::skip("PoCL");
    }
    let folder = tempfile::tempdir().unwrap();
    let (library, mut compiler) = (folder.path().join("faulty.so"), Command::new("cc"));
    compiler.args([LAYER, "-shared", "-fPIC", "-Wl,--no-as-needed", "-l:libOpenCL.so.1", "-ldl", "-o"]).arg(&library);
    assert!(compiler.status().unwrap().success());
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "moving::auto_moves_on_before_the_first_step_only"])
        .env("SEXTANT_OPENCL_LIBRARY", library)
        .env("SEXTANT_CUDA_LIBRARY", folder.path().join("absent.so"))
        .env("COMPILED", folder.path().join("compiled"))
        .envs([("OCL_ICD_VENDORS", POCL), ("AS_GPU", "1"), ("FAULT", "blank"), ("FAULT_IN", "fabs(t")])
        .output()
        .unwrap();
    let results = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && results.contains("1 passed"), "{results}");
}
