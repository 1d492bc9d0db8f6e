//! Copying between a strided tensor and a dense block.

use sextant_plan::{Run, View, runs};

use crate::vector::{CACHE_LINE, Vector};

/// A tensor's elements in the order that a step visits them.
pub struct Walk {
    /// At least two, outermost first.
    runs: Vec<Run>,
}

impl Walk {
    pub fn new(shape: &[usize], view: &View, axes: &[usize]) -> Self {
        let mut runs = runs(shape, &view.strides, axes);
        while runs.len() < 2 {
            runs.insert(0, Run { extent: 1, stride: 0 });
        }
        Self { runs }
    }

    /// After how many positions the elements repeat, or else how many there are.
    pub fn period(&self) -> usize {
        self.runs.iter().skip_while(|run| run.stride == 0).map(|run| run.extent).product()
    }

    #[inline(always)]
    fn offset(&self, mut position: usize) -> usize {
        let mut offset = 0;
        for run in self.runs.iter().rev() {
            if position < run.extent {
                return offset + position * run.stride;
            }
            offset += position % run.extent * run.stride;
            position /= run.extent;
        }
        offset
    }

    /// Where `len` elements from `start` on lie, if they are side by side.
    #[inline(always)]
    pub fn contiguous(&self, start: usize, len: usize) -> Option<usize> {
        let inner = self.runs[self.runs.len() - 1];
        if inner.stride == 1 && start + len <= inner.extent {
            return Some(start);
        }
        (inner.stride == 1 && start % inner.extent + len <= inner.extent).then(|| self.offset(start))
    }

    /// Copies `len` elements from `start` on: from the tensor to the block if `GATHER`, else the other way.
    ///
    /// # Safety
    /// The processor has the instruction set, `tensor` covers the view, the elements exist, and `block` holds `len`
    /// floats that are not part of the tensor.
    #[inline(always)]
    pub unsafe fn copy<V: Vector, const GATHER: bool>(
        &self,
        tensor: *mut f32,
        start: usize,
        len: usize,
        block: *mut f32,
    ) {
        let (middle, inner) = (self.runs[self.runs.len() - 2], self.runs[self.runs.len() - 1]);
        let mut done = 0;
        while done < len {
            // The next rectangle: part of one line, or as many whole lines as one stride reaches.
            let (line, column) = ((start + done) / inner.extent, (start + done) % inner.extent);
            let columns = (inner.extent - column).min(len - done);
            let lines = if columns < inner.extent {
                1
            } else {
                ((len - done) / columns).min(middle.extent - line % middle.extent)
            };
            // SAFETY: the rectangle lies within the elements that the caller named.
            unsafe {
                let (tensor, block) = (tensor.add(self.offset(start + done)), block.add(done));
                if columns < 8 {
                    for column in 0..columns {
                        let strided = (tensor.add(column * inner.stride), middle.stride);
                        copy_line::<GATHER>(strided, (block.add(column), columns), lines);
                    }
                } else if inner.stride == 1 && lines > 1 {
                    for line in 0..lines {
                        let (tensor, block) = (tensor.add(line * middle.stride), block.add(line * columns));
                        let (from, to) = if GATHER { (tensor, block) } else { (block, tensor) };
                        for at in (0..columns).step_by(V::LANES) {
                            if at.is_multiple_of(CACHE_LINE) {
                                V::prefetch(tensor.wrapping_add(2 * lines * middle.stride + at));
                            }
                            V::load_up_to(from.add(at), columns - at).store_up_to(to.add(at), columns - at);
                        }
                    }
                } else {
                    for line in 0..lines {
                        let strided = (tensor.add(line * middle.stride), inner.stride);
                        copy_line::<GATHER>(strided, (block.add(line * columns), 1), columns);
                    }
                }
            }
            done += lines * columns;
        }
    }
}

/// Each side is a pointer and a stride.
#[inline(always)]
unsafe fn copy_line<const GATHER: bool>(tensor: (*mut f32, usize), block: (*mut f32, usize), len: usize) {
    let ((from, from_stride), (to, to_stride)) = if GATHER { (tensor, block) } else { (block, tensor) };
    // SAFETY: passed on from the caller.
    unsafe {
        match (from_stride, to_stride) {
            (1, 1) => to.copy_from_nonoverlapping(from, len),
            (0, 1) => std::slice::from_raw_parts_mut(to, len).fill(*from),
            _ => {
                for index in 0..len {
                    *to.add(index * to_stride) = *from.add(index * from_stride);
                }
            }
        }
    }
}
