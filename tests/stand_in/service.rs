//! The tests' state behind the stand-in for AWS, with a web server and faults, on one loopback port. It checks who
//! signed a request, but not the signature: the moto suite does that.
//!
//! The state is a directory. A test writes:
//!
//! - `metadata/RESOURCE` (JSON), `www/PATH`, `user-data`, `tags/KEY`, `types/RESOURCE`, `denied` (actions);
//! - `role`, `instance-id`, `stack-status`, `resource-status`, `imds-v1`, `foreign-stack`, `latency-ms`, `rate`;
//! - `lifecycle-state`, `state-after-hook`, `target-lifecycle-state`, `reuses-instances`;
//! - `physical-id`, and `resource-age`: the seconds by which a resource's time of update is later;
//! - `launch-time` (RFC 3339), `clock-offset` (seconds);
//! - `faults`, with lines `PATTERN COUNT KIND`: a status or `STATUS:CODE:SOME+WORDS`,
//!   `reset`, `hang`, `throttle`, `truncate`, `stall`, `trickle`, `corrupt`,
//!   `HEADER=SOME+WORDS`, which also corrupts, or
//!   `replace`, which truncates the answer and moves `PATH.new` over the file. A request for a range
//!   matches as `PATH#START`.
//!
//! It appends to `requests`, `signals`, `uploads` and `ranges`. `storage.rs` lists the paths and settings of downloads,
//! and `account.rs` the files for secrets, logs and `why`.

#[path = "account.rs"]
mod account;
#[path = "storage.rs"]
mod storage;

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use cfn_boot_fake_aws::{ApiError, ApiResult, Incoming, Outgoing, api, history, imds, s3, server};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

pub struct Service {
    directory: PathBuf,
    /// When the calls of the last second were admitted. Its lock also guards the files.
    admitted: Mutex<Vec<Instant>>,
    traffic: Arc<storage::Traffic>,
}

/// A fault that a correct HTTP server cannot play.
struct Breakdown {
    /// Only its first half is sent.
    response: Option<Outgoing>,
    /// Whether the connection then stays open, and silent.
    stalls: bool,
}

/// Returns the port.
pub fn start(directory: &Path, port: u16) -> io::Result<u16> {
    let (service, listener) = (Service::new(directory)?, TcpListener::bind(("127.0.0.1", port))?);
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        server::accept(&listener, async |stream| {
            let Ok(client) = stream.as_fd().try_clone_to_owned().map(TcpStream::from) else { return };
            service.converse(stream, || has_hung_up(&client)).await;
        })
    });
    Ok(port)
}

fn has_hung_up(client: &TcpStream) -> bool {
    client.peek(&mut [0]).map_or_else(|error| error.kind() != io::ErrorKind::WouldBlock, |length| length == 0)
}

impl Service {
    pub fn new(directory: &Path) -> io::Result<Arc<Self>> {
        ["metadata", "www", "tags"].iter().try_for_each(|name| fs::create_dir_all(directory.join(name)))?;
        Ok(Arc::new(Self { directory: directory.to_owned(), admitted: Mutex::default(), traffic: Arc::default() }))
    }

    pub async fn converse(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin, has_hung_up: impl Fn() -> bool) {
        let answer = |request| self.answer_with_faults(request, &has_hung_up);
        if let Some(breakdown) = server::converse(&mut stream, answer).await {
            _ = breakdown.play(stream).await;
        }
    }

