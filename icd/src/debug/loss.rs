//! The account of a lost device: printed when the loss is first seen, and kept for `VK_EXT_device_fault`.

use std::ffi::c_char;
use std::fmt::Write;
use std::sync::{Arc, OnceLock, Weak};

use ash::vk::{self, DeviceFaultAddressTypeEXT as Access};
use ochre_compiler::settings;
use ochre_winsys::{Gpu, PAGE_BYTES, PageFault};
use parking_lot::Mutex;

use super::names::Places;
use super::trail::{Step, Steps};
use crate::Result;
use crate::boundary::{Enumeration, Out, fixed_string};
use crate::device::Device;
use crate::error::report;

/// What a device keeps in case it is lost.
#[derive(Default)]
pub struct Evidence {
    pub(super) places: Mutex<Places>,
    pub(super) trails: Mutex<Vec<Weak<Steps>>>,
    account: OnceLock<Account>,
}

#[derive(Default)]
struct Account {
    cause: String,
    fault: Option<PageFault>,
    /// The numbers and descriptions of the commands that were running.
    unfinished: Vec<(u32, String)>,
}

impl Evidence {
    pub fn watching(gpu: &Gpu) -> Arc<Self> {
        let evidence = Arc::<Self>::default();
        let own = evidence.clone();
        gpu.on_loss(move |fault| _ = own.account.get_or_init(|| own.explain(fault)));
        evidence
    }

    fn explain(&self, fault: Option<PageFault>) -> Account {
        let cause = fault.map_or("the kernel reports no page fault".to_owned(), |PageFault { page, is_write }| {
            let place = self.places.lock().locate(page).map(|place| format!(", {place}")).unwrap_or_default();
            format!("{} the page at {page:#x}{place}", if is_write { "write to" } else { "read of" })
        });
        let (mut text, mut unfinished) = (format!("device lost: {cause}"), Vec::new());
        for (step, previous) in self.trails.lock().iter().filter_map(|steps| steps.upgrade()?.unfinished()) {
            let _ = write!(text, "\n  running: {}", step.description);
            if let Some(previous) = previous {
                let _ = write!(text, "\n  finished: {}", previous.description);
            }
            dump_code(&step, unfinished.len());
            unfinished.push((step.number, step.description));
        }
        if !settings().hang {
            text += "\n  OCHRE_DEBUG=hang names the command that was running";
        }
        report(text);
        Account { cause, fault, unfinished }
    }
}

fn dump_code(step: &Step, suspect: usize) {
    for (index, executable) in step.pipeline.iter().flat_map(|pipeline| pipeline.executables()).enumerate() {
        if let Some(binary) = &executable.captured {
            let code = format!("; {:?} shader of {}\n{}", executable.stage, step.description, binary.disassemble());
            ochre_compiler::dump(&format!("hang-{suspect}-shader-{index}.s"), &code);
        }
    }
}

fn description(text: &str) -> [c_char; vk::MAX_DESCRIPTION_SIZE] {
    fixed_string(&text[..text.floor_char_boundary(vk::MAX_DESCRIPTION_SIZE - 1)])
}

/// `vkGetDeviceFaultInfoEXT`
pub fn fault_info(
    device: &Device,
    mut counts: Out<vk::DeviceFaultCountsEXT>,
    info: Option<Out<vk::DeviceFaultInfoEXT>>,
) -> Result {
    let none = Account::default();
    let Account { cause, fault, unfinished } = device.evidence.account.get().unwrap_or(&none);
    let (addresses, commands) = info.map_or(Default::default(), |mut info| {
        info.description = description(cause);
        (info.p_address_infos, info.p_vendor_infos)
    });
    let address = |fault: &PageFault| vk::DeviceFaultAddressInfoEXT {
        address_type: if fault.is_write { Access::WRITE_INVALID } else { Access::READ_INVALID },
        reported_address: fault.page,
        address_precision: PAGE_BYTES,
    };
    let command = |(number, text): &(u32, String)| vk::DeviceFaultVendorInfoEXT {
        description: description(text),
        vendor_fault_code: 0,
        vendor_fault_data: (*number).into(),
    };
    counts.vendor_binary_size = 0;
    // SAFETY: in a valid output, each array is null or has room for its count.
    unsafe {
        let addresses = Enumeration::new(&mut counts.address_info_count, addresses).write(fault.iter().map(address));
        Enumeration::new(&mut counts.vendor_info_count, commands).write(unfinished.iter().map(command)).and(addresses)
    }
}
