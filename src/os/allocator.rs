//! The allocator is the only code of ours that runs on tiny_http's threads. Linux has no other way
//! to make one of them wait, short of a signal or of closing its connection.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::server::brake;

/// A global allocator that bounds the memory which floods of requests can take from a server.
///
/// It passes every call on to `A`. The threads that parse requests wait in it whenever they get
/// too far ahead of the server's limits; no other thread ever does.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: tinacos::server::Allocator = tinacos::server::Allocator(std::alloc::System);
/// # fn main() {}
/// ```
#[derive(Debug)]
pub struct Allocator<A = System>(pub A);

// SAFETY: `A` gets each call unchanged, and the brake neither unwinds nor recurses.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        brake::charge(layout.size(), layout.align());
        unsafe { self.0.alloc(layout) }
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        brake::charge(layout.size(), layout.align());
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        brake::charge(size.saturating_sub(layout.size()), layout.align());
        unsafe { self.0.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { self.0.dealloc(block, layout) }
    }
}
