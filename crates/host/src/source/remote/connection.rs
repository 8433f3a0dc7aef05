//! Decides which settings and credentials git gets for one remote, and runs git with them. The
//! user's settings apply as in their checkout, except that a credential never goes to a host that
//! it was not meant for, whether a submodule or a redirect leads there.

use super::address::{GitAddress, UrlLogin};
use super::config::{GitSetting, UserGitConfig, pass_settings};
use super::process::{self, git_command};
use super::{GitRemote, RemoteRole, failure};
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bench_core::model::{Secret, secret};
use bench_core::{folders, regex, text};
use nix::unistd::{User, getuid};
use std::path::Path;
use std::process::Command;

/// The name by which git's arguments refer to the remote. It is defined only in git's environment.
pub const REMOTE_NAME: &str = "bench-remote";
/// The most times that git is run for one request, to follow redirects and try logins.
const MAX_ATTEMPTS: usize = 10;
/// The shortest word of a header or user name that is taken for a token, and hidden in errors.
const MIN_TOKEN_LENGTH: usize = 8;

/// A credential helper that answers with the login in git's environment.
const LOGIN_HELPER: &str =
    r#"!printf 'username=%s\npassword=%s\n' "$BENCH_GIT_USER" "$BENCH_GIT_PASSWORD"; :"#;

/// Settings that override the user's, so that a fetch does nothing but add packs and move refs.
const MIRROR_SETTINGS: [(&str, &str); 7] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", ""),
    ("core.logAllRefUpdates", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("fetch.writeCommitGraph", "false"),
    // A pack appears whole or not at all. With loose objects, an interrupted fetch could leave a
    // commit without its files.
    ("fetch.unpackLimit", "1"),
];

/// How the login from a URL is used. Each time that the server asks for a login, the next of these
/// is tried.
#[derive(Clone, Copy, PartialEq)]
enum UrlLoginStep {
    /// The login is not sent yet. A URL with a user name but no password starts here, as in git.
    Withheld,
    /// The login is sent in a header.
    SentInHeader,
    /// The server refused that, so git is given the login, and uses it in whichever scheme the
    /// server asks for, such as Digest or NTLM.
    HandedToGit,
    /// The server refused the login, so git asks the user's credential helpers, or the user.
    Refused,
}

/// One request to a remote: where it goes, and with which of the user's settings.
pub struct GitConnection<'a> {
    remote: &'a GitRemote,
    mirror: &'a Path,
    config: UserGitConfig,
    /// The remote's address after `insteadOf` rules, with its login.
    original: GitAddress,
    /// Where the remote's server has redirected to, if it has.
    redirected: Option<GitAddress>,
    /// The address of the repository that the user chose: the remote itself or, for a submodule,
    /// the repository that is being compared. Credentials that name no host are taken to be for its
    /// host.
    top_level_address: GitAddress,
    /// For a submodule, the protocols that git may use, in the form of `GIT_ALLOW_PROTOCOL`.
    allowed_protocols: Option<&'static str>,
    login_step: UrlLoginStep,
}

