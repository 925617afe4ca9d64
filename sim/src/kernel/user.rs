//! Copies to and from the caller's memory: the only place where ioctl pointers are followed.

use bytemuck::Pod;

use super::{Errno, Result};

/// Proof that the pointers in the current ioctl are valid or null.
#[derive(Clone, Copy)]
pub struct User(());

impl User {
    /// # Safety
    /// Every address given to the methods must be null or valid for the length given.
    pub unsafe fn new() -> Self {
        Self(())
    }

    pub fn read<T: Pod>(self, address: u64) -> Result<T> {
        let mut value = T::zeroed();
        self.read_bytes(address, bytemuck::bytes_of_mut(&mut value)).map(|()| value)
    }

    pub fn read_array<T: Pod>(self, address: u64, count: u32) -> Result<Vec<T>> {
        let mut values = bytemuck::try_zeroed_vec(count as usize).map_err(|()| Errno(libc::ENOMEM))?;
        self.read_bytes(address, bytemuck::cast_slice_mut(&mut values)).map(|()| values)
    }

    fn read_bytes(self, address: u64, bytes: &mut [u8]) -> Result<()> {
        copy(address as *const u8, bytes.as_mut_ptr(), bytes.len())
    }

    /// Writes as much of `bytes` as the caller has room for.
    pub fn write(self, address: u64, capacity: usize, bytes: &[u8]) -> Result<()> {
        copy(bytes.as_ptr(), address as *mut u8, bytes.len().min(capacity))
    }

    /// Runs `handler` on a copy of the argument. As in the kernel, the caller's struct may be shorter or longer than
    /// ours, and is written back only if the request says so.
    pub fn with_argument<T: Pod>(
        self,
        request: u32,
        address: u64,
        handler: impl FnOnce(&mut T) -> Result<()>,
    ) -> Result<()> {
        let size = size_of::<T>().min((request >> 16 & 0x3fff) as usize);
        let mut argument = T::zeroed();
        self.read_bytes(address, &mut bytemuck::bytes_of_mut(&mut argument)[..size])?;
        handler(&mut argument)?;
        if request >> 31 != 0 { self.write(address, size, bytemuck::bytes_of(&argument)) } else { Ok(()) }
    }
}

fn copy(from: *const u8, to: *mut u8, length: usize) -> Result<()> {
    if length > 0 {
        if from.is_null() || to.is_null() {
            return Err(Errno(libc::EFAULT).because("an ioctl was given a null pointer"));
        }
        // SAFETY: one side is our own slice, and a `User` vouches for the other.
        unsafe { std::ptr::copy_nonoverlapping(from, to, length) };
    }
    Ok(())
}
