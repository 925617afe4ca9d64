//! The table of custom border colours, which samplers name by index.

use std::sync::Arc;

use ochre_hw::descriptor::SamplerDescriptor;
use ochre_winsys::{Block, Heap};
use parking_lot::Mutex;

use crate::{Error, Result};

/// As many as a sampler descriptor can name.
pub const MAX_BORDER_COLORS: u32 = 1 << SamplerDescriptor::border_color_index().1;

/// Red, green, blue and alpha, as floats or integers.
type Color = [u32; 4];

pub struct BorderColors {
    table: Block,
    unused: Mutex<Vec<u32>>,
}

/// An entry, which is freed when this is dropped.
pub struct BorderEntry {
    colors: Arc<BorderColors>,
    pub index: u32,
}

impl BorderColors {
    /// The heap must align its blocks to 256 bytes.
    pub fn new(heap: &Arc<Heap>) -> Result<Arc<Self>> {
        let table = heap.allocate(u64::from(MAX_BORDER_COLORS) * size_of::<Color>() as u64)?;
        Ok(Arc::new(Self { table, unused: Mutex::new((0..MAX_BORDER_COLORS).rev().collect()) }))
    }

    pub fn address(&self) -> u64 {
        self.table.address()
    }

    pub fn insert(self: &Arc<Self>, color: Color) -> Result<BorderEntry> {
        let index = self.unused.lock().pop().ok_or_else(|| {
            Error::OUT_OF_DEVICE_MEMORY
                .because(format_args!("{MAX_BORDER_COLORS} samplers already have a custom border colour"))
        })?;
        self.table.span().write(index as usize * size_of::<Color>(), &color);
        Ok(BorderEntry { colors: self.clone(), index })
    }
}

impl Drop for BorderEntry {
    fn drop(&mut self) {
        self.colors.unused.lock().push(self.index);
    }
}
