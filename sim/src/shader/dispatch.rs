//! Runs a grid of compute workgroups on all the host's processors.
//!
//! Workgroups start in ascending order and run to their end, so one that spins on an earlier one always gets its answer.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::{Core, Launch, NoOutputs, WaveStart, Workgroup};
use crate::fault::{Fault, Result, ensure};
use crate::statistics::Statistics;

/// Waking other threads costs about as much as this many instructions.
const WORTH_SHARING: u64 = 20_000;

/// The launch registers of a compute dispatch, decoded.
#[derive(Clone, Debug, Default)]
pub struct ComputeDispatch {
    /// The id of the first workgroup.
    pub first: [u32; 3],
    /// The id past the last.
    pub end: [u32; 3],
    pub group_size: [u32; 3],
    /// The size of the last workgroup along each axis.
    pub last_group_size: [u32; 3],
    pub user_sgprs: Vec<u32>,
    /// Which components of the workgroup's id follow the user SGPRs.
    pub group_ids: [bool; 3],
    /// Whether the wave's index and the number of waves follow those.
    pub group_info: bool,
    /// How many components of the thread's id v0 holds.
    pub thread_ids: u32,
}

/// The state that the threads of one dispatch share.
struct Grid<'a> {
    dispatch: &'a ComputeDispatch,
    launch: &'a Launch<'a>,
    extent: [u64; 3],
    range: Range<u64>,
    next: AtomicU64,
    outcome: Mutex<(Statistics, Option<Fault>)>,
}

impl ComputeDispatch {
    /// Runs those workgroups whose place in the grid, counted along x first, is in `range`.
    pub fn run(&self, launch: &Launch, range: Range<u64>) -> Result<Statistics> {
        let (size, most) = (self.group_size, launch.environment.chip.max_workgroup_size());
        let threads: u64 = size.map(u64::from).iter().product();
        ensure!((1..=most.into()).contains(&threads), "a workgroup of {size:?} threads is not between 1 and {most}");
        let last_fits = (0..3).all(|axis| (1..=size[axis]).contains(&self.last_group_size[axis]));
        ensure!(last_fits, "a partial workgroup of {:?} threads does not fit in {size:?}", self.last_group_size);

        let extent = [0, 1, 2].map(|axis| self.end[axis].saturating_sub(self.first[axis]));
        launch.environment.settings.watchdog.ensure_grid(&extent, "workgroups", 1)?;
        let grid = Grid {
            dispatch: self,
            launch,
            extent: extent.map(u64::from),
            next: AtomicU64::new(range.start),
            range,
            outcome: Mutex::default(),
        };
        // Most dispatches are small. The first workgroups show whether this one is.
        grid.work(WORTH_SHARING);
        if grid.next.load(Ordering::Relaxed) < grid.limit() {
            rayon::in_place_scope(|scope| {
                (1..rayon::current_num_threads()).for_each(|_| scope.spawn(|_| grid.work(u64::MAX)));
                grid.work(u64::MAX);
            });
        }
        let (statistics, fault) = grid.outcome.into_inner();
        fault.map_or(Ok(statistics), Err)
    }

    /// The packed id of each thread of a workgroup.
    fn pack_thread_ids(&self, [width, height, depth]: [u32; 3], ids: &mut Vec<u32>) {
        let provided = !(u32::MAX << (10 * self.thread_ids.min(3)));
        let row = move |y, z| (0..width).map(move |x| (x | y << 10 | z << 20) & provided);
        ids.clear();
        ids.extend((0..depth).flat_map(|z| (0..height).flat_map(move |y| row(y, z))));
    }

    fn start_wave(&self, wave: &mut WaveStart, id: [u32; 3], index: usize, lanes: usize, threads: &[u32]) {
        let own = &threads[index * lanes..threads.len().min((index + 1) * lanes)];
        wave.set_exec(u64::MAX >> (64 - own.len()));
        wave.set_vgpr(0, |lane| own.get(lane).copied().unwrap_or(0));
        wave.set_sgprs(0, &self.user_sgprs);
        // Without ordered append, its term at bit 6 also holds the wave's index. RADV reads both.
        let info =
            u32::from(index == 0) << 31 | (index << 20 | index << 6) as u32 | threads.len().div_ceil(lanes) as u32;
        let system =
            id.into_iter().zip(self.group_ids).chain([(info, self.group_info)]).filter(|&(_, enabled)| enabled);
        for (register, (value, _)) in (self.user_sgprs.len()..).zip(system) {
            wave.set_sgprs(register, &[value]);
        }
    }
}

impl Grid<'_> {
    /// The place after the last workgroup to run.
    fn limit(&self) -> u64 {
        self.extent.into_iter().fold(1, u64::saturating_mul).min(self.range.end)
    }

    /// Runs workgroups until there are none left, or those left promise more than `budget` instructions.
    fn work(&self, budget: u64) {
        let mut statistics = Statistics::default();
        let result = Core::with(|core| self.run_groups(core, budget, &mut statistics));
        let mut outcome = self.outcome.lock();
        outcome.0 += statistics;
        if let Err(fault) = result {
            self.next.fetch_max(self.limit(), Ordering::Relaxed);
            self.launch.abandon();
            outcome.1.get_or_insert(fault);
        }
    }

    fn run_groups(&self, core: &mut Core, budget: u64, statistics: &mut Statistics) -> Result<()> {
        let Grid { dispatch, launch, extent: [width, height, _], .. } = *self;
        let (mut port, lanes) = (launch.environment.port(), launch.program.wave.lanes() as usize);
        let (mut size, mut threads) = ([0; 3], Vec::new());
        loop {
            let number = self.next.fetch_add(1, Ordering::Relaxed);
            if number >= self.limit() {
                return Ok(());
            }
            let place = [number % width, number / width % height, number / width / height];
            let id = [0, 1, 2].map(|axis| dispatch.first[axis] + place[axis] as u32);
            let sizes = |axis: usize| {
                if id[axis] + 1 == dispatch.end[axis] { dispatch.last_group_size } else { dispatch.group_size }
            };
            let own_size = [0, 1, 2].map(|axis| sizes(axis)[axis]);
            if std::mem::replace(&mut size, own_size) != own_size {
                dispatch.pack_thread_ids(size, &mut threads);
            }
            let start = &mut |index, wave: &mut WaveStart| dispatch.start_wave(wave, id, index, lanes, &threads);
            let group =
                Workgroup { id, waves: threads.len().div_ceil(lanes), lds: &[], start, outputs: &mut NoOutputs };
            core.run(launch, &mut port, group, statistics)?;
            statistics.compute_invocations += threads.len() as u64;
            if (statistics.instructions / (number + 1 - self.range.start)).saturating_mul(self.limit() - number - 1)
                > budget
            {
                return Ok(());
            }
        }
    }
}
