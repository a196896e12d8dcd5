//! Reads RabbitMQ's version numbers, so that they can be compared.

/// The major, minor and patch number of a RabbitMQ version.
pub(crate) type Release = (u32, u32, u32);

/// The major and minor number of a version, which RabbitMQ calls its release series.
pub(crate) fn series(version: &str) -> Option<(u32, u32)> {
    let mut parts = version.split('.');
    let major = parts.next()?.parse().ok()?;
    let minor = parts.next()?.parse().ok()?;
    Some((major, minor))
}

/// Reads a version such as `4.1.2` or `4.2.0-rc.1`. A missing patch number counts as 0.
pub(crate) fn release(version: &str) -> Option<Release> {
    let (major, minor) = series(version)?;
    let patch = version.split(['.', '-', '+']).nth(2).unwrap_or_default();
    Some((major, minor, patch.parse().unwrap_or(0)))
}
