# Sends the same load to two staging engines, and fails if the candidate is slower.
# The runner needs `ttft` and `vllm`, and must reach both engines.
name: ttft-compare
on: workflow_dispatch
permissions: {}
jobs:
  compare:
    runs-on: self-hosted
    env:
      MODEL: Qwen/Qwen2.5-0.5B-Instruct
      STABLE: http://stable.staging:8000
      CANDIDATE: http://candidate.staging:8000
    steps:
      - name: Compare under load
        run: |
          for engine in "$STABLE" "$CANDIDATE"; do
            # A new seed for each run keeps earlier runs' prompts out of the prefix cache.
            vllm bench serve --base-url "$engine" --model "$MODEL" --seed "$GITHUB_RUN_NUMBER" \
              --dataset-name random --random-input-len 1000 --random-output-len 100 \
              --request-rate 3 --num-prompts 2200 > /dev/null &
          done
          sleep 90 # for the load to start and the engines to warm up
          ttft compare "$STABLE" "$CANDIDATE" --window 10m --fail-if-worse --html compare.html
      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: ttft-compare, path: compare.html}
