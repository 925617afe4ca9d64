//! The state in which the hardware starts a wave, and the other values that are available everywhere.
//!
//! A compute wave finds its user registers first, then the workgroup ids that it asked for, then the workgroup's
//! shape. `v0` holds the local id, in ten bits for each axis (RDNA3 manual, section 3.5). A geometry wave
//! has eight system registers before its user registers, and must set EXEC itself. A fragment wave has the location of
//! its parameters after them, and then its rotations if it asks for those.

use ochre_hw::isa::Opcode::*;
use ochre_ir::{self as ir, Input, Stage, Type, Value};

use super::{Selector, unsupported};
use crate::Error;
use crate::mir::{File, Kind, Op, Operand, Reg, Temp};

const GEOMETRY_SYSTEM_SGPRS: usize = 8;
const GEOMETRY_VGPRS: u16 = 9;
/// A fragment wave's VGPRs come in groups of up to three, of which it may read only the first.
const FRAGMENT_VGPR_GROUP: u16 = 3;
const LOCAL_ID_BITS: u32 = 10;
/// The field of the workgroup's shape that numbers its waves, as `s_bfe_u32` takes it.
const WAVE_ID_FIELD: u32 = 5 << 16 | 20;

/// The optional parts of the launch state that a shader reads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launch {
    pub workgroup_id: [bool; 3],
    pub wave_id: bool,
    /// The last axis of the local id that the hardware fills in.
    pub last_local_axis: u32,
    /// A bit for each VGPR that a graphics stage reads.
    pub vector_inputs: u32,
    pub rotations: bool,
}

