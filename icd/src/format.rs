//! Vulkan's formats as the hardware's, and what each can be used for.

pub mod ycbcr;

use ash::vk::{self, FormatFeatureFlags2 as Features};
use ochre_hw::descriptor::{BorderSwizzle, Select};
use ochre_hw::format::{Format as Data, FormatInfo};
use ochre_hw::regs::NumberType;

use self::ycbcr::Ycbcr;

/// The format of one plane: colour, depth or stencil.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub data: Data,
    /// The stored component that gives each of red, green, blue and alpha.
    pub select: [Select; 4],
    pub info: FormatInfo,
    /// The width and height of an element, in pixels.
    pub block: [u8; 2],
}

const fn format(data: Data, components: &[u8; 4]) -> Format {
    const fn select(letter: u8) -> Select {
        match letter {
            b'x' => Select::X,
            b'y' => Select::Y,
            b'z' => Select::Z,
            b'w' => Select::W,
            b'1' => Select::ONE,
            _ => Select::ZERO,
        }
    }
    let [r, g, b, a] = *components;
    let info = data.info().expect("a named format");
    let [width, height] = info.block();
    Format { data, select: [select(r), select(g), select(b), select(a)], info, block: [width as u8, height as u8] }
}

/// Each row is an order of components, then the Vulkan formats that have it, with their hardware formats.
macro_rules! formats {
    ($name:ident: $($components:literal: $($vulkan:ident = $data:ident),+;)*) => {
        fn $name(vulkan: vk::Format) -> Option<Format> {
            match vulkan {
                $($(vk::Format::$vulkan => Some(const { format(Data::$data, $components) }),)+)*
                _ => None,
            }
        }
    };
}

