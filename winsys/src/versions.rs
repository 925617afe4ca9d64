//! The versions of what lies below the driver, for reports of faults.

use std::fmt;

use ochre_hw::amdgpu::{FirmwareInfo, firmware, query};

use crate::kernel::Kernel;

/// The command processor's three engines.
const ENGINES: [(&str, u32); 3] = [("ME", firmware::ME), ("PFP", firmware::PFP), ("MEC", firmware::MEC)];

#[derive(Clone, Copy, Debug)]
pub struct Versions {
    interface: (i32, i32),
    /// For each of [`ENGINES`]. Zero if the kernel does not tell.
    firmware: [u32; ENGINES.len()],
}

impl Versions {
    pub(crate) fn query(kernel: &(dyn Kernel + 'static), interface: (i32, i32)) -> Self {
        let ask = |engine| kernel.query::<FirmwareInfo>(query::FW_VERSION, [engine, 0, 0, 0]);
        Self { interface, firmware: ENGINES.map(|(_, engine)| ask(engine).map_or(0, |info| info.version)) }
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "amdgpu {}.{}, firmware", self.interface.0, self.interface.1)?;
        ENGINES.iter().zip(self.firmware).try_for_each(|((name, _), version)| write!(f, " {name} {version}"))
    }
}
