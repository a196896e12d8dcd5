//! `unrouted lab`, as a user runs it.

use std::net::TcpStream;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Run, set, text, unrouted};

/// The lab keeps its servers under the real home, so that they are installed once.
fn lab(line: &str) -> Run {
    std::env::vars()
        .filter(|(name, _)| !name.starts_with("UNROUTED_") || name == "UNROUTED_LAB_DIR")
        .fold(unrouted(line), |run, (name, value)| run.env(&name, value))
}

#[test]
fn the_lab_starts_breaks_on_request_and_leaves_nothing_behind() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let (mut child, _home) = lab("lab up --format json").spawn();
        let started: Value =
            serde_json::Deserializer::from_reader(child.stdout.as_mut().unwrap()).into_iter().next().unwrap().unwrap();
        let [address, cookie] = ["dist", "cookie_file"].map(|field| text(&started["nodes"][0][field]));
        let check = || unrouted("check --dist").args([address, "--cookie-file", cookie]).json();
        if signal == Signal::SIGINT {
            assert_eq!(check().exits(0).audit(), set::<&str>([]));
            let order = |line| lab(line).args(["--lab", text(&started["lab"])]).run();
            order("lab break restart").exits(2).says(&["--nodes 3"]);
            order("lab break trie-binding --queue nobody").exits(2).says(&["nothing was there to damage"]);
            order("lab break trie-binding").exits(0);
            assert_eq!(check().exits(1).audit(), set(["dead-binding / orders billing order.created.#"]));
        }

        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        assert_eq!(child.wait().unwrap().success(), signal == Signal::SIGINT);
        let is_gone =
            || TcpStream::connect(address).is_err() && !Path::new(cookie).parent().unwrap().parent().unwrap().exists();
        assert!(
            (0..600).any(|_| is_gone() || {
                std::thread::sleep(std::time::Duration::from_millis(100));
                false
            }),
            "{signal} left something"
        );
    }
}
