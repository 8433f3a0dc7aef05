//! A repository behind a real sshd on loopback.

use crate::support::*;

#[test]
#[ignore = "needs sshd"]
fn a_private_repository_opens_to_the_ssh_agent() {
    let (project, port) = (
        Project::pair("", "echo 'speed: 1 H/s'", "echo 'speed: 2 H/s'"),
        free_port(),
    );
    let shell = |script: &str| {
        Ran::from(
            project
                .command("sh", "-ec")
                .arg(script)
                .current_dir(project.path(""))
                .output()
                .unwrap(),
        )
        .exits(0)
        .out
    };
    shell("for key in host user; do ssh-keygen -q -t ecdsa -N '' -f $key; done");
    project.write(
        "home/.ssh/known_hosts",
        format!("[127.0.0.1]:{port} {}", project.read("host.pub")),
    );
    let (host, user) = (project.path("host"), project.path("user.pub"));
    project.write("sshd.conf", format!("ListenAddress 127.0.0.1:{port}\nHostKey {host:?}\nAuthorizedKeysFile {user:?}\nStrictModes no\nPidFile none\nUsePAM yes\n"));
    let _sshd = Server::on(
        port,
        &mut project.command(shell("command -v sshd").trim(), "-D -e -f ../sshd.conf"),
    );
    let _agent = Server(spawn(&mut project.command("ssh-agent", "-D -a ../agent")));
    wait_until(|| project.path("agent").exists());

    let url = format!(
        "ssh://{}@127.0.0.1:{port}{}",
        shell("id -un").trim(),
        project.path("repo").display()
    );
    let compare = || {
        project.run_with(
            &format!("compare main new --repeats 1 --repo '{url}'"),
            &[("SSH_AUTH_SOCK", "../agent")],
        )
    };
    compare().fails("cannot fetch");
    shell("SSH_AUTH_SOCK=agent ssh-add -q user");
    compare().gives("b_value=2");
}
