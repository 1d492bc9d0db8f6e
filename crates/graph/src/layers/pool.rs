//! Pooling over the height and width, or across channels.

use serde::{Deserialize, Serialize};

use super::axes::{along, positions, taps, total};
use crate::limits::MAX_WINDOW;
use crate::primitive::{Reduction, Window};
use crate::{Error, Lower, Lowering, Result, Value, limits, shape};

/// What a [`Pool`] makes of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pooling {
    /// The largest value. A second output, if there is one, gets its first position in the flattened plane.
    Max,
    /// The mean.
    Average {
        /// Whether padding adds to the divisor. What rounding up adds never does.
        count_padding: bool,
    },
    /// In training, one value, drawn with a chance in proportion to it. At inference, what that gives on average.
    Stochastic,
}

/// What a [`Pool`] does with a last window that overhangs the padded input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rounding {
    /// Drops it.
    Down,
    /// Keeps it if it starts before the input's end.
    Up,
    /// Keeps it wherever it starts. One that holds no input gives 0.
    UpKeepingEmpty,
}

/// Reduces windows of `[batch, channels, height, width]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    /// What a window becomes.
    pub pooling: Pooling,
    /// Along the height and the width. With none, one window covers the plane.
    pub windows: Option<[Window; 2]>,
    /// How the output's size is rounded.
    pub rounding: Rounding,
}

impl Pool {
    /// A square maximum with a stride of its own size and no padding, rounding down.
    pub fn max(kernel: usize) -> Self {
        let window = Window { kernel, stride: kernel, ..Window::POINT };
        Self { pooling: Pooling::Max, windows: Some([window; 2]), rounding: Rounding::Down }
    }

    /// As [`Self::max`], for a mean in which padding counts.
    pub fn average(kernel: usize) -> Self {
        Self { pooling: Pooling::Average { count_padding: true }, ..Self::max(kernel) }
    }

    /// The mean of each plane.
    pub fn global_average() -> Self {
        Self { windows: None, ..Self::average(1) }
    }

    /// With this stride along both axes.
    pub fn stride(mut self, stride: usize) -> Self {
        self.windows.iter_mut().flatten().for_each(|window| window.stride = stride);
        self
    }

    /// With this padding on every side.
    pub fn pad(mut self, pad: usize) -> Self {
        self.windows.iter_mut().flatten().for_each(|window| (window.pad_before, window.pad_after) = (pad, pad));
        self
    }

    /// With [`Rounding::Up`].
    pub fn round_up(self) -> Self {
        Self { rounding: Rounding::Up, ..self }
    }

