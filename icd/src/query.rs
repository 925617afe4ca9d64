//! Query pools.
//!
//! A pool is an array of availability words, then a slot for each query. A slot holds a set of 64-bit counters as they
//! were at the beginning, and the same at the end; a result is their difference. A timestamp begins at zero.
//! Each render backend counts samples in every other counter, so an occlusion query sums those differences.

use std::sync::atomic::Ordering;

use ash::vk::{self, QueryResultFlags as Flags};
use ochre_hw::pm4::{self, CopySource, Event, EventWrite, Location, ReleaseData};
use ochre_hw::regs::ComputePipelinestatEnable;
use ochre_winsys::{Block, Engine, Span};

use crate::boundary::In;
use crate::buffer::Buffer;
use crate::command::CommandBuffer;
use crate::command::barrier::widen;
use crate::command::flush::Flush;
use crate::command::stream::Stream;
use crate::command::transfer::Source;
use crate::device::Device;
use crate::kernels::{self, Kernel};
use crate::{Error, Result};

/// The hardware's place for each of Vulkan's pipeline statistics.
const STATISTIC_PLACES: [u8; 13] = [7, 6, 3, 4, 5, 2, 1, 0, 8, 9, COMPUTE_INVOCATIONS, TASK_INVOCATIONS, 11];
/// The one counter that a compute ring samples.
const COMPUTE_INVOCATIONS: u8 = 10;
const MESH_PRIMITIVES: u8 = 12;
/// After those of the graphics ring: the invocations on its gang's compute ring.
const TASK_INVOCATIONS: u8 = 14;
const STATISTICS: usize = 15;
const AVAILABLE: u32 = 1;

pub struct QueryPool {
    memory: Block,
    /// Where the slots start.
    slots: usize,
    counters: usize,
    /// The counter behind each of a query's results.
    results: Vec<u8>,
    /// For an occlusion query, the render backends. Otherwise 1.
    addends: u8,
    kind: vk::QueryType,
}

impl QueryPool {
    fn availability(&self, first: u32, count: u32) -> Span<'_> {
        self.memory.span().part(4 * first as usize, 4 * count as usize)
    }

    /// The counters at the beginning and at the end.
    fn slot(&self, query: u32) -> [Span<'_>; 2] {
        let bytes = 8 * self.counters;
        [0, 1].map(|half| self.memory.span().part(self.slots + (2 * query as usize + half) * bytes, bytes))
    }

    /// Where to write the result of a query that has only one, and no beginning.
    pub fn value_address(&self, query: u32) -> u64 {
        self.slot(query)[1].address()
    }

    fn is_available(&self, query: u32) -> bool {
        self.availability(query, 1).word(0).load(Ordering::Acquire) == AVAILABLE
    }

    fn result(&self, query: u32, first: u8) -> u64 {
        (0..self.addends).map(|addend| self.difference(query, first + 2 * addend)).fold(0, u64::wrapping_add)
    }

    fn difference(&self, query: u32, counter: u8) -> u64 {
        let [beginning, end] = self.slot(query).map(|counters| {
            let mut value = [0u64];
            counters.read(8 * usize::from(counter), &mut value);
            value[0]
        });
        end.wrapping_sub(beginning)
    }
}

/// `vkCreateQueryPool`
pub fn create(device: &Device, info: In<vk::QueryPoolCreateInfo>) -> Result<QueryPool> {
    let kind = info.query_type;
    let addends = if kind == vk::QueryType::OCCLUSION { device.chip().render_backends as u8 } else { 1 };
    let (counters, results) = match kind {
        vk::QueryType::OCCLUSION => (2 * usize::from(addends), vec![0]),
        vk::QueryType::MESH_PRIMITIVES_GENERATED_EXT => (STATISTICS, vec![MESH_PRIMITIVES]),
        vk::QueryType::TIMESTAMP => (1, vec![0]),
        vk::QueryType::PIPELINE_STATISTICS => {
            let wanted = STATISTIC_PLACES
                .iter()
                .enumerate()
                .filter(|(bit, _)| info.pipeline_statistics.as_raw() >> bit & 1 != 0);
            (STATISTICS, wanted.map(|(_, &place)| place).collect())
        }
        _ if crate::rays::structure::measurement(kind, 0).is_some() => (1, vec![0]),
        other => return Err(Error::unsupported(format_args!("the query type {other:?}"))),
    };
    let slots = (4 * info.query_count as usize).next_multiple_of(16);
    let memory = device.heaps.watched.allocate((slots + 16 * counters * info.query_count as usize) as u64)?;
    memory.span().fill(0);
    Ok(QueryPool { memory, slots, counters, results, addends, kind })
}

