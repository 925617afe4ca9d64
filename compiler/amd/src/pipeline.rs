//! Runs the passes in order.

use std::fmt;

use ochre_ir::{Observer, Shader};

use crate::liveness::Liveness;
use crate::machine::branches::Branches;
use crate::machine::interleave::Interleaver;
use crate::machine::{Code, encode, hazards, lower, waits};
use crate::mir::{File, Program, verify};
use crate::regalloc::{Allocator, check};
use crate::resources::{Limits, Resources};
use crate::schedule::Scheduler;
use crate::{Binary, Error, Options, Statistics, launch_registers, reload, select};

/// Every pass's tables.
#[derive(Default)]
pub struct Workspace {
    program: Program,
    selection: select::Tables,
    liveness: Liveness,
    scheduler: Scheduler,
    allocator: Allocator,
    branches: Branches,
    interleaver: Interleaver,
    code: Code,
}

fn validate(options: &Options, pass: &'static str, check: impl FnOnce() -> Result<(), String>) -> Result<(), Error> {
    if options.validate { check().map_err(|fault| Error::Invalid { pass, fault }) } else { Ok(()) }
}

impl Workspace {
    /// Whether a thread should keep it for its next shader. One huge shader must not hold on to its tables for ever.
    pub fn is_worth_keeping(&self) -> bool {
        const MOST_ENTRIES: usize = 1 << 16;
        let sizes = [
            self.program.insts.len(),
            self.liveness.live_in.len() / 16,
            self.allocator.result.steps.len(),
            self.code.nodes.len(),
        ];
        sizes.into_iter().all(|size| size <= MOST_ENTRIES)
    }

    pub fn compile(
        &mut self,
        shader: &Shader,
        options: &Options,
        observer: &mut dyn Observer,
    ) -> Result<Binary, Error> {
        let limits = Limits::new(options.chip, &shader.info)?;
        self.program.reset(limits.wave);
        let launch = select::select(shader, options.optimise, &mut self.selection, &mut self.program)?;
        observer.after("select", &self.program);
        validate(options, "select", || verify::verify(&self.program))?;

        self.liveness.analyse(&mut self.program)?;
        let scalars = File::Scalar.capacity();
        if options.optimise
            && self.liveness.max_pressure[File::Scalar] > scalars
            && reload::run(&mut self.program, &self.liveness, scalars)
        {
            self.liveness.analyse(&mut self.program)?;
        }
        let unscheduled = self.liveness.max_pressure;
        observer.after("liveness", &self.program);
        limits.check_room_to_spill(self.liveness.most_vectors)?;

        let limit = limits.scheduling_limit(&self.program, unscheduled);
        if options.optimise && self.scheduler.run(&mut self.program, &self.liveness, limit) {
            self.liveness.refresh(&mut self.program)?;
        }
        observer.after("schedule", &self.program);
        validate(options, "schedule", || verify::verify(&self.program))?;

        let resources = self.allocate(&limits, options.force_spill)?;
        let allocation = &self.allocator.result;
        observer.after("allocate", &self.program);
        validate(options, "allocate", || check::check(&self.program, &self.liveness, allocation))?;

        let copies = lower::lower(&self.program, allocation, &resources, &mut self.branches, &mut self.code)?;
        observer.after("lower", &self.code);

        if options.optimise {
            self.interleaver.run(&mut self.code);
        }
        observer.after("interleave", &self.code);
        validate(options, "interleave", || self.code.verify())?;

        waits::insert(&mut self.code);
        hazards::resolve(&mut self.code);
        observer.after("waits", &self.code);

        let (code, lines, counted) = encode::encode(&self.code, shader, options.optimise);
        let [rsrc1, rsrc2, rsrc3] = launch_registers::values(&limits, &resources, launch, counted.code_size);
        let statistics = Statistics {
            sgprs: options.chip.max_sgprs(),
            vgprs: resources
                .vgprs
                .next_multiple_of(options.chip.vgpr_allocation_granule(limits.wave))
                .min(options.chip.max_vgprs()),
            spilled_sgprs: allocation.spilled[File::Scalar],
            spilled_vgprs: allocation.spilled[File::Vector],
            lds_size: limits.lds_bytes(),
            scratch_size: resources.scratch_bytes_per_wave,
            subgroups_per_simd: limits.waves_per_simd(resources.vgprs, resources.spans_compute_units)
                * limits.wave.lanes()
                / 32,
            copies,
            unscheduled_sgprs: unscheduled[File::Scalar].into(),
            unscheduled_vgprs: unscheduled[File::Vector].into(),
            ..counted
        };
        let binary = Binary {
            code,
            rsrc1,
            rsrc2,
            rsrc3,
            wave_size: limits.wave,
            workgroup_size: shader.info.workgroup_size,
            scratch_bytes_per_wave: resources.scratch_bytes_per_wave,
            user_data: shader.info.user_data.clone(),
            node: shader.info.node.clone(),
            statistics,
            lines,
        };
        observer.after("encode", &fmt::from_fn(|f| f.write_str(&binary.disassemble())));
        Ok(binary)
    }

    /// How many VGPRs spilling takes is known only afterwards. If they do not fit, this tries again with fewer for
    /// the allocator.
    fn allocate(&mut self, limits: &Limits, force_spill: bool) -> Result<Resources, Error> {
        let mut reserved = self.program.whole_wave_registers;
        loop {
            let budget = limits.budget(&self.program, self.liveness.max_pressure, reserved, force_spill);
            self.allocator.run(&mut self.program, &self.liveness, budget)?;
            let resources = limits.resources(&self.program, &self.allocator.result)?;
            let (needed, limit) = (resources.vgprs, limits.max_vgprs());
            if needed <= limit {
                return Ok(resources);
            }
            if resources.reserved_vgprs() <= reserved.into() || resources.reserved_vgprs() > limit / 2 {
                return Err(Error::TooLarge { what: "vector registers", needed: needed.into(), limit: limit.into() });
            }
            reserved = resources.reserved_vgprs() as u16;
        }
    }
}
