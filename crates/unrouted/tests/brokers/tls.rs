//! TLS with a CA of one's own and a client certificate.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use unrouted_lab::Options;

use crate::support::{Scratch, unrouted};
use crate::{ANY, dist, start_with};

/// Writes `ca.pem`, and a certificate and key each for `server` and `client`.
pub(crate) fn certificates() -> Scratch {
    let scratch = Scratch::new();
    let mut authority = CertificateParams::new([]).unwrap();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "test authority");
    let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    scratch.write("ca.pem", issuer.pem());
    for name in ["server", "client"] {
        let key = KeyPair::generate().unwrap();
        scratch.write(
            &format!("{name}.pem"),
            CertificateParams::new(["localhost".into()])
                .unwrap()
                .signed_by(&key, &issuer)
                .unwrap()
                .pem(),
        );
        scratch.write(&format!("{name}.key"), key.serialize_pem());
    }
    scratch
}

#[tokio::test(flavor = "multi_thread")]
async fn distribution_amqp_and_the_api_work_over_tls() {
    let files = certificates();
    let mut options = Options::default();
    options.tls = Some(files.path("").into());
    let cluster = start_with(ANY, 1, &options).await;
    let node = &cluster.nodes()[0];
    let authority = ["--tls-ca-cert-file".to_owned(), files.path("ca.pem")];
    let identity = [
        "--tls-cert-file".to_owned(),
        files.path("client.pem"),
        "--tls-key-file".to_owned(),
        files.path("client.key"),
    ];

    let over_dist = |line| unrouted(line).args(dist(node));
    over_dist("check --dist-tls --tls-server-name localhost")
        .args(&authority)
        .args(&identity)
        .run()
        .exits(0)
        .says(&[&node.name]);
    over_dist("check --dist-tls")
        .args(&authority)
        .args(&identity)
        .run()
        .exits(2)
        .says(&["not valid for name"]);
    over_dist("check --dist-tls --tls-server-name localhost")
        .args(&authority)
        .run()
        .exits(2)
        .says(&["--tls-cert-file"]);
    over_dist("check --timeout 10s")
        .run()
        .exits(2)
        .says(&["--dist-tls"]);

    let amqps = || {
        unrouted("publish --exchange amq.direct --amqp")
            .args([format!("amqps://localhost:{}", node.tls_ports.unwrap().0)])
            .args(&authority)
    };
    amqps()
        .args(&identity)
        .run()
        .exits(1)
        .says(&["returned: no queue took it"]);
    amqps().run().exits(2).says(&["--tls-cert-file"]);

    let over_https = || {
        unrouted("check --declared-only --api")
            .args([format!("https://localhost:{}", node.tls_ports.unwrap().1)])
    };
    over_https().args(&authority).args(&identity).run().exits(0);
    over_https()
        .args(&identity)
        .run()
        .exits(2)
        .says(&["TLS", "--tls-ca-cert-file"]);
    over_https().args(&authority).run().exits(2);
}
