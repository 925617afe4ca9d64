//! The code that the driver adds to a ray-tracing pipeline: the launch prolog, and traversal.

use ochre_ir::{Info, Input, Shader, Stage};
use ochre_kernel::{Data, Long, Real, Var, Word, block, choose, emit, input, shader, when};

use crate::function::{
    ACCEPTED, ATTRIBUTE_WORDS, Arguments, Context, Handle, IGNORED, Launch, OFFSET_BITS, Report, TERMINATED, Tables,
    WAVE_SIZE, entry, handle, leave, obeying_flags,
};
use crate::inline::Callees;
use crate::stack::Stack;
use crate::walk::{Candidate, Cursor, Hit, Ray, Walk, flag};

/// The launch ids that a wave takes.
pub const TILE: [u32; 3] = [8, WAVE_SIZE / 8, 1];
/// How much shared memory traversal takes, from the start.
pub const TRAVERSAL_SHARED_BYTES: u32 = Stack::shared_bytes(WAVE_SIZE);

/// What the hardware starts. Its one push constant points to the [`Launch`].
pub fn prolog() -> Shader {
    shader(Info::compute("ray_launch_prolog", TILE, WAVE_SIZE), || {
        let launch = Word(emit(|b| b.push_constant(0, 4)));
        let context = Context { launch, payload: Word::undefined(), payload_array: None };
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

/// The traversal shader that pipelines share. Unless it `calls_on_the_way`, it serves only those with no any-hit or
/// intersection shader, and needs fewer registers.
pub fn traversal(calls_on_the_way: bool) -> Shader {
    let (name, on_the_way) =
        if calls_on_the_way { ("traversal", Callees::Separate) } else { ("plain_traversal", Callees::Inlined(&[])) };
    Traversal::calling(on_the_way, on_the_way, None).shader(name)
}

/// Finds a ray's closest hit, and runs the closest-hit or miss shader.
#[derive(Clone, Copy)]
pub(crate) struct Traversal<'a> {
    /// Those for triangles.
    pub any_hits: Callees<'a>,
    pub intersections: Callees<'a>,
    /// Closest-hit and miss shaders.
    pub endings: Callees<'a>,
    /// [`Launch::skipped`], if it is known.
    pub skipped: Option<u32>,
}

impl<'a> Traversal<'a> {
    /// One that calls its closest-hit and miss shaders.
    pub fn calling(any_hits: Callees<'a>, intersections: Callees<'a>, skipped: Option<u32>) -> Self {
        Self { any_hits, intersections, endings: Callees::Separate, skipped }
    }

    pub fn shader(self, name: &str) -> Shader {
        shader(Info { stage: Stage::Callable, ..Info::compute(name, [WAVE_SIZE, 1, 1], WAVE_SIZE) }, || {
            self.run(Context::incoming(), Arguments::incoming());
            leave(Word::undefined());
        })
    }

    pub fn run(self, context: Context, incoming: Arguments) {
        emit(|b| b.info_mut().shared_bytes = b.info.shared_bytes.max(TRAVERSAL_SHARED_BYTES));
        let closest = Var::new(Hit { instance: 0.into(), ..Hit::undefined() });
        let (extent, attributes) = (Var::new(incoming.t), Var::undefined());
        let trace = Trace { traversal: self, context, incoming, extent, closest, attributes };
        trace.search();
        trace.finish();
    }
}

struct Trace<'a> {
    traversal: Traversal<'a>,
    context: Context,
    incoming: Arguments,
    extent: Var<Real>,
    /// No instance has the id zero, which means that nothing is hit.
    closest: Var<Hit>,
    attributes: Var<[Word; ATTRIBUTE_WORDS]>,
}

impl Trace<'_> {
    fn search(&self) {
        let Traversal { any_hits, intersections, skipped, .. } = self.traversal;
        let (structure, stack) = (self.incoming.record, Stack::Shared { start: 0 });
        let skipped = skipped.map_or_else(|| self.context.launch().get(Launch::skipped), Word::from);
        let ray = Ray { flags_and_mask: self.incoming.ray.flags_and_mask | skipped, ..self.incoming.ray };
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
                let (attributes, verdict) = (met.hit.barycentrics.cast(), Var::<Word>::new(ACCEPTED));
                when(!met.is_opaque, || {
                    let record = self.hit_record(met.hit, met.geometry);
                    let arguments = Arguments { attributes, ..self.arguments(record, met.hit) };
                    let code = handle(record).get(Handle::any_hit);
                    any_hits.run(self.context, code, arguments, 1, &|results| verdict.set(results[0]));
                });
                accept(met.hit, attributes, obeying_flags(verdict.get(), ray));
            };
            let procedural = |met: Candidate| {
                let record = self.hit_record(met.hit, met.geometry);
                let [any_hit, code] = [Handle::any_hit, Handle::intersection].map(|field| handle(record).get(field));
                let hit = Hit { t: self.extent.get(), kind: met.is_opaque.select(0, any_hit), ..met.hit };
                let report = Var::<Report>::new(Report { verdict: IGNORED.into(), ..Report::undefined() });
                let (arguments, words) = (self.arguments(record, hit), report.get().to_words().len() as u8);
                intersections.run(self.context, code, arguments, words, &|all| report.set(Report::from_words(all)));
                let Report { verdict, t, kind, attributes } = report.get();
                accept(Hit { t, kind, ..met.hit }, attributes, verdict);
            };
            let walk =
                Walk { structure, ray, extent: self.extent, cursor, stack, has_lost_stack: false.into(), finished };
            walk.run(
                Cursor::start_in(structure),
                triangle,
                if intersections.is_empty() { None } else { Some(&procedural) },
            );
        });
    }

    fn finish(&self) {
        let hit = Hit { t: self.extent.get(), ..self.closest.get() };
        let (tables, is_miss) = (self.context.tables(), hit.instance.eq(0));
        when(is_miss | !self.incoming.ray.flags_and_mask.has(flag::SKIP_CLOSEST_HIT), || {
            let miss = || entry(tables.field(Tables::miss), self.incoming.detail >> (2 * OFFSET_BITS));
            let record =
                choose(is_miss, miss, || self.hit_record(hit, hit.primitive(self.incoming.record).geometry_index()));
            let arguments = Arguments { attributes: self.attributes.get(), ..self.arguments(record, hit) };
            let (endings, code) = (self.traversal.endings, handle(record).get(Handle::main));
            endings.refuse_strangers(code);
            endings.run(self.context, code, arguments, 0, &drop);
        });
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
}
