//! Running work away from the threads that serve the network.

use std::sync::{Arc, LazyLock};

use brackish_error::Result;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OnceCell, Semaphore};

/// Planners and expressions recurse. Only the part of a stack that is used takes memory.
pub const STACK_BYTES: usize = 64 << 20;

pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// For work that computes or waits for the disk.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(brackish_budget::carry_blocking(work)).await?
}

/// For computing that every partition asks for at once.
pub async fn computing<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    static THREADS: LazyLock<Pool> = LazyLock::new(|| Pool::new("computing", 2 * cores()));
    THREADS.run(work).await
}

/// A fixed number of threads, for work that comes in a steady stream.
///
/// Each thread comes to keep megabytes in the allocator. A semaphore in front of [`blocking`] does not bound them: the
/// next piece of work arrives before the last one's thread is idle, so Tokio starts another, and none rests long enough to end.
pub struct Pool {
    name: &'static str,
    threads: usize,
    /// Work waits here and not in the runtime's queue, so that it is dropped if its caller gives up.
    turns: Arc<Semaphore>,
    runtime: OnceCell<Runtime>,
}

impl Pool {
    pub fn new(name: &'static str, threads: usize) -> Self {
        Self { name, threads, turns: Arc::new(Semaphore::new(threads)), runtime: OnceCell::new() }
    }

    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let start = async || {
            let mut builder = Builder::new_current_thread();
            builder.thread_name(self.name).max_blocking_threads(self.threads).thread_stack_size(STACK_BYTES).build()
        };
        let runtime = self.runtime.get_or_try_init(start).await?;
        let turn = Arc::clone(&self.turns).acquire_owned().await?;
        let work = brackish_budget::carry_blocking(move || {
            let _turn = turn;
            work()
        });
        runtime.spawn_blocking(work).await?
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // An ordinary drop waits for the threads, which async code must not do.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
