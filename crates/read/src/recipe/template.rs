//! Fills in the `{variable}` placeholders in a recipe's commands and environment. A value is always
//! treated as plain text, so it can never turn into extra arguments or shell syntax. Only a
//! variable that is declared as a list expands to several arguments.

use super::vars::VarDefinitions;
use bench_core::model::{UserText, Vars};
use regex::{Captures, Regex};
use std::sync::LazyLock;

/// The name of the built-in placeholder for a round's random seed. A recipe variable with this name
/// overrides it.
pub const SEED: &str = "seed";

/// Matches a `{name}` placeholder and its two look-alikes: `${name}`, which is left for the shell,
/// and `{{name}}`, which stands for the literal text `{name}`.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{[\w-]+\}|\{(?P<literal>\{[\w-]+\})\}|\{(?P<name>[A-Za-z_][\w-]*)\}")
        .expect("valid")
});

pub fn placeholder_names(template: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER
        .captures_iter(template)
        .filter_map(|found| Some(found.name("name")?.as_str()))
}

/// Escapes anything in the text that looks like a placeholder, so that `TemplateFiller` turns the
/// result back into the original text.
pub fn escape(text: &str) -> String {
    escape_all_but(text, &[])
}

/// Does as `escape` does, but leaves the placeholders of the variables `kept`.
pub fn escape_all_but(text: &str, kept: &[&str]) -> String {
    let double_braces = |found: &Captures| {
        let name = found.name("name").filter(|it| !kept.contains(&it.as_str()));
        if name.or(found.name("literal")).is_some() {
            format!("{{{}}}", &found[0])
        } else {
            found[0].to_owned()
        }
    };
    PLACEHOLDER.replace_all(text, double_braces).into_owned()
}

/// Returns the template of a command in which `sh` runs `script`. The values of the `variables` in it
/// reach the shell as arguments, so that they stay text.
pub fn through_a_shell(script: &str, variables: &[&str]) -> String {
    let mut used = Vec::new();
    let script = PLACEHOLDER.replace_all(script, |found: &Captures| {
        if !found
            .name("name")
            .is_some_and(|it| variables.contains(&it.as_str()))
        {
            return found[0].to_owned();
        }
        used.push(found[0].to_owned());
        let parameter = format!("${{{}}}", used.len());
        match open_quote(&script[..found.get_match().start()]) {
            None => format!("\"{parameter}\""),
            Some('\'') => format!("'\"{parameter}\"'"),
            Some(_) => parameter,
        }
    });
    let name = (!used.is_empty()).then(|| "sh".to_owned());
    let start = ["sh".to_owned(), "-c".to_owned(), escape(&script)];
    bench_core::text::shell_words(start.into_iter().chain(name).chain(used))
}

/// Replaces the `{variable}` placeholders in a recipe's commands with the variables' values.
pub struct TemplateFiller<'a> {
    definitions: &'a VarDefinitions,
    values: &'a Vars,
    /// Gets the text of a value, with its secrets either exposed or hidden.
    value_text: fn(&UserText) -> &str,
    seed: Option<u32>,
}

