//! Tests of reading numbers and units in the many ways that programs print them. A misread number
//! would silently give a wrong result, so anything ambiguous must be an error.

use bench_core::model::{LaunchPurpose, LaunchTimeouts, Vars};
use bench_read::output::LaunchEvaluator;
use bench_read::output::{LineSplitter, OutputHandler, ProcessEnd};
use bench_read::readers::{ReaderSetup, WindowMode, Workload};
use bench_read::recipe::builtin;
use proptest::prelude::*;
use std::time::Duration;

/// Returns a proptest configuration with a fixed seed, so that every run tries the same cases.
pub fn deterministic_config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub fn observer<'a>(
    workload: &'a Workload,
    values: &'a Vars,
    timing: WindowMode,
) -> LaunchEvaluator<'a> {
    let setup = ReaderSetup {
        recipe: &workload.recipe,
        vars: values,
        folder: ".".as_ref(),
        purpose: LaunchPurpose::Measure,
        allow_missing: &[],
        on_reading: None,
    };
    LaunchEvaluator::new(
        workload.reader_kind,
        setup,
        timing,
        LaunchTimeouts::default(),
    )
}

/// Reads a program's output with this recipe. Returns each metric's name, value and unit, or the
/// error message.
pub fn read_metrics(
    workload: &Workload,
    output: &[u8],
) -> Result<Vec<(String, f64, String)>, String> {
    let values = workload.resolve_vars(&Vars::default()).unwrap();
    let mut observer = observer(workload, &values, WindowMode::WholeLaunch);
    let (mut lines, mut take) = (LineSplitter::default(), |at, line: &str| {
        observer.on_line(at, line)
    });
    lines.feed(Duration::ZERO, output, &mut take);
    lines.flush(&mut take);
    let observed = observer
        .finish(ProcessEnd::Stopped, Duration::from_secs(1))
        .map_err(|fault| fault.to_string())?;
    Ok(observed
        .values
        .samples
        .into_iter()
        .map(|it| (it.name, it.sample.value, it.unit))
        .collect())
}

fn parse_recipe(keys: &str, metric: &str) -> Workload {
    Workload::parse(&format!("run = 'x'\n{keys}\n[[metric]]\n{metric}"), "test").unwrap()
}

/// A metric that reads lines of the form `is VALUE UNIT`.
const ANY: &str = r"pattern = 'is (?P<value>\S+) *(?P<unit>.*)'";

fn is_near(value: f64, wanted: f64) -> bool {
    (value / wanted - 1.0).abs() < 1e-9
}

#[test]
fn common_number_and_unit_formats_are_read_in_base_units() {
    let cases = [
        ("990.0 MH/s", 990e6, "H/s"),
        ("1.010 GH/s", 1.01e9, "H/s"),
        ("900us", 900e-6, "s"),
        ("1.2ms", 1.2e-3, "s"),
        ("3 µs", 3e-6, "s"),
        ("1689370.62k", 1689370620.0, ""),
        ("1.5 million keys/s", 1.5e6, "key/s"),
        ("11.40M H/s", 11.4e6, "H/s"),
        ("209.715 Mhash/s", 209.715e6, "H/s"),
        ("2 MiB/s", 2097152.0, "B/s"),
        ("2 Mb/s", 2e6, "bit/s"),
        ("1.25it/s", 1.25, "it/s"),
        ("1.25s/it", 1.25, "s/it"),
        ("1600 ns/seed", 1.6e-6, "s/seed"),
        ("1,447.30 H/s", 1447.3, "H/s"),
        ("1'000'000 H/s", 1e6, "H/s"),
        ("1.5e+09 H/s", 1.5e9, "H/s"),
        ("2147483648 H/s", 2147483648.0, "H/s"),
        ("\x1b[1m12\x1b[0m \x1b[32mkH/s\x1b[0m\r", 12e3, "H/s"),
    ];
    for (printed, value, unit) in cases {
        let found =
            read_metrics(&parse_recipe("", ANY), format!("is {printed}").as_bytes()).unwrap();
        assert!(
            is_near(found[0].1, value) && found[0].2 == unit,
            "{printed}: {found:?}"
        );
    }
}

#[test]
fn what_is_ambiguous_is_an_error_that_quotes_the_line() {
    for printed in [
        "1447,30 H/s",
        "1.234.567 H/s",
        "5 mH/s",
        "1:05 min",
        "3 B keys/s",
        "n/a",
        "?",
        "-4 H/s",
        "1e999 H/s",
    ] {
        let fault =
            read_metrics(&parse_recipe("", ANY), format!("is {printed}").as_bytes()).unwrap_err();
        assert!(fault.contains(&format!("| is {printed}")), "{fault}");
    }
    assert!(
        read_metrics(&parse_recipe("", ANY), b"is 5 MH/s\nis 5 ms")
            .unwrap_err()
            .contains("another kind of unit")
    );
    assert_eq!(
        read_metrics(&parse_recipe("decimal = ','", ANY), b"is 1.447,30 H/s").unwrap()[0].1,
        1447.3
    );
}

