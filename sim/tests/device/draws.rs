//! Draws with a vertex shader that passes on a position and a colour, and a pixel shader that interpolates it.

use bytemuck::{Pod, Zeroable};
use ochre_hw::Layout;
use ochre_hw::address::base_registers;
use ochre_hw::amdgpu::ip;
use ochre_hw::descriptor::{BoundsCheck, BufferDescriptor};
use ochre_hw::isa::{self, ExportTarget, Flat, Inst, LdsDir, Opcode as Op, Operand, Salu, Sgpr, Valu, Vgpr};
use ochre_hw::pm4::{self, Packet};
use ochre_hw::regs::*;

use crate::harness::*;

const SIZE: usize = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Vertex {
    position: [f32; 4],
    color: [f32; 4],
}

fn export(target: ExportTarget, first: u8, count: u8) -> Inst {
    let src = [0, 1, 2, 3].map(|index| (index < count).then_some(Vgpr(first + index)));
    isa::Export { target, src, done: true, row: false }.into()
}

/// s8 and s9 point to the vertices, and s12 to s15 describe the attribute ring.
fn vertex_shader() -> Vec<Inst> {
    let load =
        |dst, offset| Flat { dst: Vgpr(dst), ..Flat::new(Op::GlobalLoadB128, Some(Vgpr(1)), Some(Sgpr(8)), offset) };
    let store = isa::Buffer::new(Op::BufferStoreB128, Vgpr(16), Sgpr(12), 0);
    vec![
        Valu::new(Op::VLshlrevB32, Vgpr(1), &[Operand::b32(5), Vgpr(5).into()]).into(),
        load(12, 0).into(),
        load(16, 16).into(),
        Valu::new(Op::VMbcntLoU32B32, Vgpr(2), &[Operand::b32(!0), Operand::ZERO]).into(),
        Salu::new(Op::SLshlB32, Sgpr(5), &[Sgpr(5).into(), Operand::b32(9)]).into(),
        Salu::control(Op::SWaitcnt, 0).into(),
        isa::Buffer { addr: Vgpr(2), idxen: true, soffset: Sgpr(5).into(), ..store }.into(),
        Salu::new(Op::SWaitcntVscnt, Sgpr::NULL, &[]).into(),
        export(ExportTarget::PRIMITIVE, 0, 1),
        export(ExportTarget::position(0), 12, 4),
    ]
}

fn pixel_shader() -> Vec<Inst> {
    let copy = |op, to: Sgpr, from: Sgpr| Inst::from(Salu::new(op, to, &[from.into()]));
    let mut code = vec![copy(Op::SMovB32, Sgpr::M0, Sgpr(0))];
    for channel in 0..4 {
        let (parameter, result) = (Vgpr(4 + channel), Vgpr(8 + channel));
        let step = |op, weight, addend: Vgpr| Valu {
            wait_exp: 0,
            ..Valu::new(op, result, &[parameter.into(), Vgpr(weight).into(), addend.into()])
        };
        code.push(LdsDir { op: Op::LdsParamLoad, dst: parameter, attribute: 0, channel, wait_vdst: 0 }.into());
        code.extend([step(Op::VInterpP10F32, 0, parameter), step(Op::VInterpP2F32, 1, result)].map(Inst::from));
    }
    code.push(export(ExportTarget::colour(0), 8, 4));
    code
}

