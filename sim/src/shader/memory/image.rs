//! Image instructions: unpacks their addresses for the texture unit, and puts the results in registers.

use ochre_hw::isa::{self, Dim, Flags, Opcode, Vgpr};
use ochre_hw::regs::NumberType;

use super::atomic::Atomic;
use super::components::Components;
use crate::fault::{Result, ensure};
use crate::memory::Port;
use crate::shader::alu::float::from_half;
use crate::shader::control::{Unit, not_modelled};
use crate::shader::simd::widely;
use crate::shader::wave::{ROW_LANES, Row, Wave, has_lane, lanes_of};
use crate::texel::rows::{Texels, ZEROS};
use crate::texture::{Coordinates, Detail, Floats, Image, Lookup, Sampler};

/// The most dwords that an address can have.
const ADDRESS_DWORDS: usize = 13;

/// Reads the parts of half a wave's address in turn. Each part starts in a new dword.
struct Address<'w> {
    rows: [&'w Row; ADDRESS_DWORDS],
    next: usize,
}

impl<'w> Address<'w> {
    fn of(inst: &isa::Image, wave: &'w Wave, half: usize) -> Self {
        let mut rows = [&Row::ZERO; ADDRESS_DWORDS];
        let mut free = rows.iter_mut();
        for (first, count) in inst.addr_runs() {
            (0..count.into()).zip(&mut free).for_each(|(dword, row)| *row = wave.vgpr(first, dword, half));
        }
        Self { rows, next: 0 }
    }

    /// `count` values, two to a dword if `halves`, in which case they are widened. The rest are zero.
    #[inline(always)]
    fn take_with<const N: usize>(&mut self, count: u8, halves: bool, widen: fn(u32) -> u32) -> [Row; N] {
        let mut values = [Row::ZERO; N];
        for (index, value) in values.iter_mut().enumerate().take(count.into()) {
            let row = self.rows[self.next + (index >> u8::from(halves))];
            *value = if halves { Row::from_fn(|lane| widen(row.0[lane] >> (index % 2 * 16) & 0xffff)) } else { *row };
        }
        self.next += usize::from(count.div_ceil(1 + u8::from(halves)));
        values
    }

    #[inline(always)]
    fn take<const N: usize>(&mut self, count: u8, halves: bool) -> [Row; N] {
        self.take_with(count, halves, |bits| bits)
    }

    #[inline(always)]
    fn floats<const N: usize>(&mut self, count: u8, halves: bool) -> [Floats; N] {
        bytemuck::cast(self.take_with::<N>(count, halves, |bits| from_half(bits, false).to_bits()))
    }

    fn coordinates(mut self, inst: &isa::Image) -> Coordinates {
        let count = inst.dim.coordinates();
        let values: [Row; 4] = self.take(count + u8::from(inst.op.has(Flags::LOD)), inst.a16);
        let is_multisampled = matches!(inst.dim, Dim::D2Msaa | Dim::D2MsaaArray);
        Coordinates {
            position: position(inst.dim, &values),
            level: *values.get(usize::from(count)).unwrap_or(&Row::ZERO),
            sample: if is_multisampled { values[usize::from(count) - 1] } else { Row::ZERO },
        }
    }

    #[inline(always)]
    fn with_lookup<R>(mut self, inst: &isa::Image, lanes: u32, work: impl FnOnce(&Lookup) -> R) -> R {
        let (has, dim, zeros) = (|flags| u8::from(inst.op.has(flags)), inst.dim, &[0.0; ROW_LANES]);
        let [offsets] = &self.take(has(Flags::OFFSET), false);
        let [bias] = &self.floats(has(Flags::BIAS), inst.a16);
        let [reference] = &self.floats(has(Flags::COMPARE), false);
        let gradients = inst
            .op
            .has(Flags::GRADIENTS)
            .then(|| [(); 2].map(|()| self.floats(dim.gradients(), inst.op.has(Flags::G16))));
        let body = self.floats(dim.coordinates() + has(Flags::LOD | Flags::LOD_CLAMP), inst.a16);
        let last = body.get(usize::from(dim.coordinates())).unwrap_or(zeros);
        let (detail, min_level) = match &gradients {
            _ if inst.op.has(Flags::LOD | Flags::LOD_ZERO) => (Detail::Level(last), zeros),
            Some(gradients) => (Detail::Gradients(gradients), last),
            None => (Detail::Quads(bias), last),
        };
        let reference = inst.op.has(Flags::COMPARE).then_some(reference);
        work(&Lookup { lanes, position: &position(dim, &body), detail, min_level, offsets, reference })
    }
}