impl Selector<'_> {
    /// Gives operands to constants and inputs. As it sees every instruction first, it also counts absorbers.
    pub(super) fn floating_values(&mut self) -> Result<Launch, Error> {
        let mut launch = Launch::default();
        let mut scalar_arguments = 0;
        self.program.uses_stack = self.shader.info.stage.is_function();
        let mut inputs = smallvec::SmallVec::<[(Value, Input); 32]>::new();
        for (value, inst) in self.shader.iter() {
            let operand = match inst.op {
                ir::Op::Const(bits) if inst.ty == Type::Bool => {
                    self.tables.values[value.index()].is_whole = true;
                    self.constant_mask(bits != 0)
                }
                ir::Op::Const(bits) => Operand::constant(bits),
                ir::Op::Undef => Operand::new(Kind::Undefined, 0, self.size_of(inst.ty)),
                ir::Op::Input(input) if self.uses.is_live(value) => {
                    match input {
                        Input::LocalId(axis) => launch.last_local_axis = launch.last_local_axis.max(axis.into()),
                        Input::WorkgroupId(axis) => launch.workgroup_id[usize::from(axis)] = true,
                        Input::WaveId => launch.wave_id = true,
                        Input::Rotations => launch.rotations = true,
                        Input::Vector(index) => launch.vector_inputs |= 1 << (index % 32),
                        Input::Scalar(index) => scalar_arguments = scalar_arguments.max(usize::from(index) + 1),
                        Input::Driver(_) => return Err(unsupported(inst)),
                        _ => {}
                    }
                    inputs.push((value, input));
                    continue;
                }
                ir::Op::Ray(ir::RayOp::Call(_)) => {
                    self.program.uses_stack = true;
                    continue;
                }
                ir::Op::Float(op, format) if self.uses.is_live(value) => {
                    self.count_absorbers(op, format, inst);
                    continue;
                }
                _ => continue,
            };
            self.tables.values[value.index()].operand = operand;
        }

        // The registers are all claimed before any instruction could overwrite one.
        let stage = self.shader.info.stage;
        let is_geometry = matches!(stage, Stage::Vertex | Stage::Mesh);
        let first_user = if is_geometry { GEOMETRY_SYSTEM_SGPRS } else { 0 };
        let after_user = first_user + self.shader.info.user_data.len();
        let [x, y, z] = launch.workgroup_id.map(usize::from);
        let system_count =
            x + y + z + usize::from(launch.wave_id || stage == Stage::Fragment) + usize::from(launch.rotations);
        let system_count = if stage.is_function() { scalar_arguments } else { system_count };
        let sgprs = self.inputs(File::Scalar, after_user + system_count);
        let vgpr_count = launch.vector_inputs.checked_ilog2().unwrap_or(0) as u16 + 1;
        let vgprs = self.inputs(File::Vector, vgpr_count.into());
        self.program.launch_vgprs = match stage {
            Stage::Fragment => vgpr_count + FRAGMENT_VGPR_GROUP,
            _ if is_geometry => GEOMETRY_VGPRS,
            _ if stage.is_function() => vgpr_count,
            _ => 1,
        };
        if is_geometry {
            self.restore_exec(self.constant_mask(true), false);
        } else if stage == Stage::Fragment {
            if self.shader.iter().any(|(_, inst)| inst.op.loads_parameter()) {
                self.set_m0(sgprs.part(after_user, 1));
            }
            self.start_helpers();
        }

        let local_ids = vgprs.part(0, 1);
        for (value, input) in inputs {
            let sgpr = |index: usize| {
                (index < after_user + system_count)
                    .then(|| sgprs.part(index, 1))
                    .ok_or_else(|| unsupported(&self.shader[value]))
            };
            self.tables.values[value.index()].operand = match input {
                Input::UserRegister(index) => sgpr(first_user + usize::from(index))?,
                Input::Scalar(index) => sgpr(index.into())?,
                Input::Rotations => sgpr(after_user + 1)?,
                Input::Vector(index @ 0..32) => vgprs.part(index.into(), 1),
                Input::WorkgroupId(axis) => sgpr(after_user + [0, x, x + y][usize::from(axis)])?,
                Input::WaveId => self.salu(SBfeU32, &[sgpr(after_user + x + y + z)?, Operand::constant(WAVE_ID_FIELD)]),
                Input::LocalId(axis) => self.local_id(value, local_ids, axis.into()),
                Input::LaneId => self.lane_id(local_ids),
                Input::DataAddress => {
                    let address = self.program.new_temps(File::Scalar, 2);
                    self.program.push(Op::DataAddress, &[address], &[]);
                    address
                }
                _ => return Err(unsupported(&self.shader[value])),
            };
        }
        Ok(launch)
    }

    /// Temporaries for the first `count` registers of a file.
    fn inputs(&mut self, file: File, count: usize) -> Operand {
        const WIDEST: usize = 16;
        let first = Operand::temps_of(file, Temp(self.program.temps.len() as u32), 1);
        for start in (0..count).step_by(WIDEST) {
            let mut def = self.program.new_temps(file, WIDEST.min(count - start));
            def.reg = Reg::new(file, start);
            self.program.push(Op::Input, &[def], &[]);
        }
        first
    }

    fn local_id(&mut self, value: Value, packed: Operand, axis: u32) -> Operand {
        let [_, height, depth] = self.shader.info.workgroup_size;
        let field = [packed, Operand::constant(axis * LOCAL_ID_BITS), Operand::constant(LOCAL_ID_BITS)];
        if axis == 0 && height * depth == 1 {
            packed
        } else if self.divergence.is_divergent(value) {
            self.valu(VBfeU32, &field)
        } else {
            let first = self.first_lane(packed);
            self.salu(SBfeU32, &[first, Operand::constant(LOCAL_ID_BITS << 16 | (axis * LOCAL_ID_BITS))])
        }
    }

    fn lane_id(&mut self, local_ids: Operand) -> Operand {
        let (info, lanes) = (&self.shader.info, self.program.wave.lanes());
        match info.workgroup_size {
            _ if info.stage != Stage::Compute => self.count_below([Operand::constant(u32::MAX); 2]),
            [width, 1, 1] if width <= lanes => local_ids,
            [width, ..] if width % lanes == 0 || width == info.invocations() => {
                self.valu(VAndB32, &[Operand::constant(lanes - 1), local_ids])
            }
            _ => self.count_below([Operand::constant(u32::MAX); 2]),
        }
    }
}
