//! Prints the live part of a shader, numbering its values from 1.

use std::fmt::{self, Display, Formatter};

use super::spelling::{flag_names, input_name, quoted, type_name, user_data_name};
use crate::analysis::Uses;
use crate::image::{Image, ImageOp};
use crate::info::{FloatControls, Info, Stage};
use crate::memory::Access;
use crate::names::Named;
use crate::op::{LaneOp, Op};
use crate::shader::{Flags, Hint, Region, Shader, Type, Value};
use crate::stage::{RasterOp, StageOp, Varying};

fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

impl Display for Info {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let size = joined(self.workgroup_size, ",");
        write!(f, "shader {} {} wave={} size={size}", quoted(&self.name, ""), self.stage.name(), self.wave_size)?;
        let controls = |c: FloatControls| match c {
            _ if c == FloatControls::default() => String::new(),
            _ => format!("{}{}", c.denormals.name(), if c.round_to_zero { ",rtz" } else { "" }),
        };
        let bytes = |count: u32| joined(Some(count).filter(|&count| count > 0), "");
        let has_topology = self.stage == Stage::Mesh || self.mesh.topology != Default::default();
        let fields = [
            ("f32", controls(self.float_mode.f32)),
            ("f16_f64", controls(self.float_mode.f16_f64)),
            ("nv", bytes(self.mesh.is_nv.into())),
            ("payload", bytes(self.mesh.payload_bytes)),
            ("topology", joined(has_topology.then(|| self.mesh.topology.name()), "")),
            ("vertices", bytes(self.mesh.max_vertices)),
            ("primitives", bytes(self.mesh.max_primitives)),
            ("modes", joined(flag_names(self.fragment).split_whitespace(), ",")),
            ("shared", bytes(self.shared_bytes)),
            ("variables", joined(&self.shared_variables, ",")),
            ("scratch", bytes(self.scratch_bytes)),
            ("locals", joined(&self.locals, ",")),
            ("user", joined(self.user_data.iter().map(|&data| user_data_name(data)), ",")),
            ("data", joined(&self.data, ",")),
        ];
        fields.iter().filter(|(_, text)| !text.is_empty()).try_for_each(|(key, text)| write!(f, " {key}={text}"))
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} {} align={}", self.space.name(), self.bytes, self.align)?;
        if self.object != 0 {
            write!(f, " object={}", self.object)?;
        }
        f.write_str(&flag_names(self.flags))
    }
}

impl Display for LaneOp {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Ballot => f.write_str("ballot"),
            Self::InverseBallot => f.write_str("inverse_ballot"),
            Self::MultiplyMatrices(format) => write!(f, "multiply_matrices {}", format.name()),
            Self::Elect => f.write_str("elect"),
            Self::CountBelow => f.write_str("count_below"),
            Self::ReadFirst => f.write_str("read_first"),
            Self::ReadLane => f.write_str("read_lane"),
            Self::Shuffle => f.write_str("shuffle"),
            Self::ShuffleXor(mask) => write!(f, "shuffle_xor {mask}"),
            Self::QuadPermute(pattern) => write!(f, "quad_permute {pattern}"),
            Self::Reduce(op, cluster) => write!(f, "reduce {} {cluster}", op.name()),
            Self::InclusiveScan(op) => write!(f, "inclusive_scan {}", op.name()),
            Self::ExclusiveScan(op) => write!(f, "exclusive_scan {}", op.name()),
        }
    }
}

impl Display for Image {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.op {
            ImageOp::Sample => f.write_str("image sample"),
            ImageOp::Gather => f.write_str("image gather"),
            ImageOp::QueryLevel => f.write_str("image query_level"),
            ImageOp::Load => f.write_str("image load"),
            ImageOp::Store => f.write_str("image store"),
            ImageOp::Atomic(op) => write!(f, "image {}", op.name()),
        }?;
        let (extras, flags) = (flag_names(self.extras), flag_names(self.flags));
        write!(f, " {} {} {:#x}{extras}{flags}", self.dim.name(), self.level.name(), self.channels)
    }
}

impl Display for Varying {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} {}", self.slot.name(), self.word)
    }
}

