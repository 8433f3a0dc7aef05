//! Tests of renting from vast.ai, against an in-memory mock on tokio's paused clock. Time passes
//! instantly, so a thousand random sequences of API failures can be tried. None may leave an
//! instance running or exceed the cost limit.

use super::in_memory::InMemoryVast;
use crate::vast_mock::{
    InjectedFault, MockVast, NO_CREDIT, OFFER_GONE, StartBehaviour, TOO_FREQUENT, offer,
};
use bench_core::exit::Interrupted;
use bench_core::model::{RunSpec, Schedule};
use bench_host::image::registry::PublishedImageInfo;
use bench_host::places::RunTimeEstimate;
use bench_host::places::vast::{self, RentalContext, RentalJob, RentalQuote, RentalReport};
use bench_runner::interrupt::Interrupt;
use bench_vast::api::VastTransport;
use std::collections::HashSet;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// The size of the image that each rented machine downloads.
const GIGABYTES: f64 = 0.5;

fn job(models: &[&str], replicas: usize, max_cost: f64) -> RentalJob {
    let (gpu_models, image_info) = (
        models.iter().map(|it| it.to_string()).collect(),
        PublishedImageInfo {
            download_gigabytes: GIGABYTES,
            ..PublishedImageInfo::default()
        },
    );
    let [expected_run, longest_run, start_timeout] = [120, 400, 300].map(Duration::from_secs);
    RentalJob {
        image: "image".into(),
        image_info,
        gpu_models,
        replicas,
        gpu_count: 1,
        max_cost,
        spec: RunSpec {
            schedule: Schedule::Fixed { repeats: 2 },
            ..RunSpec::default()
        },
        run_time: RunTimeEstimate {
            expected: expected_run,
            longest: longest_run,
        },
        start_timeout,
        ..RentalJob::default()
    }
}

fn successful_results(report: &RentalReport) -> usize {
    report
        .results
        .iter()
        .filter(|result| result.record.is_ok())
        .count()
}

