//! A Hub, a clock and a storage in memory. Waiting takes no time, so outages can last minutes.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{fs, future, io};

use bytes::Bytes;
use decider::{
    DeviceChoice, Error, Event, Fetch, FetchError, Format, Host, HttpReply, HttpRequest, Loader,
    Location, NoticeKind, Pending, RangeReader, Runtime, Store,
};
use futures_lite::future::{block_on, yield_now};
use futures_lite::{StreamExt, stream};

use crate::{assert_close, fixture, recorded};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub const WEIGHTS: &str = "/model.safetensors";
pub const ADAPTER: &str = "adapter_model.safetensors";

/// What the Hub does instead of answering a request.
pub enum Fault {
    Status(u16, &'static [(&'static str, &'static str)]),
    Refuse,
    Hang,
    Body(&'static str),
    /// It sends so many bytes of the body, and hangs up.
    Cut(usize),
}

type Plot = Box<dyn FnMut(&HttpRequest, Duration) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct State {
    /// All that has been slept.
    pub now: Duration,
    pub requests: Vec<(HttpRequest, Duration)>,
    pub notices: Vec<(NoticeKind, String)>,
    pub files: BTreeMap<(String, String), Vec<u8>>,
    pub quota: Option<usize>,
    plot: Option<Plot>,
}

#[derive(Clone, Default)]
pub struct World(Arc<Mutex<State>>);

impl World {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// From now on `plot` decides each reply, from the request and the time.
    pub fn plot(&self, plot: impl FnMut(&HttpRequest, Duration) -> Option<Fault> + Send + 'static) {
        let mut state = self.state();
        state.plot = Some(Box::new(plot));
        state.now = Duration::ZERO;
        state.requests.clear();
        state.notices.clear();
    }

    pub fn loader(&self) -> Loader {
        let mut host = Host::new(Arc::new(self.clone()), Arc::new(self.clone()));
        host.store = Ok(Arc::new(self.clone()));
        host.hub = "http://hub.test".to_owned();
        let mut loader = Loader::on(host, Location::named("micro/decider").unwrap());
        let options = &mut loader.options;
        (options.device, options.format, options.evidence) =
            (DeviceChoice::Cpu, Some(Format::F32), false);
        let world = self.clone();
        loader.on_event(move |event| {
            if let Event::Notice { kind, message } = event {
                world.state().notices.push((kind, message));
            }
        })
    }

    /// Loads the model, and holds it to the reference's answer.
    #[track_caller]
    pub fn assert_answers(&self) {
        let (request, expected) = recorded("llama-micro");
        let mut model = block_on(self.loader().load()).unwrap();
        assert_close(&block_on(model.engine().system_one(&request)).unwrap(), expected);
    }

    pub fn failure(&self) -> Error {
        block_on(self.loader().load()).err().unwrap()
    }

    /// The `Range` of each `GET` of the file that ends like `name`.
    pub fn gets(&self, name: &str) -> Vec<Option<String>> {
        let state = self.state();
        let own = state.requests.iter().filter(|(it, _)| !it.is_head && it.url.ends_with(name));
        own.map(|(request, _)| request.range.clone()).collect()
    }

    pub fn notices(&self, kind: NoticeKind) -> Vec<String> {
        let state = self.state();
        state.notices.iter().filter(|it| it.0 == kind).map(|it| it.1.clone()).collect()
    }
}

impl Runtime for World {
    /// A reply that is not withheld is ready at once, and so always comes before its time limit.
    fn sleep(&self, time: Duration) -> Pending<'static, ()> {
        let world = self.clone();
        Box::pin(async move {
            yield_now().await;
            world.state().now += time;
        })
    }
}

fn served(url: &str) -> Option<Vec<u8>> {
    let (repository, rest) = url.strip_prefix("http://hub.test/micro/")?.split_once("/resolve/")?;
    let file = rest.split_once('/')?.1;
    let bytes = fs::read(fixture("llama-micro").join(repository).join(file)).ok()?;
    Some(match file {
        "hobson_config.json" => {
            String::from_utf8(bytes).ok()?.replace("../base", "micro/base").into()
        }
        _ => bytes,
    })
}

impl Fetch for World {
    fn send<'a>(&'a self, request: &'a HttpRequest) -> Pending<'a, Result<HttpReply, FetchError>> {
        let mut state = self.state();
        let now = state.now;
        state.requests.push((request.clone(), now));
        let fault = state.plot.as_mut().and_then(|plot| plot(request, now));

        let (mut status, mut body) =
            served(&request.url).map_or((404, Vec::new()), |body| (200, body));
        let mut headers: &[_] = &[("x-repo-commit", COMMIT)];
        if let Some((first, last)) = request.range.as_ref().and_then(|it| it[6..].split_once('-')) {
            let end = last.parse().map_or(body.len(), |last: usize| last + 1);
            (status, body) = (206, body[first.parse().unwrap()..end].to_vec());
        }
        let mut cut = None;
        match fault {
            Some(Fault::Hang) => return Box::pin(future::pending()),
            Some(Fault::Refuse) => {
                return Box::pin(future::ready(Err(FetchError::Retryable("refused".to_owned()))));
            }
            Some(Fault::Status(own, with)) => (status, headers) = (own, with),
            Some(Fault::Body(text)) => (status, body) = (200, text.into()),
            Some(Fault::Cut(bytes)) => {
                body.truncate(bytes);
                cut = Some(Err(FetchError::Retryable("cut".to_owned())));
            }
            None => {}
        }
        Box::pin(future::ready(Ok(HttpReply {
            status,
            url: request.url.clone(),
            headers: headers.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            length: Some(body.len() as u64),
            body: stream::iter([Ok(body.into())].into_iter().chain(cut)).boxed_local(),
        })))
    }
}

fn ready<'a, T: 'a>(value: T) -> Pending<'a, T> {
    Box::pin(future::ready(value))
}

