//! Tests of the parser for printed Erlang terms.

use proptest::prelude::*;

use super::*;

fn parse(text: &str) -> Parsed<Term<'_>> {
    Parser::new(text, 0, Characters::Latin1).term()
}

#[test]
fn every_spelling_of_a_binary_gives_its_bytes() {
    for text in [
        "<<\"cafÃ©\">>",
        "<<\"café\">>",
        "<<\"café\"/utf8>>",
        "<<99,97,\n 102,195,169>>",
        "<<\"caf\\303\\251\">>",
    ] {
        assert_eq!(parse(text), Ok(Term::binary("café".as_bytes())), "{text}");
    }
    assert_eq!(
        parse(r#"<<"\b\t\n\v\f\r\e\"\\\s\d\x{41}">>"#),
        Ok(Term::binary(b"\x08\t\n\x0b\x0c\r\x1b\"\\ \x7fA"))
    );
}

#[test]
fn references_and_maps_are_read() {
    let reference = Term::Handle(b"#Ref<1.2.3"[..].into());
    assert_eq!(
        parse("#{#Ref<1.2.3> => -1.5e3}"),
        Ok(Term::Map(vec![(reference, Term::Float(-1500.0))]))
    );
}

#[test]
fn an_abbreviated_term_is_refused() {
    let error = parse("[{a,1},{...}|...]").unwrap_err();
    assert_eq!(error.kind, SyntaxErrorKind::Abbreviated);
}

#[test]
fn a_name_that_a_terminal_wrapped_is_refused() {
    let error = parse("<<\"ord\ners\">>").unwrap_err();
    assert!(error.to_string().contains("closing quote"), "{error}");
}

proptest! {
    #[test]
    fn an_error_points_into_the_text(text in r#"[\[\]{}<>#"'\\,=a-cx0-9é. \n/-]{0,40}"#) {
        if let Err(error) = parse(&text) {
            prop_assert!(text.is_char_boundary(error.offset));
        }
    }
}
