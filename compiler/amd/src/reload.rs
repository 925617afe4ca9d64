//! Loads uniform data again, where keeping it would overflow the scalar registers.
//!
//! Value numbering makes one load serve a whole shader, so a few matrices can fill the file. Spilling them takes an
//! instruction for each word, both ways; one load brings back sixteen. Runs only if the shader would otherwise spill.

use ochre_hw::isa::Encoding;

use crate::liveness::Liveness;
use crate::mir::{File, Flags, Inst, Op, Program};

/// A smaller load saves no more registers than its address takes.
const MIN_WORDS: usize = 8;
/// Closer uses share a load.
const MIN_GAP: usize = 64;

struct Load {
    inst: Inst,
    /// The first temporaries of its own result, and of the one that now stands for it.
    original: u32,
    current: u32,
    /// How many labels came before that one was loaded. It may not dominate what follows the next.
    labels: u32,
    last_use: usize,
}

/// Returns whether it added any load. `limit` is how many scalars can be live.
pub fn run(program: &mut Program, liveness: &Liveness, limit: u16) -> bool {
    let mut loads: Vec<Load> = Vec::new();
    // By temporary: one more than its index in `loads`.
    let mut owners = vec![0u32; program.temps.len()];
    let (mut labels, mut last_overflow) = (0, 0);
    let old = std::mem::take(&mut program.insts);
    for (position, &inst) in old.iter().enumerate() {
        labels += u32::from(matches!(inst.op, Op::Label(_)));
        // Nothing may come between an edge and the instruction before it.
        for index in inst.ranges().1.filter(|_| !matches!(inst.op, Op::Edge(_))) {
            let src = program.operands[index];
            let owner = src.file().and_then(|_| owners[src.id as usize].checked_sub(1));
            let Some(load) = owner.map(|owner| &mut loads[owner as usize]) else { continue };
            let was_in_the_way = last_overflow > load.last_use && position - load.last_use >= MIN_GAP;
            if was_in_the_way || load.current != load.original && load.labels != labels {
                (load.current, load.labels) = (repeat(program, &load.inst), labels);
            }
            load.last_use = position;
            program.operands[index].id = load.current + (src.id - load.original);
        }
        program.insts.push(inst);
        if liveness.pressure[position][File::Scalar] > limit {
            last_overflow = position;
        }
        let is_scalar_load = inst.opcode().is_some_and(|opcode| opcode.encoding() == Encoding::Smem);
        if let &[def] = program.defs(&inst)
            && is_scalar_load
            && inst.flags.contains(Flags::READ_ONLY)
            && def.size() >= MIN_WORDS
            && usize::from(program.temps[def.id as usize].tuple_size) == def.size()
        {
            loads.push(Load { inst, original: def.id, current: def.id, labels, last_use: position });
            owners[def.id as usize..][..def.size()].fill(loads.len() as u32);
        }
    }
    let has_grown = program.insts.len() > old.len();
    if has_grown {
        program.asides.clear();
    }
    has_grown
}

/// Appends a copy of a load, and returns the first temporary of its result.
fn repeat(program: &mut Program, load: &Inst) -> u32 {
    let (def, srcs) = (program.new_temps(File::Scalar, program.defs(load)[0].size()), program.srcs(load).to_vec());
    let copy = program.push(load.op, &[def], &srcs);
    (copy.flags, copy.imm, copy.object) = (load.flags, load.imm, load.object);
    def.id
}