    fn answer_with_faults(&self, request: Incoming, has_hung_up: impl Fn() -> bool) -> Result<Outgoing, Breakdown> {
        let (path, is_query) = (request.path(), request.parameter("Action").is_some());
        let is_for_logs = request.header("x-amz-target").is_some_and(|target| target.starts_with("Logs_20140328."));
        let subject = request.action().filter(|_| is_query || is_for_logs).unwrap_or_else(|| path.clone());
        self.append("requests", &format!("{} {subject} {}", request.method, self.caller(&request)));
        if imds::path_in(&path).is_none() {
            std::thread::sleep(Duration::from_millis(self.number("latency-ms").unwrap_or(0)));
        }
        let start = s3::range_of(&request).map(|(start, _)| format!("#{start}")).unwrap_or_default();
        let fault = self.take_fault(&format!("{subject}{start}")).unwrap_or_default();
        let mut response = match fault.as_str() {
            "reset" | "hang" => return Err(Breakdown { response: None, stalls: fault == "hang" }),
            // The last call of a run that gave up must not arrive just because the test has since ended the outage.
            _ if is_query && has_hung_up() => return Err(Breakdown { response: None, stalls: false }),
            _ if fault == "throttle" || (is_query && !self.admit()) => {
                ApiError::new(400, "Throttling", "Rate exceeded").answer(&request)
            }
            error if let [status, code, words] = error.splitn(3, ':').collect::<Vec<_>>()[..] => {
                ApiError::new(status.parse().unwrap(), code, words.replace('+', " ")).answer(&request)
            }
            status if status.starts_with(['4', '5']) => Outgoing::new(status.parse().unwrap(), "a fault"),
            _ if let Some(refusal) = self.check_clock(&request) => refusal,
            _ if let Some(path) = imds::path_in(&path) => self.instance().answer(&request, path),
            _ if let Some(action) = request.action() => {
                self.call(&request, &action).unwrap_or_else(|error| error.answer(&request))
            }
            _ if request.method == "PUT" => self.upload(&request, &path),
            _ => self.download(request, &path),
        };
        if fault == "replace" {
            fs::rename(self.place(&format!("{path}.new")), self.place(&path)).unwrap();
        }
        match fault.as_str() {
            "truncate" | "replace" | "stall" => {
                return Err(Breakdown { response: Some(response), stalls: fault == "stall" });
            }
            header if let Some((name, words)) = header.split_once('=') => {
                let named = response.headers.iter_mut().filter(|(other, _)| *other == name);
                named.for_each(|(_, value)| *value = words.replace('+', " "));
                response.body = Box::new(io::repeat(b'?').take(response.length));
            }
            "corrupt" => response.body = Box::new(io::repeat(b'?').take(response.length)),
            "trickle" => response.body = Box::new(storage::Trickle(response.body)),
            _ => {}
        }
        Ok(response)
    }

    /// Anyone may read the history and make JSON calls, unless the action is `denied`.
    fn call(&self, request: &Incoming, action: &str) -> ApiResult<Outgoing> {
        if self.setting_or("denied", "").split_whitespace().any(|denied| denied == action) {
            return Err(match action {
                _ if request.is_json_call() => ApiError::new(400, "AccessDeniedException", ""),
                "GetConsoleOutput" => ApiError::new(403, "UnauthorizedOperation", "no"),
                _ => ApiError::new(403, "AccessDenied", "no"),
            });
        }
        let is_for_instances = ["DescribeStackResource", "SignalResource"].contains(&action)
            && request.method == "GET"
            && request.parameter("ContentType").as_deref() == Some("JSON");
        let is_allowed = match self.caller(request).as_str() {
            _ if request.is_json_call() => true,
            "identity" => is_for_instances && self.setting("foreign-stack").is_none(),
            "role" => self.setting("role").as_deref() != Some("powerless"),
            caller => caller == "keys",
        };
        history::answer(self, request, action)
            .or_else(|| is_allowed.then(|| api::answer(self, request, action)))
            .ok_or_else(|| ApiError::new(403, "AccessDenied", "not authorized"))
    }

    fn upload(&self, request: &Incoming, path: &str) -> Outgoing {
        let body = String::from_utf8_lossy(&request.body).replace('\n', "");
        let has_no_type = request.header("content-type").is_none_or(str::is_empty);
        match path {
            "/handle" if has_no_type && request.target.ends_with("Signature=a%2Bb") => self.append("signals", &body),
            _ if path != "/handle" && self.caller(request) == "role" => self.append("uploads", &body),
            _ => return storage::s3_error(403, "AccessDenied", ""),
        }
        Outgoing::new(200, "")
    }