impl<'a> TemplateFiller<'a> {
    /// Creates a filler that inserts the real values, secrets included, for starting a process.
    pub fn exposing_secrets(
        definitions: &'a VarDefinitions,
        values: &'a Vars,
    ) -> TemplateFiller<'a> {
        TemplateFiller {
            definitions,
            values,
            value_text: UserText::expose,
            seed: None,
        }
    }

    /// Creates a filler that hides secrets, for text that is printed or saved.
    pub fn hiding_secrets(definitions: &'a VarDefinitions, values: &'a Vars) -> TemplateFiller<'a> {
        TemplateFiller {
            definitions,
            values,
            value_text: UserText::shown,
            seed: None,
        }
    }

    pub fn with_seed(self, seed: u32) -> TemplateFiller<'a> {
        TemplateFiller {
            seed: Some(seed),
            ..self
        }
    }

    /// Returns the words that a placeholder expands to, or `None` if it has no valid value.
    fn words_of(&self, name: &str) -> Option<Vec<String>> {
        if name == SEED && !self.definitions.0.contains_key(SEED) {
            return Some(vec![self.seed?.to_string()]);
        }
        let value = (self.value_text)(self.values.get(name)?);
        self.definitions.0.get(name)?.to_arguments(value).ok()
    }

    /// Replaces each placeholder with what `write` returns, given the placeholder's byte offset and
    /// the words that it expands to.
    fn replace(&self, template: &str, write: impl Fn(usize, Vec<String>) -> String) -> String {
        let fill = |found: &Captures| match found
            .name("name")
            .and_then(|name| self.words_of(name.as_str()))
        {
            Some(words) => write(found.get_match().start(), words),
            None => found
                .name("literal")
                .unwrap_or(found.get_match())
                .as_str()
                .to_owned(),
        };
        PLACEHOLDER.replace_all(template, fill).into_owned()
    }

    /// Fills in the placeholders without any quoting.
    pub fn fill_text(&self, template: &str) -> String {
        self.replace(template, |_, words| words.join(" "))
    }

    /// Splits a command into arguments, and only then fills in its placeholders, so that a value
    /// with spaces stays one argument. A list variable that makes up a whole argument expands to
    /// one argument for each of its words.
    pub fn fill_command(&self, template: &str) -> Vec<String> {
        let fill = |word: String| {
            let placeholder_name = word
                .strip_prefix('{')
                .and_then(|word| word.strip_suffix('}'));
            placeholder_name
                .and_then(|name| self.words_of(name))
                .unwrap_or_else(|| vec![self.fill_text(&word)])
        };
        shlex::split(template)
            .unwrap_or_default()
            .into_iter()
            .flat_map(fill)
            .collect()
    }

    /// Fills in a script for `sh`. Each value is escaped to suit its position: unquoted, in single
    /// quotes or in double quotes.
    pub fn fill_script(&self, template: &str) -> String {
        self.replace(template, |at, words| match open_quote(&template[..at]) {
            None => bench_core::text::shell_words(words),
            Some('\'') => words.join(" ").replace('\'', r"'\''"),
            Some(_) => ['\\', '"', '$', '`']
                .iter()
                .fold(words.join(" "), |text, c| {
                    text.replace(*c, &format!("\\{c}"))
                }),
        })
    }
}

/// Returns the quote character that is still open at the end of a piece of shell script, if any.
pub fn open_quote(script: &str) -> Option<char> {
    let mut open = None;
    let mut characters = script.chars();
    while let Some(c) = characters.next() {
        match (open, c) {
            (None | Some('"'), '\\') => _ = characters.next(),
            (None, '\'' | '"') => open = Some(c),
            (Some(quote), c) if quote == c => open = None,
            _ => {}
        }
    }
    open
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = r#"a b'; "$(echo x)" `y` \ {list}"#;

    fn with_filler(check: impl Fn(TemplateFiller)) {
        let text = "run = 'p'\n[vars]\nx = ''\nlist = ['-a', 'b c']\nn = { size = '4M' }\n[[metric]]\nkind = 'wall'";
        let recipe = crate::recipe::parse(text, "test", &Default::default()).unwrap();
        let values = recipe
            .vars
            .resolve(&Vars::from_user_input([("x", HOSTILE)]))
            .unwrap();
        check(TemplateFiller::exposing_secrets(&recipe.vars, &values));
    }

    #[test]
    fn a_value_is_one_word_and_a_list_is_several() {
        with_filler(|filler| {
            assert_eq!(
                filler.fill_command("p {x} {list} -n={n} {{x}} ${x}"),
                ["p", HOSTILE, "-a", "b c", "-n=4194304", "{x}", "${x}"]
            );
        });
    }

    #[test]
    fn escaped_text_is_filled_back_to_itself() {
        with_filler(|filler| {
            for text in [
                "{x}", "{{x}}", "{{{x}}}", "a{{1}}b", "${x}", "${{x}}", "{x}}", "{1}",
            ] {
                assert_eq!(filler.fill_text(&escape(text)), text);
            }
        });
    }

    #[test]
    fn a_command_through_a_shell_gets_its_values_as_text() {
        with_filler(|filler| {
            let template = through_a_shell(r#"printf '%s\n' {x} "{x}" '{x}' {n} | cat"#, &["x"]);
            let argv = filler.fill_command(&template);
            let output = std::process::Command::new(&argv[0])
                .args(&argv[1..])
                .output();
            assert_eq!(
                String::from_utf8(output.unwrap().stdout).unwrap(),
                format!("{HOSTILE}\n").repeat(3) + "{n}\n"
            );
        });
    }

    #[test]
    fn the_shell_sees_a_value_as_text_inside_any_quotes() {
        with_filler(|filler| {
            let script = filler.fill_script(r#"printf '%s\n' {x} "{x}" '{x}'"#);
            let output = std::process::Command::new("sh")
                .args(["-c", &script])
                .output()
                .unwrap();
            assert_eq!(
                String::from_utf8(output.stdout).unwrap(),
                format!("{HOSTILE}\n").repeat(3)
            );
        });
    }
}
