//! One ring's registers. Each job starts with none written, since on hardware another process may have run in between.

mod classes;

use std::collections::BTreeMap;

use ochre_hw::regs::{ComputeDispatchInitiator, Reg, Register, Space};

use crate::fault::{Result, ensure, fault};

/// Dwords of each space that hold a register of the table.
const SPACE_DWORDS: usize = 0x480;

pub struct Registers {
    values: Box<[[Option<u32>; SPACE_DWORDS]; 3]>,
    strict: bool,
    /// In strict mode, what is wrong with each register that work must not find as it is. `None` if it is unwritten.
    unfit: BTreeMap<Reg, Option<String>>,
}

/// What a register affects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Dispatch,
    Draw,
}

impl Work {
    fn of(reg: Reg) -> Self {
        if reg.space() == Space::Sh && reg >= ComputeDispatchInitiator::REG { Self::Dispatch } else { Self::Draw }
    }
}

impl Registers {
    pub fn new(strict: bool) -> Self {
        let required = strict.then(classes::all).into_iter().flatten().filter(|(_, classes)| classes.is_required);
        Self { values: Box::new([[None; _]; _]), strict, unfit: required.map(|(reg, _)| (reg, None)).collect() }
    }

    /// Fails for registers and bits that are not in the table, whose effect is therefore not modelled.
    pub fn write(&mut self, reg: Reg, value: u32) -> Result<()> {
        let (info, _) = reg.info().ok_or_else(|| fault!("{reg} is not modelled (written with {value:#x})"))?;
        ensure!(info.unnamed_bits(value) == 0, "bits {:#x} of {reg} are not modelled", info.unnamed_bits(value));
        self.values[reg.space() as usize][reg.offset() as usize] = Some(value);
        if self.strict {
            match classes::stray(reg, value) {
                None => self.unfit.remove(&reg),
                stray => self.unfit.insert(reg, stray),
            };
        }
        Ok(())
    }

    /// In strict mode, fails if a register whose effect is not modelled is not as RADV would have left it.
    pub fn check_for(&self, work: Work) -> Result<()> {
        match self.unfit.iter().find(|&(&reg, _)| Work::of(reg) == work) {
            Some((_, Some(stray))) => Err(fault!("{stray}")),
            Some((&reg, None)) => self.raw(reg).map(drop),
            None => Ok(()),
        }
    }

    /// Gives every context register its reset value.
    pub fn clear_context(&mut self) {
        self.values[Space::Context as usize].fill(Some(0));
        self.unfit.retain(|reg, _| reg.space() != Space::Context);
    }

    pub fn written(&self, reg: Reg) -> Option<u32> {
        *self.values[reg.space() as usize].get(reg.offset() as usize)?
    }

    /// A register that the work depends on. If the job has not written it, that is zero, or a fault when strict.
    pub fn raw(&self, reg: Reg) -> Result<u32> {
        let value = self.written(reg).or((!self.strict).then_some(0));
        value.ok_or_else(|| fault!("{reg} is used, but this submission has not written it"))
    }

    pub fn get<R: Register>(&self) -> Result<R> {
        self.at(0)
    }

    pub fn at<R: Register>(&self, index: u32) -> Result<R> {
        self.raw(R::at(index)).map(R::from_bits)
    }

    /// A register that drivers may leave at its reset value of zero.
    pub fn or_zero<R: Register>(&self) -> R {
        R::from_bits(self.written(R::REG).unwrap_or(0))
    }

    /// An address of which `Low` holds bits 8 to 39, and `High` the rest.
    pub fn address<Low: Register, High: Register>(&self, index: u32) -> Result<u64> {
        Ok(u64::from(self.raw(Low::at(index))?) << 8 | u64::from(self.raw(High::at(index))? & 0xff) << 40)
    }

    /// The first `count` user data registers of a stage.
    pub fn user_data<R: Register>(&self, count: u32) -> Result<Vec<u32>> {
        ensure!(count <= R::INFO.count, "the shader asks for {count} user SGPRs, but its stage has {}", R::INFO.count);
        // Drivers leave arguments unwritten when the shader will not read them.
        Ok((0..count).map(|index| self.written(R::at(index)).unwrap_or(UNWRITTEN_USER_DATA)).collect())
    }
}

/// Easy to spot in the address of a page fault.
const UNWRITTEN_USER_DATA: u32 = 0xdead_0000;

#[cfg(test)]
mod tests {
    use ochre_hw::regs::{self, ComputePgmRsrc2};

    use super::*;

    #[test]
    fn every_register_of_the_table_has_a_slot() {
        let mut registers = Registers::new(true);
        for info in regs::all() {
            registers.write(info.at(info.count - 1), 0).unwrap();
        }
    }

    #[test]
    fn work_needs_its_own_registers_as_radv_leaves_them() {
        let mut registers = Registers::new(true);
        let refusal = |registers: &Registers| registers.check_for(Work::Dispatch).unwrap_err().to_string();
        assert!(refusal(&registers).contains("has not written it"));
        for (reg, _) in classes::all().filter(|&(reg, classes)| classes.is_required && Work::of(reg) == Work::Dispatch)
        {
            registers.write(reg, if classes::stray(reg, 0).is_some() { u32::MAX } else { 0 }).unwrap();
        }
        assert!(registers.check_for(Work::Dispatch).is_ok() && registers.check_for(Work::Draw).is_err());
        registers.write(regs::ComputePgmRsrc1::REG, 0).unwrap();
        assert!(refusal(&registers).starts_with("mem_ordered of COMPUTE_PGM_RSRC1 is 0x0"));
    }

    #[test]
    fn unknown_and_unwritten_state_is_named() {
        let mut registers = Registers::new(true);
        let unwritten = registers.get::<ComputePgmRsrc2>().unwrap_err();
        assert!(unwritten.to_string().starts_with("COMPUTE_PGM_RSRC2 is used"));
        let unnamed = registers.write(ComputePgmRsrc2::REG, 1 << 6).unwrap_err();
        assert_eq!(unnamed.to_string(), "bits 0x40 of COMPUTE_PGM_RSRC2 are not modelled");
        assert!(registers.write(Reg(0xbffc), 0).is_err());
    }
}
