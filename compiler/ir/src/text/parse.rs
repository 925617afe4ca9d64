//! Parses the text form, through a builder that applies no algebraic rules.

use hashbrown::HashMap;

use super::spelling::{input_named, type_named, unquote};
use crate::builder::{Builder, Label, Variable};
use crate::image::{Image, ImageOp};
use crate::info::{FloatControls, Info};
use crate::memory::{Access, AtomicOp, Barrier, Modes, Semantics};
use crate::names::Named;
use crate::node::{NodeInfo, NodeOp};
use crate::op::{FloatOp, Input, IntCmp, IntOp, LaneOp, Op};
use crate::ray::RayOp;
use crate::shader::{Flags, Hint, Inst, RegionKind, Shader, Type, Value};
use crate::stage::{RasterOp, StageOp, Varying};
use crate::verify::result_type;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    pub line: usize,
    pub message: String,
}

type Parsed<T> = Result<T, String>;

pub fn parse(text: &str) -> Result<Shader, ParseError> {
    let uncommented = text.lines().map(|line| line.split(';').next().unwrap_or_default().trim());
    let mut lines = (1..).zip(uncommented).filter(|(_, line)| !line.is_empty()).peekable();
    let at = |line: usize| move |message: String| ParseError { line, message };
    let (mut number, header) = lines.next().unwrap_or((1, ""));
    let mut b = Builder::new(info(header).map_err(at(number))?, 0).without_simplifying();
    let node: Vec<_> = std::iter::from_fn(|| lines.next_if(|line| NodeInfo::is_line(line.1))).map(|it| it.1).collect();
    if !node.is_empty() {
        b.info_mut().node = Some(node.join("\n").parse::<NodeInfo>().map_err(at(number + 1))?.into());
    }
    let mut parser = Parser { b, values: HashMap::new(), open: Vec::new() };
    for line in lines {
        number = line.0;
        parser.line(line.1).map_err(at(number))?;
    }
    if !parser.open.is_empty() {
        return Err(at(number)("a region has no end".into()));
    }
    Ok(parser.b.finish())
}

fn require(condition: bool, rule: &str) -> Parsed<()> {
    if condition { Ok(()) } else { Err(rule.into()) }
}

fn number<T: TryFrom<i64>>(word: &str) -> Parsed<T> {
    let parsed = word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| i64::from_str_radix(digits, 16));
    parsed
        .ok()
        .and_then(|number| number.try_into().ok())
        .ok_or_else(|| format!("`{word}` is not a number that fits here"))
}

fn named<T: Named>(word: &str) -> Parsed<T> {
    let names = || T::NAMES.iter().map(|entry| entry.1).collect::<Vec<_>>().join(", ");
    T::from_name(word).ok_or_else(|| format!("`{word}` is none of: {}", names()))
}

fn info(header: &str) -> Parsed<Info> {
    let parts = header.strip_prefix("shader ").and_then(|rest| Some(rest.split_at(rest.rfind('"')? + 1)));
    let parts = parts.and_then(|(name, rest)| Some((unquote(name)?, rest)));
    let (name, rest) = parts.ok_or("the first line must start with `shader \"NAME\"`")?;
    let mut info = Info::compute(&name, [64, 1, 1], 64);
    for field in rest.split_whitespace() {
        let (key, text) = field.split_once('=').unwrap_or(("stage", field));
        let numbers = || text.split(',').map(number).collect::<Parsed<Vec<u32>>>();
        let controls = || -> Parsed<_> {
            let denormals = named(text.trim_end_matches(",rtz"))?;
            Ok(FloatControls { denormals, round_to_zero: text.ends_with(",rtz") })
        };
        let user_data = |name| match input_named(name) {
            Some(Input::Driver(data)) => Ok(data),
            _ => Err(format!("`{name}` is not user data")),
        };
        match key {
            "stage" => info.stage = named(text)?,
            "wave" => info.wave_size = number(text)?,
            "size" => info.workgroup_size = numbers()?.try_into().map_err(|_| "a size has three numbers")?,
            "f32" => info.float_mode.f32 = controls()?,
            "f16_f64" => info.float_mode.f16_f64 = controls()?,
            "nv" => info.mesh.is_nv = text != "0",
            "payload" => info.mesh.payload_bytes = number(text)?,
            "topology" => info.mesh.topology = named(text)?,
            "vertices" => info.mesh.max_vertices = number(text)?,
            "primitives" => info.mesh.max_primitives = number(text)?,
            "modes" => info.fragment = Words::of(text).flags(),
            "shared" => info.shared_bytes = number(text)?,
            "variables" => info.shared_variables = numbers()?,
            "scratch" => info.scratch_bytes = number(text)?,
            "locals" => info.locals = numbers()?,
            "data" => info.data = numbers()?,
            "user" => info.user_data = text.split(',').map(user_data).collect::<Result<_, _>>()?,
            _ => return Err(format!("unknown field `{key}`")),
        }
    }
    let invocations = info.workgroup_size.into_iter().fold(1, u32::saturating_mul);
    require(matches!(info.wave_size, 32 | 64), "a wave has 32 or 64 lanes")?;
    require((1..=1 << 16).contains(&invocations), "a workgroup has 1 to 65,536 invocations")?;
    Ok(info)
}

