//! The memory of goroutines: slabs of cells in size classes, with a cache for each thread.
//!
//! Slabs last as long as the runtime, so listing goroutines is a scan that spawning pays nothing for.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use super::header::{Goroutine, Header};
use crate::atomics::lock;
use crate::sched::Shared;

/// Whole cache lines, since neighbours often run on different cores.
const SIZES: [usize; 16] =
    [128, 192, 256, 320, 384, 448, 512, 576, 640, 768, 896, 1024, 1280, 1536, 1792, 2048];
/// Every size is a multiple of this.
pub(super) const CELL_ALIGN: usize = 64;
/// Cells move between a cache and the pool this many at a time.
const BATCH: usize = 64;
const SMALL_SLAB: usize = 64 << 10;
/// A class gets these once it has filled that much with small slabs. Huge pages would save little, and
/// on a virtual machine one can take milliseconds to fault in.
const LARGE_SLAB: usize = 2 << 20;

#[derive(Clone, Copy)]
pub(super) struct Class(u8);

impl Class {
    pub const fn of(bytes: usize) -> Option<Self> {
        let mut class = 0;
        while class < SIZES.len() {
            if bytes <= SIZES[class] {
                return Some(Self(class as u8));
            }
            class += 1;
        }
        None
    }

    #[inline]
    pub const fn bytes(self) -> usize {
        SIZES[self.index()]
    }

    #[inline]
    const fn index(self) -> usize {
        self.0 as usize % SIZES.len()
    }
}

#[derive(Clone, Copy)]
struct Slab {
    start: NonNull<u8>,
    layout: Layout,
    cell_bytes: usize,
    /// This many cells have a header.
    carved: usize,
}

// SAFETY: a slab is plain memory that the pool owns.
unsafe impl Send for Slab {}

impl Slab {
    fn new(bytes: usize, cell_bytes: usize) -> Self {
        let layout = Layout::from_size_align(bytes, 128).expect("a valid size");
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })
            .unwrap_or_else(|| alloc::handle_alloc_error(layout));
        Self { start, layout, cell_bytes, carved: 0 }
    }

    fn room(&self) -> usize {
        self.layout.size() / self.cell_bytes - self.carved
    }

    fn address(&self, index: usize) -> *mut Header {
        self.start.as_ptr().wrapping_add(index * self.cell_bytes).cast()
    }

    fn cell(&self, index: usize) -> Goroutine {
        assert!(index < self.carved);
        // SAFETY: carved cells have a header, and keep it until the pool is dropped.
        unsafe { Goroutine::from_raw(self.address(index)) }.expect("inside a slab")
    }

    fn carve(&mut self, shared: NonNull<Shared>) -> Goroutine {
        // SAFETY: the caller checked `room`, so this is unused memory in the slab, suitably aligned.
        unsafe { self.address(self.carved).write(Header::vacant(shared)) };
        self.carved += 1;
        self.cell(self.carved - 1)
    }
}

#[derive(Default)]
struct Stock {
    slabs: [Vec<Slab>; SIZES.len()],
    free: [Vec<Goroutine>; SIZES.len()],
    /// Cells that are occupied or in a cache.
    out: usize,
    caches: usize,
    /// Wakers and join handles may outlive the runtime's threads, each of which keeps it alive.
    /// After the last, their cells do.
    keep_alive: Option<Arc<Shared>>,
}

#[derive(Default)]
pub(crate) struct Pool(Mutex<Stock>);

/// One thread's free cells.
pub(crate) struct Cache([Vec<Goroutine>; SIZES.len()]);

impl Pool {
    fn change<R>(shared: &Arc<Shared>, change: impl FnOnce(&mut Stock) -> R) -> R {
        let mut stock = lock(&shared.pool.0);
        let result = change(&mut stock);
        // The caller's own reference keeps this from being the last.
        stock.keep_alive = (stock.caches == 0 && stock.out > 0).then(|| shared.clone());
        result
    }

    fn take(shared: &Arc<Shared>, class: Class, count: usize, mut receive: impl FnMut(Goroutine)) {
        Self::change(shared, |stock| {
            let (free, slabs) = (&mut stock.free[class.index()], &mut stock.slabs[class.index()]);
            let reused = free.len().min(count);
            free.drain(free.len() - reused..).for_each(&mut receive);
            let owner = NonNull::new(Arc::as_ptr(shared).cast_mut()).expect("an Arc is not null");
            for _ in reused..count {
                if slabs.last().is_none_or(|slab| slab.room() == 0) {
                    let bytes =
                        if slabs.len() < LARGE_SLAB / SMALL_SLAB { SMALL_SLAB } else { LARGE_SLAB };
                    slabs.push(Slab::new(bytes, class.bytes()));
                }
                receive(slabs.last_mut().expect("just ensured").carve(owner));
            }
            stock.out += count;
        });
    }

    /// A cell for a thread that has no cache.
    pub(super) fn allocate(shared: &Arc<Shared>, class: Class) -> Goroutine {
        let mut cell = None;
        Self::take(shared, class, 1, |taken| cell = Some(taken));
        cell.expect("one was taken")
    }

    pub(super) fn free(shared: &Arc<Shared>, class: Class, cells: &[Goroutine]) {
        Self::change(shared, |stock| {
            stock.free[class.index()].extend_from_slice(cells);
            stock.out -= cells.len();
        });
    }

    /// Every cell, occupied or not.
    pub fn cells(&self) -> impl Iterator<Item = Goroutine> {
        let slabs = lock(&self.0).slabs.concat();
        slabs.into_iter().flat_map(|slab| (0..slab.carved).map(move |index| slab.cell(index)))
    }

    /// The bytes of all cells, occupied or not.
    pub fn bytes(&self) -> usize {
        lock(&self.0).slabs.iter().flatten().map(|slab| slab.carved * slab.cell_bytes).sum()
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        for slab in self.slabs.iter().flatten() {
            // SAFETY: it was allocated so. No cell is out, or `keep_alive` would hold the pool, and a
            // free cell's header owns nothing.
            unsafe { alloc::dealloc(slab.start.as_ptr(), slab.layout) };
        }
    }
}

impl Cache {
    /// The thread keeps `shared` alive until it has called `close`.
    pub fn open(shared: &Arc<Shared>) -> Self {
        Pool::change(shared, |stock| stock.caches += 1);
        Self(Default::default())
    }

    pub fn close(self, shared: &Arc<Shared>) {
        for (class, cells) in (0..).map(Class).zip(&self.0) {
            Pool::free(shared, class, cells);
        }
        Pool::change(shared, |stock| stock.caches -= 1);
    }

    #[inline]
    pub(super) fn allocate(&mut self, shared: &Arc<Shared>, class: Class) -> Goroutine {
        let cells = &mut self.0[class.index()];
        cells.pop().unwrap_or_else(|| refill(cells, shared, class))
    }

    #[inline]
    pub(super) fn free(&mut self, shared: &Arc<Shared>, class: Class, cell: Goroutine) {
        let cells = &mut self.0[class.index()];
        if cells.len() >= 4 * BATCH {
            Pool::free(shared, class, &cells[2 * BATCH..]);
            cells.truncate(2 * BATCH);
        }
        cells.push(cell);
    }
}

#[cold]
fn refill(cells: &mut Vec<Goroutine>, shared: &Arc<Shared>, class: Class) -> Goroutine {
    Pool::take(shared, class, BATCH, |cell| cells.push(cell));
    // Handing cells out in rising order lets the processor prefetch them.
    cells.reverse();
    cells.pop().expect("a batch was taken")
}