    /// The pooled values of `x`.
    pub(super) fn apply<'g>(&self, x: Value<'g>) -> Result<Value<'g>> {
        let sweeps = self.sweeps(x)?;
        let reduce = |x: Value<'g>, reduction| match sweeps.iter().all(Sweep::covers_all) {
            true => x.reduce(reduction, &[2, 3]),
            false => x.pool(reduction, sweeps.map(|sweep| sweep.window)),
        };
        let y = match self.pooling {
            Pooling::Max => reduce(x, Reduction::Max)?,
            Pooling::Average { count_padding } => {
                let share = |axis: usize| sweeps[axis - 2].divisors(x, axis, count_padding);
                let divisors = share(2)?.mul(share(3)?)?;
                reduce(x, Reduction::Sum)?.mul(x.graph().full(&[], 1.0)?.div(divisors)?)?
            }
            Pooling::Stochastic => {
                let sum = reduce(x, Reduction::Sum)?;
                sum.greater(0.0)?.select(reduce(x.mul(x)?, Reduction::Sum)?.div(sum)?, 0.0)?
            }
        };
        with_empty_windows(y, sweeps, 0.0)
    }

    /// As [`Self::apply`], or what training does in its place.
    fn apply_in<'g>(&self, layer: &Lowering<'g>, x: Value<'g>) -> Result<Value<'g>> {
        if self.pooling != Pooling::Stochastic || !layer.is_training() {
            return self.apply(x);
        }
        let sweeps = self.sweeps(x)?;
        let rows = taps(x, 2, sweeps[0].window, 0.0)?.into_iter().map(|row| taps(row, 3, sweeps[1].window, 0.0));
        let values = rows.collect::<Result<Vec<_>>>()?.concat();
        // The values lie end to end, and the one that is drawn is the last to start at or before a random point.
        let point = total(&values)?.mul(layer.uniform(&values[0].shape())?)?;
        let (mut drawn, mut start) = (values[0], values[0]);
        for &value in &values[1..] {
            drawn = start.greater(point)?.select(0.0, value.greater(0.0)?)?.select(value, drawn)?;
            start = start.add(value)?;
        }
        with_empty_windows(drawn, sweeps, 0.0)
    }

    fn sweeps(&self, x: Value<'_>) -> Result<[Sweep; 2]> {
        let [_, _, height, width] = x.extents()?;
        if height == 0 || width == 0 {
            return Err(Error::shape(format!("there is nothing to pool in {}", shape::text(&x.shape()))));
        }
        Ok(match self.windows {
            Some([rows, columns]) => {
                [Sweep::new(rows, height, self.rounding)?, Sweep::new(columns, width, self.rounding)?]
            }
            None => [height, width].map(Sweep::whole),
        })
    }

    /// Where each maximum is: first the best column in each row of a window, then the best of those rows.
    fn mask<'g>(&self, x: Value<'g>) -> Result<Value<'g>> {
        let (graph, sweeps, [_, _, height, width]) = (x.graph(), self.sweeps(x)?, x.extents()?);
        let mut best = x;
        let mut place = positions(graph, 2, 4, height)?.mul(width as f32)?.add(positions(graph, 3, 4, width)?)?;
        for axis in [3, 2] {
            let window = sweeps[axis - 2].window;
            let (values, places) = (taps(best, axis, window, f32::NEG_INFINITY)?, taps(place, axis, window, -1.0)?);
            (best, place) = (graph.full(&[], f32::NEG_INFINITY)?, graph.full(&[], -1.0)?);
            for (value, its_place) in values.into_iter().zip(places) {
                let better = value.greater(best)?;
                (best, place) = (better.select(value, best)?, better.select(its_place, place)?);
            }
        }
        with_empty_windows(place, sweeps, -1.0)
    }
}

impl Lower for Pool {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let mut outputs = vec![self.apply_in(layer, x)?];
        if self.pooling == Pooling::Max && layer.output_count() == 2 {
            outputs.push(self.mask(x)?);
        }
        Ok(outputs)
    }
}

/// Reduces windows of neighbouring channels (axis 1), at each place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChannelPool {
    /// What a window becomes.
    pub pooling: Pooling,
    /// Along the channels.
    pub window: Window,
    /// How the number of output channels is rounded.
    pub rounding: Rounding,
}

impl Lower for ChannelPool {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let (mut extents, axis) = (x.shape(), x.axis(1)?);
        let planes = x.reshape(&[extents[0], 1, extents[axis], shape::len(&extents[2..])])?;
        let pool = Pool { pooling: self.pooling, windows: Some([self.window, Window::POINT]), rounding: self.rounding };
        let y = pool.apply_in(layer, planes)?;
        extents[axis] = y.shape()[2];
        Ok(vec![y.reshape(&extents)?])
    }
}

/// Spatial pyramid pooling: pools each plane into 1, 4, 16 and so on cells, and joins them for each sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PyramidPool {
    /// What a cell becomes.
    pub pooling: Pooling,
    /// How many grids there are. The result of a single one keeps its four axes.
    pub levels: usize,
}

