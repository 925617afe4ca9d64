//! What vertex and mesh shaders share: the launch registers, the attribute ring and the position exports.

use std::collections::BTreeSet;

use ochre_hw::descriptor::{BoundsCheck, BufferDescriptor, Select};
use ochre_hw::format::Format;
use ochre_hw::isa::ExportTarget;
use ochre_ir::abi::UserData;
use ochre_ir::{Builder, Builtin, Float, Input, RasterOp, Slot, Type, Value, Varying};

use crate::interface::GeometryInterface;
use crate::link::Linkage;
use crate::rings;
use crate::state::State;

/// The wave's vertices in bits 0 to 7, its primitives in 8 to 15, and its index in 24 to 27.
pub(crate) const WAVE_INFO: Input = Input::Scalar(3);
/// Bits 0 to 14 are the group's place in the attribute ring, in 512 bytes.
pub(crate) const RING_OFFSET: Input = Input::Scalar(5);

pub(crate) fn input_field(b: &mut Builder, input: Input, offset: u32, count: u32) -> Value {
    let register = b.input(input);
    b.field(register, offset, count, false)
}

pub(crate) fn wave_index(b: &mut Builder) -> Value {
    input_field(b, WAVE_INFO, 24, 4)
}

pub(crate) fn thread_index(b: &mut Builder, wave: Value) -> Value {
    let (first, lane) = (b.mul(wave, b.info.wave_size), b.input(Input::LaneId));
    b.add(first, lane)
}

/// The built-ins that the driver passes as they are.
pub(crate) fn draw_parameter(b: &mut Builder, builtin: Builtin, state: &State) -> Option<Value> {
    Some(match builtin {
        Builtin::BaseVertex => b.user_data(UserData::BaseVertex),
        Builtin::BaseInstance => b.user_data(UserData::BaseInstance),
        Builtin::DrawIndex => b.user_data(UserData::DrawIndex),
        Builtin::ViewIndex if state.shows_view(b.info.stage) => b.user_data(UserData::ViewIndex),
        Builtin::ViewIndex => b.word(0),
        _ => return None,
    })
}

/// Four words, undefined where missing, and the mask of those that are not.
pub(crate) fn vector(b: &mut Builder, words: [Option<Value>; 4]) -> (Value, u8) {
    let channels = (0..4).filter(|&i| words[i].is_some()).map(|i| 1 << i).sum();
    let words = words.map(|word| word.unwrap_or_else(|| b.undef(Type::WORD)));
    (b.tuple(&words), channels)
}

/// Gives an output of the vertex or primitive that is being exported, if the shader writes it.
pub(crate) type Outputs<'a> = dyn FnMut(&mut Builder, Varying) -> Option<Value> + 'a;

impl GeometryInterface {
    pub(crate) fn new(written: &BTreeSet<Varying>, linkage: &Linkage, state: &State, is_mesh: bool) -> Self {
        let count = |slot| written.iter().filter(|v| v.slot == slot).map(|v| v.word + 1).max().unwrap_or(0).min(8);
        let clip_distances = count(Slot::ClipDistance);
        let mut interface = Self {
            writes_point_size: count(Slot::PointSize) > 0 && !state.never_points,
            writes_layer: count(Slot::Layer) > 0 || state.multiview,
            writes_viewport: count(Slot::Viewport) > 0,
            writes_shading_rate: count(Slot::ShadingRate) > 0,
            layer_per_primitive: is_mesh,
            clip_distances,
            cull_distances: count(Slot::CullDistance).min(8 - clip_distances),
            vertex_parameters: linkage.per_vertex.len() as u8,
            primitive_parameters: linkage.per_primitive.len() as u8,
            ..Self::default()
        };
        let distances = interface.clip_distances + interface.cull_distances;
        interface.positions = 1 + u8::from(interface.has_miscellany()) + distances.div_ceil(4);
        interface
    }

    /// Whether the second position vector holds the point size, shading rate, layer and viewport.
    pub fn has_miscellany(&self) -> bool {
        self.writes_point_size || !self.layer_per_primitive && self.steers_primitives()
    }

    /// Whether the primitive export has a second word, with the layer, viewport and shading rate.
    pub fn has_primitive_payload(&self) -> bool {
        self.layer_per_primitive && self.steers_primitives()
    }

    fn steers_primitives(&self) -> bool {
        self.writes_layer || self.writes_viewport || self.writes_shading_rate
    }

    pub(crate) fn primitive_payload(&self, b: &mut Builder, state: &State, output: &mut Outputs) -> Option<Value> {
        let layer = self.layer_and_viewport(b, state, 20, output);
        layer.into_iter().chain(shading_rate(b, 28, output)).reduce(|layer, rate| b.or(layer, rate))
    }

