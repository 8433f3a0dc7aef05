//! One line of the doctor's.

use crate::text;

#[derive(Debug)]
pub struct Check {
    pub subject: &'static str,
    pub found: String,
    /// Absent where all is well.
    pub fix: Option<String>,
}

impl Check {
    pub fn ok(subject: &'static str, found: impl Into<String>) -> Check {
        Check {
            subject,
            found: found.into(),
            fix: None,
        }
    }

    pub fn amiss(subject: &'static str, found: impl Into<String>, fix: impl Into<String>) -> Check {
        Check {
            subject,
            found: found.into(),
            fix: Some(fix.into()),
        }
    }
}

impl std::fmt::Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mark = if self.fix.is_some() { "!!" } else { "ok" };
        write!(
            f,
            "  {mark}  {:<14}{}",
            self.subject,
            text::foreign(&self.found)
        )?;
        self.fix
            .iter()
            .try_for_each(|fix| write!(f, "\n{:20}fix: {fix}", ""))
    }
}
