//! `--verbose` and `RUST_LOG`.

use crate::support::{Run, answer_once, data, unrouted};

const BUSY: &str = "HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n";

fn check_files(options: &str) -> Run {
    unrouted(&format!("check {options}")).from([data("dumps/natural-3.13.7")])
}

#[test]
fn the_log_is_off_by_default_and_never_changes_the_result() {
    let quiet = check_files("").run().exits(1);
    assert_eq!(quiet.stderr, "");
    let verbose = check_files("--verbose").run().exits(1);
    assert!(verbose.stderr.contains("reading files"), "{verbose:?}");
    assert_eq!(verbose.stdout, quiet.stdout);
}

#[test]
fn rust_log_chooses_the_level_also_beside_verbose() {
    let at_info = check_files("").env("RUST_LOG", "info").run();
    assert!(at_info.stderr.contains("reading files"), "{at_info:?}");
    let at_error = check_files("--verbose").env("RUST_LOG", "error").run();
    assert_eq!(at_error.stderr, "");
}

#[test]
fn the_most_detailed_log_shows_a_request_and_no_secret() {
    for secret_variable in ["UNROUTED_PASSWORD", "UNROUTED_TOKEN", "UNROUTED_COOKIE"] {
        let (url, server) = answer_once(BUSY);
        let ran = unrouted("check --api")
            .args([url.replace("//", "//ops:hunter2@")])
            .env(secret_variable, "hunter3")
            .env("RUST_LOG", "trace")
            .run()
            .exits(2)
            .says(&["/api/overview", "status=503"]);
        assert!(!ran.stderr.contains("hunter"), "{ran:?}");

        let request = server.join().unwrap();
        let authorization = request
            .iter()
            .find(|line| line.starts_with("authorization"));
        let (_, credentials) = authorization.unwrap().rsplit_once(' ').unwrap();
        assert!(!ran.stderr.contains(credentials), "{ran:?}");
    }
}
