//! The files and calls by which libdrm finds a device. Linking the simulator replaces libc's functions as preloading does.

use std::ffi::{CStr, CString};
use std::os::fd::AsRawFd;

use ochre_hw::amdgpu::{GemCreate, GemMmap, Ioctl};

fn ioctl<T: Ioctl>(fd: i32, mut argument: T) -> std::io::Result<T> {
    // SAFETY: the argument is of the request's type, and holds no pointers.
    let failed = unsafe { libc::ioctl(fd, T::REQUEST, &raw mut argument) } != 0;
    if failed { Err(std::io::Error::last_os_error()) } else { Ok(argument) }
}

fn first_line(path: &str) -> String {
    let (path, mut line) = (CString::new(path).unwrap(), [0; 64]);
    // SAFETY: the strings end in a nul, and the stream is checked before it is used.
    unsafe {
        let stream = libc::fopen(path.as_ptr(), c"r".as_ptr());
        assert!(!stream.is_null() && !libc::fgets(line.as_mut_ptr(), 64, stream).is_null(), "{path:?}");
        libc::fclose(stream);
        CStr::from_ptr(line.as_ptr()).to_string_lossy().into_owned()
    }
}

#[test]
fn the_node_is_found_identified_and_used_through_libc() {
    let nodes: Vec<_> = std::fs::read_dir("/dev/dri").unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(nodes, [std::path::Path::new("/dev/dri/renderD191")]);
    // Only a duplicate stays open, as in libdrm.
    let node = std::fs::File::open(&nodes[0]).unwrap().try_clone().unwrap();
    let fd = node.as_raw_fd();

    // SAFETY: all zeros is a `stat`, and the pointer is valid.
    let device = unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        assert_eq!(libc::fstat(fd, &mut status), 0);
        status.st_rdev
    };
    let sysfs = format!("/sys/dev/char/{}:{}/device", libc::major(device), libc::minor(device));
    assert!(std::fs::read_link(format!("{sysfs}/subsystem")).unwrap().ends_with("pci"));
    assert_eq!(first_line(&format!("{sysfs}/vendor")), "0x1002\n");

    assert_eq!(ioctl(fd, GemCreate::default()).unwrap_err().raw_os_error(), Some(libc::EINVAL));
    let handle = ioctl(fd, GemCreate { size: 4096, ..Default::default() }).unwrap().handle();
    let offset = ioctl(fd, GemMmap { handle_or_offset: handle.into() }).unwrap().handle_or_offset as i64;
    // SAFETY: both mappings are of the buffer's one page, and are checked before they are used.
    unsafe {
        let map =
            || libc::mmap(std::ptr::null_mut(), 4096, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, fd, offset);
        let [first, second] = [map(), map()];
        assert!(first != libc::MAP_FAILED && second != libc::MAP_FAILED);
        first.cast::<u32>().write_volatile(7);
        assert_eq!(second.cast::<u32>().read_volatile(), 7);
    }
}
