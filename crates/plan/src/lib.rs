//! Internal to Sextant: scheduling, plans and the device interface.
//!
//! [`schedule`] turns a program into a [`Plan`]: fused [`Step`]s over strided [`View`]s of one arena. A [`Device`]
//! builds a kernel for each step. This crate knows no particular device.

mod class;
mod cores;
mod device;
mod expression;
mod lent;
mod packing;
mod plan;
mod precision;
mod schedule;
mod step;
mod validation;
mod view;

pub use class::ceiling;
pub use cores::{Conv, Core, Filter, FilterGradient, Gradient, Indexing, LiveFilter, Nchw, Pool, PoolGradient, Source};
pub use device::{Address, Call, Description, Device, Handle, Kernel, Layout};
pub use expression::{Expression, Term};
pub use lent::{Lent, Stream};
pub use packing::{Packing, Panels, TermOrder};
pub use plan::{HostStep, Plan, Slot, Store, Task};
pub use precision::Precision;
pub use schedule::schedule;
pub use step::Step;
pub use view::{ALIGNMENT, Positions, Run, SlotId, View, positions, runs};
