//! The machine IR as text. `%s4` and `%v8:2` are temporaries, `@v3` is a register, and `!` marks the end of a life.

use std::fmt::{self, Display, Formatter};

use ochre_hw::isa::{Dpp, OutputScale};

use super::{File, Flags, Inst, Kind, Mods, Op, Operand, Program, Reg};

impl Display for Reg {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match (*self, self.file()) {
            (Self::VCC, _) => f.write_str("vcc"),
            (Self::EXEC, _) => f.write_str("exec"),
            (Self::M0, _) => f.write_str("m0"),
            (Self::NULL, _) => f.write_str("null"),
            (_, File::Scalar) => write!(f, "s{}", self.index()),
            (_, File::Vector) => write!(f, "v{}", self.index()),
        }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.kind {
            Kind::Scalar => write!(f, "%s{}", self.id)?,
            Kind::Vector => write!(f, "%v{}", self.id)?,
            Kind::WholeWave => write!(f, "%w{}", self.id)?,
            Kind::Constant => write!(f, "{:#x}", self.bits())?,
            Kind::Fixed => return self.reg.fmt(f),
            Kind::Undefined => return f.write_str("_"),
        }
        if self.size() > 1 {
            write!(f, ":{}", self.size())?;
        }
        if self.reg != Reg::NONE {
            write!(f, "@{}", self.reg)?;
        }
        Mods::iter_names(&self.mods).try_for_each(|(name, _)| write!(f, ".{}", name.to_lowercase()))?;
        f.write_str(if self.ends != 0 { "!" } else { "" })
    }
}

fn list(f: &mut Formatter, operands: impl IntoIterator<Item = Operand>) -> fmt::Result {
    operands
        .into_iter()
        .enumerate()
        .try_for_each(|(index, operand)| write!(f, "{}{operand}", if index == 0 { "" } else { ", " }))
}

impl Program {
    pub fn display(&self, inst: &Inst) -> impl Display {
        fmt::from_fn(move |f| {
            if !self.defs(inst).is_empty() {
                list(f, self.defs(inst).iter().copied())?;
                f.write_str(" = ")?;
            }
            match inst.op {
                Op::Machine(opcode) => write!(f, "{} ", opcode.mnemonic())?,
                Op::Edge(edge) => write!(f, "{:?} L{} ", edge.kind, edge.target.0)?,
                Op::Label(label) => {
                    write!(f, "L{}: ", label.0)?;
                    list(f, self.params(label).map(|param| Operand::temps_of(self.file(param), param, 1)))?;
                }
                op => write!(f, "{op:?} ")?,
            }
            list(f, self.srcs(inst).iter().copied())?;
            if inst.imm != 0 {
                write!(f, " imm:{}", inst.imm)?;
            }
            if inst.dpp != Dpp::None {
                write!(f, " {:?}", inst.dpp)?;
            }
            if inst.scale != OutputScale::One {
                write!(f, " scale:{:?}", inst.scale)?;
            }
            f.write_str(if inst.flags.contains(Flags::CLAMP) { " clamp" } else { "" })
        })
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.insts.iter().filter(|inst| inst.op != Op::Removed).try_for_each(|inst| {
            let indent = if matches!(inst.op, Op::Label(_)) { "" } else { "    " };
            writeln!(f, "{indent}{}", self.display(inst))
        })
    }
}
