//! Handing objects to C, and taking them back.

use std::any::Any;
use std::ffi::{CString, c_char, c_void};
use std::mem::{MaybeUninit, offset_of};
use std::ptr::null_mut;

use crate::arguments::required;
use crate::error::{Result, guard, sextant_status};

/// Holds what the pointers in one object lead to. A vector's elements stay in place when it moves.
#[derive(Default)]
pub(crate) struct Arena(Vec<Box<dyn Any>>);

impl Arena {
    pub fn array<T: 'static>(&mut self, values: impl IntoIterator<Item = T>) -> *const T {
        let values: Vec<T> = values.into_iter().collect();
        let start = values.as_ptr();
        self.0.push(Box::new(values));
        start
    }

    pub fn text(&mut self, text: &str) -> *const c_char {
        self.array(c_string(text).into_bytes_with_nul()).cast()
    }

    pub fn texts<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) -> *const *const c_char {
        let texts: Vec<_> = texts.into_iter().map(|text| self.text(text)).collect();
        self.array(texts)
    }

    /// An array of pointers, to what `convert` makes of each item.
    pub fn list<I, T: 'static>(&mut self, items: &[I], convert: impl Fn(&mut Self, &I) -> T) -> *const *const T {
        let values: Vec<T> = items.iter().map(|item| convert(self, item)).collect();
        let start = self.array(values);
        self.array((0..items.len()).map(|index| start.wrapping_add(index)))
    }
}

/// A zero byte would cut the text short.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// What lies just before each object, so that one function frees them all.
#[repr(C, align(16))]
struct Header {
    destroy: unsafe fn(*mut Header),
    arena: Arena,
}

#[repr(C)]
struct Owned<T> {
    header: Header,
    object: T,
}

/// # Safety
/// `header` must begin a boxed `Owned<T>`, which is not used again.
unsafe fn destroy<T>(header: *mut Header) {
    // SAFETY: as required.
    drop(unsafe { Box::from_raw(header.cast::<Owned<T>>()) });
}

/// Does the work of a call that makes an object, and puts that or null in `place`, the argument called `name`.
pub(crate) fn give<T>(
    place: Option<&mut MaybeUninit<*mut T>>,
    name: &str,
    make: impl FnOnce(&mut Arena) -> Result<T>,
) -> sextant_status {
    guard(|| {
        let (place, mut arena) = (required(place, name)?.write(null_mut()), Arena::default());
        let object = make(&mut arena)?;
        *place = release(object, arena);
        Ok(())
    })
}

/// A pointer for `sextant_free`.
pub(crate) fn release<T>(object: T, arena: Arena) -> *mut T {
    const { assert!(offset_of!(Owned<T>, object) == size_of::<Header>()) };
    let owned = Box::into_raw(Box::new(Owned { header: Header { destroy: destroy::<T>, arena }, object }));
    owned.cast::<Header>().wrapping_add(1).cast()
}

/// Frees any object that a function gave through a `T **`, with all that it points to. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_free(object: *mut c_void) {
    if !object.is_null() {
        let header = object.cast::<Header>().wrapping_sub(1);
        guard(|| {
            // SAFETY: `release` made the pointer, just after a header whose function is for the object's type.
            unsafe { ((*header).destroy)(header) };
            Ok(())
        });
    }
}
