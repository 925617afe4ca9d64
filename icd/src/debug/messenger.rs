//! Messengers. They carry the application's own messages; the driver's go to the standard error stream, because they
//! can arise on threads from which Vulkan lets no callback be called.

use std::ffi::c_void;
use std::sync::{Arc, Weak};

use ash::vk::{
    self, DebugUtilsMessageSeverityFlagsEXT as Severities, DebugUtilsMessageTypeFlagsEXT as Types,
    DebugUtilsMessengerCallbackDataEXT as Message,
};
use parking_lot::Mutex;

use crate::Result;
use crate::boundary::In;
use crate::instance::Instance;

pub type Messenger = Arc<Listener>;

pub struct Listener {
    severities: Severities,
    types: Types,
    callback: vk::PFN_vkDebugUtilsMessengerCallbackEXT,
    /// The application's pointer.
    data: usize,
}

#[derive(Default)]
pub struct Messengers(Mutex<Vec<Weak<Listener>>>);

/// `vkCreateDebugUtilsMessengerEXT`
pub fn create(instance: &Instance, info: In<vk::DebugUtilsMessengerCreateInfoEXT>) -> Result<Messenger> {
    let messenger = Arc::new(Listener {
        severities: info.message_severity,
        types: info.message_type,
        callback: info.pfn_user_callback,
        data: info.p_user_data as usize,
    });
    let mut all = instance.messengers.0.lock();
    all.retain(|other| other.strong_count() > 0);
    all.push(Arc::downgrade(&messenger));
    Ok(messenger)
}

/// `vkSubmitDebugUtilsMessageEXT`
pub fn submit(instance: &Instance, severity: Severities, types: Types, message: In<Message>) {
    for listener in instance.messengers.0.lock().iter().filter_map(Weak::upgrade) {
        let is_wanted = listener.severities.intersects(severity) && listener.types.intersects(types);
        if let Some(callback) = listener.callback.filter(|_| is_wanted) {
            // SAFETY: a valid messenger has a valid callback, which may not call Vulkan.
            unsafe { callback(severity, types, message.get(), listener.data as *mut c_void) };
        }
    }
}
