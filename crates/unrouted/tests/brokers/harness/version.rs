//! The RabbitMQ versions that tests run on.

use std::sync::LazyLock;

use unrouted_lab::{Server, Store};

/// A RabbitMQ version with one of its metadata stores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RabbitVersion {
    pub(crate) number: &'static str,
    pub(crate) store: Store,
}

impl RabbitVersion {
    /// For a test that does not depend on the version: the lab's default, or the machine's own.
    pub(crate) fn any() -> Self {
        static SERVER: LazyLock<Server> = LazyLock::new(|| Server::obtain(None).unwrap());
        let mut version = Self::mnesia(SERVER.version());
        if version.is_at_least(4, 2) {
            version.store = Store::Khepri;
        }
        version
    }

    /// The version for a test's name. `scripts/test` must install each version listed here.
    pub(crate) fn for_test(name: &str) -> Self {
        match name {
            "on_3_8_19" => Self::mnesia("3.8.19"),
            "on_3_10_8" => Self::mnesia("3.10.8"),
            "on_3_13_7" => Self::mnesia("3.13.7"),
            "on_3_13_7_khepri" => Self::khepri("3.13.7"),
            "on_4_1_3" => Self::khepri("4.1.3"),
            "on_4_2_5" => Self::khepri("4.2.5"),
            "on_4_2_5_mnesia" => Self::mnesia("4.2.5"),
            _ => panic!("no RabbitMQ version is called {name}"),
        }
    }

    fn mnesia(number: &'static str) -> Self {
        let store = Store::Mnesia;
        Self { number, store }
    }

    fn khepri(number: &'static str) -> Self {
        let store = Store::Khepri;
        Self { number, store }
    }

    pub(crate) fn is_at_least(self, major: u32, minor: u32) -> bool {
        let parse = |part: &str| part.parse().unwrap();
        let parts: Vec<u32> = self.number.split('.').map(parse).collect();
        parts >= vec![major, minor]
    }

    pub(crate) fn uses_khepri(self) -> bool {
        self.store == Store::Khepri
    }
}

/// Declares one test for each version, which calls `async fn test(version: RabbitVersion)`.
///
/// The names are those of [`RabbitVersion::for_test`]. Because each test has its version in its
/// name, a machine without that version can leave the test out.
macro_rules! on_versions {
    ($test:ident: $($version:ident),+ $(,)?) => {
        mod $test {
            $(
                #[tokio::test(flavor = "multi_thread")]
                async fn $version() {
                    let version = crate::harness::RabbitVersion::for_test(stringify!($version));
                    super::$test(version).await;
                }
            )+
        }
    };
}
pub(crate) use on_versions;
