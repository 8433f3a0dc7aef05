//! git's smart HTTP: one GET for the refs, then POSTs.

use super::settings::Settings;
use anyhow::{Context, Result, anyhow, bail, ensure};
use bench_core::model::Secret;
use bench_core::text;
use git2::transport::{Service, SmartSubtransport, SmartSubtransportStream};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

const REFS: &str = "/info/refs?service=git-upload-pack";
const MOST_REDIRECTS: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Http(Arc<Mutex<Session>>);

#[derive(Default)]
struct Session {
    settings: Settings,
    /// After any redirect, and without a login.
    base: String,
    login: Option<(String, Secret)>,
    has_asked_git: bool,
}

impl Http {
    pub fn new(settings: Settings) -> Http {
        Http(Arc::new(Mutex::new(Session {
            settings,
            ..Session::default()
        })))
    }
}

impl SmartSubtransport for Http {
    fn action(
        &self,
        url: &str,
        service: Service,
    ) -> Result<Box<dyn SmartSubtransportStream>, git2::Error> {
        let mut session = self.0.lock().expect("nothing panics with it");
        if session.base.is_empty() {
            let mut url =
                Url::parse(url).map_err(|error| git2::Error::from_str(&error.to_string()))?;
            let decoded = |part| {
                percent_encoding::percent_decode_str(part)
                    .decode_utf8_lossy()
                    .into_owned()
            };
            session.login = url
                .password()
                .map(|it| (decoded(url.username()), Secret::new(decoded(it))));
            let _ = url.set_password(None);
            session.base = url.as_str().trim_end_matches('/').to_owned();
        }
        let request = (service == Service::UploadPack).then(Vec::new);
        Ok(Box::new(Exchange {
            session: self.0.clone(),
            request,
            answer: None,
            unread: VecDeque::new(),
        }))
    }

    fn close(&self) -> Result<(), git2::Error> {
        Ok(())
    }
}

impl Session {
    fn client(&self) -> Result<Client> {
        let mut client = Client::builder()
            // Servers go by this to tell git from a browser.
            .user_agent(concat!("git/2.0 (bench ", env!("CARGO_PKG_VERSION"), ")"))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(TIMEOUT)
            .read_timeout(5 * TIMEOUT);
        if let Some(proxy) = &self.settings.proxy {
            client = client
                .proxy(reqwest::Proxy::all(proxy.expose())?.no_proxy(reqwest::NoProxy::from_env()));
        }
        if let Some(file) = &self.settings.authorities {
            let bundle = std::fs::read(file).with_context(|| format!("cannot read {file}"))?;
            client = reqwest::Certificate::from_pem_bundle(&bundle)?
                .into_iter()
                .fold(client, |it, one| it.add_root_certificate(one));
        }
        Ok(client.build()?)
    }

    fn request(&self, client: &Client, body: Option<&[u8]>) -> Result<RequestBuilder> {
        let mut base = Url::parse(&self.base)?;
        let _ = base.set_username("");
        let base = base.as_str().trim_end_matches('/');
        let mut request = match body {
            None => client.get(format!("{base}{REFS}")),
            Some(body) => (client
                .post(format!("{base}/git-upload-pack"))
                .body(body.to_vec()))
            .header(CONTENT_TYPE, "application/x-git-upload-pack-request")
            .header(ACCEPT, "application/x-git-upload-pack-result"),
        };
        for (name, value) in self
            .settings
            .headers
            .iter()
            .filter_map(|it| it.expose().split_once(':'))
        {
            let gives_way = self.has_asked_git && name.eq_ignore_ascii_case("authorization");
            request = if gives_way {
                request
            } else {
                request.header(name.trim(), value.trim())
            };
        }
        Ok(match &self.login {
            Some((user, password)) => request.basic_auth(user, Some(password.expose())),
            None => request,
        })
    }

    /// Another host gets no header and no login of this one's.
    fn follow(&mut self, answer: &Response) -> Result<()> {
        let location = answer
            .headers()
            .get(LOCATION)
            .context("it redirects to nowhere")?
            .to_str()?;
        let (from, to) = (answer.url(), answer.url().join(location)?);
        ensure!(
            to.scheme() == "https" || to.scheme() == from.scheme(),
            "it redirects away from https"
        );
        if to.host() != from.host() || (to.scheme() == from.scheme() && to.port() != from.port()) {
            (self.settings.headers, self.login, self.has_asked_git) = Default::default();
        }
        self.base = to
            .as_str()
            .split_once("/info/refs")
            .context("it redirects to a page that is no repository")?
            .0
            .to_owned();
        Ok(())
    }

