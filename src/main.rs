//! The `brackish` command: settings, and the wiring of the layers to the stores.
//!
//! Results go to standard output, and progress and messages to standard error. Every command opens the stores itself,
//! so each works with or without a running `up`.

mod commands;
mod project;
mod settings;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use commands::{apply, demo, ingest, init, maintain, pause, replay, sql, status, up, verify};
use project::Project;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Planners recurse on a query's expressions. Only the part of a stack that is used takes memory.
const STACK_BYTES: usize = 64 << 20;

/// Streams and views, defined once in SQL: fresh from the log, exact from the archive.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The project's folder
    #[arg(short = 'C', value_name = "DIR", global = true, default_value = ".")]
    project: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an example project with generated events, and print the address of its page
    Demo(demo::Arguments),
    /// Write a starter project
    Init(init::Arguments),
    /// Make the project's *.sql files the current definitions
    Apply(apply::Apply),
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
    /// Run the layers, the sources and the sinks until stopped
    Up(up::Arguments),
    /// Show positions, lag, counts, sizes and failures
    Status {
        /// Print JSON, as GET /v1/status does
        #[arg(long)]
        json: bool,
    },
    /// Check the files, recompute every view from the archive, and compare it with what is served
    Verify,
    /// Rebuild everything from the archive's raw records, under the current definitions
    Replay(replay::Arguments),
    /// Free what nothing refers to any more
    Vacuum {
        /// Only say what would be freed
        #[arg(long)]
        dry_run: bool,
    },
    /// Stop a source or a sink, or stop reading a stream, whose log goes on taking records
    Pause { name: String },
    /// Go on with what was paused, or stopped over its log
    Resume(pause::Resume),
}

async fn run(Arguments { project: folder, command }: Arguments) -> Result<()> {
    match command {
        Command::Demo(arguments) => demo::run(arguments).await,
        Command::Init(arguments) => init::run(&folder, arguments).await,
        Command::Apply(arguments) => apply::apply(&Project::open_or_start(&folder).await?, arguments).await,
        Command::Rollback(arguments) => apply::rollback(&Project::open(&folder).await?, arguments).await,
        Command::Verify => verify::run(&Project::open(&folder).await?).await,
        Command::Replay(arguments) => replay::run(&folder, arguments).await,
        Command::Up(arguments) => up::run(&Project::open_or_start(&folder).await?, arguments).await,
        Command::Ingest(arguments) => ingest::run(&Project::open(&folder).await?, arguments).await,
        Command::Sql(arguments) => sql::run(&Project::open(&folder).await?, arguments).await,
        Command::Status { json } => status::run(&Project::open(&folder).await?, json).await,
        Command::Recompute { full } => maintain::recompute(&Project::open(&folder).await?, full).await,
        Command::Vacuum { dry_run } => maintain::vacuum(&Project::open(&folder).await?, dry_run).await,
        Command::Pause { name } => pause::pause(&Project::open(&folder).await?, &name).await,
        Command::Resume(arguments) => pause::resume(&Project::open(&folder).await?, arguments).await,
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let filter = EnvFilter::try_from_env("BRACKISH_LOG").unwrap_or_else(|_| EnvFilter::new("off,brackish=info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    logs.with_ansi(std::io::stderr().is_terminal()).init();

    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(runtime.spawn(run(arguments)));
        // Whatever is still running is safe to cut short, as it is in a crash. Shutting the runtime down would instead
        // drop tasks under the threads that wait for them, and Delta's kernel panics at that.
        std::mem::forget(runtime);
        outcome?
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of the output, such as `head`, has all that it wants.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
