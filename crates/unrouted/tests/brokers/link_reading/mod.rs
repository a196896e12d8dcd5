//! Reading links, permissions and clients from a live broker.
