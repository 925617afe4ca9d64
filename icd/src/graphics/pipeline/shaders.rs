//! A pipeline's shaders in GPU memory, with the packets that select and connect them already encoded.

use ochre_compiler::Binary;
use ochre_hw::WaveSize;
use ochre_hw::pm4::{set_register, set_registers};
use ochre_hw::regs::*;
use ochre_ir::abi::UserData;
use ochre_ir::{FragmentModes, MeshInfo, Topology};
use ochre_stages::{FragmentInterface, GeometryInterface, Linked, Parameter, ParameterKind};
use ochre_winsys::Span;

use crate::Result;
use crate::command::stream::Stream;
use crate::debug::source::ShaderCode;
use crate::device::Device;
use crate::graphics::state::Dirty;
use crate::pipeline::program::Program;
use crate::preamble::Needs;

/// The vertices, and the primitives, that the hardware gathers for one workgroup of a vertex shader.
const VERTEX_GROUP_SIZE: u32 = 128;
/// Primitives for one shader engine at a time. The most, 256, is slower.
const PRIMITIVE_GROUP_SIZE: u32 = 252;
const INSTRUCTION_PREFETCH_UNIT: u32 = 128;
/// `SpiPsInputCntl::offset` for an input that does not come from the attribute ring. With `flat_shade`, it
/// asks for the three vertices' own values instead.
const NO_SLOT: u32 = 0x20;

pub struct Shaders {
    pub packets: Vec<u32>,
    /// Where the fragment stage's packets start.
    fragment_packets: usize,
    pub task: Option<Task>,
    pub geometry: UserRegisters,
    pub fragment: UserRegisters,
    /// The locations of the vertex attributes.
    pub attributes: u32,
    pub mesh_primitive: Option<OutputPrimitive>,
    pub colors: CbShaderMask,
    pub depth_control: DbShaderControl,
    pub is_per_sample: bool,
    pub allows_coarse_shading: bool,
    pub needs: Needs,
    _code: [Option<ShaderCode>; 2],
}

pub struct Task {
    pub program: Program,
    pub registers: UserRegisters,
}

/// What one stage's user registers hold, and where those are that change from draw to draw.
pub struct UserRegisters {
    first: Reg,
    pub contents: Box<[UserData]>,
    /// The base instance follows it.
    pub base_vertex: Option<Reg>,
    pub draw_index: Option<Reg>,
    pub view_index: Option<Reg>,
    pub grid_size: Option<Reg>,
    pub ring_entry: Option<Reg>,
    pub first_tasks: Option<Reg>,
    /// One that the shader does not read, for a packet that always writes.
    pub spare: Option<Reg>,
    /// The fields of the state that the registers are made from.
    pub state: Dirty,
}

impl UserRegisters {
    fn new<R: Register>(contents: &[UserData]) -> Self {
        let find = |wanted| contents.iter().position(|&data| data == wanted).map(|index| R::at(index as u32));
        let state = |data: &UserData| match data {
            UserData::SampleLocations(_) => Dirty::SAMPLES | Dirty::HAS_LOCATIONS,
            UserData::PrimitiveVertices => Dirty::TOPOLOGY,
            _ => Dirty::empty(),
        };
        Self {
            first: R::REG,
            state: contents.iter().map(state).collect(),
            contents: contents.into(),
            base_vertex: find(UserData::BaseVertex),
            draw_index: find(UserData::DrawIndex),
            view_index: find(UserData::ViewIndex),
            grid_size: find(UserData::GridSize(0)),
            ring_entry: find(UserData::TaskRingEntry),
            first_tasks: find(UserData::FirstTask),
            spare: (contents.len() < R::INFO.count as usize).then(|| R::at(contents.len() as u32)),
        }
    }

    /// See [`Stream::reserve_registers`].
    #[inline(always)]
    pub fn reserve(&self, stream: &mut Stream) -> Option<Span<'static>> {
        stream.reserve_registers(self.first, self.contents.len())
    }
}

