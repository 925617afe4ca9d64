//! Chooses a shader's wave size.

use ochre_hw::WaveSize;
use ochre_ir::Stage;
use ochre_spirv::EntryFacts;

/// What the application asks of the subgroup size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct WaveRequest {
    pub required: Option<WaveSize>,
    /// The size need not be [`WaveRequest::REPORTED`]. SPIR-V 1.6 implies this.
    pub allow_varying: bool,
}

impl WaveRequest {
    /// The device's `subgroupSize`.
    pub const REPORTED: WaveSize = WaveSize::Wave64;

    pub(crate) fn choose(self, stage: Stage, facts: &EntryFacts, preferred: Option<WaveSize>) -> WaveSize {
        let may_vary = self.allow_varying || facts.spirv_version >= (1, 6);
        let has_workgroup = !matches!(stage, Stage::Vertex | Stage::Fragment);
        let is_small = has_workgroup && facts.workgroup_size.iter().map(|&size| u64::from(size)).product::<u64>() <= 32;
        // A wave walks until its last ray is done, and runs every kind of step that any of its rays takes.
        let diverges = stage == Stage::Compute && facts.uses_ray_queries;
        // Applications that use subgroups often assume the reported size, even where they have allowed another.
        let natural = if (is_small || diverges) && !facts.uses_subgroups { WaveSize::Wave32 } else { Self::REPORTED };
        match self.required {
            Some(required) => required,
            None if facts.uses_subgroups && !may_vary => Self::REPORTED,
            None => preferred.unwrap_or(natural),
        }
    }
}
