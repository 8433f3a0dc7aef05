//! Tests the comparison of arrays on files that are put together here, byte by byte.

use super::element::ElementType;
use super::*;
use crate::recipe::{OutputRule, Tolerance};
use half::{bf16, f16};
use safetensors::Dtype;
use tempfile::NamedTempFile;

fn saved(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

fn npy_with(dtype: &str, order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {dtype}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    let length = (header.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), data].concat()
}

fn bytes_of(numbers: &[f32]) -> Vec<u8> {
    numbers.iter().flat_map(|it| it.to_le_bytes()).collect()
}

fn npy(numbers: &[f32]) -> Vec<u8> {
    npy_with(
        "'<f4'",
        "False",
        &format!("({},)", numbers.len()),
        &bytes_of(numbers),
    )
}

fn comparer(file: &str, tolerance: Option<Tolerance>) -> OutputComparer {
    let file = file.to_owned();
    OutputComparer::new(OutputRule { file, tolerance })
}

fn outcome(comparer: &mut OutputComparer, a: &[u8], b: &[u8]) -> String {
    let [a, b] = [a, b].map(saved);
    let found =
        (comparer.learn_from(a.path())).and_then(|()| comparer.mismatch([a.path(), b.path()]));
    match found {
        Ok(None) => "agrees".to_owned(),
        Ok(Some(mismatch)) => mismatch.to_string(),
        Err(error) => format!("{error:#}"),
    }
}

#[track_caller]
fn assert_outcome(a: &[u8], b: &[u8], expected: &str) {
    let found = outcome(&mut comparer("o.npy", None), a, b);
    assert!(found.contains(expected), "{found}");
}

/// Returns 200 sums of 4,096 random products, each added up in the order and precision of `sum`.
fn dot_products(sum: impl Fn(Vec<[f32; 2]>) -> f32) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut terms = || Vec::from_iter((0..4096).map(|_| [(); 2].map(|()| random.f32() - 0.5)));
    npy(&Vec::from_iter((0..200).map(|_| sum(terms()))))
}

#[test]
fn a_reordered_sum_agrees_and_a_narrower_type_does_not() {
    let with = |round: fn(f32) -> f32| {
        dot_products(|it| it.iter().map(|[x, y]| round(*x) * round(*y)).sum())
    };
    let a = with(|it| it);
    assert_outcome(
        &a,
        &dot_products(|it| it.iter().rev().map(|[x, y]| x * y).sum()),
        "agrees",
    );
    assert_outcome(
        &a,
        &with(|it| f16::from_f32(it).to_f32()),
        "of its 200 numbers",
    );
    assert_outcome(
        &a,
        &with(|it| bf16::from_f32(it).to_f32()),
        "of its 200 numbers",
    );
}

#[test]
fn one_wrong_number_is_named_whatever_else_the_array_holds() {
    let mut a = vec![0.5; 100_000];
    (a[0], a[1], a[2], a[3]) = (f32::NAN, f32::INFINITY, f32::MIN, f32::MIN);
    assert_outcome(&npy(&a), &npy(&a), "agrees");
    for (index, wrong, expected) in [
        (
            99_998,
            0.501,
            "in 1 of its 100000 numbers. The worst, at [99998], is 5.00999987e-1 in",
        ),
        (0, 0.5, "at [0], is 5.00000000e-1 in place of NaN"),
        (1, f32::NEG_INFINITY, "is -inf in place of inf"),
        (7, f32::NAN, "at [7], is NaN"),
    ] {
        let mut b = a.clone();
        b[index] = wrong;
        assert_outcome(&npy(&a), &npy(&b), expected);
    }
}

#[test]
fn shape_and_type_count_but_the_order_in_the_file_does_not() {
    let (rows, columns) = (
        bytes_of(&[1., 2., 3., 4., 5., 6.]),
        bytes_of(&[1., 4., 2., 5., 3., 6.]),
    );
    let a = npy_with("'<f4'", "False", "(2, 3)", &rows);
    assert_outcome(&a, &npy_with("'<f4'", "True", "(2, 3)", &columns), "agrees");
    assert_outcome(
        &a,
        &npy_with("'<f4'", "True", "(2, 3)", &rows),
        "in 4 of its 6",
    );
    assert_outcome(
        &a,
        &npy_with("'<f4'", "False", "(3, 2)", &rows),
        "shape [3, 2] in place of [2, 3]",
    );
    assert_outcome(
        &a,
        &npy_with("'<i4'", "False", "(2, 3)", &rows),
        "type int32 in place of float32",
    );
    let whole = |it: i64| npy_with("'>i8'", "False", "(1,)", &it.to_be_bytes());
    assert_outcome(&whole(-2), &whole(3), "is 3 in place of -2");
    assert_outcome(&whole(i64::MAX), &whole(i64::MAX - 1), "in 1 of its 1");
}

