//! Notices from their GPU work that two sides solve problems of different sizes, when they do not
//! print that. The signs are inputs of another size, or kernels that all grow or shrink together.

use super::gpu_timer::TimedWork;
use bench_core::model::{Evidence, Kernel, KernelShape, KernelTime};
use bench_read::readers::GpuWork;

const UPLOAD: &str = "(copy to the device)";
/// Smaller uploads are parameters rather than a problem's data.
const MIN_UPLOAD_BYTES: u64 = 256 << 10;
/// An upload counts as large if the launch's largest is at most this many times its size.
const MAX_UPLOAD_RATIO: u64 = 16;
/// Padding changes a size by less than this factor.
const MIN_SIZE_FACTOR: f64 = 1.1;
/// A kernel's time follows the problem's size if it changes by at least this factor.
const MIN_TIME_FACTOR: f64 = 1.3;
/// The time of a shorter call is mostly the cost of any call.
const MIN_TELLING_CALL_S: f64 = 10e-6;

pub fn other_size(work: [&GpuWork; 2]) -> Option<Evidence> {
    other_uploads(work).or_else(|| other_grids(work))
}

/// Returns 1 if `to` exceeds `from` by `factor`, -1 if it is that much smaller, and otherwise 0.
fn direction([from, to]: [f64; 2], factor: f64) -> i8 {
    i8::from(to > factor * from) - i8::from(from > factor * to)
}

/// Dropping, adding or merging copies changes their number, and another problem only their size.
fn other_uploads(work: [&GpuWork; 2]) -> Option<Evidence> {
    let [a, b] = work.map(|work| {
        let uploads = work
            .calls
            .iter()
            .filter_map(|(kernel, time)| match kernel.shape {
                KernelShape::Bytes(bytes) if kernel.name == UPLOAD => Some((bytes, time.calls)),
                _ => None,
            });
        let largest = uploads.clone().map(|(bytes, _)| bytes).max().unwrap_or(0);
        let large = uploads.filter(|(bytes, _)| *bytes >= largest / MAX_UPLOAD_RATIO);
        let count: u64 = large.clone().map(|(_, calls)| calls).sum();
        let bytes = large.fold(0_u64, |all, it| {
            all.saturating_add(it.0.saturating_mul(it.1))
        });
        (largest, count, bytes)
    });
    let [of_largest, of_all] =
        [[a.0, b.0], [a.2, b.2]].map(|it| direction(it.map(|it| it as f64), MIN_SIZE_FACTOR));
    let is_scaled =
        a.0.max(b.0) >= MIN_UPLOAD_BYTES && a.1 == b.1 && of_all != 0 && of_all == of_largest;
    is_scaled.then_some(Evidence::OtherUploads { bytes: [a.2, b.2] })
}

/// Whether two kernels are the same code in blocks of the same size, whatever their number.
pub fn is_same_code(a: &Kernel, b: &Kernel) -> bool {
    let block_size = a.shape.block_size();
    (&a.name, a.resources) == (&b.name, b.resources)
        && block_size.is_some()
        && block_size == b.shape.block_size()
}

/// A change to the code moves some kernels. Another problem moves all of them, and their grids.
fn other_grids(work: [&GpuWork; 2]) -> Option<Evidence> {
    let [a, b] = work.map(|work| {
        let mut calls = TimedWork::of(work).calls;
        calls.truncate(200);
        calls
    });
    let only = |among: &[&(Kernel, KernelTime)], kernel: &Kernel| {
        let mut alike = among.iter().filter(|it| is_same_code(&it.0, kernel));
        alike
            .next()
            .filter(|_| alike.next().is_none())
            .map(|it| (*it).clone())
    };
    let pairs = a
        .iter()
        .filter_map(|it| Some([only(&a, &it.0)?, only(&b, &it.0)?]));
    let pairs =
        Vec::from_iter(pairs.filter(|[a, b]| a.1.seconds.max(b.1.seconds) >= MIN_TELLING_CALL_S));
    let threads = |pair: &[(Kernel, KernelTime); 2]| {
        pair.each_ref()
            .map(|it| it.0.shape.work_size().unwrap_or(0))
    };
    let of_grid = |pair| direction(threads(pair).map(|it| it as f64), MIN_TIME_FACTOR);
    let scaled = pairs.iter().find(|pair| of_grid(pair) != 0)?;
    let follows = |[a, b]: &[(Kernel, KernelTime); 2]| {
        a.1.calls == b.1.calls
            && direction([a.1.seconds, b.1.seconds], MIN_TIME_FACTOR) == of_grid(scaled)
    };
    (pairs.len() > 1 && pairs.iter().all(follows)).then(|| Evidence::OtherGrids {
        kernel: scaled[0].0.name.clone(),
        threads: threads(scaled),
    })
}

#[cfg(test)]
mod tests {
    use super::super::test_traces::work;
    use super::*;

    fn fires(a: &str, b: &str) -> bool {
        other_size([&work(a), &work(b)]).is_some()
    }

    #[test]
    fn uploads_of_another_size_are_found_unless_their_number_changed() {
        let a = "upload/12000000 2*1, upload/1500 1*0.01, k 600*0.03";
        assert!(fires(
            a,
            "upload/21000000 2*1, upload/2500 3*0.01, k 600*0.05"
        ));
        for (why, b) in [
            ("a copy was dropped", "upload/12000000 1*1, k 600*0.03"),
            ("copies were merged", "upload/24000000 1*2, k 600*0.03"),
            ("padding", "upload/12100000 2*1, k 600*0.03"),
            (
                "a table was added",
                "upload/12000000 2*1, upload/50000000 1*4, k 600*0.01",
            ),
        ] {
            assert!(!fires(a, b), "{why}");
        }
    }

    #[test]
    fn grids_are_found_only_if_every_kernel_follows_them() {
        let a = "gemm/400 23*2.7, relu/1600 23*0.04, randn 2*0.06";
        assert!(fires(a, "gemm/100 23*0.35, relu/400 23*0.01, randn 2*0.02"));
        for (why, b) in [
            (
                "the inputs are as large",
                "gemm/100 23*0.35, relu/400 23*0.01, randn 2*0.06",
            ),
            (
                "all got quicker",
                "gemm/400 23*1.3, relu/1600 23*0.02, randn 2*0.03",
            ),
            (
                "one kernel was retuned",
                "gemm/100 23*1.3, relu/1600 23*0.04, randn 2*0.06",
            ),
        ] {
            assert!(!fires(a, b), "{why}");
        }
    }
}
