//! Least squares, by factorisation or by descent. Neither forms the normal matrix.

use super::vectors::{Lanes, add_multiple, dot, reset};
use crate::prelude::*;

/// A column is dependent if the others explain all but this share of its squared length.
const DEPENDENT: f64 = 1e-16;
/// Descent stops when the squared gradient has fallen by this factor.
const CONVERGED: f64 = 1e-26;
/// Columns this long, in vectors, make it worth asking between steps whether to stop.
const LONG_WORK: usize = 1 << 13;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Solver {
    /// Modified Gram-Schmidt.
    #[default]
    Direct,
    /// Conjugate gradients.
    Gradient,
}

type Column<'a> = &'a mut [Lanes];

/// The matrix `A` of a least-squares problem.
#[derive(Default)]
pub struct System {
    /// Column after column, each `height` vectors long.
    pub columns: Vec<Lanes>,
    pub height: usize,
    pub solver: Solver,
    /// The squared length of each column, or 0 if it takes no part.
    pub squares: Vec<f64>,
    /// After factorisation, `A = columns * U`. This is `U` above its unit diagonal, by column.
    upper: Vec<f64>,
    spare: [Vec<Lanes>; 2],
}

impl System {
    #[inline(always)]
    fn column(&self, number: usize) -> &[Lanes] {
        &self.columns[number * self.height..][..self.height]
    }

    pub fn rank(&self) -> usize {
        self.squares.iter().filter(|&&square| square > 0.0).count()
    }

    #[inline(always)]
    fn check(&self, job: &Job) -> Result<()> {
        if self.columns.len() > LONG_WORK { job.check() } else { Ok(()) }
    }

    /// Makes the columns orthogonal, and drops those that add nothing.
    #[inline(always)]
    pub fn factorise<S: Isa>(&mut self, simd: S, job: &Job) -> Result<()> {
        self.upper.clear();
        self.upper.try_reserve(self.squares.len() * self.squares.len() / 2)?;
        for number in 0..self.squares.len() {
            self.check(job)?;
            let (earlier, rest) = self.columns.split_at_mut(number * self.height);
            let (column, mut square) = (&mut rest[..self.height], self.squares[number]);
            for (other, &other_square) in earlier.chunks_exact(self.height).zip(&self.squares) {
                let mut share = 0.0;
                if other_square > 0.0 && square > 0.0 {
                    share = dot(simd, other, column) / other_square;
                    square = add_multiple(simd, column, -share, other);
                }
                self.upper.push(share);
            }
            self.squares[number] =
                if square > DEPENDENT * self.squares[number] { square } else { 0.0 };
        }
        Ok(())
    }

    fn upper(&self, column: usize) -> &[f64] {
        &self.upper[column * column.saturating_sub(1) / 2..][..column]
    }

    /// Adds to `out` the shortest `v` for which `Aᵀ v` is `point`, or as near to it as can be.
    /// `point` is overwritten.
    #[inline(always)]
    pub fn add_dual(
        &mut self,
        simd: impl Isa,
        point: &mut [f64],
        out: Column,
        job: &Job,
    ) -> Result<()> {
        if self.solver == Solver::Gradient {
            return self.descend_dual(simd, point, out, job);
        }
        for (number, &square) in self.squares.iter().enumerate() {
            point[number] -=
                self.upper(number).iter().zip(&*point).map(|(u, p)| u * p).sum::<f64>();
            if square > 0.0 {
                add_multiple(simd, out, point[number] / square, self.column(number));
            }
        }
        Ok(())
    }

    /// Finds the `x` that minimises `|A x - b|`, and leaves the residual in `b`.
    #[inline(always)]
    pub fn solve(&mut self, simd: impl Isa, b: Column, x: &mut [f64], job: &Job) -> Result<()> {
        x.fill(0.0);
        if self.solver == Solver::Gradient {
            return self.descend(simd, b, x, job);
        }
        for (number, &square) in self.squares.iter().enumerate().filter(|pair| *pair.1 > 0.0) {
            x[number] = dot(simd, self.column(number), b) / square;
            add_multiple(simd, b, -x[number], self.column(number));
        }
        for number in (0..x.len()).rev() {
            let (earlier, own) = x.split_at_mut(number);
            earlier.iter_mut().zip(self.upper(number)).for_each(|(x, u)| *x -= u * own[0]);
        }
        Ok(())
    }

