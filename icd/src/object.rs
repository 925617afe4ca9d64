//! Handles, and the memory behind them.
//!
//! Every handle is the address of an [`Object`]: a header that is the same for all types, then the driver's value.
//! Vulkan makes the application destroy children before their parent, so a child may keep its device as `&'static`.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use parking_lot::Mutex;

use crate::boundary::In;
use crate::debug::names::{Name, Naming};
use crate::generated::vk;
use crate::{Error, Result};

/// A handle type for which the driver has an object type.
pub trait Handle: vk::Handle + Copy {
    type Object: 'static;
}

pub type Target<H> = <H as Handle>::Object;

/// A form in which a function can ask for a handle parameter.
pub trait FromHandle<H> {
    /// # Safety
    /// The handle must be live, or null if `Self` is an `Option`. For `&mut`, it must be this thread's to use.
    unsafe fn from_handle(handle: H) -> Self;
}

impl<H: vk::Handle> FromHandle<H> for H {
    unsafe fn from_handle(handle: H) -> H {
        handle
    }
}

macro_rules! objects {
    ($($handle:ty => $object:ty,)*) => {$(
        impl Handle for $handle {
            type Object = $object;
        }

        impl FromHandle<$handle> for &$object {
            unsafe fn from_handle(handle: $handle) -> Self {
                // SAFETY: the caller's promise.
                unsafe { &(*address(handle)).value }
            }
        }

        impl FromHandle<$handle> for &mut $object {
            unsafe fn from_handle(handle: $handle) -> Self {
                // SAFETY: the caller's promise.
                unsafe { &mut (*address(handle)).value }
            }
        }

        impl FromHandle<$handle> for Option<&$object> {
            unsafe fn from_handle(handle: $handle) -> Self {
                // SAFETY: the caller's promise.
                (!address(handle).is_null()).then(|| unsafe { from_handle(handle) })
            }
        }
    )*};
}

objects! {
    vk::AccelerationStructureKHR => crate::rays::structure::Structure,
    vk::Buffer => crate::buffer::Buffer,
    vk::BufferView => crate::image::view::BufferView,
    vk::CommandBuffer => crate::command::CommandBuffer,
    vk::CommandPool => crate::command::pool::CommandPool,
    vk::DebugUtilsMessengerEXT => crate::debug::messenger::Messenger,
    vk::DeferredOperationKHR => crate::rays::deferred::DeferredOperation,
    vk::DescriptorPool => crate::descriptor::pool::DescriptorPool,
    vk::DescriptorSet => crate::descriptor::pool::DescriptorSet,
    vk::DescriptorSetLayout => crate::descriptor::layout::DescriptorSetLayout,
    vk::DescriptorUpdateTemplate => crate::descriptor::template::UpdateTemplate,
    vk::Device => crate::device::Device,
    vk::DeviceMemory => crate::memory::DeviceMemory,
    vk::Event => crate::event::Event,
    vk::Fence => crate::sync::Fence,
    vk::Framebuffer => crate::graphics::pass::Framebuffer,
    vk::Image => crate::image::Image,
    vk::ImageView => crate::image::view::ImageView,
    vk::Instance => crate::instance::Instance,
    vk::PhysicalDevice => crate::physical::PhysicalDevice,
    vk::Pipeline => crate::pipeline::Pipeline,
    vk::PipelineBinaryKHR => crate::pipeline::binary::PipelineBinary,
    vk::PipelineCache => crate::pipeline::cache::PipelineCache,
    vk::PipelineLayout => crate::descriptor::layout::PipelineLayout,
    vk::PrivateDataSlot => crate::private_data::PrivateDataSlot,
    vk::QueryPool => crate::query::QueryPool,
    vk::Queue => crate::queue::Queue,
    vk::RenderPass => crate::graphics::pass::RenderPass,
    vk::Sampler => crate::image::sampler::Sampler,
    vk::SamplerYcbcrConversion => crate::image::conversion::Conversion,
    vk::Semaphore => crate::sync::Semaphore,
    vk::ShaderModule => crate::pipeline::stage::ShaderModule,
    vk::SurfaceKHR => crate::present::surface::Surface,
    vk::SwapchainKHR => crate::present::swapchain::Swapchain,
}

/// # Safety
/// As for [`FromHandle::from_handle`].
pub unsafe fn from_handle<H, T: FromHandle<H>>(handle: H) -> T {
    // SAFETY: the caller's promise.
    unsafe { T::from_handle(handle) }
}

fn address<H: Handle>(handle: H) -> *mut Object<H::Object> {
    handle.as_raw() as _
}

#[repr(C)]
struct Object<T> {
    header: Header,
    value: T,
}

#[repr(C)]
pub struct Header {
    /// The loader checks this word of a dispatchable object, then overwrites it with its dispatch table.
    loader: usize,
    /// The object's place in the [`Pooled`] that owns it, if one does.
    index: usize,
    /// Values by the serial number of their private data slot.
    pub private_data: Mutex<Vec<(u64, u64)>>,
    pub naming: Mutex<Option<Box<Naming>>>,
}

