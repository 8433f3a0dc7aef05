//! Words the evidence that a check found, with what the user can do about it.

use crate::model::units::DisplayScale;
use crate::model::{Check, Doubt, Evidence, Retuning};
use crate::text::printable;

/// Words a doubt as a warning, or as a note if it was accepted.
pub fn doubt(doubt: &Doubt) -> String {
    let [a, b] = doubt.sides.map(|side| side.to_string());
    let (check, found) = (doubt.check, evidence(&doubt.evidence, [&a, &b]));
    match doubt.is_accepted {
        true => format!("the check `{check}` is accepted: {found}"),
        false => format!("check `{check}`: {found}. {}", advice(&doubt.evidence)),
    }
}

/// Returns the sentences that say how to get a verdict in spite of `evidence`.
pub fn advice(evidence: &Evidence) -> String {
    let check = evidence.check();
    let fix = match check {
        Check::Answers => "For a wider tolerance, match the line under `agree`. ",
        Check::Timer => "The timer must wait for all of the work, on every stream and thread. ",
        Check::KernelTime => "To compare all of the work, measure the program's own figure. ",
        Check::Dependencies if matches!(evidence, Evidence::OtherVersion { .. }) => {
            "If the command starts another Python than `python3`, activate that one's environment \
             before you run bench. Start Python without -I, -E or -S. "
        }
        Check::Dependencies if *evidence == Evidence::SamePackages => {
            "Name versions that differ, of a package that the program imports. Start Python without \
             -I, -E or -S. If the package is this very project, run bench outside its checkout. "
        }
        Check::Dependencies => {
            "To give each side its own, pass --with once for each, or install them in the recipe's \
             `build`, as with `pip install -r requirements.txt`. "
        }
        Check::Tuning => {
            return "The adaptive schedule does that, given enough --max-time. To compare these \
                    picks as they are, pass --accept tuning"
                .into();
        }
        Check::Benchmark => {
            return "To let each side run its own, pass --accept benchmark, or take the file out \
                    of the recipe's `benchmark`"
                .into();
        }
        Check::Errors | Check::Size | Check::Work | Check::UnevenLine | Check::SharedGpu => "",
    };
    format!("{fix}If the difference is intended, pass --accept {check}")
}

fn amount(value: f64, unit: &str) -> String {
    DisplayScale::fitting(value, unit).show(value)
}

fn seconds(values: &[f64; 2]) -> [String; 2] {
    values.map(|value| amount(value, "s"))
}

