//! Losses and gradients for learning a distance.

mod soft_loss;

pub use soft_loss::SoftLoss;
