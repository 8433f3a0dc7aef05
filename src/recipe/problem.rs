//! A fault in a recipe, with the keys that lead to it.

pub struct Problem {
    pub keys: Vec<String>,
    pub message: String,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Problem {
        Problem {
            keys: Vec::new(),
            message: message.into(),
        }
    }

    pub fn under<K: ToString>(mut self, outer: impl IntoIterator<Item = K>) -> Problem {
        self.keys
            .splice(0..0, outer.into_iter().map(|key| key.to_string()));
        self
    }
}

macro_rules! ensure {
    ($holds:expr, [$($key:expr),*], $($message:tt)*) => {
        if !$holds {
            let keys = vec![$($key.to_string()),*];
            return Err(Problem { keys, message: format!($($message)*) });
        }
    };
}

pub(super) use ensure;
