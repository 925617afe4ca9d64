//! Each id's decorations, as a list threaded through one array. Groups are copied to their targets.

use spirv::{Decoration as Kind, Op};

use super::Module;
use crate::error::Result;
use crate::limits::Budget;
use crate::reader::{Id, Inst, enumerant};

#[derive(Clone, Copy)]
pub struct Decoration {
    pub kind: Kind,
    pub member: Option<u32>,
    /// The first operand, or 0. For `LinkageAttributes`, the instruction's position.
    pub value: u32,
    /// Like [`Note::decorations`](super::Note).
    previous: u32,
}

/// Bounds each search. Only a struct can rightly have more, and its list is read just once.
const MOST_PER_ID: usize = 64;

impl Module<'_> {
    pub(super) fn index_annotation(&mut self, inst: Inst, budget: &mut Budget) -> Result<()> {
        let (target, member, kind, rest) = match inst.op {
            Op::Decorate | Op::DecorateId => inst.split().map(|([target, kind], rest)| (target, None, kind, rest))?,
            Op::MemberDecorate => {
                inst.split().map(|([target, member, kind], rest)| (target, Some(member), kind, rest))?
            }
            Op::GroupDecorate | Op::GroupMemberDecorate => return self.apply_group(inst, budget),
            _ => return Ok(()),
        };
        let value =
            if kind == Kind::LinkageAttributes as u32 { inst.position } else { rest.first().copied().unwrap_or(0) };
        self.decorate(target, Decoration { kind: enumerant!(Decoration, kind)?, member, value, previous: 0 }, budget)
    }

    fn apply_group(&mut self, inst: Inst, budget: &mut Budget) -> Result<()> {
        let ([group], targets) = inst.split()?;
        let shared: Vec<_> = self.decorations(group).collect();
        budget.spend(shared.len())?;
        for target in targets.chunks_exact(if inst.op == Op::GroupDecorate { 1 } else { 2 }) {
            for &decoration in &shared {
                self.decorate(target[0], Decoration { member: target.get(1).copied(), ..decoration }, budget)?;
            }
        }
        Ok(())
    }

    fn decorate(&mut self, target: Id, mut decoration: Decoration, budget: &mut Budget) -> Result<()> {
        budget.spend(1)?;
        let link = self.decorations.len() as u32 + 1;
        decoration.previous = std::mem::replace(&mut self.note_mut(target)?.decorations, link);
        self.decorations.push(decoration);
        Ok(())
    }

    /// Those of every id.
    pub fn all_decorations(&self) -> &[Decoration] {
        &self.decorations
    }

    /// Those of an id and of its members.
    #[inline]
    pub fn decorations_with_members(&self, id: Id) -> impl Iterator<Item = Decoration> {
        let follow = |link: u32| self.decorations.get((link as usize).wrapping_sub(1)).copied();
        let latest = self.notes.get(id as usize).and_then(|note| follow(note.decorations));
        std::iter::successors(latest, move |decoration| follow(decoration.previous))
    }

    /// Those of anything but a struct.
    #[inline]
    pub fn decorations(&self, id: Id) -> impl Iterator<Item = Decoration> {
        self.decorations_with_members(id).take(MOST_PER_ID)
    }

    /// The operand of the id's decoration of this kind.
    #[inline]
    pub fn decoration(&self, id: Id, kind: Kind) -> Option<u32> {
        self.decorations(id).find(|decoration| decoration.kind == kind).map(|decoration| decoration.value)
    }

    #[inline]
    pub fn has(&self, id: Id, kind: Kind) -> bool {
        self.decoration(id, kind).is_some()
    }
}
