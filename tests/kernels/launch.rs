//! Launches a kernel on the strict simulator with packets alone, as `docs/kernels.md` describes.

use std::sync::{Arc, Once};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use ochre_compiler::{ArgumentKind, Binary, KernelRequest, LaunchHeader, Request, Signature, Switches};
use ochre_hw::Chip;
use ochre_hw::pm4::ComputeLaunch;
use ochre_hw::regs::{ComputePgmRsrc2, ComputeTmpringSize, Register};
use ochre_ir::Stage;
use ochre_winsys::{Block, Commands, Engine, Gpu, Heap, Placement, Priority, Queue, Streams, Submission, Until};

/// For each shader engine: enough for the largest workgroup.
const SCRATCH_WAVES: u32 = 32;

pub struct Kernel {
    pub binary: Binary,
    pub signature: Signature,
}

impl Kernel {
    pub fn compile(spirv: &[u32], entry: &str, workgroup_size: Option<[u32; 3]>) -> Result<Self> {
        let request = Request::new(Chip::NAVI31, spirv, entry, Stage::Compute);
        let switches = Switches { validate: true, ..request.switches };
        let request = Request { kernel: Some(KernelRequest { workgroup_size }), switches, ..request };
        Ok(Self { binary: ochre_compiler::compile(&request)?, signature: ochre_compiler::kernel_signature(&request)? })
    }
}

pub enum Argument<'a> {
    Bytes(&'a [u8]),
    Buffer(&'a Block),
    /// With its size.
    Local(u32),
}

#[derive(Clone, Copy, Default)]
pub struct Grid {
    pub offset: [u64; 3],
    pub workgroups: [u32; 3],
    /// Only the workgroups from here on run.
    pub first: [u32; 3],
}

impl Grid {
    pub fn of(workgroups: u32) -> Self {
        Self { workgroups: [workgroups, 1, 1], ..Self::default() }
    }
}

pub struct Device {
    gpu: Arc<Gpu>,
    heap: Arc<Heap>,
    queue: Queue,
}

pub fn contents<T: Pod>(block: &Block, count: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); count];
    block.span().read(0, &mut values);
    values
}

impl Device {
    pub fn open() -> Result<Self> {
        static ENVIRONMENT: Once = Once::new();
        ENVIRONMENT.call_once(|| {
            for (name, value) in [("OCHRE_DEVICE", "sim"), ("OCHRE_SIM", "strict,seed=1")] {
                // SAFETY: the tests read the environment only through the standard library, which locks it.
                unsafe { std::env::set_var(name, value) }
            }
        });
        let gpu = ochre_winsys::adapters()?.first().context("there is no simulator")?.open()?;
        let queue = Queue::new(&gpu, Engine::Compute, 0, Priority::Normal)?;
        Ok(Self { heap: Heap::new(&gpu, Placement::Cached, 256), gpu, queue })
    }

    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Block> {
        Ok(self.heap.upload(data)?)
    }

    /// The argument block, and the shared memory that the kernel then needs.
    fn arguments(kernel: &Kernel, header: LaunchHeader, arguments: &[Argument]) -> Result<(Vec<u8>, u32)> {
        let (mut block, mut shared) = (bytemuck::bytes_of(&header).to_vec(), kernel.binary.statistics.lds_size);
        block.resize(kernel.signature.block_bytes as usize, 0);
        ensure!(arguments.len() == kernel.signature.arguments.len(), "the kernel takes other arguments");
        for (argument, place) in arguments.iter().zip(&kernel.signature.arguments) {
            let bytes = match (argument, place.kind) {
                (Argument::Bytes(bytes), _) => bytes.to_vec(),
                (Argument::Buffer(block), ArgumentKind::Address) => block.address().to_le_bytes().into(),
                (Argument::Local(bytes), ArgumentKind::Local) => {
                    let end = (shared + bytes).next_multiple_of(128);
                    std::mem::replace(&mut shared, end).to_le_bytes().into()
                }
                (_, kind) => anyhow::bail!("the kernel takes a {kind:?} here"),
            };
            ensure!(bytes.len() == place.bytes as usize, "{} bytes are given for {place:?}", bytes.len());
            block[place.offset as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        Ok((block, shared))
    }

    fn globals(&self, signature: &Signature) -> Result<Block> {
        let block = self.upload(&vec![0u8; signature.globals.bytes.max(1) as usize])?;
        let mut contents = signature.globals.contents.clone();
        for &offset in &signature.globals.relocations {
            let field = &mut contents[offset as usize..][..8];
            let address = block.address().wrapping_add(bytemuck::pod_read_unaligned(field));
            field.copy_from_slice(&address.to_le_bytes());
        }
        block.span().write(0, &contents);
        Ok(block)
    }

    pub fn run(&mut self, kernel: &Kernel, grid: Grid, arguments: &[Argument]) -> Result<()> {
        let (binary, chip, globals) = (&kernel.binary, self.gpu.info.chip, self.globals(&kernel.signature)?);
        let dimensions = (1..3).filter(|&axis| grid.workgroups[axis] * binary.workgroup_size[axis] > 1).max();
        let header = LaunchHeader {
            global_offset: grid.offset,
            workgroups: grid.workgroups,
            dimensions: dimensions.unwrap_or(0) as u32 + 1,
            globals: globals.address(),
        };
        let (block, shared_bytes) = Self::arguments(kernel, header, arguments)?;
        let (code, block) = (self.upload(&binary.code)?, self.upload(&block)?);
        let scratch_bytes = binary.scratch_bytes_per_wave * SCRATCH_WAVES * chip.shader_engines;
        let scratch = self.heap.allocate(scratch_bytes.max(1).into())?;

        let lds_size = shared_bytes.div_ceil(chip.lds_encoding_granule());
        let wavesize = binary.scratch_bytes_per_wave / chip.scratch_granule();
        let launch = ComputeLaunch {
            code_address: code.address(),
            rsrc1: Register::from_bits(binary.rsrc1),
            rsrc2: ComputePgmRsrc2 { lds_size, ..Register::from_bits(binary.rsrc2) },
            rsrc3: Register::from_bits(binary.rsrc3),
            wave: binary.wave_size,
            scratch_address: scratch.address(),
            scratch_size: ComputeTmpringSize { waves: SCRATCH_WAVES, wavesize },
            user_data: &bytemuck::cast::<_, [u32; 2]>(block.address()),
            workgroup_size: binary.workgroup_size,
            start: grid.first,
            end: grid.workgroups,
        };
        let packets = launch.encode(chip);
        let stream = self.upload(&packets)?;
        let own = Commands { address: stream.address(), dwords: packets.len() as u32 };
        let commands = [Streams { own, ..Default::default() }].into_iter().collect();
        self.queue.submit(Submission { commands, ..Default::default() })?;
        self.gpu.wait(&[self.queue.latest()], Until::AllReached, u64::MAX)?;
        Ok(self.gpu.check_for_reset()?)
    }
}
