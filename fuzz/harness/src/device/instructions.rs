//! Any words as a compute shader: each is decoded, checked and printed, and then a workgroup runs them.
//!
//! An input is a word of [`Mode`] bits, 16 user SGPRs, and the code. In a seed, s[0:3] describe a buffer, s[4:7] a
//! sampler and s[8:15] an image.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;
use ochre_hw::amdgpu::{PAGE_SIZE, ip};
use ochre_hw::descriptor::{BufferDescriptor, ImageDescriptor, ImageKind, SamplerDescriptor, Select};
use ochre_hw::format::Format;
use ochre_hw::isa::{self, Inst, Opcode, Operand, Salu, Sgpr, Valu, Vgpr};
use ochre_hw::pm4::ComputeLaunch;
use ochre_hw::regs::{ComputePgmRsrc1, ComputePgmRsrc2, ComputeTmpringSize};
use ochre_hw::{Chip, Layout, WaveSize};
use ochre_sim::recording::{Memory, Recording};

use super::{ANY_ACCESS, replay};
use crate::random::{bytes_of, changes, other_word, pick_mut, rearrange, sparse_word, words_of};
use crate::{Outcome, Samples, Target};

pub const INSTRUCTIONS: Target = Target { name: "instructions", run, seeds, mutate };

const CODE: u64 = 1 << 24;
const DATA: u64 = 2 << 24;
const SCRATCH: u64 = 3 << 24;
const DATA_BYTES: u64 = 4 * PAGE_SIZE;
const HEADER_WORDS: usize = 17;

bitflags::bitflags! {
    /// The float mode is in the next byte.
    #[derive(Clone, Copy)]
    struct Mode: u32 {
        const STRICT = 1;
        const WAVE32 = 1 << 1;
        /// 96 threads, and not 20.
        const WIDE = 1 << 2;
        const CLAMPS_NANS = 1 << 3;
        const IEEE = 1 << 4;
        const SATURATES_HALVES = 1 << 5;
    }
}

