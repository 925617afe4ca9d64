//! The types that carry the application's pointers into safe code, and the guards that keep panics from getting out.
//!
//! Only the generated entry points make these values. Each stands for the specification's promise that the application
//! passed valid data, which stays unchanged for the length of the call.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};

use ash::vk::{self, TaggedStructure};

use crate::command::CommandBuffer;
use crate::object::{self, FromHandle, Handle};
use crate::{Error, Result};

/// An input whose pointers, handles and chain are all valid.
pub struct In<'a, T: ?Sized>(&'a T);

impl<T: ?Sized> Clone for In<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for In<'_, T> {}

impl<T: ?Sized> Deref for In<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

// SAFETY: nothing writes to an input during the call, and the objects that it names are `Sync`.
unsafe impl<T: ?Sized> Send for In<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized> Sync for In<'_, T> {}

impl<'a, T: ?Sized> In<'a, T> {
    /// # Safety
    /// `value` must follow the specification's valid usage rules.
    pub unsafe fn new(value: &'a T) -> Self {
        Self(value)
    }

    /// # Safety
    /// `pointer` must be null, or point to a value that suits [`In::new`].
    pub unsafe fn optional(pointer: *const T) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { pointer.as_ref() }.map(Self)
    }

    pub fn get(self) -> &'a T {
        self.0
    }
}

impl<'a, T> In<'a, [T]> {
    pub fn iter(self) -> impl ExactSizeIterator<Item = In<'a, T>> + Clone {
        self.0.iter().map(In)
    }
}

impl<'a, H: Handle> In<'a, [H]> {
    /// The objects that the handles name, with `None` for a null handle.
    pub fn objects(self) -> impl ExactSizeIterator<Item = Option<&'a H::Object>> + Clone
    where
        Option<&'a H::Object>: FromHandle<H>,
    {
        // SAFETY: the handles of a valid input are null or live.
        self.0.iter().map(|&handle| unsafe { object::from_handle(handle) })
    }
}

impl<'a, T: TaggedStructure> In<'a, T> {
    /// The structure of type `N` in the chain, if there is one.
    pub fn next<N: TaggedStructure>(self) -> Option<In<'a, N>> {
        // SAFETY: the chain is valid, and a structure's tag gives its type.
        unsafe { find::<T, N>(self.0).map(|found| In(found.as_ref())) }
    }
}

impl<T> In<'_, T> {
    /// # Safety
    /// `T` must be a structure with a chain.
    pub unsafe fn chain(self) -> impl Iterator<Item = Members<'static>> {
        // SAFETY: the caller's promise, and the chain of an input is valid.
        unsafe { links(self.0) }.map(Members::new)
    }
}

/// An output structure with a valid chain of further outputs.
pub struct Out<'a, T>(&'a mut T);

impl<T> Deref for Out<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

impl<T> DerefMut for Out<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0
    }
}

impl<'a, T: TaggedStructure> Out<'a, T> {
    /// # Safety
    /// The chain of `value` must be valid and writable.
    pub unsafe fn new(value: &'a mut T) -> Self {
        Self(value)
    }

    /// The structure of type `N` in the chain, if there is one.
    pub fn next<N: TaggedStructure>(&mut self) -> Option<&mut N> {
        // SAFETY: the chain is valid and writable, and a structure's tag gives its type.
        unsafe { find::<T, N>(self.0).map(|mut found| found.as_mut()) }
    }

    pub fn chain(&mut self) -> impl Iterator<Item = Members<'_>> {
        // SAFETY: the chain is valid.
        unsafe { links(self.0) }.map(Members::new)
    }
}

/// The structures chained after `first`, which must start with `sType` and a valid `pNext`.
unsafe fn links<T>(first: &T) -> impl Iterator<Item = NonNull<vk::BaseOutStructure<'static>>> + use<T> {
    // SAFETY: every link starts with the same two members.
    let after = |link: &NonNull<vk::BaseOutStructure<'static>>| NonNull::new(unsafe { link.as_ref() }.p_next);
    std::iter::successors(after(&NonNull::from(first).cast()), after)
}

/// Searches a chain, which must suit [`links`].
unsafe fn find<T, N: TaggedStructure>(first: &T) -> Option<NonNull<N>> {
    // SAFETY: the caller's promise.
    unsafe { links(first).find(|link| link.as_ref().s_type == N::STRUCTURE_TYPE) }.map(NonNull::cast)
}