/// Describes the evidence in one line, in which the sides are called `a` and `b`.
pub fn evidence(evidence: &Evidence, [a, b]: [&str; 2]) -> String {
    let sentence = match evidence {
        Evidence::Trouble {
            is_in_candidate,
            line,
        }
        | Evidence::UnevenLine {
            is_in_candidate,
            line,
        } => format!(
            "only {} prints `{line}`",
            if *is_in_candidate { b } else { a }
        ),
        Evidence::OtherAnswer { lines } | Evidence::OtherSize { lines } => {
            format!("{a} prints `{}`, and {b} prints `{}`", lines[0], lines[1])
        }
        Evidence::OtherUploads { bytes } => {
            let [of_a, of_b] = bytes.map(|bytes| amount(bytes as f64, "B"));
            format!(
                "{a} copies {of_a} to the GPU, and {b} copies {of_b} in as many parts, so the \
                 problem's size seems to differ"
            )
        }
        Evidence::OtherGrids { kernel, threads } => format!(
            "`{kernel}` runs {} threads in {a} and {} in {b}, and the other kernels' times follow \
             that, so the problem's size seems to differ",
            threads[0], threads[1]
        ),
        Evidence::LaunchUnchanged {
            metric,
            timed_s,
            launch_s,
        } => {
            let ([timed_a, timed_b], [launch_a, launch_b]) = (seconds(timed_s), seconds(launch_s));
            format!(
                "`{metric}` covers {timed_a} of a launch of {launch_a} in {a}, and {timed_b} of \
                 {launch_b} in {b}, so one side does work outside its timer"
            )
        }
        Evidence::ShorterThanGpuWork {
            metric,
            timed_s,
            gpu_s,
            kernel,
            calls,
        } => {
            let ([timed_a, timed_b], [gpu_a, gpu_b]) = (seconds(timed_s), seconds(gpu_s));
            format!(
                "`{metric}` is {timed_a} for {gpu_a} of GPU work in {a}, and {timed_b} for {gpu_b} \
                 in {b}, with {} and {} calls of `{kernel}`, so one side's timer misses that work",
                calls[0], calls[1]
            )
        }
        Evidence::GpuWorkUnchanged {
            metric,
            factor,
            kernel,
            calls,
        } => format!(
            "`{metric}` differs {factor:.1}-fold, although the launches take as long and run the \
             same kernels, with {} calls of `{kernel}` in {a} and {} in {b}",
            calls[0], calls[1]
        ),
        Evidence::FewerCalls { kernel, calls } => format!(
            "the calls of `{kernel}` go from {} in {a} to {} in {b}, and no other kernel makes up \
             for that, so one side skips work or remembers its result",
            calls[0], calls[1]
        ),
        Evidence::OtherCallCount {
            kernel,
            calls,
            total_s,
        } => {
            let [total_a, total_b] = seconds(total_s);
            format!(
                "the rows give the time of one call, but {a} makes {} calls of `{kernel}` in \
                 {total_a}, and {b} makes {} in {total_b}",
                calls[0], calls[1]
            )
        }
        Evidence::OtherCallSize { kernel, threads } => format!(
            "the rows give the time of one call, but a call of `{kernel}` runs {} threads in {a} \
             and {} in {b}, and its time follows that",
            threads[0], threads[1]
        ),
        Evidence::UnmeasuredKernels { kernel, total_s } => {
            let [total_a, total_b] = seconds(total_s);
            format!(
                "GPU work that no row covers takes {total_a} in {a} and {total_b} in {b}; it grows \
                 most in `{kernel}`"
            )
        }
        Evidence::UnconfirmedTuning { file } => format!(
            "{a} and {b} each keep an autotuner's picks, as in {file}, so their difference may be \
             luck, and it was not measured again on fresh picks"
        ),
        Evidence::OtherPins {
            package,
            file,
            versions,
        } => format!(
            "{file} asks for {package}{} in {a} and {package}{} in {b}, but that could not \
             be arranged, so they ran on what is installed",
            versions[0], versions[1]
        ),
        Evidence::OtherVersion {
            is_in_candidate,
            package,
            versions: [given, loaded],
        } => format!(
            "{} was to run on {package} {given}, but loaded {loaded}",
            if *is_in_candidate { b } else { a }
        ),
        Evidence::SamePackages => {
            format!("{a} and {b} ask for other packages, but loaded none that differs")
        }
        Evidence::OnlyBenchmarkChanged { files } => format!(
            "{a} and {b} ran the same code: they differ in {}, where every side gets the \
             baseline's, and in nothing else that they read",
            files.join(", ")
        ),
        Evidence::UnevenSharing { launches, of } => format!(
            "another process used the GPU during {} of {a}'s {of} launches, and {} of {b}'s",
            launches[0], launches[1]
        ),
    };
    printable(&sentence)
}

pub fn retuning(retuning: &Retuning) -> String {
    let Retuning {
        sides: [a, b],
        file,
        times,
        ..
    } = retuning;
    let outcome = match retuning.ranges.is_empty() {
        true => "it held each time",
        false => "it varied with them, and the interval allows for that",
    };
    format!(
        "{} may hold an autotuner's picks, so the difference between {a} and {b} was measured \
         again on {times} fresh sets of such files; {outcome}",
        printable(file)
    )
}
