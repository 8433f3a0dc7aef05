//! Embeds the recipes that ship with bench, which `--recipe NAME` selects. They only say how to
//! launch a program and read its output; the user supplies the repository and its build.

macro_rules! recipes {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../bench/recipes/", $name, ".toml")))),*]
    };
}

/// The name and TOML text of each built-in recipe.
pub const ALL: [(&str, &str); 6] = recipes![
    "profanity2",
    "erg-vanity",
    "erg-vanity-search",
    "quantus-miner",
    "blake-bench",
    "igneum-bench-cuda"
];

/// Returns the TOML text of the built-in recipe with this name.
pub fn named(name: &str) -> Option<&'static str> {
    ALL.iter()
        .find(|(known, _)| *known == name)
        .map(|(_, text)| *text)
}

/// Returns the names of the built-in recipes, separated by commas.
pub fn names() -> String {
    ALL.map(|(name, _)| name).join(", ")
}
