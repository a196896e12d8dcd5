//! What `unbind` and `delete-exchange` say is what the broker then holds.

mod cascades;
mod other_bindings;
mod twins;

pub(crate) use cascades::declare_chain;
pub(crate) use twins::{bind_twins, twin_types};
