//! Checks waits and hazards once for each way into a block, however often it runs.
//!
//! Both depend only on the instructions that a wave has run lately, never on its data. Their state counts time back from
//! the present, so it recurs: in a loop, and from one wave to the next. States are interned, and the state in which a
//! block leaves is remembered for each in which it was entered.

use std::hash::BuildHasher;
use std::rc::Rc;

use hashbrown::{HashMap, HashTable};
use ochre_hw::isa::{Inst, Message, Opcode, WaveSize};

use super::hazards::Hazards;
use super::waits::Scoreboard;
use super::{Listed, Verdict};
use crate::fault::{Result, ensure, fault};

/// All is forgotten when more transitions than this are known.
const MOST_TRANSITIONS: usize = 1 << 14;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct State {
    /// How many VGPRs the wave has.
    vgprs: usize,
    scoreboard: Scoreboard,
    hazards: Hazards,
}

impl State {
    fn check(&mut self, listed: &Listed, wave: WaveSize) -> Result<()> {
        if listed.vgpr_end > self.vgprs {
            let last = listed.vgpr_end - 1;
            return Err(match self.vgprs {
                0 => fault!("v{last} is used after the VGPRs were deallocated"),
                declared => fault!("v{last} is past the {declared} VGPRs that the shader declares"),
            });
        }
        if let Inst::Salu(send) = listed.inst
            && (send.op, Message(send.imm)) == (Opcode::SSendmsg, Message::DEALLOC_VGPRS)
        {
            ensure!(
                !self.scoreboard.scratch_stores_pending(),
                "deallocating VGPRs frees scratch, which has stores pending"
            );
            self.vgprs = 0;
        }
        self.scoreboard.check(listed)?;
        self.hazards.check(listed, wave)
    }
}

/// What a wave has in flight at the end of its current block.
#[derive(Clone, Default)]
pub struct Timing {
    /// Never that of another state, even after the transitions are forgotten.
    id: u64,
    state: Rc<State>,
}

impl Timing {
    pub fn stores_pending(&self) -> bool {
        self.state.scoreboard.stores_pending()
    }
}

#[derive(Default)]
pub struct Transitions {
    /// Each with its hash.
    states: HashTable<(u64, Timing)>,
    /// By the number of VGPRs.
    starts: HashMap<usize, Timing>,
    /// By the ids of a state and a block.
    known: HashMap<[u64; 2], Timing>,
    last_id: u64,
}

impl Transitions {
    pub(super) fn start(&mut self, vgprs: usize) -> Timing {
        if !self.starts.contains_key(&vgprs) {
            let timing = self.intern(State { vgprs, ..State::default() });
            self.starts.insert(vgprs, timing);
        }
        self.starts[&vgprs].clone()
    }

    /// Takes `timing` through `code`. No other code may ever have the same `id`.
    #[inline]
    pub fn follow<'l>(&mut self, timing: &mut Timing, id: u64, code: &'l [Listed], wave: WaveSize) -> Verdict<'l> {
        match self.known.get(&[timing.id, id]) {
            Some(next) => *timing = next.clone(),
            None => self.learn(timing, id, code, wave)?,
        }
        Ok(())
    }

    #[cold]
    fn learn<'l>(&mut self, timing: &mut Timing, id: u64, code: &'l [Listed], wave: WaveSize) -> Verdict<'l> {
        let mut state = State::clone(&timing.state);
        code.iter().try_for_each(|listed| state.check(listed, wave).map_err(|fault| (fault, listed)))?;
        if self.known.len() >= MOST_TRANSITIONS {
            *self = Self { last_id: self.last_id, ..Self::default() };
        }
        let next = self.intern(state);
        self.known.insert([timing.id, id], next.clone());
        *timing = next;
        Ok(())
    }

    fn intern(&mut self, state: State) -> Timing {
        let hash = self.known.hasher().hash_one(&state);
        let entry = self.states.entry(hash, |(_, known)| *known.state == state, |&(hash, _)| hash);
        let entry = entry.or_insert_with(|| {
            self.last_id += 1;
            (hash, Timing { id: self.last_id, state: Rc::new(state) })
        });
        entry.get().1.clone()
    }
}
