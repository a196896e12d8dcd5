//! Reading shovels, upstreams and permissions from files.
