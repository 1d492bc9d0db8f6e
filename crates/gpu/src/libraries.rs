//! Convolutions by cuDNN and matrix products by cuBLASLt. The library sums, and a launch of ours does the rest.

use sextant_drivers::{Convolution, Driver, Vendor};
use sextant_graph::primitive::Window;
use sextant_graph::shape;
use sextant_plan::{Core, Step, View};

use crate::Prepared;
use crate::shapes::geometry;
use crate::source::Recipe;

const VENDORS: [(Vendor, &str); 2] = [(Vendor::CublasLt, "cublaslt/matmul"), (Vendor::Cudnn, "cudnn/implicit-gemm")];
/// The floats that a workspace is aligned to.
const ALIGNMENT: usize = 64;

/// A step, as a library takes it.
pub struct Delegation {
    pub vendor: Vendor,
    pub convolution: Convolution,
    /// Where the workspace starts in the scratch memory, after the sums.
    pub workspace_at: usize,
    title: String,
}

impl Delegation {
    /// The variants that can do the step.
    pub fn names(step: &Step, driver: &dyn Driver) -> Vec<String> {
        VENDORS
            .iter()
            .filter(|(_, name)| Self::named(step, name, driver).is_some())
            .map(|(_, name)| (*name).to_owned())
            .collect()
    }

    /// It opens a library only for a name of that library's.
    pub fn named(step: &Step, name: &str, driver: &dyn Driver) -> Option<Self> {
        let (&(vendor, _), Core::Conv(conv)) = (VENDORS.iter().find(|(_, own)| *own == name)?, &step.core) else {
            return None;
        };
        let (view, input, windows) = (&conv.source.view, conv.source.shape.array(), conv.source.windows);
        let (filter, output) = (conv.filter.fixed()?.shape().try_into().ok()?, step.shape[..].try_into().ok()?);
        let is_dense = *view == View { offset: view.offset, ..View::row_major(view.slot, &input) }
            && view.offset.is_multiple_of(4);
        let is_product = input[0] == 1 && conv.groups == 1 && windows == [Window::POINT; 2];
        let suits = !step.is_flexible
            && is_dense
            && windows.iter().all(|window| window.pad_before == window.pad_after)
            && (vendor == Vendor::Cudnn || is_product);
        let (title, workspace_at) =
            (suits.then(|| driver.vendor(vendor))??, shape::len(&step.shape).next_multiple_of(ALIGNMENT));
        Some(Self { vendor, convolution: Convolution { input, filter, output, windows }, workspace_at, title })
    }

    /// Our launch. Its text names the library, so that a verdict is of both.
    pub fn prepare(&self, step: &Step, driver: &dyn Driver) -> Prepared {
        let recipe =
            Recipe::windowed(include_str!("kernels/finish.cl"), geometry(shape::len(&step.shape), 256, 0), &[]);
        let header = format!("// After {}.", self.title.escape_default());
        Recipe { header, scratch: self.workspace_at, ..recipe }.prepare(step, driver.properties().dialect)
    }
}
