//! `brackish user` and `token`

use std::io::{IsTerminal, Write, stdin, stdout};
use std::net::Ipv4Addr;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use brackish_error::{Context, Result, ensure};
use brackish_gateway::access::{Access, Caller, NewToken, NewUser, Role, TokenInfo, UserChange, UserInfo};
use brackish_operations::text::draw;
use reqwest::Method;
use serde_json::{Value, json};

use crate::client::Target;

#[derive(clap::Subcommand)]
pub enum User {
    /// Add an account. The password comes from a prompt, or is the first line of standard input
    Add {
        name: String,
        /// viewer, editor or admin
        #[arg(long)]
        role: Role,
        /// The read level of its queries that name none
        #[arg(long, value_name = "LEVEL")]
        read: Option<String>,
    },
    /// List the accounts
    List {
        #[arg(long)]
        json: bool,
    },
    /// Change an account
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Set {
        name: String,
        #[arg(long, group = "change")]
        role: Option<Role>,
        /// A read level, or '' for none
        #[arg(long, value_name = "LEVEL", group = "change")]
        read: Option<String>,
        /// Ask for a new password
        #[arg(long, group = "change")]
        password: bool,
    },
    /// Remove an account with its tokens, and pause its sources and sinks
    Remove { name: String },
}

#[derive(clap::Subcommand)]
pub enum Token {
    /// Make a token, and print it this once
    Create {
        /// What it is for
        name: String,
        /// The account that it acts for
        #[arg(long)]
        user: Option<String>,
        /// [default: the account's]
        #[arg(long)]
        role: Option<Role>,
        /// Let it write to this stream, and do nothing else. May be repeated
        #[arg(long = "stream", value_name = "NAME")]
        streams: Option<Vec<String>>,
        /// Such as 30d [default: never]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<String>,
    },
    /// List the tokens
    List {
        #[arg(long)]
        json: bool,
    },
    /// Revoke a token, by the id that `token list` shows
    Revoke { id: String },
}

pub async fn user(target: &Target, command: User) -> Result<()> {
    let me = Caller::local();
    let said = match command {
        User::Add { name, role, read } => {
            let new = NewUser { name, password: password()?, role, read };
            let added: UserInfo = match target {
                Target::Local(project) => Access::local(&project.node).add_user(&me, new).await?,
                Target::Server(client) => client.post(&["users"], &new).await?,
            };
            format!("Added {}, as {role}.", added.name)
        }
        User::List { json } => {
            let users = match target {
                Target::Local(project) => json!(Access::local(&project.node).users().await?),
                Target::Server(client) => client.get::<Value>(&["users"]).await?["users"].take(),
            };
            listed(&users, &["name", "role", "read", "created"], json)?
        }
        User::Set { name, role, read, password: asks } => {
            let change = UserChange { password: asks.then(password).transpose()?, current_password: None, role, read };
            let changed: UserInfo = match target {
                Target::Local(project) => {
                    Access::local(&project.node).change_user(&me, &name, change, Ipv4Addr::LOCALHOST.into()).await?
                }
                Target::Server(client) => {
                    client.read(client.request(Method::PATCH, &["users", &name], &[]).json(&change)).await?
                }
            };
            format!("Changed {}.", changed.name)
        }
        User::Remove { name } => {
            match target {
                Target::Local(project) => Access::local(&project.node).remove_user(&me, &name).await?,
                Target::Server(client) => client.delete(&["users", &name]).await?,
            }
            format!("Removed {name}.")
        }
    };
    Ok(writeln!(stdout(), "{said}")?)
}

pub async fn token(target: &Target, command: Token) -> Result<()> {
    let me = Caller::local();
    let said = match command {
        Token::Create { name, user, role, streams, expires_in } => {
            let new = NewToken { name, user, role, streams, expires_in };
            let made: TokenInfo = match target {
                Target::Local(project) => {
                    ensure!(new.user.is_some(), Invalid, "name the account that the token acts for, with --user");
                    Access::local(&project.node).add_token(&me, new).await?
                }
                Target::Server(client) => client.post(&["tokens"], &new).await?,
            };
            eprintln!("This is the token {}, of {}. It cannot be shown again.", made.id, made.user);
            made.token.unwrap_or_default()
        }
        Token::List { json } => {
            let tokens = match target {
                Target::Local(project) => json!(Access::local(&project.node).tokens(&me).await?),
                Target::Server(client) => client.get::<Value>(&["tokens"]).await?["tokens"].take(),
            };
            listed(&tokens, &["id", "name", "user", "role", "streams", "created", "expires"], json)?
        }
        Token::Revoke { id } => {
            match target {
                Target::Local(project) => Access::local(&project.node).revoke_token(&me, &id).await?,
                Target::Server(client) => client.delete(&["tokens", &id]).await?,
            }
            format!("Revoked {id}.")
        }
    };
    Ok(writeln!(stdout(), "{said}")?)
}

/// Never from an argument, which other users of the machine can see.
fn password() -> Result<String> {
    if !stdin().is_terminal() {
        return Ok(stdin().lines().next().context("expected a password on standard input")??);
    }
    let ask = |prompt| {
        eprint!("{prompt}: ");
        console::Term::stderr().read_secure_line()
    };
    let password = ask("Password")?;
    ensure!(password == ask("The same again")?, Invalid, "the two passwords differ");
    Ok(password)
}

fn listed(items: &Value, columns: &[&str], json: bool) -> Result<String> {
    if json {
        return Ok(serde_json::to_string_pretty(items)?);
    }
    let text = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let column = |name: &str| -> ArrayRef {
        Arc::new(items.as_array().into_iter().flatten().map(|item| Some(text(&item[name]))).collect::<StringArray>())
    };
    draw(&[RecordBatch::try_from_iter(columns.iter().map(|name| (name, column(name))))?])
}
