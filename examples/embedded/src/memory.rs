//! Copying a byte at a time. The compiler's own routines are faster than any UART needs, and take
//! a kilobyte of flash.

/// Serves as `memmove` and `memcpy` under each name that the Arm ABI has for them.
macro_rules! copy_routines {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "aapcs" fn $name(to: *mut u8, from: *const u8, len: usize) {
            // SAFETY: the ABI asks the same of the caller as `copy` does.
            unsafe { copy(to, from, len) }
        }
    )*};
}

copy_routines!(__aeabi_memcpy, __aeabi_memcpy4, __aeabi_memcpy8, __aeabi_memmove, __aeabi_memmove4, __aeabi_memmove8);

/// Both ranges must be valid for `len` bytes. They may overlap.
#[inline(never)]
unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    for step in 0..len {
        let at = if to.cast_const() <= from { step } else { len - 1 - step };
        // SAFETY: `at` is in both ranges. Volatile, or the loop would be compiled to a call of itself.
        unsafe { to.add(at).write_volatile(from.add(at).read_volatile()) }
    }
}
