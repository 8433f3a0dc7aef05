//! Tests what `--kernels` and `--explain` say about machine code. The real CUDA compiler makes each side's
//! cubin, and the fake CUDA program loads it and reports the kernels' times, so no GPU is needed.
#![cfg(target_os = "linux")]

use crate::fake_cuda::*;
use crate::support::*;
use std::os::unix::fs::PermissionsExt;

const SOURCE: &str = r#"
__constant__ float weights[2] = {1, 2};
namespace { __global__ void scale(float *x) { x[threadIdx.x] *= weights[0]; } }
void keep(float *x) { scale<<<1, 1>>>(x); }
extern "C" __global__ void mix(float *x, int n) {
    float kept[48], sum = 0;
    for (int i = 0; i < 48; i++) kept[i] = x[i * n];
    __syncthreads();
    for (int i = 0; i < 48; i++) x[i] = sum += kept[i] * kept[47 - i];
    x[n] = sum;
}
"#;
/// The symbol of `scale`, whose namespace has a name that differs from build to build.
const SCALE: &str = "_ZN12_GLOBAL__N_15scaleEPf";

/// One side: its source, the compiler's options, and the fake program's steps.
type CudaSide<'a> = (&'a str, &'a str, &'a str);

fn project(a: CudaSide, b: CudaSide) -> TestProject {
    let recipe = format!("build = 'sh build.sh'\n{RECIPE}");
    let program = format!("cuda init cubin:k.cubin $(cat steps) {SPEED}");
    let project = cuda_project(&recipe, &program, &program);
    for (branch, (source, options, steps)) in [("old", a), ("newer", b)] {
        let build = format!("nvcc -cubin -arch=sm_90 {options} \"$PWD/k.cu\"");
        project.commit(
            branch,
            &[("k.cu", source), ("build.sh", &build), ("steps", steps)],
        );
    }
    project
}

fn tools() -> String {
    std::env::var("TEST_NVCC_FOLDER").expect("scripts/test sets it")
}

fn compare(project: &TestProject, options: &str) -> FinishedCommand {
    let path = format!("{}:{}", tools(), std::env::var("PATH").unwrap());
    let arguments = format!("compare old newer --json ../r.json {options}");
    project
        .run_with_env(&arguments, &[("PATH", &path)])
        .exits(0)
}

