//! Measuring recall against effort, for any approximate index.
//!
//! For each true neighbour of some test queries, an index notes the effort, such as a number of
//! probes, at which it is first reached. That one pass gives the recall at every effort and every
//! `k`.

mod test_queries;

pub use test_queries::{BLOCK, TestQuery, draw};

/// Recall is measured up to the index's `k`, kept between these, and one more for adaptive kernels.
const MEASURED_K: (usize, usize) = (100, 2000);
/// The recall on new queries may be this far below the target.
pub const TOLERANCE: f64 = 0.01;
/// The sample's recall must be this many standard errors above the target, and then this many
/// above the target less the tolerance.
const STANDARD_ERRORS: (f64, f64) = (1.8, 3.3);
/// A row's copies pull the buckets' centroids towards it. On embeddings and images with 2 to 100
/// copies of each row, a new query's odds of a miss were up to this share higher than a row's.
const COPY_BIAS: f64 = 0.15;

/// The largest `k` at which recall is measured, for an index of so many rows that is tuned for `k`.
pub fn most_k(k: usize, rows: usize) -> usize {
    (k.clamp(MEASURED_K.0, MEASURED_K.1) + 1).min(rows - 1)
}

pub struct RecallCurve<'a> {
    pub queries: &'a [TestQuery],
    /// For each query and each of its neighbours, the effort that reaches it.
    pub needed: Vec<Vec<u32>>,
}

/// The weighted mean of some `(weight, value)` pairs, and its standard error.
fn mean_and_error(pairs: &[(f64, f64)]) -> Option<(f64, f64)> {
    let total: f64 = pairs.iter().map(|pair| pair.0).sum();
    let mean = pairs.iter().map(|(weight, value)| weight * value).sum::<f64>() / total;
    let squares: f64 = pairs.iter().map(|(weight, value)| (weight * (value - mean)).powi(2)).sum();
    (total > 0.0).then(|| (mean, squares.sqrt() / total))
}

impl RecallCurve<'_> {
    /// The mean recall and its standard error: for queries that have copies among the rows as the
    /// rows do, and for queries that have none.
    fn recalls(&self, k: usize, effort: usize) -> impl Iterator<Item = (f64, f64)> {
        let recall = |needed: &[u32]| {
            let wanted = &needed[..k.min(needed.len())];
            let found = wanted.iter().filter(|&&needed| needed as usize <= effort).count();
            found as f64 / wanted.len() as f64
        };
        let with_copies = Vec::from_iter(self.needed.iter().map(|needed| (1.0, recall(needed))));
        let each = self.queries.iter().zip(&self.needed);
        let without = Vec::from_iter(each.map(|(q, all)| (q.weight, recall(&all[q.copies..]))));
        let has_copies = self.queries.iter().map(|q| (q.weight, f64::from(q.copies > 0)));
        let bias = mean_and_error(&Vec::from_iter(has_copies)).map_or(0.0, |m| COPY_BIAS * m.0);
        let unbiased = |(mean, error): (f64, f64)| (mean - bias * mean * (1.0 - mean), error);
        mean_and_error(&with_copies).into_iter().chain(mean_and_error(&without).map(unbiased))
    }

    pub fn recall(&self, k: usize, effort: usize) -> f64 {
        self.recalls(k, effort).map(|(recall, _)| recall).fold(1.0, f64::min)
    }

    /// Whether the recall is below `least`, by more than a standard error.
    pub fn falls_short(&self, k: usize, effort: usize, least: f64) -> bool {
        self.recalls(k, effort).any(|(recall, error)| recall + error < least)
    }

    /// The least effort, up to `most`, that reaches the `target` with confidence.
    pub fn effort_for(&self, k: usize, target: f64, most: usize) -> Option<usize> {
        let is_enough = |(recall, error): (f64, f64)| {
            recall - STANDARD_ERRORS.0 * error >= target
                && recall - STANDARD_ERRORS.1 * error >= target - TOLERANCE
        };
        let (mut low, mut high) = (0, most + 1);
        while high - low > 1 {
            let middle = (low + high) / 2;
            let is_kept = self.recalls(k, middle).all(is_enough);
            (low, high) = if is_kept { (low, middle) } else { (middle, high) };
        }
        (high <= most).then_some(high)
    }
}