formats! {
    color:
    b"x001": R8_UNORM = R8_UNORM, R8_SNORM = R8_SNORM, R8_UINT = R8_UINT, R8_SINT = R8_SINT, R8_SRGB = R8_SRGB,
        R16_UNORM = R16_UNORM, R16_SNORM = R16_SNORM, R16_UINT = R16_UINT, R16_SINT = R16_SINT, R16_SFLOAT = R16_FLOAT,
        R32_UINT = R32_UINT, R32_SINT = R32_SINT, R32_SFLOAT = R32_FLOAT,
        R10X6_UNORM_PACK16 = R16_UNORM, R12X4_UNORM_PACK16 = R16_UNORM,
        BC4_UNORM_BLOCK = BC4_UNORM, BC4_SNORM_BLOCK = BC4_SNORM;
    b"000x": A8_UNORM_KHR = R8_UNORM;
    b"xy01": R8G8_UNORM = RG8_UNORM, R8G8_SNORM = RG8_SNORM, R8G8_UINT = RG8_UINT, R8G8_SINT = RG8_SINT,
        R8G8_SRGB = RG8_SRGB, R16G16_UNORM = RG16_UNORM, R16G16_SNORM = RG16_SNORM, R16G16_UINT = RG16_UINT,
        R16G16_SINT = RG16_SINT, R16G16_SFLOAT = RG16_FLOAT, R32G32_UINT = RG32_UINT, R32G32_SINT = RG32_SINT,
        R32G32_SFLOAT = RG32_FLOAT, BC5_UNORM_BLOCK = BC5_UNORM, BC5_SNORM_BLOCK = BC5_SNORM,
        R10X6G10X6_UNORM_2PACK16 = RG16_UNORM, R12X4G12X4_UNORM_2PACK16 = RG16_UNORM;
    b"xy10": R64_UINT = RG32_UINT, R64_SINT = RG32_SINT;
    b"xyz1": B5G6R5_UNORM_PACK16 = R5G6B5_UNORM, B10G11R11_UFLOAT_PACK32 = R11G11B10_FLOAT,
        E5B9G9R9_UFLOAT_PACK32 = RGB9E5_FLOAT,
        R32G32B32_UINT = RGB32_UINT, R32G32B32_SINT = RGB32_SINT, R32G32B32_SFLOAT = RGB32_FLOAT,
        BC1_RGB_UNORM_BLOCK = BC1_UNORM, BC1_RGB_SRGB_BLOCK = BC1_SRGB,
        BC6H_UFLOAT_BLOCK = BC6_UFLOAT, BC6H_SFLOAT_BLOCK = BC6_SFLOAT;
    b"zyx1": R5G6B5_UNORM_PACK16 = R5G6B5_UNORM;
    b"xyzw": R8G8B8A8_UNORM = RGBA8_UNORM, R8G8B8A8_SNORM = RGBA8_SNORM, R8G8B8A8_UINT = RGBA8_UINT,
        R8G8B8A8_SINT = RGBA8_SINT, R8G8B8A8_SRGB = RGBA8_SRGB,
        A8B8G8R8_UNORM_PACK32 = RGBA8_UNORM, A8B8G8R8_SNORM_PACK32 = RGBA8_SNORM, A8B8G8R8_UINT_PACK32 = RGBA8_UINT,
        A8B8G8R8_SINT_PACK32 = RGBA8_SINT, A8B8G8R8_SRGB_PACK32 = RGBA8_SRGB,
        R16G16B16A16_UNORM = RGBA16_UNORM, R16G16B16A16_SNORM = RGBA16_SNORM, R16G16B16A16_UINT = RGBA16_UINT,
        R16G16B16A16_SINT = RGBA16_SINT, R16G16B16A16_SFLOAT = RGBA16_FLOAT,
        R32G32B32A32_UINT = RGBA32_UINT, R32G32B32A32_SINT = RGBA32_SINT, R32G32B32A32_SFLOAT = RGBA32_FLOAT,
        A2B10G10R10_UNORM_PACK32 = RGB10A2_UNORM, A2B10G10R10_UINT_PACK32 = RGB10A2_UINT,
        A1B5G5R5_UNORM_PACK16_KHR = RGB5A1_UNORM, A4B4G4R4_UNORM_PACK16 = RGBA4_UNORM,
        BC1_RGBA_UNORM_BLOCK = BC1_UNORM, BC1_RGBA_SRGB_BLOCK = BC1_SRGB, BC2_UNORM_BLOCK = BC2_UNORM,
        BC2_SRGB_BLOCK = BC2_SRGB, BC3_UNORM_BLOCK = BC3_UNORM, BC3_SRGB_BLOCK = BC3_SRGB,
        BC7_UNORM_BLOCK = BC7_UNORM, BC7_SRGB_BLOCK = BC7_SRGB;
    b"zyxw": B8G8R8A8_UNORM = RGBA8_UNORM, B8G8R8A8_SNORM = RGBA8_SNORM, B8G8R8A8_UINT = RGBA8_UINT,
        B8G8R8A8_SINT = RGBA8_SINT, B8G8R8A8_SRGB = RGBA8_SRGB,
        A2R10G10B10_UNORM_PACK32 = RGB10A2_UNORM, A2R10G10B10_UINT_PACK32 = RGB10A2_UINT,
        A1R5G5B5_UNORM_PACK16 = RGB5A1_UNORM, A4R4G4B4_UNORM_PACK16 = RGBA4_UNORM;
    b"wzyx": R4G4B4A4_UNORM_PACK16 = RGBA4_UNORM, R5G5B5A1_UNORM_PACK16 = R1GBA5_UNORM;
    b"yzwx": B4G4R4A4_UNORM_PACK16 = RGBA4_UNORM, B5G5R5A1_UNORM_PACK16 = R1GBA5_UNORM;
}

