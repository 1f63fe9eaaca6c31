use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use super::*;

fn job(watcher: Option<Watcher>) -> Job {
    Job::new(Level::chosen().unwrap(), Some(3), watcher)
}

#[test]
fn tasks_run_once_each_and_side_by_side() {
    // The first three tasks can only end together.
    let barrier = Barrier::new(3);
    let made = job(None).map(3, 1000, |number| {
        (number < 3).then(|| barrier.wait());
        Ok((number, thread::current().id()))
    });
    let (numbers, threads): (Vec<_>, HashSet<_>) = made.unwrap().into_iter().unzip();
    assert_eq!((numbers, threads.len()), (Vec::from_iter(0..1000), 3));
}

#[test]
fn the_earliest_failure_is_reported_even_if_it_ends_last() {
    let failed = job(None).for_each(3, 0..100, |number| {
        thread::sleep(Duration::from_millis(if number == 5 { 30 } else { 0 }));
        if number < 5 { Ok(()) } else { Err(Error::Invalid(number.to_string())) }
    });
    assert_eq!(failed.unwrap_err().to_string(), "5");
}

#[test]
fn a_panic_reaches_the_caller_after_every_task_has_ended() {
    let (started, ended) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let task = |number| {
        assert_ne!(number, 2);
        started.fetch_add(1, Relaxed);
        thread::sleep(Duration::from_millis(20));
        ended.fetch_add(1, Relaxed);
        Ok(())
    };
    assert!(catch_unwind(AssertUnwindSafe(|| job(None).for_each(3, 0..4, task))).is_err());
    assert_eq!(started.into_inner(), ended.into_inner());
    assert_eq!(job(None).map(3, 4, Ok).unwrap(), [0, 1, 2, 3]);
}

#[test]
fn the_watcher_is_asked_on_the_calling_thread_and_stops_them_all() {
    let caller = thread::current().id();
    let watcher = |_| {
        assert_eq!(thread::current().id(), caller);
        false
    };
    let job = job(Some(&watcher));
    let endless = job.for_each(3, 0..3, |_| std::iter::repeat(()).try_for_each(|()| job.check()));
    assert!(matches!(endless, Err(Error::Interrupted)));
}
