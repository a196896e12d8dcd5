//! Permissions, and real clients of other protocols.
