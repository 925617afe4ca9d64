//! Links a graphics pipeline's stages, and lowers each to what the hardware launches.
//!
//! Vertex and mesh shaders become NGG programs, which export positions and primitives and store their other outputs
//! in the attribute ring. A task shader becomes a compute shader that fills the task rings. A fragment shader gets
//! its interpolation and exports. No [`StageOp`](ochre_ir::StageOp) is left.

#![forbid(unsafe_code)]

mod fragment;
mod interface;
pub mod limits;
mod link;
mod mesh;
mod ngg;
pub mod rings;
mod state;
mod task;
mod uniform;
mod vertex;

pub use interface::{FragmentInterface, GeometryInterface, Parameter, ParameterKind};
use ochre_hw::regs::ExportFormat;
use ochre_ir::{Shader, Stage};
pub use state::{ColorTarget, MAX_ATTRIBUTES, Rate, SMOOTHING_SAMPLES, State};
pub use task::lower as lower_task;
pub use vertex::attribute_descriptors;

/// The name under which the lowered stages are dumped.
pub const PASS: &str = "link";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the {stage} shader needs {needed} {what}, but the limit is {limit}")]
    TooLarge { stage: &'static str, what: &'static str, needed: u32, limit: u32 },
}

fn check(stage: Stage, what: &'static str, needed: u32, limit: u32) -> Result<(), Error> {
    use ochre_ir::Named;
    if needed <= limit { Ok(()) } else { Err(Error::TooLarge { stage: stage.name(), what, needed, limit }) }
}

/// A pipeline's shaders, or what has been made of them.
#[derive(Clone, Debug, PartialEq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Stages<T> {
    pub task: Option<T>,
    /// The vertex or mesh stage.
    pub geometry: T,
    pub fragment: Option<T>,
}

impl<T> Stages<T> {
    pub fn try_map<U, E>(self, mut map: impl FnMut(T) -> Result<U, E>) -> Result<Stages<U>, E> {
        let task = self.task.map(&mut map).transpose()?;
        Ok(Stages { task, geometry: map(self.geometry)?, fragment: self.fragment.map(map).transpose()? })
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Linked<T> {
    pub stages: Stages<T>,
    pub geometry: GeometryInterface,
    /// The default, if there is no fragment shader.
    pub fragment: FragmentInterface,
}

/// Takes shaders that have been through [`ochre_ir::passes::optimise`].
pub fn link(stages: Stages<&Shader>, state: &State, optimise: bool) -> Result<Linked<Shader>, Error> {
    let linkage = link::Linkage::between(stages.geometry, stages.fragment)?;
    let (geometry, geometry_interface) = match stages.geometry.info.stage {
        Stage::Mesh => mesh::lower(stages.geometry, stages.task.is_some(), &linkage, state, optimise)?,
        _ => vertex::lower(stages.geometry, &linkage, state, optimise),
    };
    let task = stages.task.map(|task| task::lower(task, state, optimise)).transpose()?;
    let state = &State { topology: geometry_interface.mesh.map(|mesh| mesh.topology).or(state.topology), ..*state };
    let (fragment, fragment_interface) =
        stages.fragment.map(|shader| fragment::lower(shader, stages.geometry, &linkage, state, optimise)).unzip();
    let stages = Stages { task, geometry, fragment };
    Ok(Linked { stages, geometry: geometry_interface, fragment: fragment_interface.unwrap_or_default() })
}

/// Lowers a shader that has no pipeline, for looking at: all its inputs and outputs count, and colours are 32-bit.
/// `None` if it is not of a graphics stage.
pub fn lower_alone(shader: &Shader, optimise: bool) -> Result<Option<Shader>, Error> {
    let target = |index| ColorTarget { format: ExportFormat::ABGR32, location: index as u8, ..ColorTarget::default() };
    let (state, linkage) =
        (State { targets: std::array::from_fn(target), ..State::default() }, || link::Linkage::around(shader));
    Ok(Some(match shader.info.stage {
        Stage::Vertex => vertex::lower(shader, &linkage()?, &state, optimise).0,
        Stage::Task => task::lower(shader, &state, optimise)?,
        Stage::Mesh => mesh::lower(shader, true, &linkage()?, &state, optimise)?.0,
        Stage::Fragment => fragment::lower(shader, shader, &linkage()?, &state, optimise).0,
        _ => return Ok(None),
    }))
}
