//! Reads the user's git configuration as git sees it in their checkout, and passes settings to git.
//! A fetch runs in the mirror, where git would miss the checkout's own settings and its `includeIf`
//! files. Settings are passed in the environment, because they may hold tokens.

use super::CheckoutPaths;
use super::process::{self, git_command};
use anyhow::Result;
use bench_core::text::single_quoted;
use std::process::Command;

/// One line of git's configuration. It has no `Debug`, because it may hold a token.
#[derive(Clone, PartialEq)]
pub struct GitSetting {
    /// The full key, such as `http.https://host/.extraheader`. git lists its first and last parts
    /// in lower case.
    pub key: String,
    pub value: String,
}

impl GitSetting {
    pub fn new(key: impl Into<String>, value: impl Into<String>) -> GitSetting {
        GitSetting {
            key: key.into(),
            value: value.into(),
        }
    }

    /// Returns the middle part of a key `section.SCOPE.name`, which is usually a URL.
    pub fn scope(&self, section: &str, name: &str) -> Option<&str> {
        let rest = self.key.strip_prefix(section)?.strip_prefix('.')?;
        rest.strip_suffix(name)?.strip_suffix('.')
    }
}

/// Gives `git` these settings, as `git -c` would, but without showing them in its arguments.
pub fn pass_settings(git: &mut Command, settings: &[GitSetting]) {
    let parameters = settings.iter().map(|GitSetting { key, value }| {
        if key.contains('=') {
            // git understands this form only since 2.31.
            format!("{}={}", single_quoted(key), single_quoted(value))
        } else {
            single_quoted(&format!("{key}={value}"))
        }
    });
    git.env(
        "GIT_CONFIG_PARAMETERS",
        Vec::from_iter(parameters).join(" "),
    );
}

/// The user's git configuration, from all of its files and from the environment.
pub struct UserGitConfig {
    /// Every setting, in the order in which git reads them.
    pub settings: Vec<GitSetting>,
    /// The settings that come from the checkout's own configuration file.
    local: Vec<GitSetting>,
}

impl UserGitConfig {
    /// Reads the configuration that applies in `checkout`, or without one in the working folder.
    pub fn read(checkout: Option<&CheckoutPaths>) -> Result<UserGitConfig> {
        let list = |options: &[&str]| {
            let mut git = git_command();
            if let Some(CheckoutPaths { git_folder, root }) = checkout {
                git.current_dir(root).arg("--git-dir").arg(git_folder);
            }
            git.args(["config", "--list", "--includes", "-z"])
                .args(options);
            process::run(git)
        };
        let all = list(&[])?;
        if !all.succeeded {
            return Err(super::failure::explain(&all.stderr, &[]));
        }
        Ok(UserGitConfig {
            settings: parse_listing(&all.stdout),
            // Outside a repository this fails, and lists nothing.
            local: parse_listing(&list(&["--local"])?.stdout),
        })
    }

    pub fn is_local(&self, setting: &GitSetting) -> bool {
        self.local.contains(setting)
    }

    /// Returns the first value of `key`.
    pub fn value(&self, key: &str) -> Option<&str> {
        let found = self.settings.iter().find(|it| it.key == key);
        found.map(|it| it.value.as_str())
    }

    /// Applies the longest `url.BASE.insteadOf` rule that matches `url`, as git does. Returns the
    /// resulting URL, and `BASE` if a rule matched.
    pub fn rewrite(&self, url: &str) -> (String, Option<&str>) {
        let matches = self
            .settings
            .iter()
            .filter_map(|it| Some((it.scope("url", "insteadof")?, url.strip_prefix(&it.value)?)));
        match matches.min_by_key(|(_, rest)| rest.len()) {
            Some((base, rest)) => (format!("{base}{rest}"), Some(base)),
            None => (url.to_owned(), None),
        }
    }

    /// Returns the `http.extraHeader` and `http.URL.extraHeader` settings that apply to the HTTP
    /// address `url`. An empty value cancels those before it.
    pub fn headers_for(&self, url: &str) -> Result<Vec<&GitSetting>> {
        // git matches the URLs. It reports only a key's last value, so each gets a key of its own.
        let numbered = self.settings.iter().enumerate().filter_map(|(index, it)| {
            let scope = it.scope("http", "extraheader")?;
            Some(GitSetting::new(
                format!("benchheader.{scope}.n{index}"),
                "1",
            ))
        });
        let numbered = Vec::from_iter(numbered);
        let mut matched = String::new();
        if !numbered.is_empty() {
            let mut git = git_command();
            git.args(["config", "--get-urlmatch", "benchheader", url]);
            pass_settings(&mut git, &numbered);
            matched = process::run(git)?.stdout;
        }
        let mut headers = Vec::new();
        for (index, setting) in self.settings.iter().enumerate() {
            if setting.key == "http.extraheader" || matched.contains(&format!(".n{index} ")) {
                if setting.value.is_empty() {
                    headers.clear();
                } else {
                    headers.push(setting);
                }
            }
        }
        Ok(headers)
    }
}

/// Parses the output of `git config --list -z`. A key without a value means `true`.
fn parse_listing(listing: &str) -> Vec<GitSetting> {
    let parse = |entry: &str| {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        GitSetting::new(key, value)
    };
    listing.split_terminator('\0').map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(listing: &str) -> UserGitConfig {
        UserGitConfig {
            settings: parse_listing(listing),
            local: Vec::new(),
        }
    }

    #[test]
    fn a_header_goes_only_to_its_own_host() {
        let config = config("http.https://host/.extraheader\nA: b\0");
        let counts = ["https://host/me/r", "https://host.other/r", "http://host/r"]
            .map(|url| config.headers_for(url).unwrap().len());
        assert_eq!(counts, [1, 0, 0]);
    }

    #[test]
    fn the_longest_rule_rewrites_a_url_once() {
        let config = config("url.short:.insteadof\nh:\0url.h:a/cache/.insteadof\nh:a/\0");
        assert_eq!(config.rewrite("h:a/r").0, "h:a/cache/r");
        assert_eq!(config.rewrite("other:r"), ("other:r".to_owned(), None));
    }

    #[test]
    fn settings_reach_git_as_text() {
        let settings = [
            GitSetting::new("a.it's 'x.y.b", "' 'core.pager=$(x)\n!"),
            GitSetting::new("a.k=v.b", ""),
        ];
        let mut git = git_command();
        git.args(["config", "-z", "--get-regexp", r"^a\."]);
        pass_settings(&mut git, &settings);
        assert!(parse_listing(&process::run(git).unwrap().stdout) == settings);
    }
}
