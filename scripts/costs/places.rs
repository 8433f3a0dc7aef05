//! Benchmarks the overhead of measuring remotely, over ssh, Slurm and Kubernetes. It uses the same
//! local servers and clusters as the integration tests.

use crate::{measure_cost, place_fixture, with_kubernetes, with_slurm, with_sshd};

/// Prints how much longer a run takes remotely than locally, once the remote caches are warm. It
/// also compares eight concurrent jobs with one.
pub fn places() {
    let median_seconds = |place: &place_fixture::PlaceFixture, arguments: &str| {
        let once = |_| measure_cost(&mut place.bench(arguments)).seconds;
        bench_core::stats::median((0..4).map(once).skip(1))
    };
    let print_overhead = |name: &str, place: &place_fixture::PlaceFixture, command: &str| {
        let local_seconds = median_seconds(place, "compare main new --repeats 2");
        let remote_seconds =
            median_seconds(place, &format!("{command} --repeats 2 {}", place.options));
        println!(
            "{name}: {:.1} s more than here",
            remote_seconds - local_seconds
        );
    };
    let print_image_overhead = |name: &str, place: &place_fixture::PlaceFixture, cluster: &str| {
        let registry = place_fixture::ClusterRegistry::start(place, cluster);
        print_overhead(
            name,
            place,
            &format!(
                "run --image {}",
                registry.publish(&place.project, "main new")
            ),
        );
    };
    let ((host, _sshd), (slurm, _slurm_lock), namespace) = (
        with_sshd::ssh_host(),
        with_slurm::cluster(),
        with_kubernetes::TestNamespace::new(),
    );
    for (name, place) in [
        ("ssh", &host),
        ("Slurm", &slurm),
        ("Kubernetes", &namespace.place),
    ] {
        print_overhead(&format!("a bundle by {name}"), place, "compare main new");
    }
    print_image_overhead("an image by Slurm", &slurm, "slurm");
    print_image_overhead("an image by Kubernetes", &namespace.place, "kubernetes");
    for (name, place) in [
        ("ssh", &host),
        ("Slurm", &slurm),
        ("Kubernetes", &namespace.place),
    ] {
        let concurrent_command = |count| {
            format!(
                "compare main new --repeats 5 --set pause=2 --gpus none {}",
                format!("{} ", place.options).repeat(count)
            )
        };
        let [one, eight] =
            [1, 8].map(|count| measure_cost(&mut place.bench(&concurrent_command(count))).seconds);
        println!(
            "eight at once by {name}: {eight:.1} s, which is {:.2} times as long as one",
            eight / one
        );
    }
}
