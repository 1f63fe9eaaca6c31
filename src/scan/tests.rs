//! The screens' one duty: never to rule out a row that is within the limit.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;
use crate::codec::{
    panels,
    tile::{Hits, PANEL_ROWS, Tile, sweep},
};
use crate::collect::Goal;
use crate::data::Matrix;
use crate::metric::{AnyMetric, Metric, Params, Role};

const QUERIES: usize = 7;

/// Rows with some mix of ties, heavy tails, offsets, uneven scales and far clusters.
fn hard_rows(seed: u64, rows: usize, width: usize) -> Vec<f64> {
    let rng = &mut Pcg64Mcg::seed_from_u64(seed);
    let [ties, tails, offsets, scales, clusters] = rng.random::<[u8; 5]>().map(|byte| byte < 85);
    let mut size = |on: bool| if on { 10f64.powi(rng.random_range(-9..10)) } else { 1.0 };
    let columns: Vec<_> =
        (0..width).map(|_| (size(scales), size(offsets), size(clusters))).collect();
    let value = |index: usize| {
        let (scale, offset, gap) = columns[index % width];
        let value = rng.random_range(-1.0..1.0f64);
        let value =
            if tails { (0.9999 * std::f64::consts::FRAC_PI_2 * value).tan() } else { value };
        let value = if ties { (2.0 * value).round() } else { value };
        scale * value + offset + if clusters { gap * (index / width % 3) as f64 } else { 0.0 }
    };
    (0..rows * width).map(value).collect()
}

