//! Implements the probe for OpenCL programs, as a layer that the OpenCL loader puts in front of the
//! driver. The layer can pause the program, turns on profiling for every queue, and times each
//! kernel and copy through an event. The function signatures, and their indices in the dispatch
//! table, are those of `cl_icd.h`.

use crate::call_totals::{GpuCallShape, slot_end_ms};
use crate::connection::{BenchConnection, FlushKind, PausePoint};
use crate::{opencl_code, system};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

pub type Handle = *mut c_void;

const INVALID_VALUE: i32 = -30;
const LAYER_API_VERSION: u32 = 0x4240;
const QUEUE_PROPERTIES: u64 = 0x1093;
const PROFILING: u64 = 1 << 1;
const FUNCTION_NAME: u32 = 0x1190;
const COMMAND_START: u32 = 0x1282;
const COMMAND_END: u32 = 0x1283;
const COMPLETE: i32 = 0;

// These are indices into the dispatch table.
const GET_KERNEL_INFO: usize = 39;
const RETAIN_EVENT: usize = 43;
const RELEASE_EVENT: usize = 44;
const GET_PROFILING_INFO: usize = 45;
const SET_EVENT_CALLBACK: usize = 81;

/// The dispatch table of the next layer or the driver, to which calls are forwarded.
static NEXT_LAYER: OnceLock<Vec<usize>> = OnceLock::new();
/// The number of timed calls whose completion callback has not run yet.
static PENDING_EVENTS: AtomicUsize = AtomicUsize::new(0);

/// The id of the kernel or copy that was enqueued last, plus one.
static LAST_ENQUEUED: AtomicUsize = AtomicUsize::new(0);

/// The signature of `clGetKernelInfo` and `clGetEventProfilingInfo`.
pub type GetInfoFn = unsafe extern "C" fn(Handle, u32, usize, *mut c_void, *mut usize) -> i32;
/// The signature of `clRetainEvent` and `clReleaseEvent`.
type EventFn = unsafe extern "C" fn(Handle) -> i32;
/// The signature of `clSetEventCallback`.
type SetEventCallbackFn =
    unsafe extern "C" fn(Handle, i32, unsafe extern "C" fn(Handle, i32, usize), usize) -> i32;

/// Returns the function at `index` in the next layer's dispatch table. `F` must be that function's
/// pointer type.
pub unsafe fn next_layer_function<F>(index: usize) -> F {
    // SAFETY: the loader calls none of our functions before `init_layer` has stored the table.
    unsafe { std::mem::transmute_copy(&NEXT_LAYER.get().unwrap_unchecked()[index]) }
}

/// Defines the OpenCL functions that this layer intercepts, and `INTERCEPTED`, which lists them
/// with their indices in the dispatch table. In each body, `$next` is the next layer's version of
/// the function.
macro_rules! intercept {
    ($($index:literal fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty |$next:ident| $body:expr;)*) => {
        $(unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the arguments are the program's own, as the API defines them.
            unsafe {
                let $next: unsafe extern "C" fn($($type),*) -> $result = next_layer_function($index);
                $body
            }
        })*
        const INTERCEPTED: &[(usize, *const ())] = &[$(($index, $name as *const ())),*];
    };
}

