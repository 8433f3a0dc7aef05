//! OpenCL: a layer of the loader. Every queue gets profiling, and every kernel and copy an event.
//! The signatures, and their places in the table, are those of `cl_icd.h`.

use crate::link::{Flush, Hold, Link};
use crate::system;
use crate::tally::Work;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

type Handle = *mut c_void;

const INVALID_VALUE: i32 = -30;
const LAYER_API_VERSION: u32 = 0x4240;
const QUEUE_PROPERTIES: u64 = 0x1093;
const PROFILING: u64 = 1 << 1;
const FUNCTION_NAME: u32 = 0x1190;
const COMMAND_START: u32 = 0x1282;
const COMMAND_END: u32 = 0x1283;
const COMPLETE: i32 = 0;

const GET_KERNEL_INFO: usize = 39;
const RETAIN_EVENT: usize = 43;
const RELEASE_EVENT: usize = 44;
const GET_PROFILING_INFO: usize = 45;
const SET_EVENT_CALLBACK: usize = 81;

/// The next layer's functions.
static BELOW: OnceLock<Vec<usize>> = OnceLock::new();
static AWAITED: AtomicUsize = AtomicUsize::new(0);

type GetInfo = unsafe extern "C" fn(Handle, u32, usize, *mut c_void, *mut usize) -> i32;
type OfAnEvent = unsafe extern "C" fn(Handle) -> i32;
type SetCallback =
    unsafe extern "C" fn(Handle, i32, unsafe extern "C" fn(Handle, i32, usize), usize) -> i32;

/// `F` must be the type of the function at `place`.
unsafe fn below<F>(place: usize) -> F {
    // SAFETY: none of our functions is called before the table is kept.
    unsafe { std::mem::transmute_copy(&BELOW.get().unwrap_unchecked()[place]) }
}

/// Defines the functions that we stand in for, and `OURS`, which lists them. In each body, `$next`
/// is the next layer's.
macro_rules! stand_in {
    ($($place:literal fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty |$next:ident| $body:expr;)*) => {
        $(unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the arguments are the program's own, as the API defines them.
            unsafe {
                let $next: unsafe extern "C" fn($($type),*) -> $result = below($place);
                $body
            }
        })*
        const OURS: &[(usize, *const ())] = &[$(($place, $name as *const ())),*];
    };
}

stand_in! {
    4 fn create_context(options: Handle, count: u32, devices: Handle, notify: Handle, data: Handle, error: Handle) -> Handle |next| {
        wait_at_the_start();
        next(options, count, devices, notify, data, error)
    };
    5 fn create_context_from_type(options: Handle, kind: u64, notify: Handle, data: Handle, error: Handle) -> Handle |next| {
        wait_at_the_start();
        next(options, kind, notify, data, error)
    };
    9 fn create_queue(context: Handle, device: Handle, options: u64, error: Handle) -> Handle |next|
        next(context, device, options | start_tracing(), error);
    123 fn create_queue_with_properties(context: Handle, device: Handle, options: *const u64, error: Handle) -> Handle |next|
        next(context, device, with_flags(options, start_tracing()).as_ptr(), error);
    48 fn read(queue: Handle, buffer: Handle, blocks: u32, offset: usize, size: usize, host: Handle, count: u32, after: Handle, event: *mut Handle) -> i32 |next|
        timed(event, || copy("(copy to the host)", size), |event| next(queue, buffer, blocks, offset, size, host, count, after, event));
    49 fn write(queue: Handle, buffer: Handle, blocks: u32, offset: usize, size: usize, host: Handle, count: u32, after: Handle, event: *mut Handle) -> i32 |next|
        timed(event, || copy("(copy to the device)", size), |event| next(queue, buffer, blocks, offset, size, host, count, after, event));
    50 fn copy_buffer(queue: Handle, from: Handle, to: Handle, from_offset: usize, to_offset: usize, size: usize, count: u32, after: Handle, event: *mut Handle) -> i32 |next|
        timed(event, || copy("(copy within the device)", size), |event| next(queue, from, to, from_offset, to_offset, size, count, after, event));
    102 fn fill(queue: Handle, buffer: Handle, pattern: Handle, length: usize, offset: usize, size: usize, count: u32, after: Handle, event: *mut Handle) -> i32 |next|
        timed(event, || copy("(fill)", size), |event| next(queue, buffer, pattern, length, offset, size, count, after, event));
    59 fn run_range(queue: Handle, kernel: Handle, axes: u32, offset: Handle, global: *const usize, local: *const usize, count: u32, after: Handle, event: *mut Handle) -> i32 |next|
        timed(event, || range(kernel, axes, global, local), |event| next(queue, kernel, axes, offset, global, local, count, after, event));
    60 fn run_task(queue: Handle, kernel: Handle, count: u32, after: Handle, event: *mut Handle) -> i32 |next|
        timed(event, || range(kernel, 1, &1, &1), |event| next(queue, kernel, count, after, event));
}

