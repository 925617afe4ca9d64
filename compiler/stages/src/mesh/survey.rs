//! What can be proved of a mesh shader, so that its counts and outputs need not pass through shared memory.

use ochre_ir::analysis::{Divergence, Uses};
use ochre_ir::{Input, IntOp, MeshInfo, Op, RegionKind, Shader, Slot, StageOp, Value, Varying};

pub(super) struct Survey {
    /// Every invocation sets the same counts, if any does.
    pub has_uniform_counts: bool,
    /// The only number of vertices that the shader can ask for.
    pub vertex_count: Option<u32>,
    /// The shader is one wave that only writes outputs, and cannot tell its lanes apart. So all of them may run it,
    /// and each keep what is written to its own vertex and primitive.
    pub is_replicated: bool,
    /// A primitive's indices are written together, by an invocation that knows how many vertices there are.
    pub packs_indices: bool,
    pub accesses: Vec<OutputAccess>,
}

#[derive(Clone, Copy)]
pub(super) struct OutputAccess {
    pub varying: Varying,
    pub index: Value,
    /// `None` for a read.
    pub word: Option<Value>,
    /// Counts the branches and barriers before it.
    run: u32,
}

impl Survey {
    pub fn of(shader: &Shader, uses: &Uses) -> Self {
        let live = || shader.iter().filter(|&(value, _)| uses.is_live(value)).map(|(_, inst)| inst);
        let is_replicated = shader.info.waves() == 1 && live().all(|inst| can_be_replicated(inst.op));
        let has_uniform_counts = is_replicated || counts_are_uniform(shader);
        let counts = live().filter(|inst| inst.op == Op::Stage(StageOp::MeshCounts));
        let vertex_counts = counts.map(|inst| shader.constant(inst.args[0]));
        let vertex_count = vertex_counts.reduce(|a, b| a.filter(|_| a == b)).flatten();
        let accesses = accesses(shader);
        let packs_indices =
            (has_uniform_counts || vertex_count.is_some()) && are_whole(&accesses, corners(shader.info.mesh));
        Self { has_uniform_counts, vertex_count, is_replicated, packs_indices, accesses }
    }
}

/// The outputs that hold a primitive's vertices.
pub(super) fn corners(mesh: MeshInfo) -> &'static [Varying] {
    const fn corner(word: u8) -> Varying {
        Varying { slot: Slot::Indices, word }
    }
    const ALL: &[Varying] = &[corner(0), corner(1), corner(2)];
    &ALL[..mesh.topology.vertices().into()]
}

fn accesses(shader: &Shader) -> Vec<OutputAccess> {
    let (mut all, mut run) = (Vec::new(), 0);
    for (_, inst) in shader.iter() {
        let [index, word, ..] = inst.args;
        match inst.op {
            Op::Stage(StageOp::MeshOutput(varying)) => all.push(OutputAccess { varying, index, word: Some(word), run }),
            Op::Stage(StageOp::ReadMeshOutput(varying)) => all.push(OutputAccess { varying, index, word: None, run }),
            op => run += u32::from(op.is_marker() || matches!(op, Op::Barrier(_))),
        }
    }
    all
}

/// Whether the outputs of `group` are written, always all together for one element, and are never read back.
pub(super) fn are_whole(accesses: &[OutputAccess], group: &[Varying]) -> bool {
    let own = Vec::from_iter(accesses.iter().filter(|access| group.contains(&access.varying)));
    let is_whole = |together: &[&OutputAccess]| {
        let place = |access: &OutputAccess| (access.index, access.run);
        let writes = |access: &OutputAccess, varying| access.word.is_some() && access.varying == varying;
        group.iter().all(|&varying| together.iter().any(|it| writes(it, varying) && place(it) == place(together[0])))
    };
    !own.is_empty() && own.chunks(group.len()).all(is_whole)
}

fn can_be_replicated(op: Op) -> bool {
    match op {
        Op::Input(Input::LaneId | Input::LocalId(_)) | Op::Lanes(_) => false,
        _ => matches!(op, Op::Stage(_)) || !op.has_effect(),
    }
}

fn counts_are_uniform(shader: &Shader) -> bool {
    let divergence = Divergence::in_workgroup(shader);
    let mut apart_until = Value(0);
    shader.iter().all(|(value, inst)| {
        let parted = match inst.op {
            Op::If(region) | Op::Loop(region) => divergence.is_region_divergent(region).then_some(region),
            Op::Exit(region) => divergence.is_divergent(value).then_some(region),
            _ => None,
        };
        apart_until = parted.map_or(apart_until, |region| apart_until.max(shader[region].end));
        inst.op != Op::Stage(StageOp::MeshCounts)
            || value > apart_until && !inst.operands().iter().any(|&count| divergence.is_divergent(count))
    })
}

/// Whether `index` is the invocation's own whenever it is below `length`.
pub(super) fn is_own_index(shader: &Shader, index: Value, length: u32) -> bool {
    match shader[index].op {
        // The usual loop that shares an array out among the invocations, where the array needs only one round.
        Op::Param { region, index: number } if shader[region].kind == RegionKind::Loop => {
            shader.incoming(region, number).all(|incoming| match shader.as_op_with_constant(incoming, IntOp::Add) {
                Some((previous, step)) => previous == index && (length..=u16::MAX.into()).contains(&step),
                None => is_local_index(shader, incoming),
            })
        }
        _ => is_local_index(shader, index),
    }
}

/// Whether `value` is what [`Builder::local_index`](ochre_ir::Builder::local_index) makes, or equals it.
fn is_local_index(shader: &Shader, value: Value) -> bool {
    let is = |value: Value, input: Input| shader[value].op == Op::Input(input);
    let is_wave_start = |value: Value| {
        let shifted = shader.as_op_with_constant(value, IntOp::Shl);
        shifted.is_some_and(|(wave, count)| is(wave, Input::WaveId) && count == shader.info.wave_size.ilog2())
    };
    match shader.as_op(value, Op::Int(IntOp::Add)) {
        Some([start, lane, ..]) => is_wave_start(start) && is(lane, Input::LaneId),
        None if shader.info.invocations() == 1 && shader.constant(value) == Some(0) => true,
        None if shader.info.waves() == 1 && is(value, Input::LaneId) => true,
        None => shader.info.workgroup_size[1..] == [1, 1] && is(value, Input::LocalId(0)),
    }
}
