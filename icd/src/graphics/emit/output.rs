//! The depth and stencil tests, and blending.

use ash::vk;
use ochre_hw::regs::*;

use super::Draw;
use crate::command::stream::Stream;
use crate::graphics::MAX_COLOR_ATTACHMENTS;

pub fn depth_stencil(Draw { state, formats, .. }: &Draw, stream: &mut Stream) {
    let [front, back] = state.stencil_ops;
    let (tests_depth, tests_stencil) =
        (state.depth_test && formats.has_depth, state.stencil_test && formats.has_stencil);
    let tests_bounds = state.bounds_test && formats.has_depth;
    stream.set(DbDepthControl {
        z_enable: tests_depth,
        z_write_enable: tests_depth && state.depth_write,
        zfunc: state.depth_compare,
        depth_bounds_enable: tests_bounds,
        stencil_enable: tests_stencil,
        backface_enable: tests_stencil,
        stencilfunc: front.compare,
        stencilfunc_bf: back.compare,
    });
    if tests_bounds {
        stream.set_registers(DbDepthBoundsMin::REG, &state.depth_bounds.map(f32::to_bits));
    }
    if tests_stencil {
        let face = |face: usize| DbStencilrefmask {
            test_value: state.stencil_references[face] & 0xff,
            mask: state.stencil_compare_masks[face] & 0xff,
            write_mask: state.stencil_write_masks[face] & 0xff,
            op_value: 1,
        };
        let ops = DbStencilControl { front: front.ops, back: back.ops };
        stream.set_registers(DbStencilControl::REG, &[ops.bits(), face(0).bits(), face(1).bits()]);
    }
}

pub fn colors(Draw { state, shaders, formats, .. }: &Draw, stream: &mut Stream) {
    let has_dual_source = state.has_dual_source();
    let mut written = CbTargetMask::default();
    let mut controls = [CbBlendControl::default(); MAX_COLOR_ATTACHMENTS];
    let targets = if has_dual_source { 1 } else { MAX_COLOR_ATTACHMENTS };
    for (index, format) in formats.colors[..targets].iter().enumerate() {
        let Some(format) = format.filter(|_| state.writes[index] && shaders.colors.components[index] != 0) else {
            continue;
        };
        written.components[index] = state.write_masks[index].as_raw() & 0xf;
        if state.has_logic_op {
            controls[index].disable_rop3 = matches!(format.info.number, NumberType::FLOAT | NumberType::SRGB);
        } else if state.blends[index] && !format.is_integer() {
            controls[index] = state.equations[index];
        }
    }
    if has_dual_source {
        // The second source is blended as if it were the second target.
        controls[1] = controls[0];
    }
    stream.set_registers(CbBlendControl::REG, &controls.map(Register::bits));
    stream.set(written);
    let color = CbColorControl {
        mode: if written == CbTargetMask::default() { ColorMode::DISABLE } else { ColorMode::NORMAL },
        rop3: rop3(if state.has_logic_op { state.logic_op } else { vk::LogicOp::COPY }),
        disable_dual_quad: has_dual_source || state.has_logic_op,
    };
    // gfx11 can hang on conflicting exports when it blends single samples at full rate, so RADV and PAL slow it down.
    let is_slowed = state.samples == 1 && controls.iter().any(|control| control.enable);
    let depth = DbShaderControl {
        z_order: if state.depth_feedback { shaders.order_for_reading_depth() } else { shaders.depth_control.z_order },
        override_intrinsic_rate_enable: is_slowed,
        override_intrinsic_rate: if is_slowed { 2 } else { 0 },
        ..shaders.depth_control
    };
    stream.set_registers(CbColorControl::REG, &[color.bits(), depth.bits()]);
}

/// Vulkan numbers the operations by their truth tables, in the opposite order of bits to the hardware's.
fn rop3(op: vk::LogicOp) -> u32 {
    0x11 * ((op.as_raw() as u32).reverse_bits() >> 28)
}

pub fn blend_constants(draw: &Draw, stream: &mut Stream) {
    stream.set_registers(CbBlendConstant::REG, &draw.state.blend_constants.map(f32::to_bits));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logic_operations_become_their_truth_tables() {
        use vk::LogicOp as Op;
        let (source, target) = (0xcc, 0xaa);
        let expected = [source, target, source & !target, !source & target, source ^ target, !source | target];
        let ops = [Op::COPY, Op::NO_OP, Op::AND_REVERSE, Op::AND_INVERTED, Op::XOR, Op::OR_INVERTED];
        assert_eq!(ops.map(rop3), expected.map(|table: u32| table & 0xff));
    }
}
