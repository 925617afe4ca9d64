//! The account of a lost device: printed when the loss is first seen, and kept for `VK_EXT_device_fault`.
//!
//! A real kernel tells at most which page has faulted. The simulator leaves a [`Record`], with exact addresses.

use std::ffi::c_char;
use std::fmt::Write;
use std::sync::{Arc, OnceLock};

use ash::vk::{self, DeviceFaultAddressTypeEXT as AddressType};
use ochre_compiler::settings;
use ochre_hw::crash::{Record, Role};
use ochre_winsys::{Gpu, PAGE_BYTES, PageFault};
use parking_lot::Mutex;

use super::names::Names;
use super::registry::Registry;
use super::source::Listing;
use super::trail::{Action, Recording};
use crate::Result;
use crate::boundary::{Enumeration, Out, fixed_string};
use crate::device::Device;
use crate::error::report;
use crate::object::from_handle;
use crate::pipeline::Pipeline;

/// The compiler's only trap is that of its `guard` pass.
const TRAP_CAUSE: &str = "a descriptor's index differs between invocations, but is not decorated NonUniform";

/// What a device keeps in case it is lost.
#[derive(Default)]
pub struct Evidence {
    pub(super) names: Mutex<Names>,
    pub(super) recordings: Registry<Recording>,
    pub(super) listings: Registry<Listing>,
    account: OnceLock<Account>,
}

#[derive(Default)]
struct Account {
    cause: String,
    addresses: Vec<vk::DeviceFaultAddressInfoEXT>,
    /// The lines after the cause, each with its action's number or else zero.
    details: Vec<(String, u32)>,
}

impl Account {
    fn add_address(&mut self, address_type: AddressType, reported_address: u64, address_precision: u64) {
        self.addresses.push(vk::DeviceFaultAddressInfoEXT { address_type, reported_address, address_precision });
    }

    /// `precision` is a power of two, and `address` a multiple of it.
    fn blame_access(&mut self, is_write: bool, address: u64, precision: u64, names: &Names) {
        let (verb, kind) =
            if is_write { ("write to", AddressType::WRITE_INVALID) } else { ("read of", AddressType::READ_INVALID) };
        self.add_address(kind, address, precision);
        self.cause = format!("{verb} {}{address:#x}", if precision > 1 { "the page at " } else { "" });
        if let Some(place) = names.locate(address..address.saturating_add(precision)) {
            let _ = write!(self.cause, ", {place}");
        }
    }

    fn add_action(&mut self, title: &str, action: Option<&Action>) {
        self.details.extend(action.map(|action| (format!("{title}: {}", action.description), action.number)));
    }

    fn add_text(&mut self, title: &str, text: Option<String>) {
        self.details.extend(text.map(|text| (format!("{title}: {text}"), 0)));
    }
}

impl Evidence {
    pub fn watching(gpu: &Gpu) -> Arc<Self> {
        let evidence = Arc::<Self>::default();
        let own = evidence.clone();
        gpu.on_loss(move |fault, record| _ = own.account.get_or_init(|| own.explain(fault, record)));
        evidence
    }

    fn explain(&self, fault: Option<PageFault>, record: Option<Record>) -> Account {
        let names = &self.names.lock();
        let mut account = Account { cause: "the kernel reports no page fault".into(), ..Account::default() };
        match (&record, fault) {
            (Some(record), _) => self.read_record(record, names, &mut account),
            (None, Some(PageFault { page, is_write })) => account.blame_access(is_write, page, PAGE_BYTES, names),
            (None, None) => {}
        }
        let unfinished = self.recordings.all().into_iter().filter_map(|recording| recording.unfinished(names));
        for (suspect, (running, finished)) in unfinished.enumerate() {
            account.add_action("running", Some(&running));
            account.add_action("finished", finished.as_ref());
            dump_code(&running, suspect);
        }

        let mut text = format!("device lost: {}", account.cause);
        account.details.iter().for_each(|(line, _)| _ = write!(text, "\n  {line}"));
        if record.is_none() && !settings().hang {
            text += "\n  OCHRE_DEBUG=hang names the command that was running";
        }
        report(text);
        account
    }

    fn read_record(&self, record: &Record, names: &Names, account: &mut Account) {
        match [Role::Read, Role::Write, Role::Trap].map(|role| record.address(role)) {
            [Some(address), ..] => account.blame_access(false, address, 1, names),
            [_, Some(address), _] => account.blame_access(true, address, 1, names),
            [.., Some(_)] => account.cause = TRAP_CAUSE.into(),
            _ => account.cause = record.cause().into(),
        }
        if let Some(address) = record.address(Role::Instruction) {
            account.add_address(AddressType::INSTRUCTION_POINTER_FAULT, address, 1);
        }
        let recordings = self.recordings.all();
        let action = |packet| recordings.iter().find_map(|recording| recording.action_at(packet, names));
        let source = |role| record.address(role).and_then(|instruction| self.source_line(instruction));
        account.add_text("memory", record.address(Role::Data).and_then(|address| names.holder(address)));
        account.add_action("command", record.address(Role::Packet).and_then(action).as_ref());
        account.add_text("source", source(Role::Instruction));
        account.add_action("earlier command", record.address(Role::EarlierPacket).and_then(action).as_ref());
        account.add_text("earlier source", source(Role::EarlierInstruction));
    }
}

fn dump_code(running: &Action, suspect: usize) {
    // SAFETY: a pipeline must outlive the commands that use it, and this one has not finished.
    let pipeline = running.pipeline.map(|handle| unsafe { from_handle::<_, &Pipeline>(handle) });
    for (index, executable) in pipeline.iter().flat_map(|pipeline| pipeline.executables()).enumerate() {
        if let Some(binary) = &executable.captured {
            let code = format!("; {:?} shader of {}\n{}", executable.stage, running.description, binary.disassemble());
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
    let Account { cause, addresses, details } = device.evidence.account.get().unwrap_or(&none);
    let (address_infos, vendor_infos) = info.map_or(Default::default(), |mut info| {
        info.description = description(cause);
        (info.p_address_infos, info.p_vendor_infos)
    });
    let detail = |(text, number): &(String, u32)| vk::DeviceFaultVendorInfoEXT {
        description: description(text),
        vendor_fault_code: 0,
        vendor_fault_data: (*number).into(),
    };
    counts.vendor_binary_size = 0;
    // SAFETY: in a valid output, each array is null or has room for its count.
    unsafe {
        let whole = Enumeration::new(&mut counts.address_info_count, address_infos).write(addresses.iter().copied());
        Enumeration::new(&mut counts.vendor_info_count, vendor_infos).write(details.iter().map(detail)).and(whole)
    }
}
