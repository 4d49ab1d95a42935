//! A custom resource's request does not say whether its stack is rolling back, so the stack is asked.

use fitout_model::base::call::CallError;
use serde::Deserialize;

use crate::{
    clients::{
        retry,
        thin::{FORM, Service, query_failure},
    },
    environment::Aws,
    error::missing,
};

const CLOUDFORMATION: Service = Service { name: "cloudformation", id: "CloudFormation" };
const READ: &str = "DescribeStacks";

/// Each of the nested elements on the way to the status.
#[derive(Deserialize)]
struct Element {
    #[serde(rename = "DescribeStacksResult", alias = "Stacks", alias = "member")]
    inner: Option<Box<Element>>,
    #[serde(rename = "StackStatus")]
    status: Option<String>,
}

impl Aws {
    pub async fn stack_status(&self, stack: &str) -> Result<String, CallError> {
        let pairs = [("Action", READ), ("Version", "2010-05-15"), ("StackName", stack)];
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let send = async || {
            let (status, body) = self.post(CLOUDFORMATION, READ, &[FORM], form.clone()).await?;
            if status >= 300 {
                return Err(query_failure(CLOUDFORMATION, READ, status, &body));
            }
            let root: Option<Element> = quick_xml::de::from_str(&body).ok();
            let found = std::iter::successors(root.as_ref(), |it| it.inner.as_deref()).find_map(|it| it.status.clone());
            found.ok_or_else(|| missing(CLOUDFORMATION.name, READ, "the stack's status"))
        };
        retry::with_jitter(|error, _| error.is_transient(), send).await
    }
}
