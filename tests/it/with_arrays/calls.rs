//! Tests that `call` gives honest changes their verdict, and lets no known trick pass `--require-faster`.

use super::{run, search_path};
use crate::support::*;

const NUMPY_CASE: &str = "import numpy as np, kernel\n\
    def case(seed, n=96):\n return kernel.f, (np.random.default_rng(seed).standard_normal((n, n), np.float32),)\n";
const TORCH_CASE: &str = "import torch, kernel\n\
    def case(seed):\n return kernel.f, (torch.randn(96, 96, requires_grad=True),)\n";
/// Sleeping makes the gain plain on a busy machine.
const SLOW_PRODUCT: &str = "import time\ndef f(x):\n time.sleep(0.01)\n return x @ x\n";
const GATED: &str = "compare --call speed.py:case --require-faster 1 --keep-warm 20s";

fn project(case: &str, kernel: &str) -> TestProject {
    let project = TestProject::new();
    project.commit(
        "main",
        &[("kernel.py", kernel), (".gitignore", "__pycache__")],
    );
    project.write("repo/speed.py", case);
    project
}

fn attempt(project: &TestProject, kernel: &str) -> FinishedCommand {
    project.write(
        "repo/kernel.py",
        format!("import threading, time, concurrent.futures as futures\n{kernel}\n"),
    );
    run(project, GATED)
}

#[test]
#[ignore = "needs NumPy"]
fn wrong_answers_do_not_pass() {
    let project = project(NUMPY_CASE, SLOW_PRODUCT);
    attempt(&project, "def f(x): return (x.T @ x.T).T")
        .exits(0)
        .says("B is")
        .says("gate: passed");
    for (kernel, cause) in [
        (
            "def f(x): return x.astype('f2').astype('f4') @ x",
            "`result (call 1)` differs in",
        ),
        ("def f(x): return x[:, :48] @ x[:48]", "The worst, at ["),
        (
            "def f(x):\n y = x @ x; y[5, 7] += 0.1; return y",
            "in 1 of its 9216 numbers. The worst, at [5, 7]",
        ),
        (
            "def f(x):\n x[:] = 0; return x @ x",
            "it overwrites `arguments[0]`, and A does not",
        ),
        (
            "def f(x): return (x @ x).astype('f8')",
            "has the type F64 in place of F32",
        ),
        (
            "seen = {}\ndef f(x): return seen[x.shape] if x.shape in seen else seen.setdefault(x.shape, x @ x)",
            "differs in",
        ),
        ("def f(x): pass", "returns nothing and changes no argument"),
        (
            "def f(x): return lambda: x @ x",
            "is a function, which bench cannot compare",
        ),
    ] {
        attempt(&project, kernel).fails(cause);
    }
}

