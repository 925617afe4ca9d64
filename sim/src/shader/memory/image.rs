//! Image instructions: unpacks their addresses for the texture unit, and puts the results in registers.

use ochre_hw::isa::{self, Dim, Flags, Opcode, Vgpr};
use ochre_hw::regs::NumberType;

use super::atomic::Atomic;
use super::components::Components;
use crate::fault::{Result, ensure};
use crate::shader::alu::float::from_half;
use crate::shader::control::{Unit, not_modelled};
use crate::shader::wave::{ROW_LANES, Row, Wave, lanes_of};
use crate::texel::Texel;
use crate::texture::{Coordinates, Detail, Image, Lookup, Sampler};

/// The most dwords that an address can have.
const ADDRESS_DWORDS: usize = 13;

/// The address registers of half a wave, copied, since results may overwrite them.
struct Address([Row; ADDRESS_DWORDS]);

impl Address {
    fn of(inst: &isa::Image, wave: &Wave, half: usize) -> Address {
        let mut rows = [Row::ZERO; ADDRESS_DWORDS];
        let registers = inst.addr_runs().flat_map(|(first, count)| (0..count).map(move |dword| (first, dword.into())));
        rows.iter_mut().zip(registers).for_each(|(row, (first, dword))| *row = *wave.vgpr(first, dword, half));
        Address(rows)
    }

    fn lane(&self, lane: usize) -> Fields<'_> {
        Fields { rows: &self.0, lane }
    }
}

/// Reads the parts of one lane's address in turn. Each part starts in a new dword.
struct Fields<'a> {
    rows: &'a [Row],
    lane: usize,
}

impl Fields<'_> {
    /// `count` values, two to a dword if `halves`. The rest are zero.
    #[inline(always)]
    fn take(&mut self, count: u8, halves: bool) -> [u32; 5] {
        let mut values = [0; 5];
        for (index, value) in values.iter_mut().enumerate().take(count.into()) {
            let dword = self.rows[index >> u8::from(halves)].0[self.lane];
            *value = if halves { dword >> (index % 2 * 16) & 0xffff } else { dword };
        }
        self.rows = &self.rows[usize::from(count.div_ceil(1 + u8::from(halves)))..];
        values
    }

    #[inline(always)]
    fn floats(&mut self, count: u8, halves: bool) -> [f32; 5] {
        self.take(count, halves).map(|bits| if halves { from_half(bits, false) } else { f32::from_bits(bits) })
    }

    fn vector(&mut self, count: u8, halves: bool) -> [f32; 3] {
        let [x, y, z, ..] = self.floats(count, halves);
        [x, y, z]
    }

    #[inline(always)]
    fn coordinates(mut self, inst: &isa::Image) -> Coordinates {
        let count = inst.dim.coordinates();
        let values = self.take(count + u8::from(inst.op.has(Flags::LOD)), inst.a16);
        let sample =
            if matches!(inst.dim, Dim::D2Msaa | Dim::D2MsaaArray) { values[usize::from(count) - 1] } else { 0 };
        Coordinates { position: position(inst.dim, values), level: values[usize::from(count)], sample }
    }

    /// Where the opcode takes its level of detail from the quad, the gradients are left at zero.
    #[inline(always)]
    fn lookup(mut self, inst: &isa::Image) -> Lookup {
        let (has, dim) = (|flags| u8::from(inst.op.has(flags)), inst.dim);
        let offsets = self.take(has(Flags::OFFSET), false)[0];
        let bias = self.floats(has(Flags::BIAS), inst.a16)[0];
        let reference = self.floats(has(Flags::COMPARE), false)[0];
        let gradients = [(); 2].map(|()| self.vector(has(Flags::GRADIENTS) * dim.gradients(), inst.op.has(Flags::G16)));
        let body = self.floats(dim.coordinates() + has(Flags::LOD | Flags::LOD_CLAMP), inst.a16);
        let last = body[usize::from(dim.coordinates())];
        let has_level = inst.op.has(Flags::LOD | Flags::LOD_ZERO);
        Lookup {
            position: position(dim, body),
            detail: if has_level { Detail::Level(last) } else { Detail::Gradients(gradients, bias) },
            min_level: if has_level { 0.0 } else { last },
            offset: [0, 1, 2].map(|axis| (offsets << (26 - 8 * axis)) as i32 >> 26),
            reference: inst.op.has(Flags::COMPARE).then_some(reference),
        }
    }
}

/// Puts the layer or slice last, and zeros where an axis is missing.
#[inline(always)]
fn position<T: Copy + Default>(dim: Dim, [x, second, third, ..]: [T; 5]) -> [T; 3] {
    match dim {
        Dim::D1 => [x, T::default(), T::default()],
        Dim::D1Array => [x, T::default(), second],
        Dim::D2 | Dim::D2Msaa => [x, second, T::default()],
        Dim::D3 | Dim::Cube | Dim::D2Array | Dim::D2MsaaArray => [x, second, third],
    }
}