formats! {
    only_for_vertices:
    // Shaders fetch 64-bit components as words.
    b"xy00": R64_UINT = RG32_UINT, R64_SINT = RG32_UINT, R64_SFLOAT = RG32_UINT;
    b"xyzw": R64G64_UINT = RGBA32_UINT, R64G64_SINT = RGBA32_UINT, R64G64_SFLOAT = RGBA32_UINT,
        R64G64B64_UINT = RGBA32_UINT, R64G64B64_SINT = RGBA32_UINT, R64G64B64_SFLOAT = RGBA32_UINT,
        R64G64B64A64_UINT = RGBA32_UINT, R64G64B64A64_SINT = RGBA32_UINT, R64G64B64A64_SFLOAT = RGBA32_UINT;
    b"x001": R8_USCALED = R8_USCALED, R8_SSCALED = R8_SSCALED, R16_USCALED = R16_USCALED, R16_SSCALED = R16_SSCALED;
    b"xy01": R8G8_USCALED = RG8_USCALED, R8G8_SSCALED = RG8_SSCALED, R16G16_USCALED = RG16_USCALED,
        R16G16_SSCALED = RG16_SSCALED;
    b"xyzw": R8G8B8A8_USCALED = RGBA8_USCALED, R8G8B8A8_SSCALED = RGBA8_SSCALED,
        A8B8G8R8_USCALED_PACK32 = RGBA8_USCALED, A8B8G8R8_SSCALED_PACK32 = RGBA8_SSCALED,
        R16G16B16A16_USCALED = RGBA16_USCALED, R16G16B16A16_SSCALED = RGBA16_SSCALED,
        A2B10G10R10_SNORM_PACK32 = RGB10A2_SNORM, A2B10G10R10_SINT_PACK32 = RGB10A2_SINT,
        A2B10G10R10_USCALED_PACK32 = RGB10A2_USCALED, A2B10G10R10_SSCALED_PACK32 = RGB10A2_SSCALED;
    b"zyxw": B8G8R8A8_USCALED = RGBA8_USCALED, B8G8R8A8_SSCALED = RGBA8_SSCALED,
        A2R10G10B10_SNORM_PACK32 = RGB10A2_SNORM, A2R10G10B10_SINT_PACK32 = RGB10A2_SINT,
        A2R10G10B10_USCALED_PACK32 = RGB10A2_USCALED, A2R10G10B10_SSCALED_PACK32 = RGB10A2_SSCALED;
}

formats! {
    one_of_three:
    b"xyz1": R8G8B8_UNORM = R8_UNORM, R8G8B8_SNORM = R8_SNORM, R8G8B8_USCALED = R8_USCALED,
        R8G8B8_SSCALED = R8_SSCALED, R8G8B8_UINT = R8_UINT, R8G8B8_SINT = R8_SINT, R16G16B16_UNORM = R16_UNORM,
        R16G16B16_SNORM = R16_SNORM, R16G16B16_USCALED = R16_USCALED, R16G16B16_SSCALED = R16_SSCALED,
        R16G16B16_UINT = R16_UINT, R16G16B16_SINT = R16_SINT, R16G16B16_SFLOAT = R16_FLOAT;
    b"zyx1": B8G8R8_UNORM = R8_UNORM, B8G8R8_SNORM = R8_SNORM, B8G8R8_USCALED = R8_USCALED,
        B8G8R8_SSCALED = R8_SSCALED, B8G8R8_UINT = R8_UINT, B8G8R8_SINT = R8_SINT;
}

formats! {
    second_location:
    b"xy00": R64G64B64_UINT = RG32_UINT, R64G64B64_SINT = RG32_UINT, R64G64B64_SFLOAT = RG32_UINT;
    b"xyzw": R64G64B64A64_UINT = RGBA32_UINT, R64G64B64A64_SINT = RGBA32_UINT, R64G64B64A64_SFLOAT = RGBA32_UINT;
}

/// The planes of a format. Depth and stencil are stored apart.
#[derive(Clone, Copy, Debug)]
pub enum Planes {
    Color(Format),
    DepthStencil { depth: Option<Format>, stencil: Option<Format> },
    Ycbcr(Ycbcr),
}

impl Planes {
    pub fn of(vulkan: vk::Format) -> Option<Self> {
        let [d16, d32, s8] = [Data::R16_UNORM, Data::R32_FLOAT, Data::R8_UINT].map(|data| Some(format(data, b"x001")));
        let (depth, stencil) = match vulkan {
            vk::Format::D16_UNORM => (d16, None),
            vk::Format::D32_SFLOAT => (d32, None),
            vk::Format::S8_UINT => (None, s8),
            vk::Format::D16_UNORM_S8_UINT => (d16, s8),
            vk::Format::D32_SFLOAT_S8_UINT => (d32, s8),
            _ => return color(vulkan).map(Self::Color).or_else(|| Ycbcr::of(vulkan).map(Self::Ycbcr)),
        };
        Some(Self::DepthStencil { depth, stencil })
    }

    pub fn iter(self) -> impl Iterator<Item = (vk::ImageAspectFlags, Format)> {
        use vk::ImageAspectFlags as Aspect;
        let absent = (Aspect::NONE, None);
        let planes = match self {
            Self::Color(color) => [(Aspect::COLOR, Some(color)), absent, absent],
            Self::DepthStencil { depth, stencil } => [(Aspect::DEPTH, depth), (Aspect::STENCIL, stencil), absent],
            Self::Ycbcr(format) => format.planes(),
        };
        planes.into_iter().filter_map(|(aspect, format)| Some((aspect, format?)))
    }

