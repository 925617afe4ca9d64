//! Execution modes: the launch's sizes and the float controls.

use ochre_ir::{Denormals, Flags, Float, FragmentModes, Stage, Topology};
use spirv::{BuiltIn, Decoration, ExecutionMode, ExecutionModel, FPFastMathMode, Op};

use super::Translator;
use super::builtins::QuadShape;
use crate::error::{Result, bail, ensure, error};
use crate::limits;
use crate::module::Entry;
use crate::options::EntryFacts;
use crate::reader::{Id, Inst, enumerant};
use crate::types::Scalar;

/// What the entry point asks of float instructions that do not say themselves, by [`Float`].
#[derive(Default)]
pub struct FloatDefaults {
    flags: [Flags; 4],
    /// The module wants f16 results rounded to nearest, where otherwise it has no wish.
    pub nearest_f16: bool,
}

impl FloatDefaults {
    /// An invariant output must come out the same in every shader that computes it the same way.
    pub fn forbid_fusing(&mut self) {
        self.require(Flags::EXACT);
    }

    pub fn require(&mut self, more: Flags) {
        self.flags.iter_mut().for_each(|flags| *flags |= more);
    }
}

fn fast_math_flags(mode: u32) -> Flags {
    use FPFastMathMode as Mode;
    let mode = Mode::from_bits_retain(mode);
    let mut flags = Flags::empty();
    flags.set(Flags::EXACT, !mode.contains(Mode::ALLOW_CONTRACT | Mode::ALLOW_REASSOC));
    flags.set(Flags::SPECIALS, !mode.contains(Mode::NOT_NAN | Mode::NOT_INF | Mode::NSZ));
    flags
}

pub fn has_workgroup(stage: Stage) -> bool {
    matches!(stage, Stage::Compute | Stage::Task | Stage::Mesh)
}

fn modes_of<'a>(modes: &[Inst<'a>], entry: &Entry) -> impl Iterator<Item = Inst<'a>> {
    modes.iter().copied().filter(|mode| mode.operands.first() == Some(&entry.function))
}

