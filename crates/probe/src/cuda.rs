//! Implements the probe for CUDA programs. The driver calls `InitializeInjection` as it starts,
//! which is where the program can be paused. NVIDIA's profiling library, CUPTI, then supplies a
//! record of each kernel and copy, including those inside CUDA graphs.

use crate::call_totals::{GpuCallShape, slot_end_ms};
use crate::connection::{BenchConnection, FlushKind, PausePoint, locked};
use crate::cupti::{Cupti, Handle};
use crate::timeline::{SpanKind, TimelineSpan};
use crate::{code, gpu_turn, system};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

// These are values of CUPTI's `CUpti_ActivityKind`.
const COPY: u32 = 1;
const FILL: u32 = 2;
const KERNEL: u32 = 10;
const PEER_COPY: u32 = 22;
const SYNC: u32 = 38;
/// The type of synchronisation in which one stream waits for another, and the host does not.
const STREAM_WAITS: u32 = 2;
/// CUPTI's callback domain for calls of the driver API.
const DRIVER_CALLS: u32 = 1;
/// CUPTI's callback domain for resources, and its callback for a module that has been loaded.
const RESOURCES: u32 = 3;
const MODULE_LOADED: u32 = 6;
/// The name prefixes of the driver functions that give the GPU work to do.
const WORK_CALL_PREFIXES: [&str; 4] = ["cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset"];
/// The names of the functions that time the GPU's work, or wait for it, contain one of these.
const TIMING_CALLS: [&str; 4] = [
    "Synchronize",
    "cuEventRecord",
    "cuEventQuery",
    "cuStreamQuery",
];
/// The name prefixes of the functions that load kernels, which they may first have to compile.
const LOADING_CALL_PREFIXES: [&str; 2] = ["cuModuleLoad", "cuLibraryLoad"];
const CALL_ENTERED: u32 = 0;

const MIN_BUFFER_BYTES: usize = 4 << 10;
const MAX_BUFFER_BYTES: usize = 2 << 20;
/// CUPTI is refused further buffers while it holds this many bytes.
const MAX_BYTES_LENT: usize = 128 << 20;

static CUPTI: OnceLock<Cupti> = OnceLock::new();
/// Whether the final flush has begun, after which unfinished calls do not count as dropped.
static IS_ENDING: AtomicBool = AtomicBool::new(false);
static BUFFERS: Mutex<CuptiBufferState> = Mutex::new(CuptiBufferState {
    size: MIN_BUFFER_BYTES,
    last_lent: Duration::ZERO,
    bytes_lent: 0,
});

/// Tracks the buffers that the probe lends to CUPTI for its activity records, to choose their size
/// and cap their total.
struct CuptiBufferState {
    size: usize,
    last_lent: Duration,
    bytes_lent: usize,
}

/// The leading fields that CUPTI's `CUpti_ActivityKernel8` to `CUpti_ActivityKernel13` have in
/// common.
#[repr(C)]
struct CuptiKernelRecord {
    kind: u32,
    caches: [u8; 2],
    registers: u16,
    partitions: [u32; 2],
    start: u64,
    end: u64,
    completed: u64,
    device_context_stream: [u32; 3],
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: [u32; 2],
    local_bytes: u32,
    all_local_bytes: u32,
    /// The id of the driver call that started the kernel, or its whole graph.
    correlation_id: u32,
    grid_id: i64,
    name: *const c_char,
}

/// The leading fields of CUPTI's records for copies, fills and peer copies. A kernel's record has
/// `kind`, `start` and `end` at the same offsets, but other fields in between.
#[repr(C)]
struct CuptiActivityRecord {
    kind: u32,
    direction: u8,
    bytes: u64,
    start: u64,
    end: u64,
}

/// The leading fields of `CUpti_ActivitySynchronization`.
#[repr(C)]
struct CuptiSyncRecord {
    kind: u32,
    sync_type: u32,
    start: u64,
    end: u64,
}

/// The entry point that the CUDA driver calls as it starts. It always returns 1, for success.
#[unsafe(export_name = "InitializeInjection")]
extern "C" fn initialize_injection() -> c_int {
    let Some(connection) = BenchConnection::current() else {
        return 1;
    };
    connection.send("uses cuda");
    connection.pause_at(PausePoint::AtGpuInit);
    if connection.traces_kernels {
        match start_with_any_cupti(enable_tracing) {
            Ok(()) => connection.start_sender_thread(collect),
            Err(problem) => connection.send(&format!("problem {problem}")),
        }
    }
    // Without CUPTI the first kernel or copy cannot be detected, so the program pauses at once.
    let point = connection.pause_point;
    if [PausePoint::AtFirstGpuWork, PausePoint::AtEachGpuUse].contains(&point) {
        match start_with_any_cupti(subscribe_to_driver_calls) {
            Ok(()) if point == PausePoint::AtEachGpuUse => gpu_turn::give_up_when_idle(connection),
            Ok(()) => {}
            Err(_) => connection.pause_at(point),
        }
    }
    1
}

