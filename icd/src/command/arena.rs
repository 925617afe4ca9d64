//! The GPU memory of one recording. It is kept across resets, so recording the same again allocates nothing.

use std::sync::Arc;

use ochre_winsys::{Block, Heap, Span};

use crate::{Result, fallible};

const FIRST_CHUNK_BYTES: usize = 4 << 10;
/// Chunks double in size this many times.
const DOUBLINGS: usize = 7;

pub struct Arena {
    heap: Arc<Heap>,
    chunks: Vec<Block>,
    in_use: usize,
}

impl Arena {
    pub fn new(heap: &Arc<Heap>) -> Self {
        Self { heap: heap.clone(), chunks: Vec::new(), in_use: 0 }
    }

    /// Another chunk of at least `bytes`. The caller must forget it before resetting or dropping the arena.
    pub fn next(&mut self, bytes: usize) -> Result<Span<'static>> {
        if self.chunks.get(self.in_use).is_none_or(|spare| spare.span().bytes() < bytes) {
            self.chunks.truncate(self.in_use);
            let bytes = bytes.max(FIRST_CHUNK_BYTES << self.in_use.min(DOUBLINGS));
            fallible::push(&mut self.chunks, self.heap.allocate(bytes as u64)?)?;
        }
        self.in_use += 1;
        // SAFETY: a chunk in use is freed only by `reset` or with the arena.
        Ok(unsafe { self.chunks[self.in_use - 1].span().detach() })
    }

    pub fn reset(&mut self, release: bool) {
        self.in_use = 0;
        if release {
            self.chunks.clear();
        }
    }
}
