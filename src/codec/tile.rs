//! The inner loop of the screens: a few queries against panels of 16 rows, all in registers.
//!
//! A row is a run of 32-bit words: one `f32`, or four 8-bit codes. A panel holds word 0 of its 16
//! rows, then word 1, and so on. A [`Tile`] says how words are made and combined.

use crate::prelude::*;

pub const PANEL_ROWS: usize = 16;
/// Tables are padded to a multiple of this.
pub const TILE_ROWS: usize = 4 * PANEL_ROWS;
/// Queries in a full tile. With four panels, their sums fill 24 of AVX-512's 32 registers.
pub const GROUP: usize = 6;
/// Absolute slack for a length in normalised units: it covers everything lost to underflow.
pub const UNDERFLOW: f32 = 1e-15;

/// One word of each row of a panel.
pub type Line = [u32; PANEL_ROWS];
/// Three numbers that a tile may note about a row, besides its words.
pub type Note = [f32; 3];
/// The notes of a panel's rows.
pub type Notes = [[f32; PANEL_ROWS]; 3];

/// A point in normalised units, as whole vectors whose unused lanes stay 0.
pub struct Scaled {
    pub vectors: Vec<[f32; 16]>,
    pub axes: usize,
}

/// What a tile knows of a query, besides its words.
#[derive(Clone, Copy, Default)]
pub struct Probe {
    /// The word that each sum starts from.
    pub start: u32,
    pub note: Note,
    /// Set by [`Tile::aim`]: a row whose score is above `cut` is beyond the limit.
    pub cut: f32,
    /// Set by [`Tile::aim`], for the tile's own use.
    pub aim: f32,
}

impl Probe {
    #[inline(always)]
    pub fn new(note: Note, start: u32) -> Self {
        Self { note, start, ..Self::default() }
    }
}

/// A way to bound lengths in normalised units from below, cheaply.
pub trait Tile: Copy + Sync {
    /// Coordinates in a word.
    const PACKING: usize;
    /// Cycles for each coordinate of each pair in whatever serves the queries that this gives up.
    const FALLBACK_CYCLES: f32;

    /// Writes the words of a row or a query. Of a row's probe, only the note matters.
    fn encode<S: Isa, const QUERY: bool>(self, simd: S, point: &Scaled, out: &mut [u32]) -> Probe;

    /// Turns a length in normalised units into the measure of [`Tile::aim`] and [`Tile::estimate`].
    fn measure(self, length: f64) -> f32 {
        length as f32
    }

    fn aim(self, probe: &mut Probe, limit: f32);

    fn step<S: Isa>(self, sums: u32x16<S>, rows: u32x16<S>, word: u32, probe: &Probe) -> u32x16<S>;

    /// The cheapest form of the test against the limit.
    #[inline(always)]
    fn score<S: Isa>(self, sums: u32x16<S>, _: &Notes, _: &Probe) -> f32x16<S> {
        sums.bitcast()
    }

    /// A proven lower bound for each row, and a guess that is seldom too low.
    fn estimate<S: Isa>(self, sums: u32x16<S>, notes: &Notes, probe: &Probe) -> [f32x16<S>; 2];
}

/// A run of panels.
#[derive(Clone, Copy)]
pub struct Stripe<'a> {
    pub lines: &'a [Line],
    pub notes: &'a [Notes],
}

/// A panel in which a query may have a neighbour.
#[derive(Clone, Copy, Default)]
pub struct Hit {
    /// The tile's sums, which the screen replaces by the bits of the lower bounds.
    pub values: Line,
    /// The bits of the guesses, filled in by the screen.
    pub guesses: Line,
    pub panel: u32,
}

/// The hits of one query in one stripe.
pub struct Hits {
    pub panels: Vec<Hit>,
    pub len: usize,
}

pub fn room_for_hits(queries: usize, rows: usize) -> Vec<Hits> {
    let hits = || Hits { panels: vec![Hit::default(); rows / PANEL_ROWS], len: 0 };
    std::iter::repeat_with(hits).take(if queries > 1 { GROUP } else { 1 }).collect()
}

