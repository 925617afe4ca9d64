//! An image descriptor, ready for access. Out-of-range loads give zero, and such stores are dropped.

use std::cell::RefCell;

use ochre_hw::descriptor::{ImageDescriptor, ImageKind};
use ochre_hw::format::FormatInfo;
use ochre_hw::{Chip, Layout};

use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::shader::{Lanes, ROW_LANES, Row, each, lanes_of, mask_where, vectorised};
use crate::surface::{Level, Surface};
use crate::texel::rows::{self, Texels};
use crate::texel::{Texel, access};

/// A texel within a view, for each lane.
#[derive(Clone, Copy)]
pub struct Coordinates {
    pub position: [Row; 3],
    pub level: Row,
    pub sample: Row,
}

pub struct Image {
    pub descriptor: ImageDescriptor,
    pub format: FormatInfo,
    chip: Chip,
    surface: Surface,
    /// The last two levels used, by their parity, which is what trilinear filtering needs.
    recent: [Option<(u32, Level)>; 2],
    /// Once this is `Some`, it notes the lanes that have met an unbound page of a partially resident image.
    pub met_absent: Option<u32>,
}

impl Image {
    /// As [`Self::new`], but each thread keeps its latest images, with the levels that they have located.
    pub fn with<R>(chip: Chip, words: &[u32; 8], work: impl FnOnce(Option<&mut Self>) -> Result<R>) -> Result<R> {
        const KEPT: usize = 16;
        thread_local!(static RECENT: RefCell<Vec<([u32; 8], Image)>> = const { RefCell::new(Vec::new()) });
        RECENT.with_borrow_mut(|recent| {
            if let Some((_, image)) = recent.iter_mut().find(|(known, image)| known == words && image.chip == chip) {
                return work(Some(image));
            }
            let Some(image) = Self::new(chip, words)? else { return work(None) };
            if recent.len() == KEPT {
                recent.clear();
            }
            work(Some(&mut recent.push_mut((*words, image)).1))
        })
    }

    /// `None` for the null descriptor, from which everything reads as zero.
    pub(super) fn new(chip: Chip, words: &[u32; 8]) -> Result<Option<Self>> {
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

    /// How many axes are filtered.
    pub(super) fn dimensions(&self) -> usize {
        match self.descriptor.kind {
            ImageKind::D1 | ImageKind::D1_ARRAY => 1,
            ImageKind::D3 => 3,
            _ => 2,
        }
    }

    pub(super) fn is_cube(&self) -> bool {
        self.descriptor.kind == ImageKind::CUBE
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

    /// Where one of the view's levels lies.
    #[inline]
    pub(super) fn level(&mut self, level: u32) -> Result<Level> {
        let number = self.descriptor.base_level + level;
        Ok(match &mut self.recent[number as usize % 2] {
            Some((cached, level)) if *cached == number => *level,
            slot => slot.insert((number, self.surface.level(self.chip, number)?)).1,
        })
    }

    /// Turns the view's coordinates along an axis into the surface's.
    #[inline(always)]
    pub(super) fn in_surface(&self, axis: usize, coordinates: &Row) -> Row {
        match self.format.block().get(axis) {
            Some(pixels) => Row::from_fn(|lane| coordinates.0[lane] >> (pixels.trailing_zeros() % 32)),
            None => coordinates.plus(self.first_slice()),
        }
    }

    #[inline]
    pub(super) fn first_slice(&self) -> u32 {
        if self.is_volume() { 0 } else { self.descriptor.base_array }
    }

    /// The addresses of the elements that hold texels, and those of `lanes` that are in range.
    pub fn addresses(&mut self, at: &Coordinates, lanes: u32) -> Result<(Lanes<u64>, u32)> {
        vectorised(
            self,
            at,
            #[inline(always)]
            |image, Coordinates { position: [x, y, z], level, sample }| {
                let (levels, samples) = (image.levels(), 1 << image.surface.samples_log2);
                let mut left = lanes & mask_where(|lane| (level.0[lane] < levels) & (sample.0[lane] < samples));
                let (mut addresses, mut found) = ([0; ROW_LANES], 0);
                let position = [&image.in_surface(0, x), &image.in_surface(1, y), &image.in_surface(2, z)];
                while let Some(number) = lanes_of(left).next().map(|lane| level.0[lane]) {
                    let (same, [width, height, depth]) =
                        (mask_where(|lane| level.0[lane] == number), image.size(number));
                    let inside = mask_where(|lane| (x.0[lane] < width) & (y.0[lane] < height) & (z.0[lane] < depth));
                    if left & same & inside != 0 {
                        let these = image.level(number)?.addresses(position, sample);
                        addresses = each(|lane| if level.0[lane] == number { these[lane] } else { addresses[lane] });
                    }
                    (found, left) = (found | left & same & inside, left & !same);
                }
                Ok((addresses, found))
            },
        )
    }

    /// Reads texels that are in range. Components are in memory order.
    pub(super) fn read(
        &mut self,
        port: &mut Port,
        addresses: &Lanes<u64>,
        pixels: [&Row; 2],
        lanes: u32,
        texels: &mut Texels,
    ) -> Result<()> {
        if let Some(absent) = &mut self.met_absent {
            *absent |= port.absent(addresses, lanes)?;
        }
        let mut elements = rows::ZEROS;
        access::read(port, addresses, lanes, self.format.bytes(), &mut elements)?;
        rows::decode(self.format, &elements, pixels, texels);
        Ok(())
    }

    /// Components in memory order, or zeros if out of range.
    pub(super) fn fetch(&mut self, port: &mut Port, at: &Coordinates, lanes: u32) -> Result<Texels> {
        let ((addresses, found), mut texels) = (self.addresses(at, lanes)?, rows::ZEROS);
        self.read(port, &addresses, [&at.position[0], &at.position[1]], found, &mut texels)?;
        if found != u32::MAX {
            rows::blend(&mut texels, &rows::ZEROS, !found);
        }
        Ok(texels)
    }

    pub fn load(&mut self, port: &mut Port, at: &Coordinates, lanes: u32) -> Result<Texels> {
        // Levels below the view's minimum count as out of range.
        let lowest = (self.descriptor.min_lod >> 8).saturating_sub(self.descriptor.base_level);
        let mut texels = self.fetch(port, at, lanes & mask_where(|lane| at.level.0[lane] >= lowest))?;
        rows::select(self.descriptor.select, self.format.number, &mut texels);
        Ok(texels)
    }

    /// Stores apply the descriptor's swizzle in reverse.
    pub fn store(&mut self, port: &mut Port, at: &Coordinates, lanes: u32, colors: &Texels) -> Result<()> {
        let (addresses, found) = self.addresses(at, lanes)?;
        let mut elements = rows::ZEROS;
        rows::encode(self.format, rows::unselect(self.descriptor.select, colors), &mut elements)?;
        access::write(port, &addresses, found, self.format.bytes(), &elements)
    }
}
