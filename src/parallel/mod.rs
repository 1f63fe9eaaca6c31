//! Threads, cancellation and progress: the only user of rayon.

mod lazy;
mod output;
mod pool;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

pub use lazy::Lazy;
pub use output::Output;
pub use pool::{set_thread_limit, thread_limit};

use crate::error::{Error, Result};
use crate::simd::Level;

/// How often the watcher is asked whether to go on.
const WATCH_MILLISECONDS: u64 = 40;
/// Work estimated below this is done before a second thread would have woken.
const PARALLEL_NANOSECONDS: f64 = 60_000.0;

/// Is told how many queries are done, on the calling thread, and says whether to go on.
pub type Watcher<'a> = &'a (dyn Fn(usize) -> bool + Sync);

/// The circumstances of one call: its instruction set, its threads and who can stop it.
pub struct Job<'a> {
    pub level: Level,
    /// As in joblib; `None` is every core that the process is allowed.
    n_jobs: Option<isize>,
    watcher: Option<Watcher<'a>>,
    next_watch: AtomicU64,
    stopped: AtomicBool,
    done: AtomicUsize,
}

impl<'a> Job<'a> {
    pub fn new(level: Level, n_jobs: Option<isize>, watcher: Option<Watcher<'a>>) -> Self {
        let (next_watch, stopped, done) = Default::default();
        Self { level, n_jobs, watcher, next_watch, stopped, done }
    }

    /// How many threads suit work that would take one thread about `nanoseconds`.
    pub fn threads_for(&self, nanoseconds: f64) -> usize {
        let worthwhile = (2.0 * nanoseconds / PARALLEL_NANOSECONDS) as usize;
        if worthwhile < 2 { 1 } else { pool::threads(self.n_jobs).min(worthwhile) }
    }

    /// Fails once the job has been stopped. Long loops call this every few milliseconds.
    pub fn check(&self) -> Result<()> {
        // Python sees signals on the calling thread alone.
        if let Some(watcher) = self.watcher
            && !pool::on_helper_thread()
            && !self.stopped.load(Relaxed)
        {
            static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
            let now = EPOCH.elapsed().as_millis() as u64;
            let due = self.next_watch.load(Relaxed);
            if now >= due {
                self.next_watch.store(now + WATCH_MILLISECONDS, Relaxed);
                if due != 0 && !watcher(self.done.load(Relaxed)) {
                    self.stopped.store(true, Relaxed);
                }
            }
        }
        if self.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Takes `work` over `0..len` in steps, and checks the job between them.
    #[inline(always)]
    pub fn in_steps(&self, len: usize, mut work: impl FnMut(Range<usize>)) -> Result<()> {
        const STEP: usize = 1 << 16;
        let mut start = 0;
        loop {
            work(start..len.min(start + STEP));
            start += STEP;
            if start >= len {
                return Ok(());
            }
            self.check()?;
        }
    }

    /// Counts finished queries, for the progress bar.
    pub fn advance(&self, queries: usize) {
        self.done.fetch_add(queries, Relaxed);
    }

    /// Makes `count` things, on up to `threads` threads.
    pub fn map<T: Send>(
        &self,
        threads: usize,
        count: usize,
        make: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut made: Vec<Option<T>> = (0..count).map(|_| None).collect();
        self.for_each(threads, made.iter_mut().enumerate(), |(number, slot)| {
            make(number).map(|value| *slot = Some(value))
        })?;
        Ok(made.into_iter().flatten().collect())
    }

    /// Runs every task, on up to `threads` threads, this one among them.
    ///
    /// If tasks fail, the error is that of the earliest, whatever the thread count.
    pub fn for_each<T>(
        &self,
        threads: usize,
        tasks: impl Iterator<Item = T> + Send,
        run: impl Fn(T) -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = threads.min(tasks.size_hint().1.unwrap_or(usize::MAX));
        let run = |(number, task)| {
            let checked = if number > 0 { self.check() } else { Ok(()) };
            checked.and_then(|()| run(task)).map_err(|error| (number, error))
        };
        if threads <= 1 {
            return tasks.enumerate().try_for_each(run).map_err(|(_, error)| error);
        }
        let state = Mutex::new((tasks.enumerate(), Vec::new()));
        let lock = || state.lock().unwrap_or_else(PoisonError::into_inner);
        let next = || {
            let (tasks, failures) = &mut *lock();
            failures.is_empty().then(|| tasks.next()).flatten()
        };
        let work = || {
            if let Err(failure) = std::iter::from_fn(next).try_for_each(run) {
                lock().1.push(failure);
            }
        };
        pool::share(threads - 1, &work, &|| drop(self.check()));
        let earliest = lock().1.drain(..).min_by_key(|failure| failure.0);
        earliest.map_or_else(|| self.check(), |(_, error)| Err(error))
    }
}
