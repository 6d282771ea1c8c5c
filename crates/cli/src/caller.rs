//! Gets a [`Question`] answered: with the user's own rights if they suffice, and otherwise by `muster run`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use muster_api::{CommandRequest, CommandRequestSpec, GROUP};
use muster_client::{Preconditions, resource::ApiResource};
use muster_preview::PreviewSettings;
use muster_runtime::backoff::delays;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{
    host::{Forbidden, Host},
    output::safe,
    question::{Asker, Question, digest, unpack},
    rights::{self, Right},
};

/// How long muster may take to answer. It refuses to steer by a request that is older than this.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
/// How long muster waits for an answer to differ from `spec.after`.
pub const LONGEST_HOLD: Duration = Duration::from_secs(20);
const FIRST_LOOK: Duration = Duration::from_millis(20);
const LONGEST_LOOK: Duration = Duration::from_millis(400);

pub struct Caller {
    pub host: Host,
    pub namespace: String,
    pub settings: PreviewSettings,
    route: Route,
    /// The digest of what [`Self::ask_again`] last returned.
    seen: Mutex<Option<String>>,
}

enum Route {
    Direct,
    /// The user lacks a right for either way, so the host is left to say which.
    Doomed,
    Request {
        user: String,
    },
}

impl Caller {
    /// `needs` is the right that tells whether the user can do without muster. It is `None` for a question that is not
    /// about `namespace` alone.
    pub async fn new(
        host: Host,
        namespace: String,
        settings: PreviewSettings,
        needs: Option<Right<'_>>,
    ) -> Result<Self> {
        let request = Right { verb: "create", group: GROUP, resource: "commandrequests", namespace: &namespace };
        let route = match needs {
            Some(needs) if !needs.is_held(&host).await? => match request.is_held(&host).await? {
                true => Route::Request { user: rights::user_name(&host).await? },
                false => Route::Doomed,
            },
            _ => Route::Direct,
        };
        Ok(Self { host, namespace, settings, route, seen: Mutex::default() })
    }

    pub fn is_team(&self) -> bool {
        matches!(self.route, Route::Request { .. })
    }

    pub async fn ask<Q: Question>(&self, question: &Q) -> Result<Q::Answer> {
        match &self.route {
            Route::Request { user } => unpack(&self.request(user, question, None).await?),
            Route::Direct | Route::Doomed => {
                let asker =
                    Asker { host: &self.host, namespace: &self.namespace, settings: &self.settings, team: None };
                question.answer(asker).await.map_err(|error| self.with_remedy(error))
            }
        }
    }

    /// For a command that follows something. Each request is three writes in the host, so muster answers this one only
    /// when there is news, or after [`LONGEST_HOLD`].
    pub async fn ask_again<Q: Question>(&self, question: &Q) -> Result<Q::Answer> {
        let Route::Request { user } = &self.route else { return self.ask(question).await };
        let seen = self.seen.lock().take();
        let packed = self.request(user, question, seen).await?;
        *self.seen.lock() = Some(digest(&packed));
        unpack(&packed)
    }

    /// Adds the other way of asking to the host's refusal.
    pub fn with_remedy(&self, error: anyhow::Error) -> anyhow::Error {
        match self.route {
            Route::Doomed if error.is::<Forbidden>() => anyhow!(
                "{error}, or the right to create commandrequests.{GROUP} in the namespace {}, which `admin` there has; -n chooses another namespace",
                self.namespace
            ),
            Route::Direct if error.is::<Forbidden>() && self.namespace.is_empty() => {
                anyhow!("{error}, or pass -n with a namespace in which you are `admin`")
            }
            _ => error,
        }
    }

    async fn request<Q: Question>(&self, user: &str, question: &Q, after: Option<String>) -> Result<String> {
        let limit = ANSWER_TIMEOUT + if after.is_some() { LONGEST_HOLD } else { Duration::ZERO };
        let (command, arguments) = (Q::COMMAND.to_owned(), serde_json::to_string(question)?);
        let spec = CommandRequestSpec {
            user: user.into(),
            command,
            arguments,
            steers: question.steers().map(Into::into),
            after,
        };
        let name = format!("{}-{:016x}", Q::COMMAND, fastrand::u64(..));
        let mut request = CommandRequest::new(&name, spec);
        request.metadata.namespace = Some(self.namespace.clone());
        let created = self.host.create(&request).await?.context("a request of that name exists; try again")?;

        let outcome = self.await_answer(&name, limit).await;
        // muster deletes a request that is left behind.
        let path = ApiResource::of::<CommandRequest>().object(&self.namespace, &name);
        let uid = created.metadata.uid.as_deref().unwrap_or_default();
        self.host.client.delete(&path, Preconditions { uid, resource_version: None }).await.ok();
        outcome
    }

    async fn await_answer(&self, name: &str, limit: Duration) -> Result<String> {
        let (deadline, mut pauses) = (Instant::now() + limit, delays(FIRST_LOOK, LONGEST_LOOK));
        loop {
            sleep(pauses.next_delay()).await;
            let request = self.host.get::<CommandRequest>(&self.namespace, name).await?;
            let status = request.context("someone deleted the request before muster's answer was read")?.status;
            match status.unwrap_or_default() {
                status if !status.error.is_empty() => bail!("{}", safe(&status.error)),
                status if status.has_ended() => return Ok(status.answer),
                _ if Instant::now() < deadline => {}
                status if status.started => {
                    bail!("muster began this, and did not say how it ended; see `muster rollout history`")
                }
                _ => bail!("muster did not answer within {limit:?}, so it is probably not running; ask an operator"),
            }
        }
    }
}
