//! The helper threads. The pool is our own, because rayon's global one hangs after a fork.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// The limit set through threadpoolctl; 0 is none.
static LIMIT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_HELPER: Cell<bool> = const { Cell::new(false) };
}

/// What belongs to one process. It is never freed: a forked child has none of the threads to join.
struct Process {
    id: u32,
    cores: usize,
    default_threads: usize,
    helpers: usize,
    pool: Option<rayon::ThreadPool>,
}

/// This process's state, with at least `helpers` threads if the system grants them.
fn process(helpers: usize) -> &'static Process {
    // Not a lock, which a fork could leave held for ever.
    static CURRENT: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());
    let (id, seen) = (std::process::id(), CURRENT.load(SeqCst));
    // SAFETY: the pointer is null, or came from a box below that is never freed once published.
    if let Some(known) = unsafe { seen.as_ref() }.filter(|p| p.id == id && p.helpers >= helpers) {
        return known;
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let default_threads = ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok()?.split(',').next()?.trim().parse().ok())
        .filter(|&threads| threads > 0)
        .fold(cores, usize::min);
    // Growing in large steps bounds the number of pools that are left behind.
    let helpers = match helpers {
        0 => 0,
        _ if helpers < default_threads => default_threads - 1,
        _ => helpers.next_power_of_two(),
    };
    let pool = (helpers > 0).then(|| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(helpers)
            .thread_name(|number| format!("knnrs-{number}"))
            .start_handler(|_| IS_HELPER.set(true))
            .build()
    });
    let pool = pool.and_then(Result::ok);
    let made = Box::into_raw(Box::new(Process { id, cores, default_threads, helpers, pool }));
    if CURRENT.compare_exchange(seen, made, SeqCst, SeqCst).is_err() {
        // SAFETY: another thread won the race, so the box was never shared.
        drop(unsafe { Box::from_raw(made) });
    }
    process(helpers)
}

pub fn on_helper_thread() -> bool {
    IS_HELPER.get()
}

/// The number of threads that `n_jobs=None` stands for.
pub fn thread_limit() -> usize {
    threads(None)
}

/// threadpoolctl ends a limit by setting the old number again. That must leave no limit, or it
/// would outlive a change of `OMP_NUM_THREADS` in a forked child.
pub fn set_thread_limit(threads: usize) {
    LIMIT.store(if threads == process(0).default_threads { 0 } else { threads }, SeqCst);
}

pub fn threads(n_jobs: Option<isize>) -> usize {
    let process = process(0);
    match (n_jobs, LIMIT.load(SeqCst)) {
        (None, 0) => process.default_threads,
        (None, limit) => limit.min(process.cores),
        (Some(n_jobs), _) if n_jobs < 0 => process.cores.saturating_add_signed(n_jobs + 1).max(1),
        (Some(n_jobs), _) => n_jobs.unsigned_abs().clamp(1, 4 * process.cores),
    }
}

/// Lets helpers in while the caller works, and tells the caller when the last has left.
struct Latch {
    /// The number of helpers inside, plus [`CLOSED`] once no more may enter.
    state: AtomicUsize,
    caller: Thread,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

const CLOSED: usize = 1 << (usize::BITS - 1);

/// Runs `work` here and on up to `helpers` other threads, then calls `idle` until all have ended.
///
/// A rayon scope would also wait for helpers that never started. That would hold a short call up
/// behind another thread's long one, and add a wake-up to every call.
pub fn share(helpers: usize, work: &(dyn Fn() + Sync), idle: &dyn Fn()) {
    let latch =
        Arc::new(Latch { state: 0.into(), caller: thread::current(), panic: Mutex::default() });
    struct Borrowed(*const (dyn Fn() + Sync));
    // SAFETY: the closure behind the pointer is `Sync`.
    unsafe impl Send for Borrowed {}

    if let Some(pool) = &process(helpers).pool {
        for _ in 0..helpers {
            // SAFETY: only the lifetime changes, and the pointer is followed only as argued below.
            let borrowed = Borrowed(unsafe {
                std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work)
            });
            let latch = Arc::clone(&latch);
            pool.spawn(move || {
                let borrowed = borrowed;
                let enter = |state| (state < CLOSED).then_some(state + 1);
                if latch.state.fetch_update(SeqCst, SeqCst, enter).is_ok() {
                    // SAFETY: `share` neither returns nor unwinds while a helper is inside.
                    latch.catch(unsafe { &*borrowed.0 });
                    latch.state.fetch_sub(1, SeqCst);
                    latch.caller.unpark();
                }
            });
        }
    }
    latch.catch(work);
    latch.state.fetch_or(CLOSED, SeqCst);
    let closed_at = Instant::now();
    while latch.state.load(SeqCst) != CLOSED {
        // The last task usually ends sooner than a sleeping thread would wake.
        if closed_at.elapsed() < Duration::from_micros(200) {
            thread::yield_now();
        } else {
            thread::park_timeout(Duration::from_millis(10));
            latch.catch(idle);
        }
    }
    if let Some(panic) = latch.panic.lock().ok().and_then(|mut slot| slot.take()) {
        resume_unwind(panic);
    }
}

impl Latch {
    fn catch(&self, work: &dyn Fn()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work))
            && let Ok(mut slot) = self.panic.lock()
        {
            *slot = Some(panic);
        }
    }
}
