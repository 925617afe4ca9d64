//! OpenCL-style kernels: the `Kernel` execution model, as clang and llvm-spirv emit it.
//!
//! A kernel is a compute shader to the same walk. What differs is here: control flow has no structure until
//! [`structure`] finds one, pointers are numbers ([`pointers`]), types have C's layout, vectors reach 16 components,
//! and the library is `OpenCL.std`. Where an instruction can be put in Vulkan's terms, it is passed on in them.

mod arguments;
mod builtins;
mod control;
mod copies;
mod frame;
mod groups;
mod images;
mod library;
mod memory;
mod pointers;
mod structure;
mod survey;
mod types;
mod variables;
mod vectors;

use ochre_ir::{Denormals, Shader, Value};
use spirv::{ExecutionMode, Op};

use self::control::Control;
use self::frame::Frame;
use self::survey::Survey;
use self::types::CTypes;
use super::Translator;

use crate::error::{Result, bail};
use crate::math::Real;
use crate::math::precise::{self, STRICT, exact};
use crate::module::{Entry, Module, Role};
use crate::options::Options;
use crate::reader::{Id, Inst};
use crate::signature::{Globals, Signature};
use crate::types::Shape;

const DEFAULT_WORKGROUP: [u32; 3] = [64, 1, 1];

/// Empty in a Vulkan shader.
#[derive(Default)]
pub struct Kernel {
    survey: Survey,
    types: CTypes,
    control: Control,
    frame: Frame,
    globals: Globals,
    size_hint: Option<[u32; 3]>,
    subgroup_size: Option<u32>,
    /// Where in shared memory the waves of a workgroup exchange values.
    exchange: Option<u32>,
}

pub fn translate(module: &Module, options: &Options) -> Result<Shader> {
    let (mut translator, entry) = prepare(module, options)?;
    translator.declare_built_ins()?;
    let parameters = translator.load_arguments(entry.function)?;
    translator.walk(entry.function, &parameters)?;
    Ok(translator.kernel.frame.settle(translator.b.finish()))
}

pub fn signature(module: &Module, options: &Options) -> Result<Signature> {
    let (mut translator, entry) = prepare(module, options)?;
    let (parameters, block_bytes) = translator.lay_out_arguments(entry.function)?;
    let arguments = parameters.into_iter().map(|(_, argument)| argument).collect();
    let (workgroup_size, globals) = (translator.b.info.workgroup_size, translator.kernel.globals);
    Ok(Signature { workgroup_size, arguments, block_bytes, globals })
}

/// Reads the modes and declarations.
fn prepare<'a>(module: &'a Module, options: &'a Options) -> Result<(Translator<'a>, &'a Entry<'a>)> {
    let entry = module.entry(options.entry_point, options.stage)?;
    let mut translator = Translator::new(module, options, entry, 64);

    translator.kernel.survey = Survey::of(module, entry.function)?;
    translator.float_defaults.require(STRICT);
    let info = translator.b.info_mut();
    (info.float_mode.f32.denormals, info.workgroup_size) = (Denormals::Preserve, [0; 3]);
    translator.apply_modes(entry, Op::ExecutionMode)?;
    translator.declare_program()?;
    translator.apply_modes(entry, Op::ExecutionModeId)?;
    translator.choose_workgroup_size()?;
    translator.settle_launch(entry)?;
    if let Some(size) = translator.kernel.subgroup_size {
        translator.b.info_mut().wave_size = size;
    }
    Ok((translator, entry))
}