#[unsafe(export_name = "clGetLayerInfo")]
extern "C" fn describe(
    name: u32,
    _size: usize,
    value: Option<&mut u32>,
    size: Option<&mut usize>,
) -> i32 {
    if name != LAYER_API_VERSION {
        return INVALID_VALUE;
    }
    value.into_iter().for_each(|value| *value = 100);
    size.into_iter().for_each(|size| *size = size_of::<u32>());
    0
}

#[unsafe(export_name = "clInitLayer")]
unsafe extern "C" fn enter(
    count: u32,
    theirs: *const usize,
    own_count: &mut u32,
    own: &mut *const usize,
) -> i32 {
    // SAFETY: the loader's table has that many entries.
    let theirs = unsafe { std::slice::from_raw_parts(theirs, count as usize) };
    let is_too_short = OURS.iter().any(|(place, _)| *place >= theirs.len());
    if is_too_short || Link::open().is_none() || BELOW.set(theirs.to_vec()).is_err() {
        return INVALID_VALUE;
    }
    let table = theirs.to_vec().leak();
    for (place, function) in OURS {
        table[*place] = *function as usize;
    }
    (*own_count, *own) = (count, table.as_ptr());
    0
}

fn wait_at_the_start() {
    if let Some(link) = Link::open() {
        link.wait_at(Hold::AtTheStart);
    }
}

/// Returns the flags that a queue needs.
fn start_tracing() -> u64 {
    let Some(link) = Link::open().filter(|link| link.traces) else {
        return 0;
    };
    link.keep_sending(collect);
    PROFILING
}

/// `options` is null, or pairs that end in 0.
unsafe fn with_flags(mut options: *const u64, mut flags: u64) -> Vec<u64> {
    let mut all = Vec::new();
    // SAFETY: we stop at the end.
    unsafe {
        while !options.is_null() && *options != 0 {
            match [*options, *options.add(1)] {
                [QUEUE_PROPERTIES, own] => flags |= own,
                other => all.extend(other),
            }
            options = options.add(2);
        }
    }
    all.extend([QUEUE_PROPERTIES, flags, 0]);
    all
}

fn copy(name: &str, size: usize) -> (Vec<u8>, Work) {
    (name.into(), Work::bytes(size as u64))
}

/// Of a call that has succeeded.
unsafe fn range(
    kernel: Handle,
    axes: u32,
    global: *const usize,
    local: *const usize,
) -> (Vec<u8>, Work) {
    let mut numbers = [1, 1, 1, 1, 1, 1, 0, 0, 0];
    let mut length = 0;
    // SAFETY: each list is null or has a size for each axis, and the name gets the room that it asks for.
    unsafe {
        for axis in 0..axes.min(3) as usize {
            for (list, place) in [(global, axis), (local, 3 + axis)] {
                numbers[place] = if list.is_null() {
                    0
                } else {
                    *list.add(axis) as u64
                };
            }
        }
        let get = below::<GetInfo>(GET_KERNEL_INFO);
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
            Work {
                form: "range",
                numbers,
            },
        )
    }
}

/// `wanted` is null, or where the program wants the event.
unsafe fn timed(
    wanted: *mut Handle,
    describe: impl FnOnce() -> (Vec<u8>, Work),
    enqueue: impl FnOnce(*mut Handle) -> i32,
) -> i32 {
    let link = Link::open().inspect(|link| link.wait_at(Hold::AtTheFirstWork));
    let Some(link) = link.filter(|link| link.traces) else {
        return enqueue(wanted);
    };
    let mut event = null_mut();
    let status = enqueue(&mut event);
    if status != 0 {
        return status;
    }
    let (name, work) = describe();
    let id = link.tally().id(&name, work);
    // SAFETY: the event is ours until `ended` or we release it, and the program has its own hold on it.
    unsafe {
        if !wanted.is_null() {
            below::<OfAnEvent>(RETAIN_EVENT)(event);
            *wanted = event;
        }
        AWAITED.fetch_add(1, SeqCst);
        if id.is_none_or(|id| {
            below::<SetCallback>(SET_EVENT_CALLBACK)(event, COMPLETE, ended, id) != 0
        }) {
            ended(event, INVALID_VALUE, 0);
        }
    }
    0
}

unsafe extern "C" fn ended(event: Handle, status: i32, id: usize) {
    // SAFETY: we still hold the event, and a time has eight bytes.
    let [start, end] = unsafe {
        let times = [COMMAND_START, COMMAND_END].map(|which| {
            let mut time = 0u64;
            let status = below::<GetInfo>(GET_PROFILING_INFO)(
                event,
                which,
                8,
                (&raw mut time).cast(),
                null_mut(),
            );
            (status == 0).then_some(time)
        });
        below::<OfAnEvent>(RELEASE_EVENT)(event);
        times
    };
    if let Some(link) = Link::open() {
        match start
            .zip(end)
            .and_then(|(start, end)| end.checked_sub(start))
        {
            Some(nanoseconds) if status == COMPLETE => {
                link.tally().add(id, system::now(), nanoseconds)
            }
            _ => link.tally().dropped += 1,
        }
    }
    AWAITED.fetch_sub(1, SeqCst);
}

/// A driver may call back some time after the work is done.
fn collect(flush: Flush) {
    for _ in 0..50 {
        if flush == Flush::Soft || AWAITED.load(SeqCst) == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
