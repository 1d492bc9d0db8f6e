//! From the detector's probability for each pixel to a slanted rectangle around each run of text.

/// A pixel above this is text, and a patch of them is kept if its mean is above the second.
const PIXEL_THRESHOLD: f32 = 0.3;
const PATCH_THRESHOLD: f32 = 0.5;
const FEWEST_PIXELS: usize = 12;

/// The detector marks the core of a line. It is grown on each side by this many times its area over its perimeter.
/// That is more than PaddleOCR takes, because the recogniser drops spaces from text that fills its height.
const GROWTH: f32 = 2.4;

/// A patch that is not this many times as long as it is high does not show its own slant.
const ELONGATED: f32 = 3.0;

/// A rectangle in a picture whose y axis points down.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub centre: [f32; 2],
    /// Of the direction of writing, in radians, clockwise from the x axis.
    pub angle: f32,
    pub length: f32,
    pub height: f32,
}

/// A point's place along and across writing at this angle.
pub fn levelled([x, y]: [f32; 2], angle: f32) -> [f32; 2] {
    let (sine, cosine) = angle.sin_cos();
    [x * cosine + y * sine, y * cosine - x * sine]
}

impl Region {
    /// The point at these shares of its length and its height, from the top left of its text.
    pub fn point(&self, along: f32, down: f32) -> [f32; 2] {
        let [x, y] = levelled([(along - 0.5) * self.length, (down - 0.5) * self.height], -self.angle);
        [self.centre[0] + x, self.centre[1] + y]
    }

    /// The smallest at this angle that holds the pixels with these centres.
    fn around(points: &[[f32; 2]], angle: f32) -> Self {
        let [[left, right], [top, bottom]] = [0, 1].map(|axis| {
            let places = points.iter().map(|&point| levelled(point, angle)[axis]);
            places.fold([f32::MAX, f32::MIN], |[least, most], place| [least.min(place), most.max(place)])
        });
        let centre = levelled([(left + right) / 2.0, (top + bottom) / 2.0], -angle);
        Self { centre, angle, length: right - left + 1.0, height: bottom - top + 1.0 }
    }

    fn is_elongated(&self) -> bool {
        self.length >= ELONGATED * self.height
    }

    fn grown(self) -> Self {
        let margins = GROWTH * self.length * self.height / (self.length + self.height);
        Self { length: self.length + margins, height: self.height + margins, ..self }
    }
}

/// The angle of most of the writing: the median over its length.
pub fn slant<'a>(regions: impl Iterator<Item = &'a Region>) -> f32 {
    let mut long: Vec<&Region> = regions.filter(|region| region.is_elongated()).collect();
    long.sort_by(|a, b| a.angle.total_cmp(&b.angle));
    let mut left = long.iter().map(|region| region.length).sum::<f32>() / 2.0;
    let is_past_half = |region: &&Region| {
        left -= region.length;
        left <= 0.0
    };
    long.into_iter().find(is_past_half).map_or(0.0, |region| region.angle)
}

/// The regions of a map with rows of this width. One of its pixels is `scale` wide and high in the result.
pub fn find(map: &[f32], width: usize, scale: [f32; 2]) -> Vec<Region> {
    let centre = |&at: &usize| [((at % width) as f32 + 0.5) * scale[0], ((at / width) as f32 + 0.5) * scale[1]];
    let is_text = |patch: &&Vec<usize>| {
        let sum: f32 = patch.iter().map(|&at| map[at]).sum();
        patch.len() >= FEWEST_PIXELS && sum > PATCH_THRESHOLD * patch.len() as f32
    };
    let patches: Vec<Vec<[f32; 2]>> =
        patches(map, width).iter().filter(is_text).map(|patch| patch.iter().map(centre).collect()).collect();
    let own: Vec<Region> = patches.iter().map(|points| Region::around(points, main_axis(points))).collect();
    let usual = slant(own.iter());
    let settled =
        |(own, points): (&Region, &Vec<_>)| if own.is_elongated() { *own } else { Region::around(points, usual) };
    own.iter().zip(&patches).map(settled).map(Region::grown).collect()
}

/// The positions in each connected patch of text.
fn patches(map: &[f32], width: usize) -> Vec<Vec<usize>> {
    let mut is_left: Vec<bool> = map.iter().map(|&probability| probability > PIXEL_THRESHOLD).collect();
    let mut take = |at: &usize| is_left.get_mut(*at).is_some_and(std::mem::take);
    let mut all = Vec::new();
    for start in 0..map.len() {
        let (mut patch, mut next) = (Vec::from_iter(Some(start).filter(&mut take)), 0);
        while let Some(&at) = patch.get(next) {
            let beside = [(at % width > 0).then(|| at - 1), (at % width + 1 < width).then_some(at + 1)];
            patch.extend(
                beside.into_iter().chain([at.checked_sub(width), Some(at + width)]).flatten().filter(&mut take),
            );
            next += 1;
        }
        all.extend((!patch.is_empty()).then_some(patch));
    }
    all
}

/// The angle along which the points spread most, within a quarter turn of level.
fn main_axis(points: &[[f32; 2]]) -> f32 {
    let mean = |term: &dyn Fn([f64; 2]) -> f64| {
        points.iter().map(|point| term(point.map(f64::from))).sum::<f64>() / points.len() as f64
    };
    let (x0, y0) = (mean(&|[x, _]| x), mean(&|[_, y]| y));
    let (covariance, excess) =
        (mean(&|[x, y]| (x - x0) * (y - y0)), mean(&|[x, y]| (x - x0).powi(2) - (y - y0).powi(2)));
    ((2.0 * covariance).atan2(excess) / 2.0) as f32
}

#[test]
fn a_slanted_bar_gives_its_angle_to_the_square_beside_it() {
    let inside = |at: usize, [x, y]: [f32; 2], length: f32| {
        let [along, down] = levelled([(at % 200) as f32 + 0.5 - x, (at / 200) as f32 + 0.5 - y], 0.3);
        along.abs() < length / 2.0 && down.abs() < 5.0
    };
    let marked = |at| f32::from(inside(at, [100.0, 40.0], 150.0) || inside(at, [30.0, 80.0], 10.0));
    let found = find(&Vec::from_iter((0..200 * 100).map(marked)), 200, [2.0, 2.0]);
    assert_eq!(found.len(), 2);
    for (region, [x, y]) in found.iter().zip([[200.0, 80.0], [60.0, 160.0]]) {
        assert!((region.angle - 0.3).abs() < 0.01, "{region:?}");
        assert!((region.centre[0] - x).hypot(region.centre[1] - y) < 1.0, "{region:?}");
    }
}
