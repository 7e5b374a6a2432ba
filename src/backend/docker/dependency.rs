//! A service that runs beside the sandbox, such as its proxy.

use std::time::Duration;

use bollard::models::{ContainerState, HealthStatusEnum as Health};
use bollard::query_parameters::LogsOptionsBuilder;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::container::Container;
use super::engine::{Engine, explain};
use super::image::Image;
use super::network::Attachment;
use super::{build, request, stack};
use crate::backend::{Resources, SandboxRequest};
use crate::model::config::{Condition, Config, Service};

const POLL: Duration = Duration::from_millis(100);
/// How long to wait for a health check that nothing depends on.
const COURTESY: Duration = Duration::from_secs(10);

pub struct Dependency {
    pub name: String,
    pub container: Container,
    secrets: Vec<String>,
}

impl Dependency {
    pub async fn start(
        service: &Service,
        config: &Config,
        image: &Image,
        networks: &[Attachment],
        engine: &Engine,
        order: &SandboxRequest<'_>,
    ) -> Result<Self, String> {
        let settings = &order.resources.settings;
        let container = Container::create(
            &engine.client,
            body(config, image, order.resources)?,
            networks,
            settings.keep,
            order.undo,
        )
        .await?;
        stack::copy_files(&container, config).await?;
        engine.client.start_container(&container.name, None).await.map_err(explain)?;
        let secrets = config
            .environment
            .values()
            .flatten()
            .chain(config.import.files.iter().map(|file| &file.content));
        let dependency =
            Self { name: service.name.clone(), container, secrets: secrets.cloned().collect() };
        let timeout = settings.time_limit(&order.target.config);
        dependency.wait(service.condition, timeout).await?;
        Ok(dependency)
    }

    async fn state(&self) -> Result<ContainerState, String> {
        let found = self.container.client.inspect_container(&self.container.name, None).await;
        Ok(found.map_err(explain)?.state.unwrap_or_default())
    }

    async fn wait(&self, condition: Condition, timeout: Duration) -> Result<(), String> {
        let began = Instant::now();
        loop {
            let state = self.state().await?;
            let health = state
                .health
                .as_ref()
                .and_then(|health| health.status)
                .filter(|status| ![Health::NONE, Health::EMPTY].contains(status));
            match (state.running == Some(true), condition, health) {
                (false, Condition::Started | Condition::Completed, _)
                    if state.exit_code == Some(0) =>
                {
                    return Ok(());
                }
                (false, ..) => return Err(self.ending(&state).await),
                (_, Condition::Completed, _) => {}
                (_, _, Some(Health::HEALTHY)) | (_, Condition::Started, None) => return Ok(()),
                (_, Condition::Healthy, None) => {
                    return Err("it has to be healthy, and has no health check".into());
                }
                (_, Condition::Started, _) if began.elapsed() > COURTESY.min(timeout / 2) => {
                    return Ok(());
                }
                _ => {}
            }
            if began.elapsed() > timeout {
                let goal = if condition == Condition::Completed { "finished" } else { "healthy" };
                return Err(format!(
                    "it was not {goal} within {} s. {}",
                    timeout.as_secs_f64(),
                    self.log(&state).await
                ));
            }
            sleep(POLL).await;
        }
    }

    pub async fn check(&self) -> Result<(), String> {
        let state = self.state().await?;
        // A job, such as one that sets up a volume, may end.
        if state.running != Some(true) && state.exit_code != Some(0) {
            return Err(format!(
                "the service `{}` did not last: {}",
                self.name,
                self.ending(&state).await
            ));
        }
        Ok(())
    }

    async fn ending(&self, state: &ContainerState) -> String {
        format!(
            "it ended with exit code {}. {}",
            state.exit_code.unwrap_or(-1),
            self.log(state).await
        )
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

fn body(config: &Config, image: &Image, resources: &Resources) -> Result<Value, String> {
    let (mut body, import) = (request::body(config, &image.name, resources)?, &config.import);
    // An entrypoint of the service's own discards the image's command.
    let command =
        import.command.clone().or(import.entrypoint.is_none().then(|| image.command.clone()));
    let line = [stack::entrypoint(config, image), command.unwrap_or_default()].concat();
    let (program, arguments) = line.split_first().ok_or("it has no command")?;
    (body["Entrypoint"], body["Cmd"]) = (json!([program]), json!(arguments));
    // The user's own test, asked often: its interval is meant for a service that runs for days.
    body["Healthcheck"] = json!({
        "Test": (!import.health_test.is_empty()).then_some(&import.health_test),
        "Interval": Duration::from_millis(500).as_nanos() as u64,
        "StartPeriod": Duration::from_millis(1).as_nanos() as u64,
        "Retries": 1_000_000,
    });
    Ok(body)
}
