//! `git-upload-pack` behind the user's own `ssh`, so that aliases, jump hosts and agents work as for git.

use super::settings::Settings;
use bench_core::{folders, regex, text};
use git2::transport::{Service, SmartSubtransport, SmartSubtransportStream};
use nix::unistd::{User, getuid};
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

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
    /// Returns once the other end has spoken.
    fn connect(&self, url: &str, user: Option<&str>) -> io::Result<Connection> {
        let (destination, port, path) =
            parts(url).ok_or(io::Error::other("that is no address of ssh's"))?;
        let (mut ssh, account) = (Command::new("sh"), User::from_uid(getuid()).ok().flatten());
        ssh.args([
            "-c",
            &format!(
                r#"exec {} "$@""#,
                self.0.ssh_command.as_deref().unwrap_or("ssh")
            ),
            "ssh",
        ]);
        ssh.args(["-o", "LogLevel=ERROR"])
            .args(user.iter().flat_map(|it| ["-l", it]));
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
        ssh.args([
            "--",
            &destination,
            &format!("git-upload-pack '{}'", path.replace('\'', r"'\''")),
        ]);
        let mut ssh = ssh
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut connection = Connection {
            output: BufReader::new(ssh.stdout.take().expect("it is piped")),
            ssh,
        };
        connection.wait_for_more()?;
        Ok(connection)
    }
}

impl SmartSubtransport for Ssh {
    fn action(
        &self,
        url: &str,
        _: Service,
    ) -> Result<Box<dyn SmartSubtransportStream>, git2::Error> {
        // An address without a user may mean a forge's.
        let as_git = |error: io::Error| match url.contains('@')
            || !error.to_string().contains("Permission denied")
        {
            true => Err(error),
            false => self.connect(url, Some("git")).or(Err(error)),
        };
        let connection = self.connect(url, None).or_else(as_git);
        Ok(Box::new(connection.map_err(|error| {
            git2::Error::from_str(&error.to_string())
        })?))
    }

    fn close(&self) -> Result<(), git2::Error> {
        Ok(())
    }
}

struct Connection {
    ssh: Child,
    output: BufReader<ChildStdout>,
}

impl Connection {
    fn wait_for_more(&mut self) -> io::Result<()> {
        if self.output.fill_buf()?.is_empty() && !self.ssh.wait()?.success() {
            let said = io::read_to_string(self.ssh.stderr.as_mut().expect("it is piped"))?;
            let said = Vec::from_iter(said.split_whitespace()).join(" ");
            return Err(io::Error::other(text::sanitise_line(
                said.trim_end_matches('.'),
            )));
        }
        Ok(())
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait_for_more()?;
        self.output.read(buffer)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.ssh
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
        let _ = self.ssh.kill().and_then(|()| self.ssh.wait());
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
