//! The context and submission ioctls: checks a submission by the kernel's rules and turns it into a job.

use std::sync::Arc;

use bytemuck::Pod;
use ochre_hw::amdgpu::*;

use super::errno::{require, require_known_flags};
use super::fence::{self, Fence};
use super::info::RINGS;
use super::queue::{Context, Job};
use super::syncobj::Syncobj;
use super::{Device, Errno, Result, User};
use crate::command::{self, RingId};
use crate::memory::{Buffer, View};

/// The kernel takes a number that it does not know to mean the normal priority.
const PRIVILEGED_PRIORITIES: [i32; 2] = [512, 1023];

/// A submission's chunks, gathered.
#[derive(Default)]
struct Submission {
    rings: Vec<(RingId, Vec<ChunkIb>)>,
    leader: Option<RingId>,
    buffers: Vec<Arc<Buffer>>,
    dependencies: Fence,
    signals: Vec<(Arc<Syncobj>, u64)>,
    user_fence: Option<(Arc<Buffer>, usize)>,
    /// The ids of the chunks so far that can come only once.
    unique: Vec<u32>,
}

impl Device {
    pub(super) fn context(&self, args: &mut Ctx, _: User) -> Result<()> {
        if args.op != ctx_op::SET_STABLE_PSTATE {
            require_known_flags(args.flags, 0, "a context operation")?;
        }
        *args = Ctx::reply(match args.op {
            ctx_op::ALLOC if PRIVILEGED_PRIORITIES.contains(&args.priority) && !is_privileged() => {
                return Err(Errno(libc::EACCES));
            }
            ctx_op::ALLOC => self.contexts.insert(Arc::new(Context::new(self.last_page_fault.clone()))).into(),
            ctx_op::FREE => {
                let mut draining = self.draining_contexts.lock();
                draining.push(self.contexts.remove(args.id)?);
                draining.retain(|context| !context.close());
                0
            }
            ctx_op::QUERY_STATE2 if self.contexts.get(args.id)?.is_lost() => ctx_state::RESET | ctx_state::GUILTY,
            // Clocks never vary here, so every power state is as good as none.
            ctx_op::QUERY_STATE2 | ctx_op::GET_STABLE_PSTATE | ctx_op::SET_STABLE_PSTATE => 0,
            op => return Err(Errno::INVALID.because(format_args!("context operation {op} is not modelled"))),
        });
        Ok(())
    }

    pub(super) fn wait_for_job(&self, args: &mut WaitCs, _: User) -> Result<()> {
        let context = self.contexts.get(args.ctx_id)?;
        let job = context.fence(ring_id(args.ip_type, args.ip_instance, args.ring)?, args.sequence)?;
        let busy = fence::wait_until(args.timeout, || job.is_signalled().then_some(())).is_none();
        *args = WaitCs { sequence: busy.into(), ..WaitCs::default() };
        if context.is_lost() { Err(Errno(libc::ECANCELED)) } else { Ok(()) }
    }

    pub(super) fn submit(&self, args: &mut Cs, user: User) -> Result<()> {
        let context = self.contexts.get(args.ctx_id)?;
        if context.is_lost() {
            return Err(Errno(libc::ECANCELED));
        }
        require!(args.bo_list_handle == 0, "buffer list objects are not modelled; use a BO_HANDLES chunk");
        let mut submission = Submission::default();
        for address in user.read_array(args.chunks, args.num_chunks)? {
            self.add_chunk(&mut submission, user.read(address)?, user)?;
        }
        let Submission { rings, leader, buffers, dependencies, signals, user_fence, .. } = submission;
        let leader = leader.ok_or_else(|| Errno::INVALID.because("a submission has no command buffer"))?;
        let gang = rings.iter().map(|(ring, _)| *ring);
        let order =
            self.settings.strict.then(|| self.order.submit((args.ctx_id, leader), gang, !dependencies.is_signalled()));
        let work = command::Job {
            order,
            chip: self.chip,
            settings: self.settings,
            view: View::new(self.space.clone(), buffers),
            rings,
        };
        let (sequence, fence) = context.push(leader, Job { work, dependencies, user_fence })?;
        for (syncobj, point) in signals {
            syncobj.attach(point, fence.clone());
        }
        *args = Cs::with_sequence(sequence);
        Ok(())
    }

