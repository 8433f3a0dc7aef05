//! Keeps the secrets in the user's command out of the recipe, which is meant to be committed. Each
//! becomes a variable whose value is given when the recipe is used.

use bench_core::model::{Secret, secret};
use bench_core::text;
use bench_read::recipe::template;

/// The secrets in a command, each once and the longest first.
pub struct CommandSecrets(Vec<Secret>);

impl CommandSecrets {
    pub fn of(command: &[String]) -> CommandSecrets {
        let mut secrets = secret::find_secrets(&text::shell_words(command));
        secrets.extend(command.iter().flat_map(|word| secret::find_secrets(word)));
        secrets.extend_from_slice(secret::in_environment());
        secrets.retain(|it| command.iter().any(|word| word.contains(it.expose())));
        secrets.sort_by(|a, b| (b.expose().len(), b.expose()).cmp(&(a.expose().len(), a.expose())));
        secrets.dedup_by(|later, kept| kept.expose().contains(later.expose()));
        CommandSecrets(secrets)
    }

    pub fn variable_names(&self) -> impl Iterator<Item = String> {
        (1..=self.0.len()).map(|number| match number {
            1 => "secret".to_owned(),
            _ => format!("secret-{number}"),
        })
    }

    /// Puts a placeholder in place of each secret in the template of a quoted command.
    pub fn replace_in(&self, command: &str) -> String {
        let pairs = self.0.iter().zip(self.variable_names());
        pairs.fold(command.to_owned(), |command, (secret, name)| {
            let quoted = secret.expose().replace('\'', r"'\''");
            command.replace(&template::escape(&quoted), &format!("{{{name}}}"))
        })
    }

    /// Hides the secrets, and those of the environment, in what the command printed.
    pub fn hide_in(&self, lines: &mut [String]) {
        for secret in self.0.iter().chain(secret::in_environment()) {
            for line in lines.iter_mut().filter(|it| it.contains(secret.expose())) {
                *line = secret.hide_in(line);
            }
        }
    }
}