impl Display for StageOp {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Builtin(builtin) => write!(f, "builtin {}", builtin.name()),
            Self::Attribute(location) => write!(f, "attribute {location}"),
            Self::Barycentrics(how, spot) => write!(f, "barycentrics {} {}", how.name(), spot.name()),
            Self::Interpolate(varying) => write!(f, "interpolate {varying}"),
            Self::Flat(varying) => write!(f, "flat {varying}"),
            Self::PerVertex(varying, vertex) => write!(f, "per_vertex {varying} {vertex}"),
            Self::VertexWeight(vertex) => write!(f, "vertex_weight {vertex}"),
            Self::Output(varying) => write!(f, "output {varying}"),
            Self::MeshOutput(varying) => write!(f, "mesh_output {varying}"),
            Self::ReadMeshOutput(varying) => write!(f, "read_mesh_output {varying}"),
            Self::MeshCounts => f.write_str("mesh_counts"),
            Self::Launch => f.write_str("launch"),
        }
    }
}

impl Display for RasterOp {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Interpolate(word) => write!(f, "interpolate_parameter {word}"),
            Self::Parameter { word, vertex } => write!(f, "parameter {word} {vertex}"),
            Self::Demote => f.write_str("demote"),
            Self::IsHelper => f.write_str("is_helper"),
            Self::Export { target, channels, done } => {
                write!(f, "export {target} {channels:#x}{}", if done { " done" } else { "" })
            }
            Self::Allocate => f.write_str("allocate"),
            Self::StoreAttribute(parameter) => write!(f, "store_attribute {parameter}"),
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let sign = |signed: bool| if signed { 's' } else { 'u' };
        match *self {
            Op::Nop => f.write_str("nop"),
            Op::Const(bits) if bits < 0x1_0000 => write!(f, "{bits}"),
            Op::Const(bits) => write!(f, "{bits:#x}"),
            Op::Undef => f.write_str("undef"),
            Op::Input(input) => f.write_str(&input_name(input)),
            Op::Copy => f.write_str("copy"),
            Op::Tuple => f.write_str("tuple"),
            Op::Extract(first) => write!(f, "extract {first}"),
            Op::Low => f.write_str("low"),
            Op::High => f.write_str("high"),
            Op::Pack => f.write_str("pack"),
            Op::Widen => f.write_str("widen"),
            Op::Select => f.write_str("select"),
            Op::Int(op) => f.write_str(op.name()),
            Op::IntCmp(cmp) => f.write_str(cmp.name()),
            Op::Dot2 => f.write_str("dot2"),
            Op::Dot4 { a_signed, b_signed, saturate } => {
                write!(f, "dot4 {} {}{}", sign(a_signed), sign(b_signed), if saturate { " saturate" } else { "" })
            }
            Op::Float(op, format) => write!(f, "{} {}", op.name(), format.name()),
            Op::FloatCmp(cmp, format) => write!(f, "fcmp {} {}", cmp.name(), format.name()),
            Op::Convert(conversion) => write!(f, "convert {}", conversion.name()),
            Op::Load(access) => write!(f, "load {access}"),
            Op::Store(access) => write!(f, "store {access}"),
            Op::LoadPair(access) => write!(f, "load_pair {access}"),
            Op::StorePair(access) => write!(f, "store_pair {access}"),
            Op::Atomic(op, access) => write!(f, "atomic {} {access}", op.name()),
            Op::Barrier(b) => {
                let (semantics, modes) = (flag_names(b.semantics), flag_names(b.modes));
                write!(f, "barrier {} {}{semantics}{modes}", b.execution.name(), b.memory.name())
            }
            Op::Trap => f.write_str("trap"),
            Op::Clock(clock) => write!(f, "clock {}", clock.name()),
            Op::Lanes(op) => op.fmt(f),
            Op::Image(image) => image.fmt(f),
            Op::Stage(op) => op.fmt(f),
            Op::Raster(op) => op.fmt(f),
            Op::Ray(op) => op.fmt(f),
            Op::Node(op) => op.fmt(f),
            Op::If(_) => f.write_str("if"),
            Op::Else(_) => f.write_str("else"),
            Op::Block(_) => f.write_str("block"),
            Op::Loop(_) => f.write_str("loop"),
            Op::End(_) => f.write_str("end"),
            Op::Exit(_) => f.write_str("exit"),
            Op::Param { .. } => f.write_str("param"),
        }
    }
}

