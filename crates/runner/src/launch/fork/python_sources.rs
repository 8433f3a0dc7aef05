//! Embeds the Python end of forking, from `python/fork`.

use std::collections::BTreeMap;

macro_rules! modules {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../python/fork/", $name, ".py")))),*]
    };
}

/// The names and sources of the modules that make up a parent.
pub(super) const PARENT_MODULES: [(&str, &str); 17] = modules![
    "bytecode_cache",
    "collector_watch",
    "exit_trial",
    "forked_child",
    "hand_over",
    "heap_layout",
    "import_graph",
    "import_position",
    "launch_threads",
    "light_teardown",
    "parent",
    "preload",
    "preloaded_modules",
    "quick_exit",
    "shared_pages",
    "side_check",
    "warm_start"
];

/// Returns the script that each Python of a launch runs as it starts, with the modules that it loads.
pub(super) fn start_script() -> String {
    let modules = BTreeMap::from(modules!["bytecode_cache", "hand_over", "import_logger"]);
    let start = include_str!("../../../python/fork/start.py");
    format!("{start}SOURCES.update({})\n", serde_json::json!(modules))
}
