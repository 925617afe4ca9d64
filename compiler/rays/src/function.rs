//! How the shaders of a ray-tracing pipeline call each other.
//!
//! Each is translated alone. Every call passes two uniform words, the [`Launch`] and the payload's address on the stack,
//! and each lane's [`Arguments`]. Those that the callee has no use for are left undefined, and cost nothing.

use ochre_ir::{Input, Op, RayOp, Shader, Stage, Value, abi};
use ochre_kernel::{Bool, Data, Exit, Long, Place, Real, Tuple, Var, Word, data, emit, input, record, when};

use crate::inline::Callees;
use crate::walk::{Primitive, Ray, flag};

pub const WAVE_SIZE: u32 = 32;
pub const ATTRIBUTE_WORDS: usize = 8;
/// The most words in one operand of a call.
const WIDEST: usize = 16;

/// What an any-hit or intersection shader returns first.
pub const IGNORED: u32 = 0;
pub const ACCEPTED: u32 = 1;
pub const TERMINATED: u32 = 2;

/// The bits of `OpTraceRayKHR`'s table offset and stride that count, and those of its miss index.
pub(crate) const OFFSET_BITS: u32 = 4;
const MISS_INDEX_BITS: u32 = 16;

record! {
    /// What all shaders of one `vkCmdTraceRays` share.
    pub struct Launch {
        push_constants: [u32; 64],
        sets: [u32; 32],
        dynamic_buffers: u32,
        /// The traversal shader's address.
        traversal: u32,
        /// The address of the [`Tables`].
        tables: u64,
        /// The address of the width, height and depth.
        size: u64,
        /// Ray flags that the pipeline adds to every ray.
        skipped: u32,
        /// Not zero if each wave takes 32 neighbours along x, and not a tile.
        is_linear: u32,
    }

    pub struct Table {
        address: u64,
        bytes: u64,
        stride: u64,
    }

    /// The start of `VkTraceRaysIndirectCommand2KHR`.
    pub struct Tables {
        ray_generation: u64,
        ray_generation_bytes: u64,
        miss: Table,
        hit: Table,
        callable: Table,
    }

    /// A shader group handle: 32-bit code addresses, or zero for no shader. An inlined shader has a small number.
    pub struct Handle {
        /// The group's general or closest-hit shader.
        main: u32,
        any_hit: u32,
        intersection: u32,
        unused: [u32; 5],
    }
}

const _: () = assert!(
    Launch::sets.offset == abi::LAUNCH_SETS_AT && Launch::dynamic_buffers.offset == abi::LAUNCH_DYNAMIC_BUFFERS_AT
);

data! {
    pub struct Arguments {
        launch_id: [Word; 3],
        /// The callee's entry in the binding table. For traversal, the acceleration structure.
        record: Long,
        ray: Ray,
        /// The hit's distance, or else the ray's extent.
        t: Real,
        /// The hit's kind. For an intersection shader, the any-hit shader to ask, if any. For traversal, the table
        /// offset, table stride and miss index.
        detail: Word,
        instance: Long,
        leaf: Long,
        attributes: [Word; ATTRIBUTE_WORDS],
    }

    /// What an intersection shader returns.
    pub struct Report {
        verdict: Word,
        t: Real,
        kind: Word,
        attributes: [Word; ATTRIBUTE_WORDS],
    }
}

impl Arguments {
    pub fn incoming() -> Self {
        Self::from_words((0..).map(|index| input(Input::Vector(index))))
    }

    /// Only what every shader gets.
    pub(crate) fn for_record(self, record: Long) -> Self {
        Self { launch_id: self.launch_id, record, ..Self::undefined() }
    }

    pub fn primitive(self) -> Primitive {
        Primitive::at(self.instance, self.leaf)
    }

    /// The application's data after the handle.
    pub fn shader_record(self) -> Long {
        self.record + size_of::<Handle>() as u64
    }
}

/// The uniform arguments of a call.
#[derive(Clone, Copy)]
pub struct Context {
    pub launch: Word,
    pub payload: Word,
    /// The local array that `payload` is an offset into, where all that use it are inlined in one shader.
    pub payload_array: Option<Value>,
}

impl Context {
    pub fn incoming() -> Self {
        Self {
            launch: input(Input::Scalar(abi::LAUNCH_REGISTER)),
            payload: input(Input::Scalar(abi::PAYLOAD_REGISTER)),
            payload_array: None,
        }
    }

    pub(crate) fn launch(self) -> Place<Launch> {
        Place::constant(self.launch)
    }

    pub(crate) fn tables(self) -> Place<Tables> {
        Place::at(self.launch().get(Launch::tables)).read_only()
    }

    pub fn launch_size(self) -> [Word; 3] {
        Place::<[u32; 3]>::at(self.launch().get(Launch::size)).read_only().load()
    }

