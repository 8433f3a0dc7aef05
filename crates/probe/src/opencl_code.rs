//! Asks an OpenCL driver for a built program's code, and hands it over to bench. The file holds the
//! kernels' names, the build's options, the source and the binary, with a zero byte between them.

use crate::code;
use crate::opencl::{GetInfoFn, Handle, next_layer_function};
use std::ffi::c_void;
use std::ptr::null_mut;

// These are indices into the dispatch table.
const GET_DEVICE_INFO: usize = 3;
const GET_PROGRAM_INFO: usize = 32;
const GET_PROGRAM_BUILD_INFO: usize = 33;

const VENDOR_ID: u32 = 0x1001;
const DEVICES: u32 = 0x1163;
const SOURCE: u32 = 0x1164;
const BINARY_SIZES: u32 = 0x1165;
const BINARIES: u32 = 0x1166;
const KERNEL_NAMES: u32 = 0x1168;
const BUILD_OPTIONS: u32 = 0x1182;
const NVIDIA: u32 = 0x10de;

type GetBuildInfoFn =
    unsafe extern "C" fn(Handle, Handle, u32, usize, *mut c_void, *mut usize) -> i32;

/// Returns the list that a `clGet…Info` function gives, or an empty one if it fails.
fn list<T: Copy + Default>(get: impl Fn(usize, *mut c_void, *mut usize) -> i32) -> Vec<T> {
    let mut size = 0;
    get(0, null_mut(), &mut size);
    let mut items = vec![T::default(); size / size_of::<T>()];
    if get(
        size_of_val(&items[..]),
        items.as_mut_ptr().cast(),
        null_mut(),
    ) != 0
    {
        items.clear();
    }
    items
}

/// Returns the list `name` of a program or a device. `function` must be the one for that `object`.
unsafe fn info<T: Copy + Default>(function: usize, object: Handle, name: u32) -> Vec<T> {
    // SAFETY: `list` passes a buffer of the size that it states.
    list(|size, value, needed| unsafe {
        next_layer_function::<GetInfoFn>(function)(object, name, size, value, needed)
    })
}

/// Saves the code of `program`, from which a kernel has just been made.
pub unsafe fn save(program: Handle) {
    if code::folder().is_none() {
        return;
    }
    let text = |bytes: Vec<u8>| Vec::from_iter(bytes.into_iter().take_while(|it| *it != 0));
    // SAFETY: the program is built, and each binary gets a buffer of the size that the driver gave.
    unsafe {
        let Some(&device) = info::<usize>(GET_PROGRAM_INFO, program, DEVICES).first() else {
            return;
        };
        let get = next_layer_function::<GetBuildInfoFn>(GET_PROGRAM_BUILD_INFO);
        let device = device as Handle;
        let options =
            list(|size, value, needed| get(program, device, BUILD_OPTIONS, size, value, needed));
        let [names, source] =
            [KERNEL_NAMES, SOURCE].map(|it| text(info(GET_PROGRAM_INFO, program, it)));
        let mut binaries = Vec::new();
        // Only NVIDIA's binaries can be read. Asking another driver for one may make it compile.
        if source.is_empty() || info::<u32>(GET_DEVICE_INFO, device, VENDOR_ID) == [NVIDIA] {
            let sizes = info::<usize>(GET_PROGRAM_INFO, program, BINARY_SIZES);
            binaries.extend(sizes.into_iter().map(|size| vec![0u8; size]));
            let mut buffers = Vec::from_iter(binaries.iter_mut().map(|it| it.as_mut_ptr()));
            let (size, buffers) = (size_of_val(&buffers[..]), buffers.as_mut_ptr().cast());
            let get = next_layer_function::<GetInfoFn>(GET_PROGRAM_INFO);
            if get(program, BINARIES, size, buffers, null_mut()) != 0 {
                binaries.clear();
            }
        }
        let binary = binaries.into_iter().find(|it| !it.is_empty());
        let parts = [names, text(options), source, binary.unwrap_or_default()];
        code::save(&parts.join(&0), "opencl");
    }
}