const LOADER_MAGIC: usize = 0x01cd_c0de;

impl Header {
    /// # Safety
    /// `handle` must be a live handle of any type.
    pub unsafe fn of<'a>(handle: u64) -> &'a Self {
        // SAFETY: every object starts with a header.
        unsafe { &*(handle as *const Self) }
    }

    /// # Safety
    /// `value` must be the object that a live handle names.
    pub unsafe fn before<T>(value: &T) -> &Self {
        // SAFETY: the caller's promise.
        unsafe { Self::of((std::ptr::from_ref(value).addr() - std::mem::offset_of!(Object<T>, value)) as u64) }
    }

    /// The handle of the object that this starts, which must be of that type.
    pub fn handle<H: vk::Handle>(&self) -> H {
        H::from_raw(std::ptr::from_ref(self).addr() as u64)
    }

    pub fn name(&self) -> Option<Name> {
        self.naming.lock().as_ref().map(|naming| naming.name.clone())
    }
}

/// The application's allocation callbacks, or else the system's allocator.
#[derive(Clone, Copy, Default)]
pub struct Allocator(Option<Callbacks>);

/// The two that the driver calls. Every creation copies them, so the others are left behind.
#[derive(Clone, Copy)]
struct Callbacks {
    /// The application's pointer, which the driver never follows.
    data: usize,
    allocate: unsafe extern "system" fn(*mut c_void, usize, usize, vk::SystemAllocationScope) -> *mut c_void,
    free: unsafe extern "system" fn(*mut c_void, *mut c_void),
}

/// An object whose callbacks serve its children, unless they are given their own.
pub trait Parent {
    fn allocator(&self) -> Allocator;
}

impl Allocator {
    /// # Safety
    /// `callbacks` must be null or valid.
    #[inline]
    pub unsafe fn new(callbacks: *const vk::AllocationCallbacks) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { callbacks.as_ref() }.and_then(|given| {
            Some(Callbacks { data: given.p_user_data as usize, allocate: given.pfn_allocation?, free: given.pfn_free? })
        }))
    }

    /// # Safety
    /// `parent` must be null or live.
    pub unsafe fn or_inherited<H: Handle<Object: Parent>>(self, parent: H) -> Self {
        // SAFETY: the caller's promise.
        Self(self.0.or_else(|| unsafe { address(parent).as_ref() }?.value.allocator().0))
    }

    fn allocate<T>(self, kind: vk::ObjectType) -> Result<NonNull<Object<T>>> {
        let scope = match kind {
            vk::ObjectType::INSTANCE | vk::ObjectType::PHYSICAL_DEVICE => vk::SystemAllocationScope::INSTANCE,
            vk::ObjectType::DEVICE | vk::ObjectType::QUEUE => vk::SystemAllocationScope::DEVICE,
            _ => vk::SystemAllocationScope::OBJECT,
        };
        let layout = Layout::new::<Object<T>>();
        // SAFETY: the callbacks are valid, and an object is never empty.
        NonNull::new(unsafe {
            match self.0 {
                Some(Callbacks { allocate, data, .. }) => {
                    allocate(data as _, layout.size(), layout.align(), scope).cast()
                }
                None => alloc::alloc(layout).cast(),
            }
        })
        .ok_or(Error::OUT_OF_HOST_MEMORY)
    }

    /// Frees `object`, which must have come from a compatible allocator.
    unsafe fn free<T>(self, object: *mut Object<T>) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.0 {
                Some(Callbacks { free, data, .. }) => free(data as _, object.cast()),
                None => alloc::dealloc(object.cast(), Layout::new::<Object<T>>()),
            }
        }
    }
}

/// Gives a new object its handle, which is null on failure.
pub fn create<H: Handle>(value: Result<H::Object>, allocator: Allocator, handle: &mut H) -> Result {
    *handle = H::from_raw(0);
    value.and_then(|value| create_with(|| Ok(value), allocator, handle))
}

/// Like [`create`]. The memory comes first, so that nothing `make` does, such as closing a descriptor that it has
/// imported, would need undoing.
#[inline]
pub fn create_with<H: Handle>(
    make: impl FnOnce() -> Result<H::Object>,
    allocator: Allocator,
    handle: &mut H,
) -> Result {
    *handle = H::from_raw(0);
    let object = allocator.allocate(H::TYPE)?;
    // SAFETY: the memory is new, and holds no object yet.
    *handle = unsafe { install(object, make().inspect_err(|_| allocator.free(object.as_ptr()))?) };
    Ok(())
}

/// Moves a value into memory that [`Allocator::allocate`] has just returned.
unsafe fn install<H: Handle>(object: NonNull<Object<H::Object>>, value: H::Object) -> H {
    let header = Header { loader: LOADER_MAGIC, index: 0, private_data: Mutex::default(), naming: Mutex::default() };
    // SAFETY: the caller's promise.
    unsafe { object.write(Object { header, value }) };
    H::from_raw(object.as_ptr() as u64)
}