/// `vkResetQueryPool`
pub fn reset(_: &Device, pool: &QueryPool, first: u32, count: u32) {
    pool.availability(first, count).fill(0);
}

/// `vkGetQueryPoolResults`
pub fn results(
    device: &Device,
    pool: &QueryPool,
    first: u32,
    count: u32,
    out: &mut [u8],
    stride: u64,
    flags: Flags,
) -> Result {
    device.gpu.alive()?;
    let bytes = if flags.contains(Flags::TYPE_64) { 8 } else { 4 };
    let mut outcome = Ok(());
    for (row, query) in (first..first + count).enumerate() {
        while flags.contains(Flags::WAIT) && !pool.is_available(query) {
            device.gpu.check_for_reset()?;
            std::thread::yield_now();
        }
        let available = pool.is_available(query);
        let mut put = |column: usize, value: u64| {
            out[row * stride as usize + column * bytes..][..bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
        };
        for (column, &counter) in pool.results.iter().enumerate() {
            if available || flags.contains(Flags::PARTIAL) {
                put(column, if available { pool.result(query, counter) } else { 0 });
            }
        }
        if flags.contains(Flags::WITH_AVAILABILITY) {
            put(pool.results.len(), available.into());
        }
        if !available {
            outcome = Err(Error::NOT_READY);
        }
    }
    if outcome.is_err() {
        // An application may poll for a result that a lost device will never give.
        device.gpu.check_for_reset()?;
    }
    outcome
}

/// `vkCmdResetQueryPool`
pub fn record_reset(cmd: &mut CommandBuffer, pool: &QueryPool, first: u32, count: u32) {
    // Queries are ordered without barriers, so earlier uses of these must finish first.
    cmd.wait_for_tasks();
    cmd.wait_for_end_of_pipe();
    cmd.transfer_by_dma(Source::Repeat(0), pool.availability(first, count).address(), 0, 4 * u64::from(count));
}

/// Starts or stops the counters of pipeline statistics.
pub fn count_statistics(stream: &mut Stream, enable: bool) {
    match stream.engine() {
        Engine::Compute => stream.set(ComputePipelinestatEnable { enable }),
        Engine::Graphics if enable => stream.packet(EventWrite::new(Event::PIPELINESTAT_START)),
        Engine::Graphics => stream.packet(EventWrite::new(Event::PIPELINESTAT_STOP)),
    }
}

impl CommandBuffer {
    /// Keeps the driver's own work out of the application's statistics.
    #[inline(always)]
    pub fn without_statistics(&mut self, record: impl FnOnce(&mut Self)) {
        let is_counting = self.statistics_queries > 0;
        if is_counting {
            count_statistics(&mut self.stream, false);
        }
        record(self);
        if is_counting {
            count_statistics(&mut self.stream, true);
        }
    }
}

/// Writes the counters at the beginning or the end of a query.
fn sample(cmd: &mut CommandBuffer, pool: &QueryPool, query: u32, is_beginning: bool) {
    let counters = pool.slot(query)[usize::from(!is_beginning)].address();
    let dump = |stream: &mut Stream, event: Event, place: u8| {
        stream.packet(pm4::EventWriteAddress { event, index: event.index(), address: counters + 8 * u64::from(place) });
    };
    cmd.flush();
    if pool.kind == vk::QueryType::OCCLUSION {
        cmd.graphics.count_samples(is_beginning);
        return dump(&mut cmd.stream, Event::PIXEL_PIPE_STAT_DUMP, 0);
    }
    cmd.statistics_queries = cmd.statistics_queries.saturating_add_signed(if is_beginning { 1 } else { -1 });
    if cmd.stream.engine() == Engine::Compute {
        return dump(&mut cmd.stream, Event::SAMPLE_PIPELINESTAT, COMPUTE_INVOCATIONS);
    }
    dump(&mut cmd.stream, Event::SAMPLE_PIPELINESTAT, 0);
    if pool.results.contains(&TASK_INVOCATIONS) {
        cmd.among_tasks(|stream| dump(stream, Event::SAMPLE_PIPELINESTAT, TASK_INVOCATIONS));
    }
}

/// With several views, the first query has the whole result, and one for each other view has zero.
pub fn make_available(cmd: &mut CommandBuffer, pool: &QueryPool, first: u32) {
    for query in first..first + cmd.graphics.queries_per_use() {
        if query != first {
            cmd.transfer_by_dma(Source::Repeat(0), pool.slot(query)[0].address(), 0, 16 * pool.counters as u64);
        }
        cmd.write_at_end_of_pipe(ReleaseData::VALUE_32, pool.availability(query, 1).address(), AVAILABLE);
    }
}

/// `vkCmdBeginQuery`. Every occlusion query is precise.
pub fn begin(cmd: &mut CommandBuffer, pool: &QueryPool, query: u32, _: vk::QueryControlFlags) {
    sample(cmd, pool, query, true);
}

/// `vkCmdEndQuery`
pub fn end(cmd: &mut CommandBuffer, pool: &QueryPool, query: u32) {
    sample(cmd, pool, query, false);
    make_available(cmd, pool, query);
}

/// `vkCmdWriteTimestamp`
pub fn write_timestamp(cmd: &mut CommandBuffer, stage: vk::PipelineStageFlags, pool: &QueryPool, query: u32) {
    write_timestamp2(cmd, widen(stage), pool, query);
}

/// `vkCmdWriteTimestamp2`
pub fn write_timestamp2(cmd: &mut CommandBuffer, stage: vk::PipelineStageFlags2, pool: &QueryPool, query: u32) {
    let to = pool.slot(query)[1].address();
    cmd.flush();
    if Flush::after(stage).is_empty() {
        let (source, destination) = (CopySource::TIMESTAMP, Location::MEMORY);
        cmd.stream.packet(pm4::CopyData {
            source,
            destination,
            is_64_bit: true,
            confirm: true,
            to,
            ..Default::default()
        });
    } else {
        cmd.write_at_end_of_pipe(ReleaseData::TIMESTAMP, to, 0);
    }
    make_available(cmd, pool, query);
}

/// `vkCmdCopyQueryPoolResults`
pub fn copy_results(
    cmd: &mut CommandBuffer,
    pool: &QueryPool,
    first: u32,
    count: u32,
    buffer: &Buffer,
    offset: u64,
    stride: u64,
    flags: Flags,
) {
    if count == 0 {
        return;
    }
    if flags.contains(Flags::WAIT) {
        (first..first + count)
            .for_each(|query| cmd.stream.wait_for_word(pool.availability(query, 1).address(), AVAILABLE));
    }
    cmd.pending |= Flush::FOR_SHADERS;
    let arguments = kernels::query::Arguments {
        availability: pool.availability(first, count).address(),
        slots: pool.slot(first)[0].address(),
        to: buffer.address(offset),
        stride,
        counters: pool.results.iter().rev().fold(0, |packed, &counter| packed << 4 | u64::from(counter)),
        half_slot_bytes: 8 * pool.counters as u32,
        queries: count,
        results: pool.results.len() as u32,
        flags: flags.as_raw(),
        addends: pool.addends.into(),
        unused: 0,
    };
    let columns = arguments.results + u32::from(flags.contains(Flags::WITH_AVAILABILITY));
    cmd.run_kernel(Kernel::CopyQueries, &arguments, [count, columns, 1]);
}