struct Words<'a>(std::collections::VecDeque<&'a str>);

impl<'a> Words<'a> {
    fn of(text: &'a str) -> Self {
        Self(text.split([' ', '\t', ',']).filter(|word| !word.is_empty()).collect())
    }

    fn next(&mut self) -> Parsed<&'a str> {
        self.0.pop_front().ok_or_else(|| "the line ends too soon".into())
    }

    fn take<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let taken = read(self.0.front()?)?;
        self.0.pop_front();
        Some(taken)
    }

    fn named<T: Named>(&mut self) -> Parsed<T> {
        named(self.next()?)
    }

    fn byte(&mut self) -> Parsed<u8> {
        number(self.next()?)
    }

    fn flags<F: bitflags::Flags>(&mut self) -> F {
        std::iter::from_fn(|| self.take(|word| F::from_name(&word.to_uppercase()))).fold(F::empty(), F::union)
    }

    fn access(&mut self) -> Parsed<Access> {
        let mut access = Access::new(self.named()?, self.byte()?);
        access.align = self.take(|word| word.strip_prefix("align=")).map_or(Ok(access.align), number)?;
        access.object = self.take(|word| word.strip_prefix("object=")).map_or(Ok(0), number)?;
        let is_sized =
            matches!(access.bytes, 1 | 2) || matches!(access.bytes, 4..=64 if access.bytes.is_multiple_of(4));
        require(is_sized, "an access has 1 or 2 bytes, or up to 16 words")?;
        require(access.align.is_power_of_two(), "an alignment is a power of two")?;
        Ok(access.with(self.flags()))
    }

    fn has(&mut self, keyword: &str) -> bool {
        self.take(|word| (word == keyword).then_some(())).is_some()
    }

    fn varying(&mut self) -> Parsed<Varying> {
        Ok(Varying::new(self.named()?, self.byte()?))
    }

    fn image(&mut self) -> Parsed<Image> {
        let op = match self.next()? {
            "sample" => ImageOp::Sample,
            "gather" => ImageOp::Gather,
            "query_level" => ImageOp::QueryLevel,
            "load" => ImageOp::Load,
            "store" => ImageOp::Store,
            atomic => ImageOp::Atomic(named(atomic)?),
        };
        let (dim, level, channels) = (self.named()?, self.named()?, self.byte()?);
        require((1..16).contains(&channels), "an image has four channels")?;
        Ok(Image { op, dim, level, channels, extras: self.flags(), flags: self.flags() })
    }

    fn op(&mut self, word: &str) -> Parsed<Op> {
        Ok(match word {
            "tuple" => Op::Tuple,
            "extract" => Op::Extract(self.byte()?),
            "low" => Op::Low,
            "high" => Op::High,
            "pack" => Op::Pack,
            "widen" => Op::Widen,
            "select" => Op::Select,
            "dot4" => {
                let (a_signed, b_signed) = (self.next()? == "s", self.next()? == "s");
                Op::Dot4 { a_signed, b_signed, saturate: self.has("saturate") }
            }
            "fcmp" => Op::FloatCmp(self.named()?, self.named()?),
            "convert" => Op::Convert(self.named()?),
            "load" => Op::Load(self.access()?),
            "store" => Op::Store(self.access()?),
            "load_pair" => Op::LoadPair(self.access()?),
            "store_pair" => Op::StorePair(self.access()?),
            "atomic" => Op::Atomic(self.named::<AtomicOp>()?, self.access()?),
            "barrier" => {
                let (execution, memory) = (self.named()?, self.named()?);
                Op::Barrier(Barrier {
                    execution,
                    memory,
                    semantics: self.flags::<Semantics>(),
                    modes: self.flags::<Modes>(),
                })
            }
            "dot2" => Op::Dot2,
            "trap" => Op::Trap,
            "clock" => Op::Clock(self.named()?),
            "image" => Op::Image(self.image()?),
            "builtin" => Op::Stage(StageOp::Builtin(self.named()?)),
            "attribute" => Op::Stage(StageOp::Attribute(self.byte()?)),
            "barycentrics" => Op::Stage(StageOp::Barycentrics(self.named()?, self.named()?)),
            "interpolate" => Op::Stage(StageOp::Interpolate(self.varying()?)),
            "flat" => Op::Stage(StageOp::Flat(self.varying()?)),
            "per_vertex" => Op::Stage(StageOp::PerVertex(self.varying()?, self.byte()?)),
            "vertex_weight" => Op::Stage(StageOp::VertexWeight(self.byte()?)),
            "output" => Op::Stage(StageOp::Output(self.varying()?)),
            "mesh_output" => Op::Stage(StageOp::MeshOutput(self.varying()?)),
            "read_mesh_output" => Op::Stage(StageOp::ReadMeshOutput(self.varying()?)),
            "mesh_counts" => Op::Stage(StageOp::MeshCounts),
            "launch" => Op::Stage(StageOp::Launch),
            "interpolate_parameter" => Op::Raster(RasterOp::Interpolate(self.byte()?)),
            "parameter" => Op::Raster(RasterOp::Parameter { word: self.byte()?, vertex: self.byte()? }),
            "demote" => Op::Raster(RasterOp::Demote),
            "is_helper" => Op::Raster(RasterOp::IsHelper),
            "export" => {
                Op::Raster(RasterOp::Export { target: self.byte()?, channels: self.byte()?, done: self.has("done") })
            }
            "allocate" => Op::Raster(RasterOp::Allocate),
            "store_attribute" => Op::Raster(RasterOp::StoreAttribute(self.byte()?)),
            "bvh_descriptor" => Op::Ray(RayOp::Descriptor),
            "intersect" => Op::Ray(RayOp::Intersect),
            "bvh_stack" => Op::Ray(RayOp::Stack(self.byte()?)),
            "frame" => Op::Ray(RayOp::Frame),
            "call" => Op::Ray(RayOp::Call(self.byte()?)),
            "return" => Op::Ray(RayOp::Return),
            "allocate_payloads" => Op::Node(NodeOp::Allocate(number(self.next()?)?, self.named()?)),
            "enqueue" => Op::Node(NodeOp::Enqueue),
            "is_node_valid" => Op::Node(NodeOp::IsValid(number(self.next()?)?)),
            "input_count" => Op::Node(NodeOp::InputCount),
            "recursions" => Op::Node(NodeOp::Recursions),
            "finish_writing" => Op::Node(NodeOp::FinishWriting),
            "ballot" => Op::Lanes(LaneOp::Ballot),
            "inverse_ballot" => Op::Lanes(LaneOp::InverseBallot),
            "multiply_matrices" => Op::Lanes(LaneOp::MultiplyMatrices(self.named()?)),
            "elect" => Op::Lanes(LaneOp::Elect),
            "count_below" => Op::Lanes(LaneOp::CountBelow),
            "read_first" => Op::Lanes(LaneOp::ReadFirst),
            "read_lane" => Op::Lanes(LaneOp::ReadLane),
            "shuffle" => Op::Lanes(LaneOp::Shuffle),
            "shuffle_xor" => Op::Lanes(LaneOp::ShuffleXor(self.byte()?)),
            "quad_permute" => Op::Lanes(LaneOp::QuadPermute(self.byte()?)),
            "reduce" => Op::Lanes(LaneOp::Reduce(self.named()?, self.byte()?)),
            "inclusive_scan" => Op::Lanes(LaneOp::InclusiveScan(self.named()?)),
            "exclusive_scan" => Op::Lanes(LaneOp::ExclusiveScan(self.named()?)),
            _ => match (IntOp::from_name(word), IntCmp::from_name(word), FloatOp::from_name(word)) {
                (Some(op), ..) => Op::Int(op),
                (_, Some(cmp), _) => Op::IntCmp(cmp),
                (.., Some(op)) => Op::Float(op, self.named()?),
                _ => return Err(format!("unknown operation `{word}`")),
            },
        })
    }
}

