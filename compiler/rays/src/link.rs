//! Inlines the shaders of a small pipeline, wherever that copies little code.
//!
//! | The pipeline | What is inlined |
//! |---|---|
//! | Its only call is one trace, in its only ray-generation shader | Everything, into that shader. The payload stays in registers |
//! | It has any-hit or intersection shaders | Those, into a traversal shader of its own, which then saves nothing for them |

use ochre_ir::analysis::Uses;
use ochre_ir::passes::{Pass, Rebuild, splice};
use ochre_ir::{Builder, FloatMode, Info, Op, RayOp, Shader, Space, Stage, Value};
use ochre_kernel::{Data, extend};

use crate::function::{Arguments, Context, is_traversal};
use crate::inline::{Body, Callees, access_array, calls, words_of};
use crate::pipeline::Traversal;

pub const PASS: &str = "inline";

/// The most shaders to link at once. A lane finds its own by testing them in turn.
pub const MOST_SHADERS: usize = 16;
/// An any-hit shader is copied to every place that may ask it. All copies may be this many times the originals.
const MOST_GROWTH: usize = 3;

/// The shaders of a hit group that run during the search, by their index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HitGroup {
    pub any_hit: Option<usize>,
    pub intersection: Option<usize>,
}

/// What linking must know of a pipeline, beside its shaders.
#[derive(Hash)]
pub struct Joining {
    pub groups: Vec<HitGroup>,
    /// The flags that it adds to every ray.
    pub skipped: u32,
}

pub enum Linked {
    /// Replaces the ray-generation shader, and leaves only the callable ones.
    Whole(Shader),
    /// Replaces the shared traversal shader, and the any-hit and intersection shaders.
    Traversal(Shader),
}

impl Linked {
    pub fn contains(&self, stage: Stage) -> bool {
        match self {
            Self::Whole(_) => stage != Stage::Callable,
            Self::Traversal(_) => matches!(stage, Stage::AnyHit | Stage::Intersection),
        }
    }
}

/// What the handles of an inlined shader hold.
pub fn identity(index: usize) -> u32 {
    index as u32 + 1
}

/// Takes shaders as they were translated: all of a pipeline's, or all its any-hit and intersection shaders.
pub fn link(shaders: &[Shader], Joining { groups, skipped }: &Joining) -> Option<Linked> {
    // Only a call can switch the float mode.
    if shaders.len() > MOST_SHADERS || shaders.iter().any(|shader| shader.info.float_mode != FloatMode::default()) {
        return None;
    }
    let parts = Parts { shaders, uses: shaders.iter().map(Uses::of).collect(), groups };
    let (any_hits, intersections) = (parts.any_hits(None), parts.bodies(Stage::Intersection));
    if size(&any_hits) + size(&intersections) > MOST_GROWTH * shaders.iter().map(Shader::value_count).sum::<usize>() {
        return None;
    }
    let traversal = Traversal::calling(Callees::Inlined(&any_hits), Callees::Inlined(&intersections), Some(*skipped));

    let endings = parts.select(|index| matches!(shaders[index].info.stage, Stage::ClosestHit | Stage::Miss));
    if let [root] = &parts.bodies(Stage::RayGeneration)[..]
        && let [call] = Vec::from_iter(calls(root.shader, root.uses))[..]
        && is_traversal(root.shader, call.args[0])
        && endings.iter().all(|body| calls(body.shader, body.uses).next().is_none())
    {
        return Some(Linked::Whole(whole(root, Traversal { endings: Callees::Inlined(&endings), ..traversal })));
    }
    let has_any = shaders.iter().any(|shader| matches!(shader.info.stage, Stage::AnyHit | Stage::Intersection));
    has_any.then(|| Linked::Traversal(traversal.shader("inlined_traversal")))
}

/// With the copies of their callees.
fn size(bodies: &[Body]) -> usize {
    let of = |body: &Body| body.shader.value_count() + calls(body.shader, body.uses).count() * size(&body.callees);
    bodies.iter().map(of).sum()
}

struct Parts<'a> {
    shaders: &'a [Shader],
    uses: Vec<Uses>,
    groups: &'a [HitGroup],
}

impl Parts<'_> {
    fn bodies(&self, stage: Stage) -> Vec<Body<'_>> {
        self.select(|index| self.shaders[index].info.stage == stage)
    }

    /// Those that share a group with this intersection shader, or with none.
    fn any_hits(&self, intersection: Option<usize>) -> Vec<Body<'_>> {
        let is_any_hit = |index: usize| self.shaders[index].info.stage == Stage::AnyHit;
        self.select(|index| is_any_hit(index) && self.groups.contains(&HitGroup { any_hit: Some(index), intersection }))
    }

    fn select(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<Body<'_>> {
        let body = |index: usize| {
            let (shader, uses) = (&self.shaders[index], &self.uses[index]);
            let callees =
                if shader.info.stage == Stage::Intersection { self.any_hits(Some(index)) } else { Vec::new() };
            Body { identity: identity(index), shader, uses, callees }
        };
        (0..self.shaders.len()).filter(|&index| is_wanted(index)).map(body).collect()
    }
}

/// Room for what traversal adds.
const TRAVERSAL_VALUES: usize = 512;

fn whole(root: &Body, traversal: Traversal) -> Shader {
    let (old, capacity) = (&root.shader.info, root.shader.value_count() + TRAVERSAL_VALUES);
    let mut b = Builder::new(Info { scratch_bytes: 0, ..old.clone() }, capacity);
    let frame = b.local(old.scratch_bytes);
    splice(b, root.shader, root.uses, &mut Whole { traversal, frame }).finish()
}

/// Replaces a ray-generation shader's trace. Its frame held only the payload, and becomes a local array.
struct Whole<'a> {
    traversal: Traversal<'a>,
    frame: Value,
}

impl Pass for Whole<'_> {
    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        match r.old[value].op {
            Op::Ray(RayOp::Frame) => Some(r.b.word(0)),
            Op::Ray(RayOp::Call(_)) => {
                let call = r.mapped(value);
                let words = words_of(&mut r.b, &call.operands()[1..]);
                let context = Context { launch: words[0], payload: words[1], payload_array: Some(self.frame) };
                extend(&mut r.b, || self.traversal.run(context, Arguments::from_words(words.into_iter().skip(2))));
                Some(r.b.undef(call.ty))
            }
            op => {
                let access = op.access().filter(|access| access.space == Space::Scratch)?;
                let inst = r.mapped(value);
                Some(access_array(&mut r.b, inst, access, self.frame, inst.args[0]))
            }
        }
    }
}
