//! Defines the error that validating a recipe gives. It carries the path of TOML keys to the
//! offending value, from which the parser works out the line to quote.

/// A validation error in a recipe, with the location of the offending value.
pub struct RecipeError {
    /// The TOML keys and array indices that lead to the value, outermost first.
    pub key_path: Vec<String>,
    pub message: String,
}

impl RecipeError {
    pub fn new(message: impl Into<String>) -> RecipeError {
        RecipeError {
            key_path: Vec::new(),
            message: message.into(),
        }
    }

    /// Prepends the keys of the enclosing tables to the error's key path.
    pub fn under_keys<K: ToString>(mut self, outer: impl IntoIterator<Item = K>) -> RecipeError {
        self.key_path
            .splice(0..0, outer.into_iter().map(|key| key.to_string()));
        self
    }
}

/// Returns a `RecipeError` with the given key path and message unless the condition holds.
macro_rules! ensure {
    ($holds:expr, [$($key:expr),*], $($message:tt)*) => {
        if !$holds {
            let key_path = vec![$($key.to_string()),*];
            return Err(RecipeError { key_path, message: format!($($message)*) });
        }
    };
}

pub(super) use ensure;
