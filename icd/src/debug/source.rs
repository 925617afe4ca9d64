//! The source lines of the shaders that are in GPU memory.

use std::ops::Range;

use ochre_compiler::{Binary, Lines};
use ochre_winsys::Block;

use super::loss::Evidence;
use super::registry::Registered;
use crate::Result;
use crate::device::Device;

pub struct Listing {
    addresses: Range<u64>,
    lines: Lines,
}

/// Keeps a shader's lines known for as long as it lives.
pub struct Listed(#[expect(dead_code, reason = "it acts by being dropped")] Option<Registered<Listing>>);

impl Listed {
    /// Only the simulator tells which instruction has faulted, so on a real GPU this keeps nothing.
    pub fn new(device: &Device, address: u64, binary: &Binary) -> Self {
        let addresses = address..address + size_of_val(binary.instructions()) as u64;
        let is_useful = device.gpu.info.simulated && !binary.lines.is_empty();
        Self(is_useful.then(|| device.evidence.listings.add(Listing { addresses, lines: binary.lines.clone() })))
    }
}

/// A shader in the driver's own heap.
pub struct ShaderCode {
    _listed: Listed,
    block: Block,
}

impl ShaderCode {
    pub fn upload(device: &Device, binary: &Binary) -> Result<Self> {
        let block = device.heaps.resident.upload(&binary.code)?;
        Ok(Self { _listed: Listed::new(device, block.address(), binary), block })
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.block.address()
    }
}

impl Evidence {
    pub(super) fn source_line(&self, instruction: u64) -> Option<String> {
        let listing = self.listings.all().into_iter().find(|listing| listing.addresses.contains(&instruction))?;
        listing.lines.at((instruction - listing.addresses.start) as u32).map(|line| line.to_string())
    }
}