/// A cursor over the members of a chained structure, for code that knows them from the structure's tag alone.
pub struct Members<'a> {
    tag: vk::StructureType,
    next: NonNull<u8>,
    chain: PhantomData<&'a mut ()>,
}

impl Members<'_> {
    fn new(link: NonNull<vk::BaseOutStructure>) -> Self {
        // SAFETY: `links` yields only valid structures, whose members follow the header.
        unsafe { Self { tag: link.as_ref().s_type, next: link.add(1).cast(), chain: PhantomData } }
    }

    pub fn tag(&self) -> vk::StructureType {
        self.tag
    }

    /// # Safety
    /// The next member must have type `T`.
    pub unsafe fn take<T>(&mut self) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.advance().read() }
    }

    /// # Safety
    /// The structure must be an output, and its next member must have type `T`.
    pub unsafe fn put<T>(&mut self, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.advance().write(value) }
    }

    /// Fills a count and the application's array, as far as that has room.
    ///
    /// # Safety
    /// The structure must be an output, and its next members must be a count and a pointer to `T`.
    pub unsafe fn put_list<T: Copy>(&mut self, items: &[T]) {
        // SAFETY: the caller's promise. In a valid output the array is null or has room for its count.
        let list: Enumeration<T> = unsafe { Enumeration::new(self.advance().as_mut(), self.take()) };
        // A structure has no way to say that it is incomplete.
        let _ = list.write(items.iter().copied());
    }

    /// Steps over the next member, which must have type `T`.
    unsafe fn advance<T>(&mut self) -> NonNull<T> {
        // SAFETY: C places each member at the next multiple of its alignment.
        unsafe {
            let member = self.next.add(self.next.align_offset(align_of::<T>())).cast::<T>();
            self.next = member.add(1).cast();
            member
        }
    }
}

/// The count and array of a command that is called once to count and again to read.
pub struct Enumeration<'a, T, Count = u32> {
    count: &'a mut Count,
    array: Option<&'a mut [T]>,
}

impl<'a, T, Count: Copy + TryInto<usize> + TryFrom<usize>> Enumeration<'a, T, Count> {
    /// # Safety
    /// `array` must be null or have `count` writable elements, with valid chains if they are structures.
    pub unsafe fn new(count: &'a mut Count, array: *mut T) -> Self {
        // SAFETY: the caller's promise.
        let array = (!array.is_null()).then(|| unsafe { slice_mut(array, (*count).try_into().unwrap_or(0)) });
        Self { count, array }
    }

    /// How many elements there is room for, unless the application only counts.
    pub fn capacity(&self) -> Option<usize> {
        self.array.as_ref().map(|array| array.len())
    }

    pub fn write(self, items: impl IntoIterator<Item = T>) -> Result {
        self.update(items, |slot, item| *slot = item)
    }

    /// Like [`Self::write`], for structures, whose chains must be left in place.
    pub fn fill<I>(self, items: impl IntoIterator<Item = I>, mut fill: impl FnMut(Out<T>, I)) -> Result {
        self.update(items, |slot, item| fill(Out(slot), item))
    }

    /// Calls `update` for each item that there is room for, and for none if the application only counts.
    pub fn update<I>(self, items: impl IntoIterator<Item = I>, mut update: impl FnMut(&mut T, I)) -> Result {
        let mut items = items.into_iter();
        let count = match self.array {
            Some(array) => array.iter_mut().zip(&mut items).map(|(slot, item)| update(slot, item)).count(),
            None => items.by_ref().count(),
        };
        *self.count = count.try_into().map_err(|_| Error::OUT_OF_HOST_MEMORY)?;
        items.next().map_or(Ok(()), |_| Err(Error::INCOMPLETE))
    }
}

impl Enumeration<'_, u8, usize> {
    /// Writes all of the parts, or else nothing but their size.
    pub fn write_parts(self, parts: &[&[u8]]) -> Result {
        *self.count = parts.iter().map(|part| part.len()).sum();
        let Some(array) = self.array else { return Ok(()) };
        let mut room = array.get_mut(..*self.count).ok_or(Error::NOT_ENOUGH_SPACE)?;
        parts.iter().try_for_each(|part| std::io::Write::write_all(&mut room, part)).map_err(|_| Error::UNKNOWN)
    }
}

/// # Safety
/// `pointer` must be null or have `count` readable elements. With no elements it may be anything.
pub unsafe fn slice<'a, T>(pointer: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count == 0 || pointer.is_null() { &[] } else { unsafe { &*ptr::slice_from_raw_parts(pointer, count) } }
}