#[test]
#[ignore = "needs nvcc"]
fn only_a_change_of_a_kernels_own_machine_code_counts_as_one() {
    let steps = format!("mix:9000:5 {SCALE}:1000:5");
    for (from, to, expected) in [
        (
            "__constant__",
            "// A comment.\n__global__ void more() {}\n__constant__",
            ["same", "same"],
        ),
        ("x[n] = sum", "x[n] = sum * 3", ["changed", "same"]),
        ("{1, 2}", "{1, 3}", ["unknown", "unknown"]),
    ] {
        let edited = SOURCE.replace(from, to);
        let project = project(
            (SOURCE, "-lineinfo", &steps),
            (&edited, "-lineinfo", &steps),
        );
        let ran = compare(&project, "--explain");
        assert_eq!(
            Vec::from_iter(field_by_kernel(&ran, "code").into_values()),
            expected
        );
        let says_none = ran.stdout.contains("No kernel's code has changed in B.");
        assert_eq!(says_none, expected == ["same", "same"]);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn a_renamed_kernel_is_paired_and_a_time_that_moved_without_its_code_is_pointed_out() {
    let renamed = SOURCE.replace("void mix", "void blend");
    let project = project((SOURCE, "", "mix:9000:5"), (&renamed, "", "blend:12000:5"));
    let ran = compare(&project, "--kernels").says("same code; now blend");
    assert_kernel_verdicts(&ran, &[("mix", "slower")]);
    ran.says("`mix` takes another time in B with the same code and launch shape")
        .never_says("Its code");
}

#[test]
#[ignore = "needs nvcc"]
fn spills_lead_the_summary_and_the_counts_are_cuobjdumps() {
    let project = project(
        (SOURCE, "", "mix:9000:5:8:1024:64"),
        (SOURCE, "-maxrregcount 24", "mix:18000:5:8:1024:24"),
    );
    let ran = compare(&project, "--explain --workdir ../bundle");
    let count = |side: &str, wanted: &dyn Fn(&str) -> bool| {
        let dump = format!("-sass -fun mix ../bundle/{side}/tree/k.cubin");
        let mut cuobjdump = project.command(&format!("{}/cuobjdump", tools()), &dump);
        let listing =
            FinishedCommand::from(cuobjdump.env("PATH", tools()).output().unwrap()).stdout;
        listing
            .lines()
            .filter(|it| it.contains(";") && wanted(it))
            .count()
    };
    let [a, b] = ["a", "b"].map(|side| count(side, &|_| true));
    let spills = count("b", &|it| it.contains("LDL") || it.contains("STL"));
    let summary = format!(
        "`mix` is slower by 100% a call, which is 100% of all changes in kernels and copies. Its code has changed: \
        it now has {spills} spills to local memory, its instructions went from {a} to {b} and its occupancy \
        went from 50% to 100%."
    );
    ran.says(&summary)
        .says("50%, limited by registers")
        .says("compile with -lineinfo");
    project.run("report ../r.json").says(&summary);
    project
        .run("report ../r.json --format markdown")
        .says("spills to local memory");
    project
        .run("report ../r.json --format html")
        .says("<span class=\"added\">+STL");
}

#[test]
#[ignore = "needs nvcc"]
fn the_line_that_changed_is_found_although_all_lines_have_moved() {
    let edited = format!("\n\n{}", SOURCE.replace("x[n] = sum", "x[n] = sum / x[99]"));
    let project = project(
        (SOURCE, "-lineinfo", "mix:9000:5"),
        (&edited, "-lineinfo", "mix:9900:5"),
    );
    compare(&project, "--explain")
        .says("The line that changed most is k.cu:12.")
        .says("x[n] = sum / x[99];");
}

#[test]
#[ignore = "needs nvcc"]
fn without_a_disassembler_the_cubin_itself_gives_the_instructions() {
    let edited = SOURCE.replace("x[n] = sum", "x[n] = sum / x[99]");
    let project = project((SOURCE, "", "mix:9000:5"), (&edited, "", "mix:9900:5"));
    let build = format!("--build 'PATH={}:$PATH sh build.sh'", tools());
    project
        .run(&format!("compare old newer --explain {build}"))
        .says("Its code has changed: its instructions went from")
        .says("put the CUDA toolkit's nvdisasm on PATH");
}

/// Compares two versions of `mix` with `script` in the place of `ncu`. It finds its log file in `$log`.
fn compare_with_ncu(script_text: &str) -> (TestProject, FinishedCommand) {
    let edited = SOURCE.replace("x[n] = sum", "x[n] = sum / x[99]");
    let project = project((SOURCE, "", "mix:9000:5"), (&edited, "", "mix:18000:5"));
    let options = r#"case "$*" in *"--clock-control none"*'regex:^(mix)$'*) ;; *) exit 1 ;; esac
        while [ "$1" != --log-file ]; do shift; done; log=$2; shift 2"#;
    let ncu = project.path("lib/ncu");
    std::fs::write(&ncu, script(&format!("{options}\n{script_text}"))).unwrap();
    std::fs::set_permissions(&ncu, PermissionsExt::from_mode(0o755)).unwrap();
    let (lib, path) = (project.path("lib"), std::env::var("PATH").unwrap());
    let path = format!("{}:{}:{path}", lib.display(), tools());
    let arguments = "compare old newer --explain --json ../r.json";
    let ran = project.run_with_env(arguments, &[("PATH", &path)]).exits(0);
    (project, ran)
}

#[test]
#[ignore = "needs nvcc"]
fn the_counters_are_those_of_the_rows_own_shape() {
    let (project, ran) = compare_with_ncu(
        r#""$@" || exit; grep -q 18000 steps && share=12.4 bytes=800,000,000 || share=88.6 bytes=200,000,000
cat > "$log" <<END
==PROF== Connected to process 7 (cuda)
"ID","Kernel Name","Block Size","Grid Size","dram__bytes.sum","dram__throughput.avg.pct_of_peak_sustained_elapsed","sm__throughput.avg.pct_of_peak_sustained_elapsed","smsp__inst_executed.sum"
"","","","","byte","%","%","inst"
"0","mix","(1, 1, 1)","(9, 9, 9)","1","1","1","1"
"1","mix","(32, 1, 1)","(8, 1, 1)","$bytes","$share","30.2","5,000"
END"#,
    );
    let sentence = "By the GPU's counters, its share of peak bandwidth went from 89% to 12% and its \
        memory traffic went from 200.0 MB to 800.0 MB.";
    ran.says(sentence).says("share of peak compute");
    project.run("report ../r.json").says(sentence);
}

#[test]
#[ignore = "needs nvcc"]
fn denied_counters_take_one_line_and_leave_the_rest() {
    let denial =
        "echo '==ERROR== ERR_NVGPUCTRPERM - The user does not have permission' > $log; exit 1";
    (compare_with_ncu(denial).1)
        .says("the hardware counters are missing, because this machine denies them")
        .says("Its code has changed: its instructions went from");
}
