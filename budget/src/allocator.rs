//! An allocator that charges each block to the query which asked for it.
//!
//! A large block carries its payer in a tag after its last byte, so that it is credited to the same query whichever
//! thread frees it, and a buffer that the query did not allocate is never credited to it. A tag on every small block
//! would cost too much, so for those each thread only keeps a balance.

// `GlobalAlloc` is an unsafe trait, and no crate that we know of tells a block's owner when it is freed.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{freed, scope};

const LARGE_BYTES: usize = 16 << 10;

/// Null, or from `Arc::into_raw`. The block owns that reference.
type Tag = *const AtomicUsize;

pub struct Counting<A>(pub A);

/// The block that holds `size` bytes and any tag. `None` if no block can be so large.
fn padded(size: usize, align: usize) -> Option<Layout> {
    let tag = if size >= LARGE_BYTES { size_of::<Tag>() } else { 0 };
    Layout::from_size_align(size.checked_add(tag)?, align).ok()
}

/// # Safety
///
/// `block` is null, or was just allocated with the [`padded`] layout for `size`.
unsafe fn charge(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        return block;
    }
    if size < LARGE_BYTES {
        scope::add_small(size as isize);
        return block;
    }
    let tag = scope::payer().map_or(std::ptr::null(), |payer| {
        payer.fetch_add(size, Ordering::Relaxed);
        Arc::into_raw(payer)
    });
    // SAFETY: the padding lies inside the block, and its user never touches it.
    unsafe { block.add(size).cast::<Tag>().write_unaligned(tag) };
    block
}

/// # Safety
///
/// `block` is live, and [`charge`] was called for it with this `size`.
unsafe fn tag_of(block: *mut u8, size: usize) -> Tag {
    // SAFETY: `charge` wrote it there.
    if size < LARGE_BYTES { std::ptr::null() } else { unsafe { block.add(size).cast::<Tag>().read_unaligned() } }
}

/// # Safety
///
/// `tag` is that of a block of this `size` which is being given up, so this is called once for it.
unsafe fn credit(tag: Tag, size: usize) {
    if size < LARGE_BYTES {
        scope::add_small(-(size as isize));
    } else if !tag.is_null() {
        // SAFETY: this takes back the reference that `charge` gave to the block.
        unsafe { Arc::from_raw(tag) }.fetch_sub(size, Ordering::Relaxed);
        freed::add(size);
    }
}

// SAFETY: every call goes to the inner allocator with a layout that depends on the caller's alone, and is as aligned and
// at least as large. The bookkeeping neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counting<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(whole) = padded(layout.size(), layout.align()) else { return null_mut() };
        // SAFETY: the caller's size is not zero.
        unsafe { charge(self.0.alloc(whole), layout.size()) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some(whole) = padded(layout.size(), layout.align()) else { return null_mut() };
        // SAFETY: as in `alloc`.
        unsafe { charge(self.0.alloc_zeroed(whole), layout.size()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(whole) = padded(layout.size(), layout.align()) else { return };
        // SAFETY: the caller got the block from us with this layout.
        unsafe {
            credit(tag_of(block, layout.size()), layout.size());
            self.0.dealloc(block, whole);
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(old) = padded(layout.size(), layout.align()) else { return null_mut() };
        let Some(new) = padded(size, layout.align()) else { return null_mut() };
        // SAFETY: as in `dealloc`. If the block cannot be moved it stays as it was, with its tag.
        unsafe {
            let tag = tag_of(block, layout.size());
            let moved = self.0.realloc(block, old, new.size());
            if !moved.is_null() {
                credit(tag, layout.size());
            }
            charge(moved, size)
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;
    use crate::Budget;

    #[global_allocator]
    static ALLOCATOR: Counting<std::alloc::System> = Counting(std::alloc::System);

    const MIB: usize = 1 << 20;

    #[test]
    fn a_large_block_is_credited_to_its_payer_wherever_it_is_freed() {
        let budget = Budget::new();
        let grow = async {
            let mut bytes = vec![7_u8; 100];
            bytes.reserve_exact(3 * MIB - 100);
            bytes
        };
        let bytes = block_on(budget.run(grow)).unwrap();
        assert_eq!(budget.ledger.held() / MIB, 3);
        assert_eq!(bytes, [7; 100]);
        std::thread::spawn(move || drop(bytes)).join().unwrap();
        assert_eq!(budget.ledger.held() / MIB, 0);
    }

    #[test]
    fn freeing_the_block_of_another_earns_nothing() {
        let budget = Budget::new();
        let foreign = vec![1_u8; 8 * MIB];
        let swap = async {
            let own = vec![1_u8; 2 * MIB];
            drop(foreign);
            own
        };
        let _own = block_on(budget.run(swap)).unwrap();
        assert_eq!(budget.ledger.held() / MIB, 2);
    }

    #[test]
    fn small_blocks_count_too() {
        let budget = Budget::new();
        let _blocks = block_on(budget.run(async { vec![vec![0_u8; 4096]; 512] })).unwrap();
        assert_eq!(budget.ledger.held() / MIB, 2);
    }
}
