//! Exports a fragment shader's depth, stencil, coverage and colours.

use std::collections::BTreeMap;

use ochre_hw::isa::ExportTarget;
use ochre_hw::regs::ExportFormat;
use ochre_ir::{Builder, Convert, Float, FragmentModes, Input, LaneOp, RasterOp, Slot, Value, Varying};

use crate::interface::FragmentInterface;
use crate::ngg::vector;
use crate::state::{ColorTarget, State};

type Words = [Option<Value>; 4];

pub(super) fn export(
    b: &mut Builder,
    outputs: &BTreeMap<Varying, Value>,
    state: &State,
    interface: &mut FragmentInterface,
) {
    let output = |slot: Slot, word: u8| outputs.get(&Varying::new(slot, word)).copied();
    let color = |slot: Slot, location: u8| [0, 1, 2, 3].map(|channel| output(slot, 4 * location + channel));
    let mut exports: Vec<(ExportTarget, Words)> = Vec::new();

    // With early tests, a depth or stencil value that the shader writes has no effect.
    let tested_late = !interface.modes.contains(FragmentModes::EARLY_TESTS);
    let [depth, stencil] = [Slot::Depth, Slot::Stencil].map(|slot| output(slot, 0).filter(|_| tested_late));
    let mask = output(Slot::SampleMask, 0);
    let writes_any = depth.or(stencil).or(mask).is_some();
    // Coverage comes from the alpha of this export if it has one, and else from that of the first attachment.
    let is_apart = writes_any || state.targets[0].location != 0 || state.targets[0].is_opaque;
    let alpha = output(Slot::Color, 3).filter(|_| state.alpha_to_coverage && is_apart);
    if writes_any || alpha.is_some() {
        (interface.writes_depth, interface.writes_stencil) = (depth.is_some(), stencil.is_some());
        interface.writes_sample_mask = mask.is_some();
        let (format, words) = match (stencil, mask, alpha) {
            (None, None, None) => (ExportFormat::R32, [depth, None, None, None]),
            (None, None, Some(_)) => (ExportFormat::AR32, [depth, alpha, None, None]),
            (Some(_), None, None) => (ExportFormat::GR32, [depth, stencil, None, None]),
            _ => (ExportFormat::ABGR32, [depth, stencil, mask, alpha]),
        };
        interface.depth_format = format;
        exports.push((ExportTarget::DEPTH, words));
    }

    let mut colors = 0;
    let mut add_color = |attachment: u8, target: ColorTarget| {
        interface.color_formats[usize::from(colors)] = target.format;
        interface.color_mask |= channel_mask(target.format) << (4 * attachment);
        colors += 1;
        ExportTarget::colour(colors - 1)
    };
    if state.dual_source && state.targets[0].format != ExportFormat::ZERO {
        let sources = [Slot::Color, Slot::SecondColor]
            .map(|slot| packed(b, color(slot, state.targets[0].location), state.targets[0]));
        for (index, words) in (0..).zip(interleaved(b, sources)) {
            add_color(index, state.targets[0]);
            exports.push((ExportTarget::dual_source(index), words));
        }
    } else {
        for (attachment, &target) in (0..).zip(&state.targets).filter(|(_, target)| target.format != ExportFormat::ZERO)
        {
            let words = packed(b, color(Slot::Color, target.location), target);
            if words != [None; 4] {
                exports.push((add_color(attachment, target), words));
            }
        }
    }

    // Lanes are discarded only by an export, and an export needs room.
    if exports.is_empty() && interface.demotes {
        interface.color_formats[0] = ExportFormat::R32;
        exports.push((ExportTarget::colour(0), [None; 4]));
    }
    for (index, &(target, words)) in exports.iter().enumerate() {
        let (data, channels) = vector(b, words);
        b.raster(RasterOp::Export { target: target.0, channels, done: index + 1 == exports.len() }, &[data]);
    }
}

fn channel_mask(format: ExportFormat) -> u32 {
    match format {
        ExportFormat::R32 => 0x1,
        ExportFormat::GR32 => 0x3,
        ExportFormat::AR32 => 0x9,
        _ => 0xf,
    }
}

fn packed(b: &mut Builder, mut color: Words, target: ColorTarget) -> Words {
    if target.is_opaque && color != [None; 4] {
        color[3] = Some(b.float_constant(Float::F32, 1.0));
    }
    let [red, green, _, alpha] = color;
    let conversion = match target.format {
        ExportFormat::R32 => return [red, None, None, None],
        ExportFormat::GR32 => return [red, green, None, None],
        ExportFormat::AR32 => return [red, alpha, None, None],
        ExportFormat::ABGR32 => return color,
        ExportFormat::FP16 => Convert::F32ToF16x2Zero,
        ExportFormat::UNORM16 => Convert::F32ToUnorm16x2,
        ExportFormat::SNORM16 => Convert::F32ToSnorm16x2,
        ExportFormat::UINT16 => Convert::U32ToU16x2,
        ExportFormat::SINT16 => Convert::S32ToS16x2,
        _ => return [None; 4],
    };
    let channel = |b: &mut Builder, index: usize| {
        let value = color[index].unwrap_or_else(|| b.word(0));
        let bits = target.integer_bits.map(|bits| if bits == 10 && index == 3 { 2 } else { bits });
        match (bits, conversion) {
            (Some(bits), Convert::U32ToU16x2) => b.min_u(value, (1 << bits) - 1),
            (Some(bits), Convert::S32ToS16x2) => {
                let max = (1u32 << (bits - 1)) - 1;
                let below = b.min_s(value, max);
                b.max_s(below, !max)
            }
            _ => value,
        }
    };
    let [low, high] = [0, 2].map(|first| {
        color[first].or(color[first + 1])?;
        let pair = [channel(b, first), channel(b, first + 1)];
        Some(b.convert(conversion, &pair))
    });
    [low, high, None, None]
}

/// For two-source blending, the first export holds both sources of each even lane, and the second of each odd one.
fn interleaved(b: &mut Builder, sources: [Words; 2]) -> [Words; 2] {
    const SWAP_NEIGHBOURS: LaneOp = LaneOp::QuadPermute(0b10_11_00_01);
    let lane = b.input(Input::LaneId);
    let parity = b.and(lane, 1);
    let is_even = b.equal(parity, 0);
    let mut exports = [[None; 4]; 2];
    for channel in (0..4).filter(|&channel| sources[0][channel].or(sources[1][channel]).is_some()) {
        let [first, second] = sources.map(|source| source[channel].unwrap_or_else(|| b.word(0)));
        let [others_first, others_second] = [first, second].map(|word| b.lanes(SWAP_NEIGHBOURS, &[word]));
        exports[0][channel] = Some(b.select(is_even, first, others_second));
        exports[1][channel] = Some(b.select(is_even, others_first, second));
    }
    exports
}
