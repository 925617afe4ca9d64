//! What a whole shader does to buffers, which can say more about one access than its decorations do.

use crate::analysis::Uses;
use crate::image::Dim;
use crate::info::Stage;
use crate::memory::{Access, AccessFlags, Modes, Space};
use crate::op::Op;
use crate::ray::RayOp;
use crate::shader::Shader;

#[derive(Clone, Copy)]
pub(super) struct Traffic {
    /// The objects that may change while the shader runs, in a way that it is entitled to see.
    changing: u64,
    pub has_atomics: bool,
}

impl Traffic {
    pub fn of(shader: &Shader, uses: &Uses) -> Self {
        const ANY: u64 = u64::MAX;
        // Its callers may have written anything.
        let is_called = shader.info.stage.is_function() && shader.info.stage != Stage::RayGeneration;
        let changed_by = |op: Op| match (op, op.access()) {
            (Op::Load(_), _) => 0,
            (_, Some(access)) if !matches!(access.space, Space::Shared | Space::Scratch) => {
                Access::overlapping(access.object)
            }
            (Op::Barrier(barrier), _) if barrier.modes.contains(Modes::BUFFER) => ANY,
            (Op::Image(image), _) if image.writes() && image.dim == Dim::Buffer => ANY,
            (Op::Ray(RayOp::Call(_)), _) => ANY,
            _ => 0,
        };
        let live = shader.iter().filter(|&(value, _)| uses.is_live(value));
        live.fold(Self { changing: if is_called { ANY } else { 0 }, has_atomics: false }, |so_far, (_, inst)| Self {
            changing: so_far.changing | changed_by(inst.op),
            has_atomics: so_far.has_atomics || matches!(inst.op, Op::Atomic(..)),
        })
    }

    pub fn refined(self, access: Access) -> Access {
        let is_plain = !access.flags.intersects(AccessFlags::COHERENT | AccessFlags::VOLATILE);
        let changes = self.changing & Access::overlapping(access.object) != 0;
        let is_constant = matches!(access.space, Space::Buffer | Space::Global) && is_plain && !changes;
        if is_constant { access.with(AccessFlags::READ_ONLY) } else { access }
    }
}
