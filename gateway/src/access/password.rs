//! Passwords, kept as SCRAM-SHA-256 verifiers (RFC 5802 and 7677).
//!
//! One verifier serves both ports: it checks a password that HTTP receives, and the proof that a Postgres client sends
//! in its place. Whoever reads a verifier cannot log in with it.

use std::num::NonZeroU32;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::{hmac, pbkdf2};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

/// A Postgres client does these too, at each connection, and the JDBC driver refuses more.
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).expect("it is not zero");

/// All but the rounds are Base64.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Verifier {
    rounds: NonZeroU32,
    salt: String,
    stored_key: String,
    server_key: String,
}

fn sign(key: &[u8], text: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
}

fn bytes(base64: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(base64).unwrap_or_default()
}

impl Verifier {
    pub fn new(password: &str, seed: &str) -> Self {
        Self::unmatchable(seed).with(password)
    }

    /// For a name that has no account, so that it looks like one that has.
    pub fn unmatchable(seed: &str) -> Self {
        let salt = BASE64_STANDARD.encode(&digest(&SHA256, seed.as_bytes()).as_ref()[..16]);
        Self { rounds: ROUNDS, salt, stored_key: String::new(), server_key: String::new() }
    }

    fn with(&self, password: &str) -> Self {
        // As PostgreSQL and its clients do, a password that cannot be normalised is taken as it is.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let mut salted = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, self.rounds, &bytes(&self.salt), password.as_bytes(), &mut salted);
        let stored_key = BASE64_STANDARD.encode(digest(&SHA256, sign(&salted, "Client Key").as_ref()));
        Self { stored_key, server_key: BASE64_STANDARD.encode(sign(&salted, "Server Key")), ..self.clone() }
    }

    fn has_key(&self, stored_key: &[u8]) -> bool {
        verify_slices_are_equal(stored_key, &bytes(&self.stored_key)).is_ok()
    }

    pub fn matches(&self, password: &str) -> bool {
        self.has_key(&bytes(&self.with(password).stored_key))
    }
}

/// The server's side of one exchange, without channel binding.
pub struct Scram {
    pub(super) name: String,
    pub(super) verifier: Verifier,
    pub challenge: String,
    client_first: String,
    /// What the client's last message must start with.
    echo: String,
}

impl Scram {
    /// `None` if the client's first message is malformed.
    pub(super) fn start(name: &str, verifier: Verifier, first: &str, own_nonce: &str) -> Option<Self> {
        let (header, client_first) = first.split_at_checked(3).filter(|(header, _)| ["n,,", "y,,"].contains(header))?;
        let nonce = format!("{}{own_nonce}", client_first.split(',').nth(1)?.strip_prefix("r=")?);
        Some(Self {
            name: name.to_owned(),
            challenge: format!("r={nonce},s={},i={}", verifier.salt, verifier.rounds),
            echo: format!("c={},r={nonce}", BASE64_STANDARD.encode(header)),
            client_first: client_first.to_owned(),
            verifier,
        })
    }

    /// The server's own proof, if the client's is right.
    pub(super) fn finish(&self, last: &str) -> Option<String> {
        let proof = bytes(last.strip_prefix(&self.echo)?.strip_prefix(",p=")?);
        let exchange = format!("{},{},{}", self.client_first, self.challenge, self.echo);
        let signature = sign(&bytes(&self.verifier.stored_key), &exchange);
        let client_key: Vec<u8> = proof.iter().zip(signature.as_ref()).map(|(proof, mask)| proof ^ mask).collect();
        let own = || format!("v={}", BASE64_STANDARD.encode(sign(&bytes(&self.verifier.server_key), &exchange)));
        self.verifier.has_key(digest(&SHA256, &client_key).as_ref()).then(own)
    }
}