/// A name, and the number that goes with it.
type Choice = (&'static str, f64);

fn any_metric() -> impl Strategy<Value = Choice> {
    let norms = [1.0, 2.0, f64::INFINITY, 0.3, 1.5, 3.0, 50.0].map(|p| ("minkowski", p));
    let weighted = [1.0, 2.0, f64::INFINITY, 3.0].map(|p| ("weighted", p));
    let others = "sqeuclidean mahalanobis cosine correlation inner_product kl jensenshannon hamming \
                  jaccard matching yule";
    let others = others.split(' ').map(|name| (name, 1e-6));
    proptest::sample::select(norms.into_iter().chain(weighted).chain(others).collect::<Vec<_>>())
}

/// The metric, and hard rows that suit it. It is fitted to all but the first `queries` of them.
fn case(
    (name, number): Choice,
    seed: u64,
    queries: usize,
    rows: usize,
    width: usize,
) -> (Metric, Vec<f64>) {
    let mut values = hard_rows(seed, queries + rows, width);
    let (name, key, table) = match name {
        "weighted" => {
            ("minkowski", "w", hard_rows(!seed, 1, width).iter().map(|w| w.abs()).collect())
        }
        "mahalanobis" => (name, "factors", hard_rows(!seed, width.div_ceil(2), width)),
        _ => (name, "", Vec::new()),
    };
    let params = Params { width, values: &[("p", &[number]), (key, &table)] };
    let metric = AnyMetric::named(name, &params).unwrap().dense().unwrap().clone();
    if !metric.domain.has_negatives || matches!(metric.bound, Bound::Bits(_)) {
        values.iter_mut().for_each(|value| *value = value.max(0.0));
    }
    let job = Job::new(Level::chosen().unwrap(), Some(1), None);
    (metric.fitted(Matrix::new(&values[queries * width..], width), &job).unwrap(), values)
}

fn true_distances(queries: &[f64], points: Points, job: &Job) -> Vec<f64> {
    let queries = Matrix::new(queries, points.matrix.width());
    let mut table = vec![0.0; queries.rows() * points.matrix.rows()];
    pairwise_distances(queries, points, &mut table, job).unwrap();
    table
}

/// With the limit at a row's own distance, the tile must let that row through.
fn assert_no_row_is_dropped<T: Tile>(tile: T, points: Points, query: &[f64], job: &Job) {
    let (rows, axes) = (points.matrix.rows(), points.axes());
    let scaler = Normalization::fit(points, job).unwrap();
    let table = Table { points, order: &ScanOrder::in_order(rows) };
    let panels = Panels::new(tile, table, &scaler, job).unwrap();
    let stripe = panels.stripe(0..rows);
    let point = Points { matrix: Matrix::new(query, query.len()), ..points }
        .gather(job.level, 0..1, Role::Query)
        .unwrap();
    let (mut coordinates, mut words) = (scaler.coordinates(), vec![0; panels::words::<T>(axes)]);
    let mut hits = [Hits { panels: vec![Default::default(); stripe.notes.len()], len: 0 }];
    let distances = true_distances(query, points, job);
    dispatch!(job.level, |simd| {
        scaler.place(simd, &point, &mut coordinates);
        let mut probe = tile.encode::<_, true>(simd, &coordinates, &mut words);
        for (row, &distance) in distances.iter().enumerate() {
            let limit = tile.measure(scaler.length(points.metric.pruning_radius(&point, distance)));

            tile.aim(&mut probe, limit);
            sweep(simd, tile, stripe, [(&words[..panels::depth::<T>(axes)], probe)], &mut hits);
            let (panel, lane) = (row / PANEL_ROWS, row % PANEL_ROWS);
            let hit = hits[0].panels[..hits[0].len].iter().find(|hit| hit.panel as usize == panel);
            let sums = hit.expect("the tile dropped the row's panel").values.simd_into(simd);
            assert!(tile.score(sums, &stripe.notes[panel], &probe)[lane] <= probe.cut);
            assert!(tile.estimate(sums, &stripe.notes[panel], &probe)[0][lane] <= limit);
        }
    });
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_tile_drops_a_row_at_the_limit(seed: u64, width in 1..150usize, metric in any_metric()) {
        let (metric, values) = case(metric, seed, 1, 70, width);
        let points = Points { matrix: Matrix::new(&values[width..], width), metric: &metric };
        for level in Level::available() {
            let job = Job::new(level, Some(1), None);
            for query in values.chunks(width).take(2) {
                if let Bound::Bits(sets) = metric.bound {
                    assert_no_row_is_dropped(bits::Common(sets), points, query, &job);
                }
                with_byte_tile!(metric.bound, |tile| assert_no_row_is_dropped(tile, points, query, &job));
                with_float_tile!(metric.bound, |tile| assert_no_row_is_dropped(tile, points, query, &job));
            }
        }
    }

    #[test]
    fn a_screened_scan_finds_the_true_neighbours(
        seed: u64, width in 1..40usize, rows in 100..1500usize, k in 1..40usize, metric in any_metric(),
    ) {
        let (metric, values) = case(metric, seed, QUERIES, rows, width);
        let (queries, values) = values.split_at(QUERIES * width);
        let points = Points { matrix: Matrix::new(values, width), metric: &metric };
        for level in Level::available() {
            let job = Job::new(level, Some(1), None);
            let order = ScanOrder::in_order(points.matrix.rows()).prepared(points.matrix, seed % 2 == 0, true, &job)?;
            let table = Table { points, order: &order };
            let prepared = Points { matrix: Matrix::new(queries, width), ..points }.gather(level, 0..QUERIES, Role::Query)?;
            let mut collectors = vec![Collector::new(Goal::Nearest(k).into()); QUERIES];
            scan(table, Some(&Codes::new(table, seed % 3 == 0, &job)?), 0..order.len(), &prepared, &mut collectors, &job)?;
            for (collector, distances) in collectors.iter_mut().zip(true_distances(queries, points, &job).chunks(rows)) {
                dispatch!(level, |simd| collector.conclude(simd, &mut Default::default()))?;
                let mut expected: Vec<u32> = (0..rows as u32).collect();
                expected.sort_by(|&a, &b| distances[a as usize].total_cmp(&distances[b as usize]));
                prop_assert_eq!(collector.neighbors().rows, &expected[..k]);
            }
        }
    }
}
