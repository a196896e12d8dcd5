//! Risks and next steps with real consumers and publishers.
