//! A compiled shader, with everything needed to launch and describe it.

use std::sync::Arc;

use ochre_hw::{WaveSize, isa};
use ochre_ir::Lines;
use ochre_ir::abi::UserData;
use ochre_ir::node::NodeInfo;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Binary {
    /// What to upload, at a multiple of 256 bytes: the instructions, padding for the prefetcher, then constant data.
    #[serde(with = "as_bytes")]
    pub code: Vec<u32>,
    /// The values of `COMPUTE_PGM_RSRC1`, `2` and `3`. For a graphics stage they are its `SPI_SHADER_PGM_RSRC1`, `2`
    /// and `4`, without the fields that depend on the rest of the pipeline.
    pub rsrc1: u32,
    pub rsrc2: u32,
    pub rsrc3: u32,
    pub wave_size: WaveSize,
    pub workgroup_size: [u32; 3],
    /// A multiple of the chip's scratch granule.
    pub scratch_bytes_per_wave: u32,
    /// What each user register must hold.
    pub user_data: Vec<UserData>,
    /// For a node of an execution graph.
    pub node: Option<Arc<NodeInfo>>,
    pub statistics: Statistics,
    /// By byte offset. Empty unless the module has debug information.
    pub lines: Lines,
}

/// Code is saved in one copy. As numbers, most of its words would take five bytes and a loop each.
mod as_bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(words: &[u32], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytemuck::cast_slice(words))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Vec<u32>, D::Error> {
        <&[u8]>::deserialize(deserializer).map(bytemuck::pod_collect_to_vec)
    }
}

impl Binary {
    /// The instructions alone.
    pub fn instructions(&self) -> &[u32] {
        &self.code[..self.statistics.code_size as usize / 4]
    }

    /// Text that `llvm-mc` assembles to [`Binary::instructions`]. A comment stands wherever the source line changes.
    pub fn disassemble(&self) -> String {
        let (mut text, mut words) = (String::new(), self.instructions());
        let mut shown = None;
        while let [first, ..] = words {
            let source = self.lines.at(self.statistics.code_size - 4 * words.len() as u32);
            if let Some(line) = source.filter(|_| source != shown) {
                text += &format!("; {line}\n");
                shown = source;
            }
            let (line, length) = match isa::decode(words) {
                Ok((inst, length)) => (format!("{}\n", inst.display(self.wave_size)), length),
                Err(_) => (format!(".long {first:#010x}\n"), 1),
            };
            text += &line;
            words = &words[length..];
        }
        text
    }
}

/// One figure, as `VK_KHR_pipeline_executable_properties` reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Statistic {
    pub name: &'static str,
    pub description: &'static str,
    pub value: u32,
}

macro_rules! statistics {
    ($($field:ident = $name:literal, $description:literal;)*) => {
        /// Figures with the names and meanings that RADV gives them, so that tools can compare the two.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub struct Statistics {
            $(#[doc = $description] pub $field: u32,)*
        }

        impl Statistics {
            pub fn iter(&self) -> impl ExactSizeIterator<Item = Statistic> + use<> {
                [$(Statistic { name: $name, description: $description, value: self.$field }),*].into_iter()
            }
        }
    };
}

statistics! {
    sgprs = "SGPRs", "Scalar registers allocated to each subgroup";
    vgprs = "VGPRs", "Vector registers allocated to each subgroup";
    spilled_sgprs = "Spilled SGPRs", "Scalar values kept in the lanes of vector registers";
    spilled_vgprs = "Spilled VGPRs", "Vector values kept in scratch memory";
    code_size = "Code size", "Bytes of instructions";
    lds_size = "LDS size", "Bytes of shared memory for each workgroup";
    scratch_size = "Scratch size", "Bytes of private memory for each subgroup";
    subgroups_per_simd = "Subgroups per SIMD", "The most subgroups that can share one SIMD, counting one of 64 lanes as two";
    instructions = "Instructions", "Machine instructions";
    copies = "Copies", "Moves that register allocation left or added";
    branches = "Branches", "Branch instructions";
    vmem_clauses = "VMEM Clause", "Runs of vector memory instructions, including runs of one";
    smem_clauses = "SMEM Clause", "Runs of scalar memory instructions, including runs of one";
    unscheduled_sgprs = "Pre-Sched SGPRs", "Scalar registers needed before scheduling";
    unscheduled_vgprs = "Pre-Sched VGPRs", "Vector registers needed before scheduling";
    valu = "VALU", "Vector arithmetic instructions";
    salu = "SALU", "Scalar arithmetic instructions";
    vmem = "VMEM", "Vector memory instructions";
    smem = "SMEM", "Scalar memory instructions";
    vopd = "VOPD", "Dual-issue instructions";
}

impl std::fmt::Display for Statistics {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.iter().try_for_each(|statistic| writeln!(f, "{}: {}", statistic.name, statistic.value))
    }
}
