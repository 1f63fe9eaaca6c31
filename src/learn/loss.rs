//! What a soft prediction of one row costs.

/// Added to the share of the right class, so that one mislabelled row can't dominate a log loss.
const DOUBT: f64 = 0.05;

#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// The log loss of the share of the row's own class.
    Log,
    /// That share itself, negated: the objective of neighbourhood components analysis.
    Share,
    /// The square of the error.
    Squared,
}

impl Loss {
    /// Whether targets are numbers of classes.
    #[inline(always)]
    pub fn has_classes(self) -> bool {
        self != Self::Squared
    }

    /// The cost of a share or an error, and its derivative.
    #[inline(always)]
    pub fn cost_and_slope(self, fit: f64) -> (f64, f64) {
        match self {
            Self::Log => (libm::log((1.0 + DOUBT) / (fit + DOUBT)), -(fit + DOUBT).recip()),
            Self::Share => (-fit, -1.0),
            Self::Squared => (fit * fit, 2.0 * fit),
        }
    }
}
