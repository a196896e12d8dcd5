//! Contracts that follow links, against real messages.
