//! Benchmarks the overhead of measuring remotely, over ssh, Slurm and Kubernetes. It uses the same
//! local servers and clusters as the integration tests.

use crate::{measure_cost, place_fixture, with_kubernetes, with_slurm, with_sshd};

/// Prints how much longer a run takes remotely than locally, once the remote caches are warm. It
/// also compares eight concurrent jobs with one.
pub fn places() {
    let seconds = |away: &place_fixture::PlaceFixture, arguments: &str| {
        let once = |_| measure_cost(&mut away.bench(arguments)).seconds;
        bench_core::stats::median((0..4).map(once).skip(1))
    };
    let overhead = |name: &str, away: &place_fixture::PlaceFixture, what: &str| {
        let here = seconds(away, "compare main new --repeats 2");
        let there = seconds(away, &format!("{what} --repeats 2 {}", away.options));
        println!("{name}: {:.1} s more than here", there - here);
    };
    let image_on = |name: &str, away: &place_fixture::PlaceFixture, cluster: &str| {
        let registry = place_fixture::ClusterRegistry::start(away, cluster);
        overhead(
            name,
            away,
            &format!(
                "run --image {}",
                registry.publish(&away.project, "main new")
            ),
        );
    };
    let ((host, _sshd), (slurm, _turn), space) = (
        with_sshd::ssh_host(),
        with_slurm::cluster(),
        with_kubernetes::TestNamespace::new(),
    );
    for (name, away) in [
        ("ssh", &host),
        ("Slurm", &slurm),
        ("Kubernetes", &space.place),
    ] {
        overhead(&format!("a bundle by {name}"), away, "compare main new");
    }
    image_on("an image by Slurm", &slurm, "slurm");
    image_on("an image by Kubernetes", &space.place, "kubernetes");
    for (name, away) in [
        ("ssh", &host),
        ("Slurm", &slurm),
        ("Kubernetes", &space.place),
    ] {
        let sleeping = |count| {
            format!(
                "compare main new --repeats 5 --set pause=2 --gpus none {}",
                format!("{} ", away.options).repeat(count)
            )
        };
        let [one, eight] =
            [1, 8].map(|count| measure_cost(&mut away.bench(&sleeping(count))).seconds);
        println!(
            "eight at once by {name}: {eight:.1} s, which is {:.2} times as long as one",
            eight / one
        );
    }
}
