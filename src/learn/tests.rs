use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::sample::Sample;
use super::{Embedding, Examples, Loss, Span};
use crate::prelude::*;
use crate::simd::Level;

const ROWS: usize = 70;
/// A number with four knots, and a category with three.
const SPANS: [Span; 2] =
    [Span { first: 0, len: 4, ordered: 4 }, Span { first: 4, len: 3, ordered: 0 }];

#[test]
fn the_gradient_is_the_slope_of_the_loss() {
    let (mut rng, embedding) = (Pcg64Mcg::seed_from_u64(0), Embedding { spans: &SPANS, width: 32 });
    let mut draw = |count, most| Vec::from_iter((0..count).map(|_| most * rng.random::<f32>()));
    let (mut places, mut targets) = (draw(2 * ROWS, 3.0), draw(ROWS, 3.0));
    let (weights, table) = (draw(ROWS, 1.0), draw(embedding.size(), 1.0));
    places.iter_mut().skip(1).step_by(2).chain(&mut targets).for_each(|own| *own = own.floor());
    let groups = Vec::from_iter((0..ROWS).map(|row| (row / 2) as f32));
    let (places, targets, weights, groups) = (&places[..], &targets[..], &weights[..], &groups[..]);
    let rows = Vec::from_iter(0..ROWS as u32);
    for level in Level::available() {
        let job = Job::new(level, Some(1), None);
        for (loss, has_trends) in
            [(Loss::Log, false), (Loss::Squared, false), (Loss::Squared, true)]
        {
            let examples = Examples {
                embedding,
                axes: 20,
                has_trends,
                places,
                targets,
                weights,
                groups,
                loss,
            };
            let (mut sample, mut slopes) =
                (Sample::new(examples, ROWS).unwrap(), vec![0.0; table.len()]);
            sample.evaluate(&rows, 40, &table, &mut slopes, &job).unwrap();
            assert!(slopes.iter().any(|slope| slope.abs() > 5e-3));
            for (at, &slope) in slopes.iter().enumerate() {
                let [below, above] = [-0.01, 0.01].map(|step| {
                    let mut moved = table.clone();
                    moved[at] += step;
                    examples.loss(&rows, 40, &moved, &job).unwrap()
                });
                let measured = (above - below) / 0.02;
                assert!((measured - f64::from(slope)).abs() < 2e-4, "{at}: {measured} {slope}");
            }
        }
    }
}
