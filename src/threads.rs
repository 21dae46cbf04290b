//! Runtimes. Work of different kinds gets threads of its own, so that the system shares the cores between the kinds.

use brackish_error::Result;
use brackish_runtime::STACK_BYTES;
use tokio::runtime::{Builder, Handle};

/// It is never shut down. Whatever is still running at the exit is safe to cut short, as it is in a crash, whereas a
/// shutdown would drop tasks under the threads that wait for them, and Delta's kernel panics at that.
pub fn start(name: &str, threads: usize) -> Result<Handle> {
    let mut builder = Builder::new_multi_thread();
    builder.enable_all().thread_name(name).worker_threads(threads).thread_stack_size(STACK_BYTES);
    Ok(Box::leak(Box::new(builder.build()?)).handle().clone())
}
