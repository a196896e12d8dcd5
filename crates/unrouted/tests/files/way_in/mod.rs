//! Permissions, and the addresses of other protocols.
