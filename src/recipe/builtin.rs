//! Recipes that come with bench. They launch and read; the repository and its build come from the user.

macro_rules! recipes {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../bench/recipes/", $name, ".toml")))),*]
    };
}

/// Names and texts.
pub const ALL: [(&str, &str); 6] = recipes![
    "profanity2",
    "erg-vanity",
    "erg-vanity-search",
    "quantus-miner",
    "blake-bench",
    "igneum-bench-cuda"
];

pub fn named(name: &str) -> Option<&'static str> {
    ALL.iter()
        .find(|(known, _)| *known == name)
        .map(|(_, text)| *text)
}

pub fn names() -> String {
    ALL.map(|(name, _)| name).join(", ")
}
