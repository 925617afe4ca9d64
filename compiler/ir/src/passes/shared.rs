//! Gives shared memory only to what a shader can reach.
//!
//! Shaders size their arrays for the largest specialization, and shared memory often limits how many waves fit. So each
//! variable is cut to the bytes that its accesses can name, one that is never read is dropped, and the rest move down.

use crate::analysis::Uses;
use crate::memory::{Access, Space};
use crate::op::Op;
use crate::ray::RayOp;
use crate::shader::Shader;

/// Variables move by multiples of this, which keeps every access as aligned as it was.
const STEP: u32 = 16;

/// What is done to some part of shared memory.
#[derive(Clone, Copy, Default)]
struct Reach {
    end: u32,
    is_read: bool,
}

pub(super) struct Packing {
    /// By [`Access::object`]: how far it moves down, or nothing if it is dropped. Objects past the end follow the last.
    moves: Vec<Option<u32>>,
    pub bytes: u32,
}

impl Packing {
    pub fn unchanged(shader: &Shader) -> Self {
        Self { moves: vec![Some(0)], bytes: shader.info.shared_bytes }
    }

    pub fn of(shader: &Shader, uses: &Uses) -> Self {
        let (starts, declared) = (&shader.info.shared_variables, shader.info.shared_bytes);
        if declared == 0 || shader.info.stage.is_function() {
            return Self::unchanged(shader);
        }
        // The first stands for accesses that may touch any variable.
        let mut reaches = vec![Reach::default(); starts.len() + 1];
        for (_, inst) in shader.iter().filter(|&(value, _)| uses.is_live(value)) {
            match (inst.op, inst.op.access()) {
                (Op::Ray(RayOp::Stack(_) | RayOp::Call(_)) | Op::LoadPair(_) | Op::StorePair(_), _) => {
                    return Self::unchanged(shader);
                }
                (op, Some(access)) if access.space == Space::Shared => {
                    let object = Some(usize::from(access.object)).filter(|&object| object <= starts.len()).unwrap_or(0);
                    let limit = starts.get(object).filter(|_| object > 0).map_or(declared, |&next| next);
                    let end = shader.bits(inst.args[1]).max.saturating_add(access.bytes.into());
                    reaches[object].end = reaches[object].end.max(end.min(limit));
                    reaches[object].is_read |= !matches!(op, Op::Store(_));
                }
                _ => {}
            }
        }
        if reaches[0].end > 0 {
            let is_read = reaches.iter().any(|reach| reach.is_read);
            let bytes = reaches.iter().filter(|_| is_read).map(|reach| reach.end).max().unwrap_or(0);
            return Self { moves: vec![is_read.then_some(0)], bytes };
        }
        let mut packing = Self { moves: vec![None], bytes: 0 };
        for (&start, reach) in starts.iter().zip(&reaches[1..]) {
            let distance = reach.is_read.then(|| start.saturating_sub(packing.bytes) / STEP * STEP);
            packing.bytes = distance.map_or(packing.bytes, |distance| reach.end.max(start) - distance);
            packing.moves.push(distance);
        }
        packing
    }

    /// How far down an access moves. Nothing if no one would see what it does.
    pub fn distance(&self, access: Access) -> Option<u32> {
        self.moves[usize::from(access.object).min(self.moves.len() - 1)]
    }
}
