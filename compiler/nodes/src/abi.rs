//! What the nodes, the scheduler and the command processor agree on.
//!
//! Scratch memory holds, in order: the [`Control`] block, the sink, a [`QueueState`] for each queue, the list of
//! [`Workgroup`]s, the queues' payloads, and padding. Every offset here counts bytes from its start.

use ochre_ir::abi::UserData;
use ochre_kernel::record;

/// The address of scratch memory.
pub const SCRATCH: [UserData; 2] = [UserData::Node(0), UserData::Node(1)];
/// Points to the queue's routes: the recursions that are left, then a [`Route`] for each of the node's outputs.
pub const ROUTES: UserData = UserData::Node(2);
/// Loaded from [`QueueState::input`].
pub const INPUT: UserData = UserData::Node(3);
/// Loaded from [`QueueState::extent`].
pub const EXTENT: UserData = UserData::Node(4);

/// Stands for the cursor of a node that does not exist. Nothing reads the word that it names.
pub const NO_CURSOR: u32 = Control::unread.offset;
/// Where payloads go that no node will receive.
pub const SINK: u32 = 128;

/// Values of [`Control::step`]. Any other is a level, counted from 1.
pub const STEP_NONE: u32 = 0;
pub const STEP_COPY: u32 = crate::MAX_DEPTH + 1;

/// Bits of [`Queue::flags`].
pub mod flags {
    /// A command can dispatch payloads to it.
    pub const ENTRY: u32 = 1;
    /// Its workgroups allocate payloads.
    pub const PRODUCES: u32 = 1 << 1;
    /// The scheduler lists its workgroups one by one.
    pub const LISTED: u32 = 1 << 2;
    /// Its payloads count the workgroups that have finished writing them.
    pub const TRACKED: u32 = 1 << 3;
}

record! {
    /// How an output finds the [`QueueState::cursor`] of a node.
    pub struct Route {
        /// For one node, the cursor's offset. For an array, the distance from the routes to a table of such offsets.
        target: u32,
        /// The number of nodes in that table, which then ends with [`NO_CURSOR`].
        length: u32,
    }

    /// What never changes about a queue. A node has one, and one more for each recursion.
    pub struct Queue {
        /// From 1. A queue receives payloads only from lower levels.
        level: u32,
        flags: u32,
        /// The most bytes that one workgroup adds. The queue has room for as many units as the scratch size allows.
        unit_bytes: u32,
        /// The sum of the earlier queues' units.
        units_before: u32,
        /// The queue whose payloads this one reads: itself, unless its node shares another's input.
        source: u32,
        payload_bytes: u32,
        stride: u32,
        /// Unless it is listed, each `batch` of payloads launches `groups` workgroups. One of the two is 1.
        batch: u32,
        groups: u32,
        /// The most workgroups in one launch.
        most_groups: u32,
        /// A listed queue's grid, or its largest along the axes that the payload gives.
        grid: [u32; 3],
        grid_offset: u32,
        grid_axes: u32,
        bytes_per_axis: u32,
    }

    pub struct QueueState {
        /// Where the next payload goes.
        cursor: u32,
        /// The first payload that has workgroups still to launch.
        head: u32,
        /// How many of that payload's workgroups have been launched.
        launched: u32,
        /// Its grid, if any have. They may have overwritten the one in the payload.
        grid: [u32; 3],
        /// This step's first payload, or its first [`Workgroup`] if the queue is listed.
        input: u32,
        /// The number of payloads that wait, or, if each has many workgroups, `launched` as it was before this step.
        extent: u32,
        /// This step's indirect arguments.
        groups: [u32; 3],
        unused: u32,
    }

    /// An entry of the list. Each word of `place` holds an axis of its id, and above that of the grid, in 16 bits.
    pub struct Workgroup {
        payload: u32,
        place: [u32; 3],
    }

    /// The scheduler's own state, and what the command processor branches on.
    pub struct Control {
        unread: u64,
        /// What the command processor must do now.
        step: u64,
        /// 1 if nothing can be left to do after that.
        is_last: u64,
        /// The next [`Input`], and its next payload.
        progress: [u32; 2],
        /// For [`STEP_COPY`], with its indirect arguments.
        copy: Transfer,
        copy_invocations: [u32; 3],
        unused: u32,
    }

    /// Payloads on their way from the application to a queue.
    pub struct Transfer {
        from: u64,
        from_stride: u32,
        to: u32,
        to_stride: u32,
        bytes: u32,
        count: u32,
        unused: u32,
    }

    /// `VkDispatchGraphCountInfoAMDX`.
    pub struct Inputs {
        count: u32,
        unused: u32,
        address: u64,
        stride: u64,
    }

    /// `VkDispatchGraphInfoAMDX`.
    pub struct Input {
        queue: u32,
        count: u32,
        address: u64,
        stride: u64,
    }

    /// What has gone through a queue.
    pub struct Statistics {
        payloads: u32,
        workgroups: u32,
    }

    /// For both of the scheduler's kernels.
    pub struct Arguments {
        scratch: u64,
        /// The address of the [`Inputs`].
        inputs: u64,
        /// The address of each queue's [`Statistics`], or 0.
        statistics: u64,
        /// Points to the [`Queue`]s.
        queues: u32,
        queue_count: u32,
        states: u32,
        list: u32,
        list_length: u32,
        payloads: u32,
        /// How many units each queue has room for.
        units: u32,
        /// 1 for a dispatch's first step, which trusts nothing in scratch memory.
        is_first: u32,
    }
}

const _: () = assert!(size_of::<Control>() <= SINK as usize);

/// The grid of a node whose workgroups the scheduler lists, with the place in the payload that holds it, if one does.
/// Other workgroups work out their payload and id from their number alone.
pub(crate) fn listed_grid(node: &ochre_ir::node::NodeInfo) -> Option<([u32; 3], ochre_ir::node::GridField)> {
    use ochre_ir::node::Launch;
    match node.launch {
        Launch::Dynamic(most, field) => {
            Some((std::array::from_fn(|axis| if (axis as u32) < field.axes { most[axis] } else { 1 }), field))
        }
        Launch::Static(grid) if node.input.tracks_writers || grid.contains(&0) => Some((grid, Default::default())),
        _ => None,
    }
}
