//! Parses the line-based protocol in which the probe reports GPU kernels and their calls. The probe
//! is the library that bench injects into GPU programs, and this is the receiving end of what it
//! writes.

use bench_core::model::{Kernel, KernelResources, KernelShape, TimelineShare};
use std::time::{Duration, SystemTime};

/// One line sent by the probe, the library that bench injects into a GPU program to time its
/// kernels.
pub enum ProbeMessage<'a> {
    /// The probe has been loaded into a process.
    Hello,
    /// `kernel ID FORM N,N,… NAME` declares a kernel, and the id by which this process's later
    /// lines refer to it. `FORM` is the kind of shape, and the numbers are its dimensions and the
    /// resources used. The name is the driver's, and may be mangled.
    Kernel(u64, Kernel),
    /// `calls ID MILLISECONDS COUNT NANOSECONDS` reports a batch of calls of similar duration. They
    /// had all ended by the given Unix time, and `nanoseconds` is their total duration.
    Calls {
        id: u64,
        ended: SystemTime,
        count: u64,
        nanoseconds: u64,
    },
    /// `timeline ID MILLISECONDS ACTIVE,COMPUTING,WAITED,LAUNCHES,SYNCS` credits a stretch of the timeline,
    /// which ended by the given Unix time, to a kernel. Its times are in nanoseconds.
    Timeline {
        id: u64,
        ended: SystemTime,
        share: TimelineShare,
    },
    /// Calls have run beside others for this many more nanoseconds.
    Overlap(u64),
    /// This many records of kernel calls were lost.
    Dropped(u64),
    /// The probe cannot trace the program, for the given reason.
    Problem(&'a str),
    /// Every call that has finished has been reported.
    Flushed,
}

impl ProbeMessage<'_> {
    pub fn parse(line: &str) -> Option<ProbeMessage<'_>> {
        let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
        let mut words = rest.splitn(4, ' ');
        let mut number = || words.next()?.parse::<u64>().ok();
        Some(match kind {
            "hello" => ProbeMessage::Hello,
            "kernel" => ProbeMessage::Kernel(
                number()?,
                parse_kernel(words.next()?, words.next()?, words.next()?)?,
            ),
            "calls" => ProbeMessage::Calls {
                id: number()?,
                ended: SystemTime::UNIX_EPOCH + Duration::from_millis(number()?),
                count: number().filter(|count| *count > 0)?,
                nanoseconds: number()?,
            },
            "timeline" => ProbeMessage::Timeline {
                id: number()?,
                ended: SystemTime::UNIX_EPOCH + Duration::from_millis(number()?),
                share: parse_share(words.next()?)?,
            },
            "overlap" => ProbeMessage::Overlap(number()?),
            "dropped" => ProbeMessage::Dropped(number()?),
            "problem" => ProbeMessage::Problem(rest),
            "flushed" => ProbeMessage::Flushed,
            _ => return None,
        })
    }
}

fn parse_numbers<const COUNT: usize>(list: &str) -> Option<[u64; COUNT]> {
    Vec::from_iter(list.split(',').map_while(|it| it.parse().ok()))
        .try_into()
        .ok()
}

fn parse_share(numbers: &str) -> Option<TimelineShare> {
    let [active, computing, waited, launches, syncs] = parse_numbers(numbers)?;
    let [active_s, computing_s, waited_s] = [active, computing, waited].map(|it| it as f64 / 1e9);
    Some(TimelineShare {
        active_s,
        computing_s,
        waited_s,
        launches,
        syncs,
    })
}

fn parse_kernel(form: &str, numbers: &str, name: &str) -> Option<Kernel> {
    let [
        x,
        y,
        z,
        width,
        height,
        depth,
        registers,
        shared_bytes,
        local_bytes,
    ] = parse_numbers(numbers)?;
    let (outer, inner) = ([x, y, z], [width, height, depth]);
    Some(Kernel {
        name: name.to_owned(),
        parameters: String::new(),
        shape: match form {
            "grid" => KernelShape::Grid {
                blocks: outer,
                threads: inner,
            },
            "range" => KernelShape::Range {
                global: outer,
                local: inner,
            },
            _ => KernelShape::Bytes(x),
        },
        resources: (form == "grid").then_some(KernelResources {
            registers,
            shared_bytes,
            local_bytes,
        }),
    })
}
