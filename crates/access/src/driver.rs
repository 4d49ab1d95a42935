//! The I/O that a kind of resource needs: reading for Plan, reading before each decision, and writing.

use fitout_model::{
    base::{
        call::{CallError, Fault},
        cluster::Cluster,
        member_role::MemberRole,
    },
    engine::{
        decision::Situation,
        progress::NodeCount,
        questions::{Answer, Questions},
        resource::Resource,
    },
    fleet::layout::Target,
};
use futures::{StreamExt, stream};
use strum::VariantArray;
use tokio::sync::OnceCell;

use crate::{
    CONCURRENCY,
    clients::retry::with_jitter,
    environment::{Aws, Environment},
};

pub trait Driver: Resource<Step: Perform> {
    /// `aws` acts as the member role that writes this kind.
    fn observe(
        &self,
        aws: &Aws,
        clients: &Clients,
        situation: &Situation,
    ) -> impl Future<Output = Result<Self::Live, CallError>>;

    /// For a kind that has nodes. No decision depends on it, so a read that fails gives `None`.
    fn count_nodes(
        &self,
        _: &Self::Live,
        _: &Aws,
        _: &Situation,
        _may_call_kubernetes: bool,
    ) -> impl Future<Output = Option<NodeCount>> {
        async { None }
    }
}

pub trait Perform {
    /// The member role that takes the step, where that is not the one that writes its kind.
    fn member_role(&self) -> Option<MemberRole> {
        None
    }
    /// Returns the id of the update that the step started, if it started one. `token` makes a repeat harmless.
    fn perform(
        &self,
        token: &str,
        aws: &Aws,
        cluster: &Cluster,
    ) -> impl Future<Output = Result<Option<String>, CallError>>;

    /// A second role, with which the step reads what it needs.
    fn helper_role(&self) -> Option<MemberRole> {
        None
    }

    /// As `perform`. `helper` acts as that role, if there is one.
    fn perform_with(
        &self,
        token: &str,
        aws: &Aws,
        _helper: &Aws,
        cluster: &Cluster,
    ) -> impl Future<Output = Answer<String>> {
        self.perform(token, aws, cluster)
    }
}

/// One pass's clients. A member role is assumed only if some task needs it.
pub struct Clients<'a> {
    environment: &'a Environment,
    target: &'a Target,
    execution: &'a str,
    by_role: [OnceCell<Aws>; MemberRole::VARIANTS.len()],
}

impl<'a> Clients<'a> {
    pub fn new(environment: &'a Environment, target: &'a Target, execution: &'a str) -> Self {
        Self { environment, target, execution, by_role: Default::default() }
    }

    pub async fn acting_as(&self, role: MemberRole) -> Result<&Aws, CallError> {
        self.by_role[role as usize]
            .get_or_try_init(|| Box::pin(self.environment.connect(self.target, role, self.execution)))
            .await
    }
}

/// Answers the questions that planning has left open.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub aws: &'a Aws,
    pub cluster: &'a Cluster,
    /// Whether a transient fault of the Kubernetes API is still worth waiting out, rather than an answer.
    pub may_wait: bool,
}

/// Answers each of a struct's questions with its read, all at once. Gives how many there were.
macro_rules! answer_each {
    ($asker:expr, $reads:expr, $($questions:ident: $read:expr,)*) => {{
        let ($($questions,)*) = futures::try_join!($($asker.answer(&mut $reads.$questions, $read)),*)?;
        Ok(0 $(+ $questions)*)
    }};
}
pub(crate) use answer_each;

impl Asker<'_> {
    /// A denial is an answer, for the planner to weigh. A transient fault is an error.
    pub(crate) async fn answer<K: Ord, V>(
        self,
        questions: &mut Questions<K, V>,
        read: impl AsyncFn(&K) -> Answer<V>,
    ) -> Result<usize, CallError> {
        let open = questions.take_open();
        let count = open.len();
        let ask = async |key: K| {
            // To give up would throw away every other answer, and spend the allowance on them again.
            let is_worth_it = |error: &CallError, attempts| {
                (error.is_throttling() || error.fault == Fault::Unexpected) && attempts < 4
            };
            let answer = with_jitter(is_worth_it, async || Box::pin(read(&key)).await).await;
            (key, answer)
        };
        let mut answers = stream::iter(open).map(ask).buffer_unordered(CONCURRENCY);
        while let Some((key, answer)) = answers.next().await {
            match answer {
                Err(error) if self.may_wait && error.fault == Fault::Transient => return Err(error),
                // An unreachable Kubernetes API is a fact about the cluster, which many runs can live with.
                Err(error)
                    if (error.is_transient() && !error.is_kubernetes()) || error.fault == Fault::Unauthenticated =>
                {
                    return Err(error);
                }
                answer => questions.answer(key, answer),
            }
        }
        Ok(count)
    }
}