/// The packets that prepare to draw triangles, and their float target.
fn prepare(device: &mut Device, vertices: &[Vertex]) -> (Vec<u32>, Buffer) {
    let mut upload = |shader: Vec<Inst>| {
        let mut code = Vec::new();
        shader.into_iter().chain([Salu::control(Op::SEndpgm, 0).into()]).for_each(|inst| inst.encode(&mut code));
        device.upload(&code).address
    };
    let (vertex_shader, pixel_shader) = (upload(vertex_shader()), upload(pixel_shader()));
    let (input, ring) = (device.upload(bytemuck::cast_slice(vertices)).address, device.buffer(6 << 16).address);
    let (color, depth) = (device.buffer(16 * (SIZE * SIZE) as u64), device.buffer(1 << 16).address);

    let mut stream = Vec::new();
    for info in ochre_hw::regs::all() {
        stream.extend((0..info.count).flat_map(|index| pm4::set_registers(info.at(index), 1).into_iter().chain([0])));
    }
    let mut set =
        |first: Reg, values: &[u32]| stream.extend(pm4::set_registers(first, values.len()).iter().chain(values));
    let (half, last, corner) = ((SIZE as f32 / 2.0).to_bits(), SIZE as u32 - 1, SIZE as u32 * 0x1_0001);
    let ring_descriptor = BufferDescriptor {
        stride: 16,
        swizzle: 3,
        index_stride: 2,
        bounds_check: BoundsCheck::DISABLED,
        ..BufferDescriptor::raw(ring, !0)
    };
    set(SpiShaderPgmLoEs::REG, &base_registers(vertex_shader));
    set(SpiShaderPgmLoPs::REG, &base_registers(pixel_shader));
    set(SpiShaderUserDataGs::REG, &[input as u32, (input >> 32) as u32]);
    set(SpiShaderUserDataGs::at(4), &ring_descriptor.pack());
    set(SpiAttributeRingBase::REG, &[(ring >> 16) as u32]);
    set(PaClVportXscale::REG, &[half, half, half, half, 1f32.to_bits(), 0]);
    set(PaScVportZmax::REG, &[1f32.to_bits()]);
    set(PaClGbVertClipAdj::REG, &[4f32, 1.0, 4.0, 1.0].map(f32::to_bits));
    [PaScScreenScissorBr::REG, PaScWindowScissorBr::REG, PaScGenericScissorBr::REG]
        .into_iter()
        .for_each(|reg| set(reg, &[corner]));
    for (low, high, address) in [
        (CbColorBase::REG, CbColorBaseExt::REG, color.address),
        (DbZReadBase::REG, DbZReadBaseHi::REG, depth),
        (DbZWriteBase::REG, DbZWriteBaseHi::REG, depth),
    ] {
        set(low, &base_registers(address)[..1]);
        set(high, &base_registers(address)[1..]);
    }
    macro_rules! set {
        ($($register:ident { $($field:ident: $value:expr),* })*) => {$(
            let mut register = $register::default();
            ($(register.$field,)*) = ($($value,)*);
            set($register::REG, &[register.bits()]);
        )*};
    }
    set! {
        VgtShaderStagesEn { primgen_en: true, gs_w32_en: true, primgen_passthru_en: true, primgen_passthru_no_msg: true }
        SpiShaderPgmRsrc1Gs { vgprs: 2 }
        SpiShaderPgmRsrc2Gs { user_sgpr: 8 }
        GeCntl { prims_per_subgrp: 10, verts_per_subgrp: 30 }
        GeMaxOutputPerSubgroup { max_verts_per_subgroup: 30 }
        GeMaxVtxIndx { value: !0 }
        VgtPrimitiveType { topology: Topology::TRIANGLE_LIST }
        VgtGsOutPrimType { primitive: OutputPrimitive::TRIANGLES }
        PaClClipCntl { dx_clip_space_def: true }
        PaClVteCntl { vport_ena: [true; 6], vtx_w0_fmt: true }
        PaSuVtxCntl { pix_center: true, round_mode: 2, quant_mode: 5 }
        PaScCliprectRule { rule: 0xffff }
        SpiShaderPgmRsrc1Ps { vgprs: 1 }
        SpiPsInControl { num_interp: 1, ps_w32_en: true }
        SpiPsInputEna { inputs: PixelInputs::PERSP_CENTER.bits() }
        SpiPsInputAddr { inputs: PixelInputs::PERSP_CENTER.bits() }
        SpiShaderColFormat { formats: [9, 0, 0, 0, 0, 0, 0, 0].map(ExportFormat) }
        DbZInfo { format: DepthFormat::FLOAT32, sw_mode: SwizzleMode::Z_64KB_X }
        DbDepthSizeXy { x_max: last, y_max: last }
        CbColorControl { mode: ColorMode::NORMAL }
        CbColorInfo { format: ColorFormat::C32_32_32_32, number_type: NumberType::FLOAT }
        CbColorAttrib2 { mip0_width: last, mip0_height: last }
    }
    set(CbTargetMask::REG, &[0xf, 0xf]);
    set(PaScAaMask::REG, &[!0, !0]);
    (stream, color)
}

/// Draws triangles, with `extra` state on top of the defaults.
fn render(vertices: &[Vertex], extra: &[[u32; 3]]) -> Outcome<Vec<[f32; 4]>> {
    let mut device = Device::open();
    let (mut stream, color) = prepare(&mut device, vertices);
    stream.extend(extra.as_flattened());
    let initiator = VgtDrawInitiator { source_select: IndexSource::AUTO, ..Default::default() };
    stream.extend(pm4::DrawIndexAuto { count: vertices.len() as u32, initiator }.encode());
    device.run(&[(ip::GFX, &stream)]).map(|()| (0..SIZE * SIZE).map(|pixel| color.read(16 * pixel)).collect())
}