    /// Descent works on columns scaled to unit length.
    fn scales(&self) -> Vec<f64> {
        self.squares.iter().map(|&s| if s > 0.0 { s.sqrt().recip() } else { 0.0 }).collect()
    }

    /// `out = scaled(A) x`, and returns its squared length.
    fn apply(
        &self,
        simd: impl Isa,
        scales: &[f64],
        x: &[f64],
        out: &mut Vec<Lanes>,
    ) -> Result<f64> {
        reset(out, self.height)?;
        outlined!(simd, {
            let mut square = 0.0;
            for (number, (x, scale)) in x.iter().zip(scales).enumerate() {
                square = add_multiple(simd, out, x * scale, self.column(number));
            }
            Ok(square)
        })
    }

    /// `out = scaled(A)ᵀ v`, and returns its squared length.
    fn transposed(&self, simd: impl Isa, scales: &[f64], v: &[Lanes], out: &mut [f64]) -> f64 {
        outlined!(simd, {
            for (number, (out, scale)) in out.iter_mut().zip(scales).enumerate() {
                *out = scale * dot(simd, self.column(number), v);
            }
        });
        out.iter().map(|value| value * value).sum()
    }

    /// In exact arithmetic one step for each column is enough; rounding needs more.
    fn steps(&self) -> usize {
        10 * self.squares.len() + 50
    }

    fn descend(&mut self, simd: impl Isa, b: Column, x: &mut [f64], job: &Job) -> Result<()> {
        let (scales, mut image) = (self.scales(), std::mem::take(&mut self.spare[0]));
        let mut gradient = vec![0.0; x.len()];
        let mut square = self.transposed(simd, &scales, b, &mut gradient);
        let (mut direction, enough) =
            (gradient.clone(), CONVERGED * outlined!(simd, dot(simd, b, b)));
        for _ in 0..self.steps() {
            self.check(job)?;
            if square <= enough || square.is_nan() {
                break;
            }
            let step = square / self.apply(simd, &scales, &direction, &mut image)?;
            x.iter_mut().zip(&direction).for_each(|(x, direction)| *x += step * direction);
            outlined!(simd, add_multiple(simd, b, -step, &image));
            let next = self.transposed(simd, &scales, b, &mut gradient);
            direction.iter_mut().zip(&gradient).for_each(|(d, g)| *d = g + next / square * *d);
            square = next;
        }
        x.iter_mut().zip(&scales).for_each(|(x, scale)| *x *= scale);
        self.spare[0] = image;
        Ok(())
    }

    /// The same descent, with the parts of `A` and its transpose exchanged.
    fn descend_dual(
        &mut self,
        simd: impl Isa,
        point: &mut [f64],
        out: Column,
        job: &Job,
    ) -> Result<()> {
        let (scales, [mut gradient, mut direction]) =
            (self.scales(), std::mem::take(&mut self.spare));
        point.iter_mut().zip(&scales).for_each(|(value, scale)| *value *= scale);
        let mut square = self.apply(simd, &scales, point, &mut gradient)?;
        let (mut image, enough) =
            (vec![0.0; point.len()], CONVERGED * point.iter().map(|p| p * p).sum::<f64>());
        direction.clone_from(&gradient);
        for _ in 0..self.steps() {
            self.check(job)?;
            if square <= enough || square.is_nan() {
                break;
            }
            let step = square / self.transposed(simd, &scales, &direction, &mut image);
            outlined!(simd, add_multiple(simd, out, step, &direction));
            point.iter_mut().zip(&image).for_each(|(value, image)| *value -= step * image);
            let previous =
                std::mem::replace(&mut square, self.apply(simd, &scales, point, &mut gradient)?);
            outlined!(simd, add_multiple(simd, &mut gradient, square / previous, &direction));
            std::mem::swap(&mut gradient, &mut direction);
        }
        self.spare = [gradient, direction];
        Ok(())
    }
}
