//! Learning a distance: predict each row softly from its neighbours, and follow the gradient.

mod all_pairs;
mod components;
mod descent;
mod embedding;
mod loss;
mod real;
mod sample;
mod soft_loss;
#[cfg(test)]
mod tests;

pub use components::component_objective;
pub use descent::{Descent, Penalties};
pub use embedding::{Embedding, Span};
pub use loss::Loss;
pub use sample::Examples;
pub use soft_loss::SoftLoss;
