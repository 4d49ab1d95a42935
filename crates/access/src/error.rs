//! Sorting failed calls by HTTP status and raw code. The SDK's typed variants miss some, such as EKS's throttling.

use std::{any::type_name, error::Error};

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use fitout_model::base::call::{CallError, Fault, THROTTLING};

pub(crate) fn classify(status: u16, code: &str) -> Fault {
    let says = |fragments: &[&str]| fragments.iter().any(|fragment| code.contains(fragment));
    if status == 429
        || status >= 500
        || says(&THROTTLING)
        || says(&["RequestTimeout", "TooManyUpdates", "OpenIdIdpCommunicationError"])
    {
        Fault::Transient
    } else if says(&[
        "ExpiredToken",
        "InvalidClientTokenId",
        "UnrecognizedClient",
        "AuthFailure",
        "Signature",
        "InvalidAccessKeyId",
    ]) {
        Fault::Unauthenticated
    } else if matches!(status, 401 | 403) || says(&["AccessDenied", "UnauthorizedOperation"]) {
        Fault::Denied
    } else if says(&["NotFound", "NoSuch", "DoesNotExist"]) {
        Fault::NotFound
    } else if says(&["LimitExceeded"]) {
        // IAM answers a full quota with 409, but waiting does not help.
        Fault::Rejected
    } else if matches!(status, 409 | 412)
        || says(&["AlreadyExists", ".Duplicate", "ResourceInUse", "ConcurrentModification"])
    {
        Fault::Conflict
    } else if status < 400 || code.starts_with("HTTP ") {
        Fault::Unexpected
    } else {
        Fault::Rejected
    }
}

/// For a reply that lacks something that the API promises.
pub(crate) fn missing(service: &'static str, operation: &'static str, what: &str) -> CallError {
    let message = format!("the reply does not hold {what}");
    CallError { service, operation, fault: Fault::Unexpected, code: "UnexpectedReply".into(), message }
}

/// For the later calls of one read. What is very new, or going, can be there for one call and not the next, and only
/// reading it all again can tell which.
pub(crate) fn still_there<T>(result: Result<T, CallError>) -> Result<T, CallError> {
    result.map_err(|error| match error.fault {
        Fault::NotFound => CallError { fault: Fault::Transient, ..error },
        _ => error,
    })
}

/// The error and its causes, on one line.
pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    let mut lines: Vec<String> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    lines.dedup();
    lines.join(": ")
}

pub(crate) fn no_credentials(
    service: &'static str,
    operation: &'static str,
    error: &(dyn Error + 'static),
) -> CallError {
    CallError {
        service,
        operation,
        fault: Fault::Unauthenticated,
        code: "NoCredentials".into(),
        message: causes(error),
    }
}

pub trait OrCallError<T> {
    fn or_call_error(self) -> Result<T, CallError>;
}

impl<T, E: ProvideErrorMetadata + Error + 'static> OrCallError<T> for Result<T, SdkError<E, HttpResponse>> {
    fn or_call_error(self) -> Result<T, CallError> {
        self.map_err(|error| {
            // The SDK names each error type after its operation: aws_sdk_eks::…::CreateAddonError.
            let name = type_name::<E>();
            let service = match name.split("::").next().unwrap_or(name).trim_start_matches("aws_sdk_") {
                // As IAM's actions spell them.
                "sfn" => "states",
                "eventbridge" => "events",
                same => same,
            };
            let operation = name.rsplit("::").next().unwrap_or(name).trim_end_matches("Error");
            let mut chain = std::iter::successors(Some(&error as &(dyn Error + 'static)), |error| (*error).source());
            if let Some(cause) = chain.find(|cause| cause.is::<CredentialsError>()) {
                return no_credentials(service, operation, cause);
            }
            let (fault, code, message) = match &error {
                SdkError::ServiceError(reply) => {
                    let status = reply.raw().status().as_u16();
                    let code = error.code().map_or_else(|| format!("HTTP {status}"), str::to_owned);
                    (classify(status, &code), code, error.message().unwrap_or("no message").to_owned())
                }
                SdkError::ConstructionFailure(_) => (Fault::Rejected, "InvalidRequest".into(), causes(&error)),
                _ => (Fault::Unreachable, "NoReply".into(), causes(&error)),
            };
            CallError { service, operation, fault, code, message }
        })
    }
}

/// Turns "not found" into `None`.
pub fn if_found<T>(result: Result<T, CallError>) -> Result<Option<T>, CallError> {
    match result {
        Err(error) if error.fault == Fault::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_code_counts_as_well_as_the_status() {
        for (status, code, fault) in [
            (400, "Throttling", Fault::Transient),
            (429, "HTTP 429", Fault::Transient),
            (403, "ExpiredTokenException", Fault::Unauthenticated),
            (400, "AccessDeniedException", Fault::Denied),
            (400, "InvalidLaunchTemplateName.NotFoundException", Fault::NotFound),
            // A 404 with no code is a wrong endpoint, not an absent resource.
            (404, "HTTP 404", Fault::Unexpected),
            (200, "HTTP 200", Fault::Unexpected),
            (409, "LimitExceeded", Fault::Rejected),
            (409, "EntityAlreadyExists", Fault::Conflict),
        ] {
            assert_eq!(classify(status, code), fault, "{code}");
        }
    }
}