impl<'a> GitConnection<'a> {
    /// Reads the user's configuration, and works out the remote's real address.
    pub fn to(remote: &'a GitRemote, mirror: &'a Path) -> Result<GitConnection<'a>> {
        let config = UserGitConfig::read(remote.checkout.as_ref())?;
        // git2 has already rewritten the URL of a checkout's remote, so start from the stored one.
        let configured_url = match &remote.role {
            RemoteRole::OfCheckout(name) => config.value(&format!("remote.{name}.url")),
            _ => None,
        };
        let configured_url = configured_url.unwrap_or(remote.url.expose());
        let (url, rule_base) = config.rewrite(configured_url);
        ensure!(
            !url.contains(char::is_control),
            "its address holds a control character; correct it"
        );
        let (mut original, mut top_level_address) =
            (GitAddress::parse(&url), GitAddress::parse(&url));
        ensure!(
            secret::hide_passwords(&original.url) == original.url,
            "its password holds a `/`; write that as %2F"
        );
        let mut allowed_protocols = None;
        if let RemoteRole::Submodule {
            top_level,
            has_local_parent,
        } = &remote.role
        {
            ensure!(
                !regex!(r"^[A-Za-z0-9+.-]*::").is_match(&url),
                "a submodule's address may not name a program to run; use https or ssh in .gitmodules"
            );
            top_level_address = GitAddress::parse(&config.rewrite(top_level.expose()).0);
            // A rule for `https://host` also matches `https://host.other`, and may add a token.
            let leaves_host_of_rule = rule_base
                .is_some_and(|it| !original.may_get_credentials_of(&GitAddress::parse(it)));
            if leaves_host_of_rule && !original.may_get_credentials_of(&top_level_address) {
                original.login = None;
            }
            // The user's own rule may lead to a local copy, but the address must stay inside that.
            let is_in_local_copy = rule_base.is_some()
                && !configured_url.contains("..")
                && !configured_url.contains('%');
            allowed_protocols = Some(if *has_local_parent || is_in_local_copy {
                "http:https:ssh:git:file"
            } else {
                "http:https:ssh:git"
            });
        }
        let login_step = match &original.login {
            Some(UrlLogin { password: None, .. }) => UrlLoginStep::Withheld,
            _ => UrlLoginStep::SentInHeader,
        };
        Ok(GitConnection {
            remote,
            mirror,
            config,
            original,
            redirected: None,
            top_level_address,
            allowed_protocols,
            login_step,
        })
    }

    /// Runs git in the mirror with `arguments`, and returns its standard output.
    pub fn run(mut self, arguments: &[&str]) -> Result<String> {
        for _ in 0..MAX_ATTEMPTS {
            let output = process::run(self.command(arguments)?)?;
            if output.succeeded {
                return Ok(output.stdout);
            }
            let wants_login = output.stderr.contains("told us to quit") && self.login().is_some();
            match self.login_step {
                UrlLoginStep::Withheld if wants_login => {
                    self.login_step = UrlLoginStep::SentInHeader
                }
                UrlLoginStep::SentInHeader if wants_login => {
                    self.login_step = UrlLoginStep::HandedToGit
                }
                UrlLoginStep::HandedToGit
                    if wants_login || output.stderr.contains("Authentication failed") =>
                {
                    self.login_step = UrlLoginStep::Refused
                }
                _ if output.stderr.contains("returned error: 30")
                    && self.sends_credentials()? =>
                {
                    self.redirected = Some(self.find_redirect()?);
                }
                step => {
                    let error = failure::explain(&output.stderr, &self.secrets());
                    return Err(match step {
                        UrlLoginStep::Refused => error.context("the login in its URL was refused"),
                        _ => error,
                    });
                }
            }
        }
        bail!("it redirects too often; check the address")
    }

    fn address(&self) -> &GitAddress {
        self.redirected.as_ref().unwrap_or(&self.original)
    }

    /// Whether the current address is on the host of the repository that the user chose.
    fn is_at_top_level_host(&self) -> bool {
        let address = self.address();
        address.url == self.top_level_address.url
            || address.may_get_credentials_of(&self.top_level_address)
    }

    /// Returns the URL's login, unless a redirect has led to another host.
    fn login(&self) -> Option<&UrlLogin> {
        let is_at_original_host = self.address().may_get_credentials_of(&self.original);
        self.original.login.as_ref().filter(|_| is_at_original_host)
    }

    /// Whether git is given a login or a header for the current address. git would go on sending a
    /// header after a redirect to another host, so bench then follows redirects itself.
    fn sends_credentials(&self) -> Result<bool> {
        Ok(self.login().is_some() || !self.headers()?.is_empty())
    }

    /// Asks the server again where it redirects to. git reveals that only in its trace.
    fn find_redirect(&self) -> Result<GitAddress> {
        let mut git = self.command(&["ls-remote", REMOTE_NAME, "HEAD"])?;
        git.env("GIT_TRACE_CURL", "1")
            .env("GIT_TRACE_CURL_NO_DATA", "1");
        let trace = process::run(git)?.stderr;
        let location = regex!(r"<= Recv header: (?i-u:location): *([!-~]+)").captures(&trace);
        let location = location.context("it redirects to nowhere; check the address")?;
        self.address().redirected_to(&location[1])
    }

    fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut git = git_command();
        if let Some(checkout) = &self.remote.checkout {
            git.current_dir(&checkout.root);
        }
        git.arg("--git-dir").arg(self.mirror).args(arguments);
        if let Some(protocols) = self.allowed_protocols {
            git.env("GIT_ALLOW_PROTOCOL", protocols);
        }
        // In a CI job, the askpass program often prints the same token for every host.
        if !self.is_at_top_level_host() && !process::may_prompt() {
            git.env("GIT_ASKPASS", "");
        }
        if let Some(UrlLogin {
            user,
            password: Some(password),
        }) = self.login()
            && self.login_step == UrlLoginStep::HandedToGit
        {
            git.env("BENCH_GIT_USER", user.expose())
                .env("BENCH_GIT_PASSWORD", password.expose());
        }
        let mut settings = self.user_settings();
        settings.extend(self.default_settings());
        settings.extend(self.http_credential_settings()?);
        settings.extend(MIRROR_SETTINGS.map(|(key, value)| GitSetting::new(key, value)));
        // git rewrites a URL only once. So giving it through a rule keeps the user's rules, which
        // have been applied already, from being applied again.
        let alias = format!("{REMOTE_NAME}:");
        settings.extend([
            GitSetting::new(format!("remote.{REMOTE_NAME}.url"), &alias),
            GitSetting::new(format!("url.{}.insteadOf", self.address().url), &alias),
        ]);
        pass_settings(&mut git, &settings);
        Ok(git)
    }

    /// Returns the user's settings that say how to connect, other than their headers. Nothing else
    /// of the checkout's configuration applies to the mirror.
    fn user_settings(&self) -> Vec<GitSetting> {
        let connection_key =
            regex!(r"^((http|credential|protocol|ssh)\.|core\.(sshcommand|askpass|gitproxy)$)");
        // git reads the global helpers by itself too, and would ask each twice without this reset.
        let mut settings = vec![GitSetting::new("credential.helper", "")];
        for setting in &self.config.settings {
            // A checkout's helper often prints its one token, whichever host it is asked about.
            let is_helper_of_checkout =
                setting.key == "credential.helper" && self.config.is_local(setting);
            if connection_key.is_match(&setting.key)
                && !setting.key.ends_with(".extraheader")
                && (self.is_at_top_level_host() || !is_helper_of_checkout)
            {
                settings.push(setting.clone());
            }
            if let RemoteRole::OfCheckout(remote) = &self.remote.role {
                for name in ["proxy", "proxyauthmethod", "uploadpack", "vcs"] {
                    if setting.scope("remote", name) == Some(remote) {
                        let key = format!("remote.{REMOTE_NAME}.{name}");
                        settings.push(GitSetting::new(key, &setting.value));
                    }
                }
            }
        }
        settings
    }

    /// Returns bench's defaults for ssh and for certificates, where the user has set nothing.
    fn default_settings(&self) -> Vec<GitSetting> {
        // Only some builds of git read OpenSSL's variables by themselves.
        let existing_path = |variable| {
            let path = folders::env_path(variable)?.canonicalize().ok()?;
            Some(path.display().to_string())
        };
        let defaults = [
            ("http.sslcainfo", existing_path("SSL_CERT_FILE")),
            ("http.sslcapath", existing_path("SSL_CERT_DIR")),
            (
                "core.sshcommand",
                folders::env_path("GIT_SSH")
                    .is_none()
                    .then(default_ssh_command),
            ),
        ];
        defaults
            .into_iter()
            .filter(|(key, _)| self.config.value(key).is_none())
            .filter_map(|(key, value)| Some(GitSetting::new(key, value?)))
            .collect()
    }

    /// Returns the settings that make git send exactly the headers and the login that are meant for
    /// the current address.
    fn http_credential_settings(&self) -> Result<Vec<GitSetting>> {
        let Some(server) = self.address().http_server() else {
            return Ok(Vec::new());
        };
        let for_url = |name| format!("http.{}.{name}", self.address().url);
        let for_server = |name| format!("credential.{server}.{name}");
        // The empty values cancel the headers that git finds by itself. A key with the whole URL
        // outranks every other.
        let mut settings = vec![
            GitSetting::new("http.extraHeader", ""),
            GitSetting::new(for_url("extraHeader"), ""),
        ];
        let headers = self.headers()?;
        if self.login().is_some() || !headers.is_empty() {
            settings.push(GitSetting::new(for_url("followRedirects"), "false"));
        }
        for header in headers {
            settings.push(GitSetting::new(for_url("extraHeader"), header));
        }
        match self.login() {
            Some(UrlLogin {
                password: Some(_), ..
            }) if self.login_step == UrlLoginStep::HandedToGit => settings.extend([
                GitSetting::new(for_server("helper"), ""),
                GitSetting::new(for_server("helper"), LOGIN_HELPER),
            ]),
            // If the server asks for a login, this helper makes git stop, so that the next step can
            // be tried. The user's helpers would have their stored login refused, and erase it.
            Some(_) if self.login_step != UrlLoginStep::Refused => settings.extend([
                GitSetting::new(for_server("helper"), ""),
                GitSetting::new(for_server("helper"), "!echo quit=1; :"),
            ]),
            Some(UrlLogin {
                user,
                password: None,
            }) => {
                settings.push(GitSetting::new(for_server("username"), user.expose()));
            }
            _ => {}
        }
        Ok(settings)
    }

    /// Returns the extra HTTP headers for the current address, including the URL's login.
    fn headers(&self) -> Result<Vec<String>> {
        let address = self.address();
        if address.http_server().is_none() {
            return Ok(Vec::new());
        }
        let is_host_of_a_configured_remote = self.config.settings.iter().any(|it| {
            it.scope("remote", "url").is_some()
                && address
                    .may_get_credentials_of(&GitAddress::parse(&self.config.rewrite(&it.value).0))
        });
        let mut settings = self.config.headers_for(&address.url)?;
        settings.retain(|it| {
            let names_its_host = it.key != "http.extraheader";
            let is_for_this_host = if self.config.is_local(it) {
                is_host_of_a_configured_remote
            } else {
                self.is_at_top_level_host()
            };
            names_its_host || is_for_this_host
        });
        let mut headers = Vec::from_iter(settings.iter().map(|it| it.value.clone()));
        if let Some(login) = self
            .login()
            .filter(|_| self.login_step == UrlLoginStep::SentInHeader)
        {
            headers.retain(|it| !it.to_ascii_lowercase().starts_with("authorization:"));
            headers.push(format!("Authorization: Basic {}", basic_token(login)));
        }
        Ok(headers)
    }

    /// Returns the secrets that git or the server might repeat in a message.
    fn secrets(&self) -> Vec<Secret> {
        let mut tokens = Vec::new();
        for GitSetting { key, value } in &self.config.settings {
            if key.ends_with(".extraheader") {
                tokens.extend(value.rsplit([' ', ':']).next().map(Secret::new));
            } else if key.ends_with(".proxy") {
                tokens.extend(value.rsplit_once('@').map(|(login, _)| Secret::new(login)));
            }
        }
        let login = self.original.login.as_ref();
        tokens.extend(login.map(|it| Secret::new(basic_token(it))));
        tokens.extend(login.map(|it| it.user.clone()));
        tokens.retain(|it| it.expose().len() >= MIN_TOKEN_LENGTH);
        tokens.extend(login.and_then(|it| it.password.clone()));
        tokens
    }
}