/// Returns a mock of vast.ai with random API failures, and with instances that may fail to start.
fn unreliable_service(random: &mut fastrand::Rng) -> MockVast {
    let mut service = MockVast::with_offers(6);
    service
        .instances
        .truncate(if random.u8(..10) == 0 { 30 } else { 2 });
    (
        service.seconds_until_listed,
        service.restarts_exited_containers,
    ) = (f64::from(random.u8(..20)), random.bool());
    let starts = [
        StartBehaviour::Normal,
        StartBehaviour::Normal,
        StartBehaviour::Normal,
        StartBehaviour::PullError,
        StartBehaviour::LoadsForever,
        StartBehaviour::Offline,
        StartBehaviour::NoGpu,
        StartBehaviour::Hangs,
    ];
    service.starts = (0..6).map(|_| *random.choice(&starts).unwrap()).collect();
    let anywhere = [
        &TOO_FREQUENT[..],
        &[
            InjectedFault::ResponseLost,
            InjectedFault::ResponseLost,
            InjectedFault::Response(503, ""),
            InjectedFault::Response(504, ""),
        ],
    ]
    .concat();
    let in_destroy = [r#"{"success":false}"#, r#"{"success":true}"#]
        .map(|body| InjectedFault::Response(200, body));
    let special = [
        (
            "create",
            [&OFFER_GONE[..], &[NO_CREDIT, InjectedFault::ResponseLost]].concat(),
        ),
        (
            "destroy",
            [
                &in_destroy[..],
                &[InjectedFault::Response(404, r#"{"error":"not_found"}"#)],
            ]
            .concat(),
        ),
    ];
    for endpoint in ["search", "create", "list", "show", "logs", "destroy"] {
        let possible = [
            &anywhere[..],
            special
                .iter()
                .find(|it| it.0 == endpoint)
                .map_or(&[], |it| &it.1),
        ]
        .concat();
        let faults = (0..12)
            .map(|_| (random.u8(..4) == 0).then(|| random.choice(&possible).unwrap().clone()));
        service.faults.insert(endpoint, faults.collect());
    }
    service
}

#[tokio::test(start_paused = true)]
async fn no_sequence_of_failures_leaves_an_instance_running_or_overspends() {
    let (mut with_results, mut cleanups) = (0, 0);
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let world = InMemoryVast::new(unreliable_service(&mut random));
        let (models, replicas) = (
            &["RTX_4090", "RTX_3060"][..random.usize(1..=2)],
            random.usize(1..=2),
        );
        let (job, interrupt) = (
            job(
                models,
                replicas,
                replicas as f64 * (0.05 + 0.1 * random.f64()),
            ),
            Interrupt::default(),
        );
        let moment = Duration::from_secs_f64(random.f64().powi(2) * 300.0);
        let report = match random.u8(..3) {
            0 => Some(world.rent(&job, &interrupt).await),
            1 => Some(
                tokio::join!(world.rent(&job, &interrupt), async {
                    (sleep(moment).await, interrupt.raise(Interrupted(2)))
                })
                .0,
            ),
            _ => timeout(moment, world.rent(&job, &interrupt)).await.ok(),
        };
        let report = match report {
            Some(report) => report.unwrap_or_default(),
            None => {
                cleanups += 1;
                sleep(Duration::from_secs(random.u64(6..1500))).await;
                vast::cleanup(&RentalContext {
                    vast: &world.client(),
                    data_folder: world.ledger_folder.path().into(),
                    interrupt: &interrupt,
                })
                .await
            }
        };
        with_results += usize::from(successful_results(&report) > 0);

        let service = world.service.borrow();
        assert!(
            report.billing_warnings.is_empty() && service.violations.is_empty(),
            "seed {seed}: {:?} {:?}",
            report.billing_warnings,
            service.violations
        );
        assert!(
            service
                .instances
                .iter()
                .all(|it| it.destroyed.is_none() == it.create_request.is_null()),
            "seed {seed}: a rented instance survived, or someone else's was destroyed"
        );
        assert_eq!(
            service
                .rented_instances()
                .map(|it| &it.label)
                .collect::<HashSet<_>>()
                .len(),
            service.rented_instances().count(),
            "seed {seed}"
        );
        let alive_at = |time: f64| {
            service
                .rented_instances()
                .filter(|it| it.created <= time && time < it.destroyed.unwrap())
                .count()
        };
        assert!(
            service
                .rented_instances()
                .all(|it| alive_at(it.created) <= models.len() * replicas),
            "seed {seed}: rented twice"
        );
        let spent: f64 = service
            .rented_instances()
            .map(|it| it.cost_in_dollars((&world).now(), GIGABYTES))
            .sum();
        assert!(
            spent <= job.max_cost,
            "seed {seed}: spent {spent} of {}",
            job.max_cost
        );
    }
    assert!(
        with_results > 200 && cleanups > 200,
        "{with_results} {cleanups}"
    );
}

#[tokio::test(start_paused = true)]
async fn twenty_machines_take_as_long_as_one_plus_the_rate_limit_delays() {
    let world = InMemoryVast::new(MockVast::with_offers(10));
    let report = world
        .rent(
            &job(&["RTX_4090", "RTX_3060"], 10, 5.0),
            &Interrupt::default(),
        )
        .await
        .unwrap();
    let service = world.service.borrow();
    assert_eq!(
        (successful_results(&report), service.violations.len()),
        (20, 0)
    );
    assert_eq!(
        service
            .rented_instances()
            .map(|it| it.offer["machine_id"].to_string())
            .collect::<HashSet<_>>()
            .len(),
        20
    );
    // The least possible time: rate limits space out two searches and twenty create requests, and
    // then the last machine must load and run.
    let (took, forced) = (
        world.began.elapsed().as_secs_f64(),
        6.0 + 19.0 * 4.5 + 150.0,
    );
    let longest_wait = service
        .rented_instances()
        .map(|it| it.destroyed.unwrap() - it.finishes)
        .fold(0.0, f64::max);
    println!(
        "took {took:.0} s, where {forced} s are forced; at most {longest_wait:.1} s from a result to its destroy"
    );
    assert!(
        took < forced + 20.0 && longest_wait < 15.0,
        "{took} {longest_wait}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_runs_an_old_copy_of_a_current_image_is_replaced() {
    let world = InMemoryVast::new(MockVast::with_offers(3));
    let starts = [StartBehaviour::OldRunner, StartBehaviour::Hangs];
    world.service.borrow_mut().starts.extend(starts);
    let mut job = job(&["RTX_4090"], 1, 1.0);
    job.image_info.labels.commits = vec!["a".into(), "b".into()];
    world.rent(&job, &Interrupt::default()).await.unwrap();
    assert_eq!(world.service.borrow().rented_instances().count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_fails_to_start_is_replaced_and_a_hung_one_affects_no_other() {
    for start in [
        StartBehaviour::PullError,
        StartBehaviour::LoadsForever,
        StartBehaviour::Offline,
        StartBehaviour::NoGpu,
        StartBehaviour::Hangs,
    ] {
        let world = InMemoryVast::new(MockVast::with_offers(3));
        world.service.borrow_mut().starts.push_back(start);
        world
            .service
            .borrow_mut()
            .inject_faults("create", OFFER_GONE.into_iter().take(1));
        let report = world
            .rent(
                &job(&["RTX_4090", "RTX_3060"], 1, 1.0),
                &Interrupt::default(),
            )
            .await
            .unwrap();
        assert_eq!(
            (
                successful_results(&report),
                world.service.borrow().rented_instances().count()
            ),
            if start == StartBehaviour::Hangs {
                (1, 2)
            } else {
                (2, 3)
            },
            "{start:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_is_listed_late_stays_in_the_ledger_until_it_is_destroyed() {
    let (world, interrupt) = (
        InMemoryVast::new(MockVast::with_offers(1)),
        Interrupt::default(),
    );
    world.service.borrow_mut().seconds_until_listed = 600.0;
    world
        .service
        .borrow_mut()
        .inject_faults("create", [InjectedFault::ResponseLost]);
    let report = world
        .rent(&job(&["RTX_4090"], 1, 1.0), &interrupt)
        .await
        .unwrap();
    let running = || {
        world
            .service
            .borrow()
            .rented_instances()
            .filter(|it| it.destroyed.is_none())
            .count()
    };
    assert_eq!((successful_results(&report), running()), (0, 1));
    let renter = RentalContext {
        vast: &world.client(),
        data_folder: world.ledger_folder.path().into(),
        interrupt: &interrupt,
    };
    for still_running in [1, 0] {
        vast::cleanup(&renter).await;
        assert_eq!(running(), still_running);
        sleep(Duration::from_secs(600)).await;
    }
    assert_eq!(
        std::fs::read_dir(world.ledger_folder.path().join("rentals"))
            .unwrap()
            .count(),
        0
    );
}

#[tokio::test(start_paused = true)]
async fn an_offer_that_ends_before_the_run_is_not_taken() {
    let world = InMemoryVast::new(MockVast::with_offers(1));
    for offer in &mut world.service.borrow_mut().offers {
        offer["duration"] = 300.into();
    }
    let refused = world
        .rent(&job(&["RTX_4090"], 1, 1.0), &Interrupt::default())
        .await;
    assert!(refused.is_err() && world.service.borrow().rented_instances().count() == 0);
}

#[tokio::test(start_paused = true)]
async fn a_destroy_that_keeps_failing_is_reported_and_retried_on_resume() {
    let (world, interrupt) = (
        InMemoryVast::new(MockVast::with_offers(1)),
        Interrupt::default(),
    );
    world.service.borrow_mut().inject_faults(
        "destroy",
        vec![InjectedFault::Response(404, crate::vast_mock::BAD_KEY); 99],
    );
    let report = world
        .rent(&job(&["RTX_4090"], 1, 1.0), &interrupt)
        .await
        .unwrap();
    assert!(
        successful_results(&report) == 1
            && report.billing_warnings[0].ends_with("vastai destroy instance 31 -y"),
        "{report:?}"
    );
    world.service.borrow_mut().faults.clear();
    sleep(Duration::from_secs(5)).await;
    let resumed = vast::resume(&RentalContext {
        vast: &world.client(),
        data_folder: world.ledger_folder.path().into(),
        interrupt: &interrupt,
    })
    .await;
    assert!(
        successful_results(&resumed) == 1
            && world
                .service
                .borrow()
                .rented_instances()
                .all(|it| it.destroyed.is_some())
    );
}

#[tokio::test(start_paused = true)]
async fn offers_are_ranked_by_the_whole_cost_and_a_whole_machine_is_preferred() {
    let with = |id: u64, price: f64, field: &str, value: f64| {
        let mut offer = offer(id, "X", price);
        offer[field] = value.into();
        offer
    };
    let mut service = MockVast::default();
    service.offers = vec![
        with(1, 0.3, "inet_down_cost", 0.2),
        with(2, 0.3, "inet_down", 5.0),
        with(3, 0.1, "reliability", 0.9),
    ];
    service.offers.extend([
        with(4, 0.4, "gpu_frac", 0.5),
        with(5, 0.43, "gpu_frac", 1.0),
        with(6, 0.6, "gpu_frac", 1.0),
    ]);
    let world = InMemoryVast::new(service);
    let plan = RentalQuote::make(&world.client(), &job(&["X"], 1, 1.0))
        .await
        .unwrap();
    assert_eq!(
        plan.slots[0]
            .offers
            .iter()
            .map(|offer| offer.id)
            .collect::<Vec<_>>(),
        [5, 4, 6, 2, 1]
    );
}
