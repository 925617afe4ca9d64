//! What a whole shader does to memory, which can say more about one access than its decorations do.

use crate::analysis::Uses;
use crate::image::Dim;
use crate::info::Stage;
use crate::memory::{Access, AccessFlags, Modes, Space};
use crate::op::Op;
use crate::ray::RayOp;
use crate::shader::Shader;

#[derive(Clone, Copy)]
pub(super) struct Traffic {
    /// Whether a buffer may change while the shader runs, in a way that it is entitled to see.
    buffers_change: bool,
    /// The end of the shared memory that it can reach. 0 if it reads none.
    pub shared_end: u32,
}

impl Traffic {
    pub fn of(shader: &Shader, uses: &Uses) -> Self {
        const UNKNOWN: Traffic = Traffic { buffers_change: true, shared_end: u32::MAX };
        // Its callers may have written anything.
        if shader.info.stage.is_function() && shader.info.stage != Stage::RayGeneration {
            return UNKNOWN;
        }
        let mut traffic = Self { buffers_change: false, shared_end: 0 };
        let mut reads_shared = false;
        for (_, inst) in shader.iter().filter(|&(value, _)| uses.is_live(value)) {
            match (inst.op, inst.op.access()) {
                (op, Some(access)) if access.space == Space::Shared => {
                    reads_shared |= !matches!(op, Op::Store(_));
                    let end = shader.bits(inst.args[1]).max.saturating_add(access.bytes.into());
                    let is_pair = matches!(op, Op::LoadPair(_) | Op::StorePair(_));
                    traffic.shared_end = if is_pair { u32::MAX } else { traffic.shared_end.max(end) };
                }
                (Op::Load(_), _) => {}
                (_, Some(access)) => traffic.buffers_change |= access.space != Space::Scratch,
                (Op::Barrier(barrier), _) => traffic.buffers_change |= barrier.modes.contains(Modes::BUFFER),
                (Op::Image(image), _) => traffic.buffers_change |= image.writes() && image.dim == Dim::Buffer,
                (Op::Ray(RayOp::Stack(_)), _) => (reads_shared, traffic.shared_end) = (true, u32::MAX),
                (Op::Ray(RayOp::Call(_)), _) => return UNKNOWN,
                _ => {}
            }
        }
        Self { shared_end: if reads_shared { traffic.shared_end } else { 0 }, ..traffic }
    }

    pub fn refined(self, access: Access) -> Access {
        let is_plain = !access.flags.intersects(AccessFlags::COHERENT | AccessFlags::VOLATILE);
        let is_constant = matches!(access.space, Space::Buffer | Space::Global) && is_plain && !self.buffers_change;
        if is_constant { access.with(AccessFlags::READ_ONLY) } else { access }
    }
}
