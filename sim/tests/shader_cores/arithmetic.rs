use half::f16;
use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::*;
use ochre_sim::shader::FloatMode;

use crate::rig::*;

fn f(value: f32) -> u32 {
    value.to_bits()
}

fn h(low: f32, high: f32) -> u32 {
    u32::from(f16::from_f32(high).to_bits()) << 16 | u32::from(f16::from_f32(low).to_bits())
}

/// The result of one instruction, whose destination starts as `OLD`.
fn evaluate(mode: FloatMode, op: Opcode, sources: &[u32], adjust: impl Fn(&mut Valu)) -> u32 {
    let mut rig = Rig::new(WaveSize::Wave64);
    rig.program.mode = mode;
    let mut inst = Valu::new(op, v(2), &[v(3), v(4), v(5)][..sources.len()]);
    adjust(&mut inst);
    let mut code: Vec<Inst> =
        (2..).zip([&[OLD], sources].concat()).map(|(index, bits)| valu(VMovB32, v(index), &[k(bits)])).collect();
    code.push(inst.into());
    let lanes = rig.lanes(&code);
    assert_eq!(lanes, rig.each(|_| lanes[0]), "{op:?}");
    lanes[0]
}

const OLD: u32 = 0x4400_4200;

#[test]
fn a_seed_moves_transcendental_results_repeatably_and_within_their_error() {
    let roots = |seed| {
        let mut rig = Rig::new(WaveSize::Wave64);
        rig.settings.seed = seed;
        let code = [valu(VCvtF32U32, v(3), &[v(0)]), valu(VSqrtF32, v(2), &[v(3)])];
        rig.lanes(&code)
    };
    let (exact, moved) = (roots(None), roots(Some(1)));
    assert!(moved == roots(Some(1)) && moved != roots(Some(2)) && moved != exact);
    for (lane, (&moved, &exact)) in moved.iter().zip(&exact).enumerate() {
        let [below, above] = [f32::next_down, f32::next_up].map(|step| f64::from(step(f32::from_bits(moved))));
        assert!(below < (lane as f64).sqrt() && (lane as f64).sqrt() < above, "{lane}: {moved:#x} for {exact:#x}");
    }
}

#[test]
fn vector_operations_give_known_values() {
    let cases: &[(Opcode, &[u32], u32)] = &[
        (VSubrevF32, &[f(1.0), f(5.0)], f(4.0)),
        (VFmaF32, &[f(1.0) + 1, f(1.0) - 2, f(-1.0)], f(-(2f32.powi(-46)))),
        (VMulDx9ZeroF32, &[f(f32::INFINITY), 0], 0),
        (VMed3F32, &[f(9.0), f(f32::NAN), f(2.0)], f(2.0)),
        (VMaxminF32, &[f(-3.0), f(0.0), f(1.0)], 0),
        (VFractF32, &[f(-1e-20)], 0x3f7f_ffff),
        (VSinF32, &[f(0.5)], 0),
        (VCosF32, &[f(-1.5)], f(-1.0)),
        (VCvtI32F32, &[f(3e9)], i32::MAX as u32),
        (VCvtU32F32, &[f(-7.0)], 0),
        (VLdexpF32, &[f(1.5), -149i32 as u32], 2),
        (VCubeidF32, &[f(1.0), f(-2.0), f(0.5)], f(3.0)),
        (VCvtPkRtzF16F32, &[f(65535.0), f(1.0) - 1], 0x3bff_7bff),
        (VPackB32F16, &[0x7c01, 0xfe01], 0xfe01_7c01),
        (VCvtPkNormI16F32, &[f(-2.0), f(0.5)], 0x4000_8001),
        (VPackB32F16, &[0x7c01, 0xffff_0001], 0x0001_7c01),
        (VBfeI32, &[0x0000_0e00, 8, 4], -2i32 as u32),
        (VPermB32, &[0x8899_aabb, 0x1122_3344, 0x0c0b_0400], 0x00ff_bb44),
        (VAlignbitB32, &[0x12, 0x3400_0000, 24], 0x1234),
        (VMulHiI32, &[-2i32 as u32, 0x4000_0000], u32::MAX),
        (VMadI32I24, &[0x00ff_ffff, 7, 10], 3),
        (VClsI32, &[0xffff_0000], 16),
        (VSadU8, &[0x0a00_0005, 0x0100_0007, 100], 111),
        (VDot4U32U8, &[0xff01_0203, 0x0201_0101, 1], 517),
        (VDot2F32F16, &[h(2.0, 3.0), h(4.0, 5.0), f(0.5)], f(23.5)),
        // 16-bit results leave the other half alone.
        (VAddF16, &[h(1.0, 9.0), h(0.5, 9.0)], h(1.5, 4.0)),
        (VFmacF16, &[h(2.0, 0.0), h(2.0, 0.0)], h(7.0, 4.0)),
        (VAshrrevI16, &[17, 0x8000], 0x4400_c000),
        (VPkFmaF16, &[h(2.0, 3.0), h(4.0, 5.0), h(1.0, -1.0)], h(9.0, 14.0)),
        (VPkSubU16, &[0x0005_0001, 0x0002_0002], 0x0003_ffff),
    ];
    for &(op, sources, expected) in cases {
        assert_eq!(evaluate(IEEE_DENORMALS, op, sources, |_| {}), expected, "{op:?}");
    }
}