/// Encodes a login for HTTP's Basic authentication.
fn basic_token(login: &UrlLogin) -> String {
    let password = login.password.as_ref().map_or("", Secret::expose);
    BASE64_STANDARD.encode(format!("{}:{password}", login.user.expose()))
}

/// Returns the ssh command for a user who has configured none.
fn default_ssh_command() -> String {
    let mut options = vec![
        "ConnectTimeout=60".to_owned(),
        "ServerAliveInterval=60".to_owned(),
    ];
    if !process::may_prompt() {
        options.push("BatchMode=yes".to_owned());
    }
    // ssh looks in the account's home folder, but CI jobs often keep their keys in another `HOME`.
    let (home, account) = (folders::home(), User::from_uid(getuid()).ok().flatten());
    let folder = home.join(".ssh");
    if folder.is_dir() && account.is_none_or(|it| it.dir != home) {
        let known_hosts = folder.join("known_hosts");
        options.push(format!(
            "UserKnownHostsFile=\"{}\" ~/.ssh/known_hosts",
            known_hosts.display()
        ));
        let keys = ["id_ed25519", "id_ecdsa", "id_rsa"].map(|it| folder.join(it));
        let keys = keys.iter().filter(|it| it.is_file());
        options.extend(keys.map(|it| format!("IdentityFile=\"{}\"", it.display())));
    }
    let options = options.iter().flat_map(|it| ["-o", it]);
    text::shell_words(["ssh"].into_iter().chain(options))
}
