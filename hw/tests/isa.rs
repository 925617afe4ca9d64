//! The instruction set's encoder, decoder and rules, checked against each other.

mod random_isa;

use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::*;

fn v(index: u8) -> Operand {
    Vgpr(index).into()
}

fn s(index: u8) -> Operand {
    Sgpr(index).into()
}

#[test]
fn instructions_survive_a_round_trip() {
    for wave in [WaveSize::Wave32, WaveSize::Wave64] {
        for inst in random_isa::instructions(1, wave, 20) {
            let mut code = Vec::new();
            inst.encode(&mut code);
            assert_eq!(decode(&code), Ok((inst, inst.dwords())), "{}", inst.display(wave));
            assert_eq!(decode(&code[..code.len() - 1]), Err(DecodeError::Truncated));
        }
    }
}

#[test]
fn arbitrary_words_decode_and_print_without_panicking() {
    let mut rng = fastrand::Rng::with_seed(2);
    let decoded = (0..200_000).filter_map(|_| decode(&[rng.u32(..), rng.u32(..), rng.u32(..)]).ok());
    let printed = decoded.filter(|(inst, _)| {
        let text = inst.display(WaveSize::Wave64).to_string();
        assert!(text.starts_with(inst.op().mnemonic()) || matches!(inst, Inst::Dual(_)), "{text}");
        inst.validate(WaveSize::Wave64).is_ok()
    });
    assert!(printed.count() > 20_000);
}

#[test]
fn no_two_opcodes_share_a_number() {
    for &op in Opcode::all() {
        assert_eq!(Opcode::from_number(op.encoding(), op.info().number.into()), Some(op));
    }
}

#[test]
fn comparisons_swap_and_invert() {
    assert_eq!(VCmpLtF32.swapped(), Some(VCmpGtF32));
    assert_eq!(VCmpNgeF16.swapped(), Some(VCmpNleF16));
    assert_eq!(VCmpLtF32.inverted(), Some(VCmpNltF32));
    assert_eq!(VCmpxLeU16.inverted(), Some(VCmpxGtU16));
    assert_eq!(VCmpNeI64.writing_exec(), Some(VCmpxNeI64));
    assert_eq!(VSubrevNcU32.swapped(), Some(VSubNcU32));
    assert_eq!((VCmpClassF32.swapped(), VLshlrevB32.swapped()), (None, None));
}

#[test]
fn constants_are_inline_for_their_type() {
    let inline = |bits, ty| matches!(Operand::constant(bits, ty), Some(Operand::Inline(i)) if i.bits(ty) == bits);
    assert!(inline(0x3c00, Type::F16) && !inline(0x3c00, Type::U16) && !inline(0x3c00, Type::F32));
    assert!(inline(0xfff0, Type::I16) && inline(0xffff_fff0, Type::B32) && !inline(0xffff_fff0, Type::B64));
    assert_eq!(Operand::constant(3f64.to_bits(), Type::F64), Some(Operand::Literal(0x4008_0000)));
    assert_eq!(Operand::constant(1 << 40, Type::U64), None);
}

#[test]
fn illegal_instructions_name_their_rule() {
    let add = |dst, a, b| DualHalf::new(VAddF32, Vgpr(dst), &[v(a), v(b)]);
    let cases: [(Inst, &str); 7] = [
        (Valu::new(VFmaF32, v(0), &[s(0), s(1), s(2)]).into(), "too many scalar sources"),
        (Valu::new(VLshlrevB64, v(0), &[s(0), s(2)]).into(), "too many scalar sources"),
        (Valu::new(VMadU64U32, v(0), &[v(1), v(2), v(4)]).into(), "the destination overlaps a source"),
        (Salu::new(SMovB64, s(1), &[s(2)]).into(), "scalar registers are misaligned"),
        (Salu::new(SAddU32, s(0), &[99, 100].map(Operand::Literal)).into(), "there are two different literals"),
        (Dual { x: add(0, 1, 2), y: add(1, 5, 3) }.into(), "two sources share a VGPR bank"),
        (Dual { x: add(0, 1, 2), y: add(2, 2, 3) }.into(), "the destinations are both even or both odd"),
    ];
    for (inst, rule) in cases {
        assert_eq!(inst.validate(WaveSize::Wave32), Err(Illegal(rule)));
    }
}

#[test]
fn a_scalar_tuple_may_end_in_vcc_but_not_beyond() {
    let load = |first| Inst::from(Smem::new(SLoadB512, Sgpr(first), Sgpr(2), 0)).validate(WaveSize::Wave64);
    assert_eq!([load(92), load(96)], [Ok(()), Err(Illegal("scalar registers run out of their range"))]);
}