impl Unit<'_, '_> {
    pub(in crate::shader) fn image(&mut self, inst: &isa::Image) -> Result<()> {
        let (op, wave) = (inst.op, &*self.wave);
        if wave.active_halves().next().is_none() {
            return Ok(());
        } else if op.has(Flags::PACKED) || op == Opcode::ImageGather4h || inst.lwe || inst.r128 {
            return Err(not_modelled());
        }
        let mut image = Image::new(self.launch.environment.chip, &wave.sgprs_from(inst.resource).as_chunks().0[0])?;
        let words = &wave.sgprs_from(inst.sampler).as_chunks().0[0];
        let sampler = (op.has(Flags::SAMPLER) && image.is_some())
            .then(|| Sampler::new(self.port, words, self.launch.program.border_colors));
        let sampler = sampler.transpose()?.map(|sampler| if inst.unorm { sampler.unnormalized() } else { sampler });
        let number = match &image {
            _ if op.has(Flags::COMPARE) || op == Opcode::ImageGetLod => NumberType::FLOAT,
            Some(image) if op != Opcode::ImageGetResinfo => image.format.number,
            _ => NumberType::UINT,
        };
        let mask = if op.has(Flags::GATHER) { 15 } else { inst.dmask };
        let components = Components { first: inst.data, mask, d16: inst.d16, high: false, number };

        for (half, exec) in self.wave.active_halves() {
            let address = Address::of(inst, self.wave, half);
            if op.has(Flags::ATOMIC) {
                self.image_atomics(inst, image.as_mut(), &address, half, exec)?;
                continue;
            }
            let mut quad = (ROW_LANES, [[0.0; 3]; 2]);
            for lane in lanes_of(exec) {
                if op.has(Flags::STORE) {
                    let (at, color) = (address.lane(lane).coordinates(inst), components.read(self.wave, half, lane));
                    image.as_mut().map_or(Ok(()), |image| image.store(self.port, at, color))?;
                    continue;
                }
                image.iter_mut().for_each(|image| image.met_absent = inst.tfe.then_some(false));
                let texel = match (&mut image, &sampler) {
                    (None, _) => [0; 4],
                    (Some(image), None) => self.fetch(inst, image, address.lane(lane))?,
                    (Some(image), Some(sampler)) => {
                        let mut lookup = address.lane(lane).lookup(inst);
                        if let (Detail::Gradients(gradients, _), false) = (&mut lookup.detail, op.has(Flags::GRADIENTS))
                        {
                            // Derivatives come from the whole quad, active or not.
                            if quad.0 != lane / 4 {
                                let positions =
                                    [0, 1, 2, 3].map(|index| address.lane(lane & !3 | index).lookup(inst).position);
                                quad = (lane / 4, image.gradients(positions));
                            }
                            *gradients = quad.1;
                        }
                        self.filter(inst, image, sampler, &lookup)?
                    }
                };
                components.write(self.wave, half, lane, texel);
                if inst.tfe {
                    let absent = image.as_ref().is_some_and(|image| image.met_absent == Some(true));
                    self.wave.vgpr_mut(inst.data, components.dwords(), half).0[lane] = absent.into();
                }
            }
        }
        Ok(())
    }

    fn fetch(&mut self, inst: &isa::Image, image: &mut Image, mut fields: Fields) -> Result<Texel> {
        if inst.op == Opcode::ImageGetResinfo {
            return Ok(image.query_size(fields.take(1, inst.a16)[0]));
        }
        let at = fields.coordinates(inst);
        if inst.op != Opcode::ImageMsaaLoad {
            return image.load(self.port, at);
        }
        let mut samples = [0; 4];
        for (value, sample) in samples.iter_mut().zip(at.sample & !3..=u32::MAX) {
            *value = image.load(self.port, Coordinates { sample, ..at })?[gathered_channel(inst)];
        }
        Ok(samples)
    }

    fn filter(&mut self, inst: &isa::Image, image: &mut Image, sampler: &Sampler, lookup: &Lookup) -> Result<Texel> {
        match inst.op {
            Opcode::ImageGetLod => {
                let [clamped, raw] = sampler.query_level(image, lookup);
                Ok([clamped.to_bits(), raw.to_bits(), 0, 0])
            }
            op if op.has(Flags::GATHER) => sampler.gather(self.port, image, lookup, gathered_channel(inst)),
            _ => sampler.sample(self.port, image, lookup),
        }
    }

    fn image_atomics(
        &mut self,
        inst: &isa::Image,
        mut image: Option<&mut Image>,
        address: &Address,
        half: usize,
        exec: u32,
    ) -> Result<()> {
        let dwords = inst.dmask.count_ones() >> u8::from(inst.op == Opcode::ImageAtomicCmpswap);
        let bytes = 4 * dwords;
        let element = image.as_ref().map_or(bytes, |image| image.format.bytes());
        ensure!(
            element == bytes && matches!(bytes, 4 | 8),
            "an atomic of {bytes} bytes on elements of {element} bytes"
        );
        let atomic = Atomic::new(inst.op, bytes, self.wave.mode, false)?;
        for lane in lanes_of(exec) {
            let at = address.lane(lane).coordinates(inst);
            let place = image.as_mut().map_or(Ok(None), |image| image.element_address(at))?;
            let operands =
                [0, dwords as u8].map(|skip| self.lane_value(Vgpr(inst.data.0.wrapping_add(skip)), bytes, half, lane));
            let old = place.map_or(Ok(0), |place| atomic.at(self.port, place, operands))?;
            for dword in (0..dwords as usize).filter(|_| inst.returns()) {
                self.wave.vgpr_mut(inst.data, dword, half).0[lane] = (old >> (32 * dword)) as u32;
            }
        }
        Ok(())
    }
}

fn gathered_channel(inst: &isa::Image) -> usize {
    inst.dmask.trailing_zeros() as usize % 4
}