    async fn send(&mut self, body: Option<&[u8]>) -> Result<Response> {
        let client = self.client()?;
        for _ in 0..MOST_REDIRECTS {
            let answer = self
                .request(&client, body)?
                .send()
                .await
                .map_err(reqwest::Error::without_url)?;
            match answer.status() {
                StatusCode::UNAUTHORIZED => {
                    let login = (!std::mem::replace(&mut self.has_asked_git, true))
                        .then(|| ask_git(&self.base))
                        .flatten();
                    self.login =
                        Some(login.context("it needs a login, and accepted none that we have")?);
                }
                status if status.is_redirection() && body.is_none() => self.follow(&answer)?,
                StatusCode::OK => {
                    let kind = answer
                        .headers()
                        .get(CONTENT_TYPE)
                        .map(|it| it.as_bytes())
                        .unwrap_or_default();
                    ensure!(
                        kind.starts_with(b"application/x-git-"),
                        "what answers there is no git server"
                    );
                    return Ok(answer);
                }
                status => bail!("the server answers {status}"),
            }
        }
        bail!("it redirects too often")
    }
}

/// git follows its whole list of helpers, as `gh auth setup-git` writes it; libgit2 reads only one.
fn ask_git(url: &str) -> Option<(String, Secret)> {
    use std::process::{Command, Stdio};
    let mut git = Command::new("git");
    git.args(["credential", "fill"])
        .env("GIT_TERMINAL_PROMPT", "0");
    let by_git = git
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()
        .and_then(|mut git| {
            let _ = writeln!(git.stdin.take()?, "url={url}\n");
            let answer = text::decode(&git.wait_with_output().ok()?.stdout);
            let field = |name: &str| {
                answer
                    .lines()
                    .find_map(|line| Some(line.strip_prefix(name)?.to_owned()))
            };
            field("username=").zip(field("password="))
        });
    let by_libgit2 = || {
        git2::CredentialHelper::new(url)
            .config(&git2::Config::open_default().ok()?)
            .execute()
    };
    // A token may stand alone, in the user's place.
    let in_the_url = || {
        Some((Url::parse(url).ok()?.username().to_owned(), String::new()))
            .filter(|it| !it.0.is_empty())
    };
    by_git
        .or_else(by_libgit2)
        .or_else(in_the_url)
        .map(|(user, password)| (user, Secret::new(password)))
}

/// libgit2 writes a whole request, and then reads.
struct Exchange {
    session: Arc<Mutex<Session>>,
    request: Option<Vec<u8>>,
    answer: Option<mpsc::Receiver<Result<Vec<u8>>>>,
    unread: VecDeque<u8>,
}

/// On a thread of its own, since libgit2 may have been called from within our runtime.
fn download(
    session: Arc<Mutex<Session>>,
    request: Option<Vec<u8>>,
) -> mpsc::Receiver<Result<Vec<u8>>> {
    let (sender, chunks) = mpsc::sync_channel(16);
    std::thread::spawn(move || {
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            let mut answer = runtime.block_on(
                session
                    .lock()
                    .map_err(|_| anyhow!("a request failed"))?
                    .send(request.as_deref()),
            )?;
            while let Some(chunk) = runtime
                .block_on(answer.chunk())
                .map_err(reqwest::Error::without_url)?
            {
                sender
                    .send(Ok(chunk.into()))
                    .ok()
                    .context("no more is wanted")?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = run() {
            let _ = sender.send(Err(error));
        }
    });
    chunks
}

impl Read for Exchange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let answer = self
            .answer
            .get_or_insert_with(|| download(self.session.clone(), self.request.take()));
        while self.unread.is_empty()
            && let Ok(chunk) = answer.recv()
        {
            self.unread = chunk
                .map_err(|error| io::Error::other(text::printable(&format!("{error:#}"))))?
                .into();
        }
        self.unread.read(buffer)
    }
}

impl Write for Exchange {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.request.get_or_insert_default().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
