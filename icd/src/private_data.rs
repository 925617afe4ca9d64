//! Values that the application attaches to objects. They live in the object's header, and so die with it.

use std::sync::atomic::{AtomicU64, Ordering};

use ash::vk;

use crate::boundary::In;
use crate::device::Device;
use crate::object::Header;
use crate::{Result, fallible};

pub struct PrivateDataSlot {
    /// Never reused, so a new slot cannot see the values of a destroyed one.
    serial: u64,
}

/// `vkCreatePrivateDataSlot`
pub fn create_slot(_: &Device, _: In<vk::PrivateDataSlotCreateInfo>) -> Result<PrivateDataSlot> {
    static SERIALS: AtomicU64 = AtomicU64::new(0);
    Ok(PrivateDataSlot { serial: SERIALS.fetch_add(1, Ordering::Relaxed) })
}

/// `vkSetPrivateData`
///
/// # Safety
/// `object` must be a live handle.
pub unsafe fn set(_: &Device, _: vk::ObjectType, object: u64, slot: &PrivateDataSlot, value: u64) -> Result {
    // SAFETY: the caller's promise.
    let mut values = unsafe { Header::of(object) }.private_data.lock();
    values.retain(|&(serial, _)| serial != slot.serial);
    fallible::push(&mut values, (slot.serial, value))
}

/// `vkGetPrivateData`
///
/// # Safety
/// `object` must be a live handle.
pub unsafe fn get(_: &Device, _: vk::ObjectType, object: u64, slot: &PrivateDataSlot, value: &mut u64) {
    // SAFETY: the caller's promise.
    let values = unsafe { Header::of(object) }.private_data.lock();
    *value = values.iter().find(|&&(serial, _)| serial == slot.serial).map_or(0, |&(_, value)| value);
}
