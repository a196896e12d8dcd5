//! A real Kubernetes API server on loopback. It has no kubelet, so it admits pods and runs none.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Scratch, eventually, free_port};

/// `scripts/test` installs the programs here.
const PROGRAMS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/kubernetes/bin");
const TOKEN: &str = "token-of-this-test";

pub(super) struct ApiServer {
    processes: Vec<Child>,
    port: u16,
    folder: Scratch,
}

fn start(program: &str, arguments: &str, log: &str) -> Child {
    Command::new(format!("{PROGRAMS}/{program}"))
        .args(arguments.split_whitespace())
        .stdout(Stdio::null())
        .stderr(File::create(log).unwrap())
        .spawn()
        .unwrap_or_else(|error| panic!("{program}: {error}. scripts/test installs it"))
}

impl ApiServer {
    pub(super) fn start() -> Self {
        let folder = Scratch::new();
        let pair = rcgen::KeyPair::generate().unwrap();
        let key = folder.write("key.pem", pair.serialize_pem());
        let public_key = folder.write("public.pem", pair.public_key_pem());
        let tokens = folder.write("tokens.csv", format!("{TOKEN},admin,1,system:masters\n"));
        let (store, peers, port) = (free_port(), free_port(), free_port());
        let (data, certificates) = (folder.path("etcd"), folder.path("certificates"));
        let etcd = format!(
            "--data-dir {data} --listen-client-urls http://127.0.0.1:{store} \
             --advertise-client-urls http://127.0.0.1:{store} \
             --listen-peer-urls http://127.0.0.1:{peers}"
        );
        // Without a controller, no namespace gets the service account that a pod would need.
        let api = format!(
            "--etcd-servers http://127.0.0.1:{store} --cert-dir {certificates} \
             --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port} \
             --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 \
             --token-auth-file {tokens} --disable-admission-plugins ServiceAccount \
             --service-account-key-file {public_key} --service-account-signing-key-file {key} \
             --service-account-issuer https://localhost"
        );
        let mut server = Self {
            processes: vec![start("etcd", &etcd, &folder.path("etcd.log"))],
            port,
            folder,
        };
        let log = server.folder.path("api.log");
        server.processes.push(start("kube-apiserver", &api, &log));
        let is_ready = || {
            let said = fs::read_to_string(&log).unwrap();
            assert!(!said.contains("command failed"), "{said}");
            server.kubectl("get --raw /readyz", &Value::Null).is_ok()
        };
        eventually("the API server is ready", is_ready);
        server
    }

    /// Returns stdout, or stderr if the command fails. A warning is a failure too.
    pub(super) fn kubectl(&self, line: &str, stdin: &Value) -> Result<String, String> {
        let mut child = Command::new(format!("{PROGRAMS}/kubectl"))
            .env_clear()
            .env("HOME", self.folder.path(""))
            .arg(format!("--server=https://127.0.0.1:{}", self.port))
            .args([
                "--token",
                TOKEN,
                "--insecure-skip-tls-verify",
                "--warnings-as-errors",
            ])
            .args(line.split_whitespace())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // Most commands end without reading it.
        let _ = write!(child.stdin.take().unwrap(), "{stdin}");
        let output = child.wait_with_output().unwrap();
        match output.status.success() {
            true => Ok(String::from_utf8(output.stdout).unwrap()),
            false => Err(String::from_utf8(output.stderr).unwrap()),
        }
    }

    pub(super) fn create(&self, resource: &Value) -> Result<String, String> {
        self.kubectl("create --filename -", resource)
    }

    pub(super) fn get(&self, namespace: &str, resource: &str) -> Value {
        let line = format!("get --namespace {namespace} --output json {resource}");
        serde_json::from_str(&self.kubectl(&line, &Value::Null).unwrap()).unwrap()
    }

    /// Creates a namespace at the pod security level `restricted`.
    pub(super) fn add_restricted_namespace(&self, name: &str) {
        let labels = json!({
            "pod-security.kubernetes.io/enforce": "restricted",
            "pod-security.kubernetes.io/warn": "restricted",
        });
        let metadata = json!({"name": name, "labels": labels});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        self.create(&namespace).unwrap();
    }
}

impl Drop for ApiServer {
    fn drop(&mut self) {
        for process in self.processes.iter_mut().rev() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
