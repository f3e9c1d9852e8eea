//! The flags of the commands that talk to a running cloud.

use std::path::PathBuf;

use super::role::read_token;
use crate::observe::{CLOUD_ADDRESS, Client};
use fogline_protocol::status::Command;

#[derive(clap::Args)]
pub struct ApiArgs {
    /// The cloud's --http address
    #[arg(long, value_name = "URL", env = "FOGLINE_API", default_value_t = format!("http://{CLOUD_ADDRESS}"))]
    api: String,
    /// The file with the cloud's token, if it has one
    #[arg(long, value_name = "FILE", env = "FOGLINE_TOKEN_FILE")]
    token_file: Option<PathBuf>,
}

impl ApiArgs {
    pub fn client(&self) -> anyhow::Result<Client> {
        let token = self.token_file.as_deref().map(read_token).transpose()?;
        Ok(Client::new(&self.api, token)?)
    }

    pub fn order(&self, command: Command) -> anyhow::Result<()> {
        Ok(self.client()?.order(command)?)
    }
}
