//! Starts a program under a seccomp filter, and answers the system calls that the filter hands
//! over. Unlike ptrace, this costs a few microseconds a call, and leaves debuggers and sanitisers
//! working. It needs Linux 5.5.
//!
//! A filter applies to one thread and to whatever that thread starts. So one thread of bench
//! installs it and starts the program, while another, which has no filter, answers.

use super::WatchRules;
use super::recorder::AccessRecorder;
use super::syscalls::{self, SyscallMeaning};
use crate::launch::process::pinning;
use nix::errno::Errno;
use nix::libc::{self, sock_filter};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::Pid;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::process::Command;
use std::sync::mpsc;
use std::thread::JoinHandle;

/// The kernel's `AUDIT_ARCH` value for this architecture. Calls of another, such as a 32-bit
/// program's, have other numbers and are not watched.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") {
    0xc000_003e
} else {
    0xc000_00b7
};
/// The flag that makes the caller and the answering thread take turns on one CPU, which is several
/// times faster than waking another. Linux 6.6 introduced it.
const WAKE_ON_SAME_CPU: libc::c_ulong = 1;
/// The size of buffer by which the `readlink` calls of `realpath` are known.
const REALPATH_BUFFER_BYTES: u32 = 1023;
/// The signals that a program may get again and again while it goes on working.
const ROUTINE_SIGNALS: [i32; 4] = [libc::SIGCHLD, libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF];

/// The two threads that serve one watched program. They end when this is dropped.
pub struct FilterThreads {
    /// The starting thread, and what tells it to end. It must outlive the program, which is killed
    /// when the thread that started it ends.
    starter: Option<(JoinHandle<()>, mpsc::Sender<()>)>,
}

impl Drop for FilterThreads {
    fn drop(&mut self) {
        if let Some((thread, keep_alive)) = self.starter.take() {
            drop(keep_alive);
            let _ = thread.join();
        }
    }
}

/// Starts `command` under `filter`, and passes its calls to `recorder`. Returns its process id.
pub fn spawn(
    mut command: Command,
    cpus: &[usize],
    filter: Vec<sock_filter>,
    recorder: AccessRecorder,
) -> io::Result<(u32, FilterThreads)> {
    let (send_listener, listener) = mpsc::channel();
    let (send_outcome, outcome) = mpsc::channel();
    let (keep_alive, dropped) = mpsc::channel();
    answer_in_a_thread(move || listener.recv().ok(), recorder, cpus)?;
    let thread = std::thread::Builder::new().spawn(move || {
        let started = install(&filter).and_then(|listener| {
            let _ = send_listener.send(listener);
            Ok(command.spawn()?.id())
        });
        // The command holds the program's ends of its pipes.
        drop(command);
        let _ = send_outcome.send(started);
        let _ = dropped.recv();
        // One more call shows, by its number, whether the program's last one was withdrawn.
        let _ = std::fs::File::open("/dev/null");
    })?;
    let id = outcome.recv().map_err(io::Error::other)??;
    let starter = Some((thread, keep_alive));
    Ok((id, FilterThreads { starter }))
}

/// Passes the calls from a filter's `listener` to `recorder`, for as long as any process has it.
pub fn answer_in_a_thread(
    listener: impl FnOnce() -> Option<OwnedFd> + Send + 'static,
    recorder: AccessRecorder,
    cpus: &[usize],
) -> io::Result<()> {
    let cpus = [cpus, &pinning::allowed_cpus()].concat();
    let thread = std::thread::Builder::new().spawn(move || {
        if let Some(cpus) = pinning::cpu_set(&cpus) {
            let _ = nix::sched::sched_setaffinity(Pid::from_raw(0), &cpus);
        }
        if let Some(listener) = listener() {
            answer_calls(&listener, recorder);
        }
    });
    thread.map(drop)
}

/// Returns what another process needs in order to install the filter itself.
pub fn describe(rules: &dyn WatchRules) -> serde_json::Value {
    let bytes = |it: &sock_filter| {
        [
            &it.code.to_ne_bytes()[..],
            &[it.jt, it.jf],
            &it.k.to_ne_bytes(),
        ]
        .concat()
    };
    let program = hex::encode(Vec::from_iter(filter(rules).iter().flat_map(bytes)));
    serde_json::json!({ "call": libc::SYS_seccomp, "flags": flags().ok(), "program": program })
}

