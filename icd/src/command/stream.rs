//! A stream of packets in GPU memory, made of chunks that each end by jumping to the next.
//!
//! Writing never fails. If memory runs out, packets are dropped and [`Stream::finish`] reports it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ochre_hw::pm4::{self, Header, Location, NOP_PAD, Packet, WaitFunction};
use ochre_hw::regs::{Reg, Register};
use ochre_winsys::{Commands, Engine, Heap, Span};

use super::arena::Arena;
use crate::{Error, Result, fallible};

/// The rings fetch in units of this many dwords, and a chunk must be a whole number of them.
const FETCH_DWORDS: usize = 8;
const JUMP_DWORDS: usize = 4;
const SKIP_DWORDS: usize = 5;
/// Kept free at the end of each chunk for padding and the jump.
const TAIL_BYTES: usize = 4 * (FETCH_DWORDS + JUMP_DWORDS);
const POLL_INTERVAL: u32 = 4;

pub struct Stream {
    /// What is left of the open chunk, without its tail.
    free: Span<'static>,
    chunk: Span<'static>,
    /// The packets of the closed chunks, without padding or jumps.
    closed: Vec<Span<'static>>,
    closed_bytes: usize,
    /// The jump to the open chunk, which cannot be written until that chunk's length is known.
    jump: Option<Span<'static>>,
    start: Commands,
    arena: Arena,
    engine: Engine,
    error: Option<Error>,
}

impl Stream {
    pub fn new(heap: &Arc<Heap>, engine: Engine) -> Self {
        let (free, chunk, arena) = (Span::EMPTY, Span::EMPTY, Arena::new(heap));
        Self {
            free,
            chunk,
            closed: Vec::new(),
            closed_bytes: 0,
            jump: None,
            start: Commands::default(),
            arena,
            engine,
            error: None,
        }
    }

    /// Empties the stream, and keeps its memory for the next recording unless told to `release` it.
    pub fn reset(&mut self, release: bool) {
        (self.free, self.chunk, self.jump, self.error) = (Span::EMPTY, Span::EMPTY, None, None);
        self.start = Commands::default();
        self.closed.clear();
        self.closed_bytes = 0;
        self.arena.reset(release);
    }

    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// The first chunk of a finished stream.
    pub fn start(&self) -> Commands {
        self.start
    }

    /// The bytes of packets so far, without padding or jumps between chunks.
    pub fn position(&self) -> usize {
        self.closed_bytes + self.chunk.bytes().saturating_sub(TAIL_BYTES + self.free.bytes())
    }

    /// Where those bytes of a finished stream are, in order.
    pub fn addresses(&self) -> impl Iterator<Item = Range<u64>> {
        self.closed.iter().map(|packets| packets.address()..packets.address() + packets.bytes() as u64)
    }

    pub fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    #[inline(always)]
    pub fn packet(&mut self, packet: impl Packet) {
        self.emit(packet.encode().as_ref());
    }

    /// Adds a packet whose header says that it is for dispatches, and not for draws.
    #[inline(always)]
    pub fn compute_packet<P: Packet>(&mut self, packet: P) {
        let mut encoded = packet.encode();
        let words = encoded.as_mut();
        words[0] = Header { compute: true, ..Header::new(P::OPCODE, words.len() - 1) }.bits();
        self.emit(words);
    }

    #[inline]
    pub fn set(&mut self, register: impl Register) {
        self.emit(&pm4::set_register(register));
    }

    #[inline(always)]
    pub fn set_registers(&mut self, first: Reg, values: &[u32]) {
        self.emit_with_tail(&pm4::set_registers(first, values.len()), values);
    }

