//! The two shaders that the driver adds to a ray-tracing pipeline. Neither depends on the application's.

use ochre_ir::{Info, Input, Shader, Stage};
use ochre_kernel::{
    Bool, Data, Field, Long, Place, Real, Var, Word, block, choose, emit, input, shader, when, when_else,
};

use crate::function::{
    ATTRIBUTE_WORDS, Arguments, Context, Handle, IGNORED, Launch, OFFSET_BITS, Report, TERMINATED, Table, Tables,
    WAVE_SIZE, entry, handle, leave,
};
use crate::stack::Stack;
use crate::walk::{Candidate, Cursor, Hit, Ray, Walk, flag};

/// The launch ids that a wave takes.
pub const TILE: [u32; 3] = [8, WAVE_SIZE / 8, 1];
/// How much shared memory traversal takes, from the start.
pub const TRAVERSAL_SHARED_BYTES: u32 = Stack::shared_bytes(WAVE_SIZE);

/// What the hardware starts. Its one push constant points to the [`Launch`].
pub fn prolog() -> Shader {
    shader(Info::compute("ray_launch_prolog", TILE, WAVE_SIZE), || {
        let context = Context { launch: Word(emit(|b| b.push_constant(0, 4))), payload: Word::undefined() };
        let ([x, y], group) =
            ([0, 1].map(|axis| input(Input::LocalId(axis))), [0, 1, 2].map(|axis| input(Input::WorkgroupId(axis))));
        let linear = [group[0] * WAVE_SIZE + y * TILE[0] + x, group[1], group[2]];
        let tiled = [group[0] * TILE[0] + x, group[1] * TILE[1] + y, group[2]];
        let launch_id = linear.or_else(context.launch().get(Launch::is_linear).ne(0), tiled);

        let (size, record) = (context.launch_size(), context.tables().get(Tables::ray_generation));
        let code = handle(record).get(Handle::main);
        when(launch_id[0].lt(size[0]) & launch_id[1].lt(size[1]) & code.ne(0), || {
            context.call(code, Arguments { launch_id, record, ..Arguments::undefined() }, 0);
        });
    })
}

/// Finds a ray's closest hit, and calls the closest-hit or miss shader. Unless it `calls_on_the_way`, it serves only
/// pipelines with no any-hit or intersection shader, and needs fewer registers.
pub fn traversal(calls_on_the_way: bool) -> Shader {
    let name = if calls_on_the_way { "traversal" } else { "plain_traversal" };
    let info = Info::compute(name, [WAVE_SIZE, 1, 1], WAVE_SIZE);
    shader(Info { stage: Stage::Callable, shared_bytes: TRAVERSAL_SHARED_BYTES, ..info }, || {
        let incoming = Arguments::incoming();
        let trace = Trace {
            context: Context::incoming(),
            incoming,
            extent: Var::new(incoming.t),
            closest: Var::new(Hit { instance: 0.into(), ..Hit::undefined() }),
            attributes: Var::undefined(),
        };
        trace.search(calls_on_the_way);
        trace.finish();
        leave(Word::undefined());
    })
}

struct Trace {
    context: Context,
    incoming: Arguments,
    extent: Var<Real>,
    /// No instance has the id zero, which means that nothing is hit.
    closest: Var<Hit>,
    attributes: Var<[Word; ATTRIBUTE_WORDS]>,
}

impl Trace {
    fn search(&self, calls_on_the_way: bool) {
        let (structure, stack) = (self.incoming.record, Stack::Shared { start: 0 });
        let flags_and_mask = self.incoming.ray.flags_and_mask | self.context.launch().get(Launch::skipped);
        let ray = Ray { flags_and_mask, ..self.incoming.ray };
        let cursor = Var::new(Cursor::new(structure, ray, stack));
        block(|finished| {
            let accept = |hit: Hit, attributes, verdict: Word| {
                when(verdict.ne(IGNORED), || {
                    self.closest.set(hit);
                    self.extent.set(hit.t);
                    self.attributes.set(attributes);
                    finished.take_if(verdict.eq(TERMINATED));
                });
            };
            let triangle = |met: Candidate| {
                let attributes = met.hit.barycentrics.cast();
                let (record, any_hit) = (Var::<Long>::undefined(), Var::<Word>::new(0));
                when(Bool::from(calls_on_the_way) & !met.is_opaque, || {
                    record.set(self.hit_record(met.hit, met.geometry));
                    any_hit.set(self.shader(Tables::hit, record.get(), Handle::any_hit));
                });
                let arguments = Arguments { attributes, ..self.arguments(record.get(), met.hit) };
                accept(met.hit, attributes, self.context.judge(any_hit.get(), arguments));
            };
            let procedural = |met: Candidate| {
                let record = self.hit_record(met.hit, met.geometry);
                let [any_hit, code] =
                    [Handle::any_hit, Handle::intersection].map(|field| self.shader(Tables::hit, record, field));
                let hit = Hit { t: self.extent.get(), kind: met.is_opaque.select(0, any_hit), ..met.hit };
                let report = Var::<Report>::new(Report { verdict: IGNORED.into(), ..Report::undefined() });
                let words = report.get().to_words().len() as u8;
                self.context
                    .call_each(code, self.arguments(record, hit), words, |all| report.set(Report::from_words(all)));
                let Report { verdict, t, kind, attributes } = report.get();
                accept(Hit { t, kind, ..met.hit }, attributes, verdict);
            };
            let walk =
                Walk { structure, ray, extent: self.extent, cursor, stack, has_lost_stack: false.into(), finished };
            walk.run(Cursor::root_of(structure), triangle, if calls_on_the_way { Some(&procedural) } else { None });
        });
    }

    fn finish(&self) {
        let hit = Hit { t: self.extent.get(), ..self.closest.get() };
        let (record, code) = (Var::<Long>::undefined(), Var::<Word>::new(0));
        let miss = || {
            record.set(entry(self.context.tables().field(Tables::miss), self.incoming.detail >> (2 * OFFSET_BITS)));
            code.set(self.shader(Tables::miss, record.get(), Handle::main));
        };
        when_else(hit.instance.eq(0), miss, || {
            when(!self.incoming.ray.flags_and_mask.has(flag::SKIP_CLOSEST_HIT), || {
                record.set(self.hit_record(hit, hit.primitive(self.incoming.record).geometry_index()));
                code.set(self.shader(Tables::hit, record.get(), Handle::main));
            });
        });
        let arguments = Arguments { attributes: self.attributes.get(), ..self.arguments(record.get(), hit) };
        self.context.call_each(code.get(), arguments, 0, drop);
    }

    fn arguments(&self, record: Long, hit: Hit) -> Arguments {
        let (ray, instance) = (self.incoming.ray, hit.instance_address(self.incoming.record));
        Arguments { ray, t: hit.t, detail: hit.kind, instance, leaf: hit.leaf, ..self.incoming.for_record(record) }
    }

    fn hit_record(&self, hit: Hit, geometry: Word) -> Long {
        let [offset, stride] = [0, OFFSET_BITS].map(|first| self.incoming.detail.field(first, OFFSET_BITS));
        let index = hit.primitive(self.incoming.record).table_offset() + geometry * stride + offset;
        entry(self.context.tables().field(Tables::hit), index)
    }

    /// A shader of an entry's group. An application that gives no table means no shader.
    fn shader(&self, table: Field<Tables, Table>, record: Long, shader: Field<Handle, u32>) -> Word {
        let table: Place<Table> = self.context.tables().field(table);
        choose(table.get(Table::address).ne(0u64), || handle(record).get(shader), || 0.into())
    }
}
