//! Runs jobs on several threads, and joins their results in order. Jobs are made as they are claimed.
//!
//! ```text
//!   0 ...... joined ........ claimed ...... joined + window
//!   handed on | finished or being worked on | may be claimed | must wait
//! ```
//! The job that is to be joined next is always inside the window, so waiting cannot deadlock, and
//! the results that are held never number more than the window. Waking a thread costs about as much
//! as joining a small job, so the joining thread sleeps until half a window is ready.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Results that may be held for each worker.
const WINDOW_PER_WORKER: usize = 4;

/// One thread's share of the work.
pub(crate) trait Worker {
    type Job: Send;
    type Output: Send;
    type Summary: Send;

    fn work(&mut self, job: Self::Job) -> Self::Output;
    fn finish(self) -> Self::Summary;
}

struct Progress<T> {
    claimed: usize,
    joined: usize,
    /// How many jobs there are; `usize::MAX` until a worker finds no more.
    jobs: usize,
    finished: BTreeMap<usize, T>,
    /// Workers that wait for room.
    idle: usize,
    is_join_asleep: bool,
    stopped: bool,
}

struct Queue<T> {
    window: usize,
    progress: Mutex<Progress<T>>,
    room: Condvar,
    result: Condvar,
}

impl<T> Queue<T> {
    fn lock(&self) -> MutexGuard<'_, Progress<T>> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for room for one more job, and says whether to go on.
    fn claim(&self) -> bool {
        let full = |at: &mut Progress<T>| !at.stopped && at.claimed >= at.joined + self.window;
        let mut at = self.lock();
        at.idle += 1;
        let mut at = self.room.wait_while(at, full).unwrap_or_else(PoisonError::into_inner);
        at.idle -= 1;
        at.claimed += 1;
        !at.stopped
    }

    fn end_at(&self, jobs: usize) {
        self.lock().jobs = jobs;
        self.result.notify_one();
    }

    fn deliver(&self, job: usize, output: T) {
        let mut at = self.lock();
        at.finished.insert(job, output);
        let is_worth_it = at.finished.len() >= (self.window / 2).min(at.jobs - at.joined);
        if at.is_join_asleep && is_worth_it && at.finished.contains_key(&at.joined) {
            at.is_join_asleep = false;
            drop(at);
            self.result.notify_one();
        }
    }

    /// The next result in order, unless all are taken or a worker has panicked.
    fn take(&self) -> Option<T> {
        let pending = |at: &mut Progress<T>| {
            at.is_join_asleep =
                !at.stopped && at.joined < at.jobs && !at.finished.contains_key(&at.joined);
            at.is_join_asleep
        };
        let mut at =
            self.result.wait_while(self.lock(), pending).unwrap_or_else(PoisonError::into_inner);
        let job = at.joined;
        at.joined += 1;
        if at.idle > 0 {
            self.room.notify_one();
        }
        at.finished.remove(&job)
    }

    fn stop(&self) {
        self.lock().stopped = true;
        self.room.notify_all();
        self.result.notify_all();
    }
}

/// Frees the other threads when this one panics.
struct StopOnPanic<'a, T>(&'a Queue<T>);

impl<T> Drop for StopOnPanic<'_, T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.stop();
        }
    }
}

/// Runs `jobs`, calling `join` on this thread. An error from it ends the work early.
pub(crate) fn run<W: Worker, E>(
    mut jobs: impl Iterator<Item = W::Job> + Send,
    threads: usize,
    new_worker: impl Fn() -> W + Sync,
    mut join: impl FnMut(W::Output) -> Result<(), E>,
) -> Result<Vec<W::Summary>, E> {
    let first: Vec<_> = jobs.by_ref().take(threads).collect();
    let threads = first.len();
    let mut jobs = first.into_iter().chain(jobs);
    // Where threads cannot be had, this one does the work.
    let pool = (threads > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
    let Some(Ok(pool)) = pool else {
        let mut worker = new_worker();
        jobs.try_for_each(|job| join(worker.work(job)))?;
        return Ok(vec![worker.finish()]);
    };
    let progress = Progress {
        claimed: 0,
        joined: 0,
        jobs: usize::MAX,
        finished: BTreeMap::new(),
        idle: 0,
        is_join_asleep: false,
        stopped: false,
    };
    let queue = Queue {
        window: threads * WINDOW_PER_WORKER,
        progress: Mutex::new(progress),
        room: Condvar::new(),
        result: Condvar::new(),
    };
    // Making a job may wait for the disk, so it does not hold up the queue.
    let source = Mutex::new((0, jobs));
    let next_job = || {
        let (made, jobs) = &mut *source.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(job) = jobs.next() else {
            queue.end_at(*made);
            return None;
        };
        *made += 1;
        Some((*made - 1, job))
    };
    let summaries = Mutex::new(Vec::new());
    pool.in_place_scope(|scope| {
        scope.spawn_broadcast(|_, _| {
            let _guard = StopOnPanic(&queue);
            let mut worker = new_worker();
            while queue.claim()
                && let Some((number, job)) = next_job()
            {
                queue.deliver(number, worker.work(job));
            }
            let summary = worker.finish();
            summaries.lock().unwrap_or_else(PoisonError::into_inner).push(summary);
        });
        let _guard = StopOnPanic(&queue);
        let joined = std::iter::from_fn(|| queue.take()).try_for_each(join);
        queue.stop();
        joined
    })?;
    Ok(summaries.into_inner().unwrap_or_else(PoisonError::into_inner))
}