/// Elements that start `stride` bytes apart.
///
/// # Safety
/// All `count` of them must be readable for as long as the iterator is used.
pub unsafe fn spaced<T: Copy>(first: *const T, count: u32, stride: u32) -> impl Iterator<Item = T> {
    // SAFETY: the caller's promise.
    (0..count as usize).map(move |index| unsafe { first.byte_add(index * stride as usize).read() })
}

/// # Safety
/// As for [`slice`], and the elements must be writable.
pub unsafe fn slice_mut<'a, T>(pointer: *mut T, count: usize) -> &'a mut [T] {
    if count == 0 || pointer.is_null() {
        return &mut [];
    }
    // SAFETY: the caller's promise.
    unsafe { &mut *ptr::slice_from_raw_parts_mut(pointer, count) }
}

/// # Safety
/// `pointer` must be null or a C string.
pub unsafe fn string<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

/// # Safety
/// As for [`slice`], and each element must be a C string.
pub unsafe fn strings<'a>(pointer: *const *const c_char, count: usize) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: the caller's promise.
    unsafe { slice(pointer, count).iter().filter_map(|&name| string(name)) }
}

/// `text` as one of Vulkan's fixed arrays, cut short if need be to leave room for the terminator.
pub fn fixed_string<const N: usize>(text: impl AsRef<[u8]>) -> [c_char; N] {
    let mut array = [0; N];
    for (slot, &byte) in array[..N - 1].iter_mut().zip(text.as_ref()) {
        *slot = byte as c_char;
    }
    array
}

/// What the driver's functions return, and how C sees it.
pub trait Outcome {
    type Raw;

    fn into_raw(self) -> Self::Raw;
    fn failure(error: Error) -> Self;
}

impl Outcome for Result {
    type Raw = vk::Result;

    fn into_raw(self) -> vk::Result {
        self.map_or_else(Error::code, |()| vk::Result::SUCCESS)
    }

    fn failure(error: Error) -> Self {
        Err(error)
    }
}

macro_rules! outcomes_without_errors {
    ($($ty:ty),*) => {$(
        impl Outcome for $ty {
            type Raw = Self;

            fn into_raw(self) -> Self {
                self
            }

            fn failure(_: Error) -> Self {
                Self::default()
            }
        }
    )*};
}

outcomes_without_errors!((), u32, u64, vk::PFN_vkVoidFunction);

/// A panic, which has already printed its message, becomes `VK_ERROR_UNKNOWN`.
#[inline]
pub fn catch<T: Outcome>(work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| T::failure(Error::UNKNOWN))
}

/// Runs a command, under [`catch`].
#[inline]
pub fn guard<T: Outcome>(command: impl FnOnce() -> T) -> T::Raw {
    catch(command).into_raw()
}

/// Runs a command that records. A panic makes `vkEndCommandBuffer` fail.
///
/// # Safety
/// The command buffer must be live, and this thread's to use.
#[inline(always)]
pub unsafe fn guard_recording(handle: vk::CommandBuffer, command: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(command)).is_err() {
        // SAFETY: the caller's promise.
        unsafe { object::from_handle::<_, &mut CommandBuffer>(handle) }.fail(Error::UNKNOWN);
    }
}

/// Like [`guard_recording`], for a command that gives the GPU work, and so could be what loses the device.
///
/// # Safety
/// As for [`guard_recording`].
#[inline]
pub unsafe fn guard_action(handle: vk::CommandBuffer, name: &'static str, command: impl FnOnce()) {
    // SAFETY: the caller's promise.
    unsafe {
        guard_recording(handle, || {
            let cmd: &mut CommandBuffer = object::from_handle(handle);
            if cmd.trail.is_some() {
                cmd.mark_trail(name);
            }
            command();
        });
    }
}

/// Answers a command that Vulkan requires to exist and that the driver cannot carry out.
pub fn refuse<T: Outcome>(name: &str) -> T {
    T::failure(Error::unsupported(name))
}

/// Like [`refuse`], for a command that records.
///
/// # Safety
/// As for [`guard_recording`].
pub unsafe fn refuse_recording(handle: vk::CommandBuffer, name: &str) {
    // SAFETY: the caller's promise.
    unsafe { object::from_handle::<_, &mut CommandBuffer>(handle) }.fail(Error::unsupported(name));
}
