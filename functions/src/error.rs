//! How a function fails. The state machine's Retry and Catch rules match these names, so they never change.

use fitout_model::base::call::{CallError, Fault};
use lambda_runtime::Diagnostic;

#[derive(Debug, thiserror::Error)]
pub enum FunctionError {
    /// Worth invoking again.
    #[error("{0}")]
    Transient(String),
    #[error("the payload is not one that the state machine sends: {0}")]
    BadPayload(String),
    #[error("{0}")]
    Internal(String),
}

impl FunctionError {
    pub const TRANSIENT: &'static str = "Fitout.Transient";

    pub fn name(&self) -> &'static str {
        match self {
            Self::Transient(_) => Self::TRANSIENT,
            Self::BadPayload(_) => "Fitout.BadPayload",
            Self::Internal(_) => "Fitout.Internal",
        }
    }
}

impl From<CallError> for FunctionError {
    fn from(error: CallError) -> Self {
        if error.is_transient() || error.fault == Fault::Unexpected {
            Self::Transient(error.to_string())
        } else {
            Self::Internal(error.to_string())
        }
    }
}

impl From<serde_json::Error> for FunctionError {
    fn from(error: serde_json::Error) -> Self {
        Self::Internal(error.to_string())
    }
}

impl From<FunctionError> for Diagnostic {
    fn from(error: FunctionError) -> Self {
        Self { error_type: error.name().into(), error_message: error.to_string() }
    }
}