struct Printer<'a> {
    shader: &'a Shader,
    uses: Uses,
    /// By value: its number, or for a block's marker its label.
    numbers: Vec<u32>,
    values: u32,
    labels: u32,
}

impl Printer<'_> {
    fn name(&self, value: Value) -> String {
        let inst = &self.shader[value];
        match (inst.op, inst.ty) {
            (Op::Const(bits), Type::Bool) => (bits != 0).to_string(),
            (Op::Const(_), Type::Half) | (Op::Undef, _) => format!("{}:{}", inst.op, type_name(inst.ty)),
            (op, _) if op.floats() => op.to_string(),
            _ => format!("%{}", self.numbers[value.index()]),
        }
    }

    fn define(&mut self, value: Value, with_type: bool) -> String {
        self.values += 1;
        self.numbers[value.index()] = self.values;
        let name = self.name(value);
        if with_type { format!("{name}:{}", type_name(self.shader.ty(value))) } else { name }
    }

    fn arguments(&self, marker: Value, region: Region) -> Vec<String> {
        let pairs = self.shader.params(region).iter().zip(self.shader.operands(marker));
        pairs.filter(|(param, _)| self.uses.is_live(**param)).map(|(_, &argument)| self.name(argument)).collect()
    }

    fn line(&mut self, value: Value) -> String {
        let (shader, inst) = (self.shader, &self.shader[value]);
        let mut text = format!("{}{}", inst.op, flag_names(inst.flags - Flags::UNREACHED));
        let mut results = Vec::new();
        if let Op::If(region) | Op::Block(region) | Op::Loop(region) = inst.op {
            let live: Vec<_> = shader.params(region).iter().filter(|&&param| self.uses.is_live(param)).collect();
            results.extend(live.into_iter().map(|&param| self.define(param, true)));
            if shader[region].hint != Hint::None {
                text += &format!(" {}", shader[region].hint.name());
            }
        } else if inst.ty != Type::Void {
            results.push(self.define(value, matches!(inst.op, Op::Extract(_)) && inst.ty != Type::WORD));
        }
        if let Op::Block(_) = inst.op {
            self.labels += 1;
            self.numbers[value.index()] = self.labels;
        }
        if let Op::Block(region) | Op::Exit(region) = inst.op {
            text += &format!(" @{}", self.numbers[shader[region].begin.index()]);
        }
        let operands = match inst.op {
            Op::Else(region) | Op::Loop(region) | Op::End(region) | Op::Exit(region) => self.arguments(value, region),
            _ => inst.operands().iter().map(|&operand| self.name(operand)).collect(),
        };
        let assignment = if results.is_empty() { String::new() } else { results.join(", ") + " = " };
        format!("{assignment}{text} {}", operands.join(", "))
    }
}

impl Display for Shader {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{}", self.info)?;
        self.info.node.iter().try_for_each(|node| writeln!(f, "{node}"))?;
        let numbers = vec![0; self.value_count()];
        let mut printer = Printer { shader: self, uses: Uses::of(self), numbers, values: 0, labels: 0 };
        let (mut depth, mut shown) = (0, None);
        for (value, inst) in self.iter() {
            let unseen = inst.op.floats() || matches!(inst.op, Op::Nop | Op::Param { .. });
            if unseen || !printer.uses.is_live(value) {
                continue;
            }
            depth -= usize::from(matches!(inst.op, Op::Else(_) | Op::End(_)));
            if let Some(source) = self.lines.at(value.0).filter(|&source| shown != Some(source)) {
                writeln!(f, "{:indent$}; {source}", "", indent = 4 * depth)?;
                shown = Some(source);
            }
            let line = printer.line(value);
            let empty_arm = line == "else " && matches!(self[value.next()].op, Op::End(_));
            if !empty_arm {
                writeln!(f, "{:indent$}{}", "", line.trim_end(), indent = 4 * depth)?;
            }
            depth += usize::from(matches!(inst.op, Op::If(_) | Op::Else(_) | Op::Block(_) | Op::Loop(_)));
        }
        Ok(())
    }
}