#[test]
fn modifiers_apply_in_order() {
    let (keep, flush) = (IEEE_DENORMALS, FloatMode(0x100));
    assert_eq!(evaluate(keep, VAddF32, &[f(-3.0), f(1.0)], |i| (i.abs, i.neg) = (1, 1)), f(-2.0));
    assert_eq!(evaluate(flush, VAddF32, &[f(0.25), f(0.5)], |i| (i.scale, i.clamp) = (OutputScale::Two, true)), f(1.0));
    assert_eq!(evaluate(keep, VAddF32, &[f(0.25), f(0.5)], |i| i.scale = OutputScale::Two), f(0.75));
    assert_eq!(evaluate(keep, VMulF16, &[h(0.0, 3.0), h(2.0, 0.0)], |i| i.opsel = 9), h(3.0, 6.0));
    assert_eq!(evaluate(keep, VSubNcU32, &[1, 2], |i| i.clamp = true), 0);
    assert_eq!(evaluate(keep, VPkAddI16, &[0x7000_9000; 2], |i| i.clamp = true), 0x7fff_8000);
    assert_eq!(evaluate(keep, VDot4I32Iu8, &[0xff, 0xff, 0], |i| i.neg = 1), -255i32 as u32);
    let mixed = |i: &mut Valu| (i.opsel, i.opsel_hi) = (1, 1);
    assert_eq!(evaluate(keep, VFmaMixhiF16, &[h(0.0, 3.0), f(2.0), f(1.0)], mixed), h(3.0, 7.0));
}

#[test]
fn the_mode_sets_rounding_and_denormals() {
    let add = |mode, a, b| evaluate(FloatMode(mode), VAddF32, &[a, b], |_| {});
    assert_eq!(
        [0xf0, 0xf1, 0xf2, 0xf3].map(|mode| add(mode, f(1.0), f(-1e-20))),
        [0, 0, 1, 1].map(|ulps| f(1.0) - ulps)
    );
    assert_eq!([0xc0, 0xd0, 0xe0, 0xf0].map(|mode| add(mode, 0x40_0000, 0x40_0000)), [0, 0x80_0000, 0, 0x80_0000]);
    let narrow = |mode, value| evaluate(FloatMode(mode), VCvtF16F32, &[f(value)], |_| {}) & 0xffff;
    assert_eq!([0xf0, 0xfc, 0xf0 | 1 << 23].map(|mode| narrow(mode, 1e6)), [0x7c00, 0x7bff, 0x7bff]);
    assert_eq!([0xf0, 0x30].map(|mode| narrow(mode, 6e-8)), [1, 0]);
}

