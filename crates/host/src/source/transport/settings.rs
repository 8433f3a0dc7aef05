//! What git's configuration says about reaching one remote.

use anyhow::Result;
use bench_core::folders;
use bench_core::model::Secret;
use git2::Config;

#[derive(Clone, Default)]
pub struct Settings {
    /// Where a CI checkout keeps its token.
    pub headers: Vec<Secret>,
    pub proxy: Option<Secret>,
    pub authorities: Option<String>,
    pub ssh_command: Option<String>,
}

impl Settings {
    pub fn read(config: &Config, url: &str) -> Result<Settings> {
        let last = |name| anyhow::Ok(values_for(config, url, name)?.pop());
        Ok(Settings {
            headers: values_for(config, url, "extraheader")?
                .into_iter()
                .map(Secret::new)
                .collect(),
            proxy: last("proxy")?.map(Secret::new),
            authorities: folders::env_var("GIT_SSL_CAINFO").or(last("sslcainfo")?),
            ssh_command: folders::env_var("GIT_SSH_COMMAND")
                .or(config.get_string("core.sshcommand").ok()),
        })
    }
}

/// Those of `http.NAME`, and of `http.<url>.NAME` for a URL that `url` lies under, since the last empty one.
fn values_for(config: &Config, url: &str, wanted: &str) -> Result<Vec<String>> {
    let mut settings = Vec::new();
    let mut entries = config.entries(Some(&format!(r"^http\.(.*\.)?{wanted}$")))?;
    while let Some(entry) = entries.next().transpose()? {
        if entry.has_value() {
            settings.push((entry.name()?.to_owned(), entry.value()?.to_owned()));
        }
    }
    // git takes settings from the environment too, and libgit2 does not.
    let count = folders::env_var("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok());
    settings.extend((0..count.unwrap_or(0usize)).map_while(|index| {
        let value = folders::env_var(&format!("GIT_CONFIG_VALUE_{index}"));
        Some((
            folders::env_var(&format!("GIT_CONFIG_KEY_{index}"))?,
            value.unwrap_or_default(),
        ))
    }));

    let mut values = Vec::new();
    for (key, value) in settings {
        let Some((section, name)) = key.rsplit_once('.') else {
            continue;
        };
        let applies = match section.split_once('.') {
            Some(("http", scope)) => {
                format!("{url}/").starts_with(&format!("{}/", scope.trim_end_matches('/')))
            }
            _ => section == "http",
        };
        match value.as_str() {
            _ if !applies || !name.eq_ignore_ascii_case(wanted) => {}
            "" => values.clear(),
            _ => values.push(value),
        }
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_goes_only_to_its_own_host() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "[http \"https://host/\"]\n\textraheader = A: b\n").unwrap();
        let config = Config::open(file.path()).unwrap();
        let counts = ["https://host/me/r", "https://host.other/r", "http://host/r"]
            .map(|url| Settings::read(&config, url).unwrap().headers.len());
        assert_eq!(counts, [1, 0, 0]);
    }
}