    pub fn get(self, aspect: vk::ImageAspectFlags) -> Option<Format> {
        self.iter().find(|plane| plane.0 == aspect).map(|(_, format)| format)
    }

    /// The size of one of the planes of an image of this size, in that plane's pixels.
    pub fn extent(self, aspect: vk::ImageAspectFlags, [width, height, depth]: [u32; 3]) -> [u32; 3] {
        let [across, down] = match self {
            Self::Ycbcr(format) if ycbcr::PLANE_ASPECTS[1..].contains(&aspect) => format.is_halved,
            _ => [false; 2],
        };
        [width.div_ceil(1 << u8::from(across)), height.div_ceil(1 << u8::from(down)), depth]
    }

    pub fn image_features(self, tiling: vk::ImageTiling) -> Features {
        let is_linear = tiling == vk::ImageTiling::LINEAR;
        let readable = Features::SAMPLED_IMAGE
            | Features::TRANSFER_SRC
            | Features::TRANSFER_DST
            | Features::HOST_IMAGE_TRANSFER_EXT;
        let filterable = Features::SAMPLED_IMAGE_FILTER_LINEAR;
        let color = match self {
            Self::Ycbcr(format) => return readable | format.features(),
            Self::DepthStencil { .. } if is_linear => return Features::empty(),
            Self::DepthStencil { depth, .. } => {
                return readable
                    | Features::BLIT_SRC
                    | Features::BLIT_DST
                    | Features::SAMPLED_IMAGE_FILTER_MINMAX
                    | Features::DEPTH_STENCIL_ATTACHMENT
                    | when(depth.is_some(), filterable | Features::SAMPLED_IMAGE_DEPTH_COMPARISON);
            }
            Self::Color(color) if is_linear && color.is_compressed() => return Features::empty(),
            Self::Color(color) if color.parts() > 1 => {
                return when(is_linear, readable | when(!color.is_integer(), filterable));
            }
            Self::Color(color) if color.is_64_bit() => {
                return readable | Features::STORAGE_IMAGE | Features::STORAGE_IMAGE_ATOMIC | WITHOUT_FORMAT;
            }
            Self::Color(color) => color,
        };
        let is_writable = !color.is_compressed();
        readable
            | Features::BLIT_SRC
            | Features::SAMPLED_IMAGE_FILTER_MINMAX
            | when(!color.is_integer(), filterable)
            | when(is_writable, Features::BLIT_DST | Features::COLOR_ATTACHMENT)
            | when(is_writable && !color.is_integer(), Features::COLOR_ATTACHMENT_BLEND)
            | when(is_writable && !color.is_srgb(), Features::STORAGE_IMAGE | WITHOUT_FORMAT)
            | when(color.has_atomics(), Features::STORAGE_IMAGE_ATOMIC)
    }

    pub fn buffer_features(self) -> Features {
        let Self::Color(color) = self else { return Features::empty() };
        let is_readable = color.suits_buffers();
        when(is_readable && !color.is_64_bit(), Features::UNIFORM_TEXEL_BUFFER)
            | when(is_readable, Features::STORAGE_TEXEL_BUFFER | WITHOUT_FORMAT)
            | when(color.has_atomics(), Features::STORAGE_TEXEL_BUFFER_ATOMIC)
    }
}

/// The descriptor holds the format, so a shader never needs to.
const WITHOUT_FORMAT: Features = Features::from_raw(
    Features::STORAGE_READ_WITHOUT_FORMAT.as_raw() | Features::STORAGE_WRITE_WITHOUT_FORMAT.as_raw(),
);

fn when(condition: bool, features: Features) -> Features {
    if condition { features } else { Features::empty() }
}

/// Applies a mapping to red, green, blue and alpha.
pub fn swizzle<T: Copy>(components: [T; 4], [zero, one]: [T; 2], mapping: vk::ComponentMapping) -> [T; 4] {
    use vk::ComponentSwizzle as Swizzle;
    let swizzles = [mapping.r, mapping.g, mapping.b, mapping.a];
    std::array::from_fn(|own| match swizzles[own] {
        Swizzle::ZERO => zero,
        Swizzle::ONE => one,
        Swizzle::R => components[0],
        Swizzle::G => components[1],
        Swizzle::B => components[2],
        Swizzle::A => components[3],
        _ => components[own],
    })
}