    /// Refuses a signature whose time is five minutes from this server's.
    fn check_clock(&self, request: &Incoming) -> Option<Outgoing> {
        let offset: i64 = self.setting("clock-offset")?.parse().ok()?;
        let now = jiff::Timestamp::now().as_second() + offset;
        let signed = jiff::civil::DateTime::strptime("%Y%m%dT%H%M%SZ", request.header("x-amz-date")?).ok()?;
        let behind = now - jiff::tz::Offset::UTC.to_timestamp(signed).ok()?.as_second();
        let (code, message) = match behind {
            -300..=300 => return None,
            _ if request.parameter("Action").is_none() => ("RequestTimeTooSkewed", ""),
            301.. => ("SignatureDoesNotMatch", "Signature expired"),
            _ => ("SignatureDoesNotMatch", "Signature not yet current"),
        };
        let date = jiff::Timestamp::from_second(now).ok()?.strftime("%a, %d %b %Y %H:%M:%S GMT");
        Some(ApiError::new(403, code, message).answer(request).with("Date", date))
    }

    /// `identity`, an access key's id, `USER:PASSWORD`, or `anonymous`.
    fn caller(&self, request: &Incoming) -> String {
        let (document, signature) = (|| self.instance().document(), imds::SIGNATURE.replace('\n', ""));
        match request.header("authorization").unwrap_or_default().split_once(' ') {
            Some(("CFN_V1", proof))
                if proof == format!("{}:{signature}", BASE64_STANDARD.encode(document().trim())) =>
            {
                "identity".to_owned()
            }
            Some(("AWS4-HMAC-SHA256", fields)) => fields.split(['=', '/']).nth(1).unwrap_or_default().to_owned(),
            Some(("Basic", pair)) => String::from_utf8(BASE64_STANDARD.decode(pair).unwrap()).unwrap(),
            _ => "anonymous".to_owned(),
        }
    }

    fn admit(&self) -> bool {
        let Some(rate) = self.number("rate") else { return true };
        let mut admitted = self.admitted.lock().unwrap();
        admitted.retain(|when| when.elapsed() < Duration::from_secs(1));
        let has_room = (admitted.len() as u64) < rate;
        admitted.extend(has_room.then(Instant::now));
        has_room
    }

    /// Counts down the first fault that matches. It writes to the file that it has read, and not to the path, so that
    /// it never brings back faults that a test has replaced or removed meanwhile.
    fn take_fault(&self, subject: &str) -> Option<String> {
        let _files = self.admitted.lock().unwrap();
        let file = OpenOptions::new().read(true).write(true).open(self.directory.join("faults")).ok()?;
        let text = io::read_to_string(&file).ok()?;
        let mut faults: Vec<Vec<String>> =
            text.trim().lines().map(|line| line.split(' ').map(str::to_owned).collect()).collect();
        let fault = faults.iter_mut().find(|fault| subject.contains(&fault[0]) && fault[1] != "0")?;
        fault[1] = (fault[1].parse::<u32>().unwrap() - 1).to_string();
        let kind = fault[2].clone();
        let rest: String = faults.iter().map(|fault| fault.join(" ") + "\n").collect();
        file.set_len(0).and_then(|()| file.write_all_at(rest.as_bytes(), 0)).ok()?;
        Some(kind)
    }

    fn setting(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.directory.join(name)).ok().map(|text| text.trim().to_owned())
    }

    fn setting_or(&self, name: &str, default: &str) -> String {
        self.setting(name).unwrap_or_else(|| default.to_owned())
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.setting(name)?.parse().ok()
    }

    fn append(&self, name: impl AsRef<Path>, line: &str) {
        _ = OpenOptions::new()
            .append(true)
            .create(true)
            .open(self.directory.join(name))
            .and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
    }
}

impl Breakdown {
    async fn play(self, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        if let Some(Outgoing { status, headers, length, body }) = self.response {
            let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let head = format!("HTTP/1.1 {status} Cut\r\nContent-Length: {length}\r\n{headers}\r\n");
            let (mut half, mut chunk) = (head.as_bytes().chain(body.take(length / 2)), vec![0; 256 << 10]);
            while let count @ 1.. = half.read(&mut chunk)? {
                stream.write_all(&chunk[..count]).await?;
                stream.flush().await?;
            }
        }
        if self.stalls {
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
        }
        Ok(())
    }
}