impl Lower for PyramidPool {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let ([batch, _, height, width], levels) = (x.extents()?, self.levels);
        if levels == 0 || levels > MAX_WINDOW.ilog2() as usize {
            return Err(Error::invalid(format!("it cannot have {levels} levels")));
        }
        let level = |level: usize| {
            let cells = 1 << level;
            let windows = [height, width].map(|extent| {
                let kernel = extent.div_ceil(cells);
                let pad = (kernel * cells - extent).div_ceil(2);
                Window { kernel, stride: kernel, dilation: 1, pad_before: pad, pad_after: pad }
            });
            if windows.iter().any(|window| window.pad_before >= window.kernel) {
                return Err(Error::shape(format!("a plane of {height}x{width} is too small for {levels} levels")));
            }
            let y =
                Pool { pooling: self.pooling, windows: Some(windows), rounding: Rounding::Up }.apply_in(layer, x)?;
            if levels == 1 { Ok(y) } else { y.reshape(&[batch, shape::len(&y.shape()[1..])]) }
        };
        Ok(vec![layer.graph.concat(&(0..levels).map(level).collect::<Result<Vec<_>>>()?, 1)?])
    }
}

fn with_empty_windows(y: Value<'_>, [rows, columns]: [Sweep; 2], fill: f32) -> Result<Value<'_>> {
    y.pad(2, [0, rows.empty], fill)?.pad(3, [0, columns.empty], fill)
}

/// The windows along one axis of a known extent.
#[derive(Clone, Copy)]
struct Sweep {
    /// With the padding that rounding up adds.
    window: Window,
    input: usize,
    /// The padding at the end that was asked for.
    stated_pad_after: usize,
    /// The windows that hold some input.
    count: usize,
    /// The windows after those.
    empty: usize,
}

impl Sweep {
    fn whole(input: usize) -> Self {
        Self { window: Window { kernel: input, ..Window::POINT }, input, stated_pad_after: 0, count: 1, empty: 0 }
    }

    fn new(stated: Window, input: usize, rounding: Rounding) -> Result<Self> {
        stated.check()?;
        if stated.pad_before.max(stated.pad_after) >= stated.span() {
            return Err(Error::invalid("the padding must be smaller than the kernel"));
        }
        let padded = input + stated.pad_before + stated.pad_after;
        let all = match (padded + stated.stride - 1).checked_sub(stated.span()) {
            Some(room) if rounding != Rounding::Down => room / stated.stride + 1,
            _ => stated.output(input)?,
        };
        let count = all.min((input + stated.pad_before).div_ceil(stated.stride));
        let overhang = ((count - 1) * stated.stride + stated.span()).saturating_sub(padded);
        Ok(Self {
            window: Window { pad_after: stated.pad_after + overhang, ..stated },
            input,
            stated_pad_after: stated.pad_after,
            count,
            empty: if rounding == Rounding::UpKeepingEmpty { all - count } else { 0 },
        })
    }

    fn covers_all(&self) -> bool {
        self.count == 1 && self.window.dilation == 1 && self.window.kernel >= self.window.pad_before + self.input
    }

    /// How many taps of each window count towards a mean: one number where all agree.
    fn divisors<'g>(&self, x: Value<'g>, axis: usize, count_padding: bool) -> Result<Value<'g>> {
        let Window { kernel, stride, dilation, pad_before, .. } = self.window;
        let end = pad_before + self.input;
        let (start, end) = if count_padding { (0, end + self.stated_pad_after) } else { (pad_before, end) };
        let counted = |output: usize| {
            let taps_before = |edge: usize| edge.saturating_sub(output * stride).div_ceil(dilation).min(kernel);
            (taps_before(end) - taps_before(start)).max(1) as f32
        };
        // Windows are cut only at the ends, so if those are whole, all are.
        if self.count == 1 || [0, self.count - 1].iter().all(|&output| counted(output) == kernel as f32) {
            return x.graph().full(&[], counted(0));
        }
        x.graph().constant(&along(axis, 4, self.count), limits::collected((0..self.count).map(counted))?)
    }
}
