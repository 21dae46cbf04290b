//! The `brackish` command: settings, and the wiring of the layers to the stores.
//!
//! Results go to standard output, and progress and messages to standard error. A command opens the stores itself, so it
//! works with or without a running `up`. With `--url` it asks a server instead.

mod client;
mod commands;
mod definitions;
mod embedded;
mod project;
mod settings;
mod threads;
mod variables;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use brackish_budget::Counting;
use brackish_error::{Code, Error, Result, bail};
use brackish_operations::upkeep::Upkeep;
use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::FmtSpan;

use client::{Client, Target};
use commands::{
    accounts, apply, cluster, demo, erase, explain, ingest, init, maintain, pause, replay, sql, status, test, up,
};
use project::Project;

#[global_allocator]
static ALLOCATOR: Counting<mimalloc::MiMalloc> = Counting(mimalloc::MiMalloc);

/// Streams and views, defined once in SQL: fresh from the log, exact from the archive.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The project's folder
    #[arg(short = 'C', value_name = "DIR", global = true, default_value = ".")]
    project: PathBuf,
    /// Ask this server, with the token in BRACKISH_TOKEN, instead of opening the stores
    #[arg(long, global = true, env = "BRACKISH_URL", hide_env_values = true)]
    url: Option<url::Url>,
    /// The certificate, in PEM, of the authority to trust for --url [default: the system's]
    #[arg(long, value_name = "FILE", global = true, env = "BRACKISH_CA")]
    ca: Option<PathBuf>,
    /// Let passwords, tokens and data cross the network unencrypted, to --url or from --listen
    #[arg(long, global = true, env = "BRACKISH_PLAIN_TEXT", value_parser = clap::builder::BoolishValueParser::new())]
    plain_text: bool,
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", global = true, env = "BRACKISH_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(subcommand)]
    command: Command,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Run an example project with generated events, and print the address of its page
    Demo(demo::Arguments),
    /// Write a starter project
    Init(init::Arguments),
    /// Make the project's *.sql files the current definitions
    Apply(apply::Apply),
    /// Run the tests under tests/, each in a throwaway project
    Test(test::Arguments),
    /// Return to earlier definitions
    Rollback(apply::Rollback),
    /// Append files to a stream, all of them or nothing
    Ingest(ingest::Arguments),
    /// Answer a query, or open a prompt
    Sql(sql::Arguments),
    /// Archive the log to its end and publish a generation
    Recompute {
        /// Fold all events from nothing, instead of only the new ones
        #[arg(long)]
        full: bool,
    },
    /// Run the layers, the sources, the sinks and the alerts until stopped
    Up(up::Arguments),
    /// Show positions, lag, counts, sizes and failures
    Status {
        /// Print JSON, as GET /v1/status does
        #[arg(long)]
        json: bool,
    },
    /// Show how a view is kept: its folds and other steps, with their keys and sizes
    Explain { view: String },
    /// Check the files, recompute every view from the archive, and compare it with what is served
    Verify,
    /// Rebuild everything from the archive's raw records, under the current definitions
    Replay(replay::Arguments),
    /// List an archive's intact files again, after its Delta log was damaged
    Repair,
    /// Erase people, or other subjects, from every stream, view and model, and print a receipt
    Erase(erase::Arguments),
    /// Expire the records that are past their retention, and free what nothing refers to any more
    Vacuum {
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Stop a source, a sink or an alert, or stop reading a stream, whose log goes on taking records
    Pause { name: String },
    /// Go on with what was paused, or stopped over its log
    Resume(pause::Resume),
    /// Add, list, change or remove accounts
    #[command(subcommand)]
    User(accounts::User),
    /// Create, list or revoke API tokens
    #[command(subcommand)]
    Token(accounts::Token),
    /// Run a cluster's scheduler, which hands recomputes and checks to its executors
    Scheduler(cluster::Scheduler),
    /// Work for the scheduler that batch.cluster names
    Executor(cluster::Executor),
    /// Print a script with which a shell completes commands and flags
    Completions { shell: clap_complete::Shell },
}

