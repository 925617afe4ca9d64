//! Finds where each temporary is live, and removes instructions whose results nobody reads.
//!
//! Scalar temporaries are traced along the wave's edges and vector ones along the lanes' edges (see [`crate::mir`]).
//! There is no fixed point. A sweep that ignores back edges gives each loop header the values that its body reads or
//! passes on; in SSA form, adding the enclosing header's set makes that complete, and the next sweep is exact.

use std::ops::Range;

use crate::mir::{Edge, File, Flags, Inst, Label, Op, PerFile, Program, Temp};
use crate::resources::{MAX_LIVE_ON_EDGES, at_most};
use crate::{Error, refill};

/// Registers needed at one point, in dwords.
pub type Pressure = PerFile<u16>;

/// Any more counts as this, which leaves the scheduler room to add to it in 16 signed bits.
const MOST_PRESSURE: usize = 1 << 14;

/// A set of temporaries with constant-time updates, and iteration in proportion to its size.
#[derive(Default)]
struct LiveSet {
    members: PerFile<Vec<Temp>>,
    /// One more than each member's index in `members`; zero for the rest.
    position: Vec<u32>,
}

impl LiveSet {
    #[inline]
    fn contains(&self, temp: Temp) -> bool {
        self.position[temp.index()] != 0
    }

    #[inline]
    fn insert(&mut self, file: File, temp: Temp) -> bool {
        let is_new = !self.contains(temp);
        if is_new {
            self.members[file].push(temp);
            self.position[temp.index()] = self.members[file].len() as u32;
        }
        is_new
    }

    #[inline]
    fn remove(&mut self, file: File, temp: Temp) -> bool {
        let position = std::mem::take(&mut self.position[temp.index()]);
        if position != 0 {
            let members = &mut self.members[file];
            members.swap_remove(position as usize - 1);
            if let Some(moved) = members.get(position as usize - 1) {
                self.position[moved.index()] = position;
            }
        }
        position != 0
    }

    fn clear(&mut self, file: File) {
        for temp in self.members[file].drain(..) {
            self.position[temp.index()] = 0;
        }
    }

    #[inline]
    fn pressure(&self) -> Pressure {
        PerFile::from_fn(|file| self.members[file].len().min(MOST_PRESSURE) as u16)
    }
}

/// The results of the analysis. Last uses and unread results are also marked on the operands themselves.
#[derive(Default)]
pub struct Liveness {
    live: LiveSet,
    is_scc_live: bool,
    /// Every label's live values, end to end. A label's own parameters are not among them.
    pub live_in: Vec<Temp>,
    label_ranges: Vec<PerFile<Range<u32>>>,
    /// Values that only an edge's target needs, with the edge's position, from the last edge to the first.
    pub edge_deaths: Vec<(u32, Temp)>,
    /// For each temporary, the last position at which it is live or, as a parameter, written; zero if it never is.
    pub end: Vec<u32>,
    unread_param: Vec<bool>,
    pub pressure: Vec<Pressure>,
    pub max_pressure: Pressure,
    /// The most vectors that are live at once. Unlike a pressure, it has no ceiling.
    pub most_vectors: usize,
    /// Each loop header's values from the sweep that ignores back edges.
    header_values: Vec<Temp>,
    header_ranges: Vec<Range<u32>>,
}

fn within_limit(count: usize) -> Result<(), Error> {
    at_most("live values, summed over its branches", count as u64, MAX_LIVE_ON_EDGES)
}

impl Liveness {
    /// Analyses a newly selected program.
    pub fn analyse(&mut self, program: &mut Program) -> Result<(), Error> {
        File::ALL.into_iter().for_each(|file| self.live.members[file].clear());
        refill(&mut self.live.position, program.temps.len(), 0);
        refill(&mut self.unread_param, program.temps.len(), false);
        self.header_values.clear();
        refill(&mut self.header_ranges, program.labels.len(), 0..0);
        if program.labels.iter().any(|label| label.is_loop) {
            self.sweep(program)?;
            self.record_headers(program)?;
        }
        self.sweep(program)
    }

    /// Brings the results up to date after instructions moved between the same labels and edges.
    pub fn refresh(&mut self, program: &mut Program) -> Result<(), Error> {
        self.sweep(program)
    }

    /// The indices in [`Self::live_in`] of the values that are live at `label`.
    pub fn range(&self, label: Label, file: File) -> Range<usize> {
        let range = &self.label_ranges[label.index()][file];
        range.start as usize..range.end as usize
    }

    pub fn is_unread(&self, param: Temp) -> bool {
        self.unread_param[param.index()]
    }

    /// An enclosing loop's header comes first, so its set is complete by the time that it is added.
    fn record_headers(&mut self, program: &Program) -> Result<(), Error> {
        for (index, label) in program.labels.iter().enumerate().filter(|(_, label)| label.is_loop) {
            let start = self.header_values.len() as u32;
            for file in File::ALL {
                let range = self.range(Label(index as u32), file);
                self.live_in[range].iter().for_each(|&temp| _ = self.live.insert(file, temp));
            }
            for position in label.outer_loop.map_or(0..0, |outer| self.header_ranges[outer.index()].clone()) {
                let temp = self.header_values[position as usize];
                self.live.insert(program.file(temp), temp);
            }
            for file in File::ALL {
                self.header_values.extend_from_slice(&self.live.members[file]);
                self.live.clear(file);
            }
            self.header_ranges[index] = start..self.header_values.len() as u32;
            within_limit(self.header_values.len())?;
        }
        Ok(())
    }

