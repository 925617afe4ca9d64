//! What is known about a shader beside its instructions.

use std::sync::Arc;

use crate::abi::UserData;
use crate::names::named_enum;
use crate::node::NodeInfo;
use crate::op::Float;
use crate::stage::{FragmentModes, MeshInfo};

named_enum! {
    #[derive(serde::Serialize, serde::Deserialize)]
    pub enum Stage {
        Compute = "compute",
        Vertex = "vertex",
        /// Becomes a compute shader before the back end.
        Task = "task",
        Mesh = "mesh",
        Fragment = "fragment",
        RayGeneration = "ray_generation",
        Intersection = "intersection",
        AnyHit = "any_hit",
        ClosestHit = "closest_hit",
        Miss = "miss",
        Callable = "callable",
    }
}

impl Stage {
    /// Whether its shaders are called, and not launched: see [`RayOp`](crate::RayOp).
    pub fn is_function(self) -> bool {
        (Self::RayGeneration..=Self::Callable).contains(&self)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Info {
    pub name: String,
    pub stage: Stage,
    /// 32 or 64.
    pub wave_size: u32,
    /// One wave for a vertex or fragment shader.
    pub workgroup_size: [u32; 3],
    pub float_mode: FloatMode,
    pub mesh: MeshInfo,
    pub fragment: FragmentModes,
    /// For a node of an execution graph.
    pub node: Option<Arc<NodeInfo>>,
    pub shared_bytes: u32,
    /// Where each [`Access::object`](crate::Access::object) in shared memory starts, from 1 on and in rising order.
    pub shared_variables: Vec<u32>,
    /// For each lane, before spilling.
    pub scratch_bytes: u32,
    /// The size in bytes of each array in [`Space::Local`](crate::Space::Local).
    pub locals: Vec<u32>,
    /// Constant tables, stored after the code.
    pub data: Vec<u32>,
    /// What each user register holds. The `expand` pass fills it.
    pub user_data: Vec<UserData>,
}

impl Info {
    pub fn compute(name: &str, workgroup_size: [u32; 3], wave_size: u32) -> Self {
        Self {
            name: name.to_owned(),
            stage: Stage::Compute,
            wave_size,
            workgroup_size,
            float_mode: FloatMode::default(),
            mesh: MeshInfo::default(),
            fragment: FragmentModes::empty(),
            node: None,
            shared_bytes: 0,
            shared_variables: Vec::new(),
            scratch_bytes: 0,
            locals: Vec::new(),
            data: Vec::new(),
            user_data: Vec::new(),
        }
    }

    pub fn invocations(&self) -> u32 {
        self.workgroup_size.iter().product()
    }

    pub fn waves(&self) -> u32 {
        self.invocations().div_ceil(self.wave_size)
    }

    /// The type of a lane mask.
    pub fn mask_type(&self) -> crate::Type {
        crate::Type::Words((self.wave_size / 32) as u8)
    }
}

/// The hardware has one set of controls for f32, and one for both f16 and f64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FloatMode {
    pub f32: FloatControls,
    pub f16_f64: FloatControls,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FloatControls {
    pub denormals: Denormals,
    pub round_to_zero: bool,
}

named_enum! {
    #[derive(Default)]
    pub enum Denormals {
        /// The shader does not mind. The hardware is set to flush f32 denormals and keep the others.
        #[default]
        Any = "any",
        Preserve = "preserve",
        Flush = "flush",
    }
}

impl FloatMode {
    pub fn of(self, format: Float) -> FloatControls {
        if format == Float::F32 { self.f32 } else { self.f16_f64 }
    }

    /// How the hardware is set.
    pub fn keeps_denormals(self, format: Float) -> bool {
        match self.of(format).denormals {
            Denormals::Any => format != Float::F32,
            choice => choice == Denormals::Preserve,
        }
    }
}
