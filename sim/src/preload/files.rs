//! The files by which libdrm discovers and identifies a PCI render node.
//!
//! The node takes the last minor number, so that it shadows no real device's sysfs entries. It is alone in `/dev/dri`,
//! so that a driver cannot pick a real GPU by accident.

use ochre_hw::Chip;

const MAJOR: u32 = 226;
const MINOR: u32 = 191;
const NAME: &str = "renderD191";
const SYSFS: &str = "/sys/dev/char/226:191/device";

pub enum Entry {
    Node,
    /// One that holds only the node.
    Directory,
    Link(&'static str),
    Text(String),
}

/// The model named by `OCHRE_SIM_GPU`.
pub fn model() -> String {
    let name =
        ochre_hw::environment::variable("OCHRE_SIM_GPU").into_string().ok().filter(|name| !name.trim().is_empty());
    name.unwrap_or_else(|| Chip::NAVI31.name().to_owned())
}

pub fn lookup(path: &str) -> Option<Entry> {
    if let Some(rest) = path.strip_prefix("/dev/dri") {
        return match rest.trim_start_matches('/') {
            "" => Some(Entry::Directory),
            NAME if rest.starts_with('/') => Some(Entry::Node),
            _ => None,
        };
    }
    // A wrong model is reported when the node is opened.
    let device_id = || Chip::from_name(&model()).unwrap_or(Chip::NAVI31).pci_device_id;
    let number = |value: u32| Entry::Text(format!("{value:#06x}\n"));
    Some(match path.strip_prefix(SYSFS)? {
        "/drm" => Entry::Directory,
        "/subsystem" => Entry::Link("../../../bus/pci"),
        "/uevent" => Entry::Text("DRIVER=amdgpu\nPCI_SLOT_NAME=0000:ff:00.0\n".to_owned()),
        "/vendor" | "/subsystem_vendor" => number(Chip::PCI_VENDOR_ID),
        "/device" | "/subsystem_device" => number(device_id()),
        "/revision" => number(0),
        _ => return None,
    })
}

impl Entry {
    pub fn status(&self) -> libc::stat {
        // SAFETY: all zeros is a `stat`.
        let mut status: libc::stat = unsafe { std::mem::zeroed() };
        (status.st_mode, status.st_rdev) = match self {
            Self::Node => (libc::S_IFCHR | 0o666, libc::makedev(MAJOR, MINOR)),
            Self::Directory | Self::Link(_) => (libc::S_IFDIR | 0o555, 0),
            Self::Text(_) => (libc::S_IFREG | 0o444, 0),
        };
        status
    }
}

pub fn node_listing() -> libc::dirent64 {
    let d_name = std::array::from_fn(|i| *NAME.as_bytes().get(i).unwrap_or(&0) as libc::c_char);
    libc::dirent64 { d_ino: 1, d_off: 0, d_reclen: size_of::<libc::dirent64>() as u16, d_type: libc::DT_CHR, d_name }
}