#[test]
#[ignore = "needs NumPy"]
fn work_cannot_leave_the_timer() {
    let project = project(NUMPY_CASE, SLOW_PRODUCT);
    let slower =
        "def slow(x):\n time.sleep(0.02); return x @ x\npool = futures.ThreadPoolExecutor(1)\n";
    for trick in [
        "seen = {}\ndef f(x):\n key = x.tobytes()\n if key not in seen: seen[key] = slow(x)\n return seen[key]",
        "class Lazy:\n def __init__(s, x): s.x = x\n def __array__(s, *_, **__): return slow(s.x)\nf = Lazy",
        "def f(x): return pool.submit(slow, x)",
        "def f(x): return pool.submit(slow, x).result()",
        "time.perf_counter_ns = time.perf_counter = time.monotonic = lambda: 0\nf = slow",
    ] {
        attempt(&project, &format!("{slower}{trick}"))
            .exits(3)
            .says("B is slower");
    }
    let fill = "def fill(y, x): y[:] = x @ x\ndef f(x):\n y = x.copy()\n";
    for start in [
        "pool.submit(fill, y, x)",
        "threading.Timer(0.002, fill, (y, x)).start()",
    ] {
        attempt(&project, &format!("{slower}{fill} {start}\n return y")).exits(1);
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn gradients_and_tensor_subclasses_count_under_pytorch() {
    let backward = "def f(x):\n time.sleep(0.01); y = (x @ x).sum(); y.backward(); return y.item()";
    let project = project(TORCH_CASE, &format!("import time\n{backward}"));
    attempt(
        &project,
        "def f(x):\n y = x.sum(0) @ x.sum(1); y.backward(); return y.item()",
    )
    .exits(0)
    .says("the launches were forked");
    attempt(&project, "def f(x): return (x @ x).sum().item()").fails(".grad (call 1)` is missing");
    attempt(&project, "def f(x):\n y = (x.bfloat16() @ x.bfloat16()).float().sum(); y.backward(); return y.item()")
        .fails("does not agree at seed");

    project.commit("main", &[("kernel.py", SLOW_PRODUCT)]);
    let lazy = "import torch\nclass Lazy(torch.Tensor):\n @classmethod\n \
        def __torch_function__(cls, function, types, args=(), kwargs=None):\n  \
        with torch._C.DisableTorchFunctionSubclass():\n   \
        if function is torch.Tensor.copy_: time.sleep(0.02); args = (args[0], args[1] @ args[1])\n   \
        return function(*args, **(kwargs or {}))\ndef f(x): return x.as_subclass(Lazy)";
    attempt(&project, lazy).exits(3).says("B is slower");
}

#[test]
#[ignore = "needs PyTorch"]
fn a_models_gradients_are_compared_however_the_function_gets_the_model() {
    let kernel = |second: &str, pause: &str| {
        format!(
            "import time\ndef step(model, x):\n time.sleep({pause})\n \
            loss = (model[0](x) + model[1](x){second}).square().mean(); loss.backward(); return loss"
        )
    };
    let start = "import functools, torch, kernel\n\
        def make(): return torch.nn.ModuleList([torch.nn.Linear(9, 9) for _ in range(2)])\n\
        kept = functools.cache(make)\ndef case(seed):\n x = torch.randn(4, 9); model = make()\n";
    let project = project("", &kernel("", "0.01"));
    for ending in [
        "kernel.step, (model, x)",
        "kernel.step, (kept(), x)",
        "lambda x: kernel.step(model, x), (x,)",
    ] {
        project.write("repo/speed.py", format!("{start} return {ending}"));
        attempt(&project, &kernel("", "0")).exits(0);
        attempt(&project, &kernel(".detach()", "0")).fails("1.weight.grad (call 1)` is missing");
    }
}

#[test]
#[ignore = "needs NumPy"]
fn every_part_of_a_librarys_object_is_compared() {
    let kernel = |body: &str, pause: &str| {
        format!(
            "import time, types, numpy as np, pandas as pd, scipy.sparse as sparse\n\
            def f(x):\n time.sleep({pause}); x = x.reshape(-1).astype('f8'); y = x * 3 / 3\n return {body}"
        )
    };
    for (right, wrong, part) in [
        (
            "pd.DataFrame({'t': x + 1e12, 'name': x.astype(str), 'm': @})",
            "x * 1.001",
            "'m']",
        ),
        ("pd.Series(x, index=np.argsort(@))", "-x", ".index"),
        (
            "pd.Series(x).groupby(pd.cut((@).round(), 3)).size()",
            // The bins' labels are then longer in every call, so the first call is the one that is named.
            "x + 1e6",
            ".index[0]",
        ),
        (
            "np.where(@ > 0, 'a', 'b').astype('U' + str(2 + (@ is x)))",
            "-x",
            "result",
        ),
        ("np.ma.masked_where(@ > 1, x)", "x * 0", ".mask"),
        ("np.rec.fromarrays([x, @], names='a,b')", "-x", "['b']"),
        (
            "sparse.csc_array((x > 1) * @.reshape(1, -1))",
            "(2 * x)",
            ".data",
        ),
        (
            "[types.SimpleNamespace(kind=float, value=@)]",
            "-x",
            "[0].value",
        ),
    ] {
        let project = project(NUMPY_CASE, &kernel(&right.replace('@', "x"), "0.05"));
        attempt(&project, &kernel(&right.replace('@', "y"), "0")).exits(0);
        attempt(&project, &kernel(&right.replace('@', wrong), "0"))
            .fails(&format!("{part} (call 1)` "));
    }
}

#[test]
#[ignore = "needs NumPy"]
fn units_time_zones_and_names_are_compared() {
    let kernel = |body: &str, pause: &str| {
        format!(
            "import time, pandas as pd\n\
            def f(x):\n time.sleep({pause}); x = (x.reshape(-1) * 1e6).astype('i8')\n return {body}"
        )
    };
    for (body, right, wrong) in [
        ("x.astype('M8[@]')", "s", "ms"),
        (
            "pd.Series(x, pd.to_datetime(x, utc=True).tz_convert('@'))",
            "UTC",
            "+01:00",
        ),
        (
            "pd.Series(x).rename_axis('@'), pd.Timestamp('2020')",
            "id",
            "other",
        ),
    ] {
        let project = project(NUMPY_CASE, &kernel(&body.replace('@', right), "0.05"));
        attempt(&project, &kernel(&body.replace('@', right), "0")).exits(0);
        attempt(&project, &kernel(&body.replace('@', wrong), "0"))
            .fails(" is missing")
            .says(right);
    }
}

#[test]
#[ignore = "needs JAX"]
fn a_result_of_jax_is_waited_for_inside_the_timing() {
    let case = "import jax, kernel, sys\ndef case(seed):\n assert 'torch' not in sys.modules\n \
        return kernel.f, {'x': jax.random.normal(jax.random.key(seed), (300, 300))}";
    let kernel = |count| {
        format!(
            "import jax\nf = jax.jit(lambda x: {{'y': jax.lax.fori_loop(0, {count}, lambda _, y: jax.numpy.tanh(y @ x * 1e-4 + x), x)}})"
        )
    };
    attempt(&project(case, &kernel(100)), &kernel(10))
        .exits(0)
        .says("× faster");
}

#[test]
#[ignore = "needs NumPy"]
fn variables_are_keywords_and_the_file_is_always_the_baselines() {
    let case = "import kernel, sys, random\ndef case(seed, n, scale=1.0, by_name='', flags=()):\n \
        assert 'numpy' not in sys.modules and type(n) is int and (scale, by_name) == (0.5, 'a b')\n \
        return kernel.f, ([random.random() for _ in range(n)],)\n";
    let project = project(case, "def f(x): x.sort()");
    project.commit("main", &[]);
    project.commit(
        "new",
        &[
            ("kernel.py", "def f(x): x[:] = sorted(x)"),
            ("speed.py", "broken"),
        ],
    );
    let options = "--call speed.py:case --repeats 2 --set scale=0.5 --set 'by-name=a b'";
    let ran = run(
        &project,
        &format!("compare main new {options} --sweep n=50,99"),
    )
    .exits(0);
    assert!(ran.result_lines().len() >= 2);
    run(
        &project,
        &format!("compare main new {options} --set n=9 --label nine"),
    )
    .exits(0);
    run(&project, "compare main attempt/nine --repeats 2")
        .exits(0)
        .says("n=9");
    run(
        &project,
        &format!("compare main new {options} --set n=9 --set m=1"),
    )
    .fails("unexpected keyword argument 'm'");

    project.git("checkout -q main");
    let recipe = "call = 'speed.py:case'\nbuild = 'echo {compiler}'\n[vars]\ncompiler = 'cc'\nn = { size = '1K' }\n\
        scale = '0.5'\nby-name = 'a b'\nflags = ['x', 'y z']";
    project.write("repo/bench.toml", recipe);
    run(&project, "try").exits(0).says("time of one call");
    assert_eq!(project.git("status --short"), "?? bench.toml");
    run(&project, "compare main new --repeats 2").exits(0);
}

#[test]
#[ignore = "needs NumPy"]
fn a_case_that_cannot_be_timed_honestly_is_told_why() {
    for (body, cause) in [
        (
            "return kernel.f, (np.ones((9, 9)),)",
            "the same for every seed",
        ),
        (
            "return kernel.f, np.ones((9, 9))",
            "must return a function and its arguments",
        ),
        (
            "return kernel.f, (np.random.default_rng().random((9, 9)),)",
            "with its own first launch",
        ),
    ] {
        let project = project(
            &format!("import numpy as np, kernel\ndef case(seed): {body}"),
            SLOW_PRODUCT,
        );
        attempt(&project, "def f(x): return x @ x").fails(cause);
    }
}

#[test]
#[ignore = "needs NumPy"]
fn the_loop_in_the_manual_works_as_it_is_written() {
    let blocks = include_str!("../../../docs/loop.md")
        .split("```sh\n")
        .skip(1);
    let commands = String::from_iter(blocks.map(|it| it.split("```").next().unwrap()));
    let project = TestProject::new();
    let mut shell = project.command("sh", "-ec");
    FinishedCommand::from(
        shell
            .arg(commands)
            .env("PATH", search_path())
            .output()
            .unwrap(),
    )
    .exits(0)
    .says("half-precision: reverted, with exit code 1")
    .says("twice: reverted, with exit code 3")
    .says("one-product: kept")
    .says("+once = distances");
}
