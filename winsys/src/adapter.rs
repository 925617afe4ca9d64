//! Finds the devices that Ochre can drive. Other hardware is passed over in silence, to leave it to its own driver.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use ochre_hw::Chip;
use ochre_hw::amdgpu::{self, DeviceInfo, HeapInfo, HwIpInfo, MemoryInfo, device_flag, query};
use ochre_hw::regs::GbAddrConfig;

use crate::kernel::{Kernel, Source};
use crate::selection::Selection;
use crate::{Engine, Error, Gpu, Result, Versions};

/// Linux 6.1, the first with RDNA3.
const OLDEST_INTERFACE: (i32, i32) = (3, 49);
const RENDER_NODE_NUMBERS: Range<u32> = 128..192;

#[derive(Clone, Debug)]
pub struct Info {
    pub chip: Chip,
    pub simulated: bool,
    pub timestamp_khz: u32,
    /// See [`device_flag::CONFORMANT_TRUNC_COORD`]. The firmware decides, and kernels before interface 3.52 do not tell.
    pub has_conformant_truncation: bool,
    /// A mask.
    pub enabled_render_backends: u64,
    pub memory: MemorySizes,
    pub versions: Versions,
    /// The upper half of the GPU's address space, sign-extended.
    pub(crate) addresses: Range<u64>,
    /// Buffers this large and this well aligned are mapped with large pages.
    pub(crate) fragment_bytes: u64,
    ring_masks: [u32; 2],
}

/// A number of bytes for each kind of memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemorySizes {
    /// Includes `visible_vram`.
    pub vram: u64,
    pub visible_vram: u64,
    pub system: u64,
}

impl MemorySizes {
    fn query(kernel: &(dyn Kernel + 'static), pick: fn(HeapInfo) -> u64) -> Result<Self> {
        let heaps: MemoryInfo = kernel.query(query::MEMORY, [0; 4])?;
        Ok(Self { vram: pick(heaps.vram), visible_vram: pick(heaps.cpu_accessible_vram), system: pick(heaps.gtt) })
    }
}

impl Info {
    pub fn rings(&self, engine: Engine) -> u32 {
        self.ring_masks[engine as usize].count_ones()
    }

    /// `None` if the device is not a working, supported Radeon.
    fn query(kernel: &(dyn Kernel + 'static), simulated: bool) -> Result<Option<Self>> {
        let mut name = [0u8; 8];
        let request = amdgpu::Version { name: &raw mut name as u64, name_len: name.len() as u64, ..Default::default() };
        // SAFETY: the one pointer has room for its length.
        let version = unsafe { kernel.call(request) }?;
        // Another driver would give our other requests its own meanings.
        if name.get(..version.name_len as usize) != Some(b"amdgpu")
            || version.major != OLDEST_INTERFACE.0
            || version.minor < OLDEST_INTERFACE.1
        {
            return Ok(None);
        }
        let device: DeviceInfo = kernel.query(query::DEV_INFO, [0; 4])?;
        let addr_config = kernel.query(query::READ_MMR_REG, [GbAddrConfig::DWORD_OFFSET, 1, u32::MAX, 0])?;
        let Some(chip) = Chip::from_device_info(&device, addr_config) else { return Ok(None) };
        let rings = |engine: Engine| kernel.query::<HwIpInfo>(query::HW_IP_INFO, [engine as u32, 0, 0, 0]);
        let info = Self {
            chip,
            simulated,
            enabled_render_backends: u64::from(device.enabled_rb_pipes_mask_hi) << 32
                | u64::from(device.enabled_rb_pipes_mask),
            timestamp_khz: device.gpu_counter_freq,
            has_conformant_truncation: device.ids_flags & device_flag::CONFORMANT_TRUNC_COORD != 0,
            memory: MemorySizes::query(kernel, |heap| heap.total)?,
            versions: Versions::query(kernel, (version.major, version.minor)),
            addresses: device.high_va_offset..device.high_va_max,
            fragment_bytes: device.pte_fragment_size.into(),
            ring_masks: [rings(Engine::Graphics)?.available_rings, rings(Engine::Compute)?.available_rings],
        };
        // A kernel that was started with a small `amdgpu.vm_size` has no upper half, where the window must be.
        Ok((info.rings(Engine::Graphics) > 0 && !info.addresses.is_empty()).then_some(info))
    }
}

pub struct Adapter {
    pub info: Info,
    source: Source,
    kernel: Box<dyn Kernel>,
}

impl Adapter {
    fn probe(source: Source) -> Result<Option<Self>> {
        let kernel = source.open()?;
        let info = Info::query(&*kernel, matches!(source, Source::Simulator(_)))?;
        Ok(info.map(|info| Self { info, source, kernel }))
    }

    /// Opens the device again, with an address space of its own.
    pub fn open(&self) -> Result<Arc<Gpu>> {
        Ok(Arc::new(Gpu::new(self.source.open()?, self.info.clone())))
    }

    /// Tells this device from the machine's others.
    pub fn location(&self) -> String {
        match &self.source {
            Source::RenderNode(path) => {
                // Node numbers can change from one boot to the next; the bus address behind them does not.
                let device = PathBuf::from("/sys/class/drm").join(path.file_name().unwrap_or_default()).join("device");
                device.canonicalize().unwrap_or(device).display().to_string()
            }
            Source::Simulator(chip) => format!("sim:{chip}"),
        }
    }

    /// What all processes together have allocated.
    pub fn memory_in_use(&self) -> Result<MemorySizes> {
        MemorySizes::query(&*self.kernel, |heap| heap.usage)
    }
}

/// The devices that `OCHRE_DEVICE` selects.
pub fn adapters() -> Result<Vec<Adapter>> {
    let real = || -> Vec<_> {
        let nodes = RENDER_NODE_NUMBERS.map(|number| Source::RenderNode(format!("/dev/dri/renderD{number}").into()));
        nodes.filter_map(|node| Adapter::probe(node).ok()?).collect()
    };
    let simulated = |chip| {
        let unknown = || Error::Setup(format!("the simulator does not describe a {chip}"));
        Ok(vec![Adapter::probe(Source::Simulator(chip))?.ok_or_else(unknown)?])
    };
    match Selection::from_env()? {
        Selection::Real => Ok(real()),
        Selection::Simulated(chip) => simulated(chip),
        Selection::RealOr(chip) => Some(real()).filter(|found| !found.is_empty()).map_or_else(|| simulated(chip), Ok),
    }
}