/// Calls `start` with each CUPTI library that can be found until one works, and keeps that library
/// for later calls. The error describes the first failure.
fn start_with_any_cupti(start: fn(&Cupti) -> Result<(), String>) -> Result<(), String> {
    if let Some(cupti) = CUPTI.get() {
        return start(cupti);
    }
    let mut first_problem = None;
    for path in crate::cupti_search::candidates(
        &std::fs::read_to_string("/proc/self/maps").unwrap_or_default(),
    ) {
        let loaded = Cupti::load(&path).ok_or("it does not load".to_owned());
        match loaded.and_then(|cupti| start(&cupti).map(|()| cupti)) {
            Ok(cupti) => {
                CUPTI.get_or_init(|| cupti);
                return Ok(());
            }
            Err(cause) => first_problem.get_or_insert(format!(
                "{} fails: {cause}. Put the folder of a CUPTI that suits the driver on LD_LIBRARY_PATH, and run no other profiler",
                path.display()
            )),
        };
    }
    Err(first_problem.unwrap_or(
        "there is no CUPTI. Install the toolkit's cuda-cupti package or pip's nvidia-cuda-cupti, and put its folder on LD_LIBRARY_PATH".to_owned(),
    ))
}

fn enable_tracing(cupti: &Cupti) -> Result<(), String> {
    // CUPTI serves one client, and reports a conflict only to one that subscribes.
    let subscriber = subscriber(cupti)?;
    if code::folder().is_some() {
        // SAFETY: the subscriber is this library's own. If this fails, the kernels are still timed.
        unsafe { (cupti.enable_callback)(1, subscriber, RESOURCES, MODULE_LOADED) };
    }
    cupti.check((cupti.register_callbacks)(
        on_buffer_requested,
        on_buffer_completed,
    ))?;
    [KERNEL, COPY, FILL, PEER_COPY]
        .into_iter()
        .try_for_each(|kind| cupti.check((cupti.enable)(kind)))?;
    if code::folder().is_some() {
        // If this fails, the kernels are still timed.
        (cupti.enable)(SYNC);
    }
    Ok(())
}

/// Returns the probe's subscription to `cupti`, which it makes on the first call.
fn subscriber(cupti: &Cupti) -> Result<Handle, String> {
    if let Some(known) = cupti.subscriber.get() {
        return Ok(*known as Handle);
    }
    let mut subscriber = null_mut();
    cupti.check((cupti.subscribe)(&mut subscriber, on_callback, null_mut()))?;
    cupti.subscriber.get_or_init(|| subscriber as usize);
    Ok(subscriber)
}

fn subscribe_to_driver_calls(cupti: &Cupti) -> Result<(), String> {
    // SAFETY: the subscriber is this library's own.
    cupti.check(unsafe { (cupti.enable_domain)(1, subscriber(cupti)?, DRIVER_CALLS) })
}

/// The leading fields of `CUpti_CallbackData`.
#[repr(C)]
struct CuptiDriverCall {
    site: u32,
    name: *const c_char,
}

/// `CUpti_ResourceData`, as it is for a module.
#[repr(C)]
struct CuptiResource {
    context_and_stream: [Handle; 2],
    module: *const CuptiModule,
}

/// `CUpti_ModuleResourceData`.
#[repr(C)]
struct CuptiModule {
    id: u32,
    size: usize,
    cubin: *const u8,
}

unsafe extern "C" fn on_callback(_: Handle, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: the domain and the id say which type `data` has, and it is valid during this call.
    unsafe {
        match (domain, id) {
            (DRIVER_CALLS, _) => on_driver_call(&*data.cast()),
            (RESOURCES, MODULE_LOADED) => {
                let module = (*data.cast::<CuptiResource>()).module.as_ref();
                if let Some(module) = module.filter(|it| !it.cubin.is_null()) {
                    code::save(
                        std::slice::from_raw_parts(module.cubin, module.size),
                        "cubin",
                    );
                }
            }
            _ => {}
        }
    }
}

/// Called before and after each driver call. It pauses the program where that is due.
fn on_driver_call(call: &CuptiDriverCall) {
    // SAFETY: CUPTI's names are constant strings.
    let name = unsafe { CStr::from_ptr(call.name) }
        .to_str()
        .unwrap_or_default();
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
    let is_work = starts_with(&WORK_CALL_PREFIXES);
    let uses_the_gpu = is_work || TIMING_CALLS.iter().any(|it| name.contains(it));
    // A timer on the host may start as soon as a kernel is loaded, so the wait must come before.
    let has_loaded = call.site != CALL_ENTERED && starts_with(&LOADING_CALL_PREFIXES);
    let Some(connection) = (uses_the_gpu || has_loaded)
        .then(BenchConnection::current)
        .flatten()
    else {
        return;
    };
    if connection.pause_point == PausePoint::AtEachGpuUse {
        if call.site == CALL_ENTERED || has_loaded {
            gpu_turn::begin_call(connection);
        }
        if call.site != CALL_ENTERED {
            gpu_turn::end_call();
        }
    } else if is_work {
        connection.pause_at(PausePoint::AtFirstGpuWork);
    }
}