struct Open<'a> {
    kind: RegionKind,
    label: Option<(&'a str, Label)>,
    params: Vec<(&'a str, Variable, Type)>,
    has_else: bool,
}

struct Parser<'a> {
    b: Builder,
    values: HashMap<&'a str, Value>,
    open: Vec<Open<'a>>,
}

fn typed(word: &str) -> Parsed<(&str, Type)> {
    let (name, ty) = word.split_once(':').unwrap_or((word, "w1"));
    Ok((name, type_named(ty).ok_or_else(|| format!("unknown type `{ty}`"))?))
}

impl<'a> Parser<'a> {
    fn operand(&mut self, word: &str) -> Parsed<Value> {
        let (name, ty) = typed(word)?;
        Ok(match name {
            "true" | "false" => self.b.bool(name == "true"),
            "undef" => self.b.undef(ty),
            _ if name.starts_with('%') => *self.values.get(name).ok_or_else(|| format!("{name} is not defined"))?,
            _ if name.starts_with(char::is_alphabetic) => {
                self.b.input(input_named(name).ok_or_else(|| format!("unknown input `{name}`"))?)
            }
            _ if ty.words() > 2 => return Err("a constant has at most two words".into()),
            _ => self.b.typed_constant(ty, number::<i64>(name)? as u64),
        })
    }