impl World {
    fn file(&self, folder: &str, file: &str) -> io::Result<Bytes> {
        let found = self.state().files.get(&(folder.to_owned(), file.to_owned())).cloned();
        found.map(Bytes::from).ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Store for World {
    fn locate(&self, folder: &str) -> String {
        folder.to_owned()
    }

    fn folders(&self) -> Pending<'_, io::Result<Vec<String>>> {
        let mut folders: Vec<_> = self.state().files.keys().map(|key| key.0.clone()).collect();
        folders.dedup();
        ready(Ok(folders))
    }

    fn sizes<'a>(&'a self, folder: &'a str) -> Pending<'a, io::Result<BTreeMap<String, u64>>> {
        let state = self.state();
        let own = state.files.iter().filter(|(key, _)| key.0 == folder);
        ready(Ok(own.map(|(key, bytes)| (key.1.clone(), bytes.len() as u64)).collect()))
    }

    fn read<'a>(&'a self, folder: &'a str, file: &'a str) -> Pending<'a, io::Result<Bytes>> {
        ready(self.file(folder, file))
    }

    fn open<'a>(
        &'a self,
        folder: &'a str,
        file: &'a str,
    ) -> Pending<'a, io::Result<Arc<dyn RangeReader>>> {
        ready(self.file(folder, file).map(|bytes| Arc::new(bytes) as _))
    }

    fn write<'a>(
        &'a self,
        folder: &'a str,
        file: &'a str,
        offset: u64,
        bytes: &'a [u8],
    ) -> Pending<'a, io::Result<()>> {
        let mut state = self.state();
        let used: usize = state.files.values().map(Vec::len).sum();
        if state.quota.is_some_and(|quota| used + bytes.len() > quota) {
            return ready(Err(io::ErrorKind::StorageFull.into()));
        }
        let contents = state.files.entry((folder.to_owned(), file.to_owned())).or_default();
        contents.resize(offset as usize, 0);
        contents.extend_from_slice(bytes);
        ready(Ok(()))
    }

    fn remove<'a>(&'a self, folder: &'a str, file: Option<&'a str>) -> Pending<'a, io::Result<()>> {
        self.state()
            .files
            .retain(|key, _| key.0 != folder || file.is_some_and(|file| file != key.1));
        ready(Ok(()))
    }

    fn lock<'a>(&'a self, _: &'a str, _: &'a dyn Fn()) -> Pending<'a, io::Result<Box<dyn Any>>> {
        ready(Ok(Box::new(()) as _))
    }

    fn free_bytes(&self) -> Pending<'_, Option<u64>> {
        ready(None)
    }
}
