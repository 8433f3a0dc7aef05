//! Reads a value of `--with`: requirements, requirements files, wheels and index options, in any mix.

use anyhow::Result;
use bench_core::{refuse, regex, text};
use bench_read::requirements;
use bench_runner::packages::PackageRequest;
use std::path::Path;

const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_NESTED_FILES: usize = 10;
/// The options that take a value, each with its short form.
const OPTIONS_WITH_A_VALUE: [(&str, &str); 9] = [
    ("--requirement", "-r"),
    ("--constraint", "-c"),
    ("--editable", "-e"),
    ("--index-url", "-i"),
    ("--extra-index-url", ""),
    ("--find-links", "-f"),
    ("--trusted-host", ""),
    ("--only-binary", ""),
    ("--no-binary", ""),
];
const SWITCHES: [&str; 4] = ["--pre", "--no-deps", "--no-index", "--no-build-isolation"];

/// Builds a side's request from the user's text.
#[derive(Default)]
pub struct GivenPackages {
    request: PackageRequest,
    depth: usize,
}

impl GivenPackages {
    /// Returns the request that `texts` make, whose paths start in `folder`. A package that a later text
    /// names replaces the same in an earlier one.
    pub fn parse(texts: &[&str], folder: &Path) -> Result<PackageRequest> {
        let mut whole = PackageRequest::default();
        for text in texts {
            // Spaces around an operator do not end a requirement.
            let text = regex!(r"\s*(===?|[<>~!]=|[<>])\s*")
                .replace_all(text, "$1")
                .replace(" @ ", "@");
            let is_a_file = folder.join(&text).is_file();
            let Some(words) = is_a_file
                .then(|| vec![text.clone()])
                .or(shlex::split(&text))
            else {
                refuse!("--with has a quote that is never closed");
            };
            let mut given = GivenPackages::default();
            given.add_words(words, folder)?;
            let (mut part, names) = (given.request.clone(), given.request.names());
            whole
                .requirements
                .retain(|it| requirements::package_of(it).is_none_or(|it| !names.contains(&it)));
            whole.requirements.append(&mut part.requirements);
            whole.constraints.append(&mut part.constraints);
            whole.wheels.append(&mut part.wheels);
            whole.wheel_paths.append(&mut part.wheel_paths);
            whole.options.append(&mut part.options);
            whole.upgrades |= part.upgrades;
            whole.stamp += &part.stamp;
        }
        Ok(whole)
    }

