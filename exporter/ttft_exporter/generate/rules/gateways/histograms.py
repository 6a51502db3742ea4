"""Where each gateway keeps its TTFT."""

from typing import NamedTuple

from ttft_exporter.config.monitoring import Gateway
from ttft_exporter.generate.rules.promql import Grouping, block, by


class GatewayMetric(NamedTuple):
    name: str
    model_label: str
    matcher: str = ""

    def series(self, suffix: str) -> str:
        return f"{self.name}_{suffix}" + (f"{{{self.matcher}}}" if self.matcher else "")

    def by_model(self, s: Grouping, operator: str, query: str, *labels: str) -> str:
        """With the model's name also under the label that the sidecar has for it."""
        grouped = f"{operator} {by(*s.place, self.model_label, *labels)} {block(query)}"
        return f'label_replace({grouped}, "model_name", "$1", "{self.model_label}", "(.+)")'


HISTOGRAMS = {
    Gateway.LITELLM: GatewayMetric("litellm_llm_api_time_to_first_token_metric", "model"),
    Gateway.ENVOY: GatewayMetric(
        "gen_ai_server_time_to_first_token_seconds", "gen_ai_request_model"
    ),
    # Without streaming, its TTFT is the whole response's time.
    Gateway.LLM_D: GatewayMetric(
        "llm_d_epp_request_ttft_seconds", "target_model_name", 'streaming="true"'
    ),
    Gateway.DYNAMO: GatewayMetric("dynamo_frontend_time_to_first_token_seconds", "model"),
}
