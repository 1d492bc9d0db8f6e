//! Least squares that takes in one feature at a time.

pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    // Separate sums can be computed side by side.
    let ((lefts, left_rest), (rights, right_rest)) = (left.as_chunks::<4>(), right.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in lefts.iter().zip(rights) {
        sums = [sums[0] + a[0] * b[0], sums[1] + a[1] * b[1], sums[2] + a[2] * b[2], sums[3] + a[3] * b[3]];
    }
    sums.iter().sum::<f64>() + left_rest.iter().zip(right_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// The normal equations, under Gauss-Jordan elimination.
#[derive(Clone)]
pub struct Regression {
    /// A row for each feature, and its products with the features.
    products: Vec<Vec<f64>>,
    /// The features' products with the target. For one that is taken, that has become its coefficient.
    moments: Vec<f64>,
    /// The sum of the squared errors.
    pub error: f64,
    pub taken: Vec<usize>,
}

impl Regression {
    /// Each feature has a value for each sample. `ridge` gives what is added to its sum of squares.
    pub fn new(features: &[Vec<f64>], ridge: impl Fn(usize) -> f64) -> Self {
        let mut products = vec![vec![0.0; features.len()]; features.len()];
        for (row, feature) in features.iter().enumerate() {
            for (column, other) in features[..=row].iter().enumerate() {
                let product = dot(feature, other) + if row == column { ridge(row) } else { 0.0 };
                (products[row][column], products[column][row]) = (product, product);
            }
        }
        Self { products, moments: Vec::new(), error: 0.0, taken: Vec::new() }
    }

    /// For this target, with none of the features taken.
    pub fn aimed_at(&self, features: &[Vec<f64>], target: &[f64]) -> Self {
        let moments = features.iter().map(|feature| dot(feature, target)).collect();
        Self { moments, error: dot(target, target), ..self.clone() }
    }

    /// How much taking a feature would lower the error.
    pub fn gain(&self, feature: usize) -> f64 {
        match self.products[feature][feature] {
            left if left > 1e-12 && !self.taken.contains(&feature) => self.moments[feature].powi(2) / left,
            _ => 0.0,
        }
    }

    /// One that has nothing to give is left out.
    pub fn take(&mut self, feature: usize) {
        let gain = self.gain(feature);
        if gain == 0.0 {
            return;
        }
        let pivot = self.products[feature][feature];
        let row: Vec<f64> = self.products[feature].iter().map(|product| product / pivot).collect();
        let coefficient = self.moments[feature] / pivot;
        for (other, moment) in self.products.iter_mut().zip(&mut self.moments) {
            let factor = other[feature];
            other.iter_mut().zip(&row).for_each(|(product, own)| *product -= factor * own);
            *moment -= factor * coefficient;
        }
        (self.products[feature], self.moments[feature]) = (row, coefficient);
        self.error = (self.error - gain).max(0.0);
        self.taken.push(feature);
    }

    pub fn coefficient(&self, feature: usize) -> f64 {
        if self.taken.contains(&feature) { self.moments[feature] } else { 0.0 }
    }
}
