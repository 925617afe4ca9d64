//! The state in which the hardware starts a wave, and the other values that are available everywhere.
//!
//! A compute wave finds its user registers first, then the workgroup ids that it asked for, then the workgroup's
//! shape. `v0` holds the local id, in ten bits for each axis (RDNA3 manual, section 3.5).

use ochre_hw::isa::Opcode::*;
use ochre_ir::{self as ir, Input, Type, Value};

use super::{Selector, unsupported};
use crate::Error;
use crate::mir::{File, Kind, Op, Operand, Reg};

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
}

impl Selector<'_> {
    /// Gives operands to constants and inputs.
    pub(super) fn floating_values(&mut self) -> Result<Launch, Error> {
        let mut launch = Launch::default();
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
                        Input::Driver(_) => return Err(unsupported(inst)),
                        _ => {}
                    }
                    inputs.push((value, input));
                    continue;
                }
                _ => continue,
            };
            self.tables.values[value.index()].operand = operand;
        }

        let user_count = self.shader.info.user_data.len();
        let user = self.input(Reg::new(File::Scalar, 0), user_count);
        let mut next = user_count;
        let [x, y, z] = launch.workgroup_id;
        let [x, y, z, shape] = [x, y, z, launch.wave_id].map(|is_enabled| {
            next += usize::from(is_enabled);
            self.input(Reg::new(File::Scalar, next.saturating_sub(1)), is_enabled.into())
        });
        let local_ids = self.input(Reg::new(File::Vector, 0), 1);
        for (value, input) in inputs {
            self.tables.values[value.index()].operand = match input {
                Input::UserRegister(index) if usize::from(index) < user_count => user.part(index.into(), 1),
                Input::WorkgroupId(axis) => [x, y, z][usize::from(axis)],
                Input::WaveId => self.salu(SBfeU32, &[shape, Operand::constant(WAVE_ID_FIELD)]),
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

    fn input(&mut self, reg: Reg, size: usize) -> Operand {
        let mut def = self.program.new_temps(reg.file(), size);
        let operand = def;
        def.reg = reg;
        if size > 0 {
            self.program.push(Op::Input, &[def], &[]);
        }
        operand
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
            [width, 1, 1] if width <= lanes => local_ids,
            [width, ..] if width % lanes == 0 || width == info.invocations() => {
                self.valu(VAndB32, &[Operand::constant(lanes - 1), local_ids])
            }
            _ => self.count_below([Operand::constant(u32::MAX); 2]),
        }
    }
}
