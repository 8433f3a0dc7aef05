//! Loads CUPTI, NVIDIA's profiling library, at run time, so that the probe can be built without
//! CUDA. The function signatures are those of `cupti_activity.h` and `cupti_callbacks.h`.

use crate::system;
use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

/// A CUPTI result code, where 0 means success.
pub type CuptiStatus = u32;
/// An opaque pointer that belongs to CUPTI or the driver.
pub type Handle = *mut c_void;
/// The function that CUPTI calls to get an empty buffer for activity records.
type BufferRequestedCallback = unsafe extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
/// The function that CUPTI calls to return a buffer with activity records in it.
type BufferCompletedCallback = unsafe extern "C" fn(Handle, u32, *mut u8, usize, usize);
/// The function that CUPTI calls when the program calls the CUDA driver, or that loads a module.
type DriverCallCallback = unsafe extern "C" fn(Handle, u32, u32, *const c_void);

/// The functions that the probe uses from CUPTI, NVIDIA's profiling library, once it is loaded.
pub struct Cupti {
    pub register_callbacks:
        extern "C" fn(BufferRequestedCallback, BufferCompletedCallback) -> CuptiStatus,
    pub enable: extern "C" fn(u32) -> CuptiStatus,
    pub flush_all: extern "C" fn(u32) -> CuptiStatus,
    pub next_record: unsafe extern "C" fn(*mut u8, usize, &mut *const u8) -> CuptiStatus,
    pub dropped_records: unsafe extern "C" fn(Handle, u32, &mut usize) -> CuptiStatus,
    pub timestamp: extern "C" fn(&mut u64) -> CuptiStatus,
    pub subscribe: extern "C" fn(&mut Handle, DriverCallCallback, Handle) -> CuptiStatus,
    pub enable_domain: unsafe extern "C" fn(u32, Handle, u32) -> CuptiStatus,
    pub enable_callback: unsafe extern "C" fn(u32, Handle, u32, u32) -> CuptiStatus,
    result_string: extern "C" fn(CuptiStatus, &mut *const c_char) -> CuptiStatus,
    /// The address that `subscribe` has given the probe.
    pub subscriber: OnceLock<usize>,
}

impl Cupti {
    pub fn load(path: &Path) -> Option<Cupti> {
        /// Looks up the function `name` in `library`. `F` must be that function's pointer type.
        unsafe fn find<F>(library: Handle, name: &CStr) -> Option<F> {
            // SAFETY: the library is open, and a function is as large as a pointer.
            unsafe {
                let address = system::dlsym(library, name.as_ptr());
                (!address.is_null()).then(|| std::mem::transmute_copy(&address))
            }
        }
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: the library is never closed, and each field has its function's type.
        unsafe {
            let library =
                Some(system::dlopen(path.as_ptr(), system::RTLD_NOW)).filter(|it| !it.is_null())?;
            Some(Cupti {
                register_callbacks: find(library, c"cuptiActivityRegisterCallbacks")?,
                enable: find(library, c"cuptiActivityEnable")?,
                flush_all: find(library, c"cuptiActivityFlushAll")?,
                next_record: find(library, c"cuptiActivityGetNextRecord")?,
                dropped_records: find(library, c"cuptiActivityGetNumDroppedRecords")?,
                timestamp: find(library, c"cuptiGetTimestamp")?,
                subscribe: find(library, c"cuptiSubscribe")?,
                enable_domain: find(library, c"cuptiEnableDomain")?,
                enable_callback: find(library, c"cuptiEnableCallback")?,
                result_string: find(library, c"cuptiGetResultString")?,
                subscriber: OnceLock::new(),
            })
        }
    }

    /// Turns a failing `status` into an error that holds CUPTI's name for it.
    pub fn check(&self, status: CuptiStatus) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        let mut name = c"an unknown error".as_ptr();
        (self.result_string)(status, &mut name);
        // SAFETY: CUPTI's names are constant strings.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy());
        Err(format!("{} ({status})", name.unwrap_or_default()))
    }
}
