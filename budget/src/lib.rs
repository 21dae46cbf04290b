//! What one query may cost.
//!
//! A query runs under a [`Budget`]. The [`Counting`] allocator charges it for whatever its code allocates, so no
//! function or operator has to declare what it holds. Code that may run long calls [`check`], and code that is about to
//! make something large in one step calls [`reserve`], since an allocator cannot refuse without ending the process.
//!
//! Both stop a query by unwinding to [`Budget::run`]. An error would not do: parsers and optimisers pass over errors and
//! try another way, and a fold would blame the event. Outside a budget they do nothing, so folds and lookups do not pay.
//!
//! | Part | Job |
//! | --- | --- |
//! | `allocator` | Tells who pays for each block |
//! | `ledger` | What each query holds, and which one gives way |
//! | `freed` | Giving freed memory back before more is taken |
//! | `scope` | Which query a thread is working for, and the checks |
//! | `budget` | Running futures and streams under a budget |

mod allocator;
mod budget;
mod freed;
mod ledger;
mod scope;

pub use allocator::Counting;
pub use budget::{Budget, carry, carry_blocking, metered, unmetered};
pub use freed::set_collector;
pub use ledger::{Stop, limit, set_limit};
pub use scope::{check, exempt, is_crowded, is_overdue, reserve, shared};
