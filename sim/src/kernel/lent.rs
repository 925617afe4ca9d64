//! Host memory that the caller lends to the GPU.
//!
//! Jobs use these pages directly, so a page that lacks a permission must be refused here, or it would end the process.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use ochre_hw::amdgpu::{GemUserptr, PAGE_SIZE, userptr_flag};

use super::errno::{require, require_known_flags};
use super::{Device, Errno, Result, User};
use crate::memory::Buffer;

const MAPS: &str = "/proc/self/maps";

impl Device {
    pub(super) fn gem_userptr(&self, args: &mut GemUserptr, _: User) -> Result<()> {
        let GemUserptr { address, size, flags, .. } = *args;
        require!(
            size > 0 && (address | size).is_multiple_of(PAGE_SIZE),
            "{size} bytes of host memory at {address:#x} are not whole pages"
        );
        let known = userptr_flag::READONLY | userptr_flag::ANONONLY | userptr_flag::VALIDATE | userptr_flag::REGISTER;
        require_known_flags(flags, known, "host memory")?;
        if flags & (userptr_flag::READONLY | userptr_flag::REGISTER) == 0 {
            return Err(Errno(libc::EACCES).because("writable host memory needs the REGISTER flag"));
        }
        let (host, is_written) = (NonNull::new(address as *mut u8), flags & userptr_flag::READONLY == 0);
        let (host, end) = host.zip(address.checked_add(size)).ok_or(Errno(libc::EFAULT))?;
        let regions = readable_regions(address..end)?;
        if flags & userptr_flag::ANONONLY != 0 && regions[0].has_file {
            return Err(Errno(libc::EPERM).because("host memory that maps a file cannot have the ANONONLY flag"));
        }
        if is_written && !regions.iter().all(|region| region.is_writable) {
            return Err(Errno(libc::EPERM).because("host memory that cannot be written needs the READONLY flag"));
        }
        // SAFETY: the pages allow these accesses, and the caller lends them for as long as its jobs use them.
        let buffer = unsafe { Buffer::from_host(host, size, is_written) };
        args.handle = self.buffers.insert(Arc::new(buffer));
        Ok(())
    }
}

/// One of the process's mappings.
struct Region {
    range: Range<u64>,
    is_readable: bool,
    is_writable: bool,
    has_file: bool,
}

impl Region {
    /// A line has a range, permissions, an offset, a device and an inode.
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split(' ');
        let ((start, end), permissions) = (fields.next()?.split_once('-')?, fields.next()?);
        Some(Self {
            range: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
            is_readable: permissions.contains('r'),
            is_writable: permissions.contains('w'),
            has_file: fields.nth(2)? != "0",
        })
    }
}

/// The regions that cover all of `pages`, in order.
fn readable_regions(mut pages: Range<u64>) -> Result<Vec<Region>> {
    let unlisted = |error| Errno(libc::EFAULT).because(format_args!("lending host memory needs {MAPS}: {error}"));
    let (maps, mut regions) = (std::fs::read(MAPS).map_err(unlisted)?, Vec::new());
    for region in String::from_utf8_lossy(&maps).lines().filter_map(Region::parse) {
        if region.is_readable && region.range.contains(&pages.start) {
            pages.start = region.range.end;
            regions.push(region);
            if pages.is_empty() {
                return Ok(regions);
            }
        }
    }
    Err(Errno(libc::EFAULT).because(format_args!("host memory at {:#x} cannot be read", pages.start)))
}
