//! Finds a workgroup's payloads and its place in their grid. The hardware numbers workgroups along x alone.

use ochre_ir::abi::UserData;
use ochre_ir::node::{Launch, NodeInfo, Payload};
use ochre_ir::passes::Rebuild;
use ochre_ir::{AtomicOp, Barrier, Hint, Input, Modes, Op, Scope, Semantics};
use ochre_kernel::{Bool, Word, emit, extend, fence, input, invocation};

use super::{in_scratch, once_for_workgroup, user_data};
use crate::abi::{self, Workgroup};

pub struct Received {
    /// The offset of the first payload.
    pub start: Word,
    pub count: Word,
    id: [Word; 3],
    grid: [Word; 3],
}

/// Emits the prologue, and replaces the launch's own values. For packed invocations it leaves an if open.
pub fn receive(r: &mut Rebuild, node: &NodeInfo) -> Received {
    let is_packed = matches!(node.launch, Launch::Threads(_));
    if let Launch::Threads(lanes) = node.launch {
        let info = r.b.info_mut();
        (info.wave_size, info.workgroup_size) = (lanes, [lanes, 1, 1]);
    }
    let received = extend(&mut r.b, || Received::find(node));
    for (old, inst) in r.old.iter() {
        let new = match inst.op {
            Op::Input(Input::WorkgroupId(axis)) => received.id[usize::from(axis)].0,
            Op::Input(Input::Driver(UserData::GridSize(axis))) => received.grid[usize::from(axis)].0,
            Op::Input(Input::LocalId(_) | Input::LaneId | Input::WaveId) if is_packed => r.b.word(0),
            _ => continue,
        };
        r.replace(old, new);
    }
    if is_packed {
        let has_payload = extend(&mut r.b, || invocation(0).lt(user_data(abi::EXTENT)));
        r.b.begin_if(has_payload.0, Hint::Never);
    }
    received
}

impl Received {
    fn find(node: &NodeInfo) -> Self {
        let (group, first, extent) = (input(Input::WorkgroupId(0)), user_data(abi::INPUT), user_data(abi::EXTENT));
        let nth = |payload: Word| {
            let start = first + payload * node.input.stride();
            Self { start, count: 1.into(), id: [0.into(); 3], grid: [1.into(); 3] }
        };
        match node.launch {
            Launch::Threads(_) => nth(invocation(0)),
            Launch::Coalescing(batch) => Self { count: (extent - group * batch).min(batch), ..nth(group * batch) },
            Launch::Static([1, 1, 1]) if abi::listed_grid(node).is_none() => nth(group),
            Launch::Static(grid @ [x, y, z]) if abi::listed_grid(node).is_none() => {
                let number = extent + group;
                let id = [number % x, number / x % y, number / (x * y) % z];
                Self { id, grid: grid.map(Word::from), ..nth(number / (x * y * z)) }
            }
            Launch::Static(most) | Launch::Dynamic(most, _) => {
                let entry = in_scratch::<Workgroup>(first).read_only().nth(group);
                let place = entry.get(Workgroup::place);
                let id = std::array::from_fn(|axis| if most[axis] > 1 { place[axis] & 0xffff } else { 0.into() });
                Self { start: entry.get(Workgroup::payload), count: 1.into(), id, grid: place.map(|word| word >> 16) }
            }
        }
    }

    /// Counts this workgroup as finished. The last one sees all that the others wrote.
    pub fn finish_writing(&self, payload: Payload) -> Bool {
        let (execution, memory, modes) = (Scope::Workgroup, Scope::Device, Modes::BUFFER | Modes::SHARED);
        emit(|b| b.barrier(Barrier { execution, memory, semantics: Semantics::all(), modes }));
        let writers = in_scratch::<u32>(self.start + payload.writers_offset());
        let [earlier] = once_for_workgroup(false, || [writers.atomic(AtomicOp::Add, 1)]);
        fence(Semantics::ACQUIRE);
        (earlier + 1).eq(self.grid[0] * self.grid[1] * self.grid[2])
    }
}
