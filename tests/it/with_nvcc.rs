//! Tests the reuse of objects with the real CUDA compiler, whose folder `TEST_NVCC_FOLDER` names.
//! Compiling needs no GPU: the speed is a text in the device code, which is read from the program.

use crate::machine_fixture::*;

const FLAGS: &str = "-arch=sm_80 --no-compress";
const LAUNCH: &str =
    "echo \"speed: $(grep -aoh 'device=[1-9][0-9]*' out/main | head -1 | cut -d= -f2) H/s\"";
const KERNEL: &str = "#include \"speed.cuh\"\n__device__ char text[] = \"device=\" SPEED \";\";
    __global__ void kernel(char *out) { *out = text[threadIdx.x]; }\n";

/// Returns a header in which only the compilation for the device sees this speed.
fn header(speed: u32) -> String {
    format!(
        "#ifdef __CUDA_ARCH__\n#define SPEED \"{speed}\"\n#else\n#define SPEED \"000\"\n#endif\n"
    )
}

fn assert_only_changed_objects_are_compiled(build: &str, build_file: (&str, &str)) {
    let folder = std::env::var("TEST_NVCC_FOLDER").expect("scripts/test sets it");
    let machine = UserMachine::new("", "", LAUNCH);
    let files = [
        build_file,
        ("main.cu", "int main() {}\n"),
        ("kernel.cu", KERNEL),
        ("speed.cuh", &header(100)),
    ];
    machine.commit("main", &files);
    let compare = format!("compare HEAD~ HEAD --repeats 1 --build '{build}'");
    for (file, content, values, reused) in [
        ("speed.cuh", &*header(200), "a_value=100 b_value=200", 1),
        ("README", "", "a_value=200 b_value=200", 2),
    ] {
        machine.commit("main", &[(file, content)]);
        machine
            .run(&compare, &format!("PATH={folder}:$PATH"))
            .gives(values)
            .says(&format!("stored builds had {reused} of its objects"));
    }
}

#[test]
#[ignore = "needs nvcc"]
fn make_compiles_only_the_changed_cuda_files() {
    let makefile = format!(
        "out/main: main.o kernel.o\n\tmkdir out; nvcc {FLAGS} $^ -o out/main\n\
        %.o: %.cu\n\tnvcc {FLAGS} -c $<\n"
    );
    assert_only_changed_objects_are_compiled("make", ("Makefile", &makefile));
}

#[test]
#[ignore = "needs nvcc and CMake"]
fn with_cmake_only_the_changed_cuda_files_are_compiled() {
    let lists = format!(
        "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_CUDA_ARCHITECTURES OFF)\n\
        set(CMAKE_CUDA_FLAGS \"{FLAGS}\")\nproject(p CUDA)\n\
        add_executable(main main.cu kernel.cu)\ntarget_include_directories(main PRIVATE .)\n"
    );
    let build = "cmake -B out && cmake --build out";
    assert_only_changed_objects_are_compiled(build, ("CMakeLists.txt", &lists));
}
