//! Removes a binding through the management API, when its argument types are not known.
//!
//! The API's JSON loses those types. But it lists each binding with a `properties_key`, which
//! depends on them, so a delete by that key removes exactly the listed binding.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde_json::Value as Json;
use unrouted_core::{Binding, Name};

use crate::error::{Error, ErrorKind};
use crate::http::{Api, ApiReply, segment};

pub(super) async fn unbind(
    api: &Api,
    timeout: Duration,
    vhost: &Name,
    source: &Name,
    binding: &Binding,
) -> Result<(), Error> {
    let session = api.session(timeout)?;
    let destination = &binding.destination;
    let list_path = format!(
        "bindings/{}/e/{}/{}/{}",
        segment(vhost),
        segment(source),
        if destination.is_queue() { "q" } else { "e" },
        segment(&destination.name)
    );
    let listed: Vec<Json> = session.get_json(&list_path).await?;
    let properties_key = find_properties_key(&listed, binding)?;

    let path = format!("{list_path}/{}", segment(properties_key.as_bytes()));
    let reply = session.request(Method::DELETE, &path, None).await;
    match reply.map_err(request_failure)? {
        ApiReply::Body(_) => Ok(()),
        ApiReply::Refused(status, reason) => Err(removal_failure(status, &reason)),
    }
}

fn request_failure(error: Error) -> Error {
    match error.kind() {
        ErrorKind::LoginRefused | ErrorKind::Tls => error,
        _ => error.unanswered(),
    }
}

fn removal_failure(status: StatusCode, reason: &str) -> Error {
    let message = format!("the request to remove the binding got the answer {status} {reason}");
    let message = message.trim_end();
    if status == StatusCode::UNAUTHORIZED || status == StatusCode::FORBIDDEN {
        let advice = "Check the account's permissions in the vhost.";
        return Error::new(ErrorKind::NotPermitted, message, advice);
    }
    // A proxy can answer with an error after the broker has carried the request out.
    let advice = "The binding may have been removed all the same. Look at the exchange's bindings \
                  in the management UI before you try again.";
    let error = Error::new(ErrorKind::WriteFailed, message, advice);
    if status.is_server_error() {
        return error.unanswered();
    }
    error
}

/// Fails unless exactly one of the listed bindings looks like `binding`.
fn find_properties_key<'a>(listed: &'a [Json], binding: &Binding) -> Result<&'a str, Error> {
    let arguments = as_the_api_lists(binding.arguments.to_json());
    let matching: Vec<&Json> = listed
        .iter()
        .filter(|row| row["routing_key"] == *binding.key.lossy() && row["arguments"] == arguments)
        .collect();
    if matching.len() > 1 {
        return Err(Error::new(
            ErrorKind::NeedsNodeAccess,
            format!(
                "the API lists {} bindings that look like this one, so none was removed",
                matching.len()
            ),
            "Unbind with node access, which shows the types of their arguments.",
        ));
    }
    match matching
        .first()
        .and_then(|row| row["properties_key"].as_str())
    {
        Some(properties_key) => Ok(properties_key),
        None => Err(Error::new(
            ErrorKind::NoSuchObject,
            "the binding is no longer listed, so unrouted removed nothing",
            "Somebody else may have removed it. Look at the exchange's bindings in the management \
             UI.",
        )),
    }
}

/// The arguments in the API's form, which has the string "undefined" for a void value.
fn as_the_api_lists(arguments: Json) -> Json {
    match arguments {
        Json::Null => "undefined".into(),
        Json::Array(items) => items.into_iter().map(as_the_api_lists).collect(),
        Json::Object(fields) => fields
            .into_iter()
            .map(|(name, value)| (name, as_the_api_lists(value)))
            .collect(),
        other => other,
    }
}