impl Mode {
    fn wave(self) -> WaveSize {
        if self.contains(Self::WAVE32) { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }
}

pub fn encoded(op: Opcode) -> u32 {
    let mut words = Vec::new();
    Inst::from(Salu::control(op, 0)).encode(&mut words);
    words[0]
}

/// Gives v1 each thread's offset, v[2:3] its address, and v4 a float.
fn prologue() -> Vec<u32> {
    let (mut words, v) = (Vec::new(), |index| Operand::from(Vgpr(index)));
    let steps = [
        Valu::new(Opcode::VLshlrevB32, v(1), &[Operand::b32(2), v(0)]),
        Valu::new(Opcode::VAddNcU32, v(2), &[Sgpr(0).into(), v(1)]),
        Valu::new(Opcode::VMovB32, v(3), &[Sgpr(1).into()]),
        Valu::new(Opcode::VCvtF32U32, v(4), &[v(0)]),
    ];
    steps.into_iter().for_each(|step| Inst::from(step).encode(&mut words));
    words
}

pub fn dispatch(input: &[u32]) -> Option<Recording> {
    let (&[bits, ref sgprs @ ..], code) = input.split_first_chunk::<HEADER_WORDS>()?;
    let mode = Mode::from_bits_truncate(bits);
    let rsrc1 = ComputePgmRsrc1 {
        vgprs: Chip::NAVI31.max_vgprs() / mode.wave().vgpr_encoding_granule() - 1,
        float_mode: bits >> 8 & 0xff,
        dx10_clamp: mode.contains(Mode::CLAMPS_NANS),
        ieee_mode: mode.contains(Mode::IEEE),
        fp16_ovfl: mode.contains(Mode::SATURATES_HALVES),
        mem_ordered: true,
        ..Default::default()
    };
    let launch = ComputeLaunch {
        code_address: CODE,
        rsrc1,
        rsrc2: ComputePgmRsrc2 { scratch_en: true, user_sgpr: 16, lds_size: 1, ..Default::default() },
        rsrc3: Default::default(),
        wave: mode.wave(),
        scratch_address: SCRATCH,
        scratch_size: ComputeTmpringSize { waves: 1, wavesize: 16 },
        user_data: sgprs,
        workgroup_size: [if mode.contains(Mode::WIDE) { 96 } else { 20 }, 1, 1],
        start: [0; 3],
        end: [1; 3],
    };

    let code = [&prologue(), code, &[encoded(Opcode::SEndpgm); 3]].concat();
    let code_bytes = (4 * code.len() as u64 + 256).next_multiple_of(PAGE_SIZE);
    let mut rng = Rng::with_seed(0);
    let data = (0..128).map(|_| other_word(0, &mut rng)).collect();
    let memory = |address, bytes, words| Memory { address, bytes, flags: ANY_ACCESS, runs: vec![(0, words)] };
    let memory =
        vec![memory(CODE, code_bytes, code), memory(DATA, DATA_BYTES, data), memory(SCRATCH, 6 * PAGE_SIZE, vec![])];
    Some(Recording { commands: vec![(ip::COMPUTE, launch.encode(Chip::NAVI31))], memory })
}

fn run(input: &[u8]) -> Outcome {
    let words = words_of(input);
    let Some(recording) = dispatch(&words) else { return Outcome::Refused };
    let mode = Mode::from_bits_truncate(words[0]);
    let wave = mode.wave();
    for (inst, _) in split(&words[HEADER_WORDS..]).iter().filter_map(|words| isa::decode(words).ok()) {
        std::hint::black_box((inst.validate(wave).is_ok(), inst.display(wave).to_string()));
    }
    replay(&recording, mode.contains(Mode::STRICT))
}

/// Each instruction's words. A word that starts none stands alone.
fn split(mut code: &[u32]) -> Vec<Vec<u32>> {
    let next = || code.split_off(..isa::decode(code).map_or(1, |(_, length)| length)).map(<[u32]>::to_vec);
    std::iter::from_fn(next).collect()
}

/// Each opcode in each of its encodings, with operands of zero. They are found by trying what could be a first word.
static SKELETONS: LazyLock<Vec<[u32; 3]>> = LazyLock::new(|| {
    // VOP1, SOP1 and MTBUF have opcode bits in the low half.
    let with_low_bits = [0x7e00, 0x7e01, 0xbe80].into_iter().chain(0xe800..0xe808);
    let lows = with_low_bits.flat_map(|high: u32| (0..256).map(move |low| high << 16 | low << 8));
    let mut found = BTreeMap::new();
    for first in (0..1 << 16).map(|high| high << 16).chain(lows) {
        if let Ok((inst, length)) = isa::decode(&[first, 0, 0]) {
            // All four channels of the image in s[8:15], with the sampler in s[4:7].
            let words =
                if matches!(inst, Inst::Image(_)) { [first | 0xf04, 2 << 16 | 1 << 26, 0] } else { [first, 0, 0] };
            found.entry((inst.op().mnemonic(), length)).or_insert(words);
        }
    }
    found.into_values().collect()
});

pub fn any_instruction(rng: &mut Rng) -> Vec<u32> {
    let skeleton = SKELETONS[rng.usize(..SKELETONS.len())];
    let op = |words: &[u32]| isa::decode(words).ok().map(|(inst, _)| inst.op());
    let mut words = skeleton;
    for position in [0, 0, 1, 2] {
        let mut changed = words;
        changed[position] ^= sparse_word(rng) & sparse_word(rng) | u32::from(rng.bool()) << 8;
        words = if op(&changed) == op(&skeleton) { changed } else { words };
    }
    split(&words).swap_remove(0)
}

pub fn seed(code: &[u32]) -> Vec<u32> {
    let (base, format, select, kind) = (DATA >> 8, Format::R32_FLOAT, Select::IDENTITY, ImageKind::D2);
    let image = ImageDescriptor { base, format, select, kind, width: 63, height: 63, ..Default::default() };
    // It claims more than is mapped.
    let buffer = BufferDescriptor::raw(DATA, 2 * DATA_BYTES as u32);
    [
        &[(Mode::WAVE32 | Mode::WIDE).bits()],
        &buffer.pack()[..],
        &SamplerDescriptor::default().pack(),
        &image.pack(),
        code,
    ]
    .concat()
}

fn seeds(_: &Samples) -> Vec<Vec<u8>> {
    SKELETONS.iter().map(|words| bytes_of(&seed(&split(words)[0]))).collect()
}

fn mutate(input: &[u8], donor: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (mut header, donor) = (words_of(input), words_of(donor));
    header.resize(header.len().max(HEADER_WORDS), 0);
    let mut code = split(&header.split_off(HEADER_WORDS));
    for _ in 0..changes(rng) {
        let word = match rng.u32(..8) {
            0 => {
                header[0] = rng.u32(..);
                continue;
            }
            1 => {
                rearrange(&mut code, &split(donor.get(HEADER_WORDS..).unwrap_or_default()), rng);
                continue;
            }
            2 | 3 => {
                code.insert(rng.usize(..=code.len()), any_instruction(rng));
                continue;
            }
            4 => pick_mut(&mut header, rng),
            _ => pick_mut(&mut code, rng).and_then(|words| pick_mut(words, rng)),
        };
        word.into_iter().for_each(|word| *word = other_word(*word, rng));
    }
    bytes_of(&[header, code.concat()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Otherwise half the inputs would be refused before their first instruction.
    #[test]
    fn strict_mode_accepts_the_dispatch_around_the_code() {
        assert_ne!(replay(&dispatch(&seed(&[])).unwrap(), true), Outcome::Refused);
    }
}
