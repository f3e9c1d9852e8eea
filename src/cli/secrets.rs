//! `--secrets`, and the flags that connectors declare as shorthand for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Arg, ArgMatches, Command, value_parser};

use super::{Usage, text_file};
use fogline_connectors::{Access, InputSpec, SecretFlag, Secrets, URL, secret_flags};
use fogline_plan::graph::Job;
use fogline_transport::Security;

const MAX_FILE_BYTES: u64 = 1_000_000;

#[derive(clap::Args, Debug)]
pub struct SecretArgs {
    /// Passwords and certificates, each under the scheme, host and port that may be given it
    #[arg(long, value_name = "FILE.toml")]
    secrets: Option<PathBuf>,
    #[command(flatten)]
    flags: ConnectorFlags,
}

#[derive(Debug)]
struct ConnectorFlags(Vec<(&'static SecretFlag, PathBuf)>);

impl SecretArgs {
    /// Each flag that was given, with its file.
    pub fn given(&self) -> impl Iterator<Item = (&str, &Path)> {
        let flags = self.flags.0.iter().map(|(flag, file)| (flag.name, &**file));
        (self.secrets.iter().map(|file| ("secrets", &**file))).chain(flags)
    }

    /// The operator has named the hosts in `inputs`, or if there are none, those in the file of `job`.
    pub fn access(
        &self,
        security: Security,
        inputs: &[InputSpec],
        job: Option<&Job>,
    ) -> Result<Access, Usage> {
        let mut secrets = Secrets::default();
        if let Some(path) = &self.secrets {
            let text = text_file::read(path, MAX_FILE_BYTES)?;
            let parsed = Secrets::parse(&text, path.parent().unwrap_or(Path::new("")));
            secrets = parsed.map_err(|mistake| Usage(format!("{}: {mistake}", path.display())))?;
        }
        let queries = job.into_iter().flat_map(Job::all_queries);
        let targets = queries.filter_map(|query| query.options.get(URL).map(String::as_str));
        let inputs = inputs.iter().filter_map(InputSpec::url);
        Ok(Access {
            security,
            secrets: Arc::new(secrets.with_flags(self.flags.0.clone(), inputs, targets)),
            ..Access::default()
        })
    }
}

impl clap::Args for ConnectorFlags {
    fn augment_args(command: Command) -> Command {
        command.args(secret_flags().map(|flag| {
            let arg = Arg::new(flag.name).long(flag.name).help(flag.help);
            arg.value_name("FILE").value_parser(value_parser!(PathBuf))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ConnectorFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |flag: &'static SecretFlag| {
            Some((flag, matches.get_one::<PathBuf>(flag.name)?.clone()))
        };
        Ok(ConnectorFlags(secret_flags().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