#[test]
fn doubles_divide_by_the_hardware_sequence() {
    let rig = Rig::new(WaveSize::Wave32);
    let fma = |dst, [a, b, c]: [Operand; 3], neg| Valu { neg, ..Valu::new(VFmaF64, v(dst), &[a, b, c]) }.into();
    let one = Operand::constant(1f64.to_bits(), Type::F64).unwrap();
    for (n, d) in [(1.0, 3.0), (1e300, 3e-5), (1e-300, 7e15), (5.0, 1.5e308), (1e-310, 3e-312), (-1.0, 0.0f64)] {
        rig.view.port().write(DATA, [n, d]).unwrap();
        let code = [
            valu(VMovB32, v(1), &[k(0)]),
            global(GlobalLoadB128, 4, 1, 0).into(),
            wait(0, 0),
            valu(VDivScaleF64, v(8), &[v(6), v(6), v(4)]),
            valu(VDivScaleF64, v(10), &[v(4), v(6), v(4)]),
            valu(VRcpF64, v(12), &[v(8)]),
            control(SWaitcntDepctr, 0xfff),
            fma(14, [v(8), v(12), one], 1),
            fma(12, [v(12), v(14), v(12)], 0),
            valu(VMulF64, v(14), &[v(10), v(12)]),
            fma(8, [v(8), v(14), v(10)], 1),
            valu(VDivFmasF64, v(8), &[v(8), v(12), v(14)]),
            valu(VDivFixupF64, v(8), &[v(8), v(6), v(4)]),
            global(GlobalStoreB64, 8, 1, 0).into(),
        ];
        rig.run(&code).unwrap();
        assert_eq!(rig.view.port().read::<f64>(DATA), Ok(n / d), "{n:e} / {d:e}");
    }
}

#[test]
fn scalar_operations_give_known_values_and_scc() {
    let cases: &[(Opcode, &[u32], u32, u32)] = &[
        (SAddU32, &[u32::MAX, 2], 1, 1),
        (SAddI32, &[0x7fff_ffff, 1], 0x8000_0000, 1),
        (SSubI32, &[1, 2], u32::MAX, 0),
        (SLshl2AddU32, &[0x4000_0001, 3], 7, 1),
        (SBfeI32, &[0xe00, 4 << 16 | 8], -2i32 as u32, 1),
        (SBfeU32, &[0xe00, 32 << 16 | 8], 14, 1),
        (SAndNot1B32, &[3, 7], 0, 0),
        (SMinI32, &[-1i32 as u32, 1], u32::MAX, 1),
        (SWqmB32, &[0x0100_0012], 0x0f00_00ff, 1),
        (SQuadmaskB32, &[0x0100_0012], 0x43, 1),
        (SBcnt1I32B32, &[0xf0f], 8, 1),
    ];
    let rig = Rig::new(WaveSize::Wave32);
    for &(op, sources, value, scc) in cases {
        let mut code: Vec<Inst> =
            (8..).zip(sources).map(|(index, &bits)| salu(SMovB32, s(index), &[k(bits)])).collect();
        code.push(salu(op, s(10), &[s(8), s(9)][..sources.len()]));
        code.extend([
            salu(SCselectB32, s(11), &[k(1), k(0)]),
            valu(VMovB32, v(2), &[s(10)]),
            valu(VWritelaneB32, v(2), &[s(11), k(1)]),
        ]);
        assert_eq!(rig.lanes(&code)[..2], [value, scc], "{op:?}");
    }
}

#[test]
fn masks_and_carries_cover_the_whole_wave() {
    for rig in both_sizes() {
        let code = [
            valu(VAddCoU32, v(3), &[k(-20i32 as u32), v(0)]),
            Valu { carry: Sgpr::NULL, ..Valu::new(VAddCoCiU32, v(2), &[k(100), v(0), Operand::VCC]) }.into(),
        ];
        assert_eq!(rig.lanes(&code), rig.each(|lane| 100 + lane + u32::from(lane >= 20)));
        let code = [
            valu(VAndB32, v(3), &[k(1), v(0)]),
            valu(VCmpNeU32, s(8), &[k(0), v(3)]),
            valu(VMbcntLoU32B32, v(2), &[s(8), k(0)]),
            valu(VMbcntHiU32B32, v(2), &[s(8), v(2)]),
        ];
        assert_eq!(rig.lanes(&code), rig.each(|lane| lane / 2));
    }
}

