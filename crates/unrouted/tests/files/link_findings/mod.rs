//! The findings about shovels and federation.
