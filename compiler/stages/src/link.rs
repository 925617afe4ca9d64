//! Decides which outputs reach the fragment shader, and in which parameter.
//!
//! Unread outputs are dropped, constants and uniforms travel in the code, equal outputs share a word, and the rest
//! are packed.

use std::collections::{BTreeMap, BTreeSet};

use ochre_ir::analysis::Uses;
use ochre_ir::{Op, Shader, Slot, Stage, StageOp, Value, Varying};

use crate::interface::{Parameter, ParameterKind};
use crate::{Error, check, uniform};

const MAX_PARAMETERS: u32 = 32;

/// Where the fragment shader finds an input.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Constant(u32),
    /// A value of the vertex shader, which the fragment shader works out again.
    Uniform(Value),
    /// This word of its parameters.
    Parameter(u8),
}

/// What the geometry stage writes to an output. Equal ones hold the same value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Written {
    Constant(u32),
    Uniform(Value),
    Value(Value),
    Own(Varying),
}

/// How the fragment shader reads a varying.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reading {
    Interpolated,
    Flat,
    PerVertex,
}

pub(crate) type Input = (Varying, Reading);

#[derive(Default)]
pub(crate) struct Linkage {
    pub sources: BTreeMap<Input, Source>,
    pub parameters: Vec<Parameter>,
    /// The outputs in each ring slot.
    pub per_vertex: Vec<Vec<Varying>>,
    pub per_primitive: Vec<Vec<Varying>>,
}

pub(crate) fn is_per_primitive(slot: Slot) -> bool {
    (Slot::PerPrimitive..=Slot::FlatIndices).contains(&slot)
}

fn outputs(shader: &Shader) -> BTreeMap<Varying, Written> {
    let mut written = BTreeMap::new();
    if shader.info.stage == Stage::Vertex {
        let id = Varying::new(Slot::PrimitiveId, 0);
        written.insert(id, Written::Own(id));
    }
    for (_, inst) in shader.iter() {
        match inst.op {
            Op::Stage(StageOp::Output(varying)) if shader[inst.args[0]].op != Op::Undef => {
                let value = inst.args[0];
                let this = match shader.constant(value) {
                    Some(bits) => Written::Constant(bits),
                    None if varying.slot == Slot::Generic && uniform::is_portable(shader, value) => {
                        Written::Uniform(value)
                    }
                    None => Written::Value(value),
                };
                written.insert(varying, this);
            }
            Op::Stage(StageOp::MeshOutput(varying)) => {
                let this = shader.constant(inst.args[1]).map_or(Written::Own(varying), Written::Constant);
                let all = written.entry(varying).or_insert(this);
                *all = if *all == this { this } else { Written::Own(varying) };
            }
            _ => {}
        }
    }
    written
}

fn inputs(shader: &Shader) -> BTreeSet<Input> {
    let uses = Uses::of(shader);
    let read = shader.iter().filter(|&(value, _)| uses.is_live(value)).filter_map(|(_, inst)| match inst.op {
        Op::Stage(StageOp::Interpolate(varying)) => Some((varying, Reading::Interpolated)),
        Op::Stage(StageOp::PerVertex(varying, _)) => Some((varying, Reading::PerVertex)),
        // The hardware gives the layer in a register.
        Op::Stage(StageOp::Flat(varying)) if varying.slot != Slot::Layer => Some((varying, Reading::Flat)),
        _ => None,
    });
    read.collect()
}

impl Linkage {
    pub fn between(geometry: &Shader, fragment: Option<&Shader>) -> Result<Self, Error> {
        Self::new(geometry.info.stage, outputs(geometry), fragment.map(inputs).unwrap_or_default())
    }

    /// As if the other side wrote all that the shader reads, or read all that it writes.
    pub fn around(shader: &Shader) -> Result<Self, Error> {
        let written =
            outputs(shader).into_keys().filter(|varying| matches!(varying.slot, Slot::Generic | Slot::PerPrimitive));
        let read = if shader.info.stage == Stage::Fragment {
            inputs(shader)
        } else {
            written.map(|varying| (varying, Reading::Interpolated)).collect()
        };
        Self::new(shader.info.stage, read.iter().map(|&(varying, _)| (varying, Written::Own(varying))).collect(), read)
    }

    fn new(producer: Stage, written: BTreeMap<Varying, Written>, read: BTreeSet<Input>) -> Result<Self, Error> {
        let kind_of = |&(varying, reading): &Input| match varying.slot {
            Slot::PointCoord => ParameterKind::PointCoord,
            Slot::Viewport if producer == Stage::Vertex => ParameterKind::Flat,
            slot if is_per_primitive(slot) => ParameterKind::PerPrimitive,
            _ if reading == Reading::Flat => ParameterKind::Flat,
            _ if reading == Reading::PerVertex => ParameterKind::PerVertex,
            _ => ParameterKind::Smooth,
        };
        let mut linkage = Self::default();
        use ParameterKind as Kind;
        for kind in [Kind::Smooth, Kind::Flat, Kind::PerVertex, Kind::PointCoord, Kind::PerPrimitive] {
            let first_word = 4 * linkage.parameters.len();
            let mut words: Vec<(Written, Varying)> = Vec::new();
            for &input in read.iter().filter(|input| kind_of(input) == kind) {
                let word = match written.get(&input.0).copied().unwrap_or(Written::Constant(0)) {
                    _ if kind == ParameterKind::PointCoord => input.0.word.into(),
                    Written::Constant(bits) => {
                        linkage.sources.insert(input, Source::Constant(bits));
                        continue;
                    }
                    Written::Uniform(value) => {
                        linkage.sources.insert(input, Source::Uniform(value));
                        continue;
                    }
                    value => words.iter().position(|word| word.0 == value).unwrap_or_else(|| {
                        words.push((value, input.0));
                        words.len() - 1
                    }),
                };
                linkage.sources.insert(input, Source::Parameter((first_word + word) as u8));
            }
            if kind == ParameterKind::PointCoord && read.iter().any(|input| kind_of(input) == kind) {
                linkage.parameters.push(Parameter { kind, slot: 0 });
            }
            for four in words.chunks(4) {
                let (slot, slots) = match kind {
                    ParameterKind::PerPrimitive => (linkage.ring_slots(), &mut linkage.per_primitive),
                    _ => (linkage.per_vertex.len() as u8, &mut linkage.per_vertex),
                };
                slots.push(four.iter().map(|word| word.1).collect());
                linkage.parameters.push(Parameter { kind, slot });
            }
        }
        check(Stage::Fragment, "input vectors", linkage.parameters.len() as u32, MAX_PARAMETERS)?;
        Ok(linkage)
    }

    /// The hardware leaves room for one vertex parameter even if there is none.
    pub fn first_primitive_slot(&self) -> u8 {
        self.per_vertex.len().max(1) as u8
    }

    pub fn ring_slots(&self) -> u8 {
        self.first_primitive_slot() + self.per_primitive.len() as u8
    }

    /// The outputs of the ring slot that has this one, if the fragment shader reads it.
    pub fn slot_with(&self, varying: Varying) -> Option<&[Varying]> {
        self.per_vertex.iter().chain(&self.per_primitive).find(|slot| slot.contains(&varying)).map(Vec::as_slice)
    }
}
