//! The core's hot paths, without Python: `cargo bench`.

use _knnrs::collect::{Goal, Request};
use _knnrs::data::Matrix;
use _knnrs::index::kd::{self, TreeOptions};
use _knnrs::index::{Flat, Index, Queries};
use _knnrs::metric::{Metric, Norm};
use _knnrs::parallel::Job;
use _knnrs::search::Search;
use _knnrs::simd::Level;
use criterion::{Criterion, criterion_group, criterion_main};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

const K: usize = 10;

fn uniform(seed: u64, count: usize) -> Vec<f32> {
    Pcg64Mcg::seed_from_u64(seed).random_iter().take(count).collect()
}

fn search(criterion: &mut Criterion, name: &str, index: &dyn Index, count: usize, job: &Job) {
    let width = index.info().width;
    let (queries, mut distances, mut rows) =
        (uniform(1, count * width), vec![0.0; count * K], vec![0; count * K]);
    let queries = Queries::Dense(Matrix::new(&queries, width));
    let search = Search::new(index, Request { queries, ..Goal::Nearest(K).into() }).unwrap();
    criterion.bench_function(
        &format!("{name}, {count} queries, {}", job.level.name()),
        |bencher| {
            bencher.iter(|| search.nearest(&mut distances, &mut rows, job).unwrap());
        },
    );
}

fn brute_force(criterion: &mut Criterion) {
    let (job, values) = (Job::new(Level::chosen().unwrap(), None, None), uniform(0, 50_000 * 128));
    for norm in [Norm::Euclidean, Norm::Manhattan, Norm::Chebyshev, Norm::Power(3.0)] {
        let metric = Metric::plain(norm, 128);
        let rows = metric.domain.copy(Matrix::new(&values, 128), &job).unwrap();
        let index = Flat::new(rows, metric);
        for count in [1, 240] {
            search(criterion, &format!("brute 50000x128 {norm:?}"), &index, count, &job);
        }
    }
}

fn kd_tree(criterion: &mut Criterion) {
    let job = Job::new(Level::chosen().unwrap(), None, None);
    for width in [3, 8] {
        let (name, values) = (format!("kd 200000x{width}"), uniform(0, 200_000 * width));
        let (matrix, metric) = (Matrix::new(&values, width), Metric::plain(Norm::Euclidean, width));
        let build = || kd::build(matrix, metric.clone(), TreeOptions::default(), &job).unwrap();
        criterion.bench_function(&format!("{name}, build"), |bencher| bencher.iter(build));
        for count in [1, 1000, 20_000] {
            search(criterion, &name, &*build(), count, &job);
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20);
    targets = brute_force, kd_tree
}
criterion_main!(benches);