async fn run(Arguments { project: folder, url, ca, plain_text, command, .. }: Arguments) -> Result<()> {
    let is_flag = url.is_some() && url != std::env::var("BRACKISH_URL").ok().and_then(|url| url.parse().ok());
    let client = url.map(|url| Client::new(url, ca, plain_text)).transpose()?;
    let target = async |may_start| match client.clone() {
        Some(client) => Ok::<_, Error>(Target::Server(client)),
        None if may_start => Project::open_or_start(&folder).await.map(Target::from),
        None => Project::open(&folder).await.map(Target::from),
    };
    match command {
        Command::Demo(_)
        | Command::Init(_)
        | Command::Test(_)
        | Command::Up(_)
        | Command::Scheduler(_)
        | Command::Executor(_)
            if is_flag =>
        {
            bail!(Invalid, "this command does not take --url")
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "brackish", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
        Command::Scheduler(arguments) => cluster::scheduler(arguments).await,
        Command::Executor(arguments) => cluster::executor(&Project::open_or_start(&folder).await?, arguments).await,
        Command::Demo(arguments) => demo::run(arguments).await,
        Command::Init(arguments) => init::run(&folder, arguments).await,
        Command::Test(arguments) => test::run(&folder, arguments).await,
        Command::Up(arguments) => up::run(&Project::open_or_start(&folder).await?, arguments).await,
        Command::Apply(arguments) => apply::apply(&target(true).await?, &folder, arguments).await,
        Command::Rollback(arguments) => apply::rollback(&target(false).await?, arguments).await,
        Command::Replay(arguments) => replay::run(&folder, client, arguments).await,
        Command::Ingest(arguments) => ingest::run(&target(false).await?, arguments).await,
        Command::Sql(arguments) => sql::run(&target(false).await?, arguments).await,
        Command::Status { json } => status::run(&target(false).await?, json).await,
        Command::Explain { view } => explain::run(&target(false).await?, &view).await,
        Command::Verify => maintain::run(&target(false).await?, Upkeep::Verify).await,
        Command::Repair => maintain::run(&target(false).await?, Upkeep::Repair).await,
        Command::Recompute { full } => maintain::run(&target(false).await?, Upkeep::Recompute { full }).await,
        Command::Erase(arguments) => erase::run(&target(false).await?, arguments).await,
        Command::Vacuum { dry_run } => maintain::run(&target(false).await?, Upkeep::Vacuum { dry_run }).await,
        Command::Pause { name } => pause::pause(&target(false).await?, &name).await,
        Command::Resume(arguments) => pause::resume(&target(false).await?, arguments).await,
        Command::User(command) => accounts::user(&target(true).await?, command).await,
        Command::Token(command) => accounts::token(&target(true).await?, command).await,
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    brackish_budget::set_collector(|| mimalloc::collect(true));
    // The usual limit of 1,024 open files is too low for a port's connections, or a topic with many partitions.
    rlimit::increase_nofile_limit(u64::MAX).ok();
    let filter = EnvFilter::try_from_env("BRACKISH_LOG").unwrap_or_else(|_| EnvFilter::new("off,brackish=info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    // Spans are at the level `debug`. Each says how long it took when it ends.
    let logs = logs.with_span_events(FmtSpan::CLOSE);
    match arguments.log_format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }

    let is_json = matches!(arguments.log_format, LogFormat::Json);
    let main = threads::start("main", brackish_runtime::cores());
    let outcome = main.and_then(|main| main.block_on(main.spawn(run(arguments)))?);
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of the output, such as `head`, has all that it wants.
        Err(error) if error.is(Code::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            if is_json {
                tracing::error!("{error:#}")
            } else {
                eprintln!("error: {error:#}")
            }
            ExitCode::FAILURE
        }
    }
}
