//! Real ZooKeeper and real Flink on loopback. `make test-scale-out` installs them and runs these.

mod failover;
mod fencing;
mod flink;
mod java;
