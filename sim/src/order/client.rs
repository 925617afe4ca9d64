//! The parts of the chip that reach memory, and the ways that they take.

/// What makes an access. Each unit is waited for in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// The prefetch parser, which runs ahead of the engine and reads indirect arguments.
    Prefetcher,
    /// The command processor's micro engine.
    Engine,
    Dma,
    Compute,
    /// Index fetches, and vertex and mesh shaders.
    Geometry,
    Pixel,
    /// The colour and depth blocks. Their writes finish only when their caches are flushed.
    Color,
    Depth,
    /// Writes that nothing waits for as they are made: those of events, and unconfirmed ones. They land in order.
    Posted,
}

impl Unit {
    pub const ALL: [Self; 9] = {
        use Unit::*;
        [Prefetcher, Engine, Dma, Compute, Geometry, Pixel, Color, Depth, Posted]
    };
    pub const COUNT: usize = Self::ALL.len();

    pub(super) fn is_backend(self) -> bool {
        matches!(self, Self::Color | Self::Depth)
    }
}

/// A place where the pipeline can be held back. A wait at one holds back those after it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gate {
    Prefetcher,
    Engine,
    Shaders,
    Depth,
    PixelShaders,
    Color,
    /// Not a stage: what the current packet has waited for on its own.
    Packet,
}

impl Gate {
    pub const COUNT: usize = Self::Packet as usize + 1;
}

/// The way from a unit to L2, which all share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Path {
    Direct,
    /// Direct, and meant to be used while others write: atomics, and accesses with GLC.
    Coherent,
    Code,
    Scalar,
    Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Client {
    pub unit: Unit,
    /// The last gate before it.
    pub gate: Gate,
    pub path: Path,
}

impl Client {
    pub const PREFETCHER: Self = Self::direct(Unit::Prefetcher, Gate::Prefetcher);
    pub const ENGINE: Self = Self::direct(Unit::Engine, Gate::Engine);
    pub const DMA: Self = Self::direct(Unit::Dma, Gate::Packet);
    /// The prefetch parser starts index fetches.
    pub const INDICES: Self = Self::direct(Unit::Geometry, Gate::Prefetcher);
    pub const COLOR: Self = Self::direct(Unit::Color, Gate::Color);
    pub const DEPTH: Self = Self::direct(Unit::Depth, Gate::Depth);
    pub const POSTED: Self = Self::direct(Unit::Posted, Gate::Engine);
    pub const RELEASE: Self = Self::direct(Unit::Posted, Gate::Packet);

    const fn direct(unit: Unit, gate: Gate) -> Self {
        Self { unit, gate, path: Path::Direct }
    }

    pub fn shader(unit: Unit, path: Path) -> Self {
        Self { unit, gate: if unit == Unit::Pixel { Gate::PixelShaders } else { Gate::Shaders }, path }
    }

    pub(super) fn is_shader(self) -> bool {
        self.path != Path::Direct && self.unit != Unit::Engine
    }

    pub(super) fn name(self) -> &'static str {
        match self.unit {
            Unit::Prefetcher => "the prefetch parser",
            Unit::Engine | Unit::Posted => "the command processor",
            Unit::Dma => "the DMA engine",
            Unit::Compute => "a compute shader",
            Unit::Geometry if self == Self::INDICES => "the index fetcher",
            Unit::Geometry => "a vertex or mesh shader",
            Unit::Pixel => "a pixel shader",
            Unit::Color => "the colour block",
            Unit::Depth => "the depth block",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    Read,
    Write,
    /// Both, in one step.
    Atomic,
}
