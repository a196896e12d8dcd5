//! The key tester and the publish form's prediction, for a message that moves on from its queue.

use serde_json::json;

use super::start;
use crate::support::unrouted;
use crate::topology::definitions;

/// The class of a green notice.
const GREEN: &str = "notice good";

#[tokio::test]
async fn the_verdict_and_the_steps_follow_a_message_to_its_end() {
    let expires_to = |key| {
        json!({
            "x-message-ttl": 1000,
            "x-dead-letter-exchange": "x",
            "x-dead-letter-routing-key": key,
        })
    };
    let topology = json!([
        ["x", "x", "direct"],
        ["q", "wait", expires_to("due")],
        ["q", "lost", expires_to("<b>nowhere")],
        ["q", "work", {"x-max-length": 5}],
        ["b", "x", "work", "due"],
    ]);
    let serve = unrouted("serve --listen 127.0.0.1:0 --from");
    let console = start(serve.file("definitions.json", definitions(&topology).to_string())).await;

    for form in ["/routing?through=amq.default&test=1", "/publish?exchange="] {
        let (_, dropped) = console.get(&format!("{form}&key=lost")).await;
        assert!(dropped.contains("Dropped"), "{dropped}");
        assert!(dropped.contains("&lt;b&gt;nowhere"), "{dropped}");
        assert!(!dropped.contains("<b>nowhere"), "{dropped}");
        assert!(!dropped.contains(GREEN), "{dropped}");

        let (_, delayed) = console.get(&format!("{form}&key=wait&meant=work")).await;
        for phrase in [GREEN, "<h3>Journey", "<h3>Risks", "oldest"] {
            assert!(delayed.contains(phrase), "no {phrase} in {delayed}");
        }
        assert!(!delayed.contains("Misses"), "{delayed}");
    }
}
