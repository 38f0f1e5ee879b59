//! When to try a request again, and when to give up.

use std::time::{Duration, UNIX_EPOCH};

use web_time::{Instant, SystemTime};

use super::{Net, NetError, origin};
use crate::{HttpReply, NoticeKind};

/// Pauses double from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A host that has never answered gets this many tries, within this time.
const TRIES_UNANSWERED: u32 = 4;
const TIME_UNANSWERED: Duration = Duration::from_secs(45);
/// A shorter outage gets no notice.
const NOTABLE: Duration = Duration::from_secs(2);

/// The consecutive failures of one request.
pub(super) struct Retry<'a> {
    net: &'a Net,
    origin: &'a str,
    failures: u32,
    since: Instant,
    paused: Duration,
}

impl<'a> Retry<'a> {
    pub fn new(net: &'a Net, url: &'a str) -> Self {
        Self {
            net,
            origin: origin(url),
            failures: 0,
            since: Instant::now(),
            paused: Duration::ZERO,
        }
    }

    /// Waits until another try is due, or gives `error` back if there is to be none.
    pub async fn after(&mut self, error: NetError) -> Result<(), NetError> {
        let Self { net, origin, .. } = *self;
        let (waited, patience) = (self.since.elapsed().max(self.paused), net.host.patience);
        let asked = if let NetError::Status(_, pause) = error { pause } else { None };
        self.failures += 1;
        let has_answered = net.answered.borrow().contains(origin);
        let is_spent = match has_answered {
            true => self.failures > 1 && waited >= patience || asked > Some(patience),
            false => self.failures >= TRIES_UNANSWERED || waited >= TIME_UNANSWERED,
        };
        if !error.is_retryable() || net.is_hurried.get() || is_spent {
            return Err(error);
        }

        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (self.failures - 1).min(8)));
        let what = match &error {
            NetError::Status(status, _) => format!("{origin} is busy (HTTP {status})"),
            _ => format!("{origin} is not answering"),
        };
        if let Some(asked) = asked.filter(|asked| !asked.is_zero()) {
            // Requests that were sent together are all refused together, so only the first gives a
            // notice.
            let left = net.pause_left();
            if left.is_none() {
                let message =
                    format!("{what}; waiting {} s, as it asks", asked.as_secs_f64().ceil());
                net.events.notice(NoticeKind::Waiting, message);
            }
            net.not_before.set(Instant::now().checked_add(asked.max(left.unwrap_or_default())));
        } else if has_answered && waited + pause >= NOTABLE && !net.has_told.replace(true) {
            let message = format!("{what}; waiting for it, up to {} s", patience.as_secs());
            net.events.notice(NoticeKind::Waiting, message);
        }
        self.paused += pause.max(asked.unwrap_or_default());
        net.host.runtime.sleep(pause).await;
        Ok(())
    }
}

/// The pause that a busy host asks for: by `Retry-After`, or by the Hub's `RateLimit: …;t=SECONDS`.
pub(super) fn asked_pause(reply: &HttpReply) -> Option<Duration> {
    if ![429, 503].contains(&reply.status) {
        return None;
    }
    let seconds = |text: &str| text.trim().parse().ok().map(Duration::from_secs);
    let date = |text: &str| httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok();
    let until = |text: &str| {
        // The wait is measured from the server's `Date` if it sends one, since this machine's clock
        // may be wrong.
        let own = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).ok();
        Some(date(text)?.saturating_sub(reply.header("date").and_then(date).or(own)?))
    };
    let window = || {
        let fields = reply.header("ratelimit").filter(|_| reply.status == 429)?.split(';');
        fields.filter_map(|field| field.trim().strip_prefix("t=")).find_map(seconds)
    };
    reply.header("retry-after").and_then(|text| seconds(text).or(until(text))).or_else(window)
}
