//! Turns the Erlang term with which `write.erl` fails into a clause for the operator.
//!
//! `write.erl` is our script that makes changes on a node. A *bridge* is a temporary exchange that
//! carries the messages during a repair.

use crate::model::phrase::excerpt;
use crate::read::term::Term;

/// How many characters of the broker's own text are shown.
const MAX_BROKER_TEXT: usize = 400;

/// Why a step failed, or `None` for a term that is not known here.
pub(super) fn describe(failure: &Term<'_>) -> Option<String> {
    if let Some(reason) = failure.as_atom() {
        return describe_atom(reason).map(String::from);
    }
    // `rpc:call` and our script wrap an exit, and the broker's functions wrap most errors.
    for wrapper in ["badrpc", "EXIT", "exit", "error"] {
        if let Some([inner]) = failure.as_record(wrapper) {
            return describe(inner);
        }
    }
    if let Some([_queue, _why]) = failure.as_record("absent") {
        return Some(
            "the queue exists already, but it is stopped or its node is down. Start the \
                     queue or its node, and try again"
                .into(),
        );
    }
    let text = broker_text(failure)?;
    Some(format!(
        "the broker refused the request: {}",
        excerpt(&text, MAX_BROKER_TEXT)
    ))
}

/// The reasons that `write.erl` throws itself, and those of `rabbit_exchange:delete`.
fn describe_atom(reason: &[u8]) -> Option<&'static str> {
    let clause = match reason {
        b"source_or_destination_not_found" => {
            "the exchange or the destination of a binding does not exist"
        }
        b"a_client_or_another_repair_has_changed_the_exchange" => {
            "a client or another repair has changed the exchange since it was read. Run the \
             repair again, so that it makes a new plan"
        }
        b"another_repair_has_removed_the_bridge" => {
            "another repair has removed the bridge (a temporary route)"
        }
        b"another_repair_has_linked_the_bridge" => {
            "another repair now uses the bridge (a temporary route). Let that repair finish"
        }
        b"another_repair_holds_the_lock" => {
            "another repair or change is still running. Try again \
            when it has ended"
        }
        b"the_bridge_still_covers_a_missing_binding" => {
            "the bridge is still needed, because the exchange lacks one of its bindings. The \
             bridge is the repair's temporary route, so do not delete it. Run the repair again"
        }
        b"in_use" => "the exchange is in use",
        b"not_found" => "the exchange does not exist",
        _ => return None,
    };
    Some(clause)
}

/// The text that the broker would have sent to an AMQP client.
fn broker_text(error: &Term<'_>) -> Option<String> {
    if let Some([_code, explanation, _method]) = error.as_record("amqp_error") {
        return text(explanation);
    }
    if let Some([_code, template, values]) = error.as_record("protocol_error") {
        return fill_in(template, values);
    }
    let [template, values] = error.as_record("binding_invalid")?;
    fill_in(template, values)
}

/// The text of a binary, or of a string. A string is a list of bytes or of code points.
fn text(term: &Term<'_>) -> Option<String> {
    if let Some(bytes) = term.as_bytes() {
        return match str::from_utf8(&bytes) {
            Ok(text) => Some(text.to_owned()),
            // Bytes that are not UTF-8 are read as Latin-1.
            Err(_) => Some(bytes.iter().copied().map(char::from).collect()),
        };
    }
    let code_points = term.as_list()?.iter();
    code_points
        .map(|code_point| char::from_u32(code_point.as_integer()?))
        .collect()
}

/// Does what `io_lib:format` does, for the few directives that the broker's errors use.
fn fill_in(template: &Term<'_>, values: &Term<'_>) -> Option<String> {
    // Erlang sends a list of small integers as a string.
    let values: Vec<String> = match values {
        Term::String(numbers) => numbers.iter().map(u8::to_string).collect(),
        _ => values.as_list()?.iter().map(value_as_text).collect(),
    };
    let mut values = values.into_iter();

    let template = text(template)?;
    let mut characters = template.chars();
    let mut result = String::new();
    while let Some(character) = characters.next() {
        if character != '~' {
            result.push(character);
            continue;
        }
        // A width, or the `t` for Unicode, can stand before the directive's letter.
        match characters.find(|modifier| *modifier != 't' && !modifier.is_ascii_digit())? {
            '~' => result.push('~'),
            'n' => result.push(' '),
            // Any other directive, such as `~s` or `~p`, prints the next value.
            _ => result += &values.next()?,
        }
    }
    Some(result)
}

fn value_as_text(value: &Term<'_>) -> String {
    text(value).unwrap_or_else(|| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn string(text: &str) -> Term<'_> {
        Term::String(text.as_bytes().into())
    }

    fn wrapped<'a>(tag: &'a str, inner: Term<'a>) -> Term<'a> {
        Term::tuple([Term::atom(tag), inner])
    }

    /// How `rpc:call` reports a call of `rabbit_misc:protocol_error`.
    fn exit_with(explanation: Term<'_>) -> Term<'_> {
        let error = Term::tuple([
            Term::atom("amqp_error"),
            Term::atom("precondition_failed"),
            explanation,
            Term::atom("none"),
        ]);
        wrapped("badrpc", wrapped("EXIT", error))
    }

    #[test]
    fn a_refused_declare_gives_the_brokers_own_text() {
        let failure = exit_with(string("invalid arg 'x-max-length' for queue 'q'"));
        assert_eq!(
            describe(&failure).unwrap(),
            "the broker refused the request: invalid arg 'x-max-length' for queue 'q'"
        );
    }

    #[test]
    fn the_brokers_text_keeps_its_letters_and_loses_control_characters() {
        // `\u{1b}` is the escape character, which must become a space.
        let code_points = "queue 'é日\u{1b}q'".chars();
        let code_points = code_points.map(|letter| Term::Integer(u32::from(letter).into()));
        let failure = exit_with(Term::List(code_points.collect()));
        assert!(describe(&failure).unwrap().ends_with("queue 'é日 q'"));
    }

    #[test]
    fn the_values_of_an_error_are_put_into_its_template() {
        let declare = Term::tuple([
            Term::atom("protocol_error"),
            Term::atom("precondition_failed"),
            string("invalid property '~ts' for ~s"),
            Term::List(vec![Term::atom("auto-delete"), Term::binary(b"queue 'q'")]),
        ]);
        let clause = describe(&declare).unwrap();
        assert!(clause.ends_with(": invalid property 'auto-delete' for queue 'q'"));

        // The values are the list `[2]`, which Erlang sends as a string of one byte.
        let bind = Term::tuple([
            Term::atom("binding_invalid"),
            string("at most ~b wildcards"),
            string("\u{2}"),
        ]);
        let clause = describe(&wrapped("error", bind)).unwrap();
        assert!(clause.ends_with(": at most 2 wildcards"));
    }

    #[test]
    fn the_scripts_own_reasons_are_sentences() {
        let failure = Term::atom("another_repair_has_removed_the_bridge");
        assert_eq!(
            describe(&failure).unwrap(),
            "another repair has removed the bridge (a temporary route)"
        );
        let failure = wrapped("error", Term::atom("in_use"));
        assert_eq!(describe(&failure).unwrap(), "the exchange is in use");
    }

    #[test]
    fn an_unknown_failure_is_not_taken_for_a_refusal() {
        assert_eq!(describe(&Term::atom("timeout")), None);
        let crash = wrapped("badrpc", wrapped("EXIT", Term::atom("badarg")));
        assert_eq!(describe(&crash), None);
    }
}
