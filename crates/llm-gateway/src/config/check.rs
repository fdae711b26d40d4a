//! The rules that a configuration keeps beyond its types.

use std::time::Duration;

use llm_stack::ConfigError;

use super::Config;
use crate::access::is_loopback;

impl Config {
    pub(super) fn check(&self) -> Result<(), ConfigError> {
        require(
            !self.policies.is_empty(),
            "policies",
            "needs at least one policy, such as [policies.default]",
        )?;
        require(
            is_loopback(self.listen.ip()) || !self.clients.is_empty(),
            "listen",
            "reaches beyond loopback, so anyone could spend your keys: add a [clients.NAME] with a key_env",
        )?;
        self.check_admin_port()?;
        self.check_limits()?;
        for (name, client) in &self.clients {
            for policy in client.policies.iter().flatten() {
                if !self.policies.contains_key(policy) {
                    let key = format!("clients.{name}.policies");
                    return Err(ConfigError::new(key, format!("{policy:?} is not a policy")));
                }
            }
        }
        Ok(())
    }

    fn check_admin_port(&self) -> Result<(), ConfigError> {
        let Some(address) = self.admin_listen else {
            return require(self.admin_tls.is_none(), "admin_tls", "needs admin_listen");
        };
        require(
            is_loopback(address.ip()) || self.has_admin_key(),
            "admin_listen",
            "reaches beyond loopback, so it needs an admin key: set admin_key_env",
        )
    }

    fn check_limits(&self) -> Result<(), ConfigError> {
        for (key, limit) in [
            ("max_request_bytes", self.max_request_bytes),
            ("max_answer_bytes", self.max_answer_bytes),
            ("max_connections", self.max_connections),
        ] {
            require(limit > 0, key, "must be above zero")?;
        }
        require(
            self.max_buffered_bytes() >= self.max_request_bytes,
            "max_buffered_bytes",
            "must be at least max_request_bytes",
        )?;
        require(
            self.max_buffered_answer_bytes() >= self.max_answer_bytes,
            "max_buffered_answer_bytes",
            "must be at least max_answer_bytes",
        )?;
        let allowed = Duration::from_millis(1)..=Duration::from_hours(24);
        for (key, time) in [
            ("client_timeout", self.client_timeout()),
            ("keep_alive", self.keep_alive()),
        ] {
            require(allowed.contains(&time), key, "must be between 1ms and 24h")?;
        }
        Ok(())
    }

    /// Refuses the changes that a running gateway cannot make, and those that would open it up. A file that was cut
    /// off while it was being written can be valid, and merely lack its protections.
    pub(crate) fn check_reload(&self, running: &Self) -> Result<(), ConfigError> {
        for (key, is_same) in [
            ("listen", self.listen == running.listen),
            ("admin_listen", self.admin_listen == running.admin_listen),
            ("spend_file", self.spend_file == running.spend_file),
            ("redis", self.redis == running.redis),
        ] {
            require(is_same, key, "changes only with a restart")?;
        }
        for (key, is_lost) in [
            (
                "clients",
                self.clients.is_empty() && !running.clients.is_empty(),
            ),
            (
                "admin_key_env",
                !self.has_admin_key() && running.has_admin_key(),
            ),
            ("tls", self.tls.is_none() && running.tls.is_some()),
            (
                "admin_tls",
                self.admin_tls.is_none() && running.admin_tls.is_some(),
            ),
        ] {
            let cause = "is gone, which would leave the port unprotected; if that is meant, restart the gateway";
            require(!is_lost, key, cause)?;
        }
        Ok(())
    }
}

fn require(holds: bool, key: &str, cause: &str) -> Result<(), ConfigError> {
    if holds {
        return Ok(());
    }
    Err(ConfigError::new(key, cause))
}
