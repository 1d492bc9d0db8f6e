//! Every kernel and the scheduler, on every device that is here, against the reference.

mod answers;
mod cases;
mod checks;
mod compilers;
mod devices;
mod flexible;
mod fusion;
mod halves;
mod libraries;
mod precisions;
mod random_graphs;
mod states;
mod variants;
