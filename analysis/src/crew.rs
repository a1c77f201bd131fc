//! Threads for the work that follows decoding: adding up, naming and writing text.

use std::sync::OnceLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// About how many rows of a result are worth handing to another thread.
pub(crate) const ROWS_PER_JOB: usize = 256;

/// Its threads start only once there is work for several.
pub(crate) struct Crew {
    threads: usize,
    pool: OnceLock<Option<ThreadPool>>,
}

impl Crew {
    pub fn new(threads: usize) -> Self {
        Self { threads: threads.max(1), pool: OnceLock::new() }
    }

    /// Enough jobs to keep all threads busy, even if some jobs are long.
    pub fn batch_len(&self) -> usize {
        self.threads.saturating_mul(4)
    }

    /// Does each job, and gives the results in order. Where threads cannot be had, this one works.
    pub fn map<Job: Send, Output: Send>(
        &self,
        jobs: impl IntoIterator<Item = Job>,
        work: impl Fn(Job) -> Output + Sync,
    ) -> Vec<Output> {
        let jobs = Vec::from_iter(jobs);
        let start = || ThreadPoolBuilder::new().num_threads(self.threads).build().ok();
        if self.threads.min(jobs.len()) > 1
            && let Some(pool) = self.pool.get_or_init(start)
        {
            return pool.install(|| jobs.into_par_iter().with_max_len(1).map(&work).collect());
        }
        jobs.into_iter().map(work).collect()
    }

    /// The same, a batch at a time, so that few results are held.
    pub fn stream<Job: Send, Output: Send>(
        &self,
        jobs: impl IntoIterator<Item = Job>,
        work: impl Fn(Job) -> Output + Sync,
    ) -> impl Iterator<Item = Output> {
        let mut jobs = jobs.into_iter();
        let batch = move || self.map(jobs.by_ref().take(self.batch_len()), &work);
        std::iter::repeat_with(batch).take_while(|results| !results.is_empty()).flatten()
    }
}
