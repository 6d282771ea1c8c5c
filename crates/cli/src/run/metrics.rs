//! `/metrics`: what is true of the process, followed by what the controllers know.

use std::{fmt, sync::Arc};

use axum::{
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use muster_runtime::metrics::Sheet;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text},
    registry::Registry,
};
use tokio::runtime::Handle;

use super::health::Readiness;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn scrape(State(readiness): State<Arc<Readiness>>) -> Response {
    // It visits every copy, which is too long a job for a thread that the controllers share.
    let page = tokio::task::spawn_blocking(|| {
        let (mut registry, mut page) = (Registry::default(), String::new());
        registry.register_collector(Box::new(Process(readiness)));
        text::encode(&mut page, &registry).map(|()| page)
    });
    match page.await {
        Ok(Ok(page)) => ([(CONTENT_TYPE, OPEN_METRICS)], page).into_response(),
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

struct Process(Arc<Readiness>);

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Process")
    }
}

impl Collector for Process {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (mut sheet, readiness) = (Sheet(encoder), &self.0);
        let (context, controllers) = (readiness.context(), readiness.controllers.snapshot());
        sheet.gauges("muster_build_info", "Always 1.", "version", [(env!("CARGO_PKG_VERSION"), 1)])?;
        sheet.gauge("muster_leader", "Whether this replica runs the controllers.", u32::from(context.is_some()))?;
        sheet.gauge("muster_ready", "Whether /readyz answers 200.", u32::from(readiness.answer().0.is_success()))?;
        sheet.gauge(
            "muster_tasks",
            "Asynchronous tasks that are alive.",
            Handle::current().metrics().num_alive_tasks(),
        )?;
        sheet.counters(
            "muster_controller_restarts_total",
            "Times that a controller failed and was started again.",
            controllers.iter().map(|state| ([("controller", &*state.name)], state.restarts)),
        )?;
        context.map_or(Ok(()), |context| muster_controllers::metrics::write(&context, &mut sheet))
    }
}