    fn sweep(&mut self, program: &mut Program) -> Result<(), Error> {
        let mut live_on_edges = 0;
        self.live_in.clear();
        self.edge_deaths.clear();
        refill(&mut self.label_ranges, program.labels.len(), PerFile::from_fn(|_| 0..0));
        refill(&mut self.end, program.temps.len(), 0);
        refill(&mut self.pressure, program.insts.len(), Pressure::default());
        (self.max_pressure, self.most_vectors) = Default::default();

        for position in (0..program.insts.len()).rev() {
            let inst = program.insts[position];
            let pressure = match inst.op {
                Op::Label(label) => self.visit_label(program, label),
                Op::Edge(edge) => {
                    let pressure = self.visit_edge(program, &inst, edge, position as u32);
                    live_on_edges += File::ALL.map(|file| self.live.members[file].len()).iter().sum::<usize>();
                    within_limit(live_on_edges.max(self.live_in.len() + 2 * self.edge_deaths.len()))?;
                    pressure
                }
                _ => self.visit_inst(program, position),
            };
            self.pressure[position] = pressure;
            self.max_pressure = self.max_pressure.max(pressure);
            self.most_vectors = self.most_vectors.max(self.live.members[File::Vector].len());
        }
        debug_assert!(self.live.pressure() == Pressure::default(), "read before written: {:?}", self.live.members);
        Ok(())
    }

    #[inline]
    fn make_live(&mut self, file: File, temp: Temp, position: u32) -> bool {
        let is_new = self.live.insert(file, temp);
        if is_new {
            let end = &mut self.end[temp.index()];
            *end = position.max(*end);
        }
        is_new
    }

    fn visit_label(&mut self, program: &Program, label: Label) -> Pressure {
        let pressure = self.live.pressure();
        for param in program.params(label) {
            self.unread_param[param.index()] = !self.live.remove(program.file(param), param);
        }
        for file in File::ALL {
            let start = self.live_in.len() as u32;
            self.live_in.extend_from_slice(&self.live.members[file]);
            self.label_ranges[label.index()][file] = start..self.live_in.len() as u32;
            self.live.clear(file);
        }
        pressure
    }

    fn visit_edge(&mut self, program: &Program, inst: &Inst, edge: Edge, position: u32) -> Pressure {
        let reach = |this: &mut Self, file, temp| {
            if this.make_live(file, temp, position) {
                this.edge_deaths.push((position, temp));
            }
        };
        self.is_scc_live |= inst.flags.contains(Flags::READS_SCC);
        if edge.is_backward {
            program.params(edge.target).for_each(|param| self.end[param.index()] = position);
            for index in self.header_ranges[edge.target.index()].clone() {
                let temp = self.header_values[index as usize];
                reach(self, program.file(temp), temp);
            }
        } else {
            for file in File::ALL.into_iter().filter(|&file| edge.kind.carries(file)) {
                for index in self.range(edge.target, file) {
                    reach(self, file, self.live_in[index]);
                }
            }
        }
        for (param, arg) in program.params(edge.target).zip(program.srcs(inst)) {
            if let Some(file) = arg.file().filter(|_| !self.is_unread(param)) {
                reach(self, file, arg.temp());
            }
        }
        self.live.pressure()
    }

    #[inline]
    fn visit_inst(&mut self, program: &mut Program, position: usize) -> Pressure {
        let inst = program.insts[position];
        let (defs, srcs) = program.operands_mut(&inst);
        let mut during = self.live.pressure();
        let sets_scc = inst.flags.contains(Flags::WRITES_SCC) && std::mem::take(&mut self.is_scc_live);
        let mut is_needed = sets_scc || inst.flags.contains(Flags::EFFECT);
        let mut unread = Pressure::default();
        for def in defs {
            let Some(file) = def.file() else { continue };
            def.ends = 0;
            for (index, temp) in def.temps().enumerate() {
                if self.live.remove(file, temp) {
                    is_needed = true;
                } else {
                    def.ends |= 1 << index;
                    unread[file] += 1;
                }
            }
        }
        if !is_needed {
            program.insts[position] = Inst::REMOVED;
            return during;
        }
        self.is_scc_live |= inst.flags.contains(Flags::READS_SCC);
        let is_early = inst.flags.contains(Flags::EARLY_CLOBBER);
        // From the last, so that a tied source is the one marked when a temporary is read twice.
        for src in srcs.iter_mut().rev() {
            let Some(file) = src.file() else { continue };
            src.ends = 0;
            for (index, temp) in src.temps().enumerate() {
                if self.make_live(file, temp, position as u32) {
                    src.ends |= 1 << index;
                    during[file] += u16::from(is_early);
                }
            }
        }
        PerFile::from_fn(|file| during[file] + unread[file]).max(self.live.pressure())
    }
}