impl Shaders {
    pub fn new(device: &Device, Linked { stages, geometry, fragment }: &Linked<Binary>) -> Result<Self> {
        let mut packets = Packets(Vec::with_capacity(128));
        let geometry_code = ShaderCode::upload(device, &stages.geometry)?;
        packets.geometry_program(&stages.geometry, geometry_code.address());
        packets.geometry_launch(&stages.geometry, geometry.mesh);
        packets.geometry_outputs(geometry);

        let fragment_packets = packets.0.len();
        let fragment_code = stages.fragment.as_ref().map(|it| ShaderCode::upload(device, it)).transpose()?;
        if let Some((binary, code)) = stages.fragment.as_ref().zip(fragment_code.as_ref()) {
            packets.fragment(binary, code.address(), fragment);
        } else {
            // The hardware always has a pixel shader.
            let empty = device.clears.without_color(device)?;
            packets.0.extend(&empty.packets[empty.fragment_packets..]);
        }
        let task = |binary: &Binary| -> Result<_> {
            Ok(Task {
                program: Program::new(device, binary)?,
                registers: UserRegisters::new::<ComputeUserData>(&binary.user_data),
            })
        };
        let scratch = |binary: &Option<Binary>| binary.as_ref().map_or(0, |it| it.scratch_bytes_per_wave);
        Ok(Self {
            packets: packets.0,
            fragment_packets,
            task: stages.task.as_ref().map(task).transpose()?,
            geometry: UserRegisters::new::<SpiShaderUserDataGs>(&stages.geometry.user_data),
            fragment: UserRegisters::new::<SpiShaderUserDataPs>(
                stages.fragment.as_ref().map_or(&[], |it| &it.user_data),
            ),
            attributes: geometry.attributes,
            mesh_primitive: geometry.mesh.map(|mesh| match mesh.topology {
                Topology::Points => OutputPrimitive::POINTS,
                Topology::Lines => OutputPrimitive::LINES,
                Topology::Triangles => OutputPrimitive::TRIANGLES,
            }),
            colors: CbShaderMask::from_bits(fragment.color_mask),
            depth_control: depth_control(fragment),
            is_per_sample: fragment.modes.contains(FragmentModes::PER_SAMPLE),
            allows_coarse_shading: fragment.allows_coarse_shading(),
            needs: Needs {
                draw_scratch_bytes_per_wave: stages.geometry.scratch_bytes_per_wave.max(scratch(&stages.fragment)),
                task_scratch_bytes_per_wave: scratch(&stages.task),
                ..Needs::default()
            },
            _code: [Some(geometry_code), fragment_code],
        })
    }

    /// A shader must find the depth attachment as it was before its own fragment's tests, unless it asks otherwise.
    pub fn order_for_reading_depth(&self) -> ZOrder {
        if self.depth_control.depth_before_shader { self.depth_control.z_order } else { ZOrder::LATE }
    }
}

fn depth_control(fragment: &FragmentInterface) -> DbShaderControl {
    let is_early = fragment.modes.contains(FragmentModes::EARLY_TESTS);
    let is_conservative = |mode| u32::from(fragment.writes_depth && fragment.modes.contains(mode));
    DbShaderControl {
        z_export_enable: fragment.writes_depth,
        stencil_test_val_export_enable: fragment.writes_stencil,
        mask_export_enable: fragment.writes_sample_mask,
        kill_enable: fragment.demotes,
        conservative_z_export: is_conservative(FragmentModes::DEPTH_LESS)
            | is_conservative(FragmentModes::DEPTH_GREATER) << 1,
        // A shader with side effects must run even for fragments that will fail the tests, or that change nothing.
        z_order: if fragment.writes_memory && !is_early { ZOrder::LATE } else { ZOrder::EARLY_THEN_LATE },
        depth_before_shader: is_early,
        pre_shader_depth_coverage_enable: fragment.modes.contains(FragmentModes::POST_DEPTH_COVERAGE),
        exec_on_hier_fail: fragment.writes_memory,
        exec_on_noop: fragment.writes_memory,
        ..Default::default()
    }
}

fn prefetch_size(binary: &Binary) -> u32 {
    binary.statistics.code_size.div_ceil(INSTRUCTION_PREFETCH_UNIT).min(63)
}

struct Packets(Vec<u32>);

impl Packets {
    fn set(&mut self, register: impl Register) {
        self.0.extend(set_register(register));
    }

    fn set_all(&mut self, first: Reg, values: impl ExactSizeIterator<Item = u32>) {
        if values.len() > 0 {
            self.0.extend(set_registers(first, values.len()).into_iter().chain(values));
        }
    }

    fn geometry_program(&mut self, binary: &Binary, address: u64) {
        self.set(SpiShaderPgmLoEs { value: (address >> 8) as u32 });
        self.set_all(SpiShaderPgmRsrc1Gs::REG, [binary.rsrc1, binary.rsrc2].into_iter());
        // Waves may start before there is room for their exports. That can deadlock if they hold scratch memory, or if
        // they fill every compute unit, so one unit is kept for pixel shaders.
        let starts_early = binary.scratch_bytes_per_wave == 0;
        self.set(SpiShaderPgmRsrc3Gs { cu_en: if starts_early { 0xfffd } else { 0xffff }, wave_limit: 0x3f });
        self.set(SpiShaderPgmRsrc4Gs {
            cu_en: true,
            late_alloc: if starts_early { 63 } else { 0 },
            inst_pref_size: prefetch_size(binary),
            ..Default::default()
        });
        self.set(GePcAlloc { oversub_en: starts_early, num_pc_lines: 255 });
    }

