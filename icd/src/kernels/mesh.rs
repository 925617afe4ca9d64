//! The kernel that rewrites the indirect arguments of `VK_NV_mesh_shader` as the firmware reads them.

use bytemuck::{Pod, Zeroable};
use ochre_ir::abi::FIRST_TASK_STRIDE;
use ochre_ir::{Access, Shader, Space};

use super::{argument, kernel};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Arguments {
    pub from: u64,
    /// An array of [`Draw`].
    pub to: u64,
    pub stride: u32,
    pub count: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Draw {
    pub groups: [u32; 3],
    /// Read by the first shader.
    pub first_task: u32,
}

const _: () = assert!(size_of::<Draw>() == FIRST_TASK_STRIDE as usize);

pub fn widen_draws() -> Shader {
    kernel("widen_mesh_draws", [64, 1, 1], |b, [index, ..]| {
        let count = argument!(b, Arguments.count);
        let has_work = b.lt_u(index, count);
        b.if_then(has_work, |b| {
            let (from, to, stride) =
                (argument!(b, Arguments.from), argument!(b, Arguments.to), argument!(b, Arguments.stride));
            let (source, target) = (b.mul(index, stride), b.mul(index, FIRST_TASK_STRIDE));
            let given = b.load(Access::new(Space::Global, 8), from, source);
            let ([tasks, first_task], one) = (b.split(given), b.word(1));
            let draw = b.tuple(&[tasks, one, one, first_task]);
            b.store(Access::new(Space::Global, 16), to, target, draw);
        });
    })
}
