//! A value made on first use, by one of the threads that want it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use super::Job;
use crate::error::Result;

/// Unlike a bare `OnceLock`, waiting can be interrupted, and a fork mid-way hangs nothing.
pub struct Lazy<T> {
    value: OnceLock<T>,
    /// The process that has a thread at work on the value, or 0.
    maker: AtomicU32,
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), maker: AtomicU32::new(0) }
    }
}

impl<T> From<T> for Lazy<T> {
    fn from(value: T) -> Self {
        Self { value: value.into(), maker: AtomicU32::new(0) }
    }
}

impl<T> Lazy<T> {
    /// The value, if it has been made.
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    pub fn get_or_make(&self, job: &Job, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        struct Claim<'a>(&'a AtomicU32);
        impl Drop for Claim<'_> {
            fn drop(&mut self) {
                self.0.store(0, SeqCst);
            }
        }
        let mut claim = None;
        loop {
            if let Some(value) = self.value.get() {
                return Ok(value);
            } else if claim.is_some() {
                let value = make()?;
                return Ok(self.value.get_or_init(|| value));
            }
            let process = std::process::id();
            if self.maker.swap(process, SeqCst) == process {
                job.check()?;
                std::thread::sleep(Duration::from_micros(200));
            } else {
                claim = Some(Claim(&self.maker));
            }
        }
    }
}
