//! An image descriptor, ready for access. Out-of-range loads give zero, and such stores are dropped.

use ochre_hw::descriptor::{ImageDescriptor, ImageKind};
use ochre_hw::format::FormatInfo;
use ochre_hw::{Chip, Layout};

use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::surface::{Level, Surface};
use crate::texel::{self, Texel};

/// A texel within a view.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coordinates {
    pub position: [u32; 3],
    pub level: u32,
    pub sample: u32,
}

pub struct Image {
    pub descriptor: ImageDescriptor,
    pub format: FormatInfo,
    chip: Chip,
    surface: Surface,
    /// The last two levels used, by their parity, which is what trilinear filtering needs.
    recent: [Option<(u32, Level)>; 2],
    /// Once this is `Some`, it notes whether a fetch has met an unbound page of a partially resident image.
    pub met_absent: Option<bool>,
}

impl Image {
    /// `None` for the null descriptor, from which everything reads as zero.
    pub fn new(chip: Chip, words: &[u32; 8]) -> Result<Option<Self>> {
        let descriptor = ImageDescriptor::unpack(words);
        if words[..4] == [0; 4] {
            return Ok(None);
        }
        ensure!(descriptor.kind.name().is_some(), "{words:08x?} is not an image descriptor");
        let format =
            descriptor.format.info().ok_or_else(|| fault!("image format {:?} is not modelled", descriptor.format))?;
        Ok(Some(Self {
            descriptor,
            format,
            chip,
            surface: Surface::of_image(&descriptor)?,
            recent: [None; 2],
            met_absent: None,
        }))
    }

    pub fn levels(&self) -> u32 {
        let ImageDescriptor { base_level, last_level, kind, .. } = self.descriptor;
        if kind.is_multisampled() { 1 } else { last_level.saturating_sub(base_level) + 1 }
    }

    /// Whether z counts the slices of a whole volume, which shrink from level to level.
    fn is_volume(&self) -> bool {
        self.descriptor.kind == ImageKind::D3 && self.descriptor.array_pitch & 1 == 0
    }

    /// The size of one of the view's levels. A cube's depth counts faces.
    #[inline]
    pub fn size(&self, level: u32) -> [u32; 3] {
        let ImageDescriptor { width, height, depth, base_array, base_level, kind, .. } = self.descriptor;
        let shrunk = |last: u32| ((last + 1) >> (base_level + level).min(16)).max(1);
        let depth = match kind {
            ImageKind::D1 | ImageKind::D2 | ImageKind::D2_MSAA => 1,
            _ if self.is_volume() => shrunk(depth),
            _ => depth.saturating_sub(base_array) + 1,
        };
        [shrunk(width), shrunk(height), depth]
    }

    /// What `image_get_resinfo` returns.
    pub fn query_size(&self, level: u32) -> Texel {
        let [width, height, depth] = if level < self.levels() { self.size(level) } else { [0; 3] };
        match self.descriptor.kind {
            ImageKind::D1_ARRAY => [width, depth, 0, self.levels()],
            _ => [width, height, depth, self.levels()],
        }
    }

    /// The address of the element that holds a texel, or `None` if it is out of range.
    #[inline]
    pub fn element_address(&mut self, at: Coordinates) -> Result<Option<u64>> {
        let in_range = at.level < self.levels()
            && at.sample >> self.surface.samples_log2 == 0
            && at.position.iter().zip(self.size(at.level)).all(|(&coordinate, size)| coordinate < size);
        if !in_range {
            return Ok(None);
        }
        let ([x, y, z], [block_width, block_height]) = (at.position, self.format.block());
        let z = if self.is_volume() { z } else { z + self.descriptor.base_array };
        let number = self.descriptor.base_level + at.level;
        let level = match &mut self.recent[number as usize % 2] {
            Some((cached, level)) if *cached == number => level,
            slot => &mut slot.insert((number, self.surface.level(self.chip, number)?)).1,
        };
        Ok(Some(level.address(x >> block_width.ilog2(), y >> block_height.ilog2(), z, at.sample)))
    }

    /// Components in memory order, or `None` if out of range.
    #[inline]
    pub(super) fn fetch(&mut self, port: &mut Port, at: Coordinates) -> Result<Option<Texel>> {
        let Some(address) = self.element_address(at)? else { return Ok(None) };
        if let Some(absent) = &mut self.met_absent {
            *absent |= !port.is_resident(address)?;
        }
        let element = texel::read_element(port, address, self.format.bytes())?;
        Ok(Some(texel::decode(self.format, element, at.position[0], at.position[1])))
    }

    pub(super) fn swizzle(&self, texel: Texel) -> Texel {
        texel::select(self.descriptor.select, self.format.number, texel)
    }

    pub fn load(&mut self, port: &mut Port, at: Coordinates) -> Result<Texel> {
        // Levels below the view's minimum count as out of range.
        let is_visible = self.descriptor.base_level.saturating_add(at.level) >= self.descriptor.min_lod >> 8;
        let texel = if is_visible { self.fetch(port, at)? } else { None };
        Ok(self.swizzle(texel.unwrap_or_default()))
    }

    /// Stores apply the descriptor's swizzle in reverse.
    pub fn store(&mut self, port: &mut Port, at: Coordinates, color: Texel) -> Result<()> {
        let Some(address) = self.element_address(at)? else { return Ok(()) };
        let texel = texel::unselect(self.descriptor.select, color);
        texel::write_element(port, address, self.format.bytes(), texel::encode(self.format, texel)?)
    }
}
