//! Draws conclusions from the digests of the kernels' code: whether a kernel has changed, and whether
//! one that seems to be new has only been renamed.

use crate::model::{CodeChange, KernelId, KernelShape, Measurements, SideId};
use crate::regex;
use std::collections::BTreeMap;

/// Says whether the code differs between a kernel of the baseline and its counterpart in `side`.
/// Returns `None` if the run has not looked at any code.
pub fn change(
    measurements: &Measurements,
    side: SideId,
    kernels: [Option<KernelId>; 2],
) -> Option<CodeChange> {
    let code = measurements.code.as_ref()?;
    let is_a_copy = |id: &KernelId| measurements.kernels[*id].is_a_copy();
    let [Some(a), Some(b)] = kernels else {
        return Some(match kernels.iter().flatten().any(is_a_copy) {
            true => CodeChange::Unknown,
            false => CodeChange::Changed,
        });
    };
    let Some((of_a, of_b)) = code.versions(SideId::A, a).zip(code.versions(side, b)) else {
        return Some(CodeChange::Unknown);
    };
    // Sides that have loaded the same versions may still have picked different ones.
    let [a, b] = [a, b].map(|id| &measurements.kernels[id]);
    let may_differ = of_a.len() > 1 && (&a.shape, a.resources) != (&b.shape, b.resources);
    Some(match CodeChange::between(of_a, of_b) {
        CodeChange::Same if may_differ => CodeChange::Unknown,
        change => change,
    })
}

/// Pairs the baseline's and `side`'s `unpaired` kernels that have the same code and shape, or else the
/// same name but for a number at its end, as `torch.compile` gives its kernels.
pub fn renamed(
    measurements: &Measurements,
    side: SideId,
    mut unpaired: [Vec<KernelId>; 2],
) -> Vec<[KernelId; 2]> {
    let Some(code) = &measurements.code else {
        return Vec::new();
    };
    let by_code = |side: SideId, id: KernelId| {
        let digests = code.versions(side, id)?.iter().map(|it| it.own.as_str());
        Some(String::from_iter(digests)).filter(|it| !it.is_empty())
    };
    let by_stem = |_: SideId, id: KernelId| {
        let stem = regex!(r"^(\w+)_\d+$").captures(&measurements.kernels[id].name)?;
        Some(stem[1].to_owned())
    };
    let keys: [&dyn Fn(SideId, KernelId) -> Option<String>; 2] = [&by_code, &by_stem];
    let mut pairs = Vec::new();
    for key in keys {
        let mut groups: BTreeMap<(String, &KernelShape), [Vec<KernelId>; 2]> = BTreeMap::new();
        for (index, side) in [SideId::A, side].into_iter().enumerate() {
            for &id in &unpaired[index] {
                if let Some(key) = key(side, id) {
                    let group = groups.entry((key, &measurements.kernels[id].shape));
                    group.or_default()[index].push(id);
                }
            }
        }
        for [of_a, of_b] in groups.into_values() {
            if let ([a], [b]) = (&of_a[..], &of_b[..]) {
                pairs.push([*a, *b]);
                unpaired[0].retain(|it| it != a);
                unpaired[1].retain(|it| it != b);
            }
        }
    }
    pairs
}