    fn operands(&mut self, words: Words) -> Parsed<Vec<Value>> {
        words.0.into_iter().map(|word| self.operand(word)).collect()
    }

    fn line(&mut self, line: &'a str) -> Parsed<()> {
        let (results, rest) = line.split_once(" = ").unwrap_or(("", line));
        let results = Words::of(results).0.into_iter().map(typed).collect::<Parsed<Vec<_>>>()?;
        let mut words = Words::of(rest);
        match words.next()? {
            "else" => {
                let open = self.open.last_mut().filter(|open| open.kind == RegionKind::If && !open.has_else);
                open.ok_or("an else without an if")?.has_else = true;
                self.pass(self.open.len() - 1, words)?;
                self.b.begin_else();
            }
            "end" => {
                self.pass(self.open.len().checked_sub(1).ok_or("an end without a region")?, words)?;
                self.b.end();
                if self.open.last().is_some_and(|open| open.kind != RegionKind::Loop) {
                    self.read_params();
                }
                self.open.pop();
            }
            "exit" => {
                let name = words.next()?;
                let found =
                    self.open.iter().enumerate().rev().find_map(|(depth, open)| {
                        open.label.filter(|label| label.0 == name).map(|label| (depth, label.1))
                    });
                let (depth, label) = found.ok_or_else(|| format!("no open block is called {name}"))?;
                self.pass(depth, words)?;
                self.b.exit(label);
            }
            word => match RegionKind::from_name(word) {
                Some(kind) => self.begin(kind, &results, words)?,
                None => self.inst(word, results.first().copied(), words)?,
            },
        }
        Ok(())
    }

    fn inst(&mut self, word: &str, result: Option<(&'a str, Type)>, mut words: Words) -> Parsed<()> {
        let (op, flags) = (words.op(word)?, words.flags());
        let operands = self.operands(words)?;
        require(operands.len() <= crate::shader::INLINE_OPERANDS, "an operation has at most four operands")?;
        let types: Vec<Type> = operands.iter().map(|&operand| self.b.ty(operand)).collect();
        let (name, declared) = result.unwrap_or(("", Type::Void));
        let ty =
            result_type(&self.b.info, op, &types, declared).ok_or_else(|| format!("`{op}` does not take {types:?}"))?;
        require(ty != Type::Void || result.is_none(), "this operation has no result")?;
        require(ty != Type::Words(0) && ty.words() <= 16, "a value has 1 to 16 words")?;
        require(!Flags::contains(&flags, Flags::UNREACHED), "only a region's end can be unreached")?;
        let value = self.b.emit(Inst { flags, ..Inst::new(op, ty, &operands) });
        self.values.insert(name, value);
        Ok(())
    }

    fn begin(&mut self, kind: RegionKind, results: &[(&'a str, Type)], mut words: Words<'a>) -> Parsed<()> {
        let hint = words.take(Hint::from_name).unwrap_or_default();
        let params = results.iter().map(|&(name, ty)| (name, self.b.declare(ty), ty)).collect();
        let label = if kind == RegionKind::Block { Some((words.next()?, self.b.begin_block())) } else { None };
        self.open.push(Open { kind, label, params, has_else: false });
        match kind {
            RegionKind::If => {
                let condition = Some(self.operand(words.next()?)?).filter(|&value| self.b.ty(value) == Type::Bool);
                self.b.begin_if(condition.ok_or("a condition is a bool")?, hint);
            }
            RegionKind::Loop => {
                self.pass(self.open.len() - 1, words)?;
                self.b.begin_loop(hint);
                self.read_params();
            }
            RegionKind::Block => {}
        }
        Ok(())
    }

    /// Sets the parameters of the open region at `depth`.
    fn pass(&mut self, depth: usize, words: Words) -> Parsed<()> {
        let arguments = self.operands(words)?;
        let params = &self.open[depth].params;
        let types = arguments.iter().map(|&argument| self.b.ty(argument));
        if self.b.is_reachable() && !types.eq(params.iter().map(|param| param.2)) {
            return Err("the arguments do not match the parameters".into());
        }
        params.iter().zip(arguments).for_each(|(param, argument)| self.b.set(param.1, argument));
        Ok(())
    }

    fn read_params(&mut self) {
        for &(name, variable, _) in self.open.last().into_iter().flat_map(|open| &open.params) {
            self.values.insert(name, self.b.get(variable));
        }
    }
}
