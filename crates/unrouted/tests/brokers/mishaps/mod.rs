//! Trouble on the network or on the disk never passes for a result, and no secret leaks.

mod broken_reads;
mod full_disk;
mod secrets;
