apiVersion: v2
name: ttft-exporter
description: Turns an LLM service's time to first token into a latency budget
version: 0.1.0
appVersion: "0.1.0"
