//! A client of debuginfod servers, which shares its cache with elfutils' client.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs};

use auxtrace_storage::Draft;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{Notices, Part, path_variable};
use crate::contents::Contents;
use crate::{BuildId, Place};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_MAX_BYTES: u64 = 8 << 30;
/// A server must send this much within each timeout, as for elfutils.
const PROGRESS_BYTES: u64 = 100 << 10;
/// An answer without a file counts as waiting if it takes more than this share of the timeout.
const PROMPT_SHARE: u32 = 5;

/// Servers that supply executables and debug files by build ID.
///
/// One that fails or is too slow is not asked again, so it costs one wait and not one a file.
#[derive(Debug)]
pub(super) struct Debuginfod {
    /// Threads take turns, so that only one waits for a silent server.
    servers: Mutex<Vec<Server>>,
    cache: PathBuf,
    timeout: Option<Duration>,
    max_bytes: u64,
    agent: OnceLock<Agent>,
}

#[derive(Debug)]
struct Server {
    url: String,
    /// The time that its slow refusals have taken.
    wasted: Duration,
}

enum Failure {
    /// It lacks the file.
    Absent,
    /// This file is of no use, but others may be.
    File(String),
    Slow,
    Server(String),
}

impl Debuginfod {
    /// The servers at `urls`, whose files are kept under `cache`. One that is silent for `timeout`
    /// is given up.
    fn new<'a>(
        urls: impl IntoIterator<Item = &'a str>,
        cache: PathBuf,
        timeout: Option<Duration>,
    ) -> Self {
        let server =
            |url: &str| Server { url: url.trim_end_matches('/').into(), wasted: Duration::ZERO };
        let servers = Mutex::new(urls.into_iter().map(server).collect());
        Self { servers, cache, timeout, max_bytes: DEFAULT_MAX_BYTES, agent: OnceLock::new() }
    }

    /// The servers in `DEBUGINFOD_URLS`, if any, with `DEBUGINFOD_CACHE_PATH`,
    /// `DEBUGINFOD_TIMEOUT` (5 seconds; 0 for none) and `DEBUGINFOD_MAXSIZE` (8 GiB).
    pub(super) fn from_environment() -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok().filter(|urls| !urls.trim().is_empty())?;
        let number = |name| env::var(name).ok()?.trim().parse::<i64>().ok();
        let timeout = number("DEBUGINFOD_TIMEOUT").map_or(Some(DEFAULT_TIMEOUT), |seconds| {
            (seconds > 0).then(|| Duration::from_secs(seconds.min(i32::MAX.into()) as u64))
        });
        let max_bytes = number("DEBUGINFOD_MAXSIZE").filter(|&bytes| bytes > 0);
        let max_bytes = max_bytes.map_or(DEFAULT_MAX_BYTES, i64::unsigned_abs);
        // Elfutils' mark for a signature policy is no server.
        let urls = urls.split_whitespace().filter(|url| !url.starts_with("ima:"));
        Some(Self { max_bytes, ..Self::new(urls, usual_cache()?, timeout) })
    }

    pub(super) fn find(&self, id: &BuildId, part: Part, notices: &Notices) -> Option<Contents> {
        let name = if part == Part::Code { "executable" } else { "debuginfo" };
        let wanted = format!("{}/{name}", id.spellings().next()?);
        let path = self.cache.join(&wanted);
        let cached = || Some(Contents::open(&path, Some(id)).ok()?.at(Place::Debuginfod));
        if let Some(contents) = cached() {
            return Some(contents);
        }
        let mut has_arrived = false;
        self.servers.lock().unwrap_or_else(PoisonError::into_inner).retain_mut(|server| {
            if has_arrived {
                return true;
            }
            let (start, url) = (Instant::now(), format!("{}/buildid/{wanted}", server.url));
            let Err(failure) = self.download(&url, id, &path) else {
                has_arrived = true;
                return true;
            };
            self.forgives(server, failure, start.elapsed(), notices)
        });
        cached()
    }

    /// Reports a failure, and says whether the server is worth asking again.
    fn forgives(
        &self,
        server: &mut Server,
        failure: Failure,
        took: Duration,
        notices: &Notices,
    ) -> bool {
        let (name, timeout) =
            (without_password(&server.url), self.timeout.unwrap_or(Duration::MAX));
        if took > timeout / PROMPT_SHARE {
            server.wasted += took;
        }
        if let Failure::File(reason) = &failure {
            notices.add(format_args!("a file from debuginfod at {name} was not used: {reason}"));
        }
        let reason = match failure {
            Failure::Absent | Failure::File(_) if server.wasted < timeout => return true,
            Failure::Server(reason) => format!("failed ({reason})"),
            _ => {
                format!("was too slow ({} s; DEBUGINFOD_TIMEOUT sets this)", timeout.as_secs_f64())
            }
        };
        notices.add(format_args!(
            "debuginfod at {name} {reason}, so decoding went on without it; take it out of \
             DEBUGINFOD_URLS to skip it"
        ));
        false
    }

    /// Nothing gets its final name before it is whole and has the right ID.
    fn download(&self, url: &str, id: &BuildId, target: &Path) -> Result<(), Failure> {
        let response = self.agent().get(url).call()?;
        let unwritable = |error: io::Error| {
            let cache = self.cache.display();
            Failure::Server(format!("cannot write in {cache}, its DEBUGINFOD_CACHE_PATH: {error}"))
        };
        fs::create_dir_all(&self.cache).map_err(unwritable)?;
        let draft = Draft::new(&self.cache, 0o600).map_err(unwritable)?;
        let (mut body, mut total) = (response.into_body().into_reader(), 0);
        loop {
            let piece = self.next_piece(&mut body)?;
            total += piece.len() as u64;
            if total > self.max_bytes {
                return Err(Failure::File(format!("{id} is larger than DEBUGINFOD_MAXSIZE")));
            } else if piece.is_empty() {
                break;
            }
            draft.file().write_all(&piece).map_err(unwritable)?;
        }
        let arrived = Contents::open(draft.path(), None).ok();
        let layout = arrived.as_ref().and_then(|it| it.layout.as_ref());
        let found = layout.and_then(|layout| layout.build_id.as_ref());
        if found.map(BuildId::as_recorded) != Some(id.as_recorded()) {
            let found = found.map_or("none".to_owned(), BuildId::to_string);
            return Err(Failure::File(format!("build ID {id} was asked for, but it has {found}")));
        }
        if layout.is_some_and(|layout| !layout.is_whole) {
            return Err(Failure::File(format!("{id} is cut or corrupt")));
        }
        fs::create_dir_all(target.parent().unwrap_or(&self.cache)).map_err(unwritable)?;
        draft.keep_as(target).map_err(unwritable)
    }

    fn next_piece(&self, body: &mut impl Read) -> Result<Vec<u8>, Failure> {
        let (start, mut piece, mut filled) = (Instant::now(), vec![0; PROGRESS_BYTES as usize], 0);
        while filled < piece.len() {
            if self.timeout.is_some_and(|timeout| start.elapsed() > timeout) {
                return Err(Failure::Slow);
            }
            match body.read(&mut piece[filled..]).map_err(ureq::Error::from)? {
                0 => break,
                read => filled += read,
            }
        }
        piece.truncate(filled);
        Ok(piece)
    }

    #[expect(
        deprecated,
        reason = "it lacks post-quantum ciphers, but builds in a fraction of the time"
    )]
    fn agent(&self) -> &Agent {
        self.agent.get_or_init(|| {
            let roots = rustls_native_certs::load_native_certs().certs;
            let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
            let tls = TlsConfig::builder()
                .root_certs(RootCerts::from(roots))
                .unversioned_rustls_crypto_provider(Arc::new(
                    rustls::crypto::ring::default_provider(),
                ));
            let config = Agent::config_builder()
                .user_agent(concat!("auxtrace/", env!("CARGO_PKG_VERSION")))
                .tls_config(tls.build())
                .timeout_resolve(self.timeout)
                .timeout_connect(self.timeout)
                .timeout_send_request(self.timeout)
                .timeout_recv_response(self.timeout)
                .timeout_per_read(self.timeout);
            config.build().new_agent()
        })
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::StatusCode(404 | 406) => Self::Absent,
            ureq::Error::Timeout(_) => Self::Slow,
            ureq::Error::Io(error) => Self::Server(error.to_string()),
            other => Self::Server(other.to_string()),
        }
    }
}

fn usual_cache() -> Option<PathBuf> {
    let home = path_variable("HOME");
    let old = home.as_ref().map(|home| home.join(".debuginfod_client_cache"));
    path_variable("DEBUGINFOD_CACHE_PATH").or(old.filter(|old| old.is_dir())).or_else(|| {
        let caches = path_variable("XDG_CACHE_HOME").or_else(|| Some(home?.join(".cache")));
        Some(caches?.join("debuginfod_client"))
    })
}

fn without_password(url: &str) -> String {
    match (url.split_once("://"), url.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, host))) => format!("{scheme}://{host}"),
        _ => url.to_owned(),
    }
}
