//! Writes the files that a node starts from: its configuration, its cookie and its scripts.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::install::Server;
use crate::node::Node;
use crate::options::{Options, Store};
use crate::preload;

const STANDARD_PLUGINS: [&str; 3] = [
    "rabbitmq_management",
    "rabbitmq_prometheus",
    "rabbitmq_consistent_hash_exchange",
];

/// An idle Erlang scheduler normally spins for a while before it sleeps. When several VMs share a
/// few cores, that spinning makes each start of rabbitmqctl several times slower.
const NO_BUSY_WAITING: &str = "+sbwt none +sbwtdcpu none +sbwtdio none";

/// Two schedulers let a node's processes really race. RabbitMQ's default binds schedulers to cores.
/// These are unbound, because all the nodes on the machine would otherwise compete for the same two
/// cores.
const NODE_SCHEDULERS: &str = "+S 2:2 +stbt u";

/// Creates the node's folder and everything in it. Nothing is started.
pub(crate) fn write_all(
    node: &Node,
    cookie: &str,
    server: &Server,
    options: &Options,
) -> Result<()> {
    fs::create_dir(&node.folder)?;
    write_file(&node.cookie_file(), 0o600, cookie)?;
    fs::write(node.folder.join("plugins"), enabled_plugins(options))?;
    fs::write(
        node.folder.join("rabbitmq.conf"),
        rabbitmq_conf(node, options),
    )?;
    if let Some(certificates) = &options.tls {
        fs::write(node.folder.join("dist.conf"), dist_conf(certificates))?;
    }
    write_scripts(node, server, options)
}

/// Writes the scripts that run this server's programs for the node.
pub(crate) fn write_scripts(node: &Node, server: &Server, options: &Options) -> Result<()> {
    let variables = environment(node, server, options)?;
    for program in ["rabbitmq-server", "rabbitmqctl", "erl_call"] {
        write_script(&node.folder.join(program), server, &variables, program)?;
    }
    Ok(())
}

/// Writes a script that sets the variables, then runs the command with the script's arguments.
pub(crate) fn write_script(
    path: &Path,
    server: &Server,
    variables: &[(&str, String)],
    command: &str,
) -> Result<()> {
    let server_path = std::env::join_paths(&server.path)?;
    let server_path = server_path.to_string_lossy();
    let mut script = String::from("#!/bin/sh\n");
    script += &format!(
        "export PATH={}:\"$PATH\"\n",
        shell_words::quote(&server_path)
    );
    for (name, value) in variables {
        script += &format!("export {name}={}\n", shell_words::quote(value));
    }
    script += &format!("exec {command} \"$@\"\n");
    write_file(path, 0o700, &script)
}

fn write_file(path: &Path, mode: u32, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode))?)
}

fn enabled_plugins(options: &Options) -> String {
    let mut plugins = STANDARD_PLUGINS.to_vec();
    plugins.extend(options.plugins.iter().map(String::as_str));
    format!("[{}].\n", plugins.join(","))
}

fn rabbitmq_conf(node: &Node, options: &Options) -> String {
    let mut lines = vec![
        "cluster_name = unrouted-lab".to_owned(),
        format!("listeners.tcp.1 = 127.0.0.1:{}", node.amqp_port),
        "management.tcp.ip = 127.0.0.1".to_owned(),
        format!("management.tcp.port = {}", node.http_port),
        "prometheus.tcp.ip = 127.0.0.1".to_owned(),
        format!("prometheus.tcp.port = {}", node.prometheus_port),
    ];
    if let Some(certificates) = &options.tls
        && let Some((amqps_port, https_port)) = node.tls_ports
    {
        let file = |name: &str| certificates.join(name).display().to_string();
        lines.extend([
            format!("listeners.ssl.1 = 127.0.0.1:{amqps_port}"),
            "management.ssl.ip = 127.0.0.1".to_owned(),
            format!("management.ssl.port = {https_port}"),
        ]);
        for section in ["ssl_options", "management.ssl"] {
            lines.extend([
                format!("{section}.cacertfile = {}", file("ca.pem")),
                format!("{section}.certfile = {}", file("server.pem")),
                format!("{section}.keyfile = {}", file("server.key")),
                format!("{section}.verify = verify_peer"),
                format!("{section}.fail_if_no_peer_cert = true"),
            ]);
        }
    }
    lines.extend(options.configuration.iter().cloned());
    lines.join("\n") + "\n"
}

/// The TLS settings for Erlang distribution, as an Erlang term.
fn dist_conf(certificates: &Path) -> String {
    let authority = certificates.join("ca.pem");
    let certificate = certificates.join("server.pem");
    let key = certificates.join("server.key");
    let both_sides = format!(
        "{{cacertfile,{authority:?}}},{{certfile,{certificate:?}}},{{keyfile,{key:?}}},\
         {{verify,verify_peer}}"
    );
    format!(
        "[{{server,[{both_sides},{{fail_if_no_peer_cert,true}}]}},{{client,[{both_sides}]}}].\n"
    )
}

/// The variables for rabbitmq-server, rabbitmqctl and erl_call.
fn environment(
    node: &Node,
    server: &Server,
    options: &Options,
) -> Result<Vec<(&'static str, String)>> {
    let path = |name: &str| node.folder.join(name).to_string_lossy().into_owned();

    let mut vm_flags = format!("{NO_BUSY_WAITING} -kernel inet_dist_use_interface {{127,0,0,1}}");
    if options.tls.is_some() {
        vm_flags += " -proto_dist inet_tls -ssl_dist_optfile ";
        vm_flags += &path("dist.conf");
    }

    let preload_script = preload::script_path(server)?;
    let mut variables = vec![
        ("HOME", path("")),
        ("LC_ALL", "C.UTF-8".into()),
        ("ERL_CRASH_DUMP", path("erl_crash.dump")),
        ("ERL_EPMD_ADDRESS", "127.0.0.1".into()),
        ("ERL_EPMD_PORT", node.epmd_port.to_string()),
        ("RABBITMQ_NODENAME", node.name.clone()),
        ("RABBITMQ_DIST_PORT", node.dist_port.to_string()),
        ("RABBITMQ_MNESIA_BASE", path("data")),
        ("RABBITMQ_LOG_BASE", path("log")),
        ("RABBITMQ_PID_FILE", path("pid")),
        ("RABBITMQ_ENABLED_PLUGINS_FILE", path("plugins")),
        ("RABBITMQ_CONFIG_FILE", path("rabbitmq.conf")),
        // The next two files do not exist. Naming them keeps the machine's own configuration out.
        ("RABBITMQ_ADVANCED_CONFIG_FILE", path("advanced.config")),
        ("RABBITMQ_CONF_ENV_FILE", path("rabbitmq-env.conf")),
        (
            preload::SCRIPT_VARIABLE,
            preload_script.to_string_lossy().into_owned(),
        ),
        // The server's script starts only the VM. The flags of `preload` then start RabbitMQ.
        ("RABBITMQ_NODE_ONLY", "true".into()),
        (
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
            format!("{NODE_SCHEDULERS} {vm_flags} {}", preload::vm_flags()),
        ),
        // `+S 1:1` gives rabbitmqctl a single scheduler.
        ("RABBITMQ_CTL_ERL_ARGS", format!("+S 1:1 {vm_flags}")),
    ];
    if options.store == Some(Store::Mnesia) && server.defaults_to_khepri() {
        // The minus leaves Khepri's feature flag off, so the node uses Mnesia.
        variables.push(("RABBITMQ_FEATURE_FLAGS", "-khepri_db".into()));
    }
    Ok(variables)
}
