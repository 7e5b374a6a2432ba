//! A service that runs beside the sandbox, such as its proxy.

use std::time::Duration;

use bollard::models::{ContainerState, HealthConfig, HealthStatusEnum as Health};
use bollard::query_parameters::LogsOptionsBuilder;
use futures_util::StreamExt;
use indexmap::IndexMap;
use tokio::time::{Instant, sleep};

use super::container::Container;
use super::network::Attachment;
use super::{body, build};
use crate::backend::engine::{Engine, Image, explain};
use crate::backend::request::SandboxRequest;
use crate::model::config::{Condition, ContainerConfig, Service};
use crate::model::resources::Network;

const POLL: Duration = Duration::from_millis(100);
/// How long to wait for a health check that nothing depends on.
const OPTIONAL_HEALTH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Dependency {
    pub name: String,
    pub container: Container,
    networks: IndexMap<String, Network>,
    secrets: Vec<String>,
}

impl Dependency {
    pub async fn start(
        service: &Service,
        config: &ContainerConfig,
        image: &Image,
        networks: &[Attachment],
        engine: &Engine,
        request: &SandboxRequest<'_>,
    ) -> Result<Self, String> {
        let import = &config.import;
        // An entrypoint of the service's own discards the image's command.
        let command =
            import.command.clone().or(import.entrypoint.is_none().then(|| image.command.clone()));
        let line =
            [config.usual_entrypoint(&image.entrypoint), command.unwrap_or_default()].concat();
        let mut body = body::create(config, &image.name, &line, engine, request.resources)?;
        // The user's own test, asked often: its interval is meant for a service that runs for days.
        body.healthcheck = Some(HealthConfig {
            test: (!import.health_test.is_empty()).then(|| import.health_test.clone()),
            interval: Some(Duration::from_millis(500).as_nanos() as i64),
            start_period: Some(Duration::from_millis(1).as_nanos() as i64),
            retries: Some(1_000_000),
            ..HealthConfig::default()
        });
        let keep = request.resources.settings.keep;
        let container =
            Container::create(&engine.client, body, networks, keep, request.undo).await?;
        container.copy_files(&import.files).await?;
        engine.client.start_container(&container.name, None).await.map_err(explain)?;
        let files = import.files.iter().map(|file| &file.content);
        let secrets = config.environment.values().flatten().chain(files).cloned().collect();
        let (name, networks) = (service.name.clone(), config.networks.clone());
        let dependency = Self { name, container, networks, secrets };
        dependency.wait(service.condition, request.time_limit()).await?;
        Ok(dependency)
    }

    /// Its names on one of the user's own networks, each as `NAME:ADDRESS`.
    pub async fn hosts_on(&self, network: &str) -> Result<Vec<String>, String> {
        let Some(described) = self.networks.get(network) else { return Ok(Vec::new()) };
        let all = self.container.inspect().await?.network_settings.and_then(|it| it.networks);
        let own = all.and_then(|mut all| all.remove(network)).unwrap_or_default();
        let ips = [own.ip_address, own.global_ipv6_address].into_iter().flatten();
        let named = |ip: String| described.aliases.iter().map(move |name| format!("{name}:{ip}"));
        Ok(ips.filter(|ip| !ip.is_empty()).flat_map(named).collect())
    }

    async fn state(&self) -> Result<ContainerState, String> {
        Ok(self.container.inspect().await?.state.unwrap_or_default())
    }

    async fn wait(&self, condition: Condition, timeout: Duration) -> Result<(), String> {
        let began = Instant::now();
        loop {
            let state = self.state().await?;
            let has_succeeded = state.exit_code == Some(0);
            let health = state.health.as_ref().and_then(|health| health.status);
            let health = health.filter(|status| ![Health::NONE, Health::EMPTY].contains(status));
            match (state.running == Some(true), condition, health) {
                (false, Condition::Started | Condition::Completed, _) if has_succeeded => {
                    return Ok(());
                }
                (false, ..) => return Err(self.ending(&state).await),
                (_, Condition::Completed, _) => {}
                (_, _, Some(Health::HEALTHY)) | (_, Condition::Started, None) => return Ok(()),
                (_, Condition::Healthy, None) => {
                    return Err("it has to be healthy, and has no health check".into());
                }
                (_, Condition::Started, _)
                    if began.elapsed() > OPTIONAL_HEALTH_TIMEOUT.min(timeout / 2) =>
                {
                    return Ok(());
                }
                _ => {}
            }
            if began.elapsed() > timeout {
                let goal = if condition == Condition::Completed { "finished" } else { "healthy" };
                let (seconds, log) = (timeout.as_secs_f64(), self.log(&state).await);
                return Err(format!("it was not {goal} within {seconds} s. {log}"));
            }
            sleep(POLL).await;
        }
    }

    pub async fn check(&self) -> Result<(), String> {
        let state = self.state().await?;
        // A job, such as one that sets up a volume, may end.
        if state.running != Some(true) && state.exit_code != Some(0) {
            let ending = self.ending(&state).await;
            return Err(format!("the service `{}` did not last: {ending}", self.name));
        }
        Ok(())
    }

    async fn ending(&self, state: &ContainerState) -> String {
        let code = state.exit_code.unwrap_or(-1);
        format!("it ended with exit code {code}. {}", self.log(state).await)
    }

    /// With what its health check said last.
    async fn log(&self, state: &ContainerState) -> String {
        let options = LogsOptionsBuilder::new().stdout(true).stderr(true).tail("20").build();
        let lines = self.container.client.logs(&self.container.name, Some(options)).take(100);
        let printed: Vec<_> =
            lines.filter_map(async |line| line.ok().map(|line| line.into_bytes())).collect().await;
        let checked =
            state.health.as_ref().and_then(|health| health.log.as_ref()?.last()?.output.as_deref());
        let printed = [&printed.concat(), checked.unwrap_or_default().as_bytes()].concat();
        build::last_words(&printed, self.secrets.iter().map(String::as_str))
    }
}
