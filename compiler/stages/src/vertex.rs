//! Makes a vertex shader an NGG passthrough program: some lanes forward a primitive, and some shade a vertex.

use std::collections::BTreeMap;

use ochre_ir::abi::UserData;
use ochre_ir::analysis::Uses;
use ochre_ir::layout::BUFFER_DESCRIPTOR_BYTES;
use ochre_ir::passes::{Pass, Rebuild, rebuild};
use ochre_ir::{
    Access, AccessFlags, Builder, Builtin, Dim, Hint, Image, ImageOp, Input, IntOp, Op, Shader, Space, StageOp, Value,
    Varying,
};

use crate::interface::GeometryInterface;
use crate::link::Linkage;
use crate::ngg;
use crate::state::{MAX_ATTRIBUTES, Rate, State};

const PRIMITIVE: Input = Input::Vector(0);
const PRIMITIVE_ID: Input = Input::Vector(2);
const VERTEX_ID: Input = Input::Vector(5);
const INSTANCE_ID: Input = Input::Vector(8);

struct Vertex<'a> {
    linkage: &'a Linkage,
    state: &'a State,
    interface: GeometryInterface,
    outputs: BTreeMap<Varying, Value>,
}

pub(crate) fn lower(shader: &Shader, linkage: &Linkage, state: &State, optimise: bool) -> (Shader, GeometryInterface) {
    let uses = Uses::of(shader);
    let (mut written, mut attributes) = (std::collections::BTreeSet::new(), 0);
    for (_, inst) in shader.iter().filter(|&(value, _)| uses.is_live(value)) {
        match inst.op {
            Op::Stage(StageOp::Output(varying)) if shader[inst.args[0]].op != Op::Undef => _ = written.insert(varying),
            Op::Stage(StageOp::Attribute(location)) => attributes |= 1 << (usize::from(location) % MAX_ATTRIBUTES),
            _ => {}
        }
    }
    let interface = GeometryInterface { attributes, ..GeometryInterface::new(&written, linkage, state, false) };
    let mut pass = Vertex { linkage, state, interface, outputs: BTreeMap::new() };
    (rebuild(shader, &uses, optimise, &mut pass), interface)
}

/// How many descriptors the attributes at a mask of locations take.
pub fn attribute_descriptors(locations: u32, split: u32) -> u32 {
    locations.count_ones() + 3 * (locations & split).count_ones()
}

fn thread_index(b: &mut Builder) -> Value {
    let wave = ngg::wave_index(b);
    ngg::thread_index(b, wave)
}

/// Opens an if for the lanes below the count at this bit of the wave's information.
fn begin_lanes(b: &mut Builder, count_offset: u32) {
    let (lane, count) = (b.input(Input::LaneId), ngg::input_field(b, ngg::WAVE_INFO, count_offset, 8));
    let has_work = b.lt_u(lane, count);
    b.begin_if(has_work, Hint::Never);
}

fn element(b: &mut Builder, rate: Rate) -> Value {
    let (first, number) = match rate {
        Rate::Vertex => (UserData::BaseVertex, b.input(VERTEX_ID)),
        Rate::Instance { divisor: 0 } => (UserData::BaseInstance, b.word(0)),
        Rate::Instance { divisor } => {
            let operands = [b.input(INSTANCE_ID), b.word(divisor)];
            (UserData::BaseInstance, b.int(IntOp::DivU, &operands))
        }
    };
    let first = b.user_data(first);
    b.add(first, number)
}

impl Vertex<'_> {
    fn attribute(&self, b: &mut Builder, location: usize) -> Value {
        let split = self.state.split_attributes;
        let first = attribute_descriptors(self.interface.attributes & ((1 << location) - 1), split);
        let (table, index) =
            (b.user_data(UserData::VertexAttributes), element(b, self.state.attribute_rates[location]));
        let fetch = |b: &mut Builder, rank: u32| {
            let descriptor = b.load(Access::new(Space::Constant, 16), table, rank * BUFFER_DESCRIPTOR_BYTES);
            let load = Image { flags: AccessFlags::READ_ONLY, ..Image::new(ImageOp::Load, Dim::Buffer) };
            b.image(load, descriptor, &[index], None)
        };
        if split >> location & 1 == 0 {
            return fetch(b, first);
        }
        // Only the descriptors know which channels the format has, and whether a missing alpha is an integer or a float.
        let words = [0, 1, 2, 3].map(|channel| {
            let fetched = fetch(b, first + channel);
            b.extract(fetched, 0)
        });
        b.tuple(&words)
    }
}

impl Pass for Vertex<'_> {
    fn begin(&mut self, r: &mut Rebuild) {
        let b = &mut r.b;
        begin_lanes(b, 8);
        let (index, primitive) = (thread_index(b), b.input(PRIMITIVE));
        ngg::store_parameters(b, self.linkage, true, index, &mut |b, _| Some(b.input(PRIMITIVE_ID)));
        ngg::export_primitive(b, primitive, None, None);
        b.end();
        begin_lanes(b, 0);
        // All fetches start together. Value numbering finds each again where the shader reads it.
        for location in (0..MAX_ATTRIBUTES).filter(|location| self.interface.attributes >> location & 1 == 1) {
            self.attribute(b, location);
        }
    }

    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let Op::Stage(op) = r.old[value].op else { return None };
        let (inst, b) = (r.mapped(value), &mut r.b);
        match op {
            StageOp::Builtin(Builtin::VertexIndex) => Some(element(b, Rate::Vertex)),
            StageOp::Builtin(Builtin::InstanceIndex) => Some(element(b, Rate::Instance { divisor: 1 })),
            StageOp::Builtin(builtin) => ngg::draw_parameter(b, builtin, self.state),
            StageOp::Attribute(location) => Some(self.attribute(b, usize::from(location) % MAX_ATTRIBUTES)),
            StageOp::Output(varying) => {
                if r.old[r.old[value].args[0]].op != Op::Undef {
                    self.outputs.insert(varying, inst.args[0]);
                }
                Some(b.undef(inst.ty))
            }
            _ => None,
        }
    }

    fn end(&mut self, r: &mut Rebuild) {
        let b = &mut r.b;
        let mut output = |_: &mut Builder, varying| self.outputs.get(&varying).copied();
        let index = thread_index(b);
        ngg::store_parameters(b, self.linkage, false, index, &mut output);
        self.interface.export_positions(b, self.state, None, &mut output);
        b.end();
    }
}
