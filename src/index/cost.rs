//! The cost models that choose between indexes and between their settings.
//!
//! No clock is read at run time, so the same data gives the same index on any machine of one
//! instruction set. The constants are fitted to timings on x86-64 with AVX-512. To check them after
//! a kernel has changed, run `make bench FILTER=auto`, which times the choice beside both exact
//! indexes, and `make bench FILTER=approximate`. A wrong constant costs speed, never an answer.

use crate::metric::{Norm, Points};
use crate::scan::Codes;

pub const LEAF_ROWS: f64 = 32.0;
/// A tree takes as long over one copy of a query's nearest row as a scan takes over this many rows.
pub const COPY_COST: f64 = 16.0;

/// Rough times on one core, in nanoseconds for each query, with a share of the build.
pub struct ExactCosts {
    brute: f64,
    tree_fixed: f64,
    tree_leaf: f64,
}

impl ExactCosts {
    pub fn new(points: Points, norm: Norm, k: usize, has_dot_product: bool) -> Self {
        let is_screened = Codes::suit(points, points.matrix.rows(), k);
        let (rows, axes, k) = (points.matrix.rows() as f64, points.axes() as f64, k as f64);
        let queries = (500.0 + rows / 4.0).min(20_000.0);
        let (pair, term) = match norm {
            Norm::Euclidean => (0.0021 * (axes + 14.0), 1.0),
            Norm::Manhattan => (0.0025 * (axes + 14.0), 1.0),
            Norm::Chebyshev => (0.005 * (axes + 14.0), 1.0),
            Norm::Power(_) => (0.1 * (axes + 1.0), 6.0),
        };
        let pair = if has_dot_product { pair } else { 2.5 * pair };
        let levels = (rows / LEAF_ROWS).log2().max(1.0);
        // A small tree stays in cache and its queries share leaves; a large one waits for memory.
        let spill =
            (rows * axes / 450_000.0).cbrt().clamp(if axes <= 128.0 { 0.35 } else { 0.8 }, 2.3);
        let screened =
            600.0 + k * (85.0 + 0.25 * axes) + rows * (pair + (18.0 + 0.6 * axes) / queries);
        let plain = 150.0 + 30.0 * k + rows * (1.5 + 0.055 * axes * term);
        let building = rows * (levels * (2.4 + 0.03 * axes) + 1.5 * axes) / queries;
        let (tree_fixed, tree_leaf) =
            (60.0 + 18.0 * k + building, (14.0 + 2.4 * axes * term) * spill);
        Self { brute: if is_screened { screened } else { plain }, tree_fixed, tree_leaf }
    }

    pub fn favour_tree(&self, visits: f64) -> bool {
        self.tree_fixed + self.tree_leaf * visits < self.brute
    }
}

/// Some queries for `k` neighbours, among the `share` of an index's rows that are selected.
#[derive(Clone, Copy)]
pub struct FilteredWork {
    pub share: f64,
    /// Those that have come so far, and the number of calls that they came in.
    pub queries: f64,
    pub calls: f64,
    pub k: usize,
}

impl FilteredWork {
    /// Above this share, skipping rows wastes too little to be worth the memory for a copy.
    pub const MOST_COPIED: f64 = 0.8;

    /// Counted in scans of all the rows for one query of a batch. A call waits for memory.
    fn wasted_scans(self) -> f64 {
        (self.queries + 15.0 * self.calls) * (1.0 - self.share)
    }

    /// Few rows are quicker to read whole than all are as codes, even for one query.
    pub fn favours_copied_codes(self) -> bool {
        self.share < 0.12 || self.wasted_scans() > 40.0 + 100.0 * self.share
    }

    /// Probing reads so few codes that copying a row's costs as much as probing it 3,000 times.
    pub fn favours_copied_buckets(self) -> bool {
        self.wasted_scans() > 3000.0 * self.share
    }

    pub fn favours_new_postings(self) -> bool {
        self.wasted_scans() > 2000.0 * self.share
    }

    /// A tree's search visits more leaves as fewer of their rows are selected.
    pub fn favours_new_tree(self, rows: usize) -> bool {
        let (rows, usual) = (rows as f64, 100.0 + 20.0 * self.k as f64);
        let wasted = (0.5 * usual * (self.share.recip() - 1.0)).min(rows);
        self.queries * wasted > 3000.0 + 60.0 * self.share * rows
    }
}

/// The costs of one query in a large batch that probes buckets, counted in rows of an exact scan.
pub struct ProbingCosts {
    rows: f64,
    fixed: f64,
    for_each_probe: f64,
}

impl ProbingCosts {
    /// Probing is used if it costs less than this share of an exact scan.
    pub const WORTHWHILE: f64 = 0.7;

    /// Where each row is stored in `copies` of the `buckets`.
    pub fn new(points: Points, copies: usize, buckets: usize) -> Self {
        let (rows, for_each_row) = (points.matrix.rows(), 120.0 / (points.axes() + 14) as f64);
        // Each copy is read from memory once for a block of queries, however few use it.
        let reading = 0.012 * (copies * rows) as f64;
        let choosing = buckets as f64 * (1.0 + 5.0 * for_each_row);
        let fixed = reading + choosing + 4000.0 * for_each_row;
        Self { rows: rows as f64, fixed, for_each_probe: 64.0 + 50.0 * for_each_row }
    }

    /// The most probes that could be worthwhile, even if their buckets were empty.
    pub fn most_probes(&self) -> usize {
        ((Self::WORTHWHILE * self.rows - self.fixed) / self.for_each_probe) as usize
    }

    pub fn share_of_scan(&self, probes: usize, rows_scanned: f64) -> f64 {
        (self.fixed + probes as f64 * self.for_each_probe + 1.15 * rows_scanned) / self.rows
    }
}