/// Puts the layer or slice last, and zeros where an axis is missing.
#[inline(always)]
fn position<T: bytemuck::Pod>(dim: Dim, &[x, second, third, _]: &[T; 4]) -> [T; 3] {
    match dim {
        Dim::D1 => [x, T::zeroed(), T::zeroed()],
        Dim::D1Array => [x, T::zeroed(), second],
        Dim::D2 | Dim::D2Msaa => [x, second, T::zeroed()],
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
        let words = wave.sgprs_from(inst.resource).as_chunks().0[0];
        Image::with(self.launch.environment.chip, &words, |image| self.access_image(inst, image))
    }

    fn access_image(&mut self, inst: &isa::Image, mut image: Option<&mut Image>) -> Result<()> {
        let (op, wave) = (inst.op, &*self.wave);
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
            let coordinates = |wave| Address::of(inst, wave, half).coordinates(inst);
            if op.has(Flags::ATOMIC) {
                self.image_atomics(inst, image.as_deref_mut(), &coordinates(self.wave), half, exec)?;
                continue;
            } else if op.has(Flags::STORE) {
                let (at, colors) = (coordinates(self.wave), components.read(self.wave, half));
                image.as_mut().map_or(Ok(()), |image| image.store(self.port, &at, exec, &colors))?;
                continue;
            }
            image.iter_mut().for_each(|image| image.met_absent = inst.tfe.then_some(0));
            widely!(|unit = &mut *self, half| {
                let (address, mut texels) = (Address::of(inst, unit.wave, half), ZEROS);
                match (&mut image, &sampler) {
                    (None, _) => {}
                    (Some(image), None) => texels = fetch(unit.port, inst, image, address, exec)?,
                    (Some(image), Some(sampler)) => address
                        .with_lookup(inst, exec, |lookup| filter(unit.port, inst, image, sampler, lookup, &mut texels))?,
                }
                components.write(unit.wave, half, exec, &texels);
                Result::<()>::Ok(())
            })?;
            if inst.tfe {
                let absent = image.as_ref().and_then(|image| image.met_absent);
                components.write_absence(self.wave, half, exec, absent.unwrap_or(0));
            }
        }
        Ok(())
    }

    fn image_atomics(
        &mut self,
        inst: &isa::Image,
        image: Option<&mut Image>,
        at: &Coordinates,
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
        let (addresses, found) = image.map_or(Ok(([0; ROW_LANES], 0)), |image| image.addresses(at, exec))?;
        for lane in lanes_of(exec) {
            let operands =
                [0, dwords as u8].map(|skip| self.lane_value(Vgpr(inst.data.0.wrapping_add(skip)), bytes, half, lane));
            let old = if has_lane(found, lane) { atomic.at(self.port, addresses[lane], operands)? } else { 0 };
            for dword in (0..dwords as usize).filter(|_| inst.returns()) {
                self.wave.vgpr_mut(inst.data, dword, half).0[lane] = (old >> (32 * dword)) as u32;
            }
        }
        Ok(())
    }
}

#[inline(never)]
fn fetch(port: &mut Port, inst: &isa::Image, image: &mut Image, mut address: Address, lanes: u32) -> Result<Texels> {
    if inst.op == Opcode::ImageGetResinfo {
        let [levels] = address.take(1, inst.a16);
        let sizes = levels.0.map(|level| image.query_size(level));
        return Ok([0, 1, 2, 3].map(|component| Row::from_fn(|lane| sizes[lane][component])));
    }
    let at = address.coordinates(inst);
    if inst.op != Opcode::ImageMsaaLoad {
        return image.load(port, &at, lanes);
    }
    let mut samples = ZEROS;
    for (index, row) in (0..).zip(&mut samples) {
        let sample = Row::from_fn(|lane| at.sample.0[lane] & !3 | index);
        *row = image.load(port, &Coordinates { sample, ..at }, lanes)?[gathered_channel(inst)];
    }
    Ok(samples)
}

fn filter(
    port: &mut Port,
    inst: &isa::Image,
    image: &mut Image,
    sampler: &Sampler,
    lookup: &Lookup,
    texels: &mut Texels,
) -> Result<()> {
    match inst.op {
        Opcode::ImageGetLod => [texels[0], texels[1]] = bytemuck::cast(sampler.query_level(image, lookup)),
        op if op.has(Flags::GATHER) => *texels = sampler.gather(port, image, lookup, gathered_channel(inst))?,
        _ => sampler.sample(port, image, lookup, texels)?,
    }
    Ok(())
}

fn gathered_channel(inst: &isa::Image) -> usize {
    inst.dmask.trailing_zeros() as usize % 4
}
