//! Makes up the GPU work of a launch from a line of text, for the tests of the checks.

use bench_core::model::{Kernel, KernelShape, KernelTime};
use bench_read::readers::GpuWork;

/// Parses a list of `NAME[/BLOCKS] CALLS*MILLISECONDS`. The name `upload` is a copy of that many
/// bytes, and `overlap SHARE` says how much the calls overlap.
pub fn work(text: &str) -> GpuWork {
    let mut work = GpuWork::default();
    for (name, amount) in text.split(", ").filter_map(|item| item.split_once(' ')) {
        let Some((calls, milliseconds)) = amount.split_once('*') else {
            work.overlap_share = amount.parse().unwrap();
            continue;
        };
        let (name, size) = name.split_once('/').unwrap_or((name, "8"));
        let (size, calls) = (size.parse().unwrap(), calls.parse().unwrap());
        let (name, shape) = match name {
            "upload" => ("(copy to the device)", KernelShape::Bytes(size)),
            _ => (
                name,
                KernelShape::Grid {
                    blocks: [size, 1, 1],
                    threads: [32, 1, 1],
                },
            ),
        };
        let kernel = Kernel {
            name: name.into(),
            parameters: String::new(),
            shape,
            resources: None,
        };
        let seconds = milliseconds.parse::<f64>().unwrap() / 1e3;
        let time = KernelTime {
            calls,
            seconds,
            total_s: seconds * calls as f64,
            ..KernelTime::default()
        };
        work.calls.push((kernel, time));
    }
    work.calls
        .sort_by(|one, other| other.1.total_s.total_cmp(&one.1.total_s));
    work
}