    /// Sets `count` registers, if that is any, and returns the place to which the caller must write their values.
    #[inline(always)]
    pub fn reserve_registers(&mut self, first: Reg, count: usize) -> Option<Span<'static>> {
        let head = (count > 0).then(|| pm4::set_registers(first, count))?;
        let space = self.reserve(size_of_val(&head) + 4 * count)?;
        space.write(0, &head);
        Some(space.part(size_of_val(&head), 4 * count))
    }

    /// Writes a word of memory before going on.
    pub fn write_word(&mut self, address: u64, value: u32) {
        self.emit(&word_write(address, value));
    }

    /// Holds later commands back until the word at `address` equals `reference`.
    pub fn wait_for_word(&mut self, address: u64, reference: u32) {
        self.packet(pm4::WaitRegMem {
            function: WaitFunction::EQUAL,
            in_memory: true,
            address,
            reference,
            mask: u32::MAX,
            poll_interval: POLL_INTERVAL,
            ..Default::default()
        });
    }

    /// Adds whole packets. Inlining lets their words go straight from registers to the stream. If they went through
    /// the stack, reading them back in wider units would stall for longer than all the rest of a draw takes.
    #[inline(always)]
    pub fn emit(&mut self, words: &[u32]) {
        if let Some(space) = self.reserve(size_of_val(words)) {
            space.write(0, words);
        }
    }

    /// Adds a packet that is given in two parts.
    #[inline(always)]
    pub fn emit_with_tail(&mut self, head: &[u32], tail: &[u32]) {
        if let Some(space) = self.reserve(size_of_val(head) + size_of_val(tail)) {
            space.write(0, head);
            space.write(size_of_val(head), tail);
        }
    }

    /// Adds a copy of a finished stream. Compute rings cannot call another stream, so both engines copy.
    pub fn append(&mut self, other: &Self) {
        for &packets in &other.closed {
            if let Some(space) = self.reserve(packets.bytes()) {
                space.copy_from(packets);
            }
        }
    }

    /// Starts packets, of at most `dwords` in all, that [`Stream::end_skip`] makes conditional.
    pub fn begin_skip(&mut self, dwords: usize) -> Option<Span<'static>> {
        self.make_room(4 * (SKIP_DWORDS + dwords))?;
        self.free.take(4 * SKIP_DWORDS)
    }

    /// Has the packets since `skip` run only if the word at `address` is not zero.
    pub fn end_skip(&mut self, skip: Option<Span>, address: u64) {
        if let Some(skip) = skip.filter(|_| self.error.is_none()) {
            assert!(
                self.chunk.address() <= skip.address() && skip.address() < self.free.address(),
                "a skip spans two chunks"
            );
            let dwords = (self.free.address() - skip.address()) as u32 / 4 - SKIP_DWORDS as u32;
            skip.write(0, &pm4::CondExec { address, dwords }.encode());
        }
    }

    /// Ends a block of packets, which runs from the end of the last one or else from the stream's start. Returns how
    /// to reach it, and room for the `dwords` that must lead out of it. [`Stream::resume`] must follow the last.
    pub fn end_block(&mut self, dwords: usize) -> Option<(Commands, Span<'static>)> {
        self.make_room(4 * (FETCH_DWORDS + dwords))?;
        let used = (self.free.address() - self.chunk.address()) as usize / 4;
        self.emit(&[NOP_PAD; FETCH_DWORDS][..(used + dwords).next_multiple_of(FETCH_DWORDS) - used - dwords]);
        let ending = self.free.take(4 * dwords)?;
        let (chunk, free) = (self.chunk, self.free);
        self.close_chunk(0);
        let rest = free.bytes() + TAIL_BYTES;
        (self.chunk, self.free) = (chunk.part(chunk.bytes() - rest, rest), free);
        Some((self.start, ending))
    }

    /// Goes on after blocks. The stream starts at `start`, and `jump` is to lead here.
    pub fn resume(&mut self, start: Commands, jump: Span<'static>) {
        (self.start, self.jump) = (start, Some(jump));
        // A jump cannot lead to nothing.
        self.emit(&[NOP_PAD]);
    }

    pub fn finish(&mut self) -> Result {
        self.close_chunk(0);
        self.error.map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn reserve(&mut self, bytes: usize) -> Option<Span<'static>> {
        self.make_room(bytes)?;
        self.free.take(bytes)
    }

    /// Makes sure that the next `bytes` lie in one chunk.
    #[inline(always)]
    fn make_room(&mut self, bytes: usize) -> Option<()> {
        if self.free.bytes() < bytes { self.open_chunk(bytes) } else { Some(()) }
    }

    #[cold]
    fn open_chunk(&mut self, bytes: usize) -> Option<()> {
        if self.error.is_some() {
            return None;
        }
        let next = self.arena.next(bytes + TAIL_BYTES).inspect_err(|&error| self.fail(error)).ok()?;
        self.jump = self.close_chunk(JUMP_DWORDS);
        (self.chunk, self.free) = (next, next.part(0, next.bytes() - TAIL_BYTES));
        Some(())
    }

    /// Pads the open chunk, if there is one, so that it is whole with `ending` more dwords. Returns the room for those.
    fn close_chunk(&mut self, ending: usize) -> Option<Span<'static>> {
        let chunk = std::mem::replace(&mut self.chunk, Span::EMPTY);
        let used = chunk.bytes().checked_sub(TAIL_BYTES + std::mem::replace(&mut self.free, Span::EMPTY).bytes())?;
        let dwords = (used / 4 + ending).next_multiple_of(FETCH_DWORDS);
        chunk.write(used, &[NOP_PAD; FETCH_DWORDS][..dwords - ending - used / 4]);
        self.closed_bytes += used;
        fallible::push(&mut self.closed, chunk.part(0, used)).unwrap_or_else(|error| self.fail(error));
        let (address, length) = (chunk.address(), dwords as u32);
        match self.jump.take() {
            Some(jump) => {
                jump.write(0, &pm4::IndirectBuffer { address, dwords: length, chain: true, valid: true }.encode())
            }
            None => self.start = Commands { address, dwords: length },
        }
        Some(chunk.part(4 * (dwords - ending), 4 * ending))
    }
}

pub fn word_write(address: u64, value: u32) -> [u32; 5] {
    let write = pm4::WriteData { destination: Location::MEMORY, confirm: true, address, ..Default::default() };
    let [header, control, low, high] = write.encode_with_tail(1);
    [header, control, low, high, value]
}

/// A finished stream prints as its decoded packets.
impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.closed.iter().try_for_each(|packets| {
            let mut words = vec![0; packets.bytes() / 4];
            packets.read(0, &mut words);
            pm4::describe(&words).fmt(f)
        })
    }
}
