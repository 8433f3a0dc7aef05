//! `{variable}` in commands. A value is always text: it never becomes another word or shell syntax.

use super::vars::Variables;
use crate::model::{UserText, Vars};
use regex::{Captures, Regex};
use std::sync::LazyLock;

/// Ours, unless the recipe has a variable of that name.
pub const SEED: &str = "seed";

/// `${name}` belongs to the shell, and `{{name}}` is a literal `{name}`.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{[\w-]+\}|\{(?P<literal>\{[\w-]+\})\}|\{(?P<name>[A-Za-z_][\w-]*)\}")
        .expect("valid")
});

pub fn names(template: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER
        .captures_iter(template)
        .filter_map(|found| Some(found.name("name")?.as_str()))
}

/// Text that [`Filler`] gives back unchanged.
pub fn literal(text: &str) -> String {
    let double = |found: &Captures| {
        if found.name("name").is_some() {
            format!("{{{}}}", &found[0])
        } else {
            found[0].to_owned()
        }
    };
    PLACEHOLDER.replace_all(text, double).into_owned()
}

pub struct Filler<'a> {
    variables: &'a Variables,
    values: &'a Vars,
    form: fn(&UserText) -> &str,
    seed: Option<u32>,
}

impl<'a> Filler<'a> {
    /// For a process that we start.
    pub fn exposing(variables: &'a Variables, values: &'a Vars) -> Filler<'a> {
        Filler {
            variables,
            values,
            form: UserText::expose,
            seed: None,
        }
    }

    /// For a header, a message or a record.
    pub fn showing(variables: &'a Variables, values: &'a Vars) -> Filler<'a> {
        Filler {
            variables,
            values,
            form: UserText::shown,
            seed: None,
        }
    }

    pub fn with_seed(self, seed: u32) -> Filler<'a> {
        Filler {
            seed: Some(seed),
            ..self
        }
    }

    fn words_of(&self, name: &str) -> Option<Vec<String>> {
        if name == SEED && !self.variables.0.contains_key(SEED) {
            return Some(vec![self.seed?.to_string()]);
        }
        let value = (self.form)(self.values.get(name)?);
        self.variables.0.get(name)?.words(value).ok()
    }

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

    pub fn text(&self, template: &str) -> String {
        self.replace(template, |_, words| words.join(" "))
    }

    /// Splits first and fills in afterwards. A list that stands alone becomes its words.
    pub fn command(&self, template: &str) -> Vec<String> {
        let fill = |word: String| {
            let alone = word
                .strip_prefix('{')
                .and_then(|word| word.strip_suffix('}'));
            alone
                .and_then(|name| self.words_of(name))
                .unwrap_or_else(|| vec![self.text(&word)])
        };
        shlex::split(template)
            .unwrap_or_default()
            .into_iter()
            .flat_map(fill)
            .collect()
    }

    /// A script for `sh`, each value quoted to suit the place where it stands.
    pub fn script(&self, template: &str) -> String {
        self.replace(template, |at, words| match open_quote(&template[..at]) {
            None => crate::text::shell_words(words),
            Some('\'') => words.join(" ").replace('\'', r"'\''"),
            Some(_) => ['\\', '"', '$', '`']
                .iter()
                .fold(words.join(" "), |text, c| {
                    text.replace(*c, &format!("\\{c}"))
                }),
        })
    }
}

fn open_quote(script: &str) -> Option<char> {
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

    fn with_filler(check: impl Fn(Filler)) {
        let text = "run = 'p'\n[vars]\nx = ''\nlist = ['-a', 'b c']\nn = { size = '4M' }\n[[metric]]\nkind = 'wall'";
        let recipe = crate::recipe::parse(text, "test", &Default::default()).unwrap();
        let values = recipe.vars.values(&Vars::typed([("x", HOSTILE)])).unwrap();
        check(Filler::exposing(&recipe.vars, &values));
    }

    #[test]
    fn a_value_is_one_word_and_a_list_is_several() {
        with_filler(|filler| {
            assert_eq!(
                filler.command("p {x} {list} -n={n} {{x}} ${x}"),
                ["p", HOSTILE, "-a", "b c", "-n=4194304", "{x}", "${x}"]
            );
        });
    }

    #[test]
    fn the_shell_sees_a_value_as_text_inside_any_quotes() {
        with_filler(|filler| {
            let script = filler.script(r#"printf '%s\n' {x} "{x}" '{x}'"#);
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
