//! Checks the mock of vast.ai, and bench's requests, against the official `vastai` client. The
//! tests cannot reach the real service, so that client is their evidence of what the API expects.

use crate::support::*;
use bench_core::model::Schedule;
use bench_host::image::name::ImageName;
use bench_host::image::publish;
use serde_json::{Value, json};

#[test]
#[ignore = "needs the vastai client"]
fn the_official_client_works_against_the_mock_and_sends_the_same_requests_as_bench() {
    let (project, mock) = crate::renting::project_and_mock("echo 'speed: 200.0 H/s'");
    mock.service().enforces_limits = false;
    let vastai = |arguments: &str| {
        let mut client = mock.direct_to_mock(project.command("vastai", arguments));
        // The client may check for updates. A dead proxy keeps it from reaching anything but the
        // mock.
        client
            .env("HTTPS_PROXY", "http://127.0.0.1:9")
            .env("VASTAI_NO_UPDATE_CHECK", "1");
        FinishedCommand::from(client.output().unwrap()).exits(0)
    };
    let query = "gpu_name=RTX_4090 num_gpus=1 cpu_arch=amd64 reliability>=0.98 disk_space>=12";
    vastai(&format!(
        "search offers '{query}' -o dph_total --limit 66 --storage 12 --raw"
    ))
    .says("\"machine_id\": 1100");

    let image = ImageName::parse(&format!("{}/public:1", mock.host), "").unwrap();
    let printed = publish::run_instructions(&image, true, &["--repeats".into(), "2".into()]);
    let pasted = printed
        .lines()
        .find_map(|line| line.trim().strip_prefix("vastai "))
        .unwrap();
    vastai(&pasted.replace("<OFFER_ID>", "102")).says("31");
    vastai("show instance 31 --raw").says("running");
    vastai("show instances --raw").says("\"id\": 31");
    wait_until(|| {
        vastai("logs 31 --tail 5000")
            .stdout
            .contains("already measured")
    });
    project.write("pasted.log", vastai("logs 31 --tail 5000").stdout);
    assert_eq!(
        project
            .run("report ../pasted.log")
            .gives("delta_pct=+100.0")
            .result_lines()
            .len(),
        1
    );
    vastai("destroy instance 31 -y");
    assert!(
        mock.service()
            .rented_instances()
            .all(|it| it.destroyed.is_some()
                && it.create_request["image_login"] == format!("-u USER -p TOKEN {}", mock.host))
    );

    let theirs = std::mem::take(&mut mock.service().requests);
    FinishedCommand::from(
        mock.rent_command(
            &project,
            "public",
            "--gpu-model RTX_4090 --yes -- --repeats 2",
        )
        .output()
        .unwrap(),
    )
    .gives("delta_pct=+100.0");
    let ours = std::mem::take(&mut mock.service().requests);
    for endpoint in ["search", "create", "list", "show", "logs", "destroy"] {
        let [theirs, mut ours] = [&theirs, &ours]
            .map(|all| normalised_request(&all.iter().find(|it| it.0 == endpoint).unwrap().1));
        if endpoint == "create" {
            // The printed `vastai` command leaves these fields to the user, so their values differ.
            // Check only that the official client sends fields with these names.
            for field in ["label", "env", "image_login", "cancel_unavail"] {
                ours["body"][field] = theirs["body"].get(field).unwrap().clone();
            }
            // A user types the run's options as flags, and bench sends the same options as a spec.
            let args = std::mem::replace(&mut ours["body"]["args"], json!(["--repeats", 2.0]));
            assert_eq!(args[0], "--spec");
            let spec = bench_core::store::spec::decode(args[1].as_str().unwrap()).unwrap();
            assert_eq!(spec.schedule, Schedule::Fixed { repeats: 2 });
        }
        for part in ["path", "query", "body"] {
            match ours[part].as_object() {
                Some(fields) => fields.iter().for_each(|(name, value)| {
                    assert_eq!(value, &theirs[part][name], "{endpoint} {name}")
                }),
                None => assert_eq!(ours[part], theirs[part], "{endpoint} {part}"),
            }
        }
    }
}

/// Removes the differences between requests that do not matter: ids in paths, spacing in embedded
/// JSON, and whether a number is quoted.
fn normalised_request(value: &Value) -> Value {
    match value {
        Value::String(path) if path.starts_with("/api") => regex::Regex::new(r"/\d+/")
            .unwrap()
            .replace(path, "/ID/")
            .into(),
        Value::String(text) => {
            serde_json::from_str(text).map_or(value.clone(), |inner| normalised_request(&inner))
        }
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(normalised_request).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| (name.clone(), normalised_request(field)))
            .collect(),
        other => other.clone(),
    }
}
