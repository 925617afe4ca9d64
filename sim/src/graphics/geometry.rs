//! The geometry stage: launches vertex and mesh workgroups, and gathers their exports and attributes into meshlets.

use std::sync::Arc;

use ochre_hw::isa::ExportTarget;
use ochre_hw::regs::*;

use super::assembly::Subgroup;
use super::meshlet::{Meshlet, Primitive, RING_INTERLEAVE, Target, Vertex};
use super::rate::{ExportedRates, Rate};
use super::stage::{Export, Record, Stage};
use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::parallel;
use crate::registers::Registers;
use crate::shader::{Environment, WaveStart};
use crate::statistics::Statistics;

/// The most vertices, primitives or threads that a workgroup can have.
const MAX_ROWS: usize = 256;
/// One attribute of 32 rows. Offsets into the attribute ring count these.
const RING_UNIT_BYTES: usize = 16 * RING_INTERLEAVE;
const NULL_PRIMITIVE: u32 = 1 << 31;

pub struct Workgroup {
    /// The SGPRs from s8 on.
    pub user_data: Arc<[u32]>,
    pub input: Input,
}

pub enum Input {
    Vertices(Subgroup),
    Mesh([u32; 3]),
}

pub struct GeometryStage<'j> {
    environment: Environment<'j>,
    stage: Stage<'j>,
    stages: VgtShaderStagesEn,
    first_sgprs: [u32; 2],
    /// How many of v0 to v4, and of v5 to v8, are loaded.
    loaded_vgprs: [u8; 2],
    meshlet_size: SpiShaderGsMeshletDim,
    /// The most vertices and primitives that a workgroup may ask for.
    export_limits: [usize; 2],
    outputs: PaClVsOutCntl,
    has_primitive_payload: bool,
    corners: usize,
    provoking_last: bool,
    /// The hardware may turn any triangle. Here it does so when the pixel shader asks by how much, to test that.
    rotates: bool,
    /// Attributes for each row.
    pub slots: usize,
    ring: u64,
    /// How many workgroups the attribute ring has room for.
    ring_regions: usize,
}

impl<'j> GeometryStage<'j> {
    pub fn new(environment: Environment<'j>, registers: &Registers) -> Result<Self> {
        let stages = registers.get::<VgtShaderStagesEn>()?;
        let is_mesh = stages.gs_fast_launch == 2;
        ensure!(stages.primgen_en, "this generation has only the NGG pipeline, but primgen_en is off");
        ensure!(stages.gs_fast_launch == 0 || is_mesh, "fast launch mode {} is not modelled", stages.gs_fast_launch);
        ensure!(!stages.hs_en && (is_mesh || !stages.gs_en), "tessellation and geometry shaders are not modelled");
        ensure!(!registers.or_zero::<GeStereoCntl>().en_stereo, "stereo rendering is not modelled");
        let (meshlet_size, export_limits) = if is_mesh {
            let limits = registers.get::<SpiShaderGsMeshletExpAlloc>()?;
            (registers.get()?, [limits.max_exp_verts, limits.max_exp_prims].map(|limit| MAX_ROWS.min(limit as usize)))
        } else {
            (
                Default::default(),
                [MAX_ROWS.min(registers.get::<GeMaxOutputPerSubgroup>()?.max_verts_per_subgroup as usize), MAX_ROWS],
            )
        };
        let config = registers.get::<SpiVsOutConfig>()?;
        let slots =
            if config.no_pc_export { 0 } else { (config.vs_export_count + 1 + config.prim_export_count) as usize };
        let ring_bytes =
            ((registers.get::<SpiAttributeRingSize>()?.mem_size + 1) * environment.chip.shader_engines) << 16;
        let ring_regions = (ring_bytes as usize).min(RING_UNIT_BYTES << 15) / (16 * MAX_ROWS * slots.max(1));
        ensure!(ring_regions > 0, "an attribute ring of {ring_bytes} bytes cannot hold one workgroup");
        let gs_vgprs = [1, 2, 3, 5][registers.get::<SpiShaderPgmRsrc1Gs>()?.gs_vgpr_comp_cnt as usize];
        Ok(Self {
            environment,
            stage: Stage::geometry(environment, registers)?,
            stages,
            first_sgprs: [registers.or_zero::<SpiShaderPgmLoGs>().value, registers.or_zero::<SpiShaderPgmHiGs>().value],
            loaded_vgprs: [gs_vgprs, registers.get::<SpiShaderPgmRsrc2Gs>()?.es_vgpr_comp_cnt as u8 + 1],
            meshlet_size,
            export_limits,
            outputs: registers.get()?,
            has_primitive_payload: registers.or_zero::<VgtDrawPayloadCntl>().en_prim_payload,
            corners: match registers.get::<VgtGsOutPrimType>()?.primitive {
                OutputPrimitive::POINTS => 1,
                OutputPrimitive::LINES => 2,
                OutputPrimitive::TRIANGLES | OutputPrimitive::RECTANGLES => 3,
                other => return Err(fault!("output primitive {other:?} is not modelled")),
            },
            provoking_last: registers.get::<PaSuScModeCntl>()?.provoking_vtx_last,
            rotates: registers.or_zero::<SpiShaderPgmRsrc1Ps>().load_provoking_vtx,
            slots,
            ring: u64::from(registers.get::<SpiAttributeRingBase>()?.value) << 16,
            ring_regions,
        })
    }

