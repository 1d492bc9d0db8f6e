//! The sizes of a sliding window.

use sextant_graph::primitive::Window;

use super::Formula;

/// A size of a window: one number for every axis, or `[height, width]`. It cannot be implemented elsewhere.
pub trait PerAxis: sealed::PerAxis {}

impl PerAxis for usize {}

impl PerAxis for [usize; 2] {}

mod sealed {
    pub trait PerAxis {
        fn sizes(&self) -> &[usize];
    }

    impl PerAxis for usize {
        fn sizes(&self) -> &[usize] {
            std::slice::from_ref(self)
        }
    }

    impl PerAxis for [usize; 2] {
        fn sizes(&self) -> &[usize] {
            self
        }
    }
}

/// Sets one size of each window.
pub(super) fn set_each(windows: &mut [Window], sizes: &impl PerAxis, set: fn(&mut Window, usize)) {
    windows.iter_mut().zip(sizes.sizes().iter().cycle()).for_each(|(window, &size)| set(window, size));
}

/// As [`set_each`], where one window stands for all axes until they differ.
pub(super) fn set(windows: &mut Vec<Window>, sizes: impl PerAxis, set: fn(&mut Window, usize)) {
    windows.resize(windows.len().max(sizes.sizes().len()), windows[0]);
    set_each(windows, &sizes, set);
}

pub(super) fn kernel(window: &mut Window, size: usize) {
    window.kernel = size;
}

pub(super) fn stride(window: &mut Window, size: usize) {
    window.stride = size;
}

pub(super) fn pad(window: &mut Window, size: usize) {
    (window.pad_before, window.pad_after) = (size, size);
}

/// The layer that turns lengths into the numbers of windows in them, once they are rounded up.
pub(super) fn lengths(window: Window, keeps_overhang: bool) -> Formula {
    let [kernel, stride, dilation, pad] =
        [window.kernel, window.stride.max(1), window.dilation, window.pad_before].map(|size| size as f32);
    let room = 2.0 * pad - (kernel - 1.0) * dilation;
    let shift = if keeps_overhang { pad.min(room + stride - 1.0) } else { room };
    Formula::new(|_, [lengths]| {
        let count = (lengths + shift) / stride;
        // Where a device's quotient is not exact, it must err downward, or a whole number would be rounded up.
        let count = if window.stride.is_power_of_two() { count } else { count * (1.0 - 5e-7) - 2e-4 };
        count.maximum(0.0)
    })
}