intercept! {
    4 fn create_context(properties: Handle, count: u32, devices: Handle, notify: Handle, data: Handle, error: Handle) -> Handle |next| {
        pause_at_gpu_init();
        next(properties, count, devices, notify, data, error)
    };
    5 fn create_context_from_type(properties: Handle, kind: u64, notify: Handle, data: Handle, error: Handle) -> Handle |next| {
        pause_at_gpu_init();
        next(properties, kind, notify, data, error)
    };
    9 fn create_queue(context: Handle, device: Handle, properties: u64, error: Handle) -> Handle |next|
        next(context, device, properties | start_tracing(), error);
    123 fn create_queue_with_properties(context: Handle, device: Handle, properties: *const u64, error: Handle) -> Handle |next|
        next(context, device, with_queue_flags(properties, start_tracing()).as_ptr(), error);
    34 fn create_kernel(program: Handle, name: Handle, error: Handle) -> Handle |next| {
        let kernel = next(program, name, error);
        if !kernel.is_null() { opencl_code::save(program) }
        kernel
    };
    35 fn create_all_kernels(program: Handle, room: u32, kernels: Handle, count: Handle) -> i32 |next| {
        let status = next(program, room, kernels, count);
        if status == 0 { opencl_code::save(program) }
        status
    };
    41 fn wait_for_events(count: u32, events: Handle) -> i32 |next|
        counting_a_sync(true, next(count, events));
    47 fn finish(queue: Handle) -> i32 |next|
        counting_a_sync(true, next(queue));
    48 fn read(queue: Handle, buffer: Handle, blocking: u32, offset: usize, size: usize, host: Handle, count: u32, wait_list: Handle, event: *mut Handle) -> i32 |next|
        counting_a_sync(blocking != 0, enqueue_timed(event, || describe_copy("(copy to the host)", size), |event| next(queue, buffer, blocking, offset, size, host, count, wait_list, event)));
    49 fn write(queue: Handle, buffer: Handle, blocking: u32, offset: usize, size: usize, host: Handle, count: u32, wait_list: Handle, event: *mut Handle) -> i32 |next|
        counting_a_sync(blocking != 0, enqueue_timed(event, || describe_copy("(copy to the device)", size), |event| next(queue, buffer, blocking, offset, size, host, count, wait_list, event)));
    50 fn copy_buffer(queue: Handle, from: Handle, to: Handle, from_offset: usize, to_offset: usize, size: usize, count: u32, wait_list: Handle, event: *mut Handle) -> i32 |next|
        enqueue_timed(event, || describe_copy("(copy within the device)", size), |event| next(queue, from, to, from_offset, to_offset, size, count, wait_list, event));
    102 fn fill(queue: Handle, buffer: Handle, pattern: Handle, length: usize, offset: usize, size: usize, count: u32, wait_list: Handle, event: *mut Handle) -> i32 |next|
        enqueue_timed(event, || describe_copy("(fill)", size), |event| next(queue, buffer, pattern, length, offset, size, count, wait_list, event));
    59 fn run_range(queue: Handle, kernel: Handle, dimensions: u32, offset: Handle, global: *const usize, local: *const usize, count: u32, wait_list: Handle, event: *mut Handle) -> i32 |next|
        enqueue_timed(event, || describe_kernel(kernel, dimensions, global, local), |event| next(queue, kernel, dimensions, offset, global, local, count, wait_list, event));
    60 fn run_task(queue: Handle, kernel: Handle, count: u32, wait_list: Handle, event: *mut Handle) -> i32 |next|
        enqueue_timed(event, || describe_kernel(kernel, 1, &1, &1), |event| next(queue, kernel, count, wait_list, event));
}

/// Tells the OpenCL loader which version of the layer API this library implements.
#[unsafe(export_name = "clGetLayerInfo")]
extern "C" fn get_layer_info(
    name: u32,
    _size: usize,
    value: Option<&mut u32>,
    size: Option<&mut usize>,
) -> i32 {
    if name != LAYER_API_VERSION {
        return INVALID_VALUE;
    }
    if let Some(value) = value {
        *value = 100;
    }
    if let Some(size) = size {
        *size = size_of::<u32>();
    }
    0
}

/// Called by the OpenCL loader to install this layer. It stores the next layer's dispatch table,
/// and returns a copy with our functions swapped in.
#[unsafe(export_name = "clInitLayer")]
unsafe extern "C" fn init_layer(
    count: u32,
    next_table: *const usize,
    layer_count: &mut u32,
    layer_table: &mut *const usize,
) -> i32 {
    // SAFETY: the loader's table has that many entries.
    let next_table = unsafe { std::slice::from_raw_parts(next_table, count as usize) };
    let is_too_short = INTERCEPTED
        .iter()
        .any(|(index, _)| *index >= next_table.len());
    let Some(connection) = (!is_too_short).then(BenchConnection::current).flatten() else {
        return INVALID_VALUE;
    };
    if NEXT_LAYER.set(next_table.to_vec()).is_err() {
        return INVALID_VALUE;
    }
    connection.send("uses opencl");
    let table = next_table.to_vec().leak();
    for (index, function) in INTERCEPTED {
        table[*index] = *function as usize;
    }
    (*layer_count, *layer_table) = (count, table.as_ptr());
    0
}

/// Does the same as `init_layer`. Khronos' own loader looks only for this name.
#[unsafe(export_name = "clInitLayerWithProperties")]
unsafe extern "C" fn init_layer_with_properties(
    count: u32,
    next_table: *const usize,
    layer_count: &mut u32,
    layer_table: &mut *const usize,
    _properties: *const u64,
) -> i32 {
    // SAFETY: the loader gives both functions the same first arguments.
    unsafe { init_layer(count, next_table, layer_count, layer_table) }
}

fn pause_at_gpu_init() {
    if let Some(connection) = BenchConnection::current() {
        connection.pause_at(PausePoint::AtGpuInit);
    }
}

/// Starts sending timings to bench, if it asked for kernel tracing. Returns the flags that a
/// command queue needs for that, or 0.
fn start_tracing() -> u64 {
    let Some(connection) =
        BenchConnection::current().filter(|connection| connection.traces_kernels)
    else {
        return 0;
    };
    connection.start_sender_thread(collect);
    PROFILING
}

/// Returns a copy of a command queue's property list with `flags` added. `properties` must be null,
/// or a list of key and value pairs that ends in 0.
unsafe fn with_queue_flags(mut properties: *const u64, mut flags: u64) -> Vec<u64> {
    let mut all = Vec::new();
    // SAFETY: reading stops at the list's terminating 0.
    unsafe {
        while !properties.is_null() && *properties != 0 {
            match [*properties, *properties.add(1)] {
                [QUEUE_PROPERTIES, existing] => flags |= existing,
                other => all.extend(other),
            }
            properties = properties.add(2);
        }
    }
    all.extend([QUEUE_PROPERTIES, flags, 0]);
    all
}

