//! What OpenCL's images have beyond Vulkan's: literal samplers, sampling at integers, and f16 texels.

use ochre_hw::Layout;
use ochre_hw::descriptor::{AddressMode, Filter, LevelFilter, SamplerDescriptor};
use ochre_ir::{Float, Value};
use spirv::{Op, SamplerAddressingMode, SamplerFilterMode};

use crate::error::{Result, ensure};
use crate::math::convert::{Conversion, Number, Rounding};
use crate::math::{self, precise};
use crate::reader::{Id, Inst, enumerant};
use crate::translate::Translator;
use crate::translate::values::Meaning;
use crate::types::{Kind, Scalar};

/// In the descriptor's fixed point.
const LAST_LEVEL: u32 = 15 << 8;

impl Translator<'_> {
    pub(super) fn declare_sampler(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let [addressing, is_normalized, filter] = operands.first()?;
        ensure!(self.types[target.ty].kind == Kind::Sampler, "{} is not a sampler", self.types.describe(target.ty));
        let address_mode = match enumerant!(SamplerAddressingMode, addressing)? {
            SamplerAddressingMode::None | SamplerAddressingMode::ClampToEdge => AddressMode::CLAMP_LAST_TEXEL,
            SamplerAddressingMode::Clamp => AddressMode::CLAMP_BORDER,
            SamplerAddressingMode::Repeat => AddressMode::WRAP,
            SamplerAddressingMode::RepeatMirrored => AddressMode::MIRROR,
        };
        let is_nearest = enumerant!(SamplerFilterMode, filter)? == SamplerFilterMode::Nearest;
        let filter = if is_nearest { Filter::POINT } else { Filter::BILINEAR };
        let descriptor = SamplerDescriptor {
            address_modes: [address_mode; 3],
            unnormalized: is_normalized == 0,
            trunc_coord: is_nearest,
            max_lod: if is_normalized == 0 { 0 } else { LAST_LEVEL },
            mag_filter: filter,
            min_filter: filter,
            mip_filter: LevelFilter::POINT,
            ..Default::default()
        };
        let words = descriptor.pack().map(|word| self.b.word(word));
        let slots = [self.b.tuple(&words), self.b.word(0)];
        self.define_slots(target, &slots)
    }

    pub(super) fn convert_all(&mut self, components: &mut [Value], from: Number, format: Float, rounding: Rounding) {
        let conversion = Conversion { from, to: Number::Float(format), rounding, saturates: false };
        self.b.float_flags = precise::STRICT;
        math::with(&mut self.b, |e| components.iter_mut().for_each(|x| *x = conversion.apply(e, *x)));
    }

    /// Replaces an operand that is of this scalar with its value in f32.
    fn widen_operand(&mut self, id: &mut Id, scalar: Scalar) -> Result<()> {
        let (mut components, shape) = self.any_components(*id)?;
        if shape.scalar == scalar {
            self.convert_all(&mut components, scalar.as_number(true)?, Float::F32, Rounding::Default);
            *id = self.spare_numbers(0, &components, shape.of(Scalar::F32))?;
        }
        Ok(())
    }

    pub(super) fn texel_instruction(&mut self, inst: Inst) -> Result<()> {
        let mut operands = inst.operands.to_vec();
        if inst.op == Op::ImageWrite {
            inst.first::<3>()?;
            self.widen_operand(&mut operands[2], Scalar::F16)?;
            return self.execute(Inst { operands: &operands, ..inst });
        }
        let ((target, _), _) = (self.target(inst)?, inst.first::<4>()?);
        if inst.op == Op::ImageSampleExplicitLod {
            self.widen_operand(&mut operands[3], Scalar::WORD)?;
        }
        // A depth image gives a scalar.
        let shape = self.shape(target.ty)?;
        let texel =
            self.type_of_shape(if shape.scalar == Scalar::F16 { Scalar::F32 } else { shape.scalar }.times(4))?;
        operands[0] = self.spare(1, Meaning::Type(texel));
        self.execute(Inst { operands: &operands, ..inst })?;
        let (mut channels, _) = self.vector(target.id)?;
        if shape.scalar == Scalar::F16 {
            self.convert_all(&mut channels, Number::Float(Float::F32), Float::F16, Rounding::Default);
        }
        self.define_vector(target, &channels[..shape.len()], shape.scalar)
    }
}