    /// The layer, with the viewport from bit `shift`.
    fn layer_and_viewport(&self, b: &mut Builder, state: &State, shift: u32, output: &mut Outputs) -> Option<Value> {
        let layer = if state.multiview {
            Some(b.user_data(UserData::ViewIndex))
        } else {
            output(b, Varying::new(Slot::Layer, 0))
        };
        let viewport = output(b, Varying::new(Slot::Viewport, 0)).map(|viewport| b.shl(viewport, shift));
        layer.into_iter().chain(viewport).reduce(|layer, viewport| b.or(layer, viewport))
    }

    pub(crate) fn export_positions(&self, b: &mut Builder, state: &State, row: Option<Value>, output: &mut Outputs) {
        let mut or_else = |b: &mut Builder, slot: Slot, word: u8, default: f64| {
            Some(output(b, Varying::new(slot, word)).unwrap_or_else(|| b.float_constant(Float::F32, default)))
        };
        let mut vectors = vec![[0, 1, 2, 3].map(|word| or_else(b, Slot::Position, word, f64::from(word / 3)))];
        let clips = (0..self.clip_distances).map(|word| (Slot::ClipDistance, word));
        let distances = clips.chain((0..self.cull_distances).map(|word| (Slot::CullDistance, word)));
        let distances: Vec<_> = distances.map(|(slot, word)| or_else(b, slot, word, 0.0)).collect();
        if self.has_miscellany() {
            let size = or_else(b, Slot::PointSize, 0, 1.0).filter(|_| self.writes_point_size);
            let layer = self.layer_and_viewport(b, state, 16, output).filter(|_| !self.layer_per_primitive);
            let rate = if self.layer_per_primitive { None } else { shading_rate(b, 2, output) };
            vectors.push([size, rate, layer, None]);
        }
        vectors.extend(distances.chunks(4).map(|four| std::array::from_fn(|i| four.get(i).copied().flatten())));
        for (index, &words) in (0..).zip(&vectors) {
            let (data, channels) = vector(b, words);
            let target = ExportTarget::position(index).0;
            export(b, RasterOp::Export { target, channels, done: index + 1 == self.positions }, data, row);
        }
    }
}

/// The shading rate from bit `shift`. The hardware encodes it as SPIR-V does, but four pixels must become two.
fn shading_rate(b: &mut Builder, shift: u32, output: &mut Outputs) -> Option<Value> {
    let asked = output(b, Varying::new(Slot::ShadingRate, 0))?;
    let halved = b.field(asked, 1, 3, false);
    let either = b.or(asked, halved);
    let rate = b.and(either, 0b0101);
    Some(b.shl(rate, shift))
}

fn export(b: &mut Builder, op: RasterOp, data: Value, row: Option<Value>) {
    b.raster(op, &[data, row.unwrap_or_default()][..1 + usize::from(row.is_some())]);
}

pub(crate) fn export_primitive(b: &mut Builder, vertices: Value, payload: Option<Value>, row: Option<Value>) {
    let (data, channels) = vector(b, [Some(vertices), payload, None, None]);
    export(b, RasterOp::Export { target: ExportTarget::PRIMITIVE.0, channels, done: true }, data, row);
}

/// Stores the parameters of the group's vertex or primitive number `index`, as far as `output` gives them.
pub(crate) fn store_parameters(
    b: &mut Builder,
    linkage: &Linkage,
    per_primitive: bool,
    index: Value,
    output: &mut Outputs,
) {
    let (first, slots) =
        if per_primitive { (linkage.first_primitive_slot(), &linkage.per_primitive) } else { (0, &linkage.per_vertex) };
    // Each 16-byte parameter is interleaved across 32 indices.
    let stride = 16 * u32::from(linkage.ring_slots());
    let typed = BufferDescriptor::typed(0, stride, u32::MAX, Format::RGBA32_FLOAT, Select::IDENTITY);
    let template =
        BufferDescriptor { swizzle: 3, index_stride: 2, bounds_check: BoundsCheck::STRUCTURED_WITH_OFFSET, ..typed };
    let (pointer, place) = (b.user_data(UserData::AttributeRing), input_field(b, RING_OFFSET, 0, 15));
    let (ring, offset) = (rings::descriptor(b, pointer, template), b.shl(place, 9));
    for (slot, varyings) in (first..).zip(slots) {
        let words = std::array::from_fn(|i| output(b, *varyings.get(i)?));
        if words != [None; 4] {
            let data = vector(b, words).0;
            b.raster(RasterOp::StoreAttribute(slot), &[ring, index, offset, data]);
        }
    }
}