#[test]
fn lanes_read_their_neighbours() {
    for rig in both_sizes() {
        let moved = |inst: Valu| rig.lanes(&[valu(VMovB32, v(2), &[k(999)]), inst.into()]);
        let with = |dpp| moved(Valu { dpp, ..Valu::new(VMovB32, v(2), &[v(0)]) });
        assert_eq!(with(Dpp::row(DppControl::RowShr(3))), rig.each(|lane| if lane % 16 < 3 { 0 } else { lane - 3 }));
        let (control, fetch_inactive) = (DppControl::RowShl(1), false);
        let masked = with(Dpp::Row { control, row_mask: 0b1010, bank_mask: 0b1001, bound_zero: false, fetch_inactive });
        assert_eq!(masked, rig.each(|lane| if matches!(lane % 32, 16..20 | 28..31) { lane + 1 } else { 999 }));
        assert_eq!(with(Dpp::octet([7, 6, 5, 4, 3, 2, 1, 0], false)), rig.each(|lane| lane ^ 7));
        assert_eq!(
            moved(Valu::new(VPermlanex16B32, v(2), &[v(0), k(u32::MAX), k(u32::MAX)])),
            rig.each(|lane| (lane ^ 16) | 15)
        );
        assert_eq!(rig.lanes(&[lds(DsSwizzleB32, 2, 0, 5 << 10 | 31)]), rig.each(|lane| lane ^ 5));
        let gather = Ds { dst: Vgpr(2), data: [Vgpr(0); 2], ..Ds::new(DsBpermuteB32, Vgpr(1), 4) };
        assert_eq!(rig.lanes(&[gather.into()]), rig.each(|lane| lane & 32 | ((lane + 1) % 32)));
    }
}

#[test]
fn a_dual_pair_reads_before_it_writes() {
    let rig = Rig::new(WaveSize::Wave32);
    let swap = Dual { x: DualHalf::new(VMovB32, Vgpr(3), &[v(2)]), y: DualHalf::new(VMovB32, Vgpr(2), &[v(3)]) };
    let code =
        [valu(VMovB32, v(2), &[v(0)]), valu(VMovB32, v(3), &[v(1)]), swap.into(), valu(VSubNcU32, v(2), &[v(2), v(3)])];
    assert_eq!(rig.lanes(&code), rig.each(|lane| 3 * lane));
}

#[test]
fn wmma_multiplies_matrices() {
    let (a, b) =
        (|row: u32, k: u32| ((row * 3 + k) % 7) as f32, |k: u32, column: u32| ((k + column * column) % 5) as f32);
    for rig in both_sizes() {
        rig.fill(|index| match (index / 16 % 16, index % 8 * 2) {
            (row, k) if index % 16 < 8 => h(a(row, k), a(row, k + 1)),
            (column, k) => h(b(k, column), b(k + 1, column)),
        });
        let mut code = vec![valu(VLshlrevB32, v(3), &[k(6), v(0)])];
        code.extend((0..4).map(|part| Inst::from(global(GlobalLoadB128, 8 + 4 * part, 3, 16 * i16::from(part)))));
        code.extend([
            wait(0, 0),
            valu(VWmmaF3216x16x16F16, v(24), &[v(8), v(16), k(f(1.0))]),
            valu(VMovB32, v(2), &[v(27)]),
        ]);
        let row = |lane: u32| (3 * rig.threads + lane) / 16;
        assert_eq!(
            rig.lanes(&code),
            rig.each(|lane| f(1.0 + (0..16).map(|k| a(row(lane), k) * b(k, lane % 16)).sum::<f32>()))
        );
    }
}

/// Whatever the words, a wave runs or faults.
#[test]
fn arbitrary_code_never_panics() {
    let (mut rng, mut completed) = (fastrand::Rng::with_seed(5), 0);
    for mut rig in both_sizes() {
        for _ in 0..30_000 {
            let format = rng
                .choice([0x00, 0x40, 0x7c, 0x80, 0xb0, 0xbe, 0xc8, 0xcc, 0xd4, 0xd8, 0xdc, 0xe0, 0xf0, 0xf4])
                .unwrap();
            let Ok((inst, _)) = decode(&[format << 24 | rng.u32(..) >> rng.u32(2..9), rng.u32(..), rng.u32(..)]) else {
                continue;
            };
            if !inst.op().has(Flags::BRANCH) && !matches!(inst.op(), SSetpcB64 | SSwappcB64) {
                rig.settings.strict = rng.u32(..4) == 0;
                completed += u32::from(rig.run(&[inst]).is_ok());
            }
        }
    }
    assert!(completed > 5_000);
}