    /// Calls a shader on which all lanes agree, and returns its first `results` words.
    pub(crate) fn call(self, code: Word, arguments: Arguments, results: u8) -> Vec<Word> {
        let mut operands = vec![code.0, [self.launch, self.payload].cast::<Tuple<2>>().0];
        operands.extend(tuples(arguments));
        let returned = emit(|b| b.ray(RayOp::Call(results), &operands));
        (0..results).map(|index| Word(emit(|b| b.extract(returned, index)))).collect()
    }

    /// `OpTraceRayKHR`. `table` is its offset, stride and miss index.
    pub fn trace(self, structure: Long, ray: Ray, t_max: Real, [offset, stride, miss]: [Word; 3]) {
        let detail = offset.field(0, OFFSET_BITS)
            | stride.field(0, OFFSET_BITS) << OFFSET_BITS
            | miss.field(0, MISS_INDEX_BITS) << (2 * OFFSET_BITS);
        let arguments = Arguments { ray, t: t_max, detail, ..Arguments::incoming().for_record(structure) };
        self.call(self.launch().get(Launch::traversal), arguments, 0);
    }

    /// `OpExecuteCallableKHR`.
    pub fn execute(self, index: Word) {
        let record = entry(self.tables().field(Tables::callable), index);
        let (code, arguments) = (handle(record).get(Handle::main), Arguments::incoming().for_record(record));
        Callees::Separate.run(self, code, arguments, 0, &drop);
    }
}

/// Whether a call's code address is the one that [`Context::trace`] loads.
pub(crate) fn is_traversal(shader: &Shader, code: Value) -> bool {
    let load = shader[code];
    matches!(load.op, Op::Load(_)) && shader.constant(load.args[1]) == Some(Launch::traversal.offset)
}

/// An any-hit shader's verdict, once the ray's flags have had their say.
pub(crate) fn obeying_flags(verdict: Word, ray: Ray) -> Word {
    (verdict.ne(IGNORED) & ray.flags_and_mask.has(flag::TERMINATE_ON_FIRST_HIT)).select(TERMINATED, verdict)
}

/// The address of a table's entry.
pub(crate) fn entry(table: Place<Table>, index: Word) -> Long {
    table.get(Table::address) + index.widening_mul(table.get(Table::stride).low())
}

pub(crate) fn handle(record: Long) -> Place<Handle> {
    Place::at(record).read_only()
}

/// The words of some data as operands, without the undefined ones at the end.
fn tuples(data: impl Data) -> Vec<Value> {
    let mut words: Vec<Value> = data.to_words().iter().map(|word| word.0).collect();
    emit(|b| {
        while words.pop_if(|word| b[*word].op == Op::Undef).is_some() {}
        words.chunks(WIDEST).map(|chunk| b.tuple(chunk)).collect()
    })
}

/// Ends a shader.
pub(crate) fn leave(results: impl Data) {
    let operands: Vec<Value> = [input(Input::Scalar(0)).0].into_iter().chain(tuples(results)).collect();
    emit(|b| b.ray(RayOp::Return, &operands));
}

/// The state of one of the application's shaders.
#[derive(Clone, Copy)]
pub struct Function {
    stage: Stage,
    report: Var<Report>,
}

impl Function {
    pub fn begin(stage: Stage) -> Self {
        let report = match stage {
            Stage::Intersection => {
                Report { verdict: IGNORED.into(), t: Arguments::incoming().t, ..Report::undefined() }
            }
            Stage::AnyHit => Report { verdict: ACCEPTED.into(), ..Report::undefined() },
            _ => Report::undefined(),
        };
        Self { stage, report: Var::new(report) }
    }

    /// The `RayTmaxKHR` built-in.
    pub fn t_max(self) -> Real {
        if self.stage == Stage::Intersection { self.report.get().t } else { Arguments::incoming().t }
    }

    /// Sets what an any-hit shader returns.
    pub fn decide(self, verdict: u32) {
        self.report.update(|report| Report { verdict: verdict.into(), ..report });
    }

    /// `OpReportIntersectionKHR`, which may take the exit at the shader's end.
    pub fn report(self, t: Real, kind: Word, attributes: [Word; ATTRIBUTE_WORDS], end: Exit) -> Bool {
        let (incoming, verdict) = (Arguments::incoming(), Var::<Word>::new(IGNORED));
        when(incoming.ray.t_min.le(t) & t.le(self.t_max()), || {
            let hit = Arguments { t, detail: kind, attributes, ..incoming };
            verdict.set(ACCEPTED);
            Callees::Separate.run(Context::incoming(), incoming.detail, hit, 1, &|results| verdict.set(results[0]));
            verdict.update(|verdict| obeying_flags(verdict, incoming.ray));
            when(verdict.get().ne(IGNORED), || self.report.set(Report { verdict: verdict.get(), t, kind, attributes }));
            end.take_if(verdict.get().eq(TERMINATED));
        });
        verdict.get().ne(IGNORED)
    }

    /// A ray-generation shader was called by all lanes together, and has nothing to go back to.
    pub fn end(self) {
        if self.stage != Stage::RayGeneration {
            leave(self.report.get());
        }
    }
}
