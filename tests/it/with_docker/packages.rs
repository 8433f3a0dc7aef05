//! Tests of images whose sides differ in their Python packages.

use super::DockerProject;
use crate::package_index::{PRINTS_SPEED, python_recipe, with_two_wheels};

#[test]
#[ignore = "needs Docker"]
fn each_sides_packages_are_installed_while_the_image_is_built() {
    let docker = DockerProject::new("");
    let recipe = format!("name = '{}'\nbuild = ''\n{}", docker.1, python_recipe());
    docker
        .0
        .commit("main", &[("bench.toml", &recipe), ("run.py", PRINTS_SPEED)]);
    let base = std::env::var("TEST_PYTHON_IMAGE").expect("scripts/test makes it");
    let build =
        |sides: &str| docker.bench(&format!("build {sides}"), &[("BENCH_BASE_IMAGE", &base)]);
    let built = build(&with_two_wheels(&docker.0)).exits(0);
    let image = built.last_line();
    docker
        .docker(&format!(
            "run --rm --network none --user 1234 {image} --repeats 2"
        ))
        .gives("a_value=100 b_value=110")
        .says("lib (1.0 in A, 2.0 in B)")
        .never_says("installing");
    build("--with lib --with 'lib -i https://me:hunter22@127.0.0.1:9'")
        .refuses("would be stored in the image")
        .never_says("hunter22");
}