    /// The user data of the next draw, which must be of the kind that the stage is set up for.
    pub fn user_data(&self, registers: &Registers, is_mesh: bool) -> Result<Arc<[u32]>> {
        let mode = self.stages.gs_fast_launch;
        ensure!(is_mesh == (mode == 2), "this kind of draw cannot run in fast launch mode {mode}");
        let resources = registers.get::<SpiShaderPgmRsrc2Gs>()?;
        registers
            .user_data::<SpiShaderUserDataGs>(resources.user_sgpr | u32::from(resources.user_sgpr_msb) << 5)
            .map(Arc::from)
    }

    pub fn run(&self, workgroups: &[Workgroup], statistics: &mut Statistics) -> Result<Vec<Meshlet>> {
        let start = |region| (region, self.environment.port(), Record::default());
        let results = parallel::map(workgroups, self.ring_regions, start, |(region, port, record), workgroup| {
            self.run_one(port, record, *region, workgroup)
        })?;
        Ok(results.into_iter().inspect(|(_, work)| *statistics += *work).map(|(meshlet, _)| meshlet).collect())
    }

    fn run_one(
        &self,
        port: &mut Port,
        record: &mut Record,
        region: usize,
        workgroup: &Workgroup,
    ) -> Result<(Meshlet, Statistics)> {
        let ring_offset = region * self.slots * MAX_ROWS / RING_INTERLEAVE;
        let (id, threads) = match &workgroup.input {
            Input::Vertices(subgroup) => ([0; 3], subgroup.vertices.len().max(subgroup.primitives.len())),
            Input::Mesh(id) => (*id, self.meshlet_size.threadgroup_size as usize + 1),
        };
        let waves = threads.div_ceil(self.stage.lanes());
        self.stage.run(port, record, (id, waves), &[], |wave, start| {
            start.set_exec(u64::MAX >> (64 - (threads - wave * self.stage.lanes()).min(self.stage.lanes())));
            self.start_wave(start, workgroup, [wave, waves].map(|count| count as u32), ring_offset as u32);
        })?;
        let mut work = record.work;
        let mut meshlet = self
            .gather(record, &workgroup.input)
            .map_err(|fault| fault.within(format_args!("workgroup {id:?} of the geometry stage")))?;
        match &workgroup.input {
            Input::Vertices(subgroup) => {
                (work.vertex_invocations, work.input_primitives) =
                    (subgroup.vertices.len() as u64, subgroup.primitives.len() as u64);
            }
            Input::Mesh(_) => {
                (work.mesh_invocations, work.mesh_primitives) = (threads as u64, meshlet.primitives.len() as u64)
            }
        }
        let rows = meshlet.primitives.last().map_or(0, |last| meshlet.vertices.len().max(last.row + 1));
        meshlet.attributes.resize(rows.next_multiple_of(RING_INTERLEAVE) * self.slots, [0; 4]);
        let address = self.ring + (ring_offset * RING_UNIT_BYTES) as u64;
        port.read_bytes(address, bytemuck::cast_slice_mut(&mut meshlet.attributes))?;
        Ok((meshlet, work))
    }