    fn add_chunk(&self, submission: &mut Submission, chunk: CsChunk, user: User) -> Result<()> {
        if let chunk::BO_HANDLES | chunk::FENCE | chunk::SYNCOBJ_OUT | chunk::SYNCOBJ_TIMELINE_SIGNAL = chunk.id {
            // The two kinds of signal share one list.
            let id = if chunk.id == chunk::SYNCOBJ_OUT { chunk::SYNCOBJ_TIMELINE_SIGNAL } else { chunk.id };
            require!(!submission.unique.contains(&id), "a submission has a second chunk like {}", chunk.id);
            submission.unique.push(id);
        }
        match chunk.id {
            chunk::IB => submission.add_command_buffer(only(chunk, user)?)?,
            chunk::BO_HANDLES => {
                let list: BoList = only(chunk, user)?;
                require!(list.count as usize <= MAX_LISTED_BUFFERS, "a submission lists {} buffers", list.count);
                for index in 0..u64::from(list.count) {
                    let handle = user.read(list.entries + index * u64::from(list.entry_size))?;
                    submission.buffers.push(self.buffers.get(handle)?);
                }
            }
            chunk::FENCE => {
                let ChunkFence { handle, offset } = only(chunk, user)?;
                let buffer = self.buffers.get(handle).or(Err(Errno::INVALID))?;
                let fits = buffer.size() == PAGE_SIZE && u64::from(offset) < PAGE_SIZE && offset.is_multiple_of(8);
                require!(fits && buffer.file().is_some(), "a user fence must be an aligned word of a one-page buffer");
                submission.buffers.push(buffer.clone());
                submission.user_fence = Some((buffer, offset as usize));
            }
            chunk::DEPENDENCIES => {
                for job in entries::<ChunkDependency>(chunk, user)? {
                    let ring = ring_id(job.ip_type, job.ip_instance, job.ring)?;
                    submission.dependencies.merge(&self.contexts.get(job.ctx_id)?.fence(ring, job.sequence)?);
                }
            }
            chunk::SYNCOBJ_IN | chunk::SYNCOBJ_TIMELINE_WAIT => {
                for ChunkSyncobj { handle, flags, point } in syncobj_entries(chunk, user)? {
                    submission.dependencies.merge(&self.fence_of(handle, point, flags)?);
                }
            }
            chunk::SYNCOBJ_OUT | chunk::SYNCOBJ_TIMELINE_SIGNAL => {
                for ChunkSyncobj { handle, point, .. } in syncobj_entries(chunk, user)? {
                    submission.signals.push((self.syncobjs.get(handle).or(Err(Errno::INVALID))?, point));
                }
            }
            id => return Err(Errno::INVALID.because(format_args!("submission chunk {id} is not modelled"))),
        }
        Ok(())
    }
}

impl Submission {
    fn add_command_buffer(&mut self, buffer: ChunkIb) -> Result<()> {
        let ring = ring_id(buffer.ip_type, buffer.ip_instance, buffer.ring)?;
        let member = self.rings.iter().position(|(own, _)| *own == ring).unwrap_or_else(|| {
            self.rings.push((ring, Vec::new()));
            self.rings.len() - 1
        });
        require!(self.rings.len() <= MAX_GANG, "a gang has more than {MAX_GANG} rings");
        let (buffers, limit) = (&mut self.rings[member].1, MAX_IBS[ring.ip as usize]);
        require!(buffers.len() < limit as usize, "a submission gives {ring} more than {limit} command buffers");
        require!(buffer.bytes / 4 <= MAX_IB_DWORDS, "a command buffer has more than {MAX_IB_DWORDS} dwords");
        require!(buffer.flags & ib_flag::CE == 0, "the device has no constant engine");
        let is_preemptible = |it: &ChunkIb| it.ip_type == ip::GFX && it.flags & ib_flag::PREEMPT != 0;
        require!(
            !(is_preemptible(&buffer) && buffers.iter().any(is_preemptible)),
            "a submission has two command buffers that can be preempted"
        );
        buffers.push(buffer);
        self.leader = Some(ring);
        Ok(())
    }
}

/// The kernel asks for `CAP_SYS_NICE`, which root has.
fn is_privileged() -> bool {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

fn ring_id(ip: u32, instance: u32, index: u32) -> Result<RingId> {
    let exists = instance == 0 && index < 32 && RINGS.get(ip as usize).is_some_and(|rings| rings >> index & 1 != 0);
    require!(exists, "the device has no ring {index} of type {ip}, instance {instance}");
    Ok(RingId { ip, index })
}

fn entries<T: Pod>(chunk: CsChunk, user: User) -> Result<Vec<T>> {
    user.read_array(chunk.data, chunk.dwords / (size_of::<T>() / 4) as u32)
}

fn only<T: Pod>(chunk: CsChunk, user: User) -> Result<T> {
    require!(chunk.dwords as usize >= size_of::<T>() / 4, "submission chunk {} is too short", chunk.id);
    user.read(chunk.data)
}

fn syncobj_entries(chunk: CsChunk, user: User) -> Result<Vec<ChunkSyncobj>> {
    if matches!(chunk.id, chunk::SYNCOBJ_IN | chunk::SYNCOBJ_OUT) {
        Ok(entries(chunk, user)?.into_iter().map(|handle| ChunkSyncobj { handle, ..Default::default() }).collect())
    } else {
        entries(chunk, user)
    }
}
