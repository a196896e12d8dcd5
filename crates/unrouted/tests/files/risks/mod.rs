//! The risks and next steps for a routed message.
