//! The walk over one entry point. Each submodule adds one family of instructions to the [`Translator`].
//!
//! Every operand is checked, for its type and for dominance, before it reaches the builder.

mod arithmetic;
mod atomics;
mod builtins;
mod calls;
mod composites;
mod control;
mod conversions;
mod cooperative;
mod declarations;
mod descriptors;
mod dominance;
mod formulas;
mod glsl;
mod graphics;
mod images;
mod interface;
pub mod kernel;
mod lines;
mod memory;
mod modes;
mod nodes;
mod pointers;
mod products;
mod queries;
mod ray_queries;
mod rays;
mod sampling;
mod subgroups;
mod switch;
mod values;
mod variables;
mod varyings;
mod ycbcr;

use ochre_ir::{Builder, Clock, Info, LineId, Shader, Stage, Value};
use spirv::Op;

use self::control::Flow;
use self::dominance::Dominance;
use self::interface::Interface;
use self::lines::Files;
use self::modes::FloatDefaults;
use self::nodes::Nodes;
pub use self::nodes::is_mode as is_node_mode;
use self::pointers::Pointer;
use self::rays::Rays;
use self::values::Meaning;
use self::variables::Storage;
use crate::error::{Result, bail, ensure};
use crate::limits::Budget;
use crate::module::{Entry, Module};
use crate::options::Options;
use crate::reader::Inst;
use crate::types::{Shape, Types};

struct Translator<'a> {
    module: &'a Module<'a>,
    options: &'a Options<'a>,
    b: Builder,
    budget: Budget,
    types: Types,
    /// By id. Inlining a function again overwrites its ids.
    meanings: Vec<Meaning>,
    /// Every value's slots. A part of a composite shares the whole's.
    slots: Vec<Value>,
    pointers: Vec<Pointer>,
    dominance: Dominance,
    flow: Flow,
    storage: Storage,
    interface: Interface,
    rays: Rays,
    nodes: Nodes,
    kernel: kernel::Kernel,
    float_defaults: FloatDefaults,
    files: Files,
}

pub fn run(module: &Module, options: &Options) -> Result<Shader> {
    let entry = module.entry(options.entry_point, options.stage)?;
    let mut translator = prepare(module, options, entry, 64)?;
    // A cooperative matrix's type depends on the wave size, which in turn may depend on constants.
    let wave_size = translator.b.info.wave_size;
    if wave_size != 64 && module.declarations.iter().any(|inst| inst.op == Op::TypeCooperativeMatrixKHR) {
        translator = prepare(module, options, entry, wave_size)?;
    }
    translator.begin_rays();
    translator.settle_node(entry)?;
    translator.declare_globals(entry)?;
    translator.walk(entry.function, &[])?;
    translator.b.set_line(LineId::NONE);
    translator.export_outputs();
    translator.end_rays();
    translator.finish_node();
    Ok(translator.b.finish())
}

/// Reads the modes, types and constants, with a guess at the wave size.
fn prepare<'a>(module: &'a Module, options: &'a Options, entry: &Entry, wave_size: u32) -> Result<Translator<'a>> {
    let mut translator = Translator::new(module, options, entry, wave_size);
    options.node.map_or(Ok(()), |_| nodes::refuse_revision_1(module))?;
    translator.apply_modes(entry, Op::ExecutionMode)?;
    translator.declare_types_and_constants()?;
    translator.apply_modes(entry, Op::ExecutionModeId)?;
    translator.settle_launch(entry)?;
    Ok(translator)
}

impl<'a> Translator<'a> {
    fn new(module: &'a Module, options: &'a Options, entry: &Entry, wave_size: u32) -> Self {
        let capacity = (module.reader.word_count() / 4).min(1 << 16);
        Self {
            module,
            options,
            // The real sizes may depend on constants, which the builder itself evaluates.
            b: Builder::new(Info { stage: options.stage, ..Info::compute(&entry.name, [1; 3], wave_size) }, capacity),
            budget: Budget::new(),
            types: Types::default(),
            meanings: vec![Meaning::None; module.bound() + values::SPARE_IDS],
            slots: Vec::with_capacity(capacity),
            pointers: Vec::with_capacity(capacity / 8),
            dominance: Dominance::new(),
            flow: Flow::new(module.blocks.len()),
            storage: Storage::default(),
            interface: Interface::default(),
            rays: Rays::default(),
            nodes: Nodes::default(),
            kernel: kernel::Kernel::default(),
            float_defaults: FloatDefaults::default(),
            files: Files::default(),
        }
    }

