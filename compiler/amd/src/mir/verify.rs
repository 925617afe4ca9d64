//! Checks the rules of the machine IR that later passes rely on. That every read sees its definition is left to the
//! allocator's checker.

use ochre_hw::isa::{self, Encoding, Opcode, Type};

use super::{Edge, EdgeKind, File, Flags, Inst, Kind, Op, Operand, Program};

/// Returns a description of the first fault.
pub fn verify(program: &Program) -> Result<(), String> {
    let mut is_defined = vec![false; program.temps.len()];
    let mut has_scc = false;
    for (position, inst) in program.insts.iter().enumerate() {
        let verdict = match inst.op {
            Op::Machine(opcode) => machine(program, inst, opcode),
            Op::Copy => copy(program.defs(inst)[0], program.srcs(inst)),
            Op::Edge(target) => edge(program, position, target),
            _ => Ok(()),
        };
        let verdict = verdict.and_then(|()| {
            require(has_scc || !inst.flags.contains(Flags::READS_SCC), "SCC is not set")?;
            has_scc = inst.flags.contains(Flags::WRITES_SCC) || has_scc && !matches!(inst.op, Op::Label(_));
            program.defs(inst).iter().filter(|def| def.file().is_some()).try_for_each(|def| {
                let is_update =
                    inst.flags.contains(Flags::TIED) && program.srcs(inst).last().is_some_and(|src| src.id == def.id);
                let is_new = def.temps().all(|temp| !std::mem::replace(&mut is_defined[temp.index()], true));
                require(is_new || is_update && def.kind == Kind::Scalar, "a temporary is defined twice")
            })
        });
        verdict.map_err(|fault| format!("{fault}: {}", program.display(inst)))?;
    }
    Ok(())
}

fn require(holds: bool, fault: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(fault) }
}

fn copy(def: Operand, srcs: &[Operand]) -> Result<(), &'static str> {
    require(def.size() == srcs.len() && srcs.iter().all(|src| src.size() == 1), "a copy needs one source a dword")?;
    require(def.is_vector() || !srcs.iter().any(Operand::is_vector), "a vector is copied to a scalar")
}

fn edge(program: &Program, position: usize, edge: Edge) -> Result<(), &'static str> {
    let args = program.srcs(&program.insts[position]);
    let params = program.params(edge.target);
    let expected = if edge.kind.carries(File::Vector) { program.params(edge.target).count() } else { 0 };
    require(args.len() == expected, "wrong number of arguments")?;
    require(
        edge.kind != EdgeKind::Fork || program.insts[position - 1].flags.contains(Flags::FENCE),
        "EXEC is not narrowed",
    )?;
    params.enumerate().filter(|&(_, param)| program.file(param) == File::Scalar).try_for_each(|(index, _)| {
        let is_jump = File::ALL.into_iter().all(|file| edge.kind.carries(file));
        require(is_jump && !args[index].is_vector(), "a scalar parameter gets no scalar")
    })
}

fn machine(program: &Program, inst: &Inst, opcode: Opcode) -> Result<(), &'static str> {
    use Encoding::*;
    let (defs, srcs, info) = (program.defs(inst), program.srcs(inst), opcode.info());
    let is_scalar_unit = matches!(info.encoding, Sop1 | Sop2 | Sopc | Sopk | Sopp | Smem);
    require(!is_scalar_unit || !defs.iter().chain(srcs).any(Operand::is_vector), "the scalar unit touches a vector")?;
    if !matches!(info.encoding, Sop1 | Sop2 | Sopc | Vop1 | Vop2 | Vopc | Vop3 | Vop3p) {
        return Ok(());
    }
    let dwords = |ty: Type| usize::from(ty.dwords(program.wave));
    require(srcs.len() >= info.sources(), "a source is missing")?;
    require(defs.first().is_none_or(|def| def.size() == dwords(info.dst)), "the result has the wrong size")?;
    let (mut literals, mut scalars) = (Vec::new(), Vec::new());
    for (src, &ty) in srcs.iter().zip(&info.src[..info.sources()]) {
        require(src.kind == Kind::Undefined || src.size() == dwords(ty), "a source has the wrong size")?;
        require(ty != Type::Mask || !src.is_vector(), "a lane mask is a vector")?;
        match src.kind {
            Kind::Constant => {
                literals.extend(isa::Operand::constant(src.bits(), ty).ok_or("a constant does not fit")?.literal())
            }
            Kind::Scalar | Kind::Fixed if !scalars.contains(&(src.id, src.size())) => {
                scalars.push((src.id, src.size()))
            }
            _ => {}
        }
    }
    literals.dedup();
    require(literals.len() <= 1, "there are two literals")?;
    let bus = if opcode.has(isa::Flags::ONE_SCALAR_SOURCE) { 1 } else { 2 };
    require(is_scalar_unit || literals.len() + scalars.len() <= bus, "the constant bus is overloaded")
}