    fn start_wave(&self, start: &mut WaveStart, workgroup: &Workgroup, [wave, waves]: [u32; 2], ring_offset: u32) {
        let (lanes, place) = (self.stage.lanes(), waves << 28 | wave << 24);
        let first = wave as usize * lanes;
        start.set_sgprs(0, &self.first_sgprs);
        start.set_sgprs(8, &workgroup.user_data);
        let Subgroup { vertices, primitives } = match &workgroup.input {
            Input::Vertices(subgroup) => subgroup,
            Input::Mesh([x, y, z]) => {
                let [width, height, _] = self.meshlet_size.num_thread.map(|size| size + 1);
                start.set_sgprs(2, &[0, place, y << 16 | x, z << 16 | ring_offset, 0, 0]);
                return start.set_vgpr(0, |lane| {
                    let thread = (first + lane) as u32;
                    (thread % width) | (thread / width % height) << 10 | (thread / width / height) << 20
                });
            }
        };
        let in_wave = |count: usize| count.saturating_sub(first).min(lanes) as u32;
        let in_group = (primitives.len() << 22 | vertices.len() << 12) as u32;
        start.set_sgprs(
            2,
            &[in_group, place | in_wave(primitives.len()) << 8 | in_wave(vertices.len()), 0, ring_offset, 0, 0],
        );
        for register in 0..self.loaded_vgprs[0] {
            start.set_vgpr(register, |lane| {
                primitives.get(first + lane).map_or(0, |primitive| match (register, primitive.vertices) {
                    (0, [a, b, c]) if self.stages.primgen_passthru_en => a | b << 10 | c << 20,
                    (0, [a, b, _]) => a | b << 16,
                    (1, [_, _, c]) => c,
                    (2, _) => primitive.id,
                    _ => 0,
                })
            });
        }
        for register in 0..self.loaded_vgprs[1] {
            start.set_vgpr(5 + register, |lane| {
                vertices.get(first + lane).map_or(0, |vertex| [vertex.index, 0, 0, vertex.instance][register as usize])
            });
        }
    }

    /// How many vertices and primitives the workgroup promised to export.
    fn allocation(&self, record: &Record, input: &Input) -> Result<[usize; 2]> {
        let counts = match (input, record.allocation) {
            (Input::Vertices(subgroup), None) if self.stages.primgen_passthru_no_msg => {
                [subgroup.vertices.len(), subgroup.primitives.len()]
            }
            (_, None) => return Err(fault!("hang: the workgroup never sent GS_ALLOC_REQ")),
            (_, Some(_)) if self.stages.primgen_passthru_no_msg => {
                return Err(fault!("GS_ALLOC_REQ is sent despite primgen_passthru_no_msg"));
            }
            (_, Some(request)) => [request & 0xfff, request >> 12].map(|count| count as usize),
        };
        let ([vertices, primitives], limits) = (counts, self.export_limits);
        let fits = vertices <= limits[0] && primitives <= limits[1];
        ensure!(
            fits,
            "the workgroup exports {vertices} vertices and {primitives} primitives, beyond the limits {limits:?}"
        );
        Ok(counts)
    }

    /// If all primitives are culled, the attribute ring's entry goes to the next workgroup right after the last export
    /// (Mesa's `has_attr_ring_wait_bug`). RADV's own mesh shaders mostly do not wait.
    fn check_attribute_wait(&self, export: &Export, input: &Input) -> Result<()> {
        let must_wait = match input {
            Input::Vertices(_) => export.target != ExportTarget::PRIMITIVE && self.slots > 0,
            _ => self.environment.settings.pedantic,
        };
        let is_early = must_wait && export.done && export.stores_pending;
        ensure!(!is_early, "the last export comes before the attribute stores are waited for");
        Ok(())
    }