#[test]
fn a_large_column_hides_no_error_in_a_small_one_but_allows_for_its_rounding() {
    let table = |value: f64, noise: f64| {
        let numbers = (0..50).flat_map(|row| [1.7e12 + f64::from(row), value, noise]);
        let data = Vec::from_iter(numbers.flat_map(f64::to_le_bytes));
        npy_with("'<f8'", "False", "(50, 3)", &data)
    };
    assert_outcome(&table(0.5, 1e-4), &table(0.5, -2e-4), "agrees");
    assert_outcome(&table(0.5, 0.0), &table(0.4, 0.0), "in 50 of its 150");
}

#[test]
fn a_check_that_zeros_would_pass_is_refused() {
    let (a, tolerance) = (
        npy(&[1e-4; 100]),
        Tolerance {
            relative: 1e-3,
            absolute: 1e-3,
        },
    );
    assert!(outcome(&mut comparer("o.npy", Some(tolerance)), &a, &a).contains("zeros would pass"));
    for nothing in [0.0, f32::NAN] {
        assert_outcome(
            &npy(&[nothing; 100]),
            &npy(&[nothing; 100]),
            "computes nothing",
        );
    }
}

#[test]
fn the_baselines_own_scatter_widens_the_tolerance_but_not_without_limit() {
    let [a, again, random] = [1.0, 1.001, 1.5].map(|it| saved(&npy(&[it; 100])));
    let mut comparer = comparer("o.npy", None);
    assert!(comparer.learn_scatter([a.path(), again.path()]).unwrap());
    assert_eq!(
        outcome(&mut comparer, &npy(&[1.0; 100]), &npy(&[0.997; 100])),
        "agrees"
    );
    assert_ne!(
        outcome(&mut comparer, &npy(&[1.0; 100]), &npy(&[0.99; 100])),
        "agrees"
    );
    assert!(comparer.learn_scatter([a.path(), random.path()]).is_err());
}

#[test]
fn a_sum_that_is_near_zero_by_chance_keeps_the_scale_of_earlier_ones() {
    let mut comparer = comparer("o.npy", None);
    for pair in [[1000.0, 1000.01], [0.5, 0.51]] {
        assert_eq!(
            outcome(&mut comparer, &npy(&pair[..1]), &npy(&pair[1..])),
            "agrees"
        );
    }
}

#[test]
fn the_narrow_types_are_decoded() {
    for (dtype, bytes, expected) in [
        (
            Dtype::F8_E4M3,
            &[0x7e, 0xb8, 0x01][..],
            &[448.0, -1.0, 1.0 / 512.0][..],
        ),
        (Dtype::F8_E5M2, &[0x7b, 0xbc], &[57344.0, -1.0]),
        (Dtype::BF16, &[0xc0, 0x3f], &[1.5]),
        (Dtype::I16, &[0xfe, 0xff], &[-2.0]),
    ] {
        let mut numbers = Vec::new();
        ElementType::of_safetensors(dtype).decode(bytes, &mut numbers);
        assert_eq!(numbers, expected);
    }
}

#[test]
fn a_damaged_file_gets_an_error_that_names_the_cause() {
    let whole = npy(&[1.0; 100]);
    let tensors = |header: &str| [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
    for (name, bytes, cause) in [
        ("o.npy", whole[..300].to_vec(), "cut short, at 300 of"),
        ("o.npy", whole[..30].to_vec(), "header is cut short"),
        ("o.npy", whole.repeat(2), "after its last array"),
        ("o.npy", Vec::new(), "does not start as"),
        (
            "o.npy",
            b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(),
            "longer than 4 KiB",
        ),
        (
            "o.npy",
            npy_with("'|O'", "False", "(1,)", b"pickle"),
            "never unpickles",
        ),
        (
            "o.npy",
            npy_with("[('x', '<f4')]", "False", "(1,)", &[0; 4]),
            "structured",
        ),
        (
            "o.npy",
            npy_with("'<f4'", "False", "(4294967296, 4294967296)", &[]),
            "limit",
        ),
        (
            "o.npy",
            npy_with("'<f4'", "False", "(-1,)", &[]),
            "malformed",
        ),
        ("o.npz", whole.clone(), "no zip archive"),
        ("o.safetensors", whole.clone(), "does not start with"),
        ("o.safetensors", tensors("{"), "malformed"),
        (
            "o.safetensors",
            tensors(r#"{"x":{"dtype":"F32","shape":[9],"data_offsets":[0,36]}}"#),
            "cut short, at",
        ),
    ] {
        let error = check_is_whole(saved(&bytes).path(), name).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{cause}: {error:#}");
    }
}

#[test]
fn no_damage_makes_the_comparison_panic() {
    let (whole, mut random) = (npy(&[1.0; 4]), fastrand::Rng::with_seed(2));
    for _ in 0..500 {
        let mut damaged = whole.clone();
        damaged[random.usize(..whole.len())] = *random.choice(b"019(<|>cUVf',x\0").unwrap();
        assert!(!outcome(&mut comparer("o.npy", None), &damaged, &whole).is_empty());
    }
}
