//! One query on its way through the blocks.

use super::Inverted;
use super::postings::{BLOCK_ROWS, PostingBlock, STRETCH, Sums, Terms};
use crate::collect::{Collector, Goal};
use crate::data::Entries;
use crate::metric::Role;
use crate::prelude::*;
use crate::scan::flatten;
use crate::select::{GROUP, Scratch, first_lanes};

type Group = [f64; GROUP];
type Position<'a> = (&'a PostingBlock, usize);

pub struct QueryState<'a> {
    index: &'a Inverted,
    query: Entries<'a>,
    prepared: Vec<f64>,
    size: f64,
    terms: Terms,
    spare: Vec<f64>,
    /// Very many rows may tie, such as all that share nothing with the query. Once `k` rows are no
    /// later in the order than this distance and row, those after it are not offered.
    ceiling: (f64, u32),
}

/// The lanes of a group that pass a test.
macro_rules! lanes_where {
    ($simd:expr, $group:expr, |$values:ident| $test:expr) => {{
        let mut lanes = 0;
        for vector in 0..4 {
            let $values = f64::load($simd, &$group[8 * vector..]);
            lanes |= $test.to_bitmask() << (8 * vector);
        }
        lanes
    }};
}

impl<'a> QueryState<'a> {
    pub fn new(index: &'a Inverted, query: Entries<'a>, level: Level) -> Result<Self> {
        let (mut prepared, mut terms) = (Vec::new(), Terms::new());
        prepared.try_reserve_exact(query.0.len())?;
        terms.try_reserve_exact(query.0.len())?;
        let size =
            dispatch!(level, |simd| index.metric.prepare(simd, query, Role::Query, &mut prepared));
        let (spare, ceiling) = (Vec::new(), (f64::INFINITY, u32::MAX));
        Ok(Self { index, query, prepared, size, terms, spare, ceiling })
    }

    /// Turns to a block, and returns whether the query touches few of its rows.
    pub fn enter(&mut self, block: &PostingBlock) -> bool {
        6 * block.look_up(self.query.0, &self.prepared, &mut self.terms) < block.rows.len()
    }

    /// The distance to one row, summed in the same order as from the postings.
    pub fn distance<S: Isa>(&self, simd: S, row: usize, spare: &mut Vec<f64>) -> f64 {
        let (metric, row) = (&self.index.metric, self.index.rows.row(row));
        outlined!(simd, {
            let size = metric.prepare(simd, row, Role::Row, spare);
            let (mut overlap, mut at) = (0.0, 0);
            for (column, &query) in self.query.0.iter().zip(&self.prepared) {
                at += row.0[at..].partition_point(|own| own < column);
                if row.0.get(at) == Some(column) {
                    overlap += metric.term(query, spare[at]);
                }
            }
            let (overlap, size) = (f64x8::splat(simd, overlap), f64x8::splat(simd, size));
            let distance = metric.distance(overlap, self.size, size)[0];
            if distance.is_nan() {
                metric.precise_distance(simd, self.query, row)
            } else {
                distance
            }
        })
    }

    /// The distances of a group of rows, of which `lanes` must be right.
    #[inline(always)]
    fn distances<S: Isa>(
        &self,
        simd: S,
        sums: &Group,
        sizes: &Group,
        lanes: u64,
        row: impl Fn(usize) -> usize,
    ) -> Group {
        let (metric, mut vectors) = (&self.index.metric, [f64x8::splat(simd, 0.0); 4]);
        for (vector, out) in vectors.iter_mut().enumerate() {
            let (sums, sizes) =
                (f64::load(simd, &sums[8 * vector..]), f64::load(simd, &sizes[8 * vector..]));
            *out = metric.distance(sums, self.size, sizes);
        }
        let mut distances = flatten(vectors);
        for lane in set_bits(lanes & lanes_where!(simd, distances, |values| values.is_nan())) {
            distances[lane % GROUP] =
                metric.precise_distance(simd, self.query, self.index.rows.row(row(lane)));
        }
        distances
    }

    /// Writes the distances of one stretch, among a block's in `out`. `sums` are left zero.
    #[inline(always)]
    pub fn fill(&mut self, simd: impl Isa, at: Position, sums: &mut Sums, out: &mut [f64]) {
        let (block, start) = at;
        block.add_stretch(simd, &mut self.terms, start, sums);
        let groups = sums.as_chunks_mut().0.iter_mut().zip(block.sizes[start..].as_chunks().0);
        let outs = out[start..].chunks_mut(GROUP).zip((block.rows.start + start..).step_by(GROUP));
        for ((sums, sizes), (out, first)) in groups.zip(outs) {
            let found = self.distances(simd, sums, sizes, first_lanes(out.len()), |at| first + at);
            match out.first_chunk_mut() {
                // A copy of a fixed length needs no call.
                Some(whole) => *whole = found,
                None => out.copy_from_slice(&found[..out.len()]),
            }
            *sums = [0.0; GROUP];
        }
    }

