//! What a comparison found. These types are public.

/// Where the answers of a model part, if they do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Comparison {
    /// In the order that they are computed: one for each step of the device, or for each of the given tensors.
    pub tensors: Vec<ComparedTensor>,
    /// The given names that the model does not have, or does not compute for its outputs.
    pub ignored: Vec<String>,
    /// The step that made the first difference, with its inputs, if that was asked for and a device ran one.
    pub saved_step: Option<Vec<u8>>,
}

impl Comparison {
    /// The first tensor that is beyond the tolerance, and not through a near tie.
    pub fn first_difference(&self) -> Option<&ComparedTensor> {
        self.tensors.iter().find(|tensor| tensor.verdict.is_difference())
    }
}

/// One tensor, held against the other side's. Errors are shares of its largest expected magnitude, and infinite where
/// shapes differ or a value that is not finite has no match.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ComparedTensor {
    /// The model's name for it, or for the tensor that it leads to.
    pub name: String,
    /// Whether it is only a value on the way to the tensor of that name.
    pub partial: bool,
    /// Whether the device never stores it. Its value is then the reference's, from what the device did store.
    pub fused: bool,
    /// Its extents on the device.
    pub shape: Vec<usize>,
    /// The layers that made it from the tensors that were compared before it.
    pub layers: Vec<String>,
    /// The kernel at fault, else the one that computes it, if a single one does.
    pub kernel: Option<String>,
    /// What the errors amount to.
    pub verdict: Verdict,
    /// The largest difference between the two sides.
    pub error: f64,
    /// The most that either side departs from the reference, when the reference is given that side's own inputs.
    pub own_error: f64,
    /// The difference that the two sides' inputs alone would cause.
    pub inherited_error: f64,
    /// The largest error that is no difference.
    pub tolerance: f64,
    /// Where the two sides are furthest apart, if anywhere.
    pub worst: Option<WorstElement>,
    /// For people: how many elements differ, or that the shapes or the detections do.
    pub remark: Option<String>,
    /// The time of the device's steps that made it, if that was asked for.
    pub ms: Option<f64>,
}

/// What a tensor's errors amount to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It is within the tolerance.
    Agrees,
    /// It is not, but only because values within the tolerance fell on two sides of a threshold or changed rank, here
    /// or earlier. That is no difference.
    NearTie,
    /// Both sides compute it as the reference does, from inputs that already differ.
    Inherited,
    /// The device departs from the reference here.
    DeviceDeparts,
    /// The other device, or the given tensor, departs from the reference here.
    OtherDeparts,
}

impl Verdict {
    /// Whether it fails the comparison.
    pub fn is_difference(self) -> bool {
        !matches!(self, Self::Agrees | Self::NearTie)
    }
}

/// One element on both sides.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WorstElement {
    /// Along each axis.
    pub index: Vec<usize>,
    /// On the device.
    pub got: f32,
    /// On the other side.
    pub expected: f32,
}