    fn gather(&self, record: &Record, input: &Input) -> Result<Meshlet> {
        let [vertex_count, primitive_count] = self.allocation(record, input)?;
        let mut vertices = vec![Vertex::default(); vertex_count];
        let (mut has_position, mut primitives) = ([false; MAX_ROWS], [None; MAX_ROWS]);
        // Position exports are numbered without gaps.
        let present = [
            true,
            self.outputs.vs_out_misc_vec_ena,
            self.outputs.vs_out_ccdist_vec_ena[0],
            self.outputs.vs_out_ccdist_vec_ena[1],
        ];
        for export in &record.exports {
            let first = export.row * self.stage.lanes();
            let rows = |count: usize| {
                (0..64)
                    .filter(|lane| export.exec >> lane & 1 != 0)
                    .map(move |lane| (first + lane, export.values(lane)))
                    .filter(move |(row, _)| *row < count)
            };
            self.check_attribute_wait(export, input)?;
            if export.target == ExportTarget::PRIMITIVE {
                rows(primitive_count).for_each(|(row, values)| primitives[row] = Some([values[0], values[1]]));
                continue;
            }
            let meaning = export
                .target
                .0
                .checked_sub(ExportTarget::position(0).0)
                .and_then(|index| (0..4).filter(|&meaning| present[meaning]).nth(index.into()));
            let meaning =
                meaning.ok_or_else(|| fault!("PA_CL_VS_OUT_CNTL expects no export to target {}", export.target.0))?;
            for (row, values) in rows(vertex_count) {
                let (vertex, floats) = (&mut vertices[row], values.map(f32::from_bits));
                match meaning {
                    0 => (vertex.position, has_position[row]) = (floats, true),
                    1 => {
                        vertex.rate =
                            if self.outputs.use_vtx_vrs_rate { Rate::decode(values[1] >> 2) } else { Rate::FINE };
                        (vertex.point_size, vertex.target) =
                            (floats[0], Target { layer: values[2] & 0x1fff, viewport: values[2] >> 16 & 15 })
                    }
                    _ => vertex.distances[4 * (meaning - 2)..][..4].copy_from_slice(&floats),
                }
            }
        }
        let mut meshlet = Meshlet { vertices, slots: self.slots, ..Meshlet::default() };
        for (row, exported) in primitives[..primitive_count].iter().enumerate() {
            let [indices, payload] =
                exported.ok_or_else(|| fault!("hang: primitive {row} of {primitive_count} is never exported"))?;
            if indices & NULL_PRIMITIVE != 0 {
                continue;
            }
            let mut vertices =
                [0, 1, 2].map(|corner: usize| (indices >> (10 * corner.min(self.corners - 1)) & 0x1ff) as usize);
            if vertices.iter().any(|&vertex| vertex >= vertex_count || !has_position[vertex]) {
                // The hardware would draw something arbitrary.
                ensure!(
                    !self.environment.settings.strict,
                    "primitive {row} uses vertices {vertices:?}, but not all have been exported"
                );
                continue;
            }
            let provoking = vertices[if self.provoking_last { 2 } else { 0 }];
            let (own, payload) =
                (meshlet.vertices[provoking].target, if self.has_primitive_payload { payload } else { 0 });
            let target = Target {
                layer: if self.outputs.use_vtx_render_target_indx { own.layer } else { payload & 0x1fff },
                viewport: if self.outputs.use_vtx_viewport_indx { own.viewport } else { payload >> 20 & 15 },
            };
            let rates = ExportedRates {
                provoking_vertex: meshlet.vertices[provoking].rate,
                primitive: Rate::decode(payload >> 28),
            };
            let continues_strip = matches!(input, Input::Vertices(subgroup) if subgroup.primitives.get(row).is_some_and(|input| input.continues_strip));
            let rotation = if self.rotates && self.corners == 3 { row % 3 } else { 0 };
            vertices.rotate_right(rotation);
            meshlet.primitives.push(Primitive { vertices, rotation, provoking, row, target, rates, continues_strip });
        }
        Ok(meshlet)
    }
}