    /// Whether a row from `first` on that shares nothing with the query could be a neighbour. Such
    /// a row is no nearer for being larger.
    #[inline(always)]
    pub fn wants_disjoint(&self, simd: impl Isa, (block, first): Position, bound: f64) -> bool {
        let (zero, least) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, block.least_size));
        let nearest = self.index.metric.distance(zero, self.size, least)[0];
        !(nearest > bound || (nearest, self.index.number(first as u32)) > self.ceiling)
    }

    /// Whether the key of every row in a group is above `cut`.
    #[inline(always)]
    fn rules_out<S: Isa>(&self, simd: S, sums: &Group, sizes: &Group, cut: f64) -> bool {
        let mut beyond = mask64x8::splat(simd, true);
        for vector in 0..4 {
            let (sums, sizes) =
                (f64::load(simd, &sums[8 * vector..]), f64::load(simd, &sizes[8 * vector..]));
            beyond &= self.index.metric.key(sums, self.size, sizes).simd_gt(cut);
        }
        beyond.all_true()
    }

    /// Offers `lanes` of a group, and returns the new cut.
    fn offer<S: Isa>(
        &mut self,
        simd: S,
        [sums, sizes]: [&Group; 2],
        rows: &[u32; GROUP],
        mut lanes: u64,
        collector: &mut Collector,
    ) -> Result<f64> {
        outlined!(simd, {
            let mut distances =
                self.distances(simd, sums, sizes, lanes, |lane| rows[lane] as usize);
            if self.index.is_stale() {
                let cut = self.index.key_bound(collector.bound());
                lanes &= lanes_where!(simd, sums, |sums| (-sums).simd_le(cut));
                let mut spare = std::mem::take(&mut self.spare);
                for lane in set_bits(lanes & lanes_where!(simd, sums, |sums| sums.simd_ne(0.0))) {
                    distances[lane] = self.distance(simd, rows[lane] as usize, &mut spare);
                }
                self.spare = spare;
            }
            let (farthest, last) = self.ceiling;
            let renumbered = !self.index.numbers.is_empty();
            let rows = &if renumbered { rows.map(|row| self.index.number(row)) } else { *rows };
            let each = rows.iter().enumerate().map(|(lane, &row)| u32::from(row < last) << lane);
            let earlier = u64::from(each.fold(0, |lanes, lane| lanes | lane));
            let wanted = lanes_where!(simd, distances, |values| values.simd_lt(farthest))
                | lanes_where!(simd, distances, |values| values.simd_eq(farthest)) & earlier;
            collector.offer(simd, (&distances, rows), lanes & wanted, false);
            if let Goal::Nearest(k) = collector.goal()
                && collector.neighbors().count > 2 * k + 40
            {
                collector.conclude(simd, &mut Scratch::default())?;
                if let Some(&last) = collector.neighbors().rows.get(k - 1) {
                    self.ceiling = (collector.bound(), last);
                }
            }
            Ok(self.index.key_bound(collector.bound()))
        })
    }

    /// Offers the rows of a block that overlap the query, going by its lists. `sums` are left zero.
    #[inline(always)]
    pub fn visit_overlaps<S: Isa>(
        &mut self,
        simd: S,
        block: &PostingBlock,
        sums: &mut [f64; BLOCK_ROWS],
        collector: &mut Collector,
    ) -> Result<()> {
        let metric = &self.index.metric;
        block.add_all(simd, &self.terms, sums);
        let (mut cut, mut sizes) = (self.index.key_bound(collector.bound()), [0.0; GROUP]);
        for term in 0..self.terms.len() {
            for places in block.places(self.terms[term].1).chunks(GROUP) {
                // A row that comes again has a sum of 0 by then.
                let mut own = [0.0; GROUP];
                for (sum, &place) in own.iter_mut().zip(places) {
                    *sum = std::mem::take(&mut sums[usize::from(place)]);
                }
                if metric.has_sizes() {
                    let each = sizes.iter_mut().zip(places);
                    each.for_each(|(size, &place)| *size = block.sizes[usize::from(place)]);
                }
                if !self.rules_out(simd, &own, &sizes, cut) {
                    let (mut rows, first) = ([0; GROUP], block.rows.start as u32);
                    rows.iter_mut().zip(places).for_each(|(row, &at)| *row = first + u32::from(at));
                    let lanes = lanes_where!(simd, own, |sums| sums.simd_ne(0.0));
                    cut = self.offer(simd, [&own, &sizes], &rows, lanes, collector)?;
                }
            }
        }
        Ok(())
    }

    /// Offers the rows of the stretch at `start`, or only those without an overlap. `sums` are left
    /// zero.
    #[inline(always)]
    pub fn sweep<S: Isa>(
        &mut self,
        simd: S,
        (block, start): Position,
        only_disjoint: bool,
        sums: &mut Sums,
        collector: &mut Collector,
    ) -> Result<()> {
        let (first, count) = (block.rows.start + start, STRETCH.min(block.rows.len() - start));
        let wants_disjoint = self.wants_disjoint(simd, (block, first), collector.bound());
        if only_disjoint && !wants_disjoint {
            // No later stretch will want them either, so the lists need not move on.
            return Ok(());
        }
        let touched = block.add_stretch(simd, &mut self.terms, start, sums);
        let all = u64::MAX >> (64 - count.div_ceil(GROUP));
        let mut cut = self.index.key_bound(collector.bound());
        let sizes = block.sizes[start..][..STRETCH].as_chunks::<GROUP>().0;
        let groups = if wants_disjoint { all } else { touched & all };
        for group in set_bits(groups).map(|group| group % 64) {
            let sums = &mut sums.as_chunks_mut::<GROUP>().0[group];
            if !self.rules_out(simd, sums, &sizes[group], cut) {
                let mut lanes = first_lanes(count - GROUP * group);
                if only_disjoint {
                    lanes &= lanes_where!(simd, sums, |sums| sums.simd_eq(0.0));
                }
                let rows = std::array::from_fn(|lane| (first + GROUP * group + lane) as u32);
                cut = self.offer(simd, [sums, &sizes[group]], &rows, lanes, collector)?;
            }
            *sums = [0.0; GROUP];
        }
        Ok(())
    }
}
