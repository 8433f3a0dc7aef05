//! `git-upload-pack` behind the user's own `ssh`, so that aliases, jump hosts and agents work as for git.

use super::settings::Settings;
use crate::{folders, regex, text};
use git2::transport::{Service, SmartSubtransport, SmartSubtransportStream};
use nix::unistd::{User, getuid};
use std::io::{self, IsTerminal, Read, Write};
use std::process::{Child, Command, Stdio};

pub struct Ssh(pub Settings);

/// The destination, the port and the path.
fn parts(url: &str) -> Option<(String, Option<&str>, &str)> {
    let form = match url.contains("://") {
        true => regex!(
            r"^[a-z+]+://([^-@/][^@/]*@)?(\w[\w.-]*|\[[\w:.%]+\])(?::([0-9]*))?(?:/(~.*)|(/.*))$"
        ),
        false => regex!(r"^([^-@/][^@/]*@)?(\w[\w.-]*|\[[\w:.%]+\]):()([^-].*)$"),
    };
    let found = form.captures(url)?;
    let part = |index| {
        found
            .get(index)
            .map(|it| it.as_str())
            .filter(|it| !it.is_empty())
    };
    let destination = format!(
        "{}{}",
        part(1).unwrap_or_default(),
        part(2)?.trim_matches(['[', ']'])
    );
    Some((destination, part(3), part(4).or(part(5))?))
}

impl Ssh {
    fn command(&self) -> Command {
        let mut ssh = Command::new("sh");
        ssh.args([
            "-c",
            &format!(
                r#"exec {} "$@""#,
                self.0.ssh_command.as_deref().unwrap_or("ssh")
            ),
            "ssh",
        ]);
        ssh
    }

    fn start(&self, url: &str) -> io::Result<Child> {
        let (destination, port, path) =
            parts(url).ok_or(io::Error::other("that is no address of ssh's"))?;
        let (mut ssh, account) = (self.command(), User::from_uid(getuid()).ok().flatten());
        ssh.args([
            "-T",
            "-o",
            "ConnectTimeout=60",
            "-o",
            "ServerAliveInterval=60",
        ])
        .args(port.iter().flat_map(|it| ["-p", it]));
        if !io::stderr().is_terminal() {
            ssh.args(["-o", "BatchMode=yes"]);
        }
        // ssh goes by the account's home, and CI jobs often have another.
        let folder = folders::home().join(".ssh");
        if self.0.ssh_command.is_none()
            && folder.is_dir()
            && account.as_ref().is_none_or(|it| it.dir != folders::home())
        {
            ssh.args([
                "-o",
                &format!(
                    "UserKnownHostsFile={:?} ~/.ssh/known_hosts",
                    folder.join("known_hosts")
                ),
            ]);
            for key in ["id_ed25519", "id_ecdsa", "id_rsa"]
                .map(|it| folder.join(it))
                .iter()
                .filter(|it| it.is_file())
            {
                ssh.arg("-i").arg(key);
            }
        }
        // Where neither the address nor the configuration names a user, that is `git`.
        if !destination.contains('@')
            && let Some(account) = account
        {
            let configured = self
                .command()
                .args(["-G", "--", &destination])
                .stdin(Stdio::null())
                .output()?
                .stdout;
            if text::decode(&configured)
                .lines()
                .any(|it| it.strip_prefix("user ") == Some(&account.name))
            {
                ssh.args(["-l", "git"]);
            }
        }
        ssh.args([
            "--",
            &destination,
            &format!("git-upload-pack '{}'", path.replace('\'', r"'\''")),
        ]);
        ssh.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    }
}

impl SmartSubtransport for Ssh {
    fn action(
        &self,
        url: &str,
        _: Service,
    ) -> Result<Box<dyn SmartSubtransportStream>, git2::Error> {
        let ssh = self
            .start(url)
            .map_err(|error| git2::Error::from_str(&error.to_string()))?;
        Ok(Box::new(Connection(ssh)))
    }

    fn close(&self) -> Result<(), git2::Error> {
        Ok(())
    }
}

struct Connection(Child);

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.stdout.as_mut().expect("it is piped").read(buffer)?;
        if length == 0 && !buffer.is_empty() && !self.0.wait()?.success() {
            let said = io::read_to_string(self.0.stderr.as_mut().expect("it is piped"))?;
            return Err(io::Error::other(text::foreign(
                &Vec::from_iter(said.split_whitespace()).join(" "),
            )));
        }
        Ok(length)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .stdin
            .as_mut()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[cfg(test)]
mod tests {
    use super::parts;

    #[test]
    fn each_form_of_address_is_read_and_none_becomes_an_option() {
        assert_eq!(
            parts("git@host:me/r.git"),
            Some(("git@host".into(), None, "me/r.git"))
        );
        assert_eq!(
            parts("ssh://[::1]:22/~me/r"),
            Some(("::1".into(), Some("22"), "~me/r"))
        );
        assert_eq!(
            parts("git+ssh://me@my_box/a b"),
            Some(("me@my_box".into(), None, "/a b"))
        );
        assert_eq!(
            ["ssh://-oProxyCommand=x/r", "-x@host:r", "host:--help"].map(parts),
            [None, None, None]
        );
    }
}
