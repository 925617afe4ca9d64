//! Copies, serialises and measures structures, whose sizes only the GPU knows.

use ochre_kernel::{Long, Place, Word, argument, for_range, invocation, record, when};

use crate::format::{HEADER_AT, Header, InstanceNode, LEAVES_AT};

/// What one lane copies at a time.
type Piece = [u64; 2];
const INSTANCE_BYTES: u32 = size_of::<InstanceNode>() as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Compacts too.
    Clone,
    Serialise,
    Deserialise,
}

record! {
    #[derive(Default)]
    pub struct Transfer {
        from: u64,
        to: u64,
        /// For serialising: the driver's UUID, and the format's.
        version: [u32; 8],
        /// Any number of lanes will do, and this many are dispatched.
        invocations: u32,
        unused: u32,
    }

    /// Writes `constant + per_byte * bytes + per_instance * instances`.
    #[derive(Default)]
    pub struct Measurement {
        structure: u64,
        to: u64,
        constant: u64,
        per_byte: u32,
        per_instance: u32,
    }

    /// Vulkan's header. The address of each instance's structure follows, and then our structure.
    pub struct Serialised {
        version: [u32; 8],
        bytes: u64,
        structure_bytes: u64,
        instances: u64,
    }
}

impl Measurement {
    pub fn serialised_size() -> Self {
        Self { constant: size_of::<Serialised>() as u64, per_byte: 1, per_instance: 8, ..Self::default() }
    }
}

/// The bytes and the instances of a structure.
fn sizes(structure: Long) -> (Word, Word) {
    let header = Place::<Header>::at(structure).read_only().offset::<Header>(HEADER_AT);
    (header.get(Header::bytes), header.get(Header::instances))
}

pub(super) fn copy(direction: Direction) {
    let (from, to, lanes) = (argument(Transfer::from), argument(Transfer::to), argument(Transfer::invocations));
    let address = if direction == Direction::Serialise { to } else { from };
    let header = Place::<Serialised>::at(address);
    let (bytes, instances) = match direction {
        Direction::Deserialise => {
            let header = header.read_only();
            (header.get(Serialised::structure_bytes).low(), header.get(Serialised::instances).low())
        }
        _ => sizes(from),
    };
    let before_structure = instances * 8 + size_of::<Serialised>() as u32;
    let (from, to) = match direction {
        Direction::Clone => (from, to),
        Direction::Serialise => (from, to + before_structure),
        Direction::Deserialise => (from + before_structure, to),
    };
    if direction == Direction::Serialise {
        when(invocation(0).eq(0), || {
            header.set(Serialised::version, argument(Transfer::version));
            header.set(Serialised::bytes, Long::from(before_structure) + bytes);
            header.set(Serialised::structure_bytes, bytes);
            header.set(Serialised::instances, instances);
        });
    }
    let step = size_of::<Piece>() as u32;
    for_range(invocation(0) * step, bytes, lanes * step, |offset| {
        let [first, second] = Place::<Piece>::at(from).read_only().offset::<Piece>(offset).load();
        // An instance starts with the address of its structure.
        let (instance, within) = ((offset - LEAVES_AT) / INSTANCE_BYTES, offset % INSTANCE_BYTES);
        let is_address = instance.lt(instances) & within.eq(InstanceNode::structure.offset);
        let listed = header.offset::<u64>(size_of::<Serialised>() as u32).nth(instance);
        let first = match direction {
            Direction::Clone => first,
            Direction::Serialise => {
                when(is_address, || listed.store(first));
                first
            }
            Direction::Deserialise => ochre_kernel::choose(is_address, || listed.load(), || first),
        };
        Place::<Piece>::at(to).offset::<Piece>(offset).store([first, second]);
    });
}

pub(super) fn measure() {
    when(invocation(0).eq(0), || {
        let (bytes, instances) = sizes(argument(Measurement::structure));
        let variable =
            bytes.widening_mul(argument(Measurement::per_byte)) + instances * argument(Measurement::per_instance);
        Place::<u64>::at(argument(Measurement::to)).store(variable + argument(Measurement::constant));
    });
}
