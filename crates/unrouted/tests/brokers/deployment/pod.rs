//! Runs a container's command as a kubelet would, with the arguments and variables of its manifest.
//!
//! The command gets its own `/etc/hosts` and `/var/lib`, so that the names of the services and the
//! paths of the volumes need no change. Each name leads to a relay on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::api_server::ApiServer;
use crate::support::{Run, Scratch, items, text, unrouted_under};

/// What `deploy/Dockerfile` sets.
const IMAGE_VARIABLES: [(&str, &str); 2] =
    [("HOME", "/var/lib/unrouted"), ("XDG_DATA_HOME", "/var/lib")];

/// The machine on which the pods of one namespace run.
pub(super) struct Machine<'a> {
    api: &'a ApiServer,
    namespace: &'a str,
    files: Scratch,
    hosts: String,
    relays: Vec<JoinHandle<()>>,
}

impl<'a> Machine<'a> {
    pub(super) fn new(api: &'a ApiServer, namespace: &'a str) -> Self {
        let files = Scratch::new();
        std::fs::create_dir(files.path("lib")).unwrap();
        Self {
            api,
            namespace,
            files,
            hosts: String::new(),
            relays: Vec::new(),
        }
    }

    /// Gives `name` one more address, whose `port` leads to `to_port` of the lab. Without that, it
    /// accepts connections and says nothing. Returns the count of its connections.
    pub(super) async fn add_address(
        &mut self,
        name: &str,
        port: u16,
        to_port: Option<u16>,
    ) -> Arc<AtomicUsize> {
        // The process id keeps two runs of the tests apart.
        let subnet = 128 + std::process::id() % 127;
        let address = format!(
            "127.{subnet}.{}.{}",
            self.namespace.len(),
            self.relays.len() + 1
        );
        self.hosts += &format!("{address} {name}\n");
        let listener = TcpListener::bind((address, port)).await.unwrap();
        let connections = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&connections);
        self.relays.push(tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(relay(client, to_port));
            }
        }));
        connections
    }

    /// The command of one container in the pod of a workload, such as `job/unrouted-check`.
    pub(super) fn command(&self, workload: &str, container: &str) -> Run {
        let container = self.container(workload, container);
        let arguments = items(&container["args"]).iter().map(text);
        self.with_environment_of(&container).args(arguments)
    }

    pub(super) fn container(&self, workload: &str, name: &str) -> Value {
        let workload = self.api.get(self.namespace, workload);
        let mut containers = items(&workload["spec"]["template"]["spec"]["containers"]).iter();
        containers.find(|it| it["name"] == name).unwrap().clone()
    }

    /// A command without arguments, as `kubectl exec` would start it in the container.
    pub(super) fn with_environment_of(&self, container: &Value) -> Run {
        for mount in items(&container["volumeMounts"]) {
            let below = text(&mount["mountPath"]).strip_prefix("/var/").unwrap();
            std::fs::create_dir_all(self.files.path(below)).unwrap();
        }
        let (hosts, lib) = (
            self.files.write("hosts", &self.hosts),
            self.files.path("lib"),
        );
        let mounts = format!("mount --bind {hosts} /etc/hosts && mount --bind {lib} /var/lib");
        let enter = format!(
            r#"exec unshare --map-root-user --mount sh -c '{mounts} && exec "$0" "$@"' "$0" "$@""#
        );
        // Without this variable, the C library takes only the first line of a name in /etc/hosts.
        let mut run = unrouted_under(&enter, "").env("RESOLV_MULTI", "on");
        for (name, value) in IMAGE_VARIABLES {
            run = run.env(name, value);
        }
        for source in items(&container["envFrom"]) {
            let name = text(&source["configMapRef"]["name"]);
            let map = self.api.get(self.namespace, &format!("configmap/{name}"));
            for (name, value) in map["data"].as_object().unwrap() {
                run = run.env(name, text(value));
            }
        }
        for variable in items(&container["env"]) {
            run = run.env(text(&variable["name"]), self.value_of(variable));
        }
        run
    }

    /// Puts a file where a volume would have it.
    pub(super) fn mount(&self, path: &str, from: &str) {
        let path = self.files.path(path.strip_prefix("/var/").unwrap());
        std::fs::create_dir_all(std::path::Path::new(&path).parent().unwrap()).unwrap();
        std::fs::copy(from, path).unwrap();
    }

    fn value_of(&self, variable: &Value) -> String {
        if let Some(value) = variable["value"].as_str() {
            return value.into();
        }
        let reference = &variable["valueFrom"]["secretKeyRef"];
        let secret = self.api.get(
            self.namespace,
            &format!("secret/{}", text(&reference["name"])),
        );
        let encoded = text(&secret["data"][text(&reference["key"])]);
        let bytes = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, encoded);
        String::from_utf8(bytes.unwrap()).unwrap()
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        for relay in &self.relays {
            relay.abort();
        }
    }
}

async fn relay(mut client: TcpStream, to_port: Option<u16>) -> std::io::Result<()> {
    let Some(port) = to_port else {
        return tokio::io::copy(&mut client, &mut tokio::io::sink())
            .await
            .map(drop);
    };
    let mut node = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    node.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut node)
        .await
        .map(drop)
}
