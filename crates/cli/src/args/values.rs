//! Parsers of single values. Their errors say what to write.

use std::ffi::OsStr;

use clap::{
    Arg, Command,
    builder::{PossibleValue, TypedValueParser},
    error::ErrorKind,
};
use fitout_model::{
    base::{
        arn::is_account_id,
        code::{Class, Code},
        names::is_variable_name,
        text::comma_list,
        timeouts::{MAX_TIMEOUT_SECONDS, Wait},
    },
    engine::options::MAX_PAUSE_SECONDS,
};
use strum::VariantArray;

/// `NAME=VALUE`. clap's own error would repeat the text, which may be a secret.
#[derive(Clone)]
pub struct Variable;

impl TypedValueParser for Variable {
    type Value = (String, String);

    fn parse_ref(&self, command: &Command, _: Option<&Arg>, value: &OsStr) -> Result<Self::Value, clap::Error> {
        let pair = value.to_str().and_then(|text| text.split_once('=')).filter(|(name, _)| is_variable_name(name));
        let message = "a --var is malformed: write NAME=VALUE, with only letters, digits and _ in the name";
        let (name, value) = pair.ok_or_else(|| command.clone().error(ErrorKind::ValueValidation, message))?;
        Ok((name.into(), value.into()))
    }
}

/// A value of one of the execution input's enumerations.
pub fn named<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_value(text.into()).map_err(|error| error.to_string())
}

/// `parse`, with values that shell completions offer.
#[derive(Clone)]
pub struct Offering<T>(pub fn(&str) -> Result<T, String>, pub Vec<&'static str>);

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Offering<T> {
    type Value = T;

    fn parse_ref(&self, command: &Command, argument: Option<&Arg>, value: &OsStr) -> Result<T, clap::Error> {
        self.0.parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.1.iter().copied().map(PossibleValue::new)))
    }
}

pub fn checks() -> Offering<Code> {
    Offering(check, Code::ALL.iter().filter(|code| code.class() == Class::Check).map(|code| code.as_str()).collect())
}

pub fn account(text: &str) -> Result<String, String> {
    is_account_id(text).then(|| text.to_owned()).ok_or("an account id is 12 digits".into())
}

fn check(text: &str) -> Result<Code, String> {
    let code: Code = text.parse()?;
    (code.class() == Class::Check).then_some(code).ok_or(format!("`{code}` is not a check that can be overruled"))
}

pub fn timeout(text: &str) -> Result<(Option<Wait>, u32), String> {
    let (name, duration) = text.split_once('=').map_or((None, text), |(name, duration)| (Some(name), duration));
    let find = |name| {
        let unknown = || format!("`{name}` is not a wait; the waits are {}", comma_list(Wait::VARIANTS));
        str::parse(name).map_err(|_| unknown())
    };
    let seconds = humantime::parse_duration(duration)
        .ok()
        .map(|duration| duration.as_secs())
        .filter(|seconds| (1..=MAX_TIMEOUT_SECONDS.into()).contains(seconds));
    Ok((name.map(find).transpose()?, seconds.ok_or("write a duration from 1s to 7d, such as 90s or 20m")? as u32))
}

pub fn tag(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write KEY=VALUE".into())
}

pub fn bake_time(text: &str) -> Result<u32, String> {
    seconds_up_to(MAX_TIMEOUT_SECONDS, text)
}

pub fn pause(text: &str) -> Result<u32, String> {
    seconds_up_to(MAX_PAUSE_SECONDS, text)
}

fn seconds_up_to(most: u32, text: &str) -> Result<u32, String> {
    let seconds = humantime::parse_duration(text).ok().and_then(|duration| duration.as_secs().try_into().ok());
    seconds
        .filter(|seconds| *seconds <= most)
        .ok_or(format!("write a duration of up to {}d, such as 15m", most / 86_400))
}