impl Translator<'_> {
    pub(super) fn apply_kernel_mode(&mut self, mode: ExecutionMode, operands: Inst) -> Result<()> {
        match (mode, operands.operands) {
            // Only `mad` and `fma` are ever fused.
            (ExecutionMode::ContractionOff | ExecutionMode::VecTypeHint, _) => {}
            (ExecutionMode::LocalSizeHint, &[x, y, z]) => self.kernel.size_hint = Some([x, y, z]),
            (ExecutionMode::LocalSizeHintId, _) => self.kernel.size_hint = Some(self.extent(operands)?),
            (ExecutionMode::SubgroupSize, &[size @ (32 | 64)]) => self.kernel.subgroup_size = Some(size),
            (ExecutionMode::SubgroupSize, &[size]) => bail!(Unsupported, "subgroups of {size}; they hold 32 or 64"),
            _ => bail!(Unsupported, "the {mode:?} execution mode, in a kernel"),
        }
        Ok(())
    }

    fn choose_workgroup_size(&mut self) -> Result<()> {
        let required = Some(self.b.info.workgroup_size).filter(|&size| size != [0; 3]);
        let asked = self.options.kernel.and_then(|request| request.workgroup_size);
        if let (Some([x, y, z]), Some(asked)) = (required, asked)
            && asked != [x, y, z]
        {
            bail!(Mismatch, "the kernel requires a workgroup of {x}x{y}x{z}");
        }
        self.b.info_mut().workgroup_size = required.or(asked).or(self.kernel.size_hint).unwrap_or(DEFAULT_WORKGROUP);
        Ok(())
    }

    /// Like [`Translator::execute`].
    pub(super) fn execute_in_kernel(&mut self, inst: Inst) -> Result<()> {
        use Op::*;
        match inst.op {
            Variable => self.declare_private(inst),
            Load => self.load_through(inst),
            Store => self.store_through(inst),
            CopyMemory | CopyMemorySized => self.copy_through(inst),
            LifetimeStart | LifetimeStop => Ok(()),
            ExtInst if inst.operands.get(2).is_some_and(|&set| self.module.role(set) == Role::OpenclSet) => {
                self.library_call(inst)
            }
            ImageSampleExplicitLod | ImageRead | ImageWrite => self.texel_instruction(inst),
            ImageQueryFormat | ImageQueryOrder => bail!(Unsupported, "asking for an image's format"),
            op if (GroupAsyncCopy..=GroupSMax).contains(&op) => self.group_instruction(inst),
            op if super::atomics::is_atomic(op) => self.atomic_through(inst),
            AtomicFlagTestAndSet | AtomicFlagClear => self.atomic_flag(inst),
            _ => self.compute_in_kernel(inst),
        }
    }

    /// Takes all that a specialization constant may be, and passes on whatever a shader would do alike.
    fn compute_in_kernel(&mut self, inst: Inst) -> Result<()> {
        use Op::*;
        match inst.op {
            AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain => self.offset_pointer(inst),
            PtrEqual | PtrNotEqual | PtrDiff => self.relate_pointers(inst),
            PtrCastToGeneric | GenericCastToPtr | GenericCastToPtrExplicit => self.cast_pointer(inst),
            GenericPtrMemSemantics => self.fence_of_pointer(inst),
            ConvertPtrToU | ConvertUToPtr | Bitcast => self.reinterpret(inst),
            VectorShuffle | VectorExtractDynamic | VectorInsertDynamic | CompositeConstruct | Any | All
                if self.has_wide_vector(inst) =>
            {
                self.rearrange(inst)
            }
            op if vectors::is_componentwise(op) && self.has_wide_vector(inst) => self.each_component(inst),
            FDiv | FRem | FMod | IsFinite | IsNormal | SignBitSet | LessOrGreater | Ordered | Unordered => {
                self.float_instruction(inst)
            }
            SatConvertSToU | SatConvertUToS => {
                let (target, operands) = self.target(inst)?;
                self.conversion(target, operands)
            }
            _ => self.execute(inst),
        }
    }

    /// Those that Vulkan lacks, or asks less of.
    fn float_instruction(&mut self, inst: Inst) -> Result<()> {
        use ochre_ir::FloatCmp;
        let (target, operands) = self.target(inst)?;
        match inst.op {
            Op::FDiv => self.float_function(target, operands, |[a, b, _]| precise::divide(a, b)),
            Op::FRem => self.float_function(target, operands, |[a, b, _]| exact::fmod(a, b)),
            Op::FMod => self.float_function(target, operands, |[a, b, _]| exact::modulo(a, b)),
            Op::IsFinite => self.float_test(target, operands, |[x]| Real::is_finite(x)),
            Op::IsNormal => self.float_test(target, operands, |[x]| exact::is_normal(x)),
            Op::SignBitSet => self.float_test(target, operands, |[x]| x.has_sign()),
            Op::LessOrGreater => self.float_test(target, operands, |[a, b]| a.compare(FloatCmp::LessOrGreater, b)),
            Op::Ordered => self.float_test(target, operands, |[a, b]| a.compare(FloatCmp::Ordered, b)),
            _ => self.float_test(target, operands, |[a, b]| a.compare(FloatCmp::Unordered, b)),
        }
    }

    /// For a scalar, or a vector of up to four components that are not f16.
    fn spare_numbers(&mut self, which: usize, components: &[Value], shape: Shape) -> Result<Id> {
        let ty = self.type_of_shape(shape)?;
        let value = self.value_from(ty, components);
        Ok(self.spare_value(which, value))
    }

    fn spare_word(&mut self, which: usize, number: u32) -> Result<Id> {
        let word = self.b.word(number);
        self.spare_numbers(which, &[word], Shape::WORD)
    }
}