/// Returns the `status` of a call, and counts that call if the host `has_waited` in it.
fn counting_a_sync(has_waited: bool, status: i32) -> i32 {
    let last_id = LAST_ENQUEUED
        .load(SeqCst)
        .checked_sub(1)
        .filter(|_| has_waited);
    if let Some(id) = last_id
        && let Some(connection) = BenchConnection::current()
    {
        (connection.totals().timeline).add_sync_after(id, slot_end_ms(system::now()));
    }
    status
}

fn describe_copy(name: &str, size: usize) -> (Vec<u8>, GpuCallShape) {
    (name.into(), GpuCallShape::bytes(size as u64))
}

/// Returns a kernel's name and work sizes. The arguments must be those of an enqueue call that has
/// succeeded.
unsafe fn describe_kernel(
    kernel: Handle,
    dimensions: u32,
    global: *const usize,
    local: *const usize,
) -> (Vec<u8>, GpuCallShape) {
    let mut numbers = [1, 1, 1, 1, 1, 1, 0, 0, 0];
    let mut length = 0;
    // SAFETY: each list is null or has a size for each axis, and the name's buffer has the length
    // that the driver asked for.
    unsafe {
        for axis in 0..dimensions.min(3) as usize {
            for (list, index) in [(global, axis), (local, 3 + axis)] {
                numbers[index] = if list.is_null() {
                    0
                } else {
                    *list.add(axis) as u64
                };
            }
        }
        let get = next_layer_function::<GetInfoFn>(GET_KERNEL_INFO);
        get(kernel, FUNCTION_NAME, 0, null_mut(), &mut length);
        let mut name = vec![0; length];
        get(
            kernel,
            FUNCTION_NAME,
            length,
            name.as_mut_ptr().cast(),
            null_mut(),
        );
        name.pop();
        (
            name,
            GpuCallShape {
                form: "range",
                numbers,
            },
        )
    }
}

/// Calls `enqueue` to submit a kernel or copy, first pausing the program if that is due, and times
/// the call if tracing is on. `program_event` is null, or where the program wants the call's event
/// stored.
unsafe fn enqueue_timed(
    program_event: *mut Handle,
    describe: impl FnOnce() -> (Vec<u8>, GpuCallShape),
    enqueue: impl FnOnce(*mut Handle) -> i32,
) -> i32 {
    let connection = BenchConnection::current()
        .inspect(|connection| connection.pause_at(PausePoint::AtFirstGpuWork));
    let Some(connection) = connection.filter(|connection| connection.traces_kernels) else {
        return enqueue(program_event);
    };
    let mut event = null_mut();
    let status = enqueue(&mut event);
    if status != 0 {
        return status;
    }
    let (name, shape) = describe();
    let id = connection.totals().kernel_id(&name, shape);
    LAST_ENQUEUED.store(id.map_or(0, |it| it + 1), SeqCst);
    // SAFETY: the event is ours until `on_event_complete` releases it, and the program gets its own
    // reference to it.
    unsafe {
        if !program_event.is_null() {
            next_layer_function::<EventFn>(RETAIN_EVENT)(event);
            *program_event = event;
        }
        PENDING_EVENTS.fetch_add(1, SeqCst);
        if id.is_none_or(|id| {
            next_layer_function::<SetEventCallbackFn>(SET_EVENT_CALLBACK)(
                event,
                COMPLETE,
                on_event_complete,
                id,
            ) != 0
        }) {
            on_event_complete(event, INVALID_VALUE, 0);
        }
    }
    0
}

/// Adds a finished call's duration to the totals, or counts it as dropped, and releases its event.
unsafe extern "C" fn on_event_complete(event: Handle, status: i32, id: usize) {
    // SAFETY: we still hold a reference to the event, and a timestamp is eight bytes long.
    let [start, end] = unsafe {
        let times = [COMMAND_START, COMMAND_END].map(|which| {
            let mut time = 0u64;
            let status = next_layer_function::<GetInfoFn>(GET_PROFILING_INFO)(
                event,
                which,
                8,
                (&raw mut time).cast(),
                null_mut(),
            );
            (status == 0).then_some(time)
        });
        next_layer_function::<EventFn>(RELEASE_EVENT)(event);
        times
    };
    if let Some(connection) = BenchConnection::current() {
        match start.zip(end) {
            Some((start, end)) if status == COMPLETE && start <= end => {
                connection
                    .totals()
                    .add(id, None, system::now(), [start, end])
            }
            _ => connection.totals().dropped += 1,
        }
    }
    PENDING_EVENTS.fetch_sub(1, SeqCst);
}

/// On a final flush, waits up to about 50 ms for outstanding events, since a driver may call back
/// some time after the work is done.
fn collect(flush: FlushKind) {
    for _ in 0..50 {
        if flush == FlushKind::Periodic || PENDING_EVENTS.load(SeqCst) == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