impl Translator<'_> {
    /// Applies the entry point's modes of one kind: those with literals, or those that name constants.
    pub(super) fn apply_modes(&mut self, entry: &Entry, op: Op) -> Result<()> {
        for inst in modes_of(&self.module.modes, entry).filter(|inst| inst.op == op) {
            self.apply_mode(inst).map_err(|error| inst.blame(error))?;
        }
        Ok(())
    }

    fn apply_mode(&mut self, inst: Inst) -> Result<()> {
        use ExecutionMode::*;
        let (mode, operands) = (enumerant!(ExecutionMode, inst.first::<2>()?[1])?, inst.skip(2));
        match mode {
            LocalSize => self.b.info_mut().workgroup_size = operands.first()?,
            LocalSizeId => self.b.info_mut().workgroup_size = self.extent(operands)?,
            DenormPreserve | DenormFlushToZero | SignedZeroInfNanPreserve | RoundingModeRTE | RoundingModeRTZ => {
                let format = match operands.first()? {
                    [16] => Float::F16,
                    [32] => Float::F32,
                    [64] => Float::F64,
                    [bits] => bail!(Invalid, "there is no {bits}-bit float"),
                };
                let all = &mut self.b.info_mut().float_mode;
                let controls = if format == Float::F32 { &mut all.f32 } else { &mut all.f16_f64 };
                match mode {
                    DenormPreserve => controls.denormals = Denormals::Preserve,
                    DenormFlushToZero => controls.denormals = Denormals::Flush,
                    RoundingModeRTZ => controls.round_to_zero = true,
                    RoundingModeRTE => self.float_defaults.nearest_f16 |= format == Float::F16,
                    _ => self.float_defaults.flags[format as usize] |= Flags::SPECIALS,
                }
            }
            FPFastMathDefault => {
                let [ty, mode] = operands.first()?;
                let format = self.shape(self.ty(ty)?)?.format()?;
                self.float_defaults.flags[format as usize] = fast_math_flags(self.literal(mode)?);
            }
            _ if self.module.is_kernel => self.apply_kernel_mode(mode, operands)?,
            EarlyFragmentTests => self.b.info_mut().fragment |= FragmentModes::EARLY_TESTS,
            PostDepthCoverage => self.b.info_mut().fragment |= FragmentModes::POST_DEPTH_COVERAGE,
            DepthGreater => self.b.info_mut().fragment |= FragmentModes::DEPTH_GREATER,
            DepthLess => self.b.info_mut().fragment |= FragmentModes::DEPTH_LESS,
            RequireFullQuadsKHR => self.b.info_mut().fragment |= FragmentModes::FULL_QUADS,
            // The outputs that are written say the same, and derivatives are always taken within a quad.
            OriginUpperLeft | DepthReplacing | DepthUnchanged | StencilRefReplacingEXT | QuadDerivativesKHR => {}
            OutputVertices | OutputPrimitivesEXT => {
                let [count] = operands.first()?;
                if count > limits::MESH_OUTPUTS {
                    bail!(TooLarge, "{mode:?} is {count}, and the limit is {}", limits::MESH_OUTPUTS);
                }
                let mesh = &mut self.b.info_mut().mesh;
                *(if mode == OutputVertices { &mut mesh.max_vertices } else { &mut mesh.max_primitives }) = count;
            }
            OutputPoints => self.b.info_mut().mesh.topology = Topology::Points,
            OutputLinesEXT => self.b.info_mut().mesh.topology = Topology::Lines,
            OutputTrianglesEXT => self.b.info_mut().mesh.topology = Topology::Triangles,
            DerivativeGroupQuadsKHR => self.interface.quads = Some(QuadShape::Squares),
            DerivativeGroupLinearKHR => self.interface.quads = Some(QuadShape::Rows),
            // Lanes always meet again at the end of a construct.
            MaximallyReconvergesKHR | SubgroupUniformControlFlowKHR => {}
            _ if super::is_node_mode(mode) => self.apply_node_mode(mode, operands)?,
            _ => bail!(Unsupported, "the {mode:?} execution mode, in a {:?} shader", self.options.stage),
        }
        Ok(())
    }

    fn settle_workgroup(&mut self, entry: &Entry) -> Result<()> {
        let module = self.module;
        let is_size = |&id: &Id| module.decoration(id, Decoration::BuiltIn) == Some(BuiltIn::WorkgroupSize as u32);
        let constants = module.declarations.iter().filter(|inst| inst.op.is_constant());
        if let Some(id) = constants.map(|inst| inst.operands[1]).find(is_size) {
            for (axis, &size) in self.slots_of(id, Scalar::WORD.times(3))?.iter().enumerate() {
                let size = self.b.constant(size).ok_or_else(|| error!(Invalid, "the workgroup size is undefined"))?;
                self.b.info_mut().workgroup_size[axis] = size;
            }
        } else {
            let sizes = [ExecutionMode::LocalSize, ExecutionMode::LocalSizeId].map(|mode| mode as u32);
            let has_size = modes_of(&module.modes, entry).any(|inst| sizes.contains(&inst.operands[1]));
            ensure!(has_size || module.is_kernel, "the entry point has no workgroup size");
        }

        let workgroup_size @ [x, y, z] = self.b.info.workgroup_size;
        match workgroup_size.into_iter().map(u64::from).fold(1, u64::saturating_mul) {
            0 => bail!(Invalid, "the workgroup size is {x}x{y}x{z}"),
            1..=limits::INVOCATIONS => {}
            _ => bail!(TooLarge, "a workgroup of {x}x{y}x{z} has more than {} invocations", limits::INVOCATIONS),
        }
        let is_even = x.is_multiple_of(2) && y.is_multiple_of(2);
        ensure!(
            self.interface.quads != Some(QuadShape::Squares) || is_even,
            "a workgroup of {x}x{y}x{z} does not divide into quads"
        );
        Ok(())
    }

    /// Fixes the workgroup and wave sizes.
    pub(super) fn settle_launch(&mut self, entry: &Entry) -> Result<()> {
        let has_workgroup = has_workgroup(self.options.stage);
        if has_workgroup {
            self.settle_workgroup(entry)?;
        }
        self.b.info_mut().mesh.is_nv = matches!(entry.model, ExecutionModel::TaskNV | ExecutionModel::MeshNV);
        let (workgroup_size, module) = (self.b.info.workgroup_size, self.module);
        let facts = EntryFacts {
            workgroup_size,
            spirv_version: module.version,
            uses_subgroups: module.uses_subgroups,
            uses_ray_queries: module.uses_ray_queries,
        };
        self.b.info_mut().wave_size = match (self.options.wave_size)(&facts) {
            size @ (32 | 64) => size,
            size => bail!(Mismatch, "a wave has 32 or 64 lanes, not {size}"),
        };
        if !has_workgroup {
            self.b.info_mut().workgroup_size = [self.b.info.wave_size, 1, 1];
        }
        Ok(())
    }

    /// Gives the builder the float controls of the instruction with this result.
    #[inline]
    pub(super) fn use_float_controls(&mut self, id: Id, format: Float) {
        let (mut flags, mut exact) = (self.float_defaults.flags[format as usize], Flags::empty());
        for decoration in self.module.decorations(id) {
            match decoration.kind {
                Decoration::NoContraction => exact = Flags::EXACT,
                Decoration::FPFastMathMode => flags = fast_math_flags(decoration.value),
                _ => {}
            }
        }
        self.b.float_flags = flags | exact;
    }

    /// For an instruction that reads one format and gives another, the stricter defaults count.
    pub(super) fn use_float_controls_of_both(&mut self, id: Id, formats: [Float; 2]) {
        self.use_float_controls(id, formats[0]);
        let first = self.b.float_flags;
        self.use_float_controls(id, formats[1]);
        self.b.float_flags |= first;
    }
}
