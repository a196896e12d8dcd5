//! Every way to reach a broker works over TLS, with a private CA and a client certificate.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use unrouted_lab::Options;

use crate::harness::{RabbitVersion, TestBroker, dist};
use crate::support::{Scratch, unrouted};

/// Writes `ca.pem`, and a certificate and a key each for `server` and `client`.
pub(crate) fn write_certificates() -> Scratch {
    let folder = Scratch::new();
    let mut authority = CertificateParams::new([]).unwrap();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority_name = &mut authority.distinguished_name;
    authority_name.push(DnType::CommonName, "test authority");
    let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    folder.write("ca.pem", issuer.pem());

    for name in ["server", "client"] {
        let key = KeyPair::generate().unwrap();
        let request = CertificateParams::new(["localhost".into(), "rabbitmq".into()]).unwrap();
        let certificate = request.signed_by(&key, &issuer).unwrap();
        folder.write(&format!("{name}.pem"), certificate.pem());
        folder.write(&format!("{name}.key"), key.serialize_pem());
    }
    folder
}

#[tokio::test(flavor = "multi_thread")]
async fn distribution_amqp_and_the_api_work_over_tls() {
    let certificates = write_certificates();
    let mut options = Options::default();
    options.tls = Some(certificates.path("").into());
    let broker = TestBroker::private_with(RabbitVersion::any(), options).await;
    let node = broker.node();
    let (amqps_port, https_port) = node.tls_ports.unwrap();

    // The commands run in the folder with the certificates.
    let authority = "--tls-ca-cert-file ca.pem";
    let identity = "--tls-cert-file client.pem --tls-key-file client.key";
    let command = |line: String| unrouted(&line).in_folder(certificates.path(""));

    let over_dist = |flags| command(format!("check {flags}")).args(dist(node)).run();
    let dist_tls = "--dist-tls --tls-server-name localhost";
    let with_all_flags = over_dist(format!("{dist_tls} {authority} {identity}"));
    with_all_flags.exits(0).says(&[&node.name]);
    // Without `--tls-server-name` the name is the IP address, but the certificate is for localhost.
    let wrong_name = over_dist(format!("--dist-tls {authority} {identity}"));
    wrong_name.exits(2).says(&["not valid for name"]);
    let without_certificate = over_dist(format!("{dist_tls} {authority}"));
    without_certificate.exits(2).says(&["--tls-cert-file"]);
    let without_tls = over_dist("--timeout 10s".into());
    without_tls.exits(2).says(&["--dist-tls"]);

    let publish = format!("publish --exchange amq.direct --amqp amqps://localhost:{amqps_port}");
    let with_all_flags = command(format!("{publish} {authority} {identity}")).json();
    // Nothing is bound to `amq.direct`. A returned message shows that the connection works.
    assert_eq!(with_all_flags.exits(1).value()["outcome"], "returned");
    let without_certificate = command(format!("{publish} {authority}")).run();
    without_certificate.exits(2).says(&["--tls-cert-file"]);

    let check = format!("check --declared-only --api https://localhost:{https_port}");
    let with_all_flags = command(format!("{check} {authority} {identity}")).run();
    with_all_flags.exits(0);
    let unknown_authority = command(format!("{check} {identity}")).run().exits(2);
    unknown_authority.says(&["TLS", "--tls-ca-cert-file"]);
    let without_certificate = command(format!("{check} {authority}")).run();
    without_certificate.exits(2);
}
