//! What an index has built, as named arrays for a file.
//!
//! Whoever imports them trusts nothing: each length is checked, and each value that is used as a
//! position. Other values may be anything, and can at worst spoil an answer.

use std::borrow::Cow;

use bytemuck::Pod;
use foldhash::HashMap;

use super::Buffer;
use crate::error::{Result, ensure, invalid};

/// Must rise whenever an array changes its name or its meaning. A file with another number is
/// still read, but its index is built again from its rows.
pub const LAYOUT: u32 = 1;

#[derive(Default)]
pub struct Export<'a>(pub Vec<(String, Cow<'a, [u8]>)>);

impl<'a> Export<'a> {
    pub fn put<T: Pod>(&mut self, name: impl Into<String>, values: &'a [T]) {
        self.0.push((name.into(), Cow::Borrowed(bytemuck::cast_slice(values))));
    }

    pub fn put_copy<T: Pod>(&mut self, name: impl Into<String>, values: &[T]) {
        self.0.push((name.into(), Cow::Owned(bytemuck::cast_slice(values).to_vec())));
    }
}

pub struct Import(pub HashMap<String, Buffer<u8>>);

impl Import {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The arrays whose names start with `name` and a dot.
    pub fn part(&mut self, name: &str) -> Self {
        let is_own = |key: &String, _: &mut _| {
            key.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'))
        };
        Self(self.0.extract_if(is_own).collect())
    }

    pub fn take<T: Pod>(&mut self, name: &str) -> Result<Buffer<T>> {
        self.0.remove(name).ok_or_else(|| invalid(format!("the array {name} is missing")))?.cast()
    }

    pub fn take_exactly<T: Pod>(&mut self, name: &str, len: usize) -> Result<Buffer<T>> {
        let values = self.take(name)?;
        fits(name, values.len() == len).map(|()| values)
    }

    pub fn take_array<T: Pod, const N: usize>(&mut self, name: &str) -> Result<[T; N]> {
        let values = self.take_exactly(name, N)?;
        Ok(std::array::from_fn(|at| values[at]))
    }
}

/// Fails unless an array has passed its check.
pub fn fits(name: &str, is_sound: bool) -> Result<()> {
    ensure!(is_sound, "the array {name} does not fit the index");
    Ok(())
}

/// Whether every value is below `end`. There is no early exit, so that the loop is vectorised.
pub fn are_below<T: Copy + Ord + TryFrom<usize>>(values: &[T], end: usize) -> bool {
    T::try_from(end).map_or(true, |end| values.iter().fold(true, |all, &value| all & (value < end)))
}