fn collect(flush: FlushKind) {
    IS_ENDING.fetch_or(flush == FlushKind::Final, SeqCst);
    if let Some(cupti) = CUPTI.get() {
        (cupti.flush_all)((flush == FlushKind::Final).into());
    }
}

/// Gives CUPTI an empty buffer for its records. In a busy program a buffer comes back only when it
/// is full, so the size is adjusted to last about 50 ms.
unsafe extern "C" fn on_buffer_requested(
    buffer: &mut *mut u8,
    size: &mut usize,
    max_records: &mut usize,
) {
    let (mut buffers, now) = (locked(&BUFFERS), system::now());
    buffers.size = match now.saturating_sub(buffers.last_lent).as_millis() {
        ..25 => buffers.size * 2,
        25..100 => buffers.size,
        _ => buffers.size / 2,
    }
    .clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES);
    buffers.last_lent = now;
    (*buffer, *size, *max_records) = (null_mut(), 0, 0);
    if buffers.bytes_lent < MAX_BYTES_LENT {
        (*buffer, *size) = (system::calloc(1, buffers.size), buffers.size);
        buffers.bytes_lent += buffers.size;
    }
}

/// Adds the records in a buffer that CUPTI has returned to the totals, and frees the buffer.
unsafe extern "C" fn on_buffer_completed(
    context: Handle,
    stream: u32,
    buffer: *mut u8,
    size: usize,
    filled: usize,
) {
    if let Some((cupti, connection)) = CUPTI.get().zip(BenchConnection::current()) {
        let (mut cupti_now, mut record, mut dropped) = (0, null(), 0);
        (cupti.timestamp)(&mut cupti_now);
        let now = system::now();
        let mut totals = connection.totals();
        // SAFETY: CUPTI walks its own buffer, and gives only the kinds of record that we enabled.
        unsafe {
            while filled > 0 && (cupti.next_record)(buffer, filled, &mut record) == 0 {
                let to_system_clock = |time: u64| {
                    now.saturating_sub(Duration::from_nanos(cupti_now.saturating_sub(time)))
                };
                let CuptiSyncRecord {
                    kind,
                    sync_type,
                    end,
                    ..
                } = *record.cast();
                if kind == SYNC {
                    if sync_type != STREAM_WAITS {
                        let (ended_ms, kind) = (slot_end_ms(to_system_clock(end)), SpanKind::Sync);
                        totals.timeline.add(TimelineSpan {
                            start: end,
                            end,
                            ended_ms,
                            kind,
                        });
                    }
                    continue;
                }
                let CuptiActivityRecord { start, end, .. } = *record.cast();
                if start == 0 || end < start {
                    // The call has not ended yet, or CUPTI had no room to time it.
                    totals.dropped += u64::from(!IS_ENDING.load(SeqCst));
                } else if let Some(id) =
                    name_and_shape(record).and_then(|(name, shape)| totals.kernel_id(name, shape))
                {
                    let launch = (kind == KERNEL)
                        .then(|| (*record.cast::<CuptiKernelRecord>()).correlation_id);
                    totals.add(id, launch, to_system_clock(end), [start, end]);
                }
            }
            (cupti.dropped_records)(context, stream, &mut dropped);
        }
        totals.dropped += dropped as u64;
    }
    locked(&BUFFERS).bytes_lent -= size;
    // SAFETY: `on_buffer_requested` allocated the buffer.
    unsafe { system::free(buffer) };
}

/// Returns the name and shape of the kernel, copy or fill that `record` describes. `record` must
/// point to a CUPTI activity record.
unsafe fn name_and_shape<'r>(record: *const u8) -> Option<(&'r [u8], GpuCallShape)> {
    // SAFETY: each record is read as the type that its `kind` field names.
    let common: &CuptiActivityRecord = unsafe { &*record.cast() };
    let name = match (common.kind, common.direction) {
        (KERNEL, _) => {
            let kernel: &CuptiKernelRecord = unsafe { &*record.cast() };
            let name = (!kernel.name.is_null()).then(|| unsafe { CStr::from_ptr(kernel.name) });
            let ([x, y, z], [width, height, depth]) = (kernel.grid, kernel.block);
            let shared = kernel.shared_bytes[0].saturating_add(kernel.shared_bytes[1]);
            let numbers = [
                x,
                y,
                z,
                width,
                height,
                depth,
                kernel.registers.into(),
                shared,
                kernel.local_bytes,
            ];
            let shape = GpuCallShape {
                form: "grid",
                numbers: numbers.map(u64::from),
            };
            return Some((name.unwrap_or(c"unnamed").to_bytes(), shape));
        }
        (FILL, _) => "(fill)",
        (COPY, 1 | 3) => "(copy to the device)",
        (COPY, 2 | 4) => "(copy to the host)",
        (COPY, 9) => "(copy within the host)",
        (COPY, 10) | (PEER_COPY, _) => "(copy between devices)",
        (COPY, _) => "(copy within the device)",
        _ => return None,
    };
    Some((name.as_bytes(), GpuCallShape::bytes(common.bytes)))
}
