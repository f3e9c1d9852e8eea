//! Real ZooKeeper and real Flink on loopback. `make test-scale-out` installs them and runs these,
//! and `make test-failover` those that need only ZooKeeper.

mod dashboard;
mod failover;
mod fencing;
mod flink;
mod java;
