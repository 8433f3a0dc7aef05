//! The result of one check made by `bench doctor`. All checks share this type so that they print in
//! one aligned layout, with a suggested fix under each problem.

use bench_core::text;

/// The outcome of one `bench doctor` check: what was examined, what was found, and how to fix it.
#[derive(Debug)]
pub struct DoctorCheck {
    pub subject: &'static str,
    pub found: String,
    /// Advice for fixing the problem, or `None` if the check passed.
    pub fix: Option<String>,
}

impl DoctorCheck {
    pub fn ok(subject: &'static str, found: impl Into<String>) -> DoctorCheck {
        DoctorCheck {
            subject,
            found: found.into(),
            fix: None,
        }
    }

    pub fn problem(
        subject: &'static str,
        found: impl Into<String>,
        fix: impl Into<String>,
    ) -> DoctorCheck {
        DoctorCheck {
            subject,
            found: found.into(),
            fix: Some(fix.into()),
        }
    }
}

impl std::fmt::Display for DoctorCheck {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mark = if self.fix.is_some() { "!!" } else { "ok" };
        write!(
            f,
            "  {mark}  {:<14}{}",
            self.subject,
            text::sanitise_line(&self.found)
        )?;
        if let Some(fix) = &self.fix {
            write!(f, "\n{:20}fix: {fix}", "")?;
        }
        Ok(())
    }
}
