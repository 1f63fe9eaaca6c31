//! A map from rows to points: each feature adds a vector that depends on its value alone.
//!
//! A feature has a run of knots, and each knot has a vector. A value is given as its place among
//! the knots. A category sits on a knot of its own. A number lies between two, and gets a blend.

use super::real::{Real, load, store};
use crate::prelude::*;

/// One feature's knots.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: usize,
    pub len: usize,
    /// This many of the first knots are in order, as a number's are. Others have no order.
    pub ordered: usize,
}

#[derive(Clone, Copy)]
pub struct Embedding<'a> {
    pub spans: &'a [Span],
    /// The length of a vector: a whole number of strips.
    pub width: usize,
}

impl Embedding<'_> {
    /// The size of a table of vectors. It ends in one to spare, which the last knot blends with.
    pub fn size(self) -> usize {
        (1 + self.spans.last().map_or(0, |span| span.first + span.len)) * self.width
    }

    /// Where the vector at or before a place starts, and how far the place is towards the next.
    #[inline(always)]
    fn locate(self, span: &Span, place: f32) -> (usize, f32) {
        let knot = (place as u32).min(span.len as u32 - 1);
        ((span.first + knot as usize) * self.width, place - knot as f32)
    }

    /// Fills `points` for rows of `places`.
    pub fn embed_all(
        self,
        places: &[f32],
        table: &[f32],
        points: &mut [f32],
        job: &Job,
    ) -> Result<()> {
        let (features, size) = (self.spans.len(), 1 + (1 << 15) / self.spans.len());
        let tasks = places.chunks(size * features).zip(points.chunks_mut(size * self.width));
        job.for_each(job.threads_for(2.0 * places.len() as f64), tasks, |(places, points)| {
            dispatch!(job.level, |simd| self.embed(simd, places, table, points));
            Ok(())
        })
    }

    #[inline(always)]
    pub fn embed<S: Isa>(self, simd: S, places: &[f32], table: &[f32], points: &mut [f32]) {
        for (places, point) in places.chunks(self.spans.len()).zip(points.chunks_mut(self.width)) {
            for start in (0..self.width).step_by(f32::STRIP) {
                let mut sums = [f32x16::splat(simd, 0.0); 2];
                for (&place, span) in places.iter().zip(self.spans) {
                    let (at, part) = self.locate(span, place);
                    let own = &table[at + start..];
                    let (low, high) = (load(simd, own), load(simd, &own[self.width..]));
                    sums[0] += (high[0] - low[0]).mul_add(part, low[0]);
                    sums[1] += (high[1] - low[1]).mul_add(part, low[1]);
                }
                store::<f32, S>(sums, &mut point[start..]);
            }
        }
    }

    /// The reverse: adds to `table` the gradient by the vectors, given that by the points.
    #[inline(always)]
    pub fn spread<S: Isa>(self, simd: S, places: &[f32], gradient: &[f32], table: &mut [f32]) {
        for (places, slopes) in places.chunks(self.spans.len()).zip(gradient.chunks(self.width)) {
            for start in (0..self.width).step_by(f32::STRIP) {
                let strip = load(simd, &slopes[start..]);
                for (&place, span) in places.iter().zip(self.spans) {
                    let (at, part) = self.locate(span, place);
                    for (at, share) in [(at + start, 1.0 - part), (at + start + self.width, part)] {
                        let old = load(simd, &table[at..]);
                        let sums =
                            [strip[0].mul_add(share, old[0]), strip[1].mul_add(share, old[1])];
                        store::<f32, S>(sums, &mut table[at..]);
                    }
                }
            }
        }
    }
}
