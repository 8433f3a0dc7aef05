//! Separates the login in a repository's URL from the rest. git passes a URL to its helper programs
//! as an argument, which `ps` shows to everyone, so the login has to reach git in another way.

use bench_core::model::Secret;
use bench_core::text;

/// A repository's URL or path, and the HTTP login that was taken out of it.
pub struct GitAddress {
    /// The URL or path, without a password and without an HTTP user name.
    pub url: String,
    pub login: Option<UrlLogin>,
}

/// The user name and password from an HTTP URL.
pub struct UrlLogin {
    /// The user's name, or a token that stands in its place.
    pub user: Secret,
    pub password: Option<Secret>,
}

impl GitAddress {
    pub fn parse(url: &str) -> GitAddress {
        let split = || {
            let (scheme, rest) = url.split_once("://")?;
            let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
            Some((scheme, login, &rest[login.len() + 1..]))
        };
        let Some((scheme, login, location)) = split() else {
            return GitAddress {
                url: url.to_owned(),
                login: None,
            };
        };
        let (user, password) = match login.split_once(':') {
            Some((user, password)) => (user, Some(password)),
            None => (login, None),
        };
        if !["http", "https"].contains(&scheme) {
            return GitAddress {
                url: format!("{scheme}://{user}@{location}"),
                login: None,
            };
        }
        let decode = |part: &str| {
            Secret::new(percent_encoding::percent_decode_str(part).decode_utf8_lossy())
        };
        GitAddress {
            url: format!("{scheme}://{location}"),
            login: Some(UrlLogin {
                user: decode(user),
                password: password.map(decode),
            }),
        }
    }

    /// Returns the scheme, host and port of an HTTP URL, such as `https://host:8443`.
    pub fn http_server(&self) -> Option<String> {
        let (scheme, rest) = self.url.split_once("://")?;
        let host = rest.split('/').next()?.to_ascii_lowercase();
        ["http", "https"]
            .contains(&scheme)
            .then(|| format!("{scheme}://{host}"))
    }

    /// Whether credentials that are meant for `other` may be sent to this address. They may if it
    /// is on the same HTTP server, or on the same host with https in place of http.
    pub fn may_get_credentials_of(&self, other: &GitAddress) -> bool {
        self.http_server()
            .zip(other.http_server())
            .is_some_and(|(this, other)| {
                this == other || this == other.replacen("http://", "https://", 1)
            })
    }

    /// Returns the repository's new address, given the `Location` header with which its server
    /// answered git's first request.
    pub fn redirected_to(&self, location: &str) -> anyhow::Result<GitAddress> {
        let requested =
            reqwest::Url::parse(&format!("{}/info/refs", self.url.trim_end_matches('/')))?;
        let target = requested.join(location)?;
        anyhow::ensure!(
            target.scheme() == "https" || target.scheme() == requested.scheme(),
            "it redirects away from https; check the address"
        );
        let Some((repository, _)) = target.as_str().split_once("/info/refs") else {
            anyhow::bail!(
                "it redirects to {}, which is not a repository; check the address and the login",
                text::sanitise_line(target.path())
            );
        };
        Ok(GitAddress::parse(repository))
    }
}

#[cfg(test)]
mod tests {
    use super::GitAddress;

    #[test]
    fn a_login_is_taken_out_of_the_url_and_decoded() {
        let address = GitAddress::parse("https://me%40work:p@ss%2F@host/a@b");
        let login = address.login.unwrap();
        assert_eq!(address.url, "https://host/a@b");
        assert_eq!(login.user.expose(), "me@work");
        assert_eq!(login.password.unwrap().expose(), "p@ss/");
        for (typed, kept) in [
            ("git@host:me/r.git", "git@host:me/r.git"),
            ("ssh://me:word@[::1]:22/~me/r", "ssh://me@[::1]:22/~me/r"),
            ("git+ssh://me@my_box/a b", "git+ssh://me@my_box/a b"),
        ] {
            assert_eq!(GitAddress::parse(typed).url, kept);
        }
    }

    #[test]
    fn credentials_stay_on_their_server() {
        let may_get =
            |to, from| GitAddress::parse(to).may_get_credentials_of(&GitAddress::parse(from));
        assert!(may_get("https://HOST/b", "https://me@host/a"));
        assert!(may_get("https://host/a", "http://host/a"));
        for other in [
            "http://host/a",
            "https://host:8/a",
            "https://host.other/a",
            "https://host@other/a",
        ] {
            assert!(!may_get(other, "https://host/a"), "{other}");
        }
    }

    #[test]
    fn a_redirect_must_lead_to_a_repository_and_keep_https() {
        let follow = |to| GitAddress::parse("https://host/old").redirected_to(to);
        assert_eq!(
            follow("/new/info/refs?a=b").unwrap().url,
            "https://host/new"
        );
        assert!(follow("http://host/new/info/refs").is_err() && follow("/sign-in").is_err());
    }
}
