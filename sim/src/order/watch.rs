//! Checks and collects the accesses that one thread makes for one packet.
//!
//! The tracker is consulted once for each page and kind of access, and answers with the bytes that are out of bounds:
//! nearly always none. From then on an access only sets bits, which reach the ledger when the watch is dropped.

use std::ops::Range;

use hashbrown::HashMap;

use super::bytes::{Bytes, PAGE_BYTES};
use super::client::{Client, Path, Use};
use super::rules::{Access, Missing};
use super::timeline::Timeline;
use crate::fault::Result;
use crate::memory::{ADDRESS_MASK, View};

/// The number of a page of host memory, and what is done to it.
type Key = (usize, Client, Use);

struct Page {
    number: usize,
    access: Access,
    /// False for memory that needs no barriers.
    is_checked: bool,
    touched: Box<Bytes>,
    suspect: Option<Box<Bytes>>,
}

pub struct Watch<'j> {
    timeline: Timeline<'j>,
    view: &'j View,
    /// Who makes the next accesses, unless those need no barriers.
    pub client: Option<Client>,
    pub instruction: Option<u64>,
    /// If asked for, the GPU addresses that the instruction has touched.
    pub accesses: Vec<(Range<u64>, Use)>,
    pub keeps_accesses: bool,
    /// Whether a shader has invalidated its own vector caches, as it does to make earlier writes visible.
    pub has_invalidated: bool,
    pages: Vec<Page>,
    indices: HashMap<Key, usize>,
    latest: Option<(Key, usize)>,
}

impl<'j> Watch<'j> {
    pub fn new(timeline: Timeline<'j>, view: &'j View, client: Client) -> Self {
        let (instruction, accesses, keeps_accesses, has_invalidated, pages, indices, latest) = Default::default();
        let client = Some(client);
        Self { timeline, view, client, instruction, accesses, keeps_accesses, has_invalidated, pages, indices, latest }
    }

    /// Checks an access to the addresses `host`, which start at `address` for the GPU.
    #[inline]
    pub fn touch(
        &mut self,
        mut address: u64,
        Range { mut start, end }: Range<usize>,
        client: Client,
        usage: Use,
    ) -> Result<()> {
        while start < end {
            let (key, first) = ((start / PAGE_BYTES, client, usage), start % PAGE_BYTES);
            let bytes = first..PAGE_BYTES.min(first + end - start);
            let index = match self.latest {
                Some((latest, index)) if latest == key => index,
                _ => self.find(key, address),
            };
            let page = &mut self.pages[index];
            page.touched.insert(bytes.clone());
            if page.access.instruction != self.instruction {
                page.access.instruction = None;
            }
            if self.keeps_accesses && page.is_checked {
                let first = address & ADDRESS_MASK;
                self.accesses.push((first..first + bytes.len() as u64, usage));
            }
            if page.suspect.is_some() {
                self.examine(index, address, bytes.clone())?;
            }
            (start, address) = (start + bytes.len(), address.wrapping_add(bytes.len() as u64));
        }
        Ok(())
    }

    fn find(&mut self, key: Key, address: u64) -> usize {
        let index = *self.indices.entry(key).or_insert(self.pages.len());
        if index == self.pages.len() {
            let page = self.open(key, address);
            self.pages.push(page);
        }
        self.latest = Some((key, index));
        index
    }

    #[cold]
    fn open(&self, (number, client, usage): Key, address: u64) -> Page {
        let state = &mut *self.timeline.tracker.state.lock();
        let pipeline = &state.pipelines[&self.timeline.ring];
        let access = Access { command: pipeline.command, client, usage, instruction: self.instruction };
        let is_checked =
            !pipeline.managed.contains(&(address & ADDRESS_MASK)) && self.view.is_backed(number * PAGE_BYTES);
        let (known, mut suspect) = (pipeline.known_at(client.gate), None);
        if is_checked {
            let mut add = |bytes: &Bytes| {
                if !bytes.is_empty() {
                    suspect.get_or_insert_with(|| Box::new(Bytes::NONE)).add(bytes);
                }
            };
            state.ledger.conflicts(number, &access, known, self.timeline.tracker.rigour, |_, bytes, _| add(bytes));
            if access.stale_since(self.timeline.submitted, known, || self.view.is_cached(address)).is_some() {
                add(&Bytes::ALL);
            }
        }
        if state.ledger.meets(number, &access, known, self.timeline.tracker.rigour) {
            state.pipeline(self.timeline.ring).synchronises_itself = true;
        }
        Page { number, access, is_checked, touched: Box::new(Bytes::NONE), suspect }
    }

    /// Fails if any of `bytes`, the first of which is at `address`, is in conflict.
    #[cold]
    fn examine(&self, index: usize, address: u64, bytes: Range<usize>) -> Result<()> {
        let Page { number, access, suspect: Some(suspect), .. } = &self.pages[index] else { return Ok(()) };
        for (address, byte) in (address..).zip(bytes).filter(|&(_, byte)| suspect.contains(byte)) {
            if access.usage == Use::Read && self.has_written(*number, access.client, byte) {
                continue;
            }
            let state = self.timeline.tracker.state.lock();
            let pipeline = &state.pipelines[&self.timeline.ring];
            let (known, mut fault) = (pipeline.known_at(access.client.gate), None);
            state.ledger.conflicts(*number, access, known, self.timeline.tracker.rigour, |earlier, bytes, missing| {
                let is_own_affair =
                    pipeline.synchronises_itself && access.client.is_shader() && earlier.client.is_shader();
                let is_seen_to = match missing {
                    Missing::Wait(_) => is_own_affair,
                    Missing::Invalidation(_) => self.has_invalidated && access.client.path == Path::Vector,
                    Missing::BackendFlush => false,
                };
                if bytes.contains(byte) && !is_seen_to {
                    fault = Some(access.conflict(address, earlier, missing));
                }
            });
            let stale = || access.stale_since(self.timeline.submitted, known, || self.view.is_cached(address));
            fault.or_else(|| stale().map(|cache| access.stale_from_host(address, cache))).map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// A shader that reads what it wrote itself cannot get what was there before.
    fn has_written(&self, page: usize, client: Client, byte: usize) -> bool {
        self.indices.get(&(page, client, Use::Write)).is_some_and(|&index| self.pages[index].touched.contains(byte))
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let state = &mut *self.timeline.tracker.state.lock();
        for Page { number, access, touched, .. } in self.pages.drain(..).filter(|page| page.is_checked) {
            state.pipeline(self.timeline.ring).latest[access.awaited_as() as usize] = Some(access);
            state.ledger.record(number, access, touched);
        }
    }
}
