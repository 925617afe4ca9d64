//! What a device's rings share, and how submissions are ordered.
//!
//! The host may learn of progress in ways that cannot be seen from here, such as by polling memory. So it is taken to
//! know all that it could: every finished submission, and what lay before each word that a packet has written. Two
//! submissions therefore conflict only if the later was made before the earlier had finished.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::client::Unit;
use super::knowledge::{Knowledge, Moment};
use super::ledger::Ledger;
use super::rules::Rigour;
use super::timeline::{Pipeline, Timeline};
use crate::command::RingId;
use crate::fault::Result;

pub struct Tracker {
    pub(super) state: Mutex<State>,
    pub(super) rigour: Rigour,
}

/// All of it is dropped whenever the device is idle.
#[derive(Default)]
pub(super) struct State {
    pub ledger: Ledger,
    /// By [`Moment::ring`].
    pub pipelines: HashMap<usize, Pipeline>,
    /// The numbers of rings: by context, the ring that leads the gang, and the ring itself.
    numbers: HashMap<(u32, RingId, RingId), usize>,
    /// By GPU address: the last word that a packet wrote there, and what a ring that sees it thereby knows.
    pub signals: HashMap<u64, (u32, Arc<Knowledge>)>,
    pub host: Knowledge,
    /// What the host knew when it made each unfinished submission, by the host's time.
    pending: BTreeMap<u64, Knowledge>,
    submissions: u64,
}

impl State {
    pub fn pipeline(&mut self, ring: usize) -> &mut Pipeline {
        self.pipelines.get_mut(&ring).expect("a ring is started before it is used")
    }
}

/// A job, from when the host submits it.
pub struct Submission {
    tracker: Arc<Tracker>,
    moment: Moment,
    /// With their numbers. The leader comes first.
    rings: Vec<(RingId, usize)>,
    /// The kernel holds it back until other jobs have finished.
    is_held_back: bool,
}

impl Tracker {
    pub fn new(rigour: Rigour) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), rigour })
    }

    pub fn submit(
        self: &Arc<Self>,
        (context, leader): (u32, RingId),
        gang: impl Iterator<Item = RingId>,
        is_held_back: bool,
    ) -> Submission {
        let state = &mut *self.state.lock();
        state.submissions += 1;
        let moment = Moment { ring: Moment::HOST_RING, time: state.submissions };
        state.host.finish(&[Unit::Engine], moment);
        state.pending.insert(moment.time, state.host.clone());
        let numbered = std::iter::once(leader).chain(gang.filter(|&ring| ring != leader)).map(|ring| {
            let next = Moment::HOST_RING + 1 + state.numbers.len();
            (ring, *state.numbers.entry((context, leader, ring)).or_insert(next))
        });
        Submission { tracker: self.clone(), moment, rings: numbered.collect(), is_held_back }
    }
}

impl Submission {
    /// Starts one of its rings, which goes on from where the queue's last job left off.
    pub fn start(&self, ring: RingId) -> Option<Timeline<'_>> {
        let &(_, number) = self.rings.iter().find(|(own, _)| *own == ring)?;
        let state = &mut *self.tracker.state.lock();
        let known = if self.is_held_back { &state.host } else { &state.pending[&self.moment.time] };
        state.pipelines.entry(number).or_insert_with(|| Pipeline::new(ring, number)).start(known);
        Some(Timeline { tracker: &self.tracker, ring: number, submitted: self.moment })
    }

    /// Follows each ring's packets with the kernel's fence. The leader's is the one that signals, so it must cover all.
    pub fn finish(&self) -> Result<()> {
        let state = &mut *self.tracker.state.lock();
        let (mut signalled, mut unfinished) = (None, None);
        for (_, number) in &self.rings {
            let Some(pipeline) = state.pipelines.get_mut(number) else { continue };
            let fence = pipeline.fence();
            state.host.learn(&fence);
            unfinished = unfinished.or(pipeline.unfinished(signalled.get_or_insert(fence)));
        }
        unfinished.map_or(Ok(()), |access| Err(access.outlives_submission()))
    }
}

impl Drop for Submission {
    fn drop(&mut self) {
        let state = &mut *self.tracker.state.lock();
        state.pending.remove(&self.moment.time);
        // What a lost job leaves unfinished must not be held against the jobs of other contexts.
        let own = self.rings.iter().filter_map(|(_, number)| state.pipelines.get(number));
        own.for_each(|pipeline| state.host.finish(&Unit::ALL, pipeline.command.moment));
        match state.pending.first_key_value() {
            Some((_, oldest)) => state.ledger.sweep(oldest),
            None => *state = State::default(),
        }
    }
}