/// # Safety
/// `handle` must be null, or live, unused and created with a compatible allocator.
#[inline]
pub unsafe fn destroy<H: Handle>(handle: H, allocator: Allocator) {
    let object = address(handle);
    if !object.is_null() {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(naming) = (*object).header.naming.get_mut().take() {
                naming.retire(handle.as_raw());
            }
            object.drop_in_place();
            allocator.free(object);
        }
    }
}

/// An object that has a handle but belongs to another object, as a queue does to its device.
pub struct Owned<H: Handle>(H, Allocator);

impl<H: Handle> Owned<H> {
    /// For an object that may be made or dropped where the application's callbacks must not be called.
    pub fn new(value: H::Object) -> Result<Self> {
        Self::new_in(value, Allocator::default())
    }

    pub fn new_in(value: H::Object, allocator: Allocator) -> Result<Self> {
        let mut handle = H::from_raw(0);
        create(Ok(value), allocator, &mut handle)?;
        Ok(Self(handle, allocator))
    }

    pub fn handle(&self) -> H {
        self.0
    }
}

impl<H: Handle> Deref for Owned<H> {
    type Target = H::Object;

    fn deref(&self) -> &H::Object {
        // SAFETY: the object lives as long as `self`.
        unsafe { &(*address(self.0)).value }
    }
}

impl<H: Handle> DerefMut for Owned<H> {
    fn deref_mut(&mut self) -> &mut H::Object {
        // SAFETY: whoever may change the owner may change its children: Vulkan synchronises them together.
        unsafe { &mut (*address(self.0)).value }
    }
}

impl<H: Handle> Drop for Owned<H> {
    fn drop(&mut self) {
        // SAFETY: it was created with this allocator, and its handle dies with its owner.
        unsafe { destroy(self.0, self.1) }
    }
}

/// The objects allocated from a pool, which can be freed one at a time or all together.
pub struct Pooled<H: Handle> {
    handles: Vec<H>,
    allocator: Allocator,
}

impl<H: Handle> Pooled<H> {
    pub fn new(allocator: Allocator) -> Self {
        Self { handles: Vec::new(), allocator }
    }

    pub fn len(&self) -> usize {
        self.handles.len()
    }

    /// Fills `handles` with new objects, or else with nulls, after `undo` has seen those that were already made.
    pub fn insert_all<S>(
        &mut self,
        state: &mut S,
        handles: &mut [H],
        mut make: impl FnMut(&mut S, usize) -> Result<H::Object>,
        mut undo: impl FnMut(&mut S, &H::Object),
    ) -> Result {
        handles.fill(H::from_raw(0));
        self.handles.try_reserve(handles.len())?;
        let outcome = handles.iter_mut().enumerate().try_for_each(|(index, handle)| {
            create_with(|| make(state, index), self.allocator, handle)?;
            // SAFETY: it was just made.
            unsafe { (*address(*handle)).header.index = self.handles.len() };
            self.handles.push(*handle);
            Ok(())
        });
        if outcome.is_err() {
            for handle in handles {
                // SAFETY: it is null or was just made.
                unsafe { self.remove(std::mem::replace(handle, H::from_raw(0)), |object| undo(state, object)) };
            }
        }
        outcome
    }

    /// Frees this pool's objects, after `last_look` has seen each.
    pub fn remove_all(&mut self, handles: In<[H]>, mut last_look: impl FnMut(&H::Object)) {
        // SAFETY: in a valid call to free objects, each handle is null, or this pool's and unused.
        handles.get().iter().for_each(|&handle| unsafe { self.remove(handle, &mut last_look) });
    }

    /// Frees one object, whose handle must be null, or this pool's and unused.
    unsafe fn remove(&mut self, handle: H, last_look: impl FnOnce(&H::Object)) {
        // SAFETY: the caller's promise, and the other handles in the list are live.
        unsafe {
            let Some(object) = address(handle).as_ref() else { return };
            let index = object.header.index;
            last_look(&object.value);
            self.handles.swap_remove(index);
            if let Some(&moved) = self.handles.get(index) {
                (*address(moved)).header.index = index;
            }
            destroy(handle, self.allocator);
        }
    }

    pub fn for_each(&mut self, mut visit: impl FnMut(&mut H::Object)) {
        self.handles.iter().for_each(|&handle| visit(&mut ManuallyDrop::new(Owned(handle, self.allocator))));
    }

    pub fn clear(&mut self) {
        // SAFETY: the handles are live, and die with a reset of their pool.
        self.handles.drain(..).for_each(|handle| unsafe { destroy(handle, self.allocator) });
    }
}

impl<H: Handle> Drop for Pooled<H> {
    fn drop(&mut self) {
        self.clear();
    }
}
