//! Internal to Sextant: chooses devices and kernels, and runs models.