impl Format {
    pub fn for_vertices(vulkan: vk::Format) -> Option<Self> {
        only_for_vertices(vulkan)
            .or(one_of_three(vulkan))
            .or_else(|| color(vulkan).filter(|color| color.suits_buffers()))
    }

    /// The hardware has no formats of three 8- or 16-bit components. For those, the vertex format is that of one.
    pub fn is_split_for_vertices(vulkan: vk::Format) -> bool {
        one_of_three(vulkan).is_some()
    }

    /// An attribute of over 16 bytes takes two locations. This is the format of the second.
    pub fn for_second_location(vulkan: vk::Format) -> Option<Self> {
        second_location(vulkan)
    }

    /// A buffer descriptor has room for only the first 64 formats.
    fn suits_buffers(self) -> bool {
        self.data.0 < 64
    }

    pub fn bytes(self) -> u32 {
        self.info.bytes()
    }

    /// A surface's elements have a power of two of bytes, so a texel of twelve takes three of them, in a linear row.
    pub fn parts(self) -> u32 {
        if self.bytes().is_power_of_two() { 1 } else { 3 }
    }

    pub fn is_compressed(self) -> bool {
        self.info.block() != [1, 1]
    }

    pub fn is_integer(self) -> bool {
        matches!(self.info.number, NumberType::UINT | NumberType::SINT)
    }

    pub fn is_srgb(self) -> bool {
        self.info.number == NumberType::SRGB
    }

    /// Whether its one component has 64 bits. The hardware sees two of 32, and a shader takes the third as alpha.
    fn is_64_bit(self) -> bool {
        self.select == [Select::X, Select::Y, Select::ONE, Select::ZERO]
    }

    fn has_atomics(self) -> bool {
        matches!(self.data, Data::R32_UINT | Data::R32_SINT | Data::R32_FLOAT) || self.is_64_bit()
    }

    /// The elements that cover a size or offset in pixels.
    pub fn elements(self, [x, y, z]: [u32; 3]) -> [u32; 3] {
        let [width, height] = self.block.map(u32::from);
        [x.div_ceil(width), y.div_ceil(height), z]
    }

    /// A format of the same size whose loads and stores keep every bit.
    pub fn raw(self) -> Self {
        match self.bytes() {
            1 => format(Data::R8_UINT, b"x001"),
            2 => format(Data::R16_UINT, b"x001"),
            4 => format(Data::R32_UINT, b"x001"),
            8 => format(Data::RG32_UINT, b"xy01"),
            12 => format(Data::RGB32_UINT, b"xyz1"),
            _ => format(Data::RGBA32_UINT, b"xyzw"),
        }
    }

    /// The format that stores each component as it is given, with no reordering or sRGB encoding.
    pub fn for_stores(self) -> Self {
        let data = match self.data {
            Data::R8_SRGB => Data::R8_UNORM,
            Data::RG8_SRGB => Data::RG8_UNORM,
            Data::RGBA8_SRGB => Data::RGBA8_UNORM,
            other => other,
        };
        format(data, b"xyzw")
    }

    /// For each stored component, which of red, green, blue and alpha it holds.
    pub fn stored_order(self) -> [Option<usize>; 4] {
        Select::IDENTITY.map(|stored| self.select.iter().position(|&select| select == stored))
    }

    /// The selects of a view with these components.
    pub fn swizzled(self, mapping: vk::ComponentMapping) -> [Select; 4] {
        swizzle(self.select, [Select::ZERO, Select::ONE], mapping)
    }

    /// Puts a border colour into stored order.
    pub fn border_swizzle(self) -> BorderSwizzle {
        match self.select {
            [_, _, Select::Y, Select::X] => BorderSwizzle::WZYX,
            [.., Select::X] => BorderSwizzle::WXYZ,
            [Select::X, Select::Y, ..] => BorderSwizzle::XYZW,
            [Select::X, ..] => BorderSwizzle::XWYZ,
            _ => BorderSwizzle::ZYXW,
        }
    }
}