#[test]
fn a_pattern_that_takes_part_of_a_number_or_unit_is_caught() {
    let cases = [
        (r"(?P<value>[\d.]+) H/s", "1,447.30 H/s"),
        (r"is (?P<value>\d+)", "is 12.5"),
        (r"(?P<value>[\d.]+) H/s", "1.5e9 H/s"),
    ];
    for (pattern, line) in cases {
        assert!(
            read_metrics(
                &parse_recipe("", &format!("pattern = '{pattern}'")),
                line.as_bytes()
            )
            .unwrap_err()
            .contains("longer number"),
            "{line}"
        );
    }
    for pattern in [
        r"(?P<value>[\d.]+)(?P<unit>s)",
        r"in (?P<value>\d+) (?P<unit>min)",
    ] {
        assert!(
            read_metrics(
                &parse_recipe("", &format!("pattern = '{pattern}'")),
                b"in 1 min 23.4s"
            )
            .unwrap_err()
            .contains("in parts")
        );
    }
    let fixed_unit = parse_recipe("", "pattern = 'is (?P<value>\\S+)'\nunit = 'MH/s'");
    assert_eq!(
        read_metrics(&fixed_unit, b"is 1.5 GH/s").unwrap()[0].1,
        1.5e9
    );
    assert_eq!(read_metrics(&fixed_unit, b"is 1.5").unwrap()[0].1, 1.5e6);
}

#[test]
fn readings_come_from_json_csv_headers_and_parts_of_the_output() {
    let json = parse_recipe("", "json = 'runs.*.speed'\njson_name = 'id'\nunit = 'kH/s'");
    let document =
        b"[info] hello\n{\n \"runs\": [{\"id\": \"x}\", \"speed\": 2},\n {\"id\": \"y\", \"speed\": 3e1}]\n}\n";
    assert_eq!(
        read_metrics(&json, document).unwrap(),
        [
            ("x}".into(), 2e3, "H/s".into()),
            ("y".into(), 3e4, "H/s".into())
        ]
    );
    let csv = parse_recipe(
        "",
        "section = '^name,n,(?P<unit>.+)'\npattern = '^(?P<name>\\w+),\\d+,(?P<value>[\\d.]+)'",
    );
    assert_eq!(
        read_metrics(&csv, b"name,n,ms\nsort,100,250.5\n").unwrap(),
        [("sort".into(), 0.2505, "s".into())]
    );
    let part = parse_recipe(
        "",
        &format!("{ANY}\nfrom = '^timed'\nuntil = '^done'\nreduce = 'mean'"),
    );
    assert_eq!(
        read_metrics(&part, b"is 9\ntimed\nis 1\nis 2\ndone\nis 9\n").unwrap()[0].1,
        1.5
    );
    for (reduce, wanted) in [
        ("median", 3.0),
        ("last", 3.0),
        ("max", 8.0),
        ("min", 1.0),
        ("mean", 4.0),
    ] {
        assert_eq!(
            read_metrics(
                &parse_recipe("", &format!("{ANY}\nreduce = '{reduce}'")),
                b"is 8\ris 1\ris 3\r"
            )
            .unwrap()[0]
                .1,
            wanted
        );
    }
}

/// A regex that generates fuzzing input from fragments that the readers look for, so that random
/// text reaches their branches.
const PIECES: &str = "(is |Total: |GPU0: | Private: 0x|[0-9]{1,4}|[.,:e+' -]|[kMGµm]|H/s|/|it|inf|\\x1b\\[2K|[\\r\\n\\x00{}\\[\\]\"]|\\PC){0,60}";

proptest! {
    #![proptest_config(deterministic_config())]

    #[test]
    fn a_printed_number_reads_back(whole in 1u64..1_000_000_000_000, cents in 0u32..100, power in 0usize..4, mark in "[,'_]?", glued: bool) {
        let digits: Vec<char> = whole.to_string().chars().collect();
        let groups: Vec<String> = digits.rchunks(3).rev().map(String::from_iter).collect();
        let line = format!("is {}.{cents:02}{}{}H/s", groups.join(&mark), if glued { "" } else { " " }, ["", "k", "M", "G"][power]);
        let wanted = (whole as f64 + f64::from(cents) / 100.0) * 1e3f64.powi(power as i32);
        prop_assert!(is_near(read_metrics(&parse_recipe("", ANY), line.as_bytes()).unwrap()[0].1, wanted), "{}", line);
        // A pattern that captures too little may give an error, but never a wrong number.
        for careless in [r"(?P<value>[\d.]+) ?(?P<unit>\S+)$", r"is (?P<value>\d+)", r"(?P<value>[\d.,]+)\D*$"] {
            if let Ok(found) = read_metrics(&parse_recipe("", &format!("pattern = '{careless}'")), line.as_bytes()) {
                prop_assert!(is_near(found[0].1, wanted) || found[0].2.is_empty() && is_near(found[0].1 * 1e3f64.powi(power as i32), wanted), "{} {:?}", line, found);
            }
        }
    }

    #[test]
    fn no_output_makes_a_reader_panic_or_return_an_unusable_value(text in PIECES, noise in prop::collection::vec(any::<u8>(), 0..20)) {
        static RECIPES: std::sync::LazyLock<Vec<Workload>> = std::sync::LazyLock::new(|| {
            let exact = builtin::named("profanity2").unwrap().replace("\"leading\"", "\"exact\"");
            let own = [parse_recipe("", ANY), parse_recipe("decimal = ','", r"pattern = '(?P<name>\pL*)(?P<value>[\d,]+)'"), parse_recipe("", "json = '*'")];
            builtin::ALL.iter().map(|it| it.1).chain([exact.as_str()]).map(|text| Workload::parse(text, "").unwrap()).chain(own).collect()
        });
        for recipe in RECIPES.iter() {
            let found = read_metrics(recipe, &[text.as_bytes(), &noise].concat()).unwrap_or_default();
            prop_assert!(found.iter().all(|(_, value, _)| value.is_finite() && *value > 0.0));
        }
    }
}
