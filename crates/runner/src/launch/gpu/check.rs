//! Checks before a run that the recipe's GPU API can see a real GPU, by asking that API's own
//! loader. A missing driver then gives one clear error, and a software device is not measured by
//! mistake.

use super::driver_holder::DriverHolder;
use crate::console;
use anyhow::{Context, Result, bail, ensure};
use bench_core::exit;
use bench_read::recipe::GpuApi;
use libloading::Library;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

type Handle = *mut c_void;
/// The most platforms or devices that a loader is asked to list.
const MAX_HANDLES: usize = 32;
/// Comes before each UUID of a CUDA device that the child prints.
pub(super) const UUID_MARK: &str = "bench sees the device ";
/// Ends the line with which the child says that it now only holds the driver.
pub(super) const HOLDING_MARK: &str = "bench holds the driver";

/// Fails unless `api` can see a GPU with these `variables`. For CUDA it returns the UUIDs of the
/// devices, in CUDA's order. The check runs in a child process, so that the driver is never loaded
/// into bench.
pub async fn require(api: GpuApi, variables: &[(&'static str, String)]) -> Result<Vec<String>> {
    DriverHolder::start(api, variables)?.devices().await
}

/// The error when the check before a run finds no usable GPU.
#[derive(Debug, thiserror::Error)]
#[error("{cause}\n{docker_advice}To start regardless, set BENCH_SKIP_GPU_CHECK=1.")]
pub struct NoGpuError {
    pub cause: String,
    /// Advice for Docker users. It is empty where it does not apply.
    docker_advice: &'static str,
}

impl NoGpuError {
    pub(super) fn new(api: GpuApi, cause: &str) -> NoGpuError {
        NoGpuError {
            cause: cause.to_owned(),
            docker_advice: match api {
                GpuApi::Metal => "",
                _ => "In Docker, pass --gpus all and install the NVIDIA Container Toolkit. ",
            },
        }
    }
}

/// Implements `bench check-gpu`, and returns its exit code. If there is no GPU, it prints the bare
/// cause on standard error, for the parent process to put in its own message. Otherwise it holds the
/// driver until its input has ended.
pub fn check_for_parent(api: GpuApi) -> u8 {
    let Err(error) = check_in_this_process(api) else {
        console::print_line(HOLDING_MARK);
        std::io::stdin().lines().next();
        return exit::SUCCESS;
    };
    console::print_to_stderr(&format!("{error:#}\n"));
    exit::NO_RESULT
}

/// Loads the API's driver into this process, and fails unless it sees a GPU.
fn check_in_this_process(api: GpuApi) -> Result<()> {
    match api {
        // Portable Vulkan programs reach a Mac's GPU through Metal, with no loader.
        GpuApi::Metal | GpuApi::Vulkan if cfg!(target_os = "macos") => Ok(()),
        GpuApi::Metal => bail!("this recipe needs Metal, which only macOS has"),
        GpuApi::Opencl => check_opencl(),
        GpuApi::Cuda => check_cuda(),
        GpuApi::Vulkan => check_vulkan(),
    }
}

fn load(name: &str) -> Result<&'static Library> {
    // SAFETY: these are the system's GPU loaders. They are never unloaded, since drivers leave
    // threads running.
    Ok(Box::leak(Box::new(unsafe { Library::new(name) }?)))
}

fn check_opencl() -> Result<()> {
    const TYPE_GPU: u64 = 1 << 2;
    let name = if cfg!(target_os = "macos") {
        "/System/Library/Frameworks/OpenCL.framework/OpenCL"
    } else {
        "libOpenCL.so.1"
    };
    let loader = load(name)
        .context("no OpenCL platform: the loader is missing (on Debian, ocl-icd-libopencl1)")?;
    let (mut platforms, mut count) = ([null_mut(); MAX_HANDLES], 0);
    // SAFETY: the signatures are those of cl.h, and each buffer's length is passed with it.
    unsafe {
        let get_platforms = loader
            .get::<unsafe extern "C" fn(u32, *mut Handle, *mut u32) -> i32>(b"clGetPlatformIDs")?;
        let get_devices =
            loader.get::<unsafe extern "C" fn(Handle, u64, u32, *mut Handle, *mut u32) -> i32>(
                b"clGetDeviceIDs",
            )?;
        let status = get_platforms(MAX_HANDLES as u32, platforms.as_mut_ptr(), &mut count);
        ensure!(
            status == 0 && count > 0,
            "no OpenCL platform was found (error {status}); is the GPU's driver there?"
        );
        let has_gpu = |platform: &Handle| {
            let mut gpus = 0;
            get_devices(*platform, TYPE_GPU, 0, null_mut(), &mut gpus) == 0 && gpus > 0
        };
        ensure!(
            platforms.iter().take(count as usize).any(has_gpu),
            "no OpenCL platform has a GPU; software devices do not count"
        );
    }
    Ok(())
}

fn check_cuda() -> Result<()> {
    let driver = load("libcuda.so.1").context("no CUDA driver")?;
    let mut count = 0;
    // SAFETY: the signatures are those of cuda.h.
    unsafe {
        let status = driver.get::<unsafe extern "C" fn(u32) -> i32>(b"cuInit")?(0);
        ensure!(
            status == 0,
            "the CUDA driver does not start (error {status})"
        );
        driver.get::<unsafe extern "C" fn(*mut i32) -> i32>(b"cuDeviceGetCount")?(&mut count);
        // This version names a MIG slice itself, and not its card. Drivers before 470 lack it.
        let get_uuid =
            driver.get::<unsafe extern "C" fn(&mut [u8; 16], i32) -> i32>(b"cuDeviceGetUuid_v2");
        for device in 0..count {
            let mut bytes = [0; 16];
            if get_uuid
                .as_ref()
                .is_ok_and(|get| get(&mut bytes, device) == 0)
            {
                console::print_line(&format!("{UUID_MARK}{}", uuid::Uuid::from_bytes(bytes)));
            }
        }
    }
    ensure!(count > 0, "the CUDA driver sees no GPU");
    Ok(())
}

/// The Vulkan structure that is passed to `vkCreateInstance`.
#[repr(C)]
struct VkInstanceCreateInfo {
    structure_type: u32,
    next: *const c_void,
    flags: u32,
    application: *const c_void,
    layer_count: u32,
    layers: *const c_void,
    extension_count: u32,
    extensions: *const c_void,
}

/// The leading fields of Vulkan's description of a device, with padding for the rest.
#[repr(C)]
struct VkPhysicalDeviceProperties {
    versions_and_ids: [u32; 4],
    device_type: u32,
    name: [c_char; 256],
    rest: [u64; 128],
}

fn check_vulkan() -> Result<()> {
    const TYPE_CPU: u32 = 4;
    let loader = load("libvulkan.so.1").context("no Vulkan loader (on Debian, libvulkan1)")?;
    let advice = "a container needs `graphics` in NVIDIA_DRIVER_CAPABILITIES, and some hosts lack those libraries";
    let (mut instance, mut devices, mut count) =
        (null_mut(), [null_mut(); MAX_HANDLES], MAX_HANDLES as u32);
    let mut software = Vec::new();
    // SAFETY: the signatures and layouts are those of vulkan_core.h; zeroes are valid for both
    // structures.
    unsafe {
        let create = loader.get::<unsafe extern "C" fn(
            &VkInstanceCreateInfo,
            *const c_void,
            *mut Handle,
        ) -> i32>(b"vkCreateInstance")?;
        let list = loader.get::<unsafe extern "C" fn(Handle, *mut u32, *mut Handle) -> i32>(
            b"vkEnumeratePhysicalDevices",
        )?;
        let describe = loader
            .get::<unsafe extern "C" fn(Handle, *mut VkPhysicalDeviceProperties)>(
                b"vkGetPhysicalDeviceProperties",
            )?;
        let status = create(
            &VkInstanceCreateInfo {
                structure_type: 1,
                ..std::mem::zeroed()
            },
            null(),
            &mut instance,
        );
        ensure!(status == 0, "no Vulkan driver (error {status}); {advice}");
        ensure!(
            list(instance, &mut count, devices.as_mut_ptr()) >= 0,
            "Vulkan lists no device; {advice}"
        );
        for device in devices.iter().take(count as usize) {
            let mut properties: VkPhysicalDeviceProperties = std::mem::zeroed();
            describe(*device, &mut properties);
            if properties.device_type != TYPE_CPU {
                return Ok(());
            }
            software.push(
                CStr::from_ptr(properties.name.as_ptr())
                    .to_string_lossy()
                    .into_owned(),
            );
        }
    }
    bail!("Vulkan has no GPU, only software renderers {software:?}; {advice}")
}