/// Returns the classic BPF program that hands over the watched calls and allows all others.
pub fn filter(rules: &dyn WatchRules) -> Vec<sock_filter> {
    let instruction = |code: u32, k: u32, [jt, jf]: [u8; 2]| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let load = |offset: usize| {
        let code = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
        instruction(code, offset as u32, [0, 0])
    };
    let argument = |index: usize| load(std::mem::offset_of!(libc::seccomp_data, args) + 8 * index);
    let branch = |test: u32, value: u32, skips| instruction(libc::BPF_JMP | test, value, skips);
    let [allow, notify] = [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF]
        .map(|action| instruction(libc::BPF_RET, action, [0, 0]));

    let mut program = vec![
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        branch(libc::BPF_JEQ, ARCHITECTURE, [1, 0]),
        allow,
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
    ];
    for (number, meaning) in syscalls::watched(rules.is_for_a_build()) {
        let body = match meaning {
            SyscallMeaning::LookUnlessOpen(_, flags) => {
                let is_open = branch(libc::BPF_JSET, libc::AT_EMPTY_PATH as u32, [1, 0]);
                vec![argument(flags), is_open, notify, allow]
            }
            SyscallMeaning::ReadLink(path) if !rules.sees_realpath() => {
                let is_realpath = branch(libc::BPF_JEQ, REALPATH_BUFFER_BYTES, [1, 0]);
                vec![argument(path.name + 2), is_realpath, notify, allow]
            }
            SyscallMeaning::HandleSignal => {
                let is_routine =
                    |signal: i32| [branch(libc::BPF_JEQ, signal as u32, [0, 1]), notify];
                let tests = ROUTINE_SIGNALS.into_iter().flat_map(is_routine);
                [argument(0)]
                    .into_iter()
                    .chain(tests)
                    .chain([allow])
                    .collect()
            }
            _ => vec![notify],
        };
        program.push(branch(libc::BPF_JEQ, number as u32, [0, body.len() as u8]));
        program.extend(body);
    }
    program.push(allow);
    program
}

/// Returns the flags with which a filter is installed on this kernel.
fn flags() -> io::Result<libc::c_ulong> {
    let kernel = nix::sys::utsname::uname()?;
    let release = kernel.release().to_string_lossy();
    let numbers = release.split(['.', '-']).map_while(|it| it.parse().ok());
    let version: Vec<u32> = numbers.collect();
    if version < vec![5, 5] {
        return Err(io::Error::other("Linux is older than 5.5"));
    }
    let mut flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    if version >= vec![5, 19] {
        flags |= libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    }
    Ok(flags)
}

/// Installs `filter` on the calling thread, and returns the file that its calls are read from.
fn install(filter: &[sock_filter]) -> io::Result<OwnedFd> {
    let flags = flags()?;
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut(),
    };
    nix::sys::prctl::set_no_new_privs()?;
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: `program` describes `filter`, and the kernel only reads both.
    let listener =
        Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) })
            .map_err(|error| io::Error::other(format!("seccomp is refused: {}", error.desc())))?;
    // SAFETY: the call returned a new file descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
}

/// Answers the filter's calls until no process or thread has the filter any more.
fn answer_calls(listener: &OwnedFd, mut recorder: AccessRecorder) {
    let fd = listener.as_raw_fd();
    let is_a_call_waiting = |timeout: PollTimeout| loop {
        let mut waiting = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
        match poll(&mut waiting, timeout) {
            Err(Errno::EINTR) => {}
            outcome => return outcome.is_ok() && waiting[0].all() == Some(true),
        }
    };
    let mut wake_flags = 0;
    let mut last_id: Option<u64> = None;
    while is_a_call_waiting(PollTimeout::NONE) {
        // SAFETY: zeroes are a valid notification, and the kernel requires them.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request writes one notification. It fails if the caller has died meanwhile.
        if unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } != 0 {
            recorder.on_interrupted();
            continue;
        }
        // The kernel numbers the calls, so a gap shows that one was withdrawn.
        if last_id
            .replace(call.id)
            .is_some_and(|last| call.id != last.wrapping_add(1))
        {
            recorder.on_interrupted();
        }
        let is_allowed = recorder.on_call(call.pid, call.data.nr.into(), call.data.args);
        let mut answer = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error: 0,
            flags: libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        };
        if !is_allowed {
            (answer.error, answer.flags) = (-libc::EACCES, 0);
        }
        // With more calls to answer, this thread keeps its CPU, so the caller is better off elsewhere.
        let flags = match is_a_call_waiting(PollTimeout::ZERO) {
            true => 0,
            false => WAKE_ON_SAME_CPU,
        };
        if std::mem::replace(&mut wake_flags, flags) != flags {
            // SAFETY: this request takes its flags by value.
            unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags) };
        }
        // SAFETY: the request reads one answer.
        if unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) } == 0 {
            recorder.on_answered();
        } else {
            recorder.on_interrupted();
        }
    }
}
