//! Distances that divide the gaps by the size of the values. No index can prune under them.

use super::formula::*;
use super::*;
use crate::prelude::*;

pub const ENTRIES: &[Entry] = &[
    Entry::new(&["canberra"], |params| Metric::new(Canberra, traits(params)).into()),
    Entry::new(&["braycurtis"], |params| Metric::new(BrayCurtis, traits(params)).into())
        .unscaled(Growth::Linear),
];

fn traits(params: &Params) -> Traits {
    Traits { column_cost: 0.1, ..Traits::new(params.width, Form::Row, Bound::None) }
}

#[derive(Clone, Copy)]
pub struct Canberra;

impl Formula for Canberra {
    #[inline(always)]
    fn term<S: Simd>(self, query: f64x8<S>, row: f64x8<S>) -> f64x8<S> {
        let sizes = Sizes.term(query, row);
        sizes.simd_eq(0.0).select(sizes, Manhattan.term(query, row) / sizes)
    }
}

impl Distance for Canberra {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        Self
    }
}

#[derive(Clone)]
pub struct BrayCurtis;

impl Distance for BrayCurtis {
    #[inline(always)]
    fn formula(&self) -> impl Formula {
        Ratio { top: Manhattan, bottom: Sizes, factor: 1.0, empty: 0.0 }
    }
}