    fn add_words(&mut self, words: Vec<String>, folder: &Path) -> Result<()> {
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            if word.starts_with('-') {
                self.add_option(&word, &mut words, folder)?;
            } else if !word.contains("://") && regex!(r"(?i)\.(txt|in|lock)$").is_match(&word) {
                self.add_file(&folder.join(word))?;
            } else {
                // A comma before a name starts another requirement, except among extras.
                let parts = regex!(r"(?:\[[^\]]*\]|,\s*[<>=!~]|[^,])+").find_iter(&word);
                match word.contains('/') {
                    true => self.add_requirement(&word, folder)?,
                    false => parts
                        .into_iter()
                        .try_for_each(|it| self.add_requirement(it.as_str(), folder))?,
                }
            }
        }
        Ok(())
    }

    fn add_option(
        &mut self,
        word: &str,
        rest: &mut impl Iterator<Item = String>,
        folder: &Path,
    ) -> Result<()> {
        let (name, attached) = match word.split_once('=') {
            Some((name, value)) => (name, Some(value.to_owned())),
            None => (word, None),
        };
        // Whoever names another index or pre-releases wants what is there, and not their own copy.
        let is_an_upgrade = ["--upgrade", "-U", "--pre", "--index-url", "-i"].contains(&name);
        self.request.upgrades |= is_an_upgrade && self.depth == 0;
        let Some((name, _)) = OPTIONS_WITH_A_VALUE
            .into_iter()
            .find(|it| name == it.0 || name == it.1)
        else {
            if SWITCHES.contains(&word) {
                self.request.options.push(word.to_owned());
            } else if !is_an_upgrade && word != "--prefer-binary" {
                let known = OPTIONS_WITH_A_VALUE.map(|it| it.0).join(", ");
                refuse!(
                    "--with cannot take `{}`; it takes requirements, wheels, and {known}, --upgrade, {}",
                    text::sanitise_line(name),
                    SWITCHES.join(", ")
                );
            }
            return Ok(());
        };
        let Some(mut value) = attached.or_else(|| rest.next()) else {
            refuse!(
                "`{name}` in --with needs a value; put all of a side's words in one pair of quotes"
            );
        };
        if name == "--requirement" {
            return self.add_file(&folder.join(value));
        }
        if name == "--editable" {
            return self.add_requirement(&value, folder);
        }
        if name == "--constraint" {
            let mut file = GivenPackages {
                depth: self.depth,
                ..GivenPackages::default()
            };
            file.add_file(&folder.join(value))?;
            self.request
                .constraints
                .append(&mut file.request.requirements);
            self.request
                .constraints
                .append(&mut file.request.constraints);
            self.request.options.append(&mut file.request.options);
            return Ok(());
        }
        if name == "--find-links" && !value.contains("://") {
            let links = folder.join(&value);
            let Ok(entries) = links.read_dir() else {
                refuse!(
                    "--find-links names {}, which is not a folder",
                    links.display()
                );
            };
            let mut stamps = Vec::from_iter(entries.flatten().map(|it| stamp_of(&it.path())));
            stamps.sort();
            self.request.stamp += &text::digest(stamps.concat());
            value = links.display().to_string();
        }
        self.request.options.extend([name.to_owned(), value]);
        Ok(())
    }

    fn add_file(&mut self, file: &Path) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_NESTED_FILES {
            refuse!(
                "{} is included through over {MAX_NESTED_FILES} files; does it include itself?",
                file.display()
            );
        }
        let (folder, content) = (
            file.parent().unwrap_or(file),
            text::read(file, MAX_FILE_BYTES)?,
        );
        let in_file = |error: anyhow::Error| error.context(format!("in {}", file.display()));
        for line in requirements::lines(&content) {
            match line.starts_with('-') {
                true => self.add_words(shlex::split(&line).unwrap_or(vec![line]), folder),
                false => self.add_requirement(&line, folder),
            }
            .map_err(in_file)?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn add_requirement(&mut self, requirement: &str, folder: &Path) -> Result<()> {
        let (path, shown) = (folder.join(requirement), text::sanitise_line(requirement));
        if self.depth > 0 && regex!(r"^\./?(\[.*\])?$").is_match(requirement) {
            // A requirements file often lists the project itself, and each side has its own.
        } else if requirement.contains("://") {
            self.request.requirements.push(requirement.to_owned());
        } else if regex!(r"\.(whl|tar\.gz|zip)$").is_match(requirement) {
            let Some(name) = path.file_name().filter(|_| path.is_file()) else {
                refuse!("--with names {}, which is not a file", path.display());
            };
            self.request
                .wheels
                .push(format!("{:.16}/{}", stamp_of(&path), name.display()));
            self.request.wheel_paths.push(path);
        } else if requirements::package_of(requirement).is_some() {
            self.request.requirements.push(requirement.to_owned());
        } else if path.is_dir() {
            refuse!(
                "--with cannot install the folder `{shown}`; make a wheel of it with `pip wheel --no-deps`, and name that"
            );
        } else {
            refuse!(
                "`{shown}` is neither a requirement, such as numpy==2.2.0, nor a wheel, nor a requirements file that ends in .txt"
            );
        }
        Ok(())
    }
}

/// Returns a digest that changes when the file is written again. A wheel may be too large to read each time.
fn stamp_of(file: &Path) -> String {
    let metadata = file
        .metadata()
        .ok()
        .map(|it| (it.len(), it.modified().ok()));
    text::digest(format!("{:?} {metadata:?}", file.canonicalize().ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(texts: &[&str]) -> PackageRequest {
        GivenPackages::parse(texts, "/".as_ref()).unwrap()
    }

    #[test]
    fn spaces_and_commas_separate_requirements_but_not_their_parts() {
        let request = parse(&["a >= 1,<2 b[x,y]==2,c d @ https://h/d,1.zip"]);
        assert_eq!(
            request.requirements,
            ["a>=1,<2", "b[x,y]==2", "c", "d@https://h/d,1.zip"]
        );
    }

    #[test]
    fn an_index_for_nightly_builds_means_the_newest() {
        let request = parse(&["torch --pre -i https://h/nightly"]);
        assert_eq!(
            request.options,
            ["--pre", "--index-url", "https://h/nightly"]
        );
        assert!(request.upgrades && !parse(&["torch"]).upgrades);
    }

    #[test]
    fn a_later_text_replaces_the_same_package() {
        assert_eq!(
            parse(&["My_Lib==1 b==1", "my-lib==2"]).requirements,
            ["b==1", "my-lib==2"]
        );
    }
}