/// Runs up to a group of queries over a stripe, with the smallest tile that holds them.
#[inline(always)]
pub fn sweep_group<'a, S: Isa, T: Tile>(
    simd: S,
    tile: T,
    stripe: Stripe,
    count: usize,
    member: impl Fn(usize) -> (&'a [u32], Probe),
    hits: &mut [Hits],
) {
    // Spare places are filled with copies of the last query.
    let member = |q: usize| member(q.min(count - 1));
    match count {
        1 => sweep::<S, T, 1>(simd, tile, stripe, std::array::from_fn(member), hits),
        2 | 3 => sweep::<S, T, 3>(simd, tile, stripe, std::array::from_fn(member), hits),
        _ => sweep::<S, T, GROUP>(simd, tile, stripe, std::array::from_fn(member), hits),
    }
}

/// Runs `Q` queries over a stripe.
pub fn sweep<S: Isa, T: Tile, const Q: usize>(
    simd: S,
    tile: T,
    stripe: Stripe,
    queries: [(&[u32], Probe); Q],
    hits: &mut [Hits],
) {
    outlined!(simd, {
        if const { S::WIDE || Q == 1 } {
            sweep_panels::<S, T, Q, 4>(simd, tile, stripe, queries, hits);
        } else {
            sweep_panels::<S, T, Q, 1>(simd, tile, stripe, queries, hits);
        }
    })
}

/// Repeats the body for each number below `$count`, so that arrays of sums stay in registers.
macro_rules! unrolled {
    ($index:ident < $count:expr, $body:block) => {
        unrolled!(@each $index, $count, $body, 0 1 2 3 4 5)
    };
    (@each $index:ident, $count:expr, $body:block, $($number:literal)*) => {
        $(if const { $number < $count } {
            let $index = $number % $count;
            $body
        })*
    };
}

#[inline(always)]
fn sweep_panels<S: Isa, T: Tile, const Q: usize, const P: usize>(
    simd: S,
    tile: T,
    stripe: Stripe,
    queries: [(&[u32], Probe); Q],
    hits: &mut [Hits],
) {
    let depth = queries[0].0.len();
    let words: [&[u32]; Q] = std::array::from_fn(|q| &queries[q].0[..depth]);
    let hits = &mut hits[..Q];
    hits.iter_mut().for_each(|hits| hits.len = 0);
    let tiles = stripe.lines.chunks_exact(P * depth).zip(stripe.notes.as_chunks::<P>().0);
    for (number, (lines, notes)) in tiles.enumerate() {
        let panels: [&[Line]; P] = std::array::from_fn(|p| &lines[p * depth..][..depth]);
        let mut sums = [[u32x16::splat(simd, 0); P]; Q];
        unrolled!(q < Q, { sums[q] = [u32x16::splat(simd, queries[q].1.start); P] });
        for word in 0..depth {
            let mut rows = [u32x16::splat(simd, 0); P];
            for p in 0..P {
                rows[p] = panels[p][word].simd_into(simd);
            }
            unrolled!(q < Q, {
                for p in 0..P {
                    sums[q][p] = tile.step(sums[q][p], rows[p], words[q][word], &queries[q].1);
                }
            });
        }
        unrolled!(q < Q, {
            let probe = &queries[q].1;
            let mut scores = [tile.score(sums[q][0], &notes[0], probe); P];
            let mut best = scores[0];
            for p in 1..P {
                scores[p] = tile.score(sums[q][p], &notes[p], probe);
                best = best.min(scores[p]);
            }
            if best.simd_le(probe.cut).any_true() {
                let hits = &mut hits[q];
                for p in 0..P {
                    let hit = &mut hits.panels[hits.len];
                    (hit.values, hit.panel) = (sums[q][p].to_array(), (number * P + p) as u32);
                    hits.len += usize::from(scores[p].simd_le(probe.cut).any_true());
                }
            }
        });
    }
}
