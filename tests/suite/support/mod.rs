//! What several topics need.

pub mod answers;
pub mod case;
pub mod cluster;
pub mod command;
pub mod examples;
pub mod golden_cloud;
pub mod mosquitto;
pub mod real_day;
pub mod relay;
pub mod shared;
pub mod workspace;