/// A triangle that covers the target.
fn cover(depth: f32, color: f32) -> [Vertex; 3] {
    [[-1.0, -1.0], [3.0, -1.0], [-1.0, 3.0]].map(|[x, y]| Vertex { position: [x, y, depth, 1.0], color: [color; 4] })
}

/// With each vertex's colour equal to its clip position, a pixel's colour must project onto that pixel.
#[test]
fn clipped_triangles_interpolate_with_perspective() {
    let (mut random, mut drawn) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..20 {
        let positions = [(); 6].map(|()| {
            [(-3.0, 6.0), (-3.0, 6.0), (-0.5, 2.0), (-0.5, 3.0)].map(|(min, span)| min + span * random.f32())
        });
        let image = render(&positions.map(|position| Vertex { position, color: position }), &[]).unwrap();
        for (pixel, [x, y, z, w]) in image.into_iter().enumerate().filter(|(_, color)| *color != [0.0; 4]) {
            let centre = [pixel % SIZE, pixel / SIZE].map(|index| (index as f32 + 0.5) / (SIZE / 2) as f32 - 1.0);
            assert!(
                (x / w - centre[0]).abs() < 1e-3 && (y / w - centre[1]).abs() < 1e-3,
                "{positions:?} at {centre:?}"
            );
            assert!((-0.01..1.01).contains(&(z / w)), "{positions:?} at {centre:?} escapes depth clipping");
            drawn += 1;
        }
    }
    assert!(drawn > 10_000);
}

#[test]
fn blending_follows_submission_order_across_workgroups() {
    let triangles: Vec<_> = (1..=40).flat_map(|number| cover(0.5, number as f32)).collect();
    let (color_srcblend, color_destblend) = (BlendFactor::ONE, BlendFactor::ONE);
    let subtract = CbBlendControl {
        enable: true,
        color_srcblend,
        color_destblend,
        color_comb_fcn: BlendFunction::SUBTRACT,
        ..Default::default()
    };
    assert_eq!(render(&triangles, &[pm4::set_register(subtract)]).unwrap(), [[20.0; 4]; SIZE * SIZE]);
}

#[test]
fn the_depth_test_and_face_culling_choose_triangles() {
    let triangles = [cover(0.25, 1.0), cover(0.75, 2.0), cover(0.5, 3.0)].concat();
    let depth =
        DbDepthControl { z_enable: true, z_write_enable: true, zfunc: CompareFunction::GREATER, ..Default::default() };
    assert_eq!(render(&triangles, &[pm4::set_register(depth)]).unwrap(), [[2.0; 4]; SIZE * SIZE]);
    let cull = |face| pm4::set_register(PaSuScModeCntl { cull_back: true, face, ..Default::default() });
    assert_eq!(render(&triangles, &[cull(true)]).unwrap()[0], [3.0; 4]);
    assert_eq!(render(&triangles, &[cull(false)]).unwrap()[0], [0.0; 4]);
}

#[test]
fn state_that_would_corrupt_or_hang_loses_the_device() {
    let without_passthrough = VgtShaderStagesEn { primgen_en: true, gs_w32_en: true, ..Default::default() };
    for (state, cause) in [
        (pm4::set_register(CbColorAttrib2 { mip0_width: 7, mip0_height: 7, max_mip: 0 }), "its target is 8 by 8"),
        (pm4::set_register(SpiPsInputCntl { offset: 1, ..Default::default() }), "reads slot 1"),
        (pm4::set_register(SpiPsInputEna { inputs: 0 }), "loads some barycentrics"),
        (pm4::set_register(without_passthrough), "never sent GS_ALLOC_REQ"),
    ] {
        assert_lost(render(&cover(0.5, 1.0), &[state]), cause);
    }
}

#[test]
fn closing_the_device_stops_a_long_draw_that_makes_no_primitive() {
    let mut device = Device::open();
    let (mut stream, _) = prepare(&mut device, &cover(0.5, 1.0));
    // Indices past the buffer's end are zero, and so is the one that restarts.
    stream.extend(pm4::set_register(GeMultiPrimIbResetEn { reset_en: true, ..Default::default() }));
    stream.extend(pm4::NumInstances { count: 1000 }.encode());
    let initiator = VgtDrawInitiator { source_select: IndexSource::MEMORY, ..Default::default() };
    device.close_during(
        ip::GFX,
        &stream,
        &pm4::DrawIndex2 { count: u32::MAX, initiator, ..Default::default() }.encode(),
    );
}