    /// Translates any instruction of a block but its phis, calls and terminator.
    fn execute(&mut self, inst: Inst) -> Result<()> {
        match inst.op {
            Op::Load => self.load_instruction(inst),
            Op::Store => self.store_instruction(inst),
            Op::CopyMemory => self.copy_memory(inst),
            Op::Variable => self.declare_local(inst),
            Op::AccessChain | Op::InBoundsAccessChain | Op::PtrAccessChain => self.access_chain(inst),
            Op::ArrayLength => self.array_length(inst),
            Op::PtrEqual | Op::PtrNotEqual | Op::PtrDiff => self.compare_pointers(inst),
            Op::ControlBarrier | Op::MemoryBarrier => self.barrier_instruction(inst),
            Op::ReadClockKHR => self.read_clock(inst),
            Op::SelectionMerge | Op::LoopMerge | Op::AssumeTrueKHR => Ok(()),
            _ if self.module.is_non_semantic(inst) => {
                self.follow_line(inst);
                Ok(())
            }
            Op::ExtInst => self.extended(inst),
            Op::CooperativeMatrixLoadKHR => self.load_matrix(inst),
            Op::CooperativeMatrixStoreKHR => self.store_matrix(inst),
            Op::CooperativeMatrixMulAddKHR => self.multiply_matrices(inst),
            Op::ImageTexelPointer => self.texel_pointer(inst),
            op if (Op::SampledImage..=Op::ImageQuerySamples).contains(&op) => self.image_instruction(inst),
            op if (Op::DPdx..=Op::FwidthCoarse).contains(&op) => self.derivative(inst),
            Op::DemoteToHelperInvocation | Op::IsHelperInvocationEXT => self.helper_instruction(inst),
            Op::SetMeshOutputsEXT => self.set_mesh_counts(inst),
            Op::WritePackedPrimitiveIndices4x8NV => self.write_packed_indices(inst),
            Op::TraceRayKHR
            | Op::ExecuteCallableKHR
            | Op::ReportIntersectionKHR
            | Op::ConvertUToAccelerationStructureKHR => self.ray_instruction(inst),
            op if ray_queries::is_ray_query(op) => self.ray_query(inst),
            op if nodes::is_instruction(op) => self.node_instruction(inst),
            op if atomics::is_atomic(op) => self.atomic(inst),
            op if subgroups::is_subgroup(op) => self.subgroup(inst),
            _ => self.compute(inst),
        }
    }

    /// Translates an instruction that depends on its operands alone, as a specialization constant's does.
    fn compute(&mut self, inst: Inst) -> Result<()> {
        use Op::*;
        let translate = match inst.op {
            Undef
            | CopyObject
            | CopyLogical
            | ExpectKHR
            | Select
            | CompositeConstruct
            | CompositeExtract
            | CompositeConstructReplicateEXT
            | CompositeInsert
            | VectorShuffle
            | VectorExtractDynamic
            | VectorInsertDynamic => Self::composite,
            ConvertFToU | ConvertFToS | ConvertSToF | ConvertUToF | UConvert | SConvert | FConvert | QuantizeToF16
            | ConvertPtrToU | ConvertUToPtr | Bitcast => Self::conversion,
            Dot | VectorTimesScalar | MatrixTimesScalar | VectorTimesMatrix | MatrixTimesVector | MatrixTimesMatrix
            | OuterProduct | Transpose => Self::float_product,
            SDot | UDot | SUDot | SDotAccSat | UDotAccSat | SUDotAccSat => Self::integer_dot,
            CooperativeMatrixLengthKHR => Self::matrix_length,
            op => match arithmetic::translation(op) {
                Some(translate) => translate,
                None => bail!(Unsupported, "this instruction, in a {:?} shader", self.options.stage),
            },
        };
        let (target, operands) = self.target(inst)?;
        if self.types[target.ty].traits.cooperative.is_some() && cooperative::is_elementwise(inst.op) {
            return self.each_element(translate, target, operands);
        }
        translate(self, target, operands)
    }

    fn expect_stage(&self, stage: Stage) -> Result<()> {
        ensure!(
            self.options.stage == stage,
            "only a {stage:?} shader can do this, not a {:?} shader",
            self.options.stage
        );
        Ok(())
    }

    fn read_clock(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let is_local = self.scope(operands.first::<1>()?[0])? <= ochre_ir::Scope::Subgroup;
        let time = self.b.clock(if is_local { Clock::Wave } else { Clock::Device });
        self.define_reinterpreted(target, crate::few::Few::one(time), Shape::LONG)
    }
}
