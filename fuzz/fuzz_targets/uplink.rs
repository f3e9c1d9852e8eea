//! Whatever a fog says, the cloud goes on and makes a checkpoint from which it can start again.
#![no_main]

use fogline_base::encoding::decode;
use fogline_protocol::message::FogToCloud;
use fogline_fuzz::{JOB, golden_cloud, is_large};

fn is_quick(message: &FogToCloud) -> bool {
    match message {
        FogToCloud::BatchOutput(step) => !step.outputs.iter().any(|(_, batch)| is_large(batch)),
        FogToCloud::Flush { state, .. } => !state.as_deref().is_some_and(is_large),
        _ => true,
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(messages) = decode::<Vec<FogToCloud>>(bytes)
        && messages.iter().all(is_quick)
    {
        let disks = Default::default();
        golden_cloud::run(&JOB, &disks, &messages).unwrap();
        golden_cloud::run(&JOB, &disks, &[]).unwrap();
    }
});