    fn geometry_launch(&mut self, binary: &Binary, mesh: Option<MeshInfo>) {
        let common = VgtShaderStagesEn {
            primgen_en: true,
            max_primgrp_in_wave: 2,
            gs_w32_en: binary.wave_size == WaveSize::Wave32,
            ..Default::default()
        };
        let (inputs, vertices, amplification) = if let Some(mesh) = mesh {
            let [vertices, primitives] = [mesh.max_vertices, mesh.max_primitives].map(|count| count.max(1));
            self.set(VgtShaderStagesEn { gs_en: true, gs_fast_launch: 2, ..common });
            self.set(VgtGsMaxVertOut { value: vertices });
            self.set(SpiShaderGsMeshletDim {
                num_thread: binary.workgroup_size.map(|size| size - 1),
                threadgroup_size: binary.workgroup_size.iter().product::<u32>() - 1,
            });
            self.set(SpiShaderGsMeshletExpAlloc { max_exp_verts: vertices, max_exp_prims: primitives });
            (1, vertices, primitives)
        } else {
            self.set(VgtShaderStagesEn {
                es_en: 2,
                primgen_passthru_en: true,
                primgen_passthru_no_msg: true,
                ..common
            });
            (VERTEX_GROUP_SIZE, VERTEX_GROUP_SIZE, 1)
        };
        self.set(GeMaxOutputPerSubgroup { max_verts_per_subgroup: vertices });
        self.set(GeNggSubgrpCntl { prim_amp_factor: amplification, thds_per_subgrp: 0 });
        self.set(GeCntl {
            prims_per_subgrp: inputs,
            verts_per_subgrp: inputs,
            prim_grp_size: PRIMITIVE_GROUP_SIZE,
            ..Default::default()
        });
    }

    fn geometry_outputs(&mut self, it: &GeometryInterface) {
        let has_payload = it.has_primitive_payload();
        self.set(VgtDrawPayloadCntl { en_prim_payload: has_payload, en_vrs_rate: true });
        self.set(SpiShaderIdxFormat { components: 1 + u32::from(has_payload) });
        self.set(SpiShaderPosFormat {
            components: std::array::from_fn(|i| if i < it.positions.into() { 4 } else { 0 }),
        });
        self.set(SpiVsOutConfig {
            vs_export_count: it.vertex_parameters.saturating_sub(1).into(),
            prim_export_count: it.primitive_parameters.into(),
            no_pc_export: it.vertex_parameters + it.primitive_parameters == 0,
        });
        let distances = it.clip_distances + it.cull_distances;
        self.set(PaClVsOutCntl {
            clip_dist_ena: (1 << it.clip_distances) - 1,
            // Points are never clipped, so their clip distances must cull.
            cull_dist_ena: (1 << distances) - 1,
            vs_out_ccdist_vec_ena: [distances > 0, distances > 4],
            use_vtx_point_size: it.writes_point_size,
            use_vtx_render_target_indx: it.writes_layer && !it.layer_per_primitive,
            use_vtx_viewport_indx: it.writes_viewport && !it.layer_per_primitive,
            use_vtx_vrs_rate: it.writes_shading_rate && !it.layer_per_primitive,
            vs_out_misc_vec_ena: it.has_miscellany(),
            vs_out_misc_side_bus_ena: it.positions > 1,
            ..Default::default()
        });
    }

    fn fragment(&mut self, binary: &Binary, address: u64, it: &FragmentInterface) {
        self.set(SpiShaderPgmLoPs { value: (address >> 8) as u32 });
        self.set_all(SpiShaderPgmRsrc1Ps::REG, [binary.rsrc1, binary.rsrc2].into_iter());
        self.set(SpiShaderPgmRsrc4Ps { inst_pref_size: prefetch_size(binary), ..Default::default() });
        self.set_all(SpiPsInputEna::REG, [it.inputs; 2].into_iter());
        self.set(SpiPsInControl {
            num_interp: it.parameters.len() as u32,
            bc_optimize_disable: true,
            ps_w32_en: binary.wave_size == WaveSize::Wave32,
            ..Default::default()
        });
        let input = |&Parameter { kind, slot }: &Parameter| SpiPsInputCntl {
            offset: match kind {
                ParameterKind::PointCoord => NO_SLOT,
                ParameterKind::PerVertex => NO_SLOT | u32::from(slot),
                _ => slot.into(),
            },
            flat_shade: matches!(kind, ParameterKind::Flat | ParameterKind::PerVertex),
            rotate_pc_ptr: kind == ParameterKind::PerVertex,
            prim_attr: kind == ParameterKind::PerPrimitive,
            pt_sprite_tex: kind == ParameterKind::PointCoord,
            ..Default::default()
        };
        self.set_all(SpiPsInputCntl::REG, it.parameters.iter().map(input).map(Register::bits));
        self.set(SpiShaderZFormat { format: it.depth_format });
        self.set(SpiShaderColFormat { formats: it.color_formats });
        self.set(CbShaderMask::from_bits(it.color_mask));
    }
}
