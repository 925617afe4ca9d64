//! Images and texel buffers.

use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{self, CachePolicy, Encoding};
use ochre_ir::{self as ir, Access, AtomicOp, Dim, Extras, Image, ImageOp, Level, Space, Value};
use smallvec::SmallVec;

use super::Selector;
use super::memory::{Address, atomic_opcode};
use crate::mir::{File, Flags, IMAGE_ADDRESSES, Operand};

/// The sampling opcode with exactly these features. The plain ones have the lowest numbers.
fn sampling_opcode(image: Image) -> Option<Opcode> {
    use isa::Flags as F;
    let features = [
        (F::SAMPLER, true),
        (F::G16, false),
        (F::GATHER, image.op == ImageOp::Gather),
        (F::LOD_ZERO, image.level == Level::Zero),
        (F::LOD, image.level == Level::Explicit),
        (F::BIAS, image.level == Level::Bias),
        (F::GRADIENTS, image.level == Level::Gradients),
        (F::OFFSET, image.extras.contains(Extras::OFFSET)),
        (F::COMPARE, image.extras.contains(Extras::COMPARE)),
        (F::LOD_CLAMP, image.extras.contains(Extras::CLAMP)),
    ];
    let numbers = ImageSample.info().number..ImageGather4h.info().number;
    let mut opcodes = numbers.filter_map(|number| Opcode::from_number(Encoding::Mimg, number.into()));
    opcodes.find(|opcode| features.iter().all(|&(flag, is_wanted)| opcode.has(flag) == is_wanted))
}

fn image_opcode(image: Image) -> Option<Opcode> {
    let has_level = image.level == Level::Explicit;
    Some(match image.op {
        ImageOp::Sample | ImageOp::Gather => return sampling_opcode(image),
        ImageOp::QueryLevel => ImageGetLod,
        ImageOp::Load => [ImageLoad, ImageLoadMip][usize::from(has_level)],
        ImageOp::Store => [ImageStore, ImageStoreMip][usize::from(has_level)],
        ImageOp::Atomic(op) => match op {
            AtomicOp::Exchange => ImageAtomicSwap,
            AtomicOp::CompareExchange => ImageAtomicCmpswap,
            AtomicOp::Add => ImageAtomicAdd,
            AtomicOp::Sub => ImageAtomicSub,
            AtomicOp::MinU => ImageAtomicUmin,
            AtomicOp::MinS => ImageAtomicSmin,
            AtomicOp::MaxU => ImageAtomicUmax,
            AtomicOp::MaxS => ImageAtomicSmax,
            AtomicOp::And => ImageAtomicAnd,
            AtomicOp::Or => ImageAtomicOr,
            AtomicOp::Xor => ImageAtomicXor,
            AtomicOp::FloatAdd | AtomicOp::FloatMin | AtomicOp::FloatMax => return None,
        },
    })
}

fn hardware_dim(dim: Dim) -> Option<isa::Dim> {
    Some(match dim {
        Dim::Buffer => return None,
        Dim::D1 => isa::Dim::D1,
        Dim::D2 => isa::Dim::D2,
        Dim::D3 => isa::Dim::D3,
        Dim::Cube => isa::Dim::Cube,
        Dim::D1Array => isa::Dim::D1Array,
        Dim::D2Array => isa::Dim::D2Array,
        Dim::D2Samples => isa::Dim::D2Msaa,
        Dim::D2SamplesArray => isa::Dim::D2MsaaArray,
    })
}

impl Selector<'_> {
    pub(super) fn image(&mut self, value: Value, image: Image, inst: &ir::Inst) -> Option<Operand> {
        let [descriptor, coordinates, third, _] = inst.args;
        let is_atomic = matches!(image.op, ImageOp::Atomic(_));
        let mut size = usize::from(inst.ty.words());
        let access = Access::new(Space::Buffer, 4 * inst.ty.words()).with(image.flags);
        let descriptor = self.scalar_register(descriptor);
        let data = image.writes().then(|| self.vector(third));

        let (opcode, mut address) = match hardware_dim(image.dim) {
            Some(dim) => {
                let sampler = if image.has_sampler() { self.scalar_register(third) } else { Operand::NONE };
                let channels = data.filter(|_| is_atomic).map_or(image.channels, |data| (1 << data.size()) - 1);
                let mut address = Address::new(&[descriptor, sampler], u32::from(channels) | (dim as u32) << 8);
                address.srcs.extend(self.image_address(coordinates));
                (image_opcode(image)?, address)
            }
            None => {
                // A typed access covers the channels from the first on.
                let last = image.channels.checked_ilog2()? as usize;
                let opcode = match image.op {
                    ImageOp::Atomic(op) => atomic_opcode(op, access, true)?,
                    ImageOp::Load => {
                        size = last + 1;
                        [BufferLoadFormatX, BufferLoadFormatXy, BufferLoadFormatXyz, BufferLoadFormatXyzw][last]
                    }
                    ImageOp::Store if data?.size() == last + 1 => {
                        [BufferStoreFormatX, BufferStoreFormatXy, BufferStoreFormatXyz, BufferStoreFormatXyzw][last]
                    }
                    _ => return None,
                };
                (opcode, Address::new(&[descriptor, self.vector(coordinates), Operand::ZERO], 0))
            }
        };
        address.srcs.extend(data);
        let returns = size > 0 && (!is_atomic || self.uses.count(value) > 0);
        let def = returns.then(|| self.program.new_temps(File::Vector, size));
        let emitted = self.push_access(opcode, access, def.as_slice(), &address);
        emitted.flags |= Flags::INDEXED;
        if is_atomic {
            emitted.cache.set(CachePolicy::GLC, returns);
            emitted.flags.set(Flags::TIED, returns);
            emitted.flags |= Flags::FENCE;
        }
        Some(match def {
            Some(def) if def.size() > inst.ty.words().into() => {
                let wanted = (0..def.size()).filter(|channel| image.channels >> channel & 1 != 0);
                self.build(File::Vector, &wanted.map(|channel| def.part(channel, 1)).collect::<SmallVec<[_; 4]>>())
            }
            def => def.unwrap_or(Operand::NONE),
        })
    }

    /// The first address words can be in any registers. The last operand holds all the rest.
    fn image_address(&mut self, coordinates: Value) -> [Operand; IMAGE_ADDRESSES] {
        let parts = self.parts(coordinates);
        std::array::from_fn(|index| match parts.get(index..) {
            Some(rest @ [_, _, ..]) if index == IMAGE_ADDRESSES - 1 => self.build(File::Vector, rest),
            Some(&[word, ..]) => self.word_in_vector(word),
            _ => Operand::NONE,
        })
    }
}
